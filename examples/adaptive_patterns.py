"""A closed loop on the patterns: find a bright spot by showing four patterns a frame, each time over the brightest quarter."""

import numpy as np

from camera_sim import Device, SinglePixelCamera

SIDE = 64


def quarters(top, left, side):
    """Four patterns that tile a square, and their corners."""
    corners = [(top + down, left + across) for down in (0, side // 2) for across in (0, side // 2)]
    patterns = np.zeros((4, SIDE, SIDE), np.uint8)
    for pattern, (y, x) in zip(patterns, corners, strict=True):
        pattern[y : y + side // 2, x : x + side // 2] = 1
    return patterns, corners


def find_spot(camera):
    """`camera` is a Device, or a RemoteCamera. It takes 24 readings, where a raster would take 4,096."""
    camera.set(TriggerMode="On", TriggerSource="Software")  # so that no frame is under way when the patterns change
    camera.start()
    corner, side = (0, 0), SIDE
    while side > 1:
        patterns, corners = quarters(*corner, side)
        camera.set(Patterns=patterns)
        corner, side = corners[int(np.argmax(camera.snap().readings))], side // 2
    camera.stop()
    return corner


if __name__ == "__main__":
    scene = np.full((SIDE, SIDE), 1e-3)
    scene[41, 18] = 1
    print(find_spot(Device(SinglePixelCamera(patterns="raster", peak=1e4), scene)))

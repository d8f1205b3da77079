"""A closed loop: set the exposure from the compressed readings alone, with no reconstruction."""

import numpy as np

from camera_sim import BlockSensor, Device
from scenarios.pictures import builtin

TARGET = 0.6  # of the ADC's range, for the brightest readings


def level(frame):
    noise = frame.setup.noise
    return float(np.quantile(frame.readings - noise.background, 0.99)) / noise.top_code


def auto_exposure(camera, frames=16):
    """`camera` is a Device, or a RemoteCamera. Yields each frame's exposure and level."""
    for frame in camera.frames(frames):
        # Frames that were under way when the exposure changed still have the old one, so use the frame's own.
        exposure_us, seen = 1e6 * frame.setup.settings["exposure_s"], level(frame)
        camera.set(ExposureTime=exposure_us * (0.3 if seen > 0.8 else min(8, TARGET / max(seen, 1e-3))))
        yield exposure_us, seen


if __name__ == "__main__":
    for exposure_us, seen in auto_exposure(Device(BlockSensor(photons_per_pixel=60_000), builtin("camera", 128))):
        print(f"{exposure_us:8.1f} us  {seen:.2f}")

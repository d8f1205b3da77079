"""Removing the seams between blocks that were solved apart."""

import numpy as np

from recon.measurement.basics import Array


def without_seams(image: Array, block: tuple[int, ...]) -> Array:
    """Spread each seam's excess step over the half blocks on either side, in [channel, y, x].

    The excess is the step less the mean of the slopes beside it. Steps inside blocks show how much of that is the
    picture's own, and that share is kept.
    """
    for axis, side in zip((1, 2), block, strict=True):
        rows = np.moveaxis(image, axis, 0).copy()
        seams = np.arange(side, len(rows), side)
        if side < 3 or not len(seams):
            continue
        steps = np.diff(rows, axis=0, prepend=rows[:1], append=rows[-1:])
        excess = steps[1:-1] - (steps[:-2] + steps[2:]) / 2  # at the boundary after each row
        inside = np.mean(excess[seams - 1 - side // 2] ** 2)
        at_seams = excess[seams - 1]
        at_seams = at_seams * max(0.0, 1 - inside / (np.mean(at_seams**2) or 1))
        for distance in range(side // 2):
            share = at_seams * (0.5 - (distance + 0.5) / side)
            within = seams + distance < len(rows)
            rows[seams - 1 - distance] += share
            rows[seams[within] + distance] -= share[within]
        image = np.moveaxis(rows, 0, axis)
    return image

"""Removing the seams between blocks that were solved apart."""

import numpy as np

from recon.measurement.basics import Array


def without_seams(image: Array, block: tuple[int, ...]) -> Array:
    """Spread each seam's excess step over the half blocks on either side, in [channel, y, x].

    The excess is the step less the mean of the slopes beside it. Steps inside blocks show how much of that is the
    picture's own, and that share is kept.
    """
    for axis, side in zip((1, 2), block, strict=True):
        rows = np.moveaxis(image.copy(), axis, 0)
        seams = np.arange(side, len(rows), side)
        if side < 3 or not len(seams):
            continue
        inside = np.mean(_excess(rows, seams - side // 2) ** 2)
        at_seams = _excess(rows, seams)
        at_seams = at_seams * max(0.0, 1 - inside / (np.mean(at_seams**2) or 1))
        for distance in range(side // 2):
            share = at_seams * (0.5 - (distance + 0.5) / side)
            within = seams + distance < len(rows)
            rows[seams - 1 - distance] += share
            rows[seams[within] + distance] -= share[within]
        image = np.moveaxis(rows, 0, axis)
    return image


def _excess(rows: Array, places: Array) -> Array:
    """At the boundary before each of these rows."""
    first, before, after, last = (rows[np.clip(places + step, 0, len(rows) - 1)] for step in (-2, -1, 0, 1))
    return np.asarray(after - before - (before - first + last - after) / 2)

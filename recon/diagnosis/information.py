"""Readings that say nothing of the scene. Any solver would turn them into a flat picture."""

from typing import NamedTuple

import numpy as np

from recon.measurement import Frame

_LEAST_ALIKE = 16  # fewer readings may be equal by chance


class Lack(NamedTuple):
    """What a frame lacks, in words that follow "frame 3:"; and whether that leaves it with no information at all."""

    reason: str
    is_total: bool


def lack_of(frame: Frame) -> Lack | None:
    readings = frame.used_readings
    if not readings.size:
        return Lack("no reading is valid, since all are marked as missing or spoilt", True)
    if 2 * np.count_nonzero(frame.setup.noise.bounds(readings)) > readings.size:
        used = frame.used
        sides = np.broadcast_to(frame.setup.noise.bounds(frame.readings), used.shape)
        operator = frame.setup.operator
        sees_light = np.broadcast_to(np.abs(operator.forward(np.ones(operator.shape))), used.shape)
        is_dark = (sees_light <= 1e-6 * sees_light.max()) & (not operator.signed)  # as behind the all-off pattern
        found = np.unique(sides[used & ~is_dark]).tolist()
        if found in ([1], [-1]):
            code, mend = ("the top code", "less") if found == [1] else ("0", "more")
            return Lack(f"every reading is saturated at {code}; measure again with {mend} light or gain", True)
        share = np.count_nonzero(sides[used]) / readings.size
        return Lack(f"{int(100 * share)} % of the readings are saturated, so the picture rests on the others", False)
    if readings.size >= _LEAST_ALIKE and frame.setup.noise.level != 0 and (readings == readings[0]).all():
        return Lack(f"every reading is {readings[0]:g}, so the detector may be saturated, dark or disconnected", False)
    return None

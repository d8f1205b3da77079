"""A detector that clips leaves a pile of equal readings at the top. Noise would have spread them, whatever the scene."""

import math

import numpy as np

from recon.diagnosis.statistics import SIGNIFICANT
from recon.measurement import Frame

_NEXT_VALUES = 8  # below the top, which show how often a value comes by chance


def unstated_saturation(frame: Frame) -> float | None:
    noise = frame.setup.noise
    if noise.top_code or noise.saturation is not None or noise.level == 0 or np.iscomplexobj(frame.readings):
        return None
    readings = frame.readings[frame.used]
    if not readings.size or np.count_nonzero(readings == (top := readings.max())) < SIGNIFICANT:
        return None
    *others, pile = np.unique(readings, return_counts=True)[1][-_NEXT_VALUES - 1 :]
    if len(others) < _NEXT_VALUES or noise.saturating(float(top)) is noise:
        return None
    chance = max(others)
    return float(top) if pile > 2 * chance + SIGNIFICANT * math.sqrt(chance) else None

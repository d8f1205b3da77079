"""Test charts."""

from collections.abc import Callable

import numpy as np

from recon.measurement.basics import Array

_SPOKES = 24
_FINE = 4  # charts are drawn this much finer, so that a pixel averages over its area

Chart = Callable[[Array, Array], Array]
CHARTS: dict[str, Chart] = {
    "flat": lambda y, x: np.ones_like(y + x),
    "ramp": lambda y, x: (x + 1) / 2 + 0 * y,
    "star": lambda y, x: np.where(np.hypot(y, x) < 0.9, 0.1 + 0.9 * (np.sin(_SPOKES * np.arctan2(y, x)) > 0), 0.5),
}


def chart(name: str, size: int) -> Array:
    line = ((np.arange(size)[:, None] + (np.arange(_FINE) + 0.5) / _FINE) * 2 / size - 1).T
    return sum((CHARTS[name](y[:, None], x) for y in line for x in line), np.zeros(())) / _FINE**2

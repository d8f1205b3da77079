"""Drawing photon counts, for the simulators and for the noise model's own samples."""

from typing import Any

import numpy as np

from recon.measurement.basics import Array

_EXPANSION_FROM = 1000  # where it is within 1e-7 of Poisson, at a third of the cost of NumPy's draws
_F = np.float32


def expansion(mean: Any, z: Any) -> Any:
    """The Poisson quantile at the probability of a standard normal value `z`, by Cornish and Fisher's series to third order.

    Its draws are within 1e-4 of Poisson at a mean of 12, in total variation, and that falls with the mean's square.
    """
    root = np.sqrt(mean)
    z2 = z * z
    count = mean + root * z + _F(1 / 3) + z2 * _F(1 / 6) - z * (_F(1 / 36) + z2 * _F(1 / 72)) / root
    return np.floor(count + (_F(-8 / 405) + z2 * (_F(7 / 810) + z2 * _F(1 / 270))) / mean)


def count(rates: Array, dead_share: float, rng: np.random.Generator) -> Array:
    """Photon counts, exact for a counter that is blind for `dead_share` of the gate after each.

    The mean is near rates / (1 + rates dead_share). Count k happens if the kth arrival of a unit Poisson process comes
    before rates (1 - (k - 1) dead_share), and bisection finds the last such k with a Beta draw for each step.
    """
    if not dead_share:
        small = rates < _EXPANSION_FROM
        if small.all():
            return np.asarray(rng.poisson(rates))
        normal = rng.standard_normal(rates.shape, np.float32)
        counts = expansion(np.maximum(rates, _EXPANSION_FROM, dtype=float), normal).astype(np.int64)
        if small.any():
            counts[small] = rng.poisson(rates[small])
        return np.asarray(counts)
    low = np.zeros(rates.shape, np.int64)
    high = np.minimum(rates + 10 * np.sqrt(rates) + 20, 1 / dead_share + 2).astype(np.int64)
    early, late = np.zeros(rates.shape), rng.gamma(high)
    while (high - low).max() > 1:
        middle = (low + high) // 2
        arrival = early + (late - early) * rng.beta(np.maximum(middle - low, 1), high - middle)
        counted = (arrival < rates * (1 - (middle - 1) * dead_share)) | (middle == low)
        low, high = np.where(counted, middle, low), np.where(counted, high, middle)
        early, late = np.where(counted, arrival, early), np.where(counted, late, arrival)
    return low

"""The single-pixel camera's detectors: from the mean number of photoelectrons in a gate to a reading."""

import functools
import math
from typing import Annotated

import numpy as np
from pydantic import Field

from camera_sim.poisson import expansion
from recon.measurement import GaussianNoise
from recon.measurement.operators import Array
from recon.measurement.settings import NonNegative, Positive, Settings, Whole

_EXPANSION_FROM = 1000  # where it is within 1e-7 of Poisson, at a third of the cost of NumPy's draws
_MOST_IN_FLOAT32 = 2**23  # beyond it, not every count can be told from the next
_HEADROOM = 0.9  # of the ADC's range that the default gain gives to the brightest reading


def count(rates: Array, dead_share: float, rng: np.random.Generator) -> Array:
    """Photon counts, exact for a counter that is blind for `dead_share` of the gate after each.

    The mean is near rates / (1 + rates dead_share). Count k happens if the kth arrival of a unit Poisson process comes
    before rates (1 - (k - 1) dead_share), and bisection finds the last such k with a Beta draw for each step.
    """
    if not dead_share:
        small = rates < _EXPANSION_FROM
        if small.all():
            return np.asarray(rng.poisson(rates))
        counts = expansion(np.maximum(rates, _EXPANSION_FROM, dtype=float), rng.standard_normal(rates.shape)).astype(
            np.int64
        )
        counts[small] = rng.poisson(rates[small])
        return np.asarray(counts)
    low, high = (
        np.zeros(rates.shape, np.int64),
        np.minimum(rates + 10 * np.sqrt(rates) + 20, 1 / dead_share + 2).astype(np.int64),
    )
    early, late = np.zeros(rates.shape), rng.gamma(high)
    while (high - low).max() > 1:
        middle = (low + high) // 2
        arrival = early + (late - early) * rng.beta(np.maximum(middle - low, 1), high - middle)
        counted = (arrival < rates * (1 - (middle - 1) * dead_share)) | (middle == low)
        low, high = np.where(counted, middle, low), np.where(counted, high, middle)
        early, late = np.where(counted, arrival, early), np.where(counted, late, arrival)
    return low


@functools.lru_cache(maxsize=1)
def _constants(size: int) -> tuple[Array, Array]:
    return np.zeros(size, np.float32), np.ones(size, np.float32)


def count_quickly(rates: Array, background: float, rng: np.random.Generator) -> Array:
    """`count` without dead time, for float32, by the quantile function that the block sensor's pixels use."""
    from camera_sim.kernels import collect, normals

    if rates.max() + background > _MOST_IN_FLOAT32:
        return count(np.maximum(rates.ravel(), 0) + background, 0, rng)
    counts, (zeros, ones) = normals(rng, (rates.size,)), _constants(rates.size)
    collect(rates.ravel(), ones, ones, zeros, counts, np.float32(background), np.float32(np.inf))
    return counts


class Photodiode(Settings):
    """code = round(gain (Poisson(electrons) + read noise) + offset), within the ADC's range"""

    gain_codes_per_e: Positive | None = Field(
        None, description="By default, a white scene with all mirrors on fills 90 % of the range."
    )
    offset_codes: NonNegative | None = Field(None, description="The code with no light. By default 2 % of the range.")
    read_noise_e: NonNegative = Field(100.0, description="Of one reading.")
    bits: Annotated[Whole, Field(ge=2, le=32)] = Field(16, description="Of the ADC.")

    def model(self, brightest_e: float, background_e: float) -> GaussianNoise:
        """The noise that its datasheet and a dark reading would state."""
        top = 2**self.bits - 1
        gain = self.gain_codes_per_e or _HEADROOM * top / brightest_e
        offset = round(0.02 * top) if self.offset_codes is None else self.offset_codes
        sigma = math.sqrt(gain**2 * (self.read_noise_e**2 + background_e) + 1 / 12)
        return GaussianNoise(sigma, offset + gain * background_e, gain, top)

    def read(self, rates: Array, noise: GaussianNoise, background_e: float, rng: np.random.Generator) -> Array:
        electrons = rng.poisson(rates) - background_e + self.read_noise_e * rng.standard_normal(rates.shape)
        return np.clip(np.rint(noise.background + noise.shot_gain * electrons), 0, 2**self.bits - 1)

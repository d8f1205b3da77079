"""The single-pixel camera's detectors: from the mean number of photoelectrons in a gate to a reading."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from recon.measurement import GaussianNoise, PoissonNoise
from recon.measurement.basics import Array, check_size
from recon.measurement.basics.settings import NonNegative, Positive, Settings, Whole, setting
from recon.measurement.noise.counting import count

_MOST_RATE = 4 * 10**18  # within a 64-bit count
_MOST_IN_FLOAT32 = 2**23  # beyond it, not every count can be told from the next
_HEADROOM = 0.9  # of the ADC's range that the default gain gives to the brightest reading


@functools.lru_cache(maxsize=1)
def _constants(size: int) -> tuple[Array, Array]:
    return np.zeros(size, np.float32), np.ones(size, np.float32)


def count_quickly(rates: Array, background: float, rng: np.random.Generator) -> Array:
    """`count` without dead time, for float32, by the quantile function that the block sensor's pixels use."""
    from camera_sim.sensor.kernels import collect, normals

    if rates.max() + background > _MOST_IN_FLOAT32:
        return count(np.maximum(rates.ravel(), 0) + background, 0, rng)
    counts = normals(rng, (rates.size,))
    zeros, ones = _constants(rates.size)
    collect(rates.ravel(), ones, ones, zeros, counts, np.float32(background), np.float32(np.inf))
    return counts


@dataclass(frozen=True)
class Detector:
    """`gain` is the reading of one photoelectron, and `top` the largest reading."""

    noise: PoissonNoise | GaussianNoise
    gain: float
    top: int
    draw: Callable[[Array, np.random.Generator], Array]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint16 if self.top < 2**16 else np.uint32 if self.top < 2**32 else np.uint64)

    def read(self, rates: Array, rng: np.random.Generator) -> Array:
        return np.asarray(np.minimum(self.draw(rates, rng), self.top), self.dtype)


def counter(background: float, dead_share: float, most_rate: float) -> Detector:
    """A photon counter that is wide enough for this rate."""
    check_size("a reading", [int(most_rate)], _MOST_RATE, "photons")
    top = next(2**bits - 1 for bits in (16, 32, 63) if 1.05 * most_rate + 3000 < 2**bits)
    noise = PoissonNoise(background, dead_share, dispersion=1.0)
    return Detector(noise, 1.0, top, lambda rates, rng: count(rates, dead_share, rng))


class Photodiode(Settings):
    """code = round(gain (Poisson(electrons) + read noise) + offset), within the ADC's range"""

    gain_codes_per_e: Positive | None = setting(None, "By default, a white scene with all mirrors on gives 90 %.")
    offset_codes: NonNegative | None = setting(None, "The code with no light. By default 2 % of the range.")
    read_noise_e: NonNegative = setting(100.0, "Of one reading.")
    bits: Whole = setting(16, "Of the ADC.", ge=2, le=32)

    def detector(self, brightest_e: float, background_e: float) -> Detector:
        """With the noise that its datasheet and a dark reading would state."""
        top = 2**self.bits - 1
        gain = self.gain_codes_per_e or _HEADROOM * top / brightest_e
        offset = round(0.02 * top) if self.offset_codes is None else self.offset_codes
        sigma = math.sqrt(gain**2 * (self.read_noise_e**2 + background_e) + 1 / 12)

        def draw(rates: Array, rng: np.random.Generator) -> Array:
            electrons = count(rates, 0, rng) + self.read_noise_e * rng.standard_normal(rates.shape)
            return np.maximum(np.rint(offset + gain * electrons), 0)

        check_size("a reading", [int(brightest_e)], _MOST_RATE, "photons")
        return Detector(GaussianNoise(sigma, offset + gain * background_e, gain, top), gain, top, draw)

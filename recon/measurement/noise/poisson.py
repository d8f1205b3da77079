"""The noise of a photon counter."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from recon.measurement.basics import Array, InputError, in_bands
from recon.measurement.basics.errors import check_number
from recon.measurement.noise.base import Noise, Photons
from recon.measurement.noise.counting import count
from recon.measurement.operators import Operator

_LEAST_LIVE_SHARE = 1e-3  # of the gate: keeps the rate finite for a counter that was blind throughout
_DARK_VARIANCE = 1e-3  # keeps a count that was predicted to be 0 among the residuals
_FARTHEST = 1e-9  # tail probability at which a residual is cut off: 6 sigma


@dataclass(frozen=True)
class PoissonNoise(Noise):
    """Photons counted after mixing: readings ~ Poisson(A x + background), each independent.

    Attributes:
        dead_share: The counter's dead time over its gate. A rate r then gives the mean count r / (1 + r dead_share).
        dispersion: The variance over that of Poisson counts. If None, the solver looks for signs that it isn't 1.
    """

    background: float = 0.0
    dead_share: float = 0.0
    dispersion: float | None = None
    saturation: float | None = None

    kind = "poisson"
    stored_fields = {"background": "background", "dead_share": "dead_share", "dispersion": "dispersion"}
    stored_fields |= {"saturation": "saturation"}
    units = "counts"
    quantum = 1.0
    is_counted = True

    def __post_init__(self) -> None:
        check_number("the background", self.background)
        check_number("the saturation", self.saturation)
        if not (0 <= self.dead_share < 1 and 0 < (1 if self.dispersion is None else self.dispersion) < math.inf):
            raise InputError("the dead time must be shorter than the gate, and the dispersion positive")
        self._derive(is_assumed=self.dispersion is None)

    def check_readings(self, readings: Array, operator: Operator) -> None:
        if readings.dtype.kind == "c":
            problem = "complex"
        elif readings.dtype.kind != "u" and readings.min(initial=0) < 0:
            problem = f"negative, down to {readings.min():g}"
        elif readings.dtype.kind == "f" and (readings != np.round(readings)).any():
            problem = "not whole numbers"
        elif operator.signed:
            problem = "from patterns with negative values"
        else:
            return
        raise InputError(f"the readings are {problem}, so they aren't Poisson counts; use gaussian noise if analogue")

    def signal(self, readings: Array) -> Array:
        return super().signal(self._without_dead_time(readings))

    def variance(self, mean: Array) -> Array:
        def at(mean: Array, background: Array) -> Array:
            rates = np.maximum(mean + background, 0)
            return (self.dispersion or 1) * rates * (1 + self.dead_share * rates)

        return in_bands(at, mean, self.background)

    def draw(self, mean: Array, rng: Generator) -> Array:
        """Dispersed counts come in bunches of that size."""
        bunch = self.dispersion or 1
        counts = count((np.maximum(mean, 0) + self.background) / bunch, self.dead_share * bunch, rng)
        return self._clipped(counts if bunch == 1 else np.floor(bunch * counts + rng.random(counts.shape)))

    def saturating(self, level: float) -> Self:
        return replace(self, saturation=level)

    def residuals(self, readings: Array, mean: Array, shared: Array | float, used: Array, rng: Generator) -> Array:
        """Plain counts give randomised quantile residuals (Dunn and Smyth, 1996), which are normal at any rate."""
        from scipy.special import ndtri, pdtr

        mean = np.maximum(mean, 0)
        if self.dead_share or self.dispersion not in (None, 1) or self.saturation is not None:
            return super().residuals(readings, mean, shared + _DARK_VARIANCE, used, rng)
        counts = readings[used].astype(float)
        rates = mean[used] + self.background
        below = np.where(counts > 0, pdtr(counts - 1, rates), 0)
        return ndtri(np.clip(below + (pdtr(counts, rates) - below) * rng.random(len(counts)), _FARTHEST, 1 - _FARTHEST))

    def revised(self, background: float = 0.0, dispersion: float | None = None) -> Self:
        dispersion = dispersion * (self.dispersion or 1) if dispersion else self.dispersion
        return replace(self, background=max(0.0, self.background + background), dispersion=dispersion)

    def photons(self, readings: Array, peak: float) -> Photons:
        return Photons(self._without_dead_time(readings), self.background, peak)

    def _without_dead_time(self, counts: Array) -> Array:
        return counts / np.maximum(1 - self.dead_share * counts, _LEAST_LIVE_SHARE) if self.dead_share else counts

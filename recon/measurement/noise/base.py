"""The noise seam. A new model gives `variance` and `draw`; all else has a general default."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from recon.measurement.basics import Array
from recon.measurement.basics.stored import Stored
from recon.measurement.operators import Operator


class Photons(NamedTuple):
    """Readings as photon counts, with the mean count in the dark, and the count from a pixel of value 1."""

    counts: Array
    background: float
    per_unit: float


class Noise(Stored, ABC):
    """A `mean` is what the operator predicts, A image. A reading's `signal` is an unbiased estimate of its mean.

    Attributes:
        background: The mean reading with the scene dark.
        top_code: If there is one, a reading of this, or of 0, is saturated: the true value lies somewhere beyond.
        saturation: If there is one, readings stop at this value, and at no lower one.
        pixel_gain: Multiplies the image before the operator does.
        quantum: The signal of one count, or 0 if the readings aren't counted.
        level: The standard deviation, if it is known and the same for every reading.
        spectrum: If neighbouring pixels share their noise, its relative power at each cosine of a small block.
        is_light: Whether the image is known not to be negative.
        is_known: False while the variance remains to be estimated from the readings.
        is_assumed: Whether the variance is only a default, which diagnosis may overrule.
        is_independent: Whether no two readings share their noise.
        is_counted: Whether `photons` can turn the readings into counts.
        follows_signal: Whether `variance` depends on its argument.
    """

    units = "1"
    background: Array | float = 0.0
    top_code: int | None = None
    saturation: float | None = None
    pixel_gain: Array | float = 1.0
    quantum = 0.0
    level: float | None = None
    spectrum: Array | None = None
    is_light = True
    is_known = True
    is_assumed = False
    is_independent = True
    is_counted = False
    follows_signal = True

    @abstractmethod
    def variance(self, mean: Array) -> Array | float:
        """Of each reading's signal, per real component, without what it shares with other readings."""

    @abstractmethod
    def draw(self, mean: Array, rng: Generator) -> Array:
        """Readings that have this mean."""

    def check_operator(self, operator: Operator) -> None:
        """Refuse an operator that this model doesn't fit."""

    def check_readings(self, readings: Array, operator: Operator) -> None:
        """Refuse valid readings that this noise can't have made."""

    def signal(self, readings: Array) -> Array:
        return readings - np.asarray(self.background, float)

    def bounds(self, readings: Array) -> Array:
        """1 where the true value lies at or above the reading, -1 where at or below, and otherwise 0."""
        if self.top_code:
            return (readings >= self.top_code).view(np.int8) - (readings <= 0).view(np.int8)
        return np.zeros((), np.int8) if self.saturation is None else (readings >= self.saturation).astype(np.int8)

    def saturating(self, level: float) -> Self:
        """The model with its readings stopping at `level`. One that has no place for that returns itself."""
        return self

    def _clipped(self, readings: Array) -> Array:
        if self.top_code:
            return np.asarray(np.clip(readings, 0, self.top_code))
        return np.asarray(readings if self.saturation is None else np.minimum(readings, self.saturation))

    def corrected(self, image: Array) -> Array:
        """The scene, from an estimate of the mean readings. They differ where the noise itself shifts those."""
        return image

    def pixel_variance(self, image: Array) -> Array | None:
        """Of noise that enters before the operator and so is shared by a pixel's readings, in the image's units."""
        return None

    def coil_covariance(self, coils: int) -> Array | None:
        """[coil, coil], per real component, or None if it has to be estimated."""
        return np.array([[self.level**2]]) if coils == 1 and self.level is not None else None

    def sample(self, operator: Operator, image: Array, rng: Generator) -> Array:
        """New readings of an image."""
        exposed = self.pixel_gain * image.astype(np.result_type(image, float))
        if (shared := self.pixel_variance(image)) is not None:
            exposed = exposed + np.sqrt(shared) * rng.standard_normal(image.shape)
        return self.draw(operator.forward(exposed), rng)

    def residuals(self, readings: Array, mean: Array, shared: Array | float, used: Array, rng: Generator) -> Array:
        """The `used` readings' misfits, which are standard normal if the mean and the model are right.

        A saturated reading gets a draw from the part of that distribution which lies beyond it.

        Args:
            shared: The variance that `pixel_variance` adds to each reading.
        """
        from scipy.special import log_ndtr, ndtri_exp

        spread = np.broadcast_to(np.sqrt(self.variance(mean) + shared), mean.shape)
        used = used & (spread > 0) & self.is_known
        scaled = (self.signal(readings) - mean)[used] / spread[used]
        sides = np.broadcast_to(self.bounds(readings), used.shape)[used]
        if sides.any():
            beyond = log_ndtr(-sides * scaled) - rng.exponential(size=len(scaled))
            scaled = np.where(sides, -sides * ndtri_exp(beyond), scaled)
        return np.asarray(scaled.view(scaled.real.dtype))

    def revised(self, background: float = 0.0, dispersion: float | None = None) -> Self:
        """The model with more background, and its variance multiplied; an unknown variance counts as 1.

        A model that has no place for these returns itself.
        """
        return self

    def photons(self, readings: Array, peak: float) -> Photons:
        """For a model that `is_counted`, behind an operator with this `peak`."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """Facts for a report."""
        values = self.stored()
        return {"noise": values.pop("kind")} | {name: each for name, each in values.items() if not np.ndim(each)}

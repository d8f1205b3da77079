"""Readings as a weighted least-squares problem, in units that suit float32."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recon.measurement import Operator
from recon.measurement.basics import Array, InputError, smoothed

_MAGNIFIED = 4.0  # a flat image's mean squared reading, above which an error in the local mean swamps the detail
_UNSEEN = 1e-6  # of the mean weight: where less was measured, the overall level stands in


class Variances(NamedTuple):
    """Noise of each reading's own, per real component, and noise in the pixels, which their readings share."""

    readings: Array
    pixels: Array | None = None


class WeightedReadings(ABC):
    """sum(|target - forward(image)|^2 / variance), for one frame.

    Attributes:
        norm: Divides the operator, so that its rows have a mean energy of 1. `row_energy` is theirs.
        pixel_gain: The part of the operator that `Variances.pixels` doesn't pass through.
    """

    operator: Operator
    norm: float
    row_energy: Array
    target: Array
    valid: Array
    pixel_gain: Array | float = 1.0

    @abstractmethod
    def variance(self, image: Array) -> Variances:
        """The noise, if `image` is the scene."""

    @abstractmethod
    def informative(self, image: Array) -> Array:
        """The readings to fit."""

    def restore(self, image: Array) -> Array:
        """The scene's own channels, from an image in this problem's."""
        return image

    def forward(self, image: Array) -> Array:
        readings = self.operator.forward(image)
        if np.iscomplexobj(readings) and not np.iscomplexobj(self.target):
            raise InputError("the operator makes complex readings, but these are real")
        return np.asarray(readings / self.norm, self.target.dtype)

    def adjoint(self, readings: Array) -> Array:
        return np.asarray(self.operator.adjoint(readings) / self.norm, self.target.dtype)

    def misfit(self, image: Array) -> Array:
        return self.target - self.forward(image)

    @cached_property
    def _flat_response(self) -> Array:
        return self.forward(np.ones(self.operator.shape, self.target.dtype)) * self.valid

    def detail_of(self, misfit: Array) -> Array:
        """A misfit without what local means explain, where patterns that are never negative magnify those."""
        magnified = np.sum(np.abs(self._flat_response) ** 2) > _MAGNIFIED * np.count_nonzero(self.valid)
        return misfit - self.forward(self.level(misfit)) if magnified else misfit

    def level(self, readings: Array, window: int = 1) -> Array:
        """The locally flat image that best explains `readings`, averaged over a window of pixels."""
        flat = self._flat_response
        fit, scale = (smoothed(self.operator.footprint(flat.conj() * each), window) for each in (readings, flat))
        prior = _UNSEEN * float(np.abs(scale).mean()) or 1.0
        overall = fit.mean() / (scale.mean() or 1)
        return np.asarray((fit + prior * overall) / (scale + prior), self.target.dtype)

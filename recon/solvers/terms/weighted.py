"""Readings as a weighted least-squares problem, in units that suit float32."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recon.measurement import Operator
from recon.measurement.basics import Array, InputError, smoothed, stream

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

    def total_variance(self, image: Array) -> Array:
        """Of each reading, with the noise that it gets from its pixels."""
        own, shared = self.variance(image)
        return own if shared is None else own + self.operator.propagate(shared) / self.norm**2

    @cached_property
    def _flat_response(self) -> Array:
        return self.forward(np.ones(self.operator.shape, self.target.dtype)) * self.valid

    @cached_property
    def _magnifies_means(self) -> bool:
        """As patterns that are never negative do. A binned raster's readings are the local means, and hold nothing else."""
        if np.sum(np.abs(self._flat_response) ** 2) <= _MAGNIFIED * np.count_nonzero(self.valid):
            return False
        probe = stream(0, "means").choice(np.array([-1, 1], self.target.dtype), self.target.shape) * self.valid
        return bool(np.linalg.norm(probe - self.forward(self.level(probe)) * self.valid) > 0.5 * np.linalg.norm(probe))

    def detail_of(self, misfit: Array) -> Array:
        """A misfit without what local means explain, where the patterns magnify those."""
        return misfit - self.forward(self.level(misfit)) if self._magnifies_means else misfit

    def level(self, readings: Array, window: int = 1) -> Array:
        """The locally flat image that best explains `readings`, averaged over a window of pixels."""
        flat = self._flat_response
        fit, scale = (smoothed(self.operator.footprint(flat.conj() * each), window) for each in (readings, flat))
        prior = _UNSEEN * float(np.abs(scale).mean()) or 1.0
        overall = fit.mean() / (scale.mean() or 1)
        return np.asarray((fit + prior * overall) / (scale + prior), self.target.dtype)

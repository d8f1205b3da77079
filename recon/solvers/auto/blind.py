"""Estimating Gaussian noise and a background while the solver runs, from readings that it is not shown."""

import math

import numpy as np

from recon.measurement.basics import Array, stream
from recon.solvers.terms.data_steps import DataStep
from recon.solvers.terms.likelihood import Likelihood
from recon.solvers.terms.weighted import Variances

_HELD_SHARE = 1 / 8
_MOST_HELD = 2000  # enough to fix sigma within 2 %
_LEAST_EVIDENCE = 1e-8  # for each reading; less is rounding
_SIGNIFICANT = 4.0  # standard errors by which a background must differ from the stated one
_GRADIENT_STEPS = 12
_MARGIN = 1.1  # for the scatter of two medians
_UNSEEN_EXCESS = 1.2  # a held-out reading's squared error over the noise's, where the noise hides all detail
_CLIPPED = 3.5  # medians, or 2.4 standard deviations
_NO_NOISE = Variances(np.zeros((), np.float32))


def held_out(data: Likelihood) -> Array:
    """Marks a random few of the valid readings."""
    share = min(_HELD_SHARE, _MOST_HELD / max(1, int(data.valid.sum())))
    return np.asarray(data.valid & (stream(0, "held out").random(data.valid.shape) < share))


def _most_sigma(data: Likelihood) -> float:
    """Noise alone would roughen a least-squares picture, and the scene only adds to that.

    Held-out readings can't say as much where the patterns are orthogonal, since the others then predict them poorly.
    """
    if np.iscomplexobj(data.target) or min(data.operator.shape.space) < 2:
        return np.inf

    def roughness(readings: Array) -> float:
        picture = data.level(readings)
        picture = picture + DataStep(data, _GRADIENT_STEPS).change(
            readings - data.forward(picture), 1.0, _NO_NOISE, data.valid
        )
        return float(np.median(np.abs(np.diff(np.diff(picture, axis=1), axis=2))))

    unit = roughness(stream(0, "unit noise").standard_normal(data.target.shape, np.float32) * data.valid)
    return _MARGIN * roughness(data.target) / unit if unit > 1e-3 else np.inf


def _sampled_share(data: Likelihood) -> float:
    """Readings for each pixel, or for each bin of pixels that are read as one, up to 1."""
    bins = math.prod(data.operator.shape) / getattr(data.operator.unblurred, "bin", 1) ** 2
    return min(1.0, int(np.count_nonzero(data.valid)) / bins)


class NoiseWatch:
    """Keeps the likelihood's noise model up to date. `shown` marks the readings that the solver may fit."""

    def __init__(self, data: Likelihood) -> None:
        self._data = data
        self._stated = data.noise
        self._offset = 0.0
        self._most = _most_sigma(data)
        self._is_exact = data.noise.bounds(data.frame.readings) == 0
        self._held = held_out(data) & self._is_exact
        self._sampled = _sampled_share(data)
        self.shown = data.valid & ~self._held
        # A background mostly looks like a brighter image. Only what that leaves unexplained can tell them apart.
        ones = np.ones_like(data.target)
        self._mimic = data.level(ones)
        self._telltale = np.where(data.valid, ones - data.forward(self._mimic), 0).real
        self._evidence = float(np.sum(self._telltale**2, dtype=float))
        if np.iscomplexobj(ones) or self._evidence < _LEAST_EVIDENCE * ones.size:
            self._evidence = 0.0

    def update(self, image: Array) -> None:
        """Learn from the current image, and take from it, in place, any background that it had taken in."""
        data = self._data
        misfit = data.misfit(image) * data.informative(image)
        scatter = data.detail_of(misfit)
        fitted = _rms(scatter[self.shown & self._is_exact])
        unseen = _rms(scatter[self._held]) if self._held.any() else fitted
        if self._evidence:
            offset = self._offset + float(np.sum(self._telltale * misfit, dtype=float)) / self._evidence
            if abs(offset) < _SIGNIFICANT * unseen / np.sqrt(self._evidence):
                offset = 0.0
            image -= (offset - self._offset) * self._mimic
            self._offset = offset
        # A linear smoother with leverage h leaves sigma sqrt(1 - h) in what it saw, and sigma / sqrt(1 - h) elsewhere.
        # Where each pixel is read, h can reach 1: a solver that assumes too little noise fits it all, and finds less still.
        least = self._sampled * min(_typical(scatter[self._held]), self._most) ** 2 / _UNSEEN_EXCESS
        variance = min(max(fitted * unseen, least), self._most**2)
        data.assume(self._stated.revised(self._offset * data.reading_unit, variance * data.reading_unit**2))


def _rms(values: Array) -> float:
    """Per real component."""
    return float(np.sqrt(np.mean(np.square(values.view(np.float32), dtype=float)))) if values.size else 0.0


def _typical(values: Array) -> float:
    """Like `_rms`, but edges and coarse patterns, whose errors are the scene's, count for no more than large noise."""
    parts = np.abs(values.view(np.float32))
    return _rms(np.minimum(parts, _CLIPPED * np.median(parts))) if parts.size else 0.0

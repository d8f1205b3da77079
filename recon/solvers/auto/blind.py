"""Estimating Gaussian noise and a background while the solver runs, from readings that it is not shown."""

import numpy as np

from recon.measurement.basics import Array, stream
from recon.solvers.terms.likelihood import Likelihood

_HELD_SHARE = 1 / 8
_MOST_HELD = 2000  # enough to fix sigma within 2 %
_LEAST_EVIDENCE = 1e-8  # for each reading; less is rounding
_SIGNIFICANT = 4.0  # standard errors by which a background must differ from the stated one


def held_out(data: Likelihood) -> Array:
    """Marks a random few of the valid readings."""
    share = min(_HELD_SHARE, _MOST_HELD / max(1, int(data.valid.sum())))
    return np.asarray(data.valid & (stream(0, "held out").random(data.valid.shape) < share))


class NoiseWatch:
    """Keeps the likelihood's noise model up to date. `shown` marks the readings that the solver may fit."""

    def __init__(self, data: Likelihood) -> None:
        self._data = data
        self._stated = data.noise
        self._offset = 0.0
        self._held = held_out(data)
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
        misfit = data.misfit(image)
        scatter = data.detail_of(misfit)
        fitted = _rms(scatter[self.shown])
        unseen = _rms(scatter[self._held]) if self._held.any() else fitted
        if self._evidence:
            offset = self._offset + float(np.sum(self._telltale * misfit, dtype=float)) / self._evidence
            if abs(offset) < _SIGNIFICANT * unseen / np.sqrt(self._evidence):
                offset = 0.0
            image -= (offset - self._offset) * self._mimic
            self._offset = offset
        # A linear smoother with leverage h leaves sigma sqrt(1 - h) in what it saw, and sigma / sqrt(1 - h) elsewhere.
        data.assume(self._stated.revised(self._offset * data.reading_unit, fitted * unseen * data.reading_unit**2))


def _rms(values: Array) -> float:
    """Per real component."""
    return float(np.sqrt(np.mean(np.square(values.view(np.float32), dtype=float)))) if values.size else 0.0

"""Estimating Gaussian noise and a background while the solver runs, from readings that it is not shown."""

import numpy as np

from recon.measurement.operators import Array
from recon.measurement.streams import stream
from recon.solvers.likelihood import Likelihood

_HELD_SHARE = 1 / 8
_MOST_HELD = 2000  # enough to fix sigma within 2 %
_SIGNIFICANT = 4.0  # standard errors by which a background must differ from the stated one


def held_out(data: Likelihood) -> Array:
    """Marks a random few of the valid readings."""
    share = min(_HELD_SHARE, _MOST_HELD / max(1, int(data.valid.sum())))
    return np.asarray(data.valid & (stream(0, "held out").random(data.valid.shape) < share))


class NoiseWatch:
    """Keeps `likelihood.sigma` and `.offset` up to date. `used` marks the readings that the solver may fit."""

    def __init__(self, likelihood: Likelihood) -> None:
        data = self.data = likelihood
        self.held = held_out(data)
        self.used = data.valid & ~self.held
        # A background mostly looks like a brighter image. Only what that leaves unexplained can tell them apart.
        ones = np.ones_like(data.target)
        self._mimic = data.level(ones)
        self._telltale = np.where(data.valid, ones - data.forward(self._mimic), 0).real
        self._evidence = float(np.sum(self._telltale**2, dtype=float))
        if data.dtype is not np.float32 or self._evidence < 1e-8 * ones.size:
            self._evidence = 0.0

    def update(self, image: Array) -> Array:
        """Learn from the current image, and return it less any background that it had taken in."""
        data = self.data
        misfit = data.misfit(image)
        scatter = data.detail_of(misfit)
        fitted, unseen = (
            _rms(scatter[readings]) for readings in (self.used, self.held if self.held.any() else self.used)
        )
        # A linear smoother with leverage h leaves sigma sqrt(1 - h) in what it saw, and sigma / sqrt(1 - h) elsewhere.
        data.sigma = float(np.sqrt(fitted * unseen))
        if self._evidence:
            offset = data.offset + float(np.sum(self._telltale * misfit, dtype=float)) / self._evidence
            if abs(offset) < _SIGNIFICANT * unseen / np.sqrt(self._evidence):
                offset = 0.0
            image, data.offset = image - (offset - data.offset) * self._mimic, offset
        return image


def _rms(values: Array) -> float:
    """Per real component."""
    return float(np.sqrt(np.mean(np.square(values.view(np.float32), dtype=float)))) if values.size else 0.0

"""The data term behind a colour mosaic. It assumes that colour varies more slowly than brightness."""

from dataclasses import dataclass

import numpy as np

from recon.measurement.basics import Array
from recon.solvers.admm import DataTerm

_WIDE = np.array([1, 4, 6, 4, 1], np.float32)
_NARROW = np.array([1, 2, 1], np.float32)


@dataclass
class Demosaicing:
    """Spreads another term's change to all three colours. The prior would take a change in one for texture, and keep it.

    For the first `interpolated_steps`, the colours that the filters block reach the prior by interpolation alone.
    """

    term: DataTerm
    filters: Array
    relaxation: float
    interpolated_steps: int

    def step(self, guess: Array, variance: Array, estimate: Array) -> Array:
        fitted = guess + demosaiced(self.term.step(guess, variance, estimate) - guess, self.filters)
        self.interpolated_steps -= 1
        if self.interpolated_steps < 0:
            return fitted
        noisy = 2 * estimate - guess + self.relaxation * (fitted - estimate)  # what `admm` would hand to the prior
        return fitted + (demosaiced(noisy, self.filters) - noisy) / self.relaxation


def _filled(plane: Array, filters: Array, taps: Array) -> Array:
    """Each colour's samples, spread by a filter that is blind to the mosaic's period."""
    from scipy.ndimage import convolve1d

    spread = np.stack([filters * plane, filters]).astype(np.float32)
    for axis in (2, 3):
        spread = convolve1d(spread, taps, axis, mode="mirror")
    return np.asarray(spread[0] / np.maximum(spread[1], 1e-6))


def demosaiced(image: Array, filters: Array) -> Array:
    """[3, y, x] that agrees with `image` where the filters pass it, and is interpolated elsewhere."""
    plane = (image * filters).sum(axis=0)
    smooth = _filled(plane, filters, _WIDE)
    brightness = plane - ((smooth - smooth.mean(axis=0)) * filters).sum(axis=0)
    return np.where(filters, image, brightness + _filled(plane - brightness, filters, _NARROW))

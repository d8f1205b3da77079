"""Letting a prior of planes use the third axis of a volume."""

from dataclasses import dataclass

import numpy as np

from recon.measurement.basics import Array
from recon.priors.base import Prior
from recon.priors.transforms import dct_matrix


@dataclass(frozen=True)
class InSlabs:
    """A prior that takes a few neighbouring slices as further channels, and so learns what they share.

    It sees their cosine transform, with the means as the leading channels. The slabs shift with each iteration.
    """

    prior: Prior
    thickness: int

    def __call__(self, noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        channels, depth, *sides = noisy.shape
        thickness = min(self.thickness, depth)
        starts = np.unique(np.arange(-(iteration % thickness), depth, thickness).clip(0, depth - thickness))
        members = starts + np.arange(thickness)[:, None]  # [place in its slab, slab]
        cosines = dct_matrix(thickness).astype(np.float32)

        def stacked(volume: Array) -> Array:
            return np.tensordot(cosines, volume[:, members], (1, 1)).reshape(-1, len(starts), *sides)

        clean = self.prior(stacked(noisy), variance[members].mean(axis=0), stacked(guide), iteration)
        total = np.zeros_like(noisy)
        for place, planes in zip(
            members, np.tensordot(cosines.T, clean.reshape(thickness, channels, -1, *sides), 1), strict=True
        ):
            total[:, place] += planes
        return np.divide(total, np.bincount(members.ravel()).astype(np.float32)[:, None, None], out=total)


@dataclass(frozen=True)
class Turning:
    prior: Prior

    def __call__(self, noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        axis = 1 + iteration % 3
        t = lambda a: np.ascontiguousarray(a.swapaxes(1, axis))
        return t(self.prior(t(noisy), t(variance[None])[0], t(guide), iteration // 3))

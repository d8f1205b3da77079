"""Each voxel's neighbours in its slice. The transmit field and the noise change slowly, so neighbours share them."""

from functools import cached_property

import numpy as np

from recon.measurement.basics import Array, slices

_REACH = 3  # voxels to each side
_BATCH_VOXELS = 2048
_STRIDE = 2  # squares of this side share one neighbourhood


class Neighbourhoods:
    """Voxels are numbered in the order of `image[mask]`. The slices are the planes of the two longest of the first axes."""

    def __init__(self, mask: Array) -> None:
        mask = np.atleast_2d(np.squeeze(mask))
        self._numbers: Array = np.full(mask.shape, -1, np.int32)
        self._numbers[mask] = np.arange(np.count_nonzero(mask))
        plane = np.sort(np.argsort([-side for side in mask.shape[:3]], kind="stable")[:2])
        self._numbers = np.moveaxis(self._numbers, plane, (-2, -1))
        margins = [(0, 0)] * (mask.ndim - 2) + [(_REACH, _REACH + _STRIDE)] * 2
        self._numbers = np.pad(self._numbers, margins, constant_values=-1)
        width = self._numbers.shape[-1]
        places = np.flatnonzero(self._numbers >= 0)
        places[self._numbers.ravel()[places]] = places.copy()
        down, across = places // width % self._numbers.shape[-2] - _REACH, places % width - _REACH
        self._corners = places - down % _STRIDE * width - across % _STRIDE
        steps = np.arange(1 - _REACH, _REACH + _STRIDE - 1)
        self._offsets = np.add.outer(steps * width, steps).ravel()

    def of(self, voxels: Array) -> tuple[Array, Array]:
        """The neighbourhoods [neighbourhood, member] of some voxels, with -1 for no member; and which each voxel has."""
        corners, which = np.unique(self._corners[voxels], return_inverse=True)
        return self._numbers.ravel()[corners[:, None] + self._offsets], which

    @cached_property
    def batches(self) -> list[Array]:
        """All voxels, with those of one neighbourhood together."""
        order = np.argsort(self._corners, kind="stable")
        return [order[batch] for batch in slices(len(order), _BATCH_VOXELS)]

    def means(self, values: Array) -> Array:
        """For each voxel, the mean of its neighbours' values."""
        means = np.empty_like(values)
        for voxels in self.batches:
            members, which = self.of(voxels)
            means[voxels] = means_over(members, values)[0][which]
        return means


def means_over(members: Array, values: Array) -> tuple[Array, Array]:
    """Of `values` [voxel, ...] in each neighbourhood, and the numbers of members."""
    is_member = members >= 0
    counts = is_member.sum(axis=1)
    shares = (is_member / counts[:, None]).astype(values.dtype)
    return np.einsum("nm,nm...->n...", shares, values[members]), counts

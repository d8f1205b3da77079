"""A^H A of a scan whose echoes are mixtures of a few images: echoes = basis^T components.

However many echoes there are, only the components are transformed, and each point of k-space acts on them as one small
matrix. An axis along which everything was read needs no transform, so the problem falls apart into slabs across it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft

from recon.measurement.basics import Array, Sides, slices
from recon.measurement.compiled import kernel

_SLAB_VALUES = 2**17  # of all coils and components, so that a slab stays in the cache
_BLOCK = 512  # values of a plane, whose matrices stay in the cache while the coils pass


class Sampling(NamedTuple):
    """What the sampling does to the components at each point of k-space, in the FFT's own order.

    Attributes:
        matrices: [part, component, component, 2 x point]: the real part, and any imaginary one. Each entry stands
            twice, for both parts of a value.
        axes: Those of z, y and x along which the sampling varies.
    """

    matrices: Array
    axes: Sides

    @classmethod
    def of(cls, mask: Array, basis: Array) -> Sampling:
        axes = tuple(axis for axis in range(3) if (mask != mask.take([0], axis + 1)).any())
        mask = np.fft.ifftshift(mask[:, *(slice(None if axis in axes else 1) for axis in range(3))], (1, 2, 3))
        pairs = basis.conj()[:, None] * basis
        points = mask.reshape(len(mask), -1)
        matrices = np.concatenate([pairs @ points[:, part] for part in slices(points.shape[1], _SLAB_VALUES)], axis=2)
        parts = [matrices.real, matrices.imag] if np.iscomplexobj(basis) else [matrices]
        return cls(np.repeat(parts, 2, axis=3), axes)

    def weighed(self, kspace: Array) -> Array:
        """Of [column, coil, component, *axes], which is overwritten."""
        parts = [kspace, *(1j * kspace for _ in self.matrices[1:])]
        for matrices, part in zip(self.matrices, parts, strict=True):
            _weigh(matrices, part.reshape(math.prod(part.shape[:2]), len(matrices), -1).view(np.float32))
        return np.asarray(sum(parts[1:], kspace))


@dataclass(frozen=True, eq=False)
class Slab:
    """A part of the image that is whole along the sampling's axes.

    Its arrays are [column, set, component or coil, *those axes], where a column is one place along the other axes.
    """

    part: tuple[slice, ...]
    sampling: Sampling
    maps: Array

    @classmethod
    def all_of(cls, maps: Array, sampling: Sampling) -> list[Slab]:
        """For maps [set, coil, z, y, x]."""
        free = [axis for axis in range(3) if axis not in sampling.axes and maps.shape[2 + axis] > 1]
        parts: list[tuple[slice, ...]] = [()]
        if free:
            side = maps.shape[2 + free[0]]
            count = min(side, math.ceil(maps[0].size * sampling.matrices.shape[1] / _SLAB_VALUES))
            parts = [(*[slice(None)] * (2 + free[0]), each) for each in slices(side, math.ceil(side / count))]
        return [cls(part, sampling, _arranged(maps[part], sampling.axes)) for part in parts]

    def taken(self, stack: Array) -> Array:
        """A copy of its part of [set, component, z, y, x]."""
        return _arranged(stack[self.part], self.sampling.axes)

    def put(self, values: Array, stack: Array) -> None:
        """The reverse."""
        part = _columns_first(stack[self.part], self.sampling.axes)
        part[...] = values.reshape(part.shape)

    def normal(self, components: Array) -> Array:
        """The shifts of the centred transform cancel."""
        axes = range(3, components.ndim)
        coils = self.maps[:, 0, :, None] * components[:, 0, None]
        for at in range(1, self.maps.shape[1]):
            coils += self.maps[:, at, :, None] * components[:, at, None]
        kspace = self.sampling.weighed(fft.fftn(coils, axes=axes, overwrite_x=True))
        coils = fft.ifftn(kspace, axes=axes, overwrite_x=True)
        return np.stack([(coils * each[:, :, None].conj()).sum(axis=1) for each in self.maps.swapaxes(0, 1)], axis=1)


def _columns_first(stack: Array, axes: Sides) -> Array:
    return stack.transpose(*(2 + axis for axis in range(3) if axis not in axes), 0, 1, *(2 + axis for axis in axes))


def _arranged(stack: Array, axes: Sides) -> Array:
    stack = np.array(_columns_first(stack, axes), np.complex64, order="C")
    return stack.reshape(-1, *stack.shape[3 - len(axes) :])


@kernel
def _weigh(matrices: Array, kspace: Array) -> None:
    """kspace[plane, :, point] = matrices[:, :, point] @ kspace[plane, :, point]"""
    planes, count, points = kspace.shape
    sums = np.empty((count, _BLOCK), kspace.dtype)
    for start in range(0, points, _BLOCK):
        size = min(_BLOCK, points - start)
        for plane in range(planes):
            sums.fill(0)
            for row in range(count):
                for column in range(count):
                    total, factor, values = sums[row], matrices[row, column, start:], kspace[plane, column, start:]
                    for point in range(size):
                        total[point] += factor[point] * values[point]
            for row in range(count):
                total, values = sums[row], kspace[plane, row, start:]
                for point in range(size):
                    values[point] = total[point]

"""The data step of blocks that share their patterns.

Where a block's scales are even, the patterns' eigenvectors solve it in closed form. That solution is the preconditioner
of conjugate gradients, which make up for uneven scales in a few steps. All blocks advance together, in matrix products.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recon.measurement.basics import Array

_MOST_STEPS = 12
_TOLERANCE = 1e-3  # of each block's residual


@dataclass(frozen=True)
class SharedStep:
    """`matrices` is [channel or 1, measurement, pixel]. The others decompose each one's product with its transpose."""

    matrices: Array
    values: Array
    vectors: Array

    @classmethod
    def of(cls, matrices: Array) -> Self:
        values, vectors = np.linalg.eigh(matrices.astype(float) @ matrices.mT)
        return cls(matrices, np.maximum(values[:, None], 0, dtype=np.float32), vectors.astype(np.float32))

    def __call__(self, misfit: Array, rows: Array, columns: Array) -> Array | None:
        """B^T (I + B B^T)^-1 misfit, where B = rows matrix columns. All are [channel, block, value]. None if it is slow to settle."""
        variances, is_used = columns * columns, rows > 0
        typical = np.vecdot(rows, rows) / np.maximum(is_used.sum(axis=2), 1) * variances.mean(axis=2)
        typical = np.asarray(typical[..., None], np.float32)
        gains = typical / (1 + typical * self.values)
        inverse_rows = np.divide(
            1, rows * np.sqrt(variances.mean(axis=2, keepdims=True)) + 1e-30, where=is_used, out=0 * rows
        )

        def preconditioned(residual: Array) -> Array:
            return ((inverse_rows * residual) @ self.vectors * gains) @ self.vectors.mT * inverse_rows

        residual, change = misfit * is_used, np.zeros_like(columns)
        direction = preconditioned(residual)
        size = np.vecdot(residual, direction)
        limit = _TOLERANCE**2 * size
        for _ in range(_MOST_STEPS):
            pixels = (rows * direction) @ self.matrices
            response = direction + rows * ((variances * pixels) @ self.matrices.mT)
            length = (size / (np.vecdot(direction, response) + 1e-30))[..., None]
            change += length * pixels
            residual -= length * response
            scaled = preconditioned(residual)
            last, size = size, np.vecdot(residual, scaled)
            if (size <= limit).all():
                return np.asarray(change * columns)
            direction = scaled + (size / (last + 1e-30))[..., None] * direction
        return None

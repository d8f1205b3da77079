"""A user's own operator."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recon.measurement.basics import Array, InputError, dimensions
from recon.measurement.operators.base import Operator, Shape


@dataclass(frozen=True, eq=False)
class MatrixFreeOperator(Operator):
    """A SciPy `LinearOperator` on each channel's pixels, in row-major order. It is code, so no file can hold it."""

    shape: Shape
    matrix: Any

    kind = "matrix_free"

    def _check(self) -> None:
        if (columns := self.matrix.shape[1]) != self.shape.pixels:
            raise InputError(f"the matrix has {columns} columns, the image {dimensions(self.shape.space)} pixels")

    @property
    def reading_shape(self) -> tuple[int, ...]:
        return self.shape.channels, self.matrix.shape[0]

    def forward(self, image: Array) -> Array:
        planes = image.reshape(-1, self.shape.pixels)
        return np.stack([self.matrix.matvec(plane) for plane in planes]).reshape(*image.shape[:-2], -1)

    def adjoint(self, readings: Array) -> Array:
        rows = readings.reshape(-1, readings.shape[-1])
        return np.stack([self.matrix.rmatvec(row) for row in rows]).reshape(*readings.shape[:-1], *self.shape.space)

    def with_channels(self, channels: int) -> MatrixFreeOperator:
        return replace(self, shape=self.shape.with_channels(channels))

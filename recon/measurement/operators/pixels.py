"""The operator of an ordinary camera."""

from dataclasses import dataclass

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.basics.errors import check_number
from recon.measurement.operators.base import Operator, Shape


@dataclass(frozen=True, eq=False)
class PixelOperator(Operator):
    """y = gain x"""

    shape: Shape
    gain: float = 1.0

    kind = "pixels"
    stored_fields = {"shape": "shape", "gain": "gain"}
    takes_slices = True
    is_complete = True

    def _check(self) -> None:
        check_number("an operator's gain", self.gain, least=1e-300)
        self._derive(reading_axes=self.shape.axes, peak=self.gain)

    @property
    def reading_shape(self) -> tuple[int, ...]:
        return self.shape

    def forward(self, image: Array) -> Array:
        return self.gain * image

    def adjoint(self, readings: Array) -> Array:
        return self.gain * readings

    def data_step(self, misfit: Array, row_scales: Array, column_scales: Array) -> Array:
        diagonal = self.gain * row_scales * column_scales
        return misfit * (diagonal / (1 + diagonal**2))

    def propagate(self, variance: Array) -> Array:
        return self.gain**2 * variance

    def row_energy(self) -> Array:
        return np.array(self.gain**2)

    def footprint(self, values: Array) -> Array:
        return np.broadcast_to(values, self.shape)

    def scaled(self, factor: float) -> PixelOperator:
        return PixelOperator(self.shape, self.gain * factor)

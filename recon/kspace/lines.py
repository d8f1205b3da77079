"""One frame of k-space as the lines that were read. A 2-D scan is a volume with one kz."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from recon.measurement import FourierOperator, Frame
from recon.measurement.basics import Array, Sides

Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Lines:
    """The readings, without the noise's background.

    Attributes:
        values: [line, coil, kx], 0 where a point wasn't read by all coils.
        places: [line, 3]: each one's echo, kz and ky.
        mask: [echo, kz, ky, kx], true where read. Its last axis has length 1 if all lines are whole.
    """

    values: Array
    places: Array
    mask: Array

    @classmethod
    def of(cls, frame: Frame) -> Lines:
        operator = cast(FourierOperator, frame.setup.operator)
        values, places = operator.as_lines(np.asarray(frame.readings, np.complex64))
        used = operator.as_lines(frame.used.all(axis=1, keepdims=True))[0][:, 0]
        if not (is_read := used.any(axis=1)).all():
            values, places, used = values[is_read], places[is_read], used[is_read]
        if background := frame.setup.noise.background:
            values = values - np.float32(background)
        if used.all():
            used = used[:, :1]
        else:
            values = np.where(used[:, None], values, 0)
        echoes, *_, height, width = operator.shape
        mask = np.zeros((echoes, operator.shape.pixels // (height * width), height, used.shape[1]), bool)
        mask[*places.T] = used
        return cls(values, places, mask)

    @property
    def sides(self) -> Sides:
        return *self.mask.shape[1:3], self.values.shape[2]

    @cached_property
    def shared(self) -> Array:
        """[kz, ky, kx]: the points that every echo has read."""
        return np.broadcast_to(self.mask.all(axis=0), self.sides)

    @cached_property
    def _line_at(self) -> Array:
        numbers = np.zeros(self.mask.shape[:3], int)
        numbers[*self.places.T] = np.arange(len(self.places))
        return numbers

    def radii(self, kz: Array, ky: Array, kx: Array) -> Array:
        """Each point's distance from the centre; 1 is the edge."""
        pairs = zip((kz, ky, kx), self.sides, strict=True)
        return np.asarray(np.sqrt(sum(((at - side // 2) * 2 / side) ** 2 for at, side in pairs)))

    def at(self, kz: Array, ky: Array, kx: Array, echoes: Array | slice = slice(None)) -> Array:
        """[echo, coil, *points], at points that those echoes have read."""
        return np.moveaxis(self.values[self._line_at[echoes][:, kz, ky], :, kx], -1, 1)

    def inside(self, box: Box, echoes: Array | slice = slice(None)) -> Array:
        """Likewise, [echo, coil, kz, ky, kx]."""
        kz, ky, kx = np.ogrid[box]
        return self.at(kz, ky, kx, echoes)

    def summed(self, weights: Array) -> Array:
        """[coil, kz, ky, kx]: the echoes' k-space, weighted and added, with 0 for what an echo didn't read."""
        from scipy.sparse import csr_array

        echo, kz, ky = self.places.T
        depth, height, width = self.sides
        own = np.flatnonzero(weights[echo])
        entries = weights[echo[own]].astype(np.complex64), ((kz * height + ky)[own], own)
        total = csr_array(entries, shape=(depth * height, len(echo))) @ self.values.reshape(len(echo), -1)
        return np.moveaxis(total.reshape(depth, height, -1, width), 2, 0)

    def of_echo(self, echo: int) -> Array:
        return self.summed(np.arange(len(self.mask)) == echo)

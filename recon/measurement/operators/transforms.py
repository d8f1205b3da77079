"""Patterns that cover the whole image and are applied by a fast transform, never as a matrix."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from recon.measurement.basics import Array, InputError, unknown_name
from recon.measurement.basics.errors import check_number
from recon.measurement.operators.base import Operator, Shape
from recon.measurement.operators.grid import Grid

BASES = ("hadamard", "fourier", "raster")
_RADIX = 16  # a few products with matrices this small beat a butterfly that passes over memory log2(N) times


def power_of_two(side: int) -> int:
    """The least that is at least `side`."""
    return 1 << (side - 1).bit_length()


@functools.cache
def _sylvester(size: int, dtype: np.dtype[np.generic]) -> Array:
    return np.asarray(1 - 2.0 * (np.bitwise_count(np.arange(size)[:, None] & np.arange(size)) & 1), dtype)


def hadamard_transform(vectors: Array) -> Array:
    """Multiply each of [vector, 2^n] by Sylvester's matrix of +1 and -1."""
    count, left = vectors.shape
    while left > 1:
        size = left if left <= 2 * _RADIX else _RADIX // 2 if left == 4 * _RADIX else _RADIX
        vectors = _sylvester(size, vectors.dtype) @ vectors.reshape(count, -1, size).swapaxes(1, 2)
        left //= size
    return vectors.reshape(count, -1)


@dataclass(frozen=True, eq=False)
class TransformOperator(Operator):
    """y[channel, m] = gain sum(pattern[m] x[channel]), where each pattern shows one function B of a basis.

    A Hadamard or Fourier pattern is (1 + sign B) / 2. A raster's is B, or 1 - B where the sign is -1.

    Attributes:
        rows: [measurement], the function that each pattern shows. docs/file-format.md numbers them.
        signs: [measurement], 1 or -1.
        positions: For Hadamard, each pixel's place in the transformed vector. By default row-major, with both sides
            padded to powers of two.
        bin: For a raster, the side of the square that is on.
        signed: Whether the readings are differences already, so that the pattern is sign B.
    """

    shape: Shape
    basis: str
    rows: Array
    signs: Array
    gain: float = 1.0
    positions: Array | None = None
    bin: int = 1
    signed: bool = False

    kind = "transform"
    stored_fields = {"shape": "shape", "basis": "basis", "rows": "rows", "signs": "signs", "gain": "gain"}
    stored_fields |= {"positions": "positions", "bin": "bin", "signed": "signed"}

    def _check(self) -> None:
        check_number("an operator's gain", self.gain, least=1e-300)
        if self.basis not in BASES:
            raise InputError(unknown_name("basis", self.basis, BASES))
        if self.bin < 1 or self.rows.ndim != 1 or not len(self.rows) or self.signs.shape != self.rows.shape:
            raise InputError("a transform needs one row and one sign for each of its patterns")
        if self.positions is not None and self.positions.shape != (self.shape.pixels,):
            raise InputError("a transform needs one position for each pixel")
        for numbers in (self.rows, *([] if self.positions is None else [self.positions])):
            if numbers.dtype.kind not in "iu" or not 0 <= numbers.min() <= numbers.max() < self.size:
                raise InputError(f"this {self.basis} basis numbers its functions from 0 to {self.size - 1}")
        self._derive(peak=self.gain, is_coarse_first=self.basis != "raster" and self.positions is None)

    @property
    def reading_shape(self) -> tuple[int, ...]:
        return self.shape.channels, len(self.rows)

    @functools.cached_property
    def size(self) -> int:
        """Of the vector of coefficients."""
        pixels = self.shape.pixels
        if self.basis == "hadamard":
            return math.prod(map(power_of_two, self.shape.space)) if self.positions is None else power_of_two(pixels)
        return 2 * pixels if self.basis == "fourier" else self._bins.size

    @functools.cached_property
    def is_paired(self) -> bool:
        """Whether each pattern is followed by its complement."""
        even = len(self.rows) // 2 * 2
        rows, signs = self.rows[:even].reshape(-1, 2), self.signs[:even].reshape(-1, 2)
        return even > 0 and bool((rows[:, 0] == rows[:, 1]).all()) and not signs.sum(axis=1).any()

    def forward(self, image: Array) -> Array:
        level, swing = self._mix
        planes = image.reshape(-1, *self.shape.space)
        coefficients = self._analyse(planes)
        totals = planes.sum(axis=(1, 2))[:, None] if self.basis == "raster" else coefficients[:, :1]
        readings = coefficients.take(self.rows, axis=1)
        readings *= swing
        readings += level * totals
        readings *= self.gain
        return np.asarray(readings.reshape(*image.shape[:-2], -1))

    def adjoint(self, readings: Array) -> Array:
        level, swing = self._mix
        shape = (*readings.shape[:-1], *self.shape.space)
        readings = readings.reshape(-1, len(self.rows))
        coefficients = np.zeros((len(readings), self.size), readings.dtype)
        for row, values in zip(coefficients, readings * swing, strict=True):
            np.add.at(row, self.rows, values)
        flat = np.sum(readings * level, axis=1, dtype=np.result_type(readings, float)).astype(readings.dtype)
        return np.asarray(self.gain * (self._synthesise(coefficients) + flat[:, None, None])).reshape(shape)

    def scaled(self, factor: float) -> TransformOperator:
        return replace(self, gain=self.gain * factor)

    def with_channels(self, channels: int) -> TransformOperator:
        return replace(self, shape=self.shape.with_channels(channels))

    def first(self, count: int) -> TransformOperator:
        return replace(self, rows=self.rows[:count], signs=self.signs[:count])

    def patterns(self, which: slice) -> Array:
        """A run of the patterns without the gain, [measurement, y, x]."""
        level, swing = (each[which, None, None] for each in self._mix)
        coefficients = np.zeros((len(rows := self.rows[which]), self.size), np.float32)
        coefficients[np.arange(len(rows)), rows] = 1
        return np.asarray(level + swing * self._synthesise(coefficients))

    def row_energy(self) -> Array:
        return self._row_energy

    def footprint(self, values: Array) -> Array:
        if self.basis != "raster" or (self.signs < 0).any():
            return super().footprint(values)
        return self.adjoint(np.broadcast_to(values, self.reading_shape)) / (self.gain * self.bin**2)

    @functools.cached_property
    def _mix(self) -> tuple[Array, Array]:
        """Each pattern is level + swing B."""
        signs = self.signs.astype(np.float32)
        if self.signed:
            return 0 * signs, signs
        return ((1 - signs) / 2, signs) if self.basis == "raster" else (0 * signs + 0.5, signs / 2)

    @functools.cached_property
    def _row_energy(self) -> Array:
        pixels = self.shape.pixels
        level, swing = self._mix
        sums = self._analyse(np.ones((1, *self.shape.space)))[0, self.rows]
        squares = {"hadamard": pixels, "fourier": (pixels + sums) / 2, "raster": sums}[self.basis]
        detail = swing**2 * (squares - sums**2 / pixels)
        return np.asarray(self.gain**2 * (detail + (level * pixels + swing * sums) ** 2 / pixels / len(sums)))[None]

    @functools.cached_property
    def _bins(self) -> Grid:
        return Grid(self.shape.space, (self.bin,) * 2, (self.bin,) * 2)

    def _analyse(self, image: Array) -> Array:
        count, height, width = image.shape
        if self.basis == "raster":
            return self._bins.cut(image).sum(axis=2)
        if self.basis == "fourier":
            if np.iscomplexobj(image):  # cosines and sines are real, so each part has its own
                return self._analyse(image.real) + 1j * self._analyse(image.imag)
            return np.ascontiguousarray(np.fft.fft2(image)).view(image.dtype).reshape(count, -1)
        if self.positions is None and height * width == self.size:
            return hadamard_transform(image.reshape(count, -1))
        vectors = np.zeros((count, self.size), image.dtype)
        if self.positions is None:
            vectors.reshape(count, -1, power_of_two(width))[:, :height, :width] = image
        else:
            vectors[:, self.positions] = image.reshape(count, -1)
        return hadamard_transform(vectors)

    def _synthesise(self, coefficients: Array) -> Array:
        count = len(coefficients)
        height, width = self.shape.space
        if self.basis == "raster":
            return self._bins.paste(coefficients[..., None])
        if self.basis == "fourier":
            if np.iscomplexobj(coefficients):
                return self._synthesise(coefficients.real.copy()) + 1j * self._synthesise(coefficients.imag.copy())
            spectrum = coefficients.view(np.result_type(coefficients, 1j)).reshape(count, height, width)
            return np.fft.ifft2(spectrum, norm="forward").real
        vectors = hadamard_transform(coefficients)
        if self.positions is None:
            return vectors.reshape(count, -1, power_of_two(width))[:, :height, :width]
        return vectors[:, self.positions].reshape(count, height, width)

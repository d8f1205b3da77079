"""Linear maps from an image, [channel, y, x], to the mean of its readings, [channel, ...]."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from recon.measurement.errors import MAX_FRAME_READINGS, MAX_IMAGE_VALUES, InputError, check_size, dimensions
from recon.measurement.streams import stream

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Operator(ABC):
    """What every operator offers. `forward` and `adjoint` keep their argument's precision.

    Attributes:
        shape: The image's channels, height and width.
    """

    shape: tuple[int, ...]

    kind: ClassVar[str]
    reading_axes: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        if len(self.shape) != 3 or min(self.shape) < 1:
            raise InputError(f"an operator's shape is channels x height x width, not {dimensions(self.shape)}")
        check_size("the image", self.shape, MAX_IMAGE_VALUES)
        self._check()
        check_size("one frame's readings", self.reading_shape, MAX_FRAME_READINGS)

    @abstractmethod
    def _check(self) -> None:
        """Refuse fields that don't fit together."""

    @property
    @abstractmethod
    def reading_shape(self) -> tuple[int, ...]:
        """The shape of one frame's readings."""

    @abstractmethod
    def forward(self, image: Array) -> Array:
        """A x"""

    @abstractmethod
    def adjoint(self, readings: Array) -> Array:
        """A^H y"""

    def row_energy(self) -> Array:
        """How much a reading varies when pixels vary by 1 about their mean; broadcasts to the readings."""
        probes = 16
        energy = np.zeros(self.reading_shape)
        for probe in range(probes):
            signs = stream(0, "row energy", probe).choice(np.array([-1.0, 1.0]), self.shape)
            energy += np.abs(self.forward(signs - signs.mean())) ** 2 / probes
        return energy

    def footprint(self, values: Array) -> Array:
        """Share out a value per reading among the pixels that it sees, as an image."""
        totals = np.broadcast_to(values, self.reading_shape).reshape(self.shape[0], -1).sum(axis=1)
        return np.broadcast_to(totals[:, None, None] / math.prod(self.shape[1:]), self.shape)


def check_gain(gain: float) -> None:
    if not 0 < gain < math.inf:
        raise InputError(f"an operator's gain must be positive and finite, not {gain}")


@dataclass(frozen=True, eq=False)
class PixelOperator(Operator):
    """An ordinary camera: y = gain x."""

    gain: float = 1.0

    kind = "pixels"
    reading_axes = ("channel", "y", "x")

    def _check(self) -> None:
        check_gain(self.gain)

    @property
    def reading_shape(self) -> tuple[int, ...]:
        return self.shape

    def forward(self, image: Array) -> Array:
        return self.gain * image

    def adjoint(self, readings: Array) -> Array:
        return self.gain * readings

    def row_energy(self) -> Array:
        return np.array(self.gain**2)

    def footprint(self, values: Array) -> Array:
        return np.broadcast_to(values, self.shape)


def to_kspace(images: Array) -> Array:
    """The centred orthonormal Fourier transform of the last two axes."""
    from scipy import fft

    return np.asarray(fft.fftshift(fft.fft2(fft.ifftshift(images, (-2, -1)), norm="ortho", overwrite_x=True), (-2, -1)))


def from_kspace(kspace: Array) -> Array:
    """The inverse of `to_kspace`."""
    from scipy import fft

    return np.asarray(
        fft.fftshift(fft.ifft2(fft.ifftshift(kspace, (-2, -1)), norm="ortho", overwrite_x=True), (-2, -1))
    )


@dataclass(frozen=True, eq=False)
class FourierOperator(Operator):
    """Cartesian k-space: y[channel, coil] = to_kspace(sensitivities[coil] x[channel]). `valid` marks what was sampled.

    Attributes:
        sensitivities: [coil, y, x]. A scanner doesn't know them, so the solver estimates them.
    """

    coils: int = 1
    sensitivities: Array | None = None

    kind = "fourier"
    reading_axes = ("channel", "coil", "ky", "kx")

    def _check(self) -> None:
        if self.coils < 1 or (self.sensitivities is not None and self.sensitivities.shape != self.reading_shape[1:]):
            raise InputError(f"the sensitivities of {self.coils} coils should be {dimensions(self.reading_shape[1:])}")

    @property
    def reading_shape(self) -> tuple[int, ...]:
        return self.shape[0], self.coils, *self.shape[1:]

    @property
    def is_known(self) -> bool:
        return self.coils == 1 or self.sensitivities is not None

    def forward(self, image: Array) -> Array:
        return to_kspace(image[:, None] * self._maps)

    def adjoint(self, readings: Array) -> Array:
        return np.asarray((from_kspace(readings) * np.conj(self._maps)).sum(axis=1))

    @property
    def _maps(self) -> Array | float:
        if not self.is_known:
            raise InputError("this operator's coil sensitivities aren't known; an estimate's `operator` has them")
        return 1.0 if self.sensitivities is None else self.sensitivities


@dataclass(frozen=True, eq=False)
class MatrixFreeOperator(Operator):
    """A SciPy `LinearOperator` on each channel's pixels, in row-major order. It is code, so no file can hold it."""

    matrix: Any

    kind = "matrix_free"
    reading_axes = ("channel", "measurement")

    def _check(self) -> None:
        if self.matrix.shape[1] != math.prod(self.shape[1:]):
            raise InputError(
                f"the matrix has {self.matrix.shape[1]} columns, the image {dimensions(self.shape[1:])} pixels"
            )

    @property
    def reading_shape(self) -> tuple[int, ...]:
        return self.shape[0], self.matrix.shape[0]

    def forward(self, image: Array) -> Array:
        return np.stack([self.matrix.matvec(plane.ravel()) for plane in image])

    def adjoint(self, readings: Array) -> Array:
        return np.stack([self.matrix.rmatvec(plane) for plane in readings]).reshape(self.shape)

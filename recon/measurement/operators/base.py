"""The operator seam. A new operator gives `reading_shape`, `forward` and `adjoint`; all else has a general default."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from recon.measurement.basics import Array, InputError, Linear, check_size, dimensions, stream
from recon.measurement.basics.errors import MAX_FRAME_READINGS, MAX_IMAGE_VALUES
from recon.measurement.basics.stored import Stored

_PROBES = 16  # random images that estimate the rows' energies; the error falls with the root of their number


class Shape(tuple[int, ...]):
    """An image's size: (channel, y, x), or (channel, slice, y, x) for a volume."""

    @property
    def axes(self) -> tuple[str, ...]:
        return ("channel", "slice", "y", "x") if len(self) == 4 else ("channel", "y", "x")

    @property
    def channels(self) -> int:
        return self[0]

    @property
    def space(self) -> tuple[int, ...]:
        """All but the channels."""
        return self[1:]

    @property
    def pixels(self) -> int:
        """In one channel."""
        return math.prod(self.space)

    def planes(self, picture: Array) -> Array:
        """An image of this shape, from the form in which users see it: channels last, if there are several."""
        return np.moveaxis(picture.reshape(*self.space, self.channels), -1, 0)

    def with_channels(self, channels: int) -> Shape:
        return Shape((channels, *self.space))


class Operator(Stored, ABC):
    """A, in readings = A image + noise. Implementations are frozen dataclasses, and keep their arguments' precision.

    Attributes:
        reading_axes: The names of the readings' axes, of which there are two by default.
        takes_slices: Whether the image may be a volume.
        is_volume: Whether one frame's readings encode all its slices together.
        signed: Whether A has negative entries, which no single exposure can have.
        is_known: False while a part of A remains to be estimated from the readings.
        is_coarse_first: Whether fine detail goes unmeasured, rather than mixed in with the rest.
        is_complete: Whether the readings are the image, or an orthonormal transform of it, times `peak`.
        peak: The reading that one pixel of value 1 can give at most.
        filters: If each pixel passes only one of the channels, marks that one, [channel, y, x].
    """

    shape: Shape
    reading_axes: tuple[str, ...] = ("channel", "measurement")
    takes_slices = False
    is_volume = False
    signed = False
    is_known = True
    is_coarse_first = False
    is_complete = False
    peak = 1.0
    filters: Array | None = None

    def __post_init__(self) -> None:
        self._derive(shape=Shape(self.shape))
        if len(self.shape) not in (3, 3 + self.takes_slices) or min(self.shape) < 1:
            raise InputError(f"an operator's shape is channels x height x width, not {dimensions(self.shape)}")
        check_size("the image", self.shape, MAX_IMAGE_VALUES)
        self._check()
        if len(self.reading_axes) != len(self.reading_shape):
            raise InputError(f"reading_axes must name each of the readings' {len(self.reading_shape)} axes")
        check_size("one frame's readings", self.reading_shape, MAX_FRAME_READINGS)

    def _check(self) -> None:
        """Refuse fields that don't fit together."""

    @property
    @abstractmethod
    def reading_shape(self) -> tuple[int, ...]:
        """The shape of one frame's readings."""

    @property
    def axis_lengths(self) -> dict[str, int]:
        """Of the readings, by name."""
        return dict(zip(self.reading_axes, self.reading_shape, strict=True))

    @abstractmethod
    def forward(self, image: Array) -> Array:
        """A x, from [..., *shape] to [..., *reading_shape]. Leading axes are a batch."""

    @abstractmethod
    def adjoint(self, readings: Array) -> Array:
        """A^H y, from [..., *reading_shape] to [..., *shape]."""

    @property
    def unblurred(self) -> Operator:
        """The patterns alone, without any optics before them."""
        return self

    @property
    def shown_shape(self) -> Shape:
        """That of `shown`'s result."""
        return self.shape

    def shown(self, image: Array) -> Array:
        """The picture that the user asked for, where the image holds more, or is coarser."""
        return image

    def thinned(self, readings: int, rng: np.random.Generator) -> tuple[Operator, Array | slice]:
        """An operator that makes about this many of the readings, if that saves work; and their indices."""
        return self, slice(None)

    def data_step(self, misfit: Array, row_scales: Array, column_scales: Array) -> Array | None:
        """argmin_z |misfit - R A C z|^2 + |z|^2 for diagonal R and C, or None if there is no closed form."""
        return None

    def preconditioner(self, weights: Array, diagonal: Array) -> Linear | None:
        """About the inverse of 1 / diagonal + A^H weights A, if there is a better guess than `diagonal` itself."""
        return None

    def propagate(self, variance: Array) -> Array:
        """The variance of each reading, if the pixels vary independently by this much."""
        return self._probed(lambda signs: signs * np.sqrt(variance))

    def row_energy(self) -> Array:
        """How much a reading varies when pixels vary by 1 about their mean; broadcasts to the readings."""
        return self._probed(lambda signs: signs - signs.mean())

    def footprint(self, values: Array) -> Array:
        """Share out a value per reading among the pixels that it sees, as an image."""
        totals = np.broadcast_to(values, self.reading_shape).reshape(self.shape.channels, -1).sum(axis=1)
        return np.broadcast_to(totals / self.shape.pixels, self.shape[::-1]).T

    def taken(self, valid: Array) -> Array:
        """`valid`, less the readings that this operator skips."""
        return valid

    def scaled(self, factor: float) -> Operator:
        """factor A"""
        from recon.measurement.operators.wrappers import PixelGains

        return PixelGains.around(self, factor)

    def with_channels(self, channels: int) -> Operator | None:
        """The same patterns before another number of channels, or None if the channels don't share them."""
        return None

    def first(self, count: int) -> Operator:
        """The operator of a run that stopped after this many measurements."""
        if count != self.reading_shape[-1]:
            raise InputError(f"there are {count} readings, and each of the {self.reading_shape[-1]} patterns needs one")
        return self

    def describe(self, readings: float) -> dict[str, Any]:
        """Facts for a report, given the mean number of valid readings in a frame."""
        return {"operator": self.kind, "measurements_per_pixel": readings / math.prod(self.shape)}

    def _probed(self, shaped: Callable[[Array], Array]) -> Array:
        """The mean squared response to images of random signs."""
        energy = np.zeros(self.reading_shape)
        for probe in range(_PROBES):
            signs = stream(0, "row energy", probe).choice(np.array([-1.0, 1.0]), self.shape)
            energy += np.abs(self.forward(shaped(signs))) ** 2 / _PROBES
        return energy

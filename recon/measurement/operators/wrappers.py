"""Operators that change the image, and hand it to another operator."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recon.measurement.basics import Array, InputError
from recon.measurement.operators.base import Operator, Shape

MOSAICS = ("rggb", "bggr", "grbg", "gbrg")


def mosaic_mask(name: str, shape: tuple[int, ...]) -> Array:
    """[3, y, x], true for the colour that each pixel passes. The name lists a 2 x 2 cell row by row."""
    cell = np.array(["rgb".index(letter) for letter in name]).reshape(2, 2)
    return np.asarray(cell[np.ix_(np.arange(shape[1]) % 2, np.arange(shape[2]) % 2)] == np.arange(3)[:, None, None])


@dataclass(frozen=True, eq=False)
class Wrapper(Operator):
    """inner B, where a subclass gives the map B between images, and its adjoint."""

    shape: Shape = field(init=False)
    inner: Operator

    takes_slices = True

    def __post_init__(self) -> None:
        inner = self.inner
        self._derive(shape=inner.shape.with_channels(self._channels()), reading_axes=inner.reading_axes)
        self._derive(signed=inner.signed, is_known=inner.is_known, is_coarse_first=inner.is_coarse_first)
        super().__post_init__()

    def _channels(self) -> int:
        return self.inner.shape.channels

    @abstractmethod
    def apply(self, image: Array) -> Array:
        """B x"""

    def apply_adjoint(self, image: Array) -> Array:
        """B^H x. By default B is its own adjoint."""
        return self.apply(image)

    @property
    def reading_shape(self) -> tuple[int, ...]:
        return self.inner.reading_shape

    def forward(self, image: Array) -> Array:
        return self.inner.forward(self.apply(image))

    def adjoint(self, readings: Array) -> Array:
        return self.apply_adjoint(self.inner.adjoint(readings))

    def footprint(self, values: Array) -> Array:
        shares = self.inner.footprint(values)
        return np.broadcast_to(shares if shares.shape == self.shape else shares.mean(axis=0), self.shape)

    def taken(self, valid: Array) -> Array:
        return self.inner.taken(valid)

    def scaled(self, factor: float) -> Operator:
        return replace(self, inner=self.inner.scaled(factor))


@dataclass(frozen=True, eq=False)
class PixelGains(Wrapper):
    """Each pixel is multiplied by its own real gain."""

    gains: Array | float

    kind = "pixel_gains"

    @classmethod
    def around(cls, inner: Operator, gains: Array | float) -> Operator:
        """The wrapper, or `inner` itself if all gains are 1."""
        return inner if np.all(gains == 1) else cls(inner, np.asarray(gains, np.float32))

    def _check(self) -> None:
        if np.shape(self.gains) not in ((), self.shape, self.shape.space, self.shape.with_channels(1)):
            raise InputError("the gains must be one number, or one for each pixel")
        self._derive(filters=self.inner.filters)

    def apply(self, image: Array) -> Array:
        return self.gains * image

    def data_step(self, misfit: Array, row_scales: Array, column_scales: Array) -> Array | None:
        return self.inner.data_step(misfit, row_scales, self.gains * column_scales)

    def propagate(self, variance: Array) -> Array:
        return self.inner.propagate(self.gains**2 * variance)

    def row_energy(self) -> Array:
        return self.inner.row_energy() * np.mean(np.square(self.gains), dtype=float)


@dataclass(frozen=True, eq=False)
class Mosaic(Wrapper):
    """A Bayer filter, such as "rggb", before an operator of one channel. Each pixel passes red, green or blue."""

    name: str

    kind = "mosaic"

    def _channels(self) -> int:
        return 3

    def _check(self) -> None:
        if self.name not in MOSAICS or self.inner.shape.channels != 1:
            raise InputError(f"a mosaic is one of {', '.join(MOSAICS)}, before an operator of 1 channel")
        self._derive(filters=mosaic_mask(self.name, self.shape))

    def apply(self, image: Array) -> Array:
        return (image * self.filters).sum(axis=-3, keepdims=True)

    def apply_adjoint(self, image: Array) -> Array:
        return image * self.filters

    def data_step(self, misfit: Array, row_scales: Array, column_scales: Array) -> Array | None:
        step = self.inner.data_step(misfit, row_scales, self.apply(column_scales))
        return None if step is None else self.apply_adjoint(step)

    def propagate(self, variance: Array) -> Array:
        return self.inner.propagate(self.apply(variance))

    def row_energy(self) -> Array:
        return self.inner.row_energy()

    def describe(self, readings: float) -> dict[str, Any]:
        return self.inner.describe(readings / self.shape.channels) | {"mosaic": self.name}

    def stored(self) -> dict[str, Any]:
        return self.inner.stored() | {"shape": self.shape, "mosaic": self.name}

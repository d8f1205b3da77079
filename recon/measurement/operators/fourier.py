"""The operators of a Cartesian MRI scan."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recon.measurement.basics import Array, InputError, Sides, check_size, dimensions
from recon.measurement.basics.errors import MAX_IMAGE_VALUES
from recon.measurement.operators.base import Operator, Shape

PLANE, VOLUME = (-2, -1), (-3, -2, -1)
_THINNED_CHANNELS = 4  # each costs a transform of the whole volume
_SINCE_VERSION_2 = {name: name for name in ("calibration", "interpolated", "cropped", "transposed")}


def to_kspace(images: Array, axes: Sides = PLANE) -> Array:
    """The centred orthonormal Fourier transform."""
    from scipy import fft

    return np.asarray(fft.fftshift(fft.fftn(fft.ifftshift(images, axes), None, axes, "ortho", True), axes))


def from_kspace(kspace: Array, axes: Sides = PLANE) -> Array:
    """The inverse of `to_kspace`."""
    from scipy import fft

    return np.asarray(fft.fftshift(fft.ifftn(fft.ifftshift(kspace, axes), None, axes, "ortho", True), axes))


def across_coils(matrix: Array, values: Array) -> Array:
    """A matrix applied along the coils of [any, coil, ...]."""
    return np.asarray(matrix @ values.reshape(*values.shape[:2], -1)).reshape(len(values), -1, *values.shape[2:])


def centred(values: Array, sides: Sides) -> Array:
    """The last axes cut, or padded with zeros, to these sides. The middle, at side // 2, stays the middle."""
    own = values.shape[-len(sides) :]
    shared = [min(pair) for pair in zip(own, sides, strict=True)]

    def middle(whole: Sides) -> tuple[Any, ...]:
        starts = [side // 2 - part // 2 for side, part in zip(whole, shared, strict=True)]
        return ..., *(slice(start, start + part) for start, part in zip(starts, shared, strict=True))

    if shared == list(sides):
        return values[middle(own)]
    padded = np.zeros((*values.shape[: -len(sides)], *sides), values.dtype)
    padded[middle(sides)] = values[middle(own)]
    return padded


@dataclass(frozen=True, eq=False)
class FourierOperator(Operator):
    """y[channel, coil] = sampled[channel] to_kspace(sensitivities[coil] x[channel]), slice by slice.

    The image is what the scan encodes. The last three attributes lead from there to the picture that its protocol asks for.

    Attributes:
        sensitivities: [coil, y, x], or [coil, slice, y, x]. A scanner doesn't know them, so the solver estimates them.
        sampled: [channel, ky, kx], true where k-space is read; by default everywhere. A frame's `valid` narrows it.
        calibration: [coil, ky, kx], the centre of k-space from a separate scan, from which to estimate the sensitivities.
        interpolated: The image's sides once k-space is padded with zeros.
        cropped: The sides of the middle part of that, which is kept. The rest was encoded only to avoid fold-over.
        transposed: Whether y and x then change places.
    """

    shape: Shape
    coils: int = 1
    sensitivities: Array | None = None
    sampled: Array | None = None
    calibration: Array | None = None
    interpolated: Sides | None = None
    cropped: Sides | None = None
    transposed: bool | None = None

    kind = "fourier"
    stored_fields = {name: name for name in ("shape", "coils", "sensitivities", "sampled")} | _SINCE_VERSION_2
    takes_slices = True

    def _check(self) -> None:
        self._check_coils_and_picture()
        points = (self.shape.channels, *self.shape[-2:])
        if self.sampled is not None and (self.sampled.shape != points or self.sampled.dtype != bool):
            raise InputError(f"the sampled points should be true or false, {dimensions(points)}")
        self._derive(reading_axes=("channel", "coil", *self.shape.axes[1:-2], "ky", "kx"))
        self._derive(is_complete=self.sampled is None or bool(self.sampled.all()))
        self._derive(format_version=1 + any(vars(self)[name] is not None for name in _SINCE_VERSION_2))

    def _check_coils_and_picture(self) -> None:
        space = self.shape.space
        if self.coils < 1 or (self.sensitivities is not None and self.sensitivities.shape != (self.coils, *space)):
            raise InputError(f"the sensitivities of {self.coils} coils should be {dimensions((self.coils, *space))}")
        if (centre := self.calibration) is not None and (centre.ndim, len(centre)) != (1 + len(space), self.coils):
            raise InputError(f"the calibration scan is {dimensions(centre.shape)}, for {self.coils} coils")
        for sides in (self.interpolated, self.cropped):
            if sides is not None and (len(sides) != len(space) or min(sides) < 1):
                raise InputError(f"a picture of {dimensions(sides)} can't be made from {dimensions(space)} voxels")
            check_size("the picture", (self.shape.channels, *(sides or ())), MAX_IMAGE_VALUES)
        self._derive(is_known=self.coils == 1 or self.sensitivities is not None)

    @property
    def reading_shape(self) -> tuple[int, ...]:
        return self.shape.channels, self.coils, *self.shape.space

    @property
    def maps(self) -> Array:
        if not self.is_known:
            raise InputError("this operator's coil sensitivities aren't known; an estimate's `operator` has them")
        return np.ones((1, *self.shape.space), np.float32) if self.sensitivities is None else self.sensitivities

    def forward(self, image: Array) -> Array:
        return self.taken(to_kspace(np.expand_dims(image, -len(self.shape)) * self.maps))

    def adjoint(self, readings: Array) -> Array:
        return np.asarray((from_kspace(self.taken(readings)) * self.maps.conj()).sum(axis=-len(self.shape)))

    def taken(self, valid: Array) -> Array:
        if self.sampled is None or self.is_complete:
            return valid
        return valid * np.expand_dims(self.sampled, tuple(range(1, len(self.shape) - 1)))

    def as_lines(self, readings: Array) -> tuple[Array, Array]:
        """A frame's readings as [line, coil, kx], and each line's channel, kz and ky."""
        channels, coils, height, width = readings.shape
        return readings.swapaxes(1, 2).reshape(-1, coils, width), np.argwhere(np.ones((channels, 1, height)))

    @property
    def shown_shape(self) -> Shape:
        *slices, height, width = self.cropped or self.interpolated or self.shape.space
        return Shape((self.shape.channels, *slices, *((width, height) if self.transposed else (height, width))))

    def shown(self, image: Array) -> Array:
        if self.interpolated:
            axes = tuple(range(-len(self.interpolated), 0))
            gain = math.sqrt(math.prod(self.interpolated) / self.shape.pixels)
            sides = self.cropped or self.interpolated
            finer = (from_kspace(centred(to_kspace(gain * each, axes), self.interpolated), axes) for each in image)
            image = np.stack([centred(each if np.iscomplexobj(image) else np.abs(each), sides) for each in finer])
        image = centred(image, self.cropped) if self.cropped else image
        return image.swapaxes(-2, -1) if self.transposed else image

    def describe(self, readings: float) -> dict[str, Any]:
        facts = super().describe(readings / self.coils)
        facts |= {} if self.calibration is None else {"calibration_scan": list(self.calibration.shape[1:])}
        return facts | {"coils": self.coils, "acceleration": 1 / (facts["measurements_per_pixel"] or 1)}


@dataclass(frozen=True, eq=False)
class VolumeOperator(FourierOperator):
    """A 3-D scan: y[line, coil] = to_kspace(sensitivities[coil] x[channel])[kz, ky], transformed along all three axes.

    Only the lines that were read have a place, so the readings take no more memory than the scanner's own.

    Attributes:
        lines: [line, 3]: the channel, kz and ky of each, in that order and all different. The centre is at side // 2.
        calibration: [coil, kz, ky, kx].
    """

    lines: Array = field(kw_only=True)

    kind = "fourier3d"
    stored_fields = {name: name for name in ("shape", "coils", "sensitivities", "lines")} | _SINCE_VERSION_2
    reading_axes = ("line", "coil", "kx")
    format_version = 2
    is_volume = True

    def _check(self) -> None:
        self._check_coils_and_picture()
        lines = self.lines
        is_table = len(self.shape) == 4 and lines.shape[1:] == (3,) and lines.dtype.kind in "iu" and len(lines)
        if not is_table or self.sampled is not None or lines.min() < 0 or (lines >= self.shape[:3]).any():
            raise InputError(f"each line of a 3-D scan is a channel, kz and ky within {dimensions(self.shape[:3])}")
        if (np.diff(np.ravel_multi_index(tuple(lines.T), self.shape[:3])) <= 0).any():
            raise InputError("the lines of a 3-D scan must differ, and be sorted by channel, kz and ky")
        self._derive(is_complete=len(lines) == math.prod(self.shape[:3]))

    @property
    def reading_shape(self) -> tuple[int, ...]:
        return len(self.lines), self.coils, self.shape[-1]

    def forward(self, image: Array) -> Array:
        readings = np.empty((*image.shape[:-4], *self.reading_shape), np.result_type(image, self.maps, 1j))
        for channel, own, kz, ky in self._channels():
            kspace = to_kspace(image[..., channel, None, :, :, :] * self.maps, VOLUME)
            readings[..., own, :, :] = kspace[..., kz, ky, :].swapaxes(-3, -2)
        return readings

    def adjoint(self, readings: Array) -> Array:
        image = np.zeros((*readings.shape[:-3], *self.shape), np.result_type(readings, self.maps, 1j))
        for channel, own, kz, ky in self._channels():
            kspace = np.zeros((*readings.shape[:-3], *self.maps.shape), image.dtype)
            kspace[..., kz, ky, :] = readings[..., own, :, :].swapaxes(-3, -2)
            image[..., channel, :, :, :] = (from_kspace(kspace, VOLUME) * self.maps.conj()).sum(axis=-4)
        return image

    def as_lines(self, readings: Array) -> tuple[Array, Array]:
        return readings, self.lines

    def thinned(self, readings: int, rng: np.random.Generator) -> tuple[Operator, Array | slice]:
        channels = np.linspace(0, self.shape.channels - 1, _THINNED_CHANNELS).round()
        among = rng.permutation(np.flatnonzero(np.isin(self.lines[:, 0], channels)))
        kept = np.sort(among[: math.ceil(readings / math.prod(self.reading_shape[1:]))])
        return replace(self, lines=self.lines[kept]), kept

    def _channels(self) -> Iterator[tuple[int, slice, Array, Array]]:
        """Each channel that has lines, with their span and their places."""
        for channel, start, count in zip(*np.unique(self.lines[:, 0], True, return_counts=True), strict=True):
            own = slice(start, start + count)
            yield channel, own, self.lines[own, 1], self.lines[own, 2]

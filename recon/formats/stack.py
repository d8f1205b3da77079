"""A stack as it came from its file, with all that should survive in the output."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from recon.measurement.basics import Array


@dataclass(frozen=True, eq=False)
class Stack:
    """`header` is the format's own record of the rest of the file, which a writer of the same `kind` carries over.

    Attributes:
        files: All that were read.
        channel_axis: If the file says. One past the last axis says that it has no channels.
        time_axis: Of a picture's frames, if it has several and the file says.
        alpha: Opacity from 0 to 1, which broadcasts to `array`. Colours are as stored, so maybe `is_premultiplied`.
        echo_times_s: One for each channel, or the first alone, if the file says.
        is_nominal: Whether the header's affine only gives the voxels' size, as a simulated scan's does.
    """

    array: Array
    kind: str
    files: list[Path]
    header: Any = None
    channel_axis: int | None = None
    no_data: float | None = None
    sigma: float | None = None
    bad_bands: list[int] = field(default_factory=list)
    wavelengths: list[float] | None = None
    wavelength_units: str | None = None
    time_axis: int | None = None
    alpha: Array | None = None
    is_premultiplied: bool = False
    echo_times_s: Array | None = None
    is_nominal: bool = False

    def light(self) -> Array:
        """The values over a black background: what is transparent sends no light."""
        return self.array if self.alpha is None or self.is_premultiplied else self.array * self.alpha


def split_alpha(pixels: Array, opaque: float, axis: int = -1) -> tuple[Array, Array | None]:
    """The colours, and the last sample as opacity unless all is opaque. Grey loses its axis of samples."""
    colour, alpha = np.split(pixels, [-1], axis)
    if colour.shape[axis] == 1:
        colour, alpha = colour.squeeze(axis), alpha.squeeze(axis)
    return colour, None if (alpha == opaque).all() else (alpha / opaque).astype(np.float32)


def with_alpha(colour: Array, alpha: Array, opaque: float, axis: int | None) -> Array:
    """The inverse. Grey, which has no `axis` of samples, gets one at the end."""
    if axis is None:
        return np.stack([colour, opaque * alpha], -1)
    return np.concatenate([colour, opaque * alpha], axis)


def upright(pixels: Array, orientation: int, y_axis: int = 0) -> Array:
    """Undo TIFF's and Exif's Orientation, 1 to 8. The x axis follows `y_axis`."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(y_axis, y_axis + 1)
    flips = {2: [1], 3: [0, 1], 4: [0], 6: [1], 7: [0, 1], 8: [0]}.get(orientation, [])
    return np.flip(pixels, tuple(y_axis + each for each in flips)) if flips else pixels

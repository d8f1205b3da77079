"""Arrays: their axes as users and as solvers see them, and small operations on them."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recon.measurement.basics.errors import InputError, dimensions

Array = NDArray[Any]
Values = Array | float  # one for each element, or one for all
Linear = Callable[[Array], Array]
Sides = tuple[int, ...]


def as_users_see(frames: Array) -> Array:
    """[frame, ..., channel] without the first or last axis where its length is 1."""
    return frames.squeeze(tuple(axis for axis in (0, -1) if frames.shape[axis] == 1))


def as_planes(image: Any, what: str = "the scene") -> Array:
    """A picture, [y, x] or [y, x, channel], as [channel, y, x]."""
    image = np.asarray(image)
    if image.ndim not in (2, 3) or not image.size or image.dtype.kind not in "biufc":
        raise InputError(
            f"{what} must be numbers, height x width or height x width x channel, not {dimensions(image.shape)} of {image.dtype}"
        )
    return image[None] if image.ndim == 2 else image.transpose(2, 0, 1)


def narrowest(integers: Array) -> Array:
    """The same values in the smallest type, of 16 bits or more, that holds them all."""
    low, high = integers.min(), integers.max()
    kinds = ("u2", "i2", "u4", "i4", "i8", "u8")
    dtype = next(kind for kind in kinds if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max)
    return integers.astype(dtype, copy=False)


def smoothed(image: Array, window: int) -> Array:
    """The mean over a square window, along the last two axes."""
    return image if window == 1 else over_windows(np.add, image, window) / window**2


def over_windows(combine: np.ufunc, image: Array, window: int) -> Array:
    """The sum or the maximum of each square window, with the edges mirrored. Runs double in length, so wide windows are cheap.

    SciPy's filters do the same, but take longer to import than a small picture takes to solve.
    """
    margins = window // 2, (window - 1) // 2
    image = np.pad(np.ascontiguousarray(image), [(0, 0)] * (image.ndim - 2) + [margins] * 2, "symmetric")
    for _ in range(2):
        runs, side, length, parts = image, image.shape[-2] - window + 1, 1, []
        while length <= window:
            if window & length:
                parts.append(runs[..., window % length :, :][..., :side, :])
            runs = combine(runs[..., :-length, :], runs[..., length:, :]) if 2 * length <= window else runs
            length *= 2
        image = reduce(combine, parts).swapaxes(-1, -2)
    return np.ascontiguousarray(image)


def slices(count: int, step: int) -> list[slice]:
    """Runs of `step`, which bound the memory or the time that one piece of work takes."""
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]

"""Writing estimates, in the format that the file's suffix names."""

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.stack import Stack
from recon.formats.suffixes import function_for, is_format
from recon.measurement.basics import Array, InputError
from recon.measurement.io.atomic import check_room


def check_fits(path: Path, size: int) -> None:
    """Refuse an array of this many bytes that the format or the disk can't hold."""
    if is_format(path, "mat"):
        from recon.formats.matlab import MAX_VARIABLE_BYTES

        if size > MAX_VARIABLE_BYTES:
            raise InputError(f"{path}: a .mat variable holds at most 2 GB, not {size / 1e9:.1f}; use .npy or .tif")
    check_room(path, size)


def check_output(path: Path, frames: int, shape: tuple[int, ...], copies: int = 1) -> None:
    """Refuse, before any work, a format or a disk that can't hold `copies` of this many frames of [channel, y, x]."""
    channels = shape[0]
    if not is_format(path, "nifti"):
        function_for("frames", path)
    if is_format(path, "png") and (frames > 1 or channels not in (1, 3)):
        raise InputError(f"{path}: a PNG is 1 frame of 1 or 3 channels, not {frames} of {channels}; use .npy or .tif")
    check_fits(path, size := 4 * frames * math.prod(shape))
    check_room(path, copies * size)


def write_frames(path: Path, frames: Iterable[Array], count: int = 1) -> None:
    """Write `count` pictures as they come, frames first if there are several. NumPy and TIFF files are streamed."""
    frames = iter(frames)
    first = next(frames)
    shape = (count, *first.shape) if count > 1 else first.shape
    function_for("frames", path)(path, itertools.chain([first], frames), shape, first.dtype)


def gather(path: Path, frames: Iterator[Array], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    from recon.formats.arrays import write_variables

    array = np.reshape(list(frames), shape)
    write_variables(path, array, -1, Stack(array, "estimate", [], "estimate"))


def show(path: Path, frames: Iterator[Array], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    from recon.formats import pictures

    (frame,) = frames
    levels = np.round(65535 * displayable(frame)).astype(np.uint16)
    pictures.write(path, levels, 2, Stack(levels, "estimate", []))


def displayable(image: Array, white: float | None = None) -> Array:
    """Values from 0 to 1. Black is 0, unless a tenth of the picture is well below it; white is by default the brightest."""
    image = np.abs(image) if np.iscomplexobj(image) else image
    white = float(image.max()) if white is None else white
    black = float(image.min()) if np.quantile(image, 0.1) < -0.05 * abs(white) else 0.0
    return np.clip((image - black) / (white - black or 1), 0, 1)

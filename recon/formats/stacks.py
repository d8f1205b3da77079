"""Stacks in the files that their owners have. The path decides the format."""

from pathlib import Path

import numpy as np

from recon.formats import pictures
from recon.formats.arrays import read_array
from recon.formats.libraries import parsing
from recon.formats.pictures import pictures_in, read_picture
from recon.formats.stack import Stack
from recon.formats.suffixes import ARRAYS, function_for, is_format
from recon.measurement.basics import Array, InputError, check_size, dimensions
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io.atomic import filling


def read_stack(path: Path, key: str | None = None, option: str = "--key") -> Stack:
    """Read a folder of bands, a picture, or a TIFF, NumPy, MATLAB, NIfTI or ENVI file."""
    with parsing(path):
        if path.is_dir():
            return _read_folder(path)
        read = function_for("stack", path)
        stack: Stack = read(path, key, option) if is_format(path, *ARRAYS) else read(path)
        return stack


def read_plain(path: Path, key: str | None = None, option: str = "a file that holds one array") -> Array:
    """The numbers alone, of a stack or of a text table."""
    return read_array(path, least_axes=2) if is_format(path, "table") else read_stack(path, key, option).array


def _read_folder(folder: Path) -> Stack:
    files = pictures_in(folder)
    first = read_picture(files[0])
    check_size("the bands", (len(files), first.nbytes), MAX_ARRAY_BYTES, "bytes")
    bands = [first, *map(read_picture, files[1:])]
    for file, band in zip(files, bands, strict=True):
        if band.shape != first.shape or band.dtype != first.dtype:
            raise InputError(
                f"{file.name} is {dimensions(band.shape)} of {band.dtype}, but {files[0].name} is {dimensions(first.shape)} of "
                f"{first.dtype}; move out any file that isn't a band, or make them alike"
            )
    array = np.stack(bands)
    return Stack(np.moveaxis(array, 0, -1) if first.ndim == 2 else array, "folder", files, channel_axis=first.ndim)


def check_stack_output(path: Path, like: Stack) -> None:
    """Refuse, before any work, a format that can't hold the result in its units."""
    array = like.array
    if path.is_dir() or not path.suffix:
        if like.kind != "folder":
            raise InputError(f"{path} names a folder, which suits only a folder of bands; give a suffix, such as .npy")
        return
    function_for("write", path)
    is_picture = array.shape[2:] in ((), (3,)) and like.channel_axis in (None, 2)
    if is_format(path, "png") and not (is_picture and array.dtype in (np.uint8, np.uint16)):
        raise InputError(
            f"{path}: a PNG holds 1 or 3 channels of 8 or 16 bits, not {dimensions(array.shape)} of {array.dtype}; use .tif or .npy"
        )


def write_stack(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    """Write an array shaped like the stack that was read, with that one's headers if the format is the same."""
    if path.suffix and not path.is_dir():
        function_for("write", path)(path, array, channel_axis, like)
        return
    with filling(path, like.files) as scratch:
        for file, band in zip(like.files, np.moveaxis(array, -1, 0) if array.ndim == 3 else array, strict=True):
            if is_format(file, "tiff"):
                function_for("write", file)(scratch / file.name, band, 2, read_stack(file))
            else:
                pictures.write(scratch / (file.name if is_format(file, "png") else f"{file.name}.png"), band, 2, like)

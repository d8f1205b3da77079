"""NIfTI: three axes of space, then echoes or time."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.stack import Stack
from recon.formats.suffixes import is_format, suffix_of
from recon.measurement.basics import Array, check_size
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io.atomic import replacing


def read(path: Path) -> Stack:
    """The values with the header's scaling applied. A 3-D file is a volume of one channel."""
    import nibabel

    image: Any = nibabel.load(path)
    check_size("the image", (*image.shape, 4), MAX_ARRAY_BYTES, "bytes")
    array = np.asarray(image.dataobj, np.complex64 if image.get_data_dtype().kind == "c" else np.float32)
    return Stack(array, "nifti", [path], image, channel_axis=min(3, array.ndim))


def stem(path: Path) -> str | None:
    """A NIfTI file's name without its suffixes; None for any other file."""
    return path.name[: -len(suffix_of(path))] if is_format(path, "nifti") else None


def placed(affine: Array) -> Any:
    """An empty image with this affine, in millimetres, for `write_like`."""
    import nibabel

    image = nibabel.Nifti1Image(np.zeros((1, 1, 1), np.float32), affine)
    image.header.set_xyzt_units("mm")
    return image


def write(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    if like.kind != "nifti":
        planes = np.moveaxis(array, channel_axis, -1) if channel_axis < array.ndim else array
        array = planes[:, :, None] if array.ndim == 3 > channel_axis else planes
    write_like(path, array, like.header if like.kind == "nifti" else None)


def write_like(path: Path, array: Array, like: Any) -> None:
    """Write an array with another image's header and affine, if there is one."""
    like = placed(np.eye(4)) if like is None else like
    image = type(like)(array, like.affine, like.header)
    image.set_data_dtype(array.dtype)
    if array.shape != like.shape:  # a map, to which the series' display range doesn't apply
        image.header["cal_min"] = image.header["cal_max"] = 0
    with replacing(path) as scratch, scratch.open("wb") as file:
        if path.suffix.lower() != ".gz":
            image.to_stream(file)
            return
        with gzip.GzipFile("", "wb", 1, file, 0) as packed:
            image.to_stream(packed)

"""NIfTI: three axes of space, then echoes or time."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.stack import Stack
from recon.measurement.atomic import replacing
from recon.measurement.errors import MAX_ARRAY_BYTES, check_size
from recon.measurement.operators import Array


def read(path: Path) -> Stack:
    """The values with the header's scaling applied. A 3-D file is a volume of one channel."""
    import nibabel

    image: Any = nibabel.load(path)
    check_size("the image", (*image.shape, 4), MAX_ARRAY_BYTES, "bytes")
    array = np.asarray(image.dataobj, np.complex64 if image.get_data_dtype().kind == "c" else np.float32)
    return Stack(array, "nifti", [path], image, channel_axis=min(3, array.ndim))


def write(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    import nibabel

    if like.kind == "nifti":
        image = type(like.header)(array, like.header.affine, like.header.header)
        image.set_data_dtype(array.dtype)
    else:
        planes = np.moveaxis(array, channel_axis, -1) if channel_axis < array.ndim else array
        image = nibabel.Nifti1Image(planes[:, :, None] if array.ndim == 3 > channel_axis else planes, np.eye(4))
    with replacing(path) as scratch, scratch.open("wb") as file:
        if path.suffix.lower() != ".gz":
            image.to_stream(file)
            return
        with gzip.GzipFile("", "wb", 1, file, 0) as packed:
            image.to_stream(packed)

"""Writing estimates, in the format that the file's suffix names."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from recon.formats.pictures import TIFF_SUFFIXES
from recon.measurement.atomic import replacing
from recon.measurement.errors import InputError, unknown_name
from recon.measurement.operators import Array

OUTPUT_SUFFIXES = (".npy", ".npz", ".mat", ".png", *TIFF_SUFFIXES)


def check_output(path: Path, frames: int, channels: int) -> None:
    """Refuse, before any work, a format that can't hold the result."""
    suffix = path.suffix.lower()
    if suffix not in OUTPUT_SUFFIXES:
        raise InputError(f"{path}: {unknown_name('output format', suffix, OUTPUT_SUFFIXES)}")
    if suffix == ".png" and (frames > 1 or channels not in (1, 3)):
        raise InputError(
            f"{path}: a PNG holds one frame of 1 or 3 channels, not {frames} of {channels}; use .npy or .tif"
        )


def write_frames(path: Path, frames: Iterable[Array], count: int = 1) -> None:
    """Write `count` pictures as they come, frames first if there are several. NumPy and TIFF files are streamed."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        frames = iter(frames)
        first = next(frames)
        frames, suffix = itertools.chain([first], frames), path.suffix.lower()
        shape = (count, *first.shape) if count > 1 else first.shape
        if suffix == ".npy":
            write_npy(file, frames, shape, first.dtype)
        elif suffix in TIFF_SUFFIXES:
            import tifffile

            tifffile.imwrite(
                file,
                frames,
                shape=shape,
                dtype=first.dtype,
                photometric="rgb" if first.shape[2:] == (3,) and first.dtype.kind != "c" else "minisblack",
                planarconfig="contig" if first.ndim == 3 else None,
            )
        elif suffix == ".png":
            import imagecodecs

            file.write(imagecodecs.png_encode(np.ascontiguousarray(np.round(65535 * displayable(first)), np.uint16)))
        elif suffix == ".npz":
            np.savez(file, estimate=np.reshape(list(frames), shape))
        else:
            import scipy.io

            scipy.io.savemat(file, {"estimate": np.reshape(list(frames), shape)})


def write_npy(file: BinaryIO, pieces: Iterable[Array], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Write an array that comes in consecutive pieces, with no copy of the whole."""
    np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    for piece in pieces:
        file.write(np.ascontiguousarray(piece).data)


def displayable(image: Array, white: float | None = None) -> Array:
    """Values from 0 to 1. Black is 0, unless a tenth of the picture is well below it; white is by default the brightest."""
    image = np.abs(image) if np.iscomplexobj(image) else image
    white = float(image.max()) if white is None else white
    black = float(image.min()) if np.quantile(image, 0.1) < -0.05 * abs(white) else 0.0
    return np.clip((image - black) / (white - black or 1), 0, 1)

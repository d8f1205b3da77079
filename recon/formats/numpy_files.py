"""NumPy's .npy and .npz files. Nothing is unpickled."""

import os
import shutil
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.stack import Stack
from recon.measurement.basics import Array, check_size
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io.atomic import replacing

_CACHED_BYTES = 2**23


def read_npy(path: Path, key: str | None) -> Array:
    array: Array = np.load(path, mmap_mode="r")
    check_size("the array", [array.nbytes], MAX_ARRAY_BYTES, "bytes")
    return array


def write_npy(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    stream_npy(path, array, array.shape, array.dtype)


def stream_npy(path: Path, pieces: Iterable[Array], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Write an array that comes in consecutive pieces, with no copy of the whole."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
        cached = 0
        for piece in pieces:
            cached += file.write(np.ascontiguousarray(piece).data)
            if cached > _CACHED_BYTES and hasattr(os, "posix_fadvise"):
                # Linux now writes steadily and reuses its pages. Otherwise it fills memory, and then stalls a capture.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                cached = 0


def variables(path: Path, key: str | None) -> dict[str, tuple[int, ...] | str]:
    found: dict[str, tuple[int, ...] | str] = {}
    with zipfile.ZipFile(path) as archive:
        for name in filter(lambda name: name.endswith(".npy"), archive.namelist()):
            with archive.open(name) as member:
                old = np.lib.format.read_magic(member) == (1, 0)
                read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
                shape, _, dtype = read_header(member)
            found[name.removesuffix(".npy")] = shape if dtype.kind in "biufc" else f"an array of {dtype.name}"
    return found


def read(path: Path, name: str) -> Array:
    with np.load(path) as arrays:
        return np.asarray(arrays[name])


def store(scratch: Path, arrays: Mapping[str, Any], source: Path | None) -> None:
    with zipfile.ZipFile(scratch, "w") as new:
        for name, array in arrays.items():
            with new.open(f"{name}.npy", "w", force_zip64=True) as writing:
                np.lib.format.write_array(writing, np.asarray(array))
        if source:  # copied as bytes
            with zipfile.ZipFile(source) as old:
                for member in sorted(set(old.namelist()) - set(new.namelist())):
                    with old.open(member) as reading, new.open(member, "w", force_zip64=True) as writing:
                        shutil.copyfileobj(reading, writing)

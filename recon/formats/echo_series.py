"""Multi-echo images in the files that scanners and their converters make."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats import dicom, nifti
from recon.formats.arrays import array_shapes, read_array
from recon.formats.libraries import parsing
from recon.formats.suffixes import ARRAYS, is_format, suffix_of, suffixes
from recon.measurement.basics import Array, InputError, check_size, dimensions, unknown_name

_TIME_NAME = re.compile(r"(te|echo_?time)s?(?:_(m?s))?", re.IGNORECASE)
_NOT_MAGNITUDE = re.compile(r"part-(phase|real|imag)|_(ph|real|imaginary)$", re.IGNORECASE)
_MOST_SIDECAR_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class Series:
    """Images with the echoes last, in the file's order.

    Attributes:
        echo_times_s: None if the file doesn't say.
        like: A NIfTI image whose geometry the maps take.
    """

    images: Array
    echo_times_s: Array | None
    files: list[Path]
    like: Any = None


def read_series(path: Path, key: str | None = None) -> Series:
    """Read a 4-D NIfTI file, a folder of NIfTI files with sidecars, DICOM, or a MATLAB or NumPy file."""
    with parsing(path):
        if nifti.stem(path):
            stack = nifti.read(path)
            times = _sidecar_times(path)
            return Series(stack.array, times, [path], stack.header)
        if is_format(path, *ARRAYS):
            return _read_variables(path, key)
        files = sorted(file for file in path.iterdir() if not file.name.startswith(".")) if path.is_dir() else [path]
        if volumes := [file for file in files if (name := nifti.stem(file)) and not _NOT_MAGNITUDE.search(name)]:
            return _read_volumes(volumes)
        if scans := list(filter(dicom.is_dicom, files)):
            images, times, affine = dicom.read(scans)
            return Series(images, times, scans, nifti.placed(affine))
        if path.is_dir():
            raise InputError("holds neither NIfTI nor DICOM files")
        raise InputError(unknown_name("kind of series", suffix_of(path), [".dcm", *suffixes("hdf5", "nifti", *ARRAYS)]))


def _sidecar_times(path: Path) -> Array | None:
    """BIDS gives `EchoTime` in seconds."""
    sidecars = [path.with_name(f"{nifti.stem(path)}{suffix}") for suffix in (".json", ".JSON")]
    if not (sidecar := next(filter(Path.is_file, sidecars), None)):
        return None
    with parsing(sidecar):
        check_size("the sidecar", [sidecar.stat().st_size], _MOST_SIDECAR_BYTES, "bytes")
        for name, value in json.loads(sidecar.read_bytes()).items():
            if (found := _TIME_NAME.fullmatch(name)) and value is not None:
                return np.array(value, float).ravel() / (1e3 if (found[2] or "").lower() == "ms" else 1)
    return None


def _read_volumes(files: list[Path]) -> Series:
    """A file with no echo time is passed over only if it is named as a mask."""
    times = {file: _sidecar_times(file) for file in files}
    lacking = [file.name for file in files if times[file] is None and "mask" not in file.name.lower()]
    if lacking or not (timed := {file: each for file, each in times.items() if each is not None}):
        raise InputError(
            f"{(lacking or ['each file'])[0]} needs a JSON sidecar with its EchoTime in seconds; echoes are never ordered by name"
        )
    stacks = [nifti.read(file) for file in timed]
    first = stacks[0]
    volumes = []
    for stack, (file, each) in zip(stacks, timed.items(), strict=True):
        volumes.append(np.atleast_3d(stack.array)[..., None] if stack.array.ndim < 4 else stack.array)
        if volumes[-1].shape[3] != len(each):
            raise InputError(f"{file.name} holds {volumes[-1].shape[3]} echoes, but its sidecar {len(each)} times")
        is_in_place = np.allclose(stack.header.affine, first.header.affine, atol=1e-2)
        if volumes[-1].shape[:3] != volumes[0].shape[:3] or not is_in_place:
            raise InputError(f"{file.name} differs in size or position from the first; put one series in the folder")
    return Series(np.concatenate(volumes, axis=3), np.concatenate(list(timed.values())), list(timed), first.header)


def _read_variables(path: Path, key: str | None) -> Series:
    """Times come from a variable such as TE or echo_times_s. With no unit in its name, its size tells seconds from ms."""
    shapes = array_shapes(path)
    largest = [name for name, shape in shapes.items() if len(shape) == max(map(len, shapes.values())) > 2]
    images = read_array(path, key or (largest[0] if len(largest) == 1 else None), least_axes=2)
    found = next(filter(None, map(_TIME_NAME.fullmatch, shapes)), None)
    if not found:
        return Series(images, None, [path])
    times = read_array(path, found[0], least_axes=0).astype(float).ravel()
    if (found[2] or ("ms" if times.min() > 0.5 else "s")).lower() == "ms":
        times = times / 1e3
    axes = [axis for axis, side in enumerate(images.shape) if side == len(times)]
    if not axes and len(times) > 1:
        raise InputError(f"{found[0]} holds {len(times)} echo times, but the series is {dimensions(images.shape)}")
    return Series(np.moveaxis(images, axes[-1], -1) if len(times) > 1 else images, times, [path])

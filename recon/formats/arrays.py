"""One numeric array out of a NumPy, MATLAB or text file."""

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np

from recon.formats.failures import parsing
from recon.formats.tables import TABLE_SUFFIXES, read_table
from recon.measurement import hdf5
from recon.measurement.errors import MAX_ARRAY_BYTES, InputError, check_size, dimensions, unknown_name
from recon.measurement.operators import Array

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
_MATLAB_NUMBERS = {"double", "single", "logical", "sparse"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def read_array(path: Path, key: str | None = None, option: str = "--key", least_axes: int = 1) -> Array:
    """The file's array, as `read_named_array` finds it."""
    return read_named_array(path, key, option, least_axes)[1]


def read_named_array(path: Path, key: str | None, option: str, least_axes: int) -> tuple[str | None, Array]:
    """The file's array, and its name if it has one. Nothing is unpickled.

    Args:
        key: The variable, or a table's column. Needed only where several could be meant.
        option: How the caller's user gives `key`, for the message that asks for it.
        least_axes: Arrays with fewer axes longer than 1 are no candidates.
    """
    suffix, choice = path.suffix.lower(), _Choice(key, option, least_axes)
    with parsing(path):
        if suffix == ".npy":
            array = np.load(path, mmap_mode="r")
            check_size("the array", [array.nbytes], MAX_ARRAY_BYTES, "bytes")
        elif suffix in TABLE_SUFFIXES:
            array = read_table(path, key)
        elif suffix == ".npz":
            array = _read_npz(path, choice)
        elif suffix == ".mat":
            array = (_read_hdf5_mat if h5py.is_hdf5(path) else _read_mat)(path, choice)
        else:
            raise InputError(unknown_name("kind of file", suffix, ARRAY_SUFFIXES + TABLE_SUFFIXES))
        if array.dtype.kind not in "biufc" or not array.size:
            raise InputError(f"should hold numbers, but holds {dimensions(array.shape)} of {array.dtype}")
    return choice.key, np.asarray(array)


class _Choice:
    def __init__(self, key: str | None, option: str, least_axes: int) -> None:
        self.key, self.option, self.least_axes = key, option, least_axes

    def among(self, shapes: Mapping[str, tuple[int, ...]]) -> str:
        if self.key is not None and self.key not in shapes:
            raise InputError(unknown_name("variable", self.key, shapes))
        names = (
            [self.key]
            if self.key
            else [name for name, shape in shapes.items() if sum(side > 1 for side in shape) >= self.least_axes]
        )
        if len(names) != 1:
            listing = ", ".join(f"{name} ({dimensions(shapes[name])})" for name in names or shapes)
            raise InputError(
                f"holds {'several arrays' if names else 'no array that fits'}: {listing or 'nothing numeric'}; choose one with {self.option}"
            )
        check_size(names[0], [math.prod(shapes[names[0]])], MAX_ARRAY_BYTES // 8)
        self.key = names[0]
        return self.key


def _read_npz(path: Path, choice: _Choice) -> Array:
    shapes = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                old = np.lib.format.read_magic(member) == (1, 0)
                shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
                    member
                )
            if dtype.kind in "biufc":
                shapes[name.removesuffix(".npy")] = shape
    with np.load(path) as arrays:
        return arrays[choice.among(shapes)]


def _read_mat(path: Path, choice: _Choice) -> Array:
    import scipy.io
    import scipy.sparse

    name = choice.among({name: shape for name, shape, kind in scipy.io.whosmat(path) if kind in _MATLAB_NUMBERS})
    array = scipy.io.loadmat(path, variable_names=[name])[name]
    return array.toarray() if scipy.sparse.issparse(array) else array


def _read_hdf5_mat(path: Path, choice: _Choice) -> Array:
    """Version 7.3 is HDF5, with the axes in reverse."""
    with hdf5.opening(path) as file:
        datasets = {name: node for name, node in file.items() if isinstance(node, h5py.Dataset)}
        numeric = [
            name
            for name, node in datasets.items()
            if hdf5.attributes(node).get("MATLAB_class", "double") in _MATLAB_NUMBERS
        ]
        array = hdf5.whole(datasets[choice.among({name: datasets[name].shape[::-1] for name in numeric})]).T
    return array["real"] + 1j * array["imag"] if array.dtype.names else array

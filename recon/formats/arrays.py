"""One numeric array out of a NumPy, MATLAB or text file."""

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
    suffix = path.suffix.lower()
    with parsing(path):
        if suffix == ".npy":
            array = np.load(path, mmap_mode="r")
            check_size("the array", [array.nbytes], MAX_ARRAY_BYTES, "bytes")
        elif suffix in TABLE_SUFFIXES:
            array = read_table(path, key)
        elif suffix in ARRAY_SUFFIXES:
            key = _chosen(array_shapes(path), key, option, least_axes)
            array = _read_variable(path, key)
        else:
            raise InputError(unknown_name("kind of file", suffix, ARRAY_SUFFIXES + TABLE_SUFFIXES))
        if array.dtype.kind not in "biufc" or not array.size:
            raise InputError(f"should hold numbers, but holds {dimensions(array.shape)} of {array.dtype}")
    return key, np.asarray(array)


def _chosen(shapes: Mapping[str, tuple[int, ...]], key: str | None, option: str, least_axes: int) -> str:
    if key is not None and key not in shapes:
        raise InputError(unknown_name("variable", key, shapes))
    names = [key] if key else [name for name, shape in shapes.items() if sum(side > 1 for side in shape) >= least_axes]
    if len(names) != 1:
        listing = ", ".join(f"{name} ({dimensions(shapes[name])})" for name in names or shapes)
        raise InputError(
            f"holds {'several arrays' if names else 'no array that fits'}: {listing or 'nothing numeric'}; choose one with {option}"
        )
    check_size(names[0], shapes[names[0]], MAX_ARRAY_BYTES // 8)
    return names[0]


def array_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """The numeric variables of a .npz or .mat file, from their headers alone."""
    if path.suffix.lower() == ".npz":
        return _npz_shapes(path)
    if path.suffix.lower() != ".mat":
        return {}
    if h5py.is_hdf5(path):  # version 7.3, with the axes in reverse
        with hdf5.opening(path) as file:
            return {
                name: node.shape[::-1]
                for name, node in file.items()
                if isinstance(node, h5py.Dataset)
                and hdf5.attributes(node).get("MATLAB_class", "double") in _MATLAB_NUMBERS
            }
    import scipy.io

    return {name: shape for name, shape, kind in scipy.io.whosmat(path) if kind in _MATLAB_NUMBERS}


def _npz_shapes(path: Path) -> dict[str, tuple[int, ...]]:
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
    return shapes


def _read_variable(path: Path, name: str) -> Array:
    if path.suffix.lower() == ".npz":
        with np.load(path) as arrays:
            return arrays[name]
    if h5py.is_hdf5(path):
        with hdf5.opening(path) as file:
            array = hdf5.whole(file[name]).T
        return array["real"] + 1j * array["imag"] if array.dtype.names else array
    import scipy.io
    import scipy.sparse

    array = scipy.io.loadmat(path, variable_names=[name])[name]
    return array.toarray() if scipy.sparse.issparse(array) else array

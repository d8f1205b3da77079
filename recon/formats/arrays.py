"""Numeric arrays in NumPy, MATLAB and text files."""

import shutil
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy

from recon.formats.libraries import parsing
from recon.formats.stack import Stack
from recon.formats.suffixes import function_for, is_format, suffix_of
from recon.measurement.basics import Array, InputError, check_size, dimensions, unknown_name
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io import hdf5
from recon.measurement.io.atomic import replacing

_MATLAB_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_MATLAB_NUMBERS = {"double", "single", "logical", "sparse"} | _MATLAB_INTEGERS


def read_array(path: Path, key: str | None = None, option: str = "--key", least_axes: int = 1) -> Array:
    """The file's array. Nothing is unpickled.

    Args:
        key: The variable, or a table's column. Needed only where several could be meant.
        option: How the caller's user gives `key`, for the message that asks for it.
        least_axes: Arrays with fewer axes longer than 1 are no candidates.
    """
    return read_stack(path, key, option, least_axes).array


def read_stack(path: Path, key: str | None, option: str, least_axes: int = 2) -> Stack:
    """The same, with the variable's name as its header."""
    with parsing(path):
        if is_format(path, "npz", "mat"):
            key = _chosen(array_shapes(path), key, option, least_axes)
        array = function_for("array", path)(path, key)
        if array.dtype.kind not in "biufc" or not array.size:
            raise InputError(f"should hold numbers, but holds {dimensions(array.shape)} of {array.dtype}")
    return Stack(np.asarray(array), suffix_of(path), [path], key)


def read_npy(path: Path, key: str | None) -> Array:
    array: Array = np.load(path, mmap_mode="r")
    check_size("the array", [array.nbytes], MAX_ARRAY_BYTES, "bytes")
    return array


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
    if is_format(path, "npz"):
        return _npz_shapes(path)
    if not is_format(path, "mat"):
        return {}
    if h5py.is_hdf5(path):  # version 7.3, with the axes in reverse
        with hdf5.opening(path) as file:
            arrays = {name: node for name, node in file.items() if isinstance(node, h5py.Dataset)}
            classes = {name: hdf5.attributes(node).get("MATLAB_class", "double") for name, node in arrays.items()}
            return {name: node.shape[::-1] for name, node in arrays.items() if classes[name] in _MATLAB_NUMBERS}
    return {name: shape for name, shape, kind in scipy.io.whosmat(path) if kind in _MATLAB_NUMBERS}


def _npz_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    shapes = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                old = np.lib.format.read_magic(member) == (1, 0)
                read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
                shape, _, dtype = read_header(member)
            if dtype.kind in "biufc":
                shapes[name.removesuffix(".npy")] = shape
    return shapes


def read_variable(path: Path, name: str) -> Array:
    if is_format(path, "npz"):
        with np.load(path) as arrays:
            return arrays[name]
    if h5py.is_hdf5(path):
        with hdf5.opening(path) as file:
            array = hdf5.whole(file[name]).T
        return array["real"] + 1j * array["imag"] if array.dtype.names else array
    array = scipy.io.loadmat(path, variable_names=[name])[name]
    return array.toarray() if scipy.sparse.issparse(array) else array


def write_npy(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    stream_npy(path, array, array.shape, array.dtype)


def stream_npy(path: Path, pieces: Iterable[Array], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Write an array that comes in consecutive pieces, with no copy of the whole."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
        for piece in pieces:
            file.write(np.ascontiguousarray(piece).data)


def write_variables(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    """A file of named arrays. From one of the same kind, the stack keeps its name, and the other variables stay."""
    source = like.files[0] if like.kind == suffix_of(path) else None
    variables = {like.header if source or like.kind == "estimate" else "denoised": array}
    if like.wavelengths:
        variables["wavelengths"] = np.array(like.wavelengths)
    with replacing(path) as scratch:
        (_write_mat if is_format(path, "mat") else _write_npz)(scratch, variables, source)


def _write_mat(scratch: Path, variables: dict[str, Any], source: Path | None) -> None:
    if source is None or not h5py.is_hdf5(source):
        others = {name: value for name, value in scipy.io.loadmat(source).items() if name[:2] != "__"} if source else {}
        with scratch.open("wb") as file:
            scipy.io.savemat(file, others | variables, long_field_names=True)
        return
    shutil.copyfile(source, scratch)
    with h5py.File(scratch, "r+") as file:
        for name, array in variables.items():
            del file[name]
            values = np.ascontiguousarray(array.T)
            file[name] = values.view([("real", "f4"), ("imag", "f4")]) if np.iscomplexobj(values) else values
            hdf5.set_attributes(file[name], MATLAB_class="single")


def _write_npz(scratch: Path, variables: dict[str, Any], source: Path | None) -> None:
    with scratch.open("wb") as file:
        np.savez(file, **variables)
    if source:  # copied as bytes, so that nothing is unpickled
        with zipfile.ZipFile(source) as old, zipfile.ZipFile(scratch, "a") as new:
            for member in set(old.namelist()) - set(new.namelist()):
                with old.open(member) as reading, new.open(member, "w", force_zip64=True) as writing:
                    shutil.copyfileobj(reading, writing)

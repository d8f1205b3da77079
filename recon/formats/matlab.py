"""MATLAB's .mat files. SciPy reads versions 4 and 5, and version 7.3 is HDF5.

SciPy can't write back all that it reads: objects are lost, and classes change. So in a copy of a version 5 file every other
variable, and every other field of a struct, keeps its bytes. The layout is that of MathWorks' "MAT-File Format".
"""

import io
import struct
import sys
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy

from recon.formats import hdf5_arrays
from recon.formats.hdf5_arrays import MATLAB_NUMBERS
from recon.measurement.basics import Array, InputError

MAX_VARIABLE_BYTES = 2**31 - 2**10  # in version 5
_HEADER_BYTES = 128
_SUBSYSTEM = slice(116, 124)  # the header's offset of the element that holds all objects' contents
_MATRIX, _COMPRESSED = 14, 15
_BEFORE_FIELDS = 5  # a struct's flags, sizes, name, length of a field's name, and those names


def _is_version_4(path: Path) -> bool:
    return bool(scipy.io.matlab.matfile_version(path)[0] == 0)


def _streams(path: Path) -> list[tuple[str, Any]]:
    """Each variable as a file of its own. The subsystem has no name."""
    if _is_version_4(path):
        return [(name, path) for name, _, _ in scipy.io.whosmat(path)]
    with path.open("rb") as file:
        return list(scipy.io.matlab.varmats_from_mat(file))


def variables(path: Path, key: str | None) -> dict[str, tuple[int, ...] | str]:
    if h5py.is_hdf5(path):
        return {name.replace("/", "."): each for name, each in hdf5_arrays.variables(path, None).items()}
    found: dict[str, tuple[int, ...] | str] = {}
    for name, stream in _streams(path):
        if not name:
            continue
        try:
            shape, kind = next((shape, kind) for each, shape, kind in scipy.io.whosmat(stream) if each == name)
        except TypeError:  # SciPy fails to list an object, such as a string or a date, since it has no shape
            found[name] = "an object"
            continue
        found[name] = shape if kind in MATLAB_NUMBERS else f"a {kind}"
        if kind == "struct":
            found |= _fields(name, scipy.io.loadmat(stream, spmatrix=False)[name])
    return found


def _fields(name: str, value: Any) -> Iterator[tuple[str, tuple[int, ...] | str]]:
    if scipy.sparse.issparse(value) or (type(value) is np.ndarray and value.dtype.kind in "biufc"):
        yield name, value.shape if value.size else "empty"
    elif type(value) is np.ndarray and value.dtype.names:
        yield name, "a struct" if value.size == 1 else "an array of structs"
        for field in value.dtype.names if value.size == 1 else ():
            yield from _fields(f"{name}.{field}", value[field].item())
    else:
        yield name, "text, a cell or an object"


def read(path: Path, name: str) -> Array:
    if h5py.is_hdf5(path):
        return hdf5_arrays.read(path, name.replace(".", "/"))
    root, *fields = name.split(".")
    value = scipy.io.loadmat(dict(_streams(path))[root], variable_names=[root], spmatrix=False)[root]
    for field in fields:
        value = value[field].item()
    return np.asarray(value.toarray() if scipy.sparse.issparse(value) else value)


def store(scratch: Path, arrays: Mapping[str, Any], source: Path | None) -> None:
    if source and h5py.is_hdf5(source):
        hdf5_arrays.store(scratch, {name.replace(".", "/"): array for name, array in arrays.items()}, source)
        return
    with scratch.open("wb") as file:
        if source is None or _is_version_4(source):
            scipy.io.savemat(file, (scipy.io.loadmat(source, spmatrix=False) if source else {}) | dict(arrays))
            return
        streams = _streams(source)
        header = bytearray(streams[0][1].getbuffer()[:_HEADER_BYTES])
        if (header[-2:] == b"IM") != (sys.byteorder == "little"):
            raise InputError(
                f"{source} is in another machine's byte order, so it can't be copied; write another format"
            )
        file.write(header)
        for name, stream in streams:
            element = stream.getbuffer()[_HEADER_BYTES:]
            for key in (key for key in arrays if key.partition(".")[0] == name):
                element = _with_array(element, key, arrays[key])
            if not name:
                header[_SUBSYSTEM] = struct.pack("=Q", file.tell())
            file.write(element)
        file.seek(0)
        file.write(header)


def _saved(variables: dict[str, Any]) -> memoryview:
    scipy.io.savemat(buffer := io.BytesIO(), variables)
    return buffer.getbuffer()[_HEADER_BYTES:]


def _parts(element: memoryview) -> list[memoryview]:
    """The elements within a matrix, each with its tag."""
    if struct.unpack_from("=I", element)[0] == _COMPRESSED:
        element = memoryview(zlib.decompress(element[8:]))
    parts = []
    at = 8
    while at < len(element):
        kind, size = struct.unpack_from("=II", element, at)
        end = at + 8 if kind >> 16 else at + 8 + size + -size % 8  # up to four bytes lie within the tag
        parts.append(element[at:end])
        at = end
    return parts


def _with_array(element: memoryview, key: str, array: Array) -> memoryview:
    """A variable with the array in its place, or in that of one of its fields."""
    root, *fields = key.split(".")
    if not fields:
        return _saved({root: array})
    parts = _parts(element)
    length = struct.unpack_from("=i", parts[3], 4)[0]
    text = bytes(parts[4][4 if struct.unpack_from("=I", parts[4])[0] >> 16 else 8 :])
    names = [text[at : at + length].partition(b"\0")[0].decode() for at in range(0, len(text), length)]
    at = _BEFORE_FIELDS + names.index(fields[0])
    is_last = len(fields) == 1
    parts[at] = _parts(_saved({"a": {"b": array}}))[-1] if is_last else _with_array(parts[at], ".".join(fields), array)
    return memoryview(b"".join([struct.pack("=II", _MATRIX, sum(map(len, parts))), *parts]))

"""Arrays in anyone's HDF5 file. MATLAB's version 7.3 is one, with its axes in reverse and each variable's class noted."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from recon.measurement.basics import Array
from recon.measurement.io import hdf5

_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
MATLAB_NUMBERS = {"double", "single", "logical", "sparse"} | _INTEGERS
_OF_THE_OLD_VALUES = ("DIMENSION_LIST", "MATLAB_int_decode", "MATLAB_sparse")


def _matlab_class(node: h5py.HLObject) -> str | None:
    name = node.attrs.get("MATLAB_class")
    return name.decode() if isinstance(name, bytes) else name


def _is_matlabs(path: Path, node: h5py.HLObject) -> bool:
    return path.suffix.lower() == ".mat" or "MATLAB_class" in node.attrs


def _described(path: Path, node: h5py.HLObject | None) -> tuple[int, ...] | str:
    if node is None:
        return "a link to something outside this file"
    if "MATLAB_sparse" in node.attrs:
        return int(node.attrs["MATLAB_sparse"]), len(hdf5.node_in(node, "jc") or [0]) - 1
    if not isinstance(node, h5py.Dataset):
        return f"a {_matlab_class(node) or 'group'}"
    if (kind := _matlab_class(node) or "double") not in MATLAB_NUMBERS or node.attrs.get("MATLAB_empty"):
        return "empty" if kind in MATLAB_NUMBERS else f"a {kind}"
    if node.shape is None or (node.dtype.kind not in "biufc" and node.dtype.names != ("real", "imag")):
        return "no array of numbers"
    return tuple(node.shape[:: -1 if _is_matlabs(path, node) else 1])


def variables(path: Path, key: str | None) -> dict[str, tuple[int, ...] | str]:
    with hdf5.opening(path, is_foreign=True) as file:
        names: list[str] = []
        file.visit_links(names.append)
        if key and key.strip("/") not in names and hdf5.node_in(file, key) is not None:  # by way of a linked group
            names.append(key.strip("/"))
        nodes = {name: hdf5.node_in(file, name) for name in names if not name.startswith("#")}
        sparse = {name for name, node in nodes.items() if node is not None and "MATLAB_sparse" in node.attrs}
        return {name: _described(path, node) for name, node in nodes.items() if name.rpartition("/")[0] not in sparse}


def _whole(node: Any) -> Array:
    hdf5.check_stored(node)
    array = hdf5.whole(node)
    return array["real"] + 1j * array["imag"] if array.dtype.names else array


def read(path: Path, name: str) -> Array:
    with hdf5.opening(path, is_foreign=True) as file:
        node: Any = hdf5.node_in(file, name)
        if "MATLAB_sparse" in node.attrs:
            from scipy.sparse import csc_array

            parts = tuple(_whole(hdf5.node_in(node, part)) for part in ("data", "ir", "jc"))
            matrix = csc_array(parts, _described(path, node))
            matrix.check_format()
            return np.asarray(matrix.toarray())
        return _whole(node).T if _is_matlabs(path, node) else _whole(node)


def fill_value(path: Path, name: str) -> float | None:
    """By the conventions of netCDF."""
    with hdf5.opening(path, is_foreign=True) as file:
        node: Any = hdf5.node_in(file, name)
        value = np.ravel(node.attrs.get("_FillValue", node.attrs.get("missing_value", [])))
        return float(value[0]) if value.size and value.dtype.kind in "iuf" else None


def store(scratch: Path, arrays: Mapping[str, Any], source: Path | None) -> None:
    """In a copy, an array keeps its attributes, its dimension scales and every name that it had."""
    if source is None:
        with hdf5.creating(scratch) as file:
            for name, array in arrays.items():
                hdf5.put(file, name, np.asarray(array))
        return
    shutil.copyfile(source, scratch)
    with hdf5.editing(scratch) as file:
        for name, array in arrays.items():
            old: Any = hdf5.node_in(file, name)
            is_matlabs = _is_matlabs(source, old)
            values = np.ascontiguousarray(array.T if is_matlabs else array)
            if is_matlabs and np.iscomplexobj(values):
                values = values.view([("real", "f4"), ("imag", "f4")])
            new = file.create_dataset(None, data=values)
            _take_over(new, old)
            if is_matlabs:
                new.attrs["MATLAB_class"] = np.bytes_("single")


def _take_over(new: h5py.Dataset, old: Any) -> None:
    file = old.file
    for name in old.attrs.keys() - _OF_THE_OLD_VALUES:
        new.attrs.create(name, old.attrs[name], dtype=old.attrs.get_id(name).dtype)
    names: list[str] = []
    file.visit_links(names.append)
    scales = [(axis, scale) for axis, each in enumerate(getattr(old, "dims", ())) for scale in each.values()]
    for axis, scale in scales:
        old.dims[axis].detach_scale(scale)
    for name in names:
        if isinstance(file.get(name, getlink=True), h5py.HardLink) and file[name] == old:
            del file[name]
            file[name] = new
    for axis, scale in scales:
        new.dims[axis].attach_scale(scale)

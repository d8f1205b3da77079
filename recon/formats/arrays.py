"""Choosing an array in a file that may hold several, and writing one back among the others."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from recon.formats.libraries import parsing
from recon.formats.stack import Stack
from recon.formats.suffixes import can, function_for
from recon.measurement.basics import Array, InputError, check_size, dimensions, unknown_name
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io.atomic import replacing

Variables = Mapping[str, tuple[int, ...] | str]  # each one's shape, or what it is instead of an array
TIMES_NAME = re.compile(r"(?:.*[./])?(te|echo_?time)s?(?:_(m?s))?", re.IGNORECASE)
_MOST_LISTED = 20


def read_array(path: Path, key: str | None = None, option: str = "--key", least_axes: int = 1) -> Array:
    """The file's array.

    Args:
        key: A variable, a struct's field, an HDF5 dataset or a table's column. Needed only where several could be meant.
        option: How the caller's user gives `key`, for the message that asks for it.
        least_axes: Arrays with fewer axes longer than 1 are no candidates.
    """
    with parsing(path):
        if can("variables", path):
            key = _chosen(function_for("variables", path)(path, key), key, option, least_axes)
        return _numbers(path, key)


def _numbers(path: Path, name: str | None) -> Array:
    array = function_for("array", path)(path, name)
    if array.dtype.kind not in "biufc" or not array.size:
        raise InputError(f"should hold numbers, but holds {dimensions(array.shape)} of {array.dtype}")
    return np.asarray(array)


def read_stack(path: Path, key: str | None, option: str, is_series: bool = False) -> Stack:
    """The same, with its name as the header, and any echo times beside it. Of a series, the array of most axes is meant."""
    if not can("variables", path):
        return Stack(_numbers(path, None), "npy", [path])
    variables: Variables = function_for("variables", path)(path, key)
    shapes = {name: each for name, each in variables.items() if isinstance(each, tuple)}
    has_times = any(map(TIMES_NAME.fullmatch, shapes))
    deepest = [name for name, shape in shapes.items() if len(shape) == max(map(len, shapes.values())) > 2]
    name = _chosen(
        variables, key or (deepest[0] if (is_series or has_times) and len(deepest) == 1 else None), option, 2
    )
    array = _numbers(path, name)
    times = _echo_times(path, shapes, name)
    axes = [axis for axis, side in enumerate(array.shape) if times is not None and side == len(times) > 1]
    axis = axes[-1] if axes and (array.ndim > 2 or is_series) else None
    no_data = function_for("no data", path)(path, name) if can("no data", path) else None
    return Stack(array, function_for("store", path).__module__, [path], name, axis, no_data, echo_times_s=times)


def _echo_times(path: Path, shapes: Mapping[str, tuple[int, ...]], beside: str) -> Array | None:
    """From a variable such as TE or echo_times_s. With no unit in its name, its size tells seconds from ms."""
    found = [
        each for each in map(TIMES_NAME.fullmatch, shapes) if each and sum(side > 1 for side in shapes[each[0]]) < 2
    ]
    siblings = [each for each in found if _steps(each[0])[:-1] == _steps(beside)[:-1]]
    of_images = [_steps(name)[:-1] for name, shape in shapes.items() if len(shape) > 2]
    found = siblings or [each for each in found if _steps(each[0])[:-1] not in of_images]  # or they are another scan's
    if not siblings and len(found) != 1:
        return None
    variable = found[0]
    times = np.ravel(function_for("array", path)(path, variable[0])).real.astype(float)
    if not len(times):
        return None
    return times / 1e3 if (variable[2] or ("ms" if times.min() > 0.5 else "s")).lower() == "ms" else times


def _chosen(variables: Variables, key: str | None, option: str, least_axes: int) -> str:
    shapes = {name: each for name, each in variables.items() if isinstance(each, tuple)}
    if key is None:
        names = [name for name, shape in shapes.items() if sum(side > 1 for side in shape) >= least_axes]
        names = [name for name in names if name.partition(".")[0] in shapes] or names  # a struct's come second
    else:
        names = [key] if key in variables else [each for each in variables if _steps(each) == _steps(key)][:1]
        holders = [
            each for each in variables if _steps(each) == _steps(key)[: len(_steps(each))] and each not in shapes
        ]
        if (not names or names[0] not in shapes) and holders:
            holder = max(holders, key=len)
            within = [name for name in shapes if _steps(name)[: len(_steps(holder))] == _steps(holder)]
            mend = f"its arrays are {_listing(within, shapes)}" if within else "save the array as a variable of its own"
            raise InputError(f"'{key}' is no array: {holder} is {variables[holder]}; {mend}")
        if not names:
            raise InputError(unknown_name("variable", key, list(shapes)[: 10 * _MOST_LISTED]))
    if len(names) != 1:
        listing = _listing(names or list(variables), variables) or "nothing"
        raise InputError(
            f"holds {'several arrays' if names else 'no array that fits'}: {listing}; choose one with {option}"
        )
    check_size(names[0], shapes[names[0]], MAX_ARRAY_BYTES // 8)
    return names[0]


def _steps(name: str) -> list[str]:
    """scan.images, /scan/images and scan{2} all start at scan."""
    return re.findall(r"[^./(){}]+", name)


def _listing(names: list[str], variables: Variables) -> str:
    described = ((name, variables[name]) for name in names[:_MOST_LISTED])
    words = [f"{name} ({each if isinstance(each, str) else dimensions(each)})" for name, each in described]
    return ", ".join(words) + f", and {len(names) - _MOST_LISTED} more" * (len(names) > _MOST_LISTED)


def write_variables(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    """A file of named arrays. From one of the same kind, the stack keeps its name, and all else stays as it was."""
    store = function_for("store", path)
    source = like.files[0] if like.kind == store.__module__ else None
    variables = {like.header if source or like.kind == "estimate" else "denoised": array}
    if not source:
        besides = {"wavelengths": like.wavelengths, "echo_times_s": like.echo_times_s}
        variables |= {name: np.array(values) for name, values in besides.items() if values is not None}
    with replacing(path) as scratch:
        store(scratch, variables, source)

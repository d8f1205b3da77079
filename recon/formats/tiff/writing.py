"""TIFF files of floats, so that nothing is lost to rounding."""

import io
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from recon.formats.stack import Stack, with_alpha
from recon.formats.tiff import ome
from recon.measurement.basics import Array
from recon.measurement.io.atomic import replacing

_IMAGEJ_LAYOUT = ("ImageJ", "images", "channels", "slices", "frames", "hyperstack")
_CLASSIC_BYTES = 2**32 - 2**25  # beyond this, a file needs BigTIFF's offsets


class _Checked(io.BufferedRandom):
    """Without a descriptor, tifffile can't hand a file to NumPy's `tofile`, which loses the error of its last write."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation


def _save(path: Path, pieces: Iterator[Array], shape: tuple[int, ...], dtype: np.dtype[Any], **options: Any) -> None:
    options["bigtiff"] = math.prod(shape) * dtype.itemsize > _CLASSIC_BYTES and not options.get("imagej")
    with replacing(path) as scratch, _Checked(io.FileIO(scratch, "w+")) as file:
        tifffile.imwrite(file, pieces, shape=shape, dtype=dtype, **options)


def write(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    if like.kind == "tiff":
        axes, is_rgb = like.header["axes"], like.header["rgb"]
    else:
        others = iter("ZYX"[-(array.ndim - (channel_axis < array.ndim)) :])
        channel = "S" if channel_axis == array.ndim - 1 else "C"
        axes = "".join(channel if axis == channel_axis else next(others) for axis in range(array.ndim))
        is_rgb = axes.endswith("S") and array.shape[-1] == 3 and array.dtype.kind == "f"
    options: dict[str, Any] = {"photometric": "rgb" if is_rgb else "minisblack"}
    if like.alpha is not None and like.kind != "folder":
        array = with_alpha(array, like.alpha, 1, axes.index("S") if "S" in axes else None)
        axes += "S" * ("S" not in axes)
        options["extrasamples"] = ["assocalpha" if like.is_premultiplied else "unassalpha"]
    elif like.kind == "tiff" and "S" in axes and array.shape[axes.index("S")] > 3:
        options["extrasamples"] = like.header["extrasamples"]
    if "S" in axes:
        options["planarconfig"] = "contig" if axes.endswith("S") else "separate"
    named = _named_axes(path, axes.replace("I", "Z").replace("Q", "Z") if like.kind == "tiff" else axes)
    is_carried = like.kind == "tiff" and (like.header["ome"] or not named["ome"])
    options |= _carried_over(like.header, axes, array) if is_carried else named
    _save(path, iter(array), array.shape, array.dtype, **options)


def _named_axes(path: Path, axes: str) -> dict[str, Any]:
    """An output that is called .ome.tif is one, if OME has such axes."""
    is_ome = path.stem.lower().endswith(".ome") and axes.removesuffix("S").endswith("YX")
    is_ome &= len(set(axes)) == len(axes) and set(axes) <= set("TZCYXS")
    return {"ome": is_ome, "metadata": {"axes": axes}}


def _carried_over(header: dict[str, Any], axes: str, array: Array) -> dict[str, Any]:
    options = {name: header[name] for name in ("resolution", "resolutionunit", "extratags")}
    if header["ome"]:
        pixel_type = "complex" if np.iscomplexobj(array) else "float"
        return options | {
            "description": ome.for_output(header["ome"], pixel_type, header["is_turned"]),
            "metadata": None,
        }
    if header["imagej"]:
        kept = {name: value for name, value in header["imagej"].items() if name not in _IMAGEJ_LAYOUT}
        if "S" in axes:  # ImageJ has no colour floats, so its facts go into tifffile's own description
            plain = {name: value for name, value in kept.items() if isinstance(value, str | int | float)}
            return options | {"metadata": plain | {"axes": axes}}
        options |= {"imagej": True, "colormap": header["colormap"]}
        return options | {"metadata": kept | {"axes": axes.replace("I", "Z").replace("Q", "Z")}}
    if header["shaped"] is not None:
        kept = {name: value for name, value in header["shaped"].items() if name not in ("shape", "truncated")}
        return options | {"metadata": kept | ({"axes": axes} if "axes" in kept or "I" in axes else {})}
    return options | {"description": header["description"].encode() or None, "metadata": None}


def stream(path: Path, frames: Iterator[Array], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Write pictures as they come."""
    first = next(frames)
    axes = "T" * (len(shape) > first.ndim) + "YXS"[: first.ndim]
    options = _named_axes(path, axes)
    options["planarconfig"] = "contig" if first.ndim == 3 else None
    options["photometric"] = "rgb" if first.shape[2:] == (3,) and dtype.kind != "c" else "minisblack"
    _save(path, itertools.chain([first], frames), shape, dtype, **options)

"""NIfTI: three axes of space, then echoes or time."""

import gzip
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.arrays import TIMES_NAME
from recon.formats.scanners import sidecars
from recon.formats.stack import Stack
from recon.measurement.basics import Array, InputError, check_size
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io.atomic import replacing


def read(path: Path) -> Stack:
    """The values with the header's scaling applied. A 3-D file is a volume of one channel."""
    import nibabel

    image: Any = nibabel.load(path)
    if not isinstance(image, nibabel.Nifti1Image):
        raise InputError("holds values on surfaces or between regions, not on a grid of voxels")
    check_size("the image", (*image.shape, 4), MAX_ARRAY_BYTES, "bytes")
    if image.get_data_dtype().names:
        raise InputError("holds colours; save its values as numbers")
    proxy: Any = image.dataobj  # nibabel's own scaling would go through doubles, at three times the memory
    array = proxy.get_unscaled()
    is_atlas = (
        array.dtype.kind in "iu" and array.ndim < 4 and array.max() > 2**24
    )  # single precision would merge labels
    array = np.asarray(array, np.complex64 if array.dtype.kind == "c" else float if is_atlas else np.float32)
    if (proxy.slope, proxy.inter) != (1, 0):
        array *= proxy.slope
        array += proxy.inter
    stack = Stack(array, "nifti", [path], image, channel_axis=min(3, array.ndim))
    sidecar = sidecars.read(path)
    image.extra["sidecar"] = sidecar.fields
    return replace(stack, files=[path, *sidecar.files], echo_times_s=sidecar.echo_times_s)


def placed(affine: Array) -> Any:
    """An empty image with this affine, in millimetres, for `write_like`."""
    import nibabel

    image = nibabel.Nifti1Image(np.zeros((1, 1, 1), np.float32), affine)
    image.header.set_xyzt_units("mm")
    return image


def sidecar_for(path: Path, like: Stack) -> list[Path]:
    """The sidecar that a series written to this path gets, if it has echo times that would otherwise be lost."""
    is_series = like.echo_times_s is not None and like.array.ndim > 2 and like.channel_axis != like.array.ndim
    sidecar = path.with_name(f"{sidecars.stem(path)}.json")
    return [sidecar] if is_series else []


def write(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    if like.kind != "nifti":
        planes = np.moveaxis(array, channel_axis, -1) if channel_axis < array.ndim else array
        array = planes[:, :, None] if array.ndim == 3 > channel_axis else planes
    write_like(path, array, like.header if like.kind == "nifti" else None)
    for sidecar in sidecar_for(path, like):
        old = like.header.extra.get("sidecar", {}) if like.kind == "nifti" else {}
        fields = {name: value for name, value in old.items() if not TIMES_NAME.fullmatch(name) and name != "EchoNumber"}
        fields["EchoTime"] = np.squeeze(np.asarray(like.echo_times_s)).tolist()
        with replacing(sidecar) as scratch:
            scratch.write_text(json.dumps(fields, indent=2) + "\n")


def write_like(path: Path, array: Array, like: Any) -> None:
    """Write an array with another image's header and affine, if there is one."""
    with _opened(path) as file:
        _image_like(array, like).to_stream(file)


def write_volumes(path: Path, volumes: Iterable[Array], shape: tuple[int, ...], like: Any) -> None:
    """`write_like` for floats that come one at a time along the last axis, so that the whole is never in memory."""
    image = _image_like(np.broadcast_to(np.float32(0), shape), like)
    image.update_header()
    header = image.header
    header.set_slope_inter(1, 0)
    with _opened(path) as file:
        header.write_to(file)
        file.write(bytes(header.get_data_offset() - file.tell()))
        for volume in volumes:
            file.write(volume.astype(header.get_data_dtype()).tobytes("F"))


def _image_like(array: Array, like: Any) -> Any:
    like = placed(np.eye(4)) if like is None else like
    image = type(like)(array, like.affine, like.header)
    image.set_data_dtype(array.dtype)
    if array.shape != like.shape:  # a map, to which the series' display range doesn't apply
        image.header["cal_min"] = image.header["cal_max"] = 0
    return image


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    is_packed = path.suffix.lower() == ".gz"
    with (
        replacing(path) as scratch,
        scratch.open("wb") as file,
        gzip.GzipFile("", "wb", 1, file, 0) if is_packed else nullcontext(file) as stream,
    ):
        yield stream

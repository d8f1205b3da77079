"""Stacks in the files that their owners have. The path decides the format."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from recon.formats import envi, pictures
from recon.formats.arrays import read_array
from recon.formats.libraries import parsing
from recon.formats.output import check_fits
from recon.formats.pictures import pictures_in
from recon.formats.scanners import bids, consoles, dicom, nifti, paravision
from recon.formats.scanners.folders import read_folder
from recon.formats.scanners.placing import placed_on
from recon.formats.scanners.series import one_of
from recon.formats.stack import Stack
from recon.formats.suffixes import ARRAYS, PICTURES, can, function_for, is_format
from recon.measurement.basics import Array, InputError, check_size, dimensions, naming
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io.atomic import check_room

_RESAMPLED = {"label map": 0, "B1 map": 1}  # by the order of interpolation; others must lie on the image's grid


def read_stack(path: Path, key: str | None = None, option: str = "--key", is_series: bool = False) -> Stack:
    """Read a picture, a file of arrays, a cube, a scanner's images, or a folder of bands or of those.

    Args:
        option: How the caller's user gives `key`.
        is_series: Whether echoes are wanted, so that one echo's file stands for all.
    """
    with parsing(path):
        if consoles.holds_images(path):
            stacks, files = consoles.read(path)
            series = one_of(stacks, key)
            return (series.averaged() if is_series else series).stack(files, is_series)
        paravision.refuse_other_folders(path)
        if path.is_dir():
            return read_folder(path, key) or _read_bands(path, is_series)
        if is_format(path, *ARRAYS):
            stack: Stack = function_for("stack", path)(path, key, option, is_series)
            return stack
        if is_format(path, "nifti") and is_series:
            return bids.read(bids.beside(path))
        if not is_format(path, "nifti", *PICTURES) and dicom.is_dicom(path):  # which may have any name
            return dicom.read([path])
        stack = function_for("stack", path)(path)
        return stack


def read_plain(path: Path, key: str | None = None, option: str = "a file that holds one array") -> Array:
    """The numbers alone, of a stack or of a text table."""
    if is_format(path, "table") and not files_of(path)[1:]:
        return read_array(path, least_axes=2)
    return read_stack(path, key, option).light()


def read_beside(path: Path, series: Stack, what: str) -> tuple[Array, Stack]:
    """A mask, a map or calibration frames on the grid of `series`, and the file as it was read."""
    if is_format(path, "table"):
        other = Stack(read_plain(path), "table", [path])
    else:
        other = read_stack(path, None, f"a file that holds the {what} alone")
    with naming(path):
        values = placed_on(other, series, what == "mask", _RESAMPLED.get(what))
    if what == "mask" and is_format(path, *PICTURES) and values.ndim == 3 and other.channel_axis == 2:
        values = values.max(axis=2)  # drawn in any colour
    return np.nan_to_num(values) if what == "mask" else values, other


def files_of(path: Path) -> list[Path]:
    """The files that a path stands for, found without reading their values."""
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.is_file() and file.name[0] != ".")
    if path.stem.lower().endswith(".ome") and path.exists():
        return sorted(file for file in path.parent.iterdir() if ".ome" in file.name.lower() and file.is_file())
    with suppress(InputError, OSError):
        if is_format(path, "envi", "envi data"):
            return list(envi.files_of(path))
    return [path]


def _read_bands(folder: Path, is_series: bool) -> Stack:
    if is_series:
        raise InputError("holds neither NIfTI nor DICOM files")
    files = pictures_in(folder)
    stacks: list[Stack] = []
    for file in files:
        with parsing(file):
            stacks.append(band := function_for("stack", file)(file))
        first = stacks[0].array
        check_size("the bands", (len(files), first.nbytes), MAX_ARRAY_BYTES, "bytes")
        if band.array.ndim > 2 and (band.array.ndim > 3 or band.channel_axis != 2):
            raise InputError(f"{file.name} holds several pictures, where one is needed")
        if band.array.shape[:2] != first.shape[:2] or band.array.dtype != first.dtype:
            raise InputError(
                f"{file.name} is {dimensions(band.array.shape)} of {band.array.dtype}, but {files[0].name} is "
                f"{dimensions(first.shape)} of {first.dtype}; move out any file that isn't a band, or make them alike"
            )
    if len({each.array.shape for each in stacks}) > 1 and not all(each.header.get("is_rgb") for each in stacks):
        odd = min(stacks, key=lambda one: sum(each.array.shape == one.array.shape for each in stacks))
        raise InputError(f"{odd.files[0].name} has other channels than the rest; move out any file that isn't a band")
    shape = max(each.array.shape for each in stacks)

    def gathered(planes: list[Array]) -> Array:
        """A colour picture that happens to be grey was read as that."""
        whole = np.stack([np.broadcast_to(np.atleast_3d(each), (*shape, 1)[:3]) for each in planes])
        return np.moveaxis(whole[..., 0], 0, -1) if len(shape) == 2 else whole

    has_alpha = any(each.alpha is not None for each in stacks)
    alpha = gathered([np.ones(1) if each.alpha is None else each.alpha for each in stacks]) if has_alpha else None
    headers = [replace(each, array=np.empty(0, each.array.dtype)) for each in stacks]
    return Stack(gathered([each.array for each in stacks]), "folder", files, headers, len(shape), alpha=alpha)


def is_folder(output: Path) -> bool:
    return output.is_dir() or not output.suffix


def check_stack_output(path: Path, like: Stack) -> list[Path]:
    """Refuse, before any work, a format that can't hold the result. Returns the other files that will be written."""
    array = like.array
    size = array.size * (8 if np.iscomplexobj(array) else 4)
    if is_folder(path):
        if like.kind != "folder":
            raise InputError(f"{path} names a folder, which suits only a folder of bands; give a suffix, such as .npy")
        check_room(path, size)
        return [path / _band_name(file) for file in like.files]
    function_for("write", path)
    if like.kind.endswith("matlab") and is_format(path, "mat"):
        check_room(path, size + like.files[0].stat().st_size)
    else:
        check_fits(path, size)
    if is_format(path, "png", "netpbm"):
        pictures.check_output(path, like)
    if is_format(path, "envi") and array.ndim > 3:
        raise InputError(f"{path}: ENVI holds one cube, not a series; use .npy or .nii")
    return (
        [envi.other_part(path)] if is_format(path, "envi") else nifti.sidecar_for(path, like) * is_format(path, "nifti")
    )


def _band_name(file: Path) -> str:
    return file.name if can("write", file) else f"{file.name}.png"


def write_bands(folder: Path, array: Array, like: Stack) -> None:
    """Each band in its own file's name, format and headers."""
    for file, own, band in zip(
        like.files, like.header, np.moveaxis(array, -1, 0) if array.ndim == 3 else array, strict=True
    ):
        path = folder / _band_name(file)
        function_for("write", path)(path, band, 2, own)

"""Stacks in the files that their owners have. The path decides the format."""

import shutil
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from recon.formats import envi, nifti, tiff
from recon.formats.arrays import ARRAY_SUFFIXES, read_array, read_named_array
from recon.formats.failures import parsing
from recon.formats.output import write_npy
from recon.formats.pictures import PICTURE_SUFFIXES, TIFF_SUFFIXES, pictures_in, read_picture
from recon.formats.stack import Stack
from recon.formats.tables import TABLE_SUFFIXES
from recon.measurement import hdf5
from recon.measurement.atomic import filling, replacing
from recon.measurement.errors import MAX_ARRAY_BYTES, InputError, check_size, dimensions, unknown_name
from recon.measurement.operators import Array

_NIFTI = (".nii", ".nii.gz")
_ENVI = (".hdr", ".img")
_OUTPUTS = (*ARRAY_SUFFIXES, *TIFF_SUFFIXES, ".png", *_NIFTI, *_ENVI)


def _suffix(path: Path) -> str:
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def read_stack(path: Path, key: str | None = None, option: str = "--key") -> Stack:
    """Read a folder of bands, a picture, or a TIFF, NumPy, MATLAB, NIfTI or ENVI file."""
    suffix = _suffix(path)
    with parsing(path):
        if path.is_dir():
            return _read_folder(path)
        if suffix in ARRAY_SUFFIXES:
            name, array = read_named_array(path, key, option, least_axes=2)
            return Stack(array, suffix, [path], name)
        if suffix in TIFF_SUFFIXES:
            return tiff.read(path)
        if suffix in PICTURE_SUFFIXES:
            return Stack(read_picture(path), "picture", [path], channel_axis=2)
        if suffix in _NIFTI:
            return nifti.read(path)
        if envi.header_of(path):
            return envi.read(path)
        raise InputError(unknown_name("kind of stack", suffix, (*_OUTPUTS, ".h5")))


def read_plain(path: Path, key: str | None = None, option: str = "a file that holds one array") -> Array:
    """The numbers alone, of a stack or of a text table."""
    return (
        read_array(path, least_axes=2) if path.suffix.lower() in TABLE_SUFFIXES else read_stack(path, key, option).array
    )


def _read_folder(folder: Path) -> Stack:
    files = pictures_in(folder)
    first = read_picture(files[0])
    check_size("the bands", (len(files), first.nbytes), MAX_ARRAY_BYTES, "bytes")
    bands = [first, *map(read_picture, files[1:])]
    for file, band in zip(files, bands, strict=True):
        if band.shape != first.shape or band.dtype != first.dtype:
            raise InputError(
                f"{file.name} is {dimensions(band.shape)} of {band.dtype}, but {files[0].name} is {dimensions(first.shape)} of "
                f"{first.dtype}; move out any file that isn't a band, or make them alike"
            )
    array = np.stack(bands)
    return Stack(np.moveaxis(array, 0, -1) if first.ndim == 2 else array, "folder", files, channel_axis=first.ndim)


def check_stack_output(path: Path, like: Stack) -> None:
    """Refuse, before any work, a format that can't hold the result in its units."""
    suffix, array = _suffix(path), like.array
    if path.is_dir() or not suffix:
        if like.kind != "folder":
            raise InputError(
                f"{path} names a folder, which suits only a folder of bands; give a file with a suffix, such as .npy"
            )
    elif suffix not in _OUTPUTS:
        raise InputError(f"{path}: {unknown_name('output format', suffix, _OUTPUTS)}")
    elif suffix == ".png" and (
        array.shape[2:] not in ((), (3,))
        or like.channel_axis not in (None, 2)
        or array.dtype not in (np.uint8, np.uint16)
    ):
        raise InputError(
            f"{path}: a PNG holds 1 or 3 channels of 8 or 16 bits, not {dimensions(array.shape)} of {array.dtype}; use .tif or .npy"
        )


def write_stack(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    """Write an array shaped like the stack that was read, with that one's headers if the format is the same."""
    suffix = _suffix(path)
    if path.is_dir() or not suffix:
        with filling(path, like.files) as scratch:
            for file, band in zip(like.files, np.moveaxis(array, -1, 0) if array.ndim == 3 else array, strict=True):
                if file.suffix.lower() in TIFF_SUFFIXES:
                    tiff.write(scratch / file.name, band, 2, tiff.read(file))
                else:
                    name = file.name if file.suffix.lower() == ".png" else f"{file.name}.png"
                    (scratch / name).write_bytes(_png(band, like.array.dtype))
    elif suffix in (*TIFF_SUFFIXES, *_NIFTI, *_ENVI):
        (tiff if suffix in TIFF_SUFFIXES else nifti if suffix in _NIFTI else envi).write(
            path, array, channel_axis, like
        )
    else:
        with replacing(path) as scratch:
            if suffix == ".png":
                scratch.write_bytes(_png(array, like.array.dtype))
            elif suffix == ".npy":
                with scratch.open("wb") as opened:
                    write_npy(opened, array, array.shape, array.dtype)
            else:
                _write_variables(scratch, suffix, array, like)


def _png(array: Array, dtype: np.dtype[np.generic]) -> bytes:
    import imagecodecs

    depth = np.uint8 if dtype == np.uint8 or (dtype.kind == "f" and array.max() < 256) else np.uint16
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(np.clip(np.round(array), 0, np.iinfo(depth).max), depth)))


def _write_variables(scratch: Path, suffix: str, array: Array, like: Stack) -> None:
    """A file of named arrays. From one of the same kind, the stack keeps its name, and the other variables stay."""
    import zipfile

    import scipy.io

    same, source = like.kind == suffix, like.files[0]
    name = like.header if same else "denoised"
    variables: dict[str, Any] = {name: array} | (
        {"wavelengths": np.array(like.wavelengths)} if like.wavelengths else {}
    )
    if same and suffix == ".mat" and h5py.is_hdf5(source):
        shutil.copyfile(source, scratch)
        with h5py.File(scratch, "r+") as file:
            del file[name]
            values = np.ascontiguousarray(array.T)
            file[name] = values.view([("real", "f4"), ("imag", "f4")]) if np.iscomplexobj(values) else values
            hdf5.set_attributes(file[name], MATLAB_class="single")
        return
    with scratch.open("wb") as file:
        if suffix == ".mat":
            others = (
                {key: value for key, value in scipy.io.loadmat(source).items() if not key.startswith("__")}
                if same
                else {}
            )
            scipy.io.savemat(file, others | variables, long_field_names=True)
        else:
            np.savez(file, **variables)
    if same and suffix == ".npz":  # copied as bytes, so that nothing is unpickled
        with zipfile.ZipFile(source) as old, zipfile.ZipFile(scratch, "a") as new:
            for member in set(old.namelist()) - set(new.namelist()):
                with old.open(member) as reading, new.open(member, "w", force_zip64=True) as writing:
                    shutil.copyfileobj(reading, writing)

"""ENVI cubes: a text header beside raw values."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.libraries import optional
from recon.formats.stack import Stack
from recon.measurement.basics import Array, InputError, check_size
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io.atomic import filling


def _library() -> Any:
    return optional("spectral.io.envi", "envi")


def _header_of(path: Path) -> Path:
    if path.suffix.lower() == ".hdr":
        return path
    for file in path.parent.iterdir():
        if file.name.lower() in (f"{path.stem}.hdr".lower(), f"{path.name}.hdr".lower()):
            return file
    raise InputError(f"is taken for an ENVI cube's values, but {path.stem}.hdr is not beside it")


def read(path: Path) -> Stack:
    header = _header_of(path)
    with warnings.catch_warnings(action="ignore"):  # about keys in capitals, which it reads
        image = _library().open(str(header), None if header == path else str(path))
    image.fid.close()
    check_size("the cube", (*image.shape, image.sample_size), MAX_ARRAY_BYTES, "bytes")
    if Path(image.filename).stat().st_size < image.offset + np.prod(image.shape) * image.sample_size:
        raise InputError(f"{image.filename} is shorter than its header says")
    fields = image.metadata
    good = [float(flag) for flag in fields.get("bbl", ())]
    if good and len(good) != image.shape[2]:
        raise InputError(f"its bad-band list has {len(good)} entries for {image.shape[2]} bands")
    no_data = float(fields["data ignore value"]) if "data ignore value" in fields else None
    stack = Stack(image.open_memmap(interleave="bip"), "envi", [header, Path(image.filename)], fields, 2, no_data)
    bad = [band for band, flag in enumerate(good) if not flag]
    units = fields.get("wavelength units")
    return replace(stack, bad_bands=bad, wavelengths=image.bands.centers, wavelength_units=units)


def write(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    """The header and its data file, band after band in single precision."""
    if array.ndim > 3:
        raise InputError(f"{path}: ENVI holds one cube, not a series; use .npy or .nii")
    bands = np.moveaxis(np.atleast_3d(array), channel_axis, 0)
    fields = dict(like.header) if like.kind == "envi" else {}
    if like.no_data is not None:
        fields.setdefault("data ignore value", like.no_data)
    fields |= dict(zip(("bands", "lines", "samples"), bands.shape, strict=True))
    fields |= {"header offset": 0, "interleave": "bsq", "byte order": 0}
    fields["data type"] = 6 if np.iscomplexobj(array) else 4
    header = path if path.suffix.lower() == ".hdr" else path.with_suffix(".hdr")
    data = path.with_suffix(".img") if header == path else path
    with filling(path.parent, like.files) as scratch, (scratch / data.name).open("wb") as file:
        _library().write_envi_header(str(scratch / header.name), fields)
        for band in bands:
            file.write(np.ascontiguousarray(band, band.dtype.newbyteorder("<")).data)

"""Philips' PAR/REC: a table of images as text, and their pixels."""

import math
import warnings
from pathlib import Path

import numpy as np

from recon.formats.libraries import check_length, check_present, partner
from recon.formats.scanners.series import Series
from recon.measurement.basics import Array, InputError, check_size, dimensions
from recon.measurement.basics.errors import MAX_ARRAY_BYTES

_MAGNITUDE = 0  # of image_type_mr; the others are real, imaginary and phase images, and maps
_GRADIENT_ECHO = 2  # of scanning sequence
_OTHER_AXES = (
    "cardiac phase number",
    "diffusion_b_factor",
    "gradient orientation number",
    "label type",
    "Inversion delay",
)


def files_of(path: Path) -> list[Path]:
    return [partner(path, ".par"), partner(path, ".rec")]


def read(path: Path) -> list[Series]:
    """The magnitudes, on Philips' floating-point scale, which is comparable between scans."""
    from nibabel import parrec

    par, rec = files_of(path)
    check_present(par, rec)
    with par.open(encoding="latin-1") as file, warnings.catch_warnings(action="ignore"):  # of versions, and of gaps
        facts, table = parrec.parse_PAR_header(file)
        images = table[table["image_type_mr"] == _MAGNITUDE] if len(table) else table
        if not len(images):
            raise InputError("lists no magnitude images")
        for name in set(_OTHER_AXES) & set(table.dtype.names or ()):
            if len(np.unique(images[name])) > 1:
                raise InputError(
                    f"holds images that differ in their {name}, where only slices, echoes and dynamics may"
                )
        places = [
            np.unique(images[name], return_inverse=True)[1]
            for name in ("slice number", "echo number", "dynamic scan number")
        ]
        counts = [int(each.max()) + 1 for each in places]
        is_whole = len(set(zip(*places, strict=True))) == len(images) == math.prod(counts)
        stated = [facts.get(f"max_{name}", 1) for name in ("slices", "echoes", "dynamics")]
        if not is_whole or np.less(counts, stated).any():
            raise InputError(
                f"lists {len(images)} magnitude images, but should have one for each of {stated[0]} slices, "
                f"{stated[1]} echoes and {stated[2]} dynamics; it may be cut short"
            )
        header = parrec.PARRECHeader(facts, images, permit_truncated=True)
    sides = header.get_data_shape()[:2]
    check_size("the images", (len(images), *sides, 4), MAX_ARRAY_BYTES, "bytes")
    dtype = header.get_data_dtype()
    check_length(rec, len(table) * math.prod(sides) * dtype.itemsize, f"{len(table)} images of {dimensions(sides)}")
    stored = np.memmap(rec, dtype, "r").reshape(len(table), *sides[::-1])
    array = np.zeros((*sides, *counts), np.float32)
    for image, *place in zip(images, *places, strict=True):
        slope, intercept, scale = (image[name] for name in ("rescale slope", "rescale intercept", "scale slope"))
        array[:, :, *place] = (stored[image["index in REC file"]].T * slope + intercept) / (slope * scale or 1)
    times: Array = images["echo_time"][np.unique(places[1], return_index=True)[1]] / 1e3
    is_gradient_echo = bool((images["scanning sequence"] == _GRADIENT_ECHO).all())
    return [Series(array, header.get_affine(), times, is_gradient_echo=is_gradient_echo)]

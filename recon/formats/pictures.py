"""Pictures, as the light that they show."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.libraries import parsing
from recon.formats.stack import Stack
from recon.formats.suffixes import PICTURES, is_format, suffixes
from recon.measurement.basics import Array, InputError, check_size
from recon.measurement.basics.errors import MAX_IMAGE_VALUES
from recon.measurement.io.atomic import replacing

_PNG_DEPTH_AT = 24  # the byte of a PNG's header that holds its bit depth

_MOST_ROUNDED = 0.01  # of the light


def read_picture(path: Path) -> Array:
    """One upright picture at its own bit depth, [y, x] or [y, x, 3]. What is transparent sends no light."""
    with parsing(path):
        pixels = _read_tiff(path) if is_format(path, "tiff") else _read_with_pillow(path)
    if pixels.ndim == 3 and pixels.shape[2] in (1, 3) and (pixels == pixels[..., :1]).all():
        return pixels[..., 0]
    return pixels


def read(path: Path) -> Stack:
    return Stack(read_picture(path), "picture", [path], channel_axis=2)


def write(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    """A PNG with the depth of the picture that was read."""
    import imagecodecs

    dtype = like.array.dtype
    depth = np.uint8 if dtype == np.uint8 or (dtype.kind == "f" and array.max() < 256) else np.uint16
    exact = np.clip(array, 0, np.iinfo(depth).max)
    levels = np.round(exact)
    if abs(moved := levels.sum(dtype=float) / (exact.sum(dtype=float) or np.nan) - 1) > _MOST_ROUNDED:
        raise InputError(
            f"a PNG holds whole numbers, which would change this faint picture's light by {moved:+.0%}; write .tif or .npy"
        )
    with replacing(path) as scratch:
        scratch.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(levels, depth)))


def pictures_in(folder: Path) -> list[Path]:
    """A folder's pictures in natural order, 2 before 10, without the hidden files that systems leave."""
    files = [file for file in folder.iterdir() if is_format(file, *PICTURES) and not file.name.startswith(".")]
    if not files:
        raise InputError(f"{folder} holds no pictures ({', '.join(suffixes(*PICTURES))})")
    runs = {file: re.split(r"(\d+)", file.stem.lower()) for file in files}
    return sorted(files, key=lambda file: [int(run) if run.isdecimal() else run for run in runs[file]])


def _over_black(pixels: Array) -> Array:
    opaque = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    return colour if (alpha == opaque).all() else colour * (alpha / opaque)


def _read_with_pillow(path: Path) -> Array:
    from PIL import Image, ImageOps

    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), Image.open(path) as file:
        check_size("the picture", (*file.size, len(file.getbands())), MAX_IMAGE_VALUES)
        if file.format == "PNG" and file.mode in ("RGB", "RGBA") and (data := path.read_bytes())[_PNG_DEPTH_AT] == 16:
            import imagecodecs  # Pillow keeps only 8 bits of colour

            pixels = np.asarray(imagecodecs.png_decode(data))
            return pixels if pixels.shape[2] == 3 else _over_black(pixels)
        picture = ImageOps.exif_transpose(file)
        if picture.mode.startswith(("I", "F")):
            return np.asarray(picture)
        return _over_black(np.asarray(picture.convert("RGBA")))


def _read_tiff(path: Path) -> Array:
    import tifffile

    with tifffile.TiffFile(path) as file:
        if len(file.pages) > 1:
            raise InputError("holds several pictures, where one is needed")
        page = file.pages.first
        plain = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        return read_tiff_page(page) if plain and page.tags.valueof("Orientation", 1) == 1 else _read_with_pillow(path)


def read_tiff_page(page: Any) -> Array:
    """A grey or RGB page of a TIFF file."""
    import tifffile

    if page.photometric not in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB):
        raise InputError(f"has pages of kind {page.photometric.name}; save them as grey or RGB")
    check_size("the picture", page.shape, MAX_IMAGE_VALUES)
    pixels = np.moveaxis(page.asarray(), [page.axes.index("Y"), page.axes.index("X")], [0, 1])
    if tifffile.EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        return pixels[..., :-1]
    return _over_black(pixels) if tifffile.EXTRASAMPLE.UNASSALPHA in page.extrasamples else pixels

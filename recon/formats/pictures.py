"""Single pictures: PNG, Netpbm, and whatever else Pillow reads."""

import re
import warnings
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.libraries import parsing
from recon.formats.stack import Stack, split_alpha, upright, with_alpha
from recon.formats.suffixes import PICTURES, function_for, is_format, suffixes
from recon.measurement.basics import Array, InputError, check_size, dimensions
from recon.measurement.basics.errors import MAX_IMAGE_VALUES
from recon.measurement.io.atomic import replacing

_ORIENTATION_TAG = 274
_PNG_SIGNATURE_BYTES, _PNG_HEADER_BYTES = 8, 33  # the second includes the IHDR chunk
_KEPT_CHUNKS = (b"pHYs", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"tEXt", b"zTXt", b"iTXt")
_MOST_ROUNDED = 0.01  # of the light


def read_picture(path: Path) -> Array:
    """One upright picture in its own units, [y, x] or [y, x, channel]. What is transparent sends no light."""
    with parsing(path):
        stack = function_for("stack", path)(path)
        if stack.time_axis is not None or stack.array.ndim > 3:
            raise InputError("holds several pictures, where one is needed")
    return as_picture(stack)


def as_picture(stack: Stack) -> Array:
    pixels = stack.light()
    return _grey_if_so(np.moveaxis(pixels, 0, -1) if stack.channel_axis == 0 else pixels)


def _grey_if_so(pixels: Array) -> Array:
    is_grey = pixels.ndim == 3 and pixels.shape[2] in (1, 3) and (pixels == pixels[..., :1]).all()
    return pixels[..., 0] if is_grey else pixels


def pictures_in(folder: Path) -> list[Path]:
    """A folder's pictures in natural order, 2 before 10, without the hidden files that systems leave."""
    files = [file for file in folder.iterdir() if is_format(file, *PICTURES) and not file.name.startswith(".")]
    if not files:
        raise InputError(f"{folder} holds no pictures ({', '.join(suffixes(*PICTURES))})")
    return _in_natural_order(files)


def _in_natural_order(files: list[Path]) -> list[Path]:
    """A hyphen is a minus if only some names have it there. A point marks decimals, unless what follows it counts past 9."""
    stems = [file.stem.lower() for file in files]
    after_points = {digits for stem in stems for digits in re.findall(r"\d\.(\d+)", stem)}
    is_counting = {"9", "10"} <= after_points and all(
        str(int(each) - 1) in after_points | {"0", "-1"} for each in after_points
    )
    number = r"\d+" if is_counting else r"\d+(?:\.\d+)?"
    forms = [len({re.sub(sign + number, "0", stem) for stem in stems}) for sign in ("", "[-+]?")]
    pattern = f"([-+]?{number})" if forms[1] == 1 < forms[0] else f"({number})"
    runs = {file: re.split(pattern, stem) for file, stem in zip(files, stems, strict=True)}
    return sorted(files, key=lambda file: [Decimal(run) if at % 2 else run for at, run in enumerate(runs[file])])


def _stack(path: Path, pixels: Array, header: dict[str, Any]) -> Stack:
    """From [y, x, sample], where a second or fourth sample is opacity. `header` has the greatest value, as "top"."""
    samples = pixels.shape[2]
    colour, alpha = split_alpha(pixels, header["top"]) if samples in (2, 4) else (pixels, None)
    colour = _grey_if_so(colour)
    alpha = None if alpha is None else alpha.reshape(*colour.shape[:2], *[1] * (colour.ndim - 2))
    return Stack(colour, "picture", [path], header | {"is_rgb": samples > 2}, channel_axis=2, alpha=alpha)


def read(path: Path) -> Stack:
    from PIL import Image

    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), Image.open(path) as file:
        check_size("the picture", (*file.size, len(file.getbands())), MAX_IMAGE_VALUES)
        if getattr(file, "is_animated", False) and file.format != "MPO":  # a phone's JPEG carries previews
            raise InputError("is an animation; save its frames as a TIFF stack, or into a folder")
        chunks, data = [], b""
        if file.format == "PNG":
            import imagecodecs  # Pillow keeps only 8 bits of colour

            pixels = np.asarray(imagecodecs.png_decode(data := path.read_bytes()))
            chunks = _ancillary_chunks(data)
        elif file.mode.startswith(("I", "F")):
            pixels = np.asarray(file)
        else:
            is_grey = file.mode in ("1", "L", "LA")
            pixels = np.asarray(file.convert("LA" if is_grey else "RGBA"))
        # Pillow itself turns a TIFF, and would decode a PNG again to look for a tag.
        is_tagged = file.format not in ("TIFF", "PNG") or any(
            mark in data for mark in (b"eXIf", b"type exif", b"Orientation")
        )
        orientation = file.getexif().get(_ORIENTATION_TAG, 1) if is_tagged else 1
    top = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else None
    return _stack(path, upright(np.atleast_3d(pixels), orientation), {"top": top, "chunks": chunks})


def _ancillary_chunks(data: bytes) -> list[bytes]:
    """A PNG's resolution, colour space and text, as they are stored. Text that tells its orientation no longer holds."""
    chunks = []
    at = _PNG_SIGNATURE_BYTES
    while at < len(data):
        end = at + 12 + int.from_bytes(data[at : at + 4])
        if data[at + 4 : at + 8] in _KEPT_CHUNKS and b"Orientation" not in data[at:end]:
            chunks.append(data[at:end])
        at = end
    return chunks


def read_netpbm(path: Path) -> Stack:
    import netpbmfile

    with netpbmfile.NetpbmFile(path) as file:
        check_size("the picture", (file.height, file.width, file.depth), MAX_IMAGE_VALUES)
        pixels = file.asarray()
        if pixels.size != file.height * file.width * file.depth:
            raise InputError("holds several pictures, or more values than its header says")
        if file.depth > 4 or file.magicnumber not in ("P1", "P2", "P3", "P4", "P5", "P6", "P7"):
            raise InputError("is not a grey or colour PBM, PGM, PPM or PAM picture")
        pixels = pixels.reshape(file.height, file.width, file.depth)
        is_ink = file.magicnumber in ("P1", "P4")  # where 1 is black
        comments = " ".join(re.findall(r"#\s*(.*?)\s*[\r\n]", file.header))
        pixels = (~pixels if is_ink else pixels).astype(np.uint8 if file.maxval < 256 else np.uint16)
        return _stack(path, pixels, {"top": file.maxval, "comment": comments})


def check_output(path: Path, like: Stack) -> None:
    """Refuse a stack that a PNG or a Netpbm file can't hold in its units."""
    array = like.array
    is_grey = path.suffix.lower() == ".pgm"
    is_picture = array.shape[2:] in ((), () if is_grey else (3,)) and like.channel_axis in (None, 2)
    if not (is_picture and array.dtype.kind in "ub" and array.dtype.itemsize <= 2):
        raise InputError(
            f"{path}: a {path.suffix[1:].upper()} holds {'1 channel' if is_grey else '1 or 3 channels'} of "
            f"8 or 16 bits, not {dimensions(array.shape)} of {array.dtype.name}; use .tif or .npy"
        )


def _levels(array: Array, like: Stack, top: int, is_rgb: bool, has_alpha: bool) -> Array:
    """Whole numbers up to `top`, with the samples that the picture had."""
    if like.is_premultiplied and like.alpha is not None and has_alpha:
        array = array / np.where(like.alpha > 0, like.alpha, 1)
    exact = np.clip(np.atleast_3d(array), 0, top)
    levels = np.round(exact)
    if abs(moved := levels.sum(dtype=float) / (exact.sum(dtype=float) or np.nan) - 1) > _MOST_ROUNDED:
        raise InputError(
            f"this format holds whole numbers, which would change the faint picture's light by {moved:+.0%}; write .tif or .npy"
        )
    levels = np.broadcast_to(levels, (*levels.shape[:2], 3)) if is_rgb else levels
    if like.alpha is not None and has_alpha:
        levels = np.round(with_alpha(levels, np.atleast_3d(like.alpha), top, 2))
    return np.ascontiguousarray(levels if levels.shape[2] > 1 else levels[..., 0], np.min_scalar_type(top))


def _header(like: Stack) -> dict[str, Any]:
    plain = {"top": 2 ** (8 * like.array.dtype.itemsize) - 1, "is_rgb": False}
    return plain | (like.header if like.kind == "picture" else {})


def write(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    """A PNG with the depth, opacity and headers of the picture that was read."""
    import imagecodecs

    header = _header(like)
    top = 255 if header["top"] < 256 else 65535
    data = bytes(imagecodecs.png_encode(_levels(array, like, top, header["is_rgb"], has_alpha=True)))
    with replacing(path) as scratch:
        scratch.write_bytes(b"".join([data[:_PNG_HEADER_BYTES], *header.get("chunks", ()), data[_PNG_HEADER_BYTES:]]))


def write_netpbm(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    """With the greatest value of the picture that was read. Only PAM has opacity."""
    import netpbmfile

    header = _header(like)
    suffix = path.suffix.lower()
    is_rgb = suffix == ".ppm" or (header["is_rgb"] and suffix != ".pgm")
    levels = _levels(array, like, header["top"], is_rgb, suffix == ".pam")
    magic: Any = "P7" if suffix == ".pam" else "P6" if levels.ndim == 3 else "P5"
    comment = header.get("comment", "").encode("ascii", "replace").decode()
    with replacing(path) as scratch:
        netpbmfile.imwrite(scratch, levels, magicnumber=magic, maxval=header["top"], comment=comment)

"""Patterns as 1-bit images for a mirror array, with a manifest that says what each one is."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recon.formats.libraries import parsing
from recon.formats.pictures import pictures_in, read_picture
from recon.formats.suffixes import PICTURES, is_format
from recon.measurement import InputError, Operator, TransformOperator
from recon.measurement.basics import Array, check_size, dimensions, slices, unknown_name
from recon.measurement.basics.errors import MAX_ARRAY_BYTES, MAX_IMAGE_VALUES, check_version
from recon.measurement.io.atomic import check_room
from recon.measurement.io.outputs import Output
from recon.measurement.operators import Shape

MANIFEST = "manifest.json"
_FORMAT, _VERSION = "fewphoton patterns", 1
_GREY_SCALE = 16  # mirrors along a pixel's side, which give it 257 levels
_PIECE_VALUES = 2**20
_IMAGE_FORMATS = ("png", "bmp")
_FILE_BYTES = 2**12  # the least that a file takes on most disks


class _Shown(NamedTuple):
    """A set of patterns as pictures from 0 to 1, with what the manifest says of the set and of each picture."""

    pictures: Iterator[Array]
    is_grey: bool
    facts: dict[str, Any]
    entries: list[dict[str, Any]]


def write(
    folder: Path,
    operator: Operator,
    scale: int | None,
    canvas: tuple[int, int] | None,
    format: str,
    inputs: Sequence[Path],
) -> None:
    """Each pixel is `scale` mirrors square, centred on the canvas. A grey pixel turns on that share of its mirrors."""
    from PIL import Image

    if (suffix := format.strip(" .").lower()) not in _IMAGE_FORMATS:
        raise InputError(unknown_name("image format", format, _IMAGE_FORMATS))
    show = {"blocks": _of_blocks, "transform": _of_transform}.get(operator.kind)
    if show is None or operator.signed:
        raise InputError("only a single-pixel camera's patterns, which are never negative, can be shown on mirrors")
    shown = show(operator)
    sides = np.array(operator.shape.space)
    scale = scale or (int(np.min(canvas // sides)) if canvas else _GREY_SCALE if shown.is_grey else 1)
    size = np.array(canvas) if canvas else sides * scale
    if scale < 1 + shown.is_grey or (sides * scale > size).any():
        least = max(scale, 1 + shown.is_grey)
        raise InputError(f"{dimensions(sides)} pixels of {least} mirrors a side don't fit {dimensions(size)} mirrors")
    check_size("a pattern's image", size.tolist(), MAX_IMAGE_VALUES)
    count = len(shown.entries)
    names = [f"pattern-{index:0{len(str(count))}d}.{suffix}" for index in range(count)]
    output = Output(folder, "export", [MANIFEST, re.compile(r"pattern-\d+\.(png|bmp)")], inputs)
    check_room(folder, count * max(_FILE_BYTES, size.prod().item() // 8 * (suffix == "bmp")))
    corner = (size - sides * scale) // 2
    manifest = {"format": _FORMAT, "format_version": _VERSION, "shape": sides.tolist(), "scale": scale}
    manifest |= {"corner": corner.tolist(), **shown.facts}
    manifest["patterns"] = [{"file": name} | entry for name, entry in zip(names, shown.entries, strict=True)]
    thresholds = np.tile(_dither(scale), sides)
    mirrors = np.zeros(size, bool)
    window = mirrors[*map(slice, corner, corner + sides * scale, strict=True)]
    with output.filling() as scratch:
        for name, pattern in zip(names, shown.pictures, strict=True):
            window[...] = pattern.repeat(scale, 0).repeat(scale, 1) > thresholds
            Image.fromarray(mirrors).save(scratch / name, compress_level=1)
        (scratch / MANIFEST).write_text(json.dumps(manifest) + "\n")


def _of_blocks(operator: Any) -> _Shown:
    if operator.grid.cover > 1 or operator.patterns.shape[0] > 1:
        raise InputError("one mirror array can't show overlapping blocks, or other patterns to each channel")
    levels = operator.levels(0, slice(None))
    top = operator.peak / operator.gain
    all_on = _GREY_SCALE**2 if round(top) == 255 else top
    pictures = (operator.grid.paste(pattern[None] / all_on)[0] for pattern in levels.swapaxes(0, 1))
    is_grey = levels.dtype != np.uint8 or round(top) != 1
    return _Shown(pictures, is_grey, {"block": operator.block}, [{}] * levels.shape[1])


def _of_transform(operator: Any) -> _Shown:
    step = max(1, _PIECE_VALUES // operator.shape.pixels)
    pictures = (each for piece in slices(len(operator.rows), step) for each in operator.patterns(piece))
    positions = None if operator.positions is None else operator.positions.tolist()
    entries = [{"row": int(row), "sign": int(sign)} for row, sign in zip(operator.rows, operator.signs, strict=True)]
    facts = {"basis": operator.basis, "bin": operator.bin, "positions": positions}
    return _Shown(pictures, operator.basis == "fourier", facts, entries)


def _dither(scale: int) -> Array:
    """Thresholds between 0 and 1, spread evenly over a pixel's mirrors."""
    y, x = np.indices((scale, scale))
    ranks = np.argsort(np.argsort((0.7548776662 * x + 0.5698402910 * y).ravel() % 1))
    return np.asarray((ranks.reshape(scale, scale) + 0.5) / scale**2, np.float32)


def read(path: Path, shape: tuple[int, ...] | None) -> TransformOperator | tuple[Array, tuple[int, ...] | None]:
    """A manifest, or a folder of pattern images, as a transform; or as pictures, with the block if it is stated."""
    if path.is_dir() and not (path / MANIFEST).is_file():
        pictures = _read_images(pictures_in(path))
        return _binned(pictures, shape or pictures.shape[1:]), None
    path = path / MANIFEST if path.is_dir() else path
    with parsing(path):
        check_size("the manifest", [path.stat().st_size], 2**30, "bytes")
        manifest = json.loads(path.read_bytes())
        if manifest.get("format") != _FORMAT:
            raise InputError("is not a manifest that fewphoton export wrote")
        check_version(manifest["format_version"], _VERSION)
        sides = tuple(manifest["shape"])
        entries = manifest["patterns"]
        if shape not in (None, sides):
            raise InputError(f"the patterns are {dimensions(sides)}, so leave out --shape")
        if "basis" in manifest:
            rows = np.array([entry["row"] for entry in entries], np.int32)
            signs = np.array([entry["sign"] for entry in entries], np.int8)
            positions = manifest["positions"] and np.array(manifest["positions"], np.int32)
            basis = manifest["basis"]
            return TransformOperator(Shape((1, *sides)), basis, rows, signs, 1.0, positions, manifest["bin"])
        window = [slice(at, at + side * manifest["scale"]) for at, side in zip(manifest["corner"], sides, strict=True)]
        parts = [_means(_read_images([path.with_name(entry["file"])])[:, *window], sides) for entry in entries]
        return np.concatenate(parts), tuple(manifest["block"])


def files_of(path: Path) -> list[Path]:
    """Those that patterns at this path are read from, or that belong with them."""
    if not path.is_dir() and path.suffix.lower() != ".json":
        return [path]
    folder = path if path.is_dir() else path.parent
    return [path, *(file for file in folder.glob("*") if file.name == MANIFEST or is_format(file, *PICTURES))]


def _read_images(files: list[Path]) -> Array:
    first = read_picture(files[0])
    check_size("the pattern images", (len(files), first.nbytes), MAX_ARRAY_BYTES, "bytes")
    pictures = np.empty((len(files), *first.shape), first.dtype)
    for file, picture in zip(files, pictures, strict=True):
        if (found := read_picture(file)).shape != first.shape or found.ndim != 2:
            raise InputError(f"{file} is {dimensions(found.shape)}; patterns are grey or 1-bit, and of one size")
        if not np.can_cast(found.dtype, first.dtype):
            raise InputError(
                f"{file} holds {found.dtype}, but {files[0].name} {first.dtype}; patterns are of one depth"
            )
        picture[...] = found
    return pictures


def _means(pictures: Array, shape: tuple[int, ...]) -> Array:
    """Of each pixel's mirrors, from 0 to 1."""
    cells = pictures.reshape(len(pictures), shape[0], -1, shape[1], pictures.shape[2] // shape[1])
    white = np.iinfo(pictures.dtype).max if pictures.dtype.kind == "u" else 1
    if (top := pictures.max()) > 0 and all(((each == 0) | (each == top)).all() for each in pictures):
        white = top  # a mirror that is on passes all of its light, whichever number stands for it
    return np.asarray(cells.mean(axis=(2, 4), dtype=np.float32) / white)


def _binned(pictures: Array, shape: tuple[int, ...]) -> Array:
    """The part of the mirror array that is ever on, as pixels."""
    used = np.asarray(pictures.any(axis=0))
    rows, columns = (np.flatnonzero(used.any(axis=axis)) for axis in (1, 0))
    if pictures.shape[1:] != shape and len(rows):
        inner = pictures[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        pictures = inner if not np.mod(inner.shape[1:], shape).any() else pictures
    if np.mod(pictures.shape[1:], shape).any():
        raise InputError(f"{dimensions(pictures.shape[1:])} mirrors don't divide into {dimensions(shape)} pixels")
    return _means(pictures, shape)

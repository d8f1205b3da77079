"""Patterns as 1-bit images for a mirror array, with a manifest that says what each one is."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.failures import parsing
from recon.formats.pictures import pictures_in, read_picture
from recon.measurement import BlockOperator, InputError, Operator, TransformOperator
from recon.measurement.atomic import filling
from recon.measurement.errors import MAX_ARRAY_BYTES, MAX_IMAGE_VALUES, check_size, dimensions
from recon.measurement.grid import Grid
from recon.measurement.operators import Array

MANIFEST = "manifest.json"
_FORMAT, _VERSION = "fewphoton patterns", 1
_GREY_SCALE = 16  # mirrors along a pixel's side, which give it 257 levels
_PIECE_VALUES = 2**20


def write(folder: Path, operator: Operator, scale: int | None = None, canvas: tuple[int, int] | None = None) -> None:
    """Each pixel is `scale` mirrors square, centred on the canvas. A grey pixel turns on that share of its mirrors."""
    from PIL import Image

    if not isinstance(operator, BlockOperator | TransformOperator) or operator.signed:
        raise InputError("only a single-pixel camera's patterns, which are never negative, can be shown on mirrors")
    if isinstance(operator, BlockOperator) and (operator.grid.cover > 1 or operator.patterns.shape[0] > 1):
        raise InputError("one mirror array can't show overlapping blocks, or other patterns to each channel")
    sides, count = np.array(operator.shape[1:]), operator.reading_shape[-1]
    is_grey = (
        operator.basis == "fourier"
        if isinstance(operator, TransformOperator)
        else _top(operator) != 1 or operator.levels(0, slice(1)).dtype != np.uint8
    )
    scale = scale or (int(np.min(canvas // sides)) if canvas else _GREY_SCALE if is_grey else 1)
    size = np.array(canvas) if canvas else sides * scale
    if scale < 1 + is_grey or (sides * scale > size).any():
        raise InputError(
            f"{dimensions(sides.tolist())} pixels of {max(scale, 1 + is_grey)} mirrors a side don't fit {dimensions(size.tolist())} mirrors"
        )
    check_size("a pattern's image", size.tolist(), MAX_IMAGE_VALUES)
    names = [f"pattern-{index:0{len(str(count))}d}.png" for index in range(count)]
    if stale := sorted({file.name for file in folder.glob("pattern-*.png")} - set(names)):
        raise InputError(f"{folder} holds {stale[0]} of another set of patterns; choose an empty folder")
    (top, left), (height, width) = (corner := (size - sides * scale) // 2), sides * scale
    entries: list[dict[str, Any]] = [{"file": name} for name in names]
    manifest = {
        "format": _FORMAT,
        "format_version": _VERSION,
        "shape": sides.tolist(),
        "scale": scale,
        "corner": corner.tolist(),
    }
    if isinstance(operator, TransformOperator):
        manifest |= {
            "basis": operator.basis,
            "bin": operator.bin,
            "positions": None if operator.positions is None else operator.positions.tolist(),
        }
        for entry, row, sign in zip(entries, operator.rows.tolist(), operator.signs.tolist(), strict=True):
            entry |= {"row": row, "sign": sign}
    else:
        manifest["block"] = operator.block
    thresholds, mirrors = np.tile(_dither(scale), sides), np.zeros(size, bool)
    with filling(folder) as scratch:
        for name, pattern in zip(names, _pictures(operator), strict=True):
            mirrors[top : top + height, left : left + width] = pattern.repeat(scale, 0).repeat(scale, 1) > thresholds
            Image.fromarray(mirrors).save(scratch / name, compress_level=1)
        (scratch / MANIFEST).write_text(json.dumps(manifest | {"patterns": entries}) + "\n")


def _top(operator: BlockOperator) -> float:
    """The level that stands for all mirrors on."""
    patterns = operator.patterns
    top = float(patterns.max()) if isinstance(patterns, np.ndarray) else 2**patterns.bits - 1
    return _GREY_SCALE**2 if top == 255 else top


def _dither(scale: int) -> Array:
    """Thresholds between 0 and 1, spread evenly over a pixel's mirrors."""
    y, x = np.indices((scale, scale))
    ranks = np.argsort(np.argsort((0.7548776662 * x + 0.5698402910 * y).ravel() % 1))
    return np.asarray((ranks.reshape(scale, scale) + 0.5) / scale**2, np.float32)


def _pictures(operator: BlockOperator | TransformOperator) -> Iterator[Array]:
    count, step = operator.reading_shape[-1], max(1, _PIECE_VALUES // (operator.shape[1] * operator.shape[2]))
    if isinstance(operator, TransformOperator):
        for start in range(0, count, step):
            yield from operator.patterns(slice(start, start + step))
        return
    levels, top = operator.levels(0, slice(None)), _top(operator)
    for index in range(count):
        yield operator.grid.paste(levels[None, :, index] / top)[0]


def read(
    path: Path, shape: tuple[int, ...] | None
) -> tuple[TransformOperator | Array, tuple[int, ...], tuple[int, ...] | None]:
    """A manifest, or a folder of pattern images. Returns the patterns, the image's shape, and the block if it is stated.

    Patterns that aren't a transform come as [block, measurement, pixel], or as pictures if the block isn't stated.
    """
    if path.is_dir() and not (path / MANIFEST).is_file():
        pictures = _read_images(pictures_in(path))
        return (pictures := _binned(pictures, shape) if shape else pictures), pictures.shape[1:], None
    path = path / MANIFEST if path.is_dir() else path
    with parsing(path):
        check_size("the manifest", [path.stat().st_size], 2**30, "bytes")
        manifest = json.loads(path.read_bytes())
        if manifest.get("format") != _FORMAT:
            raise InputError("is not a manifest that fewphoton export wrote")
        if manifest["format_version"] > _VERSION:
            raise InputError(
                f"format version {manifest['format_version']} is newer than this fewphoton reads; upgrade it"
            )
        sides, entries = tuple(manifest["shape"]), manifest["patterns"]
        if shape not in (None, sides):
            raise InputError(f"the patterns are {dimensions(sides)}, so leave out --shape")
        if "basis" in manifest:
            rows, signs = (
                np.array([entry[key] for entry in entries], kind)
                for key, kind in (("row", np.int32), ("sign", np.int8))
            )
            positions = manifest["positions"] and np.array(manifest["positions"], np.int32)
            return (
                TransformOperator((1, *sides), manifest["basis"], rows, signs, 1.0, positions, manifest["bin"]),
                sides,
                None,
            )
        (top, left), scale, block = manifest["corner"], manifest["scale"], tuple(manifest["block"])
        window = slice(top, top + sides[0] * scale), slice(left, left + sides[1] * scale)
        pictures = np.concatenate(
            [_means(_read_images([path.with_name(entry["file"])])[:, *window], sides) for entry in entries]
        )
        return Grid(sides, block, block).cut(pictures).swapaxes(0, 1), sides, block


def _read_images(files: list[Path]) -> Array:
    first = read_picture(files[0])
    check_size("the pattern images", (len(files), first.nbytes), MAX_ARRAY_BYTES, "bytes")
    pictures = np.empty((len(files), *first.shape), first.dtype)
    for file, picture in zip(files, pictures, strict=True):
        if (found := read_picture(file)).shape != first.shape or found.ndim != 2:
            raise InputError(
                f"{file} is {dimensions(found.shape)}; patterns are grey or 1-bit pictures, all of one size"
            )
        picture[...] = found
    return pictures


def _means(pictures: Array, shape: tuple[int, ...]) -> Array:
    """Of each pixel's mirrors, from 0 to 1."""
    cells = pictures.reshape(len(pictures), shape[0], -1, shape[1], pictures.shape[2] // shape[1])
    return np.asarray(
        cells.mean(axis=(2, 4), dtype=np.float32) / (np.iinfo(pictures.dtype).max if pictures.dtype.kind == "u" else 1)
    )


def _binned(pictures: Array, shape: tuple[int, ...]) -> Array:
    """The part of the mirror array that is ever on, as pixels."""
    used = np.asarray(pictures.any(axis=0))
    rows, columns = (np.flatnonzero(used.any(axis=axis)) for axis in (1, 0))
    if pictures.shape[1:] != shape and len(rows):
        inner = pictures[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        pictures = inner if not np.mod(inner.shape[1:], shape).any() else pictures
    if np.mod(pictures.shape[1:], shape).any():
        raise InputError(
            f"pattern images of {dimensions(pictures.shape[1:])} mirrors don't divide into {dimensions(shape)} pixels"
        )
    return _means(pictures, shape)

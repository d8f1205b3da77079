"""A lab's patterns, in any of the forms that it has them, as an operator."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.arrays import read_array
from recon.formats.lab import dmd
from recon.measurement.basics import Array, InputError, check_size, dimensions, slices, unknown_name
from recon.measurement.basics.errors import MAX_IMAGE_VALUES
from recon.measurement.operators import BlockOperator, MatrixFreeOperator, Operator, Shape, TransformOperator, orders
from recon.measurement.operators.grid import Grid

_PIECE_VALUES = 2**22  # patterns are converted piece by piece, so that a mapped file is never copied whole
_NAMED = (*orders.ORDERED_HADAMARD, "fourier", "raster")


def as_operator(
    patterns: Any, shape: tuple[int, ...] | None, block: int | None, pairs: bool, by_columns: bool, key: str | None
) -> Operator:
    """For one channel, with every pattern that there is."""
    if (shape is not None and (len(shape) != 2 or min(shape) < 1)) or (block is not None and block < 1):
        raise InputError(f"the shape ({dimensions(shape or ())}) is height x width; it and the block are at least 1")
    check_size("the image", shape or (), MAX_IMAGE_VALUES)
    if hasattr(patterns, "matvec") or hasattr(patterns, "tocsr"):  # what SciPy takes for a linear operator
        from scipy.sparse.linalg import aslinearoperator

        return MatrixFreeOperator(Shape((1, *_needed(shape))), aslinearoperator(patterns))
    if isinstance(patterns, str | os.PathLike):
        path = Path(patterns)
        if not path.exists() and not path.suffix:
            return _named(str(patterns), _needed(shape), block, pairs, by_columns)
        if path.is_dir() or path.suffix.lower() == ".json":
            return _from_images(path, shape, block, pairs)
        patterns = read_array(path, key, "--patterns-key")
    grid = _grid(_needed(shape), block)
    return _from_matrices(_arranged(np.asarray(patterns), grid, by_columns), grid, pairs)


def _grid(shape: tuple[int, ...], block: int | None) -> Grid:
    sides = (block, block) if block else shape
    return Grid(shape, sides, sides)


def _from_images(path: Path, shape: tuple[int, ...] | None, block: int | None, pairs: bool) -> Operator:
    found = dmd.read(path, shape)
    if not isinstance(found, tuple):
        return found
    pictures, stated = found
    grid = Grid(pictures.shape[1:], stated, stated) if stated else _grid(pictures.shape[1:], block)
    matrices = pictures.reshape(1, len(pictures), -1) if grid.block == grid.shape else grid.cut(pictures).swapaxes(0, 1)
    return _from_matrices(matrices, grid, pairs)


def _from_matrices(patterns: Array, grid: Grid, pairs: bool) -> Operator:
    """From [block or 1, measurement, pixel]."""
    levels, gain = _compact(patterns)
    levels = _with_complements(levels) if pairs else levels
    shape = Shape((1, *grid.shape))
    return _as_hadamard(levels, grid, gain) or BlockOperator(shape, levels[None], grid.block, grid.block, gain)


def _needed(shape: tuple[int, ...] | None) -> tuple[int, ...]:
    if shape is None:
        raise InputError("these patterns need --shape, the image's height x width")
    return tuple(shape)


def _named(name: str, shape: tuple[int, ...], block: int | None, pairs: bool, by_columns: bool) -> Operator:
    if orders.folded(name) not in _NAMED or name.strip().lower() == "hadamard":
        raise InputError(
            f"no file has that name, and it is an {unknown_name('set of patterns', name, _NAMED)}. Scrambled ones need their manifest"
        )
    if block or (by_columns and orders.folded(name) == "fourier"):
        raise InputError("leave out --block, which no named patterns have, and for Fourier fringes --pixel-order")
    name = orders.folded(name)
    sides = shape[::-1] if by_columns else shape
    size = math.prod(shape) if name == "raster" else len(orders.ordered_rows(name, sides))
    operator = orders.named_patterns(name, (1, *sides), size * (1 + pairs), pairs)
    if not by_columns:
        return operator
    padded = sides if name == "raster" else tuple(map(orders.power_of_two, sides))
    across, down = np.unravel_index(operator.rows, padded)
    return replace(operator, shape=Shape((1, *shape)), rows=(down * padded[0] + across).astype(np.int32))


def _arranged(patterns: Array, grid: Grid, by_columns: bool) -> Array:
    """[block or 1, measurement, pixel]"""
    if patterns.dtype.kind not in "biuf":
        raise InputError(f"patterns must be real numbers, not {patterns.dtype}")
    given = patterns.shape
    if patterns.ndim == 3 and grid.size == 1 and given[:2] == grid.block != given[1:]:  # stacked as in MATLAB
        return np.moveaxis(patterns, 2, 0).reshape(1, -1, grid.pixels)
    if patterns.ndim > 2 and given[-2:] == grid.block:  # each pattern kept as a picture
        patterns = patterns.reshape(*given[:-2], grid.pixels)
        by_columns = False
    if patterns.ndim < 2 or patterns.shape[-1] != grid.pixels or patterns.shape[:-2] not in ((), (1,), (grid.size,)):
        per_block = f", or {grid.size} x measurements x {grid.pixels}" if grid.size > 1 else ""
        hint = "transpose them" if given[:1] == (grid.pixels,) else "check --shape and --block"
        raise InputError(
            f"the patterns are {dimensions(given)}, but blocks of {dimensions(grid.block)} pixels need "
            f"measurements x {grid.pixels}{per_block}; {hint}"
        )
    patterns = patterns.reshape(-1, *patterns.shape[-2:])
    return patterns[..., np.arange(grid.pixels).reshape(grid.block[::-1]).T.ravel()] if by_columns else patterns


def _compact(patterns: Array) -> tuple[Array, float]:
    """Levels and their gain: 0 and 1 if the patterns are on or off, and otherwise floats no larger than 1."""
    gain = max(abs(float(patterns.min())), abs(float(patterns.max())))
    if not 0 < gain < np.inf:
        raise InputError("the patterns are all zero" if gain == 0 else "the patterns hold NaN or infinity")
    step = max(1, _PIECE_VALUES // patterns[0].size)
    pieces = slices(len(patterns), step)
    binary = all(((patterns[piece] == 0) | (patterns[piece] == gain)).all() for piece in pieces)
    levels = np.empty(patterns.shape, np.uint8 if binary else np.float32)
    for piece in pieces:
        levels[piece] = patterns[piece] != 0 if binary else patterns[piece] / gain
    return levels, gain


def _with_complements(levels: Array) -> Array:
    """A signed pattern is shown as its positive part, then its negative one."""
    even = levels.shape[1] // 2 * 2
    if even and np.allclose(levels[:, :even:2] + levels[:, 1:even:2], 1, atol=0.01):
        return levels
    halves = (np.maximum(levels, 0), np.maximum(-levels, 0)) if levels.min() < 0 else (levels, 1 - levels)
    return _compact(np.stack(halves, axis=2).reshape(len(levels), -1, levels.shape[2]))[0]


def _as_hadamard(levels: Array, grid: Grid, gain: float) -> TransformOperator | None:
    """The same patterns as a fast transform, if they are Hadamard's. A row's signs at powers of two spell its number."""
    if grid.size > 1 or grid.block != grid.shape or any(side & (side - 1) for side in grid.shape):
        return None
    is_on = levels[0] > 0
    powers = 1 << np.arange(grid.pixels.bit_length() - 1)
    rows = (is_on[:, powers] != is_on[:, :1]) @ powers
    signs = 2 * is_on[:, 0].astype(np.int8) - 1
    signed = bool(levels.min() < 0)
    operator = TransformOperator(Shape((1, *grid.shape)), "hadamard", rows.astype("i4"), signs, gain, signed=signed)
    for piece in slices(len(rows), max(1, _PIECE_VALUES // grid.pixels)):
        if (operator.patterns(piece).reshape(-1, grid.pixels) != levels[0, piece]).any():
            return None
    return operator

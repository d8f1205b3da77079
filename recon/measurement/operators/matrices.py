"""Patterns that someone gives as numbers, as an operator. Importing a lab's readings and simulating them share this."""

import numpy as np

from recon.measurement.basics import Array, InputError, dimensions, slices
from recon.measurement.operators.base import Operator, Shape
from recon.measurement.operators.blocks import BlockOperator
from recon.measurement.operators.grid import Grid
from recon.measurement.operators.transforms import TransformOperator

_PIECE_VALUES = 2**22  # patterns are converted piece by piece, so that a mapped file is never copied whole


def from_matrices(patterns: Array, grid: Grid, pairs: bool) -> Operator:
    """From [block or 1, measurement, pixel]."""
    levels, gain = _compact(patterns)
    levels = _compact(with_complements(levels))[0] if pairs else levels
    shape = Shape((1, *grid.shape))
    return _as_hadamard(levels, grid, gain) or BlockOperator(shape, levels[None], grid.block, grid.stride, gain)


def cut_into_blocks(pictures: Array, grid: Grid) -> Array:
    """From pictures of the whole mirror array, [measurement, y, x], to [block, measurement, pixel]."""
    return pictures.reshape(1, len(pictures), -1) if grid.block == grid.shape else grid.cut(pictures).swapaxes(0, 1)


def arranged(patterns: Array, grid: Grid, by_columns: bool, advice: str) -> Array:
    """[block or 1, measurement, pixel]. `advice` ends the message for patterns of the wrong size."""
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
        hint = "transpose them" if given[:1] == (grid.pixels,) else advice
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


def with_complements(levels: Array) -> Array:
    """Unless each is followed by its complement already. A signed pattern is shown as its positive part, then its negative one."""
    even = levels.shape[1] // 2 * 2
    if even and np.allclose(levels[:, :even:2] + levels[:, 1:even:2], 1, atol=0.01):
        return levels
    halves = (np.maximum(levels, 0), np.maximum(-levels, 0)) if levels.min() < 0 else (levels, 1 - levels)
    return np.stack(halves, axis=2).reshape(len(levels), -1, levels.shape[2])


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

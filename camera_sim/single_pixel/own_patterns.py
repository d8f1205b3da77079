"""Patterns that the user brings: checked once, and fitted to an image when its size is known."""

import functools
import hashlib
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from recon.measurement import Operator
from recon.measurement.basics import Array, InputError, check_size, dimensions
from recon.measurement.operators.grid import Grid
from recon.measurement.operators.matrices import arranged, cut_into_blocks, from_matrices, with_complements

MOST_VALUES = 2**30  # a quarter of the patterns of 256 x 256 pixels


@dataclass(frozen=True)
class OwnPatterns:
    """The share of each pixel's light that each pattern passes. Two sets are equal if their `name`s are.

    Attributes:
        name: Their size and a digest of their values, which stands for them in a stored scenario.
    """

    name: str
    levels: Array = field(compare=False, repr=False)

    @classmethod
    def of(cls, values: Any) -> Self:
        try:
            levels = np.asarray(values)
        except ValueError:
            raise InputError("the patterns differ in size") from None
        if levels.dtype.kind not in "biuf" or not 2 <= levels.ndim <= 4 or not levels.size:
            raise InputError(
                "should be a name, or real numbers as [measurement, y, x], [measurement, pixel] or "
                f"[block, measurement, pixel], not {dimensions(levels.shape)} of {levels.dtype}"
            )
        check_size("the patterns", levels.shape, MOST_VALUES)
        levels = _as_shares(levels)
        levels.flags.writeable = False
        return cls(f"own {dimensions(levels.shape)}, sha256 {hashlib.sha256(levels.data).hexdigest()[:32]}", levels)


def _as_shares(levels: Array) -> Array:
    """A copy that runs from 0 to 1."""
    low, top = float(levels.min()), float(levels.max())
    if not np.isfinite([low, top]).all():
        raise InputError("the patterns hold NaN or infinity")
    if low < 0:
        raise InputError(
            f"the patterns go down to {low:g}, and mirrors can't pass negative light. "
            "For patterns P from -1 to 1, give (1 + P) / 2, and set pairs = true"
        )
    if top == 0:
        raise InputError("the patterns are all zero")
    if top >= 1 and np.count_nonzero(levels) == np.count_nonzero(levels == top):  # on or off, whatever stands for on
        return np.ascontiguousarray(levels != 0).view(np.uint8)
    if top > 1:
        raise InputError(
            f"grey patterns run from 0 to 1, and these reach {top:g}; divide by the value that is fully on"
        )
    return np.array(levels, np.float32, order="C")


@functools.lru_cache(maxsize=2)
def own_operator(patterns: OwnPatterns, grid: Grid, pairs: bool) -> Operator:
    """For one channel, and a light of 1."""
    levels = patterns.levels
    side = levels.shape[-1] if levels.ndim > 2 and levels.shape[-1] == levels.shape[-2] else levels.shape[-1] ** 0.5
    block = f"block = {side:g}" if float(side).is_integer() else "block"
    advice = f"the image is {dimensions(grid.shape)}, so check scene.size, or set {block} for a detector on each block"
    is_whole = levels.ndim == 3 and levels.shape[1:] == grid.shape
    matrices = cut_into_blocks(levels, grid) if is_whole else arranged(levels, grid, False, advice)
    return from_matrices(with_complements(matrices) if pairs else matrices, grid, pairs=False)

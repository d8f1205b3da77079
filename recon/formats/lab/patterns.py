"""A lab's patterns, in any of the forms that it has them, as an operator."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.arrays import read_array
from recon.formats.lab import dmd
from recon.measurement.basics import InputError, check_size, dimensions, unknown_name
from recon.measurement.basics.errors import MAX_IMAGE_VALUES
from recon.measurement.operators import MatrixFreeOperator, Operator, Shape, orders
from recon.measurement.operators.grid import Grid
from recon.measurement.operators.matrices import arranged, cut_into_blocks, from_matrices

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
    return from_matrices(arranged(np.asarray(patterns), grid, by_columns, "check --shape and --block"), grid, pairs)


def _grid(shape: tuple[int, ...], block: int | None) -> Grid:
    sides = (block, block) if block else shape
    return Grid(shape, sides, sides)


def _from_images(path: Path, shape: tuple[int, ...] | None, block: int | None, pairs: bool) -> Operator:
    found = dmd.read(path, shape)
    if not isinstance(found, tuple):
        return found
    pictures, stated = found
    grid = Grid(pictures.shape[1:], stated, stated) if stated else _grid(pictures.shape[1:], block)
    return from_matrices(cut_into_blocks(pictures, grid), grid, pairs)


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

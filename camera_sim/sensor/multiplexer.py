"""The column multiplexer: which pixels of a block each conversion samples, and in what order."""

import math

import numpy as np

from recon.measurement import InputError
from recon.measurement.basics import Array, dimensions, stream

_EVENNESS = 2.0  # a pixel may be this many uses ahead of another and still be picked; at 1 the matrix would lose rank


def random_rows(measurements: int, pixels: int, per_measurement: int, seed: int) -> list[Array]:
    """Random picks that use all pixels about equally often, so that none goes unseen."""
    rng = stream(seed, "selection")
    uses = np.zeros(pixels)
    rows = []
    for _ in range(measurements):
        rows.append(rng.permutation(np.argsort(uses + _EVENNESS * rng.random(pixels))[:per_measurement]))
        uses[rows[-1]] += 1
    return rows


def bin_shape(ratio: float) -> tuple[int, int]:
    """The squarest bin of 1 / ratio pixels."""
    height = 2 ** (round(math.log2(1 / ratio)) // 2)
    return height, round(1 / ratio) // height


def binned_rows(block: int, ratio: float) -> list[Array]:
    """Bins of neighbouring pixels, in row-major order. At ratio 1, the pixels themselves."""
    height, width = bin_shape(ratio)
    cells = np.arange(block * block).reshape(block // height, height, block // width, width)
    return list(cells.swapaxes(1, 2).reshape(-1, height * width))


def matrix_rows(matrix: Array, measurements: int, pixels: int) -> list[Array]:
    """The pixels that each row of a 0/1 matrix marks, in row-major order."""
    if matrix.shape != (measurements, pixels):
        raise InputError(
            f"selection_matrix is {dimensions(matrix.shape)}, but this block and ratio need {measurements} x {pixels}"
        )
    if not np.isin(matrix, (0, 1)).all() or not matrix.any(axis=1).all():
        raise InputError("selection_matrix must hold only 0 and 1, with a 1 in every row")
    return [np.flatnonzero(row) for row in matrix]


def in_turn(rows: list[Array], cycles: int) -> Array:
    """[measurement, cycle]: each pixel stays on for an equal share of the cycles, as nearly as they divide."""
    most = max(map(len, rows))
    if most > cycles:
        raise InputError(
            f"{most} pixels don't fit in {cycles} cycles; use at most {cycles} pixels, or adc.cycles = {most}"
        )
    return np.stack([row[np.arange(cycles) * len(row) // cycles] for row in rows]).astype(np.int64)

"""Dense float32 algebra on matrices of a few dozen rows, where a BLAS call costs more than the work.

Matrices are C-contiguous, with a multiple of 8 rows and a multiple of 16 columns.
"""

import numpy as np
from numpy.typing import NDArray

from recon.measurement.compiled import helper
from recon.measurement.compiled.simd import load, splat, spread, store, total, transpose_tile

Matrix = NDArray[np.float32]
LANES_AFTER = np.repeat(np.array([0, 1], np.float32), 8)  # from 7 - k on, it marks the lanes after lane k


@helper
def _product_tile(left: Matrix, right: Matrix, out: Matrix, row: int, column: int) -> None:
    depth, width = right.shape
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(0)
    for k in range(depth):
        low, high = load(right, k * width + column), load(right, k * width + column + 8)
        at = row * depth + k
        factor = spread(left, at)
        a0, a1 = a0 + factor * low, a1 + factor * high
        factor = spread(left, at + depth)
        b0, b1 = b0 + factor * low, b1 + factor * high
        factor = spread(left, at + 2 * depth)
        c0, c1 = c0 + factor * low, c1 + factor * high
        factor = spread(left, at + 3 * depth)
        d0, d1 = d0 + factor * low, d1 + factor * high
    to = row * width + column
    store(out, to, a0)
    store(out, to + 8, a1)
    store(out, to + width, b0)
    store(out, to + width + 8, b1)
    store(out, to + 2 * width, c0)
    store(out, to + 2 * width + 8, c1)
    store(out, to + 3 * width, d0)
    store(out, to + 3 * width + 8, d1)


@helper
def multiply(left: Matrix, right: Matrix, out: Matrix) -> None:
    """out = left @ right"""
    for row in range(0, len(left), 4):
        for column in range(0, right.shape[1], 16):
            _product_tile(left, right, out, row, column)


@helper
def multiply_symmetric(left: Matrix, right: Matrix, out: Matrix) -> None:
    """out = left @ right, where that is known to be symmetric."""
    size = len(out)
    for row in range(0, size, 4):
        for column in range(row // 16 * 16, size, 16):
            _product_tile(left, right, out, row, column)
    for row in range(16, size, 8):
        for column in range(0, row // 16 * 16, 8):
            transpose_tile(out, column * size + row, size, out, row * size + column, size)


@helper
def transpose(matrix: Matrix, out: Matrix) -> None:
    """out = matrix.T"""
    rows, columns = matrix.shape
    for row in range(0, rows, 8):
        for column in range(0, columns, 8):
            transpose_tile(matrix, row * columns + column, columns, out, column * rows + row, rows)


@helper
def invert(matrix: Matrix, scratch: Matrix) -> None:
    """Invert a positive definite matrix in place, by the sweep operator. `scratch` holds one row."""
    size = len(matrix)
    for k in range(size):
        reciprocal = np.float32(1) / matrix[k, k]
        for column in range(0, size, 8):
            store(scratch, column, load(matrix, k * size + column))
        for column in range(0, size, 16):
            low, high = load(scratch, column) * splat(reciprocal), load(scratch, column + 8) * splat(reciprocal)
            for row in range(size):
                factor = spread(scratch, row)
                at = row * size + column
                store(matrix, at, load(matrix, at) - factor * low)
                store(matrix, at + 8, load(matrix, at + 8) - factor * high)
            store(matrix, k * size + column, low)
            store(matrix, k * size + column + 8, high)
        pivot = np.uint64(k)
        for other in range(np.uint64(size)):
            matrix[other, pivot] = matrix[pivot, other]
        matrix[k, k] = -reciprocal
    for at in range(0, size * size, 8):
        store(matrix, at, splat(0) - load(matrix, at))


@helper
def solve(matrix: Matrix, vector: Matrix, scaled: Matrix) -> None:
    """Replace `vector` by matrix^-1 vector, for a positive definite matrix, by U^T D U. It spoils `matrix` and `scaled`."""
    size = len(matrix)
    for row in range(size):
        for column in range(row // 16 * 16, size, 16):
            at = row * size + column
            a, b, c, d = load(matrix, at), load(matrix, at + 8), splat(0), splat(0)
            for k in range(1, row, 2):
                first, second = spread(scaled, (k - 1) * size + row), spread(scaled, k * size + row)
                of = k * size + column
                a, b = a - first * load(matrix, of - size), b - first * load(matrix, of - size + 8)
                c, d = c - second * load(matrix, of), d - second * load(matrix, of + 8)
            if row % 2:
                last = spread(scaled, (row - 1) * size + row)
                a, b = a - last * load(matrix, at - size), b - last * load(matrix, at - size + 8)
            store(matrix, at, a + c)
            store(matrix, at + 8, b + d)
        reciprocal, value = np.float32(1) / matrix[row, row], vector[row]
        for column in range(row // 8 * 8, size, 8):
            part = load(matrix, row * size + column) * splat(reciprocal) * load(LANES_AFTER, 7 - max(row - column, -1))
            store(scaled, row * size + column, part)
            store(vector, column, load(vector, column) - splat(value) * part)
    for row in range(size):
        vector[row] /= matrix[row, row]
    for row in range(size - 1, -1, -1):
        known = splat(0)
        for column in range(row // 8 * 8, size, 8):
            known = known + load(scaled, row * size + column) * load(vector, column)
        vector[row] -= total(known)

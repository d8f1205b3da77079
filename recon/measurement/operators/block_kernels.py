"""Products with a separate matrix for each block. `levels` is [block, measurement, pixel]."""

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import kernel
from recon.measurement.compiled.algebra import LANES_AFTER, multiply_symmetric, solve, transpose
from recon.measurement.compiled.simd import load, splat, spread, store, total

_RIDGE = 1e-5  # keeps float32 pivots positive
_CACHED_VALUES = 2**13  # of the patterns; rows are summed this many at a time


@kernel
def project(levels: Array, blocks: Array, readings: Array) -> None:
    for block in range(levels.shape[0]):
        for row in range(levels.shape[1]):
            dot = blocks.dtype.type(0)
            for pixel in range(levels.shape[2]):
                dot += np.float32(levels[block, row, pixel]) * blocks[block, pixel]
            readings[block, row] = dot


@kernel
def backproject(levels: Array, readings: Array, blocks: Array) -> None:
    blocks.fill(0)
    for block in range(levels.shape[0]):
        for row in range(levels.shape[1]):
            reading = readings[block, row]
            for pixel in range(levels.shape[2]):
                blocks[block, pixel] += np.float32(levels[block, row, pixel]) * reading


@kernel
def project_in_lanes(levels: Array, blocks: Array, readings: Array) -> None:
    """`project` for float32 and at least 8 pixels. The last vector of a row overlaps the one before."""
    _, rows, pixels = levels.shape
    last = pixels - 8
    for block in range(len(levels)):
        tail = load(blocks, block * pixels + last) * load(LANES_AFTER, (pixels - 1) % 8 + 1)
        for row in range(0, rows, 2):
            other = min(row + 1, rows - 1)
            first, second = (block * rows + row) * pixels, (block * rows + other) * pixels
            a, b = load(levels, first + last) * tail, load(levels, second + last) * tail
            for pixel in range(0, last, 8):
                values = load(blocks, block * pixels + pixel)
                a, b = a + load(levels, first + pixel) * values, b + load(levels, second + pixel) * values
            readings[block, row], readings[block, other] = total(a), total(b)


@kernel
def backproject_in_lanes(levels: Array, readings: Array, blocks: Array) -> None:
    """`backproject` for float32 and at least 8 pixels."""
    _, rows, pixels = levels.shape
    last = pixels - 8
    step = max(8, _CACHED_VALUES // pixels)
    sums = np.empty(-(-pixels // 32) * 32, np.float32)
    for block in range(len(levels)):
        sums.fill(0)
        for first in range(block * rows, (block + 1) * rows, step):
            for pixel in range(0, pixels, 32):
                i, j, k, m = min(pixel, last), min(pixel + 8, last), min(pixel + 16, last), min(pixel + 24, last)
                a, b, c, d = load(sums, pixel), load(sums, pixel + 8), load(sums, pixel + 16), load(sums, pixel + 24)
                for row in range(first, min(first + step, (block + 1) * rows)):
                    reading = spread(readings, row)
                    at = row * pixels
                    a, b = a + load(levels, at + i) * reading, b + load(levels, at + j) * reading
                    c, d = c + load(levels, at + k) * reading, d + load(levels, at + m) * reading
                store(sums, pixel, a)
                store(sums, pixel + 8, b)
                store(sums, pixel + 16, c)
                store(sums, pixel + 24, d)
        for pixel in range(0, pixels, 8):
            store(blocks, block * pixels + min(pixel, last), load(sums, pixel))


@kernel
def row_energy(levels: Array, energy: Array) -> None:
    """Each row's squared norm, with the block's mean, which all rows measure, counted once among them."""
    rows, pixels = levels.shape[1:]
    for block in range(levels.shape[0]):
        for row in range(rows):
            flux = squares = np.float32(0)
            for pixel in range(pixels):
                level = np.float32(levels[block, row, pixel])
                flux += level
                squares += level * level
            energy[block, row] = squares - flux * flux / pixels * (1 - 1 / rows)


@kernel
def solve_blocks(levels: Array, row_scales: Array, misfits: Array, changes: Array) -> None:
    """For each block, changes = B^T (I + B B^T)^-1 misfits, where B = row_scales levels S.

    On entry `changes` holds S, each pixel's scale, which is 0 beyond the image's edge.
    """
    _, rows, pixels = levels.shape
    tall, wide = (rows + 15) // 16 * 16, (pixels + 15) // 16 * 16
    matrix, transposed = np.zeros((tall, wide), np.float32), np.empty((wide, tall), np.float32)
    gram, scratch = np.empty((tall, tall), np.float32), np.empty((tall, tall), np.float32)
    pulls, change = np.empty(tall, np.float32), np.empty(wide, np.float32)
    for block in range(len(changes)):
        own = block % len(levels)
        for row in range(rows):
            scale = row_scales[block, row]
            for pixel in range(pixels):
                matrix[row, pixel] = scale * np.float32(levels[own, row, pixel]) * changes[block, pixel]
        transpose(matrix, transposed)
        multiply_symmetric(matrix, transposed, gram)
        for row in range(tall):
            gram[row, row] += 1 + _RIDGE * gram[row, row]
            pulls[row] = misfits[block, row] if row < rows else 0
        solve(gram, pulls, scratch)
        for pixel in range(0, wide, 16):
            low = high = splat(0)
            for row in range(rows):
                low = low + spread(pulls, row) * load(matrix, row * wide + pixel)
                high = high + spread(pulls, row) * load(matrix, row * wide + pixel + 8)
            store(change, pixel, low)
            store(change, pixel + 8, high)
        for pixel in range(pixels):
            changes[block, pixel] = change[pixel]

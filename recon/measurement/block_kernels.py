"""Products with a separate matrix for each block. `levels` is [block, measurement, pixel]."""

import numpy as np

from recon.measurement.compiled import kernel
from recon.measurement.operators import Array


@kernel
def project(levels: Array, blocks: Array, readings: Array) -> None:
    for block in range(levels.shape[0]):
        for row in range(levels.shape[1]):
            total = blocks.dtype.type(0)
            for pixel in range(levels.shape[2]):
                total += np.float32(levels[block, row, pixel]) * blocks[block, pixel]
            readings[block, row] = total


@kernel
def backproject(levels: Array, readings: Array, blocks: Array) -> None:
    for block in range(levels.shape[0]):
        for row in range(levels.shape[1]):
            reading = readings[block, row]
            for pixel in range(levels.shape[2]):
                blocks[block, pixel] += np.float32(levels[block, row, pixel]) * reading


@kernel
def row_energy(levels: Array, energy: Array) -> None:
    """Each row's squared norm, with the block's mean, which all rows measure, counted once among them."""
    rows, pixels = levels.shape[1:]
    for block in range(levels.shape[0]):
        for row in range(rows):
            total = squares = np.float32(0)
            for pixel in range(pixels):
                level = np.float32(levels[block, row, pixel])
                total += level
                squares += level * level
            energy[block, row] = squares - total * total / pixels * (1 - 1 / rows)

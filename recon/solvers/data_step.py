"""The image that best reconciles the readings with a Gaussian guess:

argmin_x  sum(|target - A x|^2 / noise) + sum(|x - guess|^2 / doubt)
"""

import math
from collections.abc import Callable

import numpy as np

from recon.algebra import invert, multiply_symmetric, transpose
from recon.measurement import BlockOperator, PixelOperator
from recon.measurement.compiled import kernel
from recon.measurement.operators import Array
from recon.solvers.likelihood import Likelihood, Variances

_MOST_DIRECT = 128  # measurements of a block; the direct step's cost is cubic in them
_LEAST_NOISE = 1e-3  # of the guess's own error in a reading: bounds the condition number, at no cost to an iteration
_LEAST_GAIN = 0.01  # keeps a dead pixel's noise finite
_TOLERANCE = 1e-2  # conjugate gradients stop when the residual has fallen this far; the next call goes on from there


class DataStep:
    """In closed form for pixels and for small disjoint blocks, and otherwise by conjugate gradients."""

    def __init__(self, likelihood: Likelihood, iterations: int) -> None:
        self.likelihood, self.iterations = likelihood, iterations
        self._last: tuple[Array, Array] | None = None

    def __call__(self, guess: Array, doubt: Array | float, noise: Variances, used: Array) -> Array:
        """`doubt` is the guess's variance by pixel, and `used` marks the readings that count."""
        return guess + self.change(self.likelihood.misfit(guess), doubt, noise, used, guess)

    def change(
        self, misfit: Array, doubt: Array | float, noise: Variances, used: Array, guess: Array | float = 0.0
    ) -> Array:
        """What to add to a guess that leaves this misfit."""
        data, operator = self.likelihood, self.likelihood.operator
        gain: Array | float = 1.0 if data.pixel_gain is None else data.pixel_gain
        total = doubt = np.broadcast_to(np.asarray(doubt, np.float32), operator.shape)
        if noise.pixels is not None:  # solve for the noisy pixels; the image takes its share of their change
            total = doubt + noise.pixels / np.maximum(gain, _LEAST_GAIN) ** 2
        least = _LEAST_NOISE * math.sqrt(float(total.mean()) * float(total.max()))
        weights = used / (noise.readings + least * np.maximum(data.row_energy, 1e-3))
        if isinstance(operator, PixelOperator):
            change = misfit * (gain * total * weights / (1 + gain**2 * total * weights))
        elif isinstance(operator, BlockOperator) and self._is_direct(operator):
            scales, seen = np.sqrt(weights), gain * operator.filters if operator.mosaic else gain
            spread = np.sqrt(total)
            freedom = seen * spread
            blocks = operator.grid.cut(freedom.sum(axis=0, keepdims=True) if operator.mosaic else freedom)
            operator.run(_correct_blocks, scales * (operator.gain / data.norm), scales * misfit, blocks)
            change = (spread * operator.filters if operator.mosaic else spread) * operator.grid.paste(blocks)
        else:
            # Start from the last answer if the readings fix the image, and otherwise from the last pull.
            start = None
            if self._last is not None:
                start = self._last[0] - guess if np.count_nonzero(used) >= total.size else self._last[1] * total
            change = self._conjugate_gradients(misfit, total, weights, start)
            self._last = guess + change, change / total
        return change if noise.pixels is None else change * (doubt / total)

    def _is_direct(self, operator: BlockOperator) -> bool:
        return (
            operator.grid.cover == 1
            and operator.reading_shape[2] <= _MOST_DIRECT
            and self.likelihood.dtype is np.float32
        )

    def _conjugate_gradients(self, misfit: Array, doubt: Array, weights: Array, start: Array | None) -> Array:
        data = self.likelihood
        change = np.zeros(data.operator.shape, data.dtype) if start is None else start
        residual = data.adjoint(weights * (misfit if start is None else misfit - data.forward(start))) - change / doubt
        scaling = doubt  # any other preconditioner would push the change into a null space
        if np.count_nonzero(weights) >= change.size:
            scaling = 1 / (1 / doubt + data.operator.footprint(weights * data.row_energy))
        return conjugate_gradients(
            lambda direction: data.adjoint(weights * data.forward(direction)) + direction / doubt,
            change,
            residual,
            scaling,
            self.iterations,
        )


def conjugate_gradients(
    apply: Callable[[Array], Array], solution: Array, residual: Array, scaling: Array | float, steps: int
) -> Array:
    """Improve `solution` of apply(x) = b in place, given its residual. `scaling` is a diagonal preconditioner."""
    direction = scaling * residual
    size = first_size = _dot(residual, direction)
    for _ in range(steps):
        if size <= _TOLERANCE**2 * first_size:
            break
        response = apply(direction)
        length = size / _dot(direction, response)
        solution += length * direction
        residual -= length * response
        scaled = scaling * residual
        size, previous = _dot(residual, scaled), size
        direction = scaled + size / previous * direction
    return solution


def _dot(left: Array, right: Array) -> float:
    return float(np.sum((left.conj() * right).real, dtype=np.float64))


@kernel
def _correct_blocks(levels: Array, row_scales: Array, misfits: Array, changes: Array) -> None:
    """For each block, changes = B^T (I + B B^T)^-1 misfits, where B = row_scales levels S.

    On entry `changes` holds S, each pixel's freedom to change, which is 0 beyond the image's edge.
    """
    _, rows, pixels = levels.shape
    tall, wide = (rows + 15) // 16 * 16, (pixels + 15) // 16 * 16
    matrix, transposed = np.zeros((tall, wide), np.float32), np.empty((wide, tall), np.float32)
    gram, scratch = np.empty((tall, tall), np.float32), np.empty(max(tall, wide), np.float32)
    for block in range(len(changes)):
        own = block % len(levels)
        for row in range(rows):
            scale = row_scales[block, row]
            for pixel in range(pixels):
                matrix[row, pixel] = scale * np.float32(levels[own, row, pixel]) * changes[block, pixel]
        transpose(matrix, transposed)
        multiply_symmetric(matrix, transposed, gram)
        for row in range(tall):
            gram[row, row] += 1 + 1e-5 * gram[row, row]  # keeps float32 pivots positive
        invert(gram, scratch)
        for pixel in range(pixels):
            scratch[pixel] = 0
        for row in range(rows):
            pull = np.float32(0)
            for other in range(rows):
                pull += gram[row, other] * misfits[block, other]
            for pixel in range(pixels):
                scratch[pixel] += pull * matrix[row, pixel]
        for pixel in range(pixels):
            changes[block, pixel] = scratch[pixel]

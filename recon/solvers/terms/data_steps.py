"""The image that best reconciles readings with a Gaussian guess: by the operator's closed form, or by conjugate gradients.

argmin_x  sum(|target - A x|^2 / noise) + sum(|x - guess|^2 / variance)
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from recon.measurement.basics import Array, Linear, Values, in_bands
from recon.solvers.admm import DataTerm
from recon.solvers.terms.weighted import Variances, WeightedReadings

_LEAST_NOISE = 1e-3  # of the guess's own error in a reading: bounds the condition number, at no cost to an iteration
_LEAST_ROW_ENERGY = 1e-3
_LEAST_GAIN = 0.01  # keeps a dead pixel's noise finite
_TOLERANCE = 1e-2  # conjugate gradients stop when the residual has fallen this far; the next call goes on from there


class DataStep:
    """The data term of one frame, [channel, y, x], with noise of any model. `shown` marks the readings that it may fit."""

    def __init__(self, data: WeightedReadings, steps: int, shown: Array | None = None) -> None:
        self.data, self.steps, self.shown = data, steps, shown
        self._last: tuple[Array, Array] | None = None

    def step(self, guess: Array, variance: Array, estimate: Array) -> Array:
        used = self.data.informative(estimate) if self.shown is None else self.shown
        return guess + self.change(self.data.misfit(guess), variance, self.data.variance(estimate), used, guess)

    def change(self, misfit: Array, variance: Values, noise: Variances, used: Array, guess: Values = 0.0) -> Array:
        """What to add to a guess that leaves this misfit in the `used` readings."""
        data = self.data
        total = variance = np.broadcast_to(np.asarray(variance, np.float32), data.operator.shape)
        if noise.pixels is not None:  # solve for the noisy pixels; the image takes its share of their change
            total = variance + noise.pixels / np.maximum(data.pixel_gain, _LEAST_GAIN) ** 2
        least = _LEAST_NOISE * math.sqrt(float(total.mean()) * float(total.max()))
        floor = least * np.maximum(data.row_energy, _LEAST_ROW_ENERGY)
        scales = in_bands(lambda on, own, floor: on / np.sqrt(own + floor), used, noise.readings, floor)
        spread = in_bands(np.sqrt, total)
        scaled, rows = in_bands(np.multiply, misfit, scales), in_bands(np.divide, scales, data.norm)
        if (closed_form := data.operator.data_step(scaled, rows, spread)) is not None:
            change = in_bands(np.multiply, closed_form, spread)
        else:
            # Start from the last answer if the readings fix the image, and otherwise from the last pull.
            start = None
            if self._last is not None:
                start = self._last[0] - guess if np.count_nonzero(used) >= total.size else self._last[1] * total
            change = self._iterated(misfit, total, scales**2, start)
            self._last = guess + change, change / total
        return change if noise.pixels is None else change * (variance / total)

    def _iterated(self, misfit: Array, variance: Array, weights: Array, start: Array | None) -> Array:
        data = self.data
        change = np.zeros(data.operator.shape, data.target.dtype) if start is None else start
        left = misfit if start is None else misfit - data.forward(start)
        residual = data.adjoint(weights * left) - change / variance
        scaling = variance  # any other preconditioner would push the change into a null space
        if np.count_nonzero(weights) >= change.size:
            scaling = 1 / (1 / variance + data.operator.footprint(weights * data.row_energy))

        def apply(direction: Array) -> Array:
            return data.adjoint(weights * data.forward(direction)) + direction / variance

        preconditioner = data.operator.preconditioner(weights / data.norm**2, scaling)
        return conjugate_gradients(apply, change, residual, preconditioner or scaling, self.steps)


@dataclass(frozen=True)
class WhiteNoise:
    """The data term of a stack that is the image itself, with white noise of variance 1."""

    noisy: Array

    def step(self, guess: Array, variance: Array, estimate: Array) -> Array:
        share = variance / (1 + variance)
        return in_bands(lambda guess, noisy, share: guess + share * (noisy - guess), guess, self.noisy, share)


@dataclass(frozen=True)
class FrameByFrame:
    """The data term of a stack whose frames each have their own."""

    terms: Sequence[DataTerm]

    def step(self, guess: Array, variance: Array, estimate: Array) -> Array:
        variance = np.broadcast_to(variance, (len(self.terms), *np.shape(variance)[1:]))
        steps = [term.step(guess[:, at], variance[at], estimate[:, at]) for at, term in enumerate(self.terms)]
        return np.stack(steps, axis=1)


def conjugate_gradients(
    apply: Linear, solution: Array, residual: Array, scaling: Values | Linear, steps: int, tolerance: float = _TOLERANCE
) -> Array:
    """Improve `solution` of apply(x) = b in place, given its residual. `scaling` is a preconditioner, or its diagonal."""
    precondition = scaling if callable(scaling) else partial(np.multiply, scaling)
    direction = precondition(residual)
    size = first_size = _dot(residual, direction)
    for _ in range(steps):
        if size <= tolerance**2 * first_size:
            break
        response = apply(direction)
        length = size / _dot(direction, response)
        solution += length * direction
        residual -= length * response
        scaled = precondition(residual)
        previous = size
        size = _dot(residual, scaled)
        direction = scaled + size / previous * direction
    return solution


def _dot(left: Array, right: Array) -> float:
    if np.iscomplexobj(left):  # a scan's slabs are small enough for single precision
        return float(np.vdot(left, right).real)
    return float(np.sum((left * right).real, dtype=np.float64))

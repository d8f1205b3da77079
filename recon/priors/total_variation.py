"""Total variation, and its proximal step. That iterates on a dual variable, which the caller keeps to start the next from."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import kernel


class Metric(NamedTuple):
    """How freely each pixel moves in a proximal step, [y or 1, x], and the longest steps that its dual may then take."""

    scale: Array
    lengths: Array

    @classmethod
    def of(cls, scale: Array) -> Metric:
        wider = np.pad(scale, (0, 1), "edge")
        return cls(scale, 1 / (4 * (scale + np.maximum(wider[1:, :-1], wider[:-1, 1:]))))


@dataclass(frozen=True)
class TotalVariation:
    """The prior. Its weight is `strength` standard deviations of the noise, and it takes each frame alone."""

    strength: float
    steps: int = 15

    def __call__(self, noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        clean = np.empty_like(noisy)
        for frame, stack in enumerate(noisy.swapaxes(0, 1)):
            floor = stack.min()
            weight = self.strength * math.sqrt(variance[frame].mean())
            dual = np.zeros((2, *stack.shape), np.float32)
            clean[:, frame] = flat_non_negative(stack - floor, weight, dual, self.steps) + floor
        return clean


@kernel
def total_variation(image: Array) -> float:
    """Of [channel, y, x]: isotropic, joint over the channels, by forward differences that are 0 at the far edges."""
    channels, height, width = image.shape
    squares, summed = np.empty(width, image.dtype), 0.0
    for y in range(height):
        squares.fill(0)
        for channel in range(channels):
            row, below = image[channel, y], image[channel, min(y + 1, height - 1)]
            for x in range(np.uint64(width - 1)):
                across = row[x + np.uint64(1)] - row[x]
                squares[x] += across * across
            for x in range(width):
                squares[x] += (below[x] - row[x]) * (below[x] - row[x])
        for x in range(width):
            summed += np.sqrt(squares[x])
    return summed


def flat_non_negative(image: Array, weight: float, dual: Array, steps: int, metric: Metric | None = None) -> Array:
    """argmin_{x >= 0} sum((x - image)^2 / scale) / 2 + weight TV(x), by Beck and Teboulle's fast gradient projection."""
    ahead = dual.copy()
    pace = 1.0
    result = np.empty_like(image, order="C")
    number = image.dtype.type
    scale, lengths = metric or Metric.of(np.ones((1, image.shape[2]), image.dtype))
    for _ in range(steps if weight > 0 else 0):
        last, pace = pace, (1 + (1 + 4 * pace**2) ** 0.5) / 2
        _primal(image, number(weight), scale, ahead, result)
        _dual_step(result, number(1 / weight), lengths, number((last - 1) / pace), dual, ahead)
    _primal(image, number(weight), scale, dual, result)
    return result


@kernel
def _primal(image: Array, weight: float, scale: Array, dual: Array, out: Array) -> None:
    """max(image + weight scale divergence(dual), 0). The dual is 0 along its far edges, so a row may wrap to the last."""
    for channel in range(image.shape[0]):
        for y in range(image.shape[1]):
            row, result, own = image[channel, y], out[channel, y], scale[min(y, len(scale) - 1)]
            down, above, across = dual[0, channel, y], dual[0, channel, y - 1], dual[1, channel, y]
            result[0] = max(row[0] + weight * own[0] * (down[0] - above[0] + across[0]), 0)
            for x in range(np.uint64(1), np.uint64(len(row))):
                moved = row[x] + weight * own[x] * (down[x] - above[x] + across[x] - across[x - np.uint64(1)])
                result[x] = max(moved, np.float32(0))


@kernel
def _dual_step(image: Array, length: float, lengths: Array, momentum: float, dual: Array, ahead: Array) -> None:
    """Climb from `ahead` along the image's gradient, project onto the unit ball, and extrapolate."""
    channels, height, width = image.shape
    scale = np.empty(width, image.dtype)
    for y in range(height):
        scale.fill(0)
        own = lengths[min(y, len(lengths) - 1)]
        for channel in range(channels):
            row, below = image[channel, y], image[channel, min(y + 1, height - 1)]
            down, across = ahead[0, channel, y], ahead[1, channel, y]
            for x in range(np.uint64(width - 1)):
                across[x] += length * own[x] * (row[x + np.uint64(1)] - row[x])
            for x in range(width):
                down[x] += length * own[x] * (below[x] - row[x])
                scale[x] += down[x] * down[x] + across[x] * across[x]
        for x in range(width):
            scale[x] = np.float32(1) / np.sqrt(max(scale[x], np.float32(1)))
        for axis in range(2):
            for channel in range(channels):
                new, old = ahead[axis, channel, y], dual[axis, channel, y]
                for x in range(width):
                    moved = new[x] * scale[x]
                    new[x], old[x] = moved + momentum * (moved - old[x]), moved

"""A block camera's picture in three data steps, with a steered filter between each two."""

import functools
import math
from dataclasses import dataclass, field

import numpy as np

from recon.measurement import BlockOperator, Frame, Noise, Operator
from recon.measurement.basics import Array
from recon.measurement.compiled import kernel
from recon.measurement.operators import Mosaic, PixelGains
from recon.measurement.operators.grid import Grid
from recon.priors.steered import Steered
from recon.solvers.live.wiener import Doubt, WienerStep

_MOST_PIXELS = 64 * 64  # of a block, whose covariance has the square of this
_MOST_MEASUREMENTS = 1024  # of a block. Finding the eigenvectors takes time with their cube
_MOST_VALUES = 2**25  # of all blocks' patterns, of which a few copies are kept
_LEAST_LEVEL = 0.2  # of the frame's. A block's noise rests on no less, as it would otherwise follow a few dark counts


@dataclass(frozen=True)
class Recipe:
    """The constants, all pure numbers. benchmarks/tune_live.py fits them.

    Attributes:
        first: The error of a flat image. `later` is that of a filtered one.
        relaxations: Multiply the data step that follows each filter.
    """

    first: Doubt
    later: Doubt
    filters: tuple[Steered, ...]
    relaxations: tuple[float, ...]


RECIPE = Recipe(
    first=Doubt(length_px=11.3, constant=0.0491, from_misfit=6.74, from_last=0.0268),
    later=Doubt(length_px=1.25, constant=0.494, from_misfit=0.529, from_last=0.268),
    filters=(
        Steered(
            flat=(0.141, 0.062, 0.236, 0.012, 0.166),
            busy=(0.005, -0.036, -0.114, -0.04, -0.123),
            coherent=(0.022, 0.071, -0.129, 0.165, -0.07),
            twofold=(-0.216, -0.17, -0.166, -0.105, -0.035),
            fourfold=(0.028, -0.038, 0.246, 0.277, 0.084),
            own_error=0.141,
            mean_error=0.0112,
            limit=0.868,
            pull=0.264,
        ),
        Steered(
            flat=(-0.207, 0.046, 0.065, 0.029, 0.157),
            busy=(0.249, -0.043, -0.079, -0.044, -0.137),
            coherent=(-0.008, 0.051, 0.04, 0.038, -0.008),
            twofold=(-0.058, -0.108, -0.075, -0.028, -0.022),
            fourfold=(0.032, 0.064, 0.088, 0.1, 0.034),
            own_error=0.648,
            mean_error=0.174,
            limit=1.12,
            pull=0.155,
        ),
    ),
    relaxations=(1.36, 0.954),
)


def blocks_of(operator: Operator) -> BlockOperator | None:
    """Its patterns, if they suit this solver: in blocks that are small, and don't overlap."""
    blocks = operator.inner if isinstance(operator, Mosaic) else operator
    if not isinstance(blocks, BlockOperator) or blocks.grid.cover > 1:
        return None
    grid, measurements = blocks.grid, blocks.reading_shape[2]
    matrices = 1 if blocks.shared and _seen(operator, grid).shape[1] == 1 else grid.size
    values = operator.shape.channels * matrices * measurements * max(measurements, grid.pixels)
    is_small = grid.pixels <= _MOST_PIXELS and measurements <= _MOST_MEASUREMENTS and values <= _MOST_VALUES
    return blocks if is_small else None


def _seen(operator: Operator, grid: Grid) -> Array:
    """[channel or 1, block or 1, pixel]: false beyond the image's edge, and where a mosaic stops that colour."""
    seen = grid.cut(np.ones((1, *grid.shape), bool) if operator.filters is None else operator.filters)
    return seen[:, :1] if (seen == seen[:, :1]).all() else seen


@dataclass(frozen=True)
class _Patterns:
    """Equal where the values are, so that a new exposure finds the old steps."""

    grid: Grid
    is_mosaic: bool
    shape: tuple[int, ...]
    values: bytes = field(repr=False)


@functools.lru_cache(maxsize=2)
def _step(patterns: _Patterns, doubt: Doubt) -> WienerStep:
    values = np.frombuffer(patterns.values, np.float32).reshape(patterns.shape)
    return WienerStep.of(values, patterns.grid, patterns.is_mosaic, doubt)


class BlockSolver:
    """For frames of one setup. Inside, the patterns' mean energy is 1, and so is the readings' mean square."""

    def __init__(self, operator: Operator, blocks: BlockOperator, noise: Noise, recipe: Recipe = RECIPE) -> None:
        self.noise, self._recipe, self._grid = noise, recipe, blocks.grid
        levels = np.stack([blocks.levels(channel, slice(None)) for channel in range(blocks.patterns.shape[0])])
        levels = np.asarray(levels * _seen(operator, blocks.grid)[:, :, None], np.float32)
        size = math.sqrt(np.square(levels, dtype=float).sum(axis=3).mean()) or 1.0
        patterns = _Patterns(blocks.grid, operator is not blocks, levels.shape, (levels / size).tobytes())
        self._first, self._later = (_step(patterns, doubt) for doubt in (recipe.first, recipe.later))
        self._norm = size * blocks.gain
        self._operator = PixelGains.around(operator.scaled(1 / self._norm), noise.pixel_gain)
        self._flat = self._operator.forward(np.ones(operator.shape, np.float32))
        dark, lit = (self._variances(level) for level in (0.0, 1 / self._norm))
        self._variance_lines = np.stack([dark, (lit - dark) * self._norm], axis=1)

    def _variances(self, level: float) -> Array:
        """Of a reading and of a pixel, in a flat scene."""
        own = np.mean(self.noise.variance(self._flat * np.float64(self._norm * level))) / self._norm**2
        shared = self.noise.pixel_variance(np.full(self._operator.shape, level))
        return np.array([own, 0 if shared is None else shared.mean()])

    def __call__(self, frame: Frame) -> Array:
        """[channel, y, x]"""
        missing = None if frame.valid is None or frame.valid.all() else ~frame.valid
        signal, flat = self.noise.signal(frame.readings), self._flat
        if missing is not None:
            signal, flat = np.where(missing, 0, signal), flat * ~missing
        sides = self.noise.bounds(frame.readings)
        target, level = np.empty(flat.shape, np.float32), np.empty(len(flat), np.float32)
        moments = np.empty((3, *flat.shape[:2]), np.float32)
        unit = _centre(
            np.ascontiguousarray(signal, float), flat, self._norm, self._variance_lines, target, level, moments
        )
        noise, error = moments[:2], moments[2]

        first, later = self._first, self._later
        image = first.images(first.weighted(first.rotation(target), missing, noise, error, 1.0))
        shortcut = later.misfits if missing is None and not sides.any() else None
        components = later.rotation(target) if shortcut else None
        for steered, relaxation in zip(self._recipe.filters, self._recipe.relaxations, strict=True):
            image = steered(image, error.reshape(-1, *self._grid.counts), self._grid.block)
            if shortcut:
                misfit = shortcut(self._exposed(image), components)
            else:
                misfit = target - self._operator.forward(image)
                misfit *= sides * misfit >= 0  # a saturated reading is only a bound
                misfit = later.rotation(misfit if missing is None else misfit * ~missing)
            later.images(later.weighted(misfit, missing, noise, error, relaxation), image, out=image)
        _restore(image.reshape(len(image), -1), level, unit, 0.0 if self.noise.is_light else -np.inf)
        return image

    def _exposed(self, image: Array) -> Array:
        return self._operator.apply(image) if isinstance(self._operator, PixelGains) else image


@kernel
def _centre(
    signal: Array, flat: Array, norm: float, lines: Array, target: Array, level: Array, moments: Array
) -> float:
    """Bring the signal to a mean square of 1, and take off each channel's flat `level`. Returns the image's unit.

    Args:
        flat: The readings of an image of 1.
        lines: [reading or pixel, 2]: the noise's variance in the dark, and its slope with the light.
        moments: [3, channel, block]. It gets those two variances, and the mean squared error of the flat image.
    """
    channels, blocks, count = signal.shape
    squares = 0.0
    for value in signal.reshape(-1):
        squares += value * value
    rms = math.sqrt(squares / signal.size) if squares else 1.0
    unit = rms / norm
    for channel in range(channels):
        all_fits = all_sizes = 0.0
        for block in range(blocks):
            fit, size = np.float32(0), np.float32(1e-3)
            for at in range(count):
                target[channel, block, at] = signal[channel, block, at] * (1 / rms)
                fit += target[channel, block, at] * flat[channel, block, at]
                size += flat[channel, block, at] * flat[channel, block, at]
            moments[2, channel, block] = abs(fit / size)
            all_fits, all_sizes = all_fits + float(fit), all_sizes + float(size)
        mean = level[channel] = np.float32(all_fits / all_sizes)
        for block in range(blocks):
            own = max(moments[2, channel, block], _LEAST_LEVEL * abs(mean))
            for kind in range(2):
                moments[kind, channel, block] = (lines[kind, 0] / unit + lines[kind, 1] * own) / unit
            moments[2, channel, block] = (own * own + mean * mean) / 2
            for at in range(count):
                target[channel, block, at] -= mean * flat[channel, block, at]
    return unit


@kernel
def _restore(image: Array, level: Array, unit: float, least: float) -> None:
    """Undo `_centre` in [channel, pixel], and raise what lies below `least`."""
    for channel in range(len(image)):
        row, mean = image[channel], level[channel % len(level)]
        for at in range(len(row)):
            value = (row[at] + mean) * np.float32(unit)
            row[at] = np.float32(least) if value < np.float32(least) else value

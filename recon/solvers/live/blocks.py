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
        self._sizes = np.vecdot(self._flat, self._flat)
        self._dark, lit = (self._variances(level) for level in (0.0, 1 / self._norm))
        self._slope = (lit - self._dark) * self._norm

    def _variances(self, level: float) -> Array:
        """[2, 1, 1]: of a reading and of a pixel, in a flat scene."""
        own = np.mean(self.noise.variance(self._flat * np.float64(self._norm * level))) / self._norm**2
        shared = self.noise.pixel_variance(np.full(self._operator.shape, level))
        return np.array([own, 0 if shared is None else shared.mean()])[:, None, None]

    def __call__(self, frame: Frame) -> Array:
        """[channel, y, x]"""
        missing = None if frame.valid is None or frame.valid.all() else ~frame.valid
        signal, flat, sizes = self.noise.signal(frame.readings), self._flat, self._sizes
        if missing is not None:
            signal, flat = np.where(missing, 0, signal), flat * ~missing
            sizes = np.vecdot(flat, flat)
        rms = math.sqrt(np.vdot(signal, signal) / signal.size) or 1.0
        target, unit = np.multiply(signal, 1 / rms, dtype=np.float32, order="C"), rms / self._norm
        sides = self.noise.bounds(frame.readings)
        is_saturated = sides.any()

        fits, sizes = np.vecdot(target, flat), sizes + 1e-3
        level = fits.sum(axis=1, keepdims=True) / sizes.sum(axis=1, keepdims=True)
        levels = np.maximum(np.abs(fits / sizes), _LEAST_LEVEL * np.abs(level))
        noise = np.asarray((self._dark / unit + self._slope * levels) / unit, np.float32)
        error = (levels**2 + level**2) / 2

        first, later = self._first, self._later
        image = np.full(self._operator.shape, level[..., None], np.float32)
        first.apply(first.components(target - level[..., None] * flat), missing, noise, error, 1.0, image)
        shortcut = later.misfits if missing is None and not is_saturated else None
        components = later.components(target)
        for steered, relaxation in zip(self._recipe.filters, self._recipe.relaxations, strict=True):
            image = steered(image, error.reshape(-1, *self._grid.counts), self._grid.block)
            if shortcut:
                misfit = shortcut.add(self._exposed(image), components.copy())
            else:
                misfit = target - self._operator.forward(image)
                misfit *= sides * misfit >= 0  # a saturated reading is only a bound
                misfit = later.components(misfit if missing is None else misfit * ~missing)
            later.apply(misfit, missing, noise, error, relaxation, image)
        _rescale(image.reshape(-1), unit, 0.0 if self.noise.is_light else -np.inf)
        return image

    def _exposed(self, image: Array) -> Array:
        return self._operator.apply(image) if isinstance(self._operator, PixelGains) else image


@kernel
def _rescale(values: Array, factor: float, least: float) -> None:
    for at in range(len(values)):
        value = values[at] * np.float32(factor)
        values[at] = np.float32(least) if value < np.float32(least) else value

"""The operator of a camera that takes dot products of patterns with blocks of pixels."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recon.measurement.basics import Array, InputError, Linear, dimensions, in_threads, slices
from recon.measurement.basics.errors import check_number
from recon.measurement.operators.base import Operator, Shape
from recon.measurement.operators.grid import Grid
from recon.measurement.operators.patterns import RandomPatterns
from recon.measurement.operators.shared_step import SharedStep

_LEAST_JOBS = 4
_LEAST_JOB_VALUES = 2**18  # of the patterns; a smaller job takes longer to hand over than to do
_MOST_JOB_VALUES = 2**22
_LEAST_KEPT = 1e-5  # of a block's largest eigenvalue, so that single precision can't make the preconditioner indefinite
_MOST_DIRECT = 128  # measurements of a block; the closed-form step's cost is cubic in them
_MOST_SHARED = 1024  # likewise where blocks share their patterns, and that cost is paid once


@dataclass(frozen=True, eq=False)
class BlockOperator(Operator):
    """y[channel, block] = gain patterns[channel, block] @ pixels[channel, block]

    Attributes:
        patterns: [channel, block, measurement, pixel], uint8 or float32. A first or second axis of length 1 is shared.
        block: Height and width of a block. One pattern may cover the whole image.
        stride: Pixels between blocks, down and across.
    """

    shape: Shape
    patterns: Array | RandomPatterns
    block: tuple[int, ...]
    stride: tuple[int, ...]
    gain: float = 1.0

    kind = "blocks"
    stored_fields = {"shape": "shape", "patterns": "patterns", "block": "block", "stride": "stride", "gain": "gain"}
    reading_axes = ("channel", "block", "measurement")

    def _check(self) -> None:
        check_number("an operator's gain", self.gain, least=1e-300)
        is_flat = len(self.block) == len(self.stride) == 2
        if not is_flat or min(self.stride) < 1 or np.greater(self.stride, self.block).any():
            raise InputError(f"a stride of {dimensions(self.stride)} doesn't fit blocks of {dimensions(self.block)}")
        shape = self.patterns.shape
        wanted = (self.shape.channels, self.grid.size, self.grid.pixels)
        if len(shape) != 4 or shape[0] not in (1, wanted[0]) or shape[1] not in (1, wanted[1]) or shape[3] != wanted[2]:
            raise InputError(
                f"the patterns are {dimensions(shape)}, but should be channel x block x measurement x pixel: "
                "({} or 1) x ({} or 1) x any x {}".format(*wanted)
            )
        if isinstance(self.patterns, RandomPatterns):
            low, high = 0.0, 2.0**self.patterns.bits - 1
        else:
            dtype = np.uint8 if self.patterns.dtype in (np.uint8, bool) else np.float32
            self._derive(patterns=np.ascontiguousarray(self.patterns, dtype))
            low, high = (self.patterns.min(), self.patterns.max()) if self.patterns.size else (np.nan, np.nan)
        if not np.isfinite([low, high]).all():
            raise InputError("the patterns are empty, or hold NaN or infinity")
        one_each = self.shared and self.grid.cover == 1 and shape[2] == self.grid.pixels
        is_complete = one_each and np.count_nonzero(self.levels(0, slice(None))) == self.grid.pixels
        self._derive(signed=bool(low < 0), peak=self.gain * (float(high) or 1), is_complete=is_complete)

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.shape.space, tuple(self.block), tuple(self.stride))

    @property
    def reading_shape(self) -> tuple[int, ...]:
        return self.shape.channels, self.grid.size, self.patterns.shape[2]

    @property
    def shared(self) -> bool:
        """Whether one set of patterns serves every block."""
        return self.patterns.shape[1] == 1

    def levels(self, channel: int, blocks: slice) -> Array:
        """The patterns of a run of blocks without the gain, [block or 1, measurement, pixel]."""
        channel = channel % self.patterns.shape[0]
        blocks = slice(None) if self.shared else blocks
        if isinstance(self.patterns, RandomPatterns):
            return self.patterns.blocks(channel, blocks)
        return self.patterns[channel, blocks]

    def run(self, kernel: Callable[..., Any], *arrays: Array) -> None:
        """Call `kernel(levels, *parts)` on runs of blocks, in threads. Each array is [channel, block, ...]."""

        def work(job: tuple[int, slice]) -> None:
            kernel(self.levels(*job), *(array[job] for array in arrays))

        channels, blocks, measurements = self.reading_shape
        values = measurements * self.grid.pixels
        step = max(1, min(max(-(-blocks // _LEAST_JOBS), _LEAST_JOB_VALUES // values), _MOST_JOB_VALUES // values))
        jobs = list(itertools.product(range(channels), slices(blocks, step)))
        list(in_threads(work, jobs))

    def project(self, blocks: Array) -> Array:
        """Pixels [channel, block, pixel] to readings [channel, block, measurement]."""
        if self._is_one_product:
            return self.gain * (blocks @ self._matrices.swapaxes(1, 2))
        from recon.measurement.operators.block_kernels import project, project_in_lanes

        readings = np.empty(self.reading_shape, blocks.dtype)
        self.run(project_in_lanes if self._fits_lanes(blocks) else project, np.ascontiguousarray(blocks), readings)
        readings *= self.gain
        return readings

    def backproject(self, readings: Array) -> Array:
        """The adjoint of `project`."""
        if self._is_one_product:
            return (self.gain * readings) @ self._matrices
        from recon.measurement.operators.block_kernels import backproject, backproject_in_lanes

        blocks = np.empty((*self.reading_shape[:2], self.grid.pixels), readings.dtype)
        kernel = backproject_in_lanes if self._fits_lanes(readings) else backproject
        self.run(kernel, np.ascontiguousarray(self.gain * readings), blocks)
        return blocks

    def forward(self, image: Array) -> Array:
        if image.ndim == len(self.shape):
            return self.project(self.grid.cut(image))
        channels, count, length = self.reading_shape
        blocks = self.grid.cut(image.reshape(-1, *self.shape.space)).reshape(-1, channels, count, self.grid.pixels)
        return self._in_one_product(blocks, length, transposed=True).reshape(*image.shape[:-3], *self.reading_shape)

    def adjoint(self, readings: Array) -> Array:
        if readings.ndim == len(self.reading_shape):
            return self.grid.paste(self.backproject(readings))
        blocks = self._in_one_product(readings.reshape(-1, *self.reading_shape), self.grid.pixels, transposed=False)
        return self.grid.paste(blocks.reshape(-1, *blocks.shape[2:])).reshape(*readings.shape[:-3], *self.shape)

    def _in_one_product(self, batch: Array, length: int, transposed: bool) -> Array:
        """Each block's patterns meet all of a batch, [image, channel, block, value], in one matrix product."""
        result = np.empty((*batch.shape[:3], length), batch.dtype)

        def multiply(levels: Array, values: Array, out: Array) -> None:
            matrices = levels.swapaxes(1, 2) if transposed else levels
            np.matmul(values, matrices.astype(batch.dtype) * self.gain, out=out)

        self.run(multiply, np.moveaxis(batch, 0, 2), np.moveaxis(result, 0, 2))
        return result

    def data_step(self, misfit: Array, row_scales: Array, column_scales: Array) -> Array | None:
        measurements = self.reading_shape[2]
        is_shared = self._is_one_product and measurements <= _MOST_SHARED
        if self.grid.cover > 1 or misfit.dtype != np.float32 or not (is_shared or measurements <= _MOST_DIRECT):
            return None
        blocks = self.grid.cut(np.broadcast_to(column_scales, self.shape))
        rows = np.broadcast_to(row_scales, misfit.shape) * self.gain
        if is_shared and (change := self._shared_step(misfit, rows, blocks)) is not None:
            return self.grid.paste(change)
        if measurements > _MOST_DIRECT:
            return None
        from recon.measurement.operators.block_kernels import solve_blocks

        self.run(solve_blocks, rows, misfit, blocks)
        return self.grid.paste(blocks)

    def preconditioner(self, weights: Array, diagonal: Array) -> Linear | None:
        """Patterns that are never negative resemble their mean, which gives each block one large eigenvalue. This lowers it to the others'."""
        if self.signed or self.grid.cover > 1:
            return None
        weights = np.asarray(weights, diagonal.dtype)
        sums = self.grid.cut(self.adjoint(weights))
        diagonals = self.grid.cut(diagonal)
        spread = sums * diagonals
        sizes = np.sum(spread * sums, axis=2, dtype=float)
        largest = sizes / (np.sum(weights, axis=2, dtype=float) + 1e-300)
        trace = np.sum(weights * self.row_energy(), axis=2, dtype=float) * diagonals.mean(axis=2)
        others = np.maximum(trace - largest, 0) / np.clip(np.count_nonzero(weights, axis=2), 1, self.grid.pixels)
        shares = (1 - np.clip((1 + others) / (1 + largest), _LEAST_KEPT, 1)) / (sizes + 1e-300)

        def apply(residual: Array) -> Array:
            amounts = shares * np.sum(spread * self.grid.cut(residual), axis=2, dtype=float)
            return diagonal * residual - self.grid.paste(spread * amounts[..., None].astype(spread.dtype))

        return apply

    def propagate(self, variance: Array) -> Array:
        def multiply(levels: Array, pixels: Array, out: Array) -> None:
            np.matmul(np.square(levels, dtype=float), pixels[..., None], out=out[..., None])

        self.run(multiply, self.grid.cut(variance), readings := np.empty(self.reading_shape))
        return self.gain**2 * readings

    def scaled(self, factor: float) -> BlockOperator:
        return replace(self, gain=self.gain * factor)

    def with_channels(self, channels: int) -> BlockOperator | None:
        return replace(self, shape=self.shape.with_channels(channels)) if self.patterns.shape[0] == 1 else None

    def first(self, count: int) -> BlockOperator:
        levels = self.patterns.levels if isinstance(self.patterns, RandomPatterns) else self.patterns
        return replace(self, patterns=levels[:, :, :count])

    def describe(self, readings: float) -> dict[str, Any]:
        facts = super().describe(readings) | {"block": list(self.block), "stride": list(self.stride)}
        return facts | {"measurements_per_block": self.reading_shape[2], "shared_patterns": self.shared}

    def row_energy(self) -> Array:
        return self._row_energy

    def footprint(self, values: Array) -> Array:
        totals = np.broadcast_to(values, self.reading_shape).sum(axis=2, keepdims=True)
        return np.broadcast_to(self.grid.paste(totals / self.grid.pixels), self.shape)

    def _fits_lanes(self, values: Array) -> bool:
        return values.dtype == np.float32 and self.grid.pixels >= 8

    @property
    def _is_one_product(self) -> bool:
        """Many blocks through one matrix is a job for BLAS. Otherwise memory is the limit, and bytes beat floats."""
        return self.shared and self.grid.size > 1

    @cached_property
    def _matrices(self) -> Array:
        channels = range(self.patterns.shape[0])
        return np.stack([self.levels(channel, slice(None))[0] for channel in channels], dtype=np.float32)

    @cached_property
    def _shared_step(self) -> SharedStep:
        return SharedStep.of(self._matrices)

    @cached_property
    def _row_energy(self) -> Array:
        from recon.measurement.operators.block_kernels import row_energy

        channels, blocks, measurements = self.reading_shape
        energy = np.empty((channels, 1 if self.shared else blocks, measurements), np.float32)
        if self.shared:
            for channel in range(channels):
                row_energy(self.levels(channel, slice(None)), energy[channel])
        else:
            self.run(row_energy, energy)
        return energy * np.float64(self.gain**2)

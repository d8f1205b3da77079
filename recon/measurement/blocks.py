"""The operator of a camera that takes dot products of patterns with blocks of pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recon.measurement.errors import InputError, dimensions
from recon.measurement.grid import Grid
from recon.measurement.operators import Array, Operator, check_gain
from recon.measurement.patterns import RandomPatterns

_LEAST_JOBS = 4
_LEAST_JOB_VALUES = 2**18  # of the patterns; a smaller job takes longer to hand over than to do
_MOST_JOB_VALUES = 2**22
MOSAICS = ("rggb", "bggr", "grbg", "gbrg")


def mosaic_mask(name: str, shape: tuple[int, ...]) -> Array:
    """[3, y, x], true for the colour that each pixel passes. The name lists a 2 x 2 cell row by row."""
    cell = np.array(["rgb".index(letter) for letter in name]).reshape(2, 2)
    return np.asarray(cell[np.ix_(np.arange(shape[1]) % 2, np.arange(shape[2]) % 2)] == np.arange(3)[:, None, None])


@dataclass(frozen=True, eq=False)
class BlockOperator(Operator):
    """y[channel, block] = gain patterns[channel, block] @ pixels[channel, block]

    Attributes:
        patterns: [channel, block, measurement, pixel], uint8 or float32. A first or second axis of length 1 is shared.
        block: Height and width of a block. One pattern may cover the whole image.
        stride: Pixels between blocks, down and across.
        mosaic: A Bayer filter, such as "rggb". Each pixel then passes one of three channels, and readings have one.
    """

    patterns: Array | RandomPatterns
    block: tuple[int, ...]
    stride: tuple[int, ...]
    gain: float = 1.0
    mosaic: str | None = None

    kind = "blocks"
    reading_axes = ("channel", "block", "measurement")

    def _check(self) -> None:
        check_gain(self.gain)
        if {len(self.block), len(self.stride)} != {2} or not all(
            0 < stride <= block for stride, block in zip(self.stride, self.block, strict=True)
        ):
            raise InputError(f"a stride of {dimensions(self.stride)} doesn't fit blocks of {dimensions(self.block)}")
        if self.mosaic is not None and (self.mosaic not in MOSAICS or self.shape[0] != 3):
            raise InputError(f"a mosaic is one of {', '.join(MOSAICS)}, over 3 channels")
        shape, wanted = (
            self.patterns.shape,
            (self.reading_shape[0] if len(self.patterns.shape) == 4 else 1, self.grid.size, self.grid.pixels),
        )
        if len(shape) != 4 or shape[0] not in (1, wanted[0]) or shape[1] not in (1, wanted[1]) or shape[3] != wanted[2]:
            raise InputError(
                f"the patterns are {dimensions(shape)}, but should be channel x block x measurement x pixel: "
                "({} or 1) x ({} or 1) x any x {}".format(*wanted)
            )
        if isinstance(self.patterns, np.ndarray):
            patterns = np.ascontiguousarray(
                self.patterns, np.uint8 if self.patterns.dtype in (np.uint8, bool) else np.float32
            )
            if not patterns.size or not np.isfinite([patterns.min(), patterns.max()]).all():
                raise InputError("the patterns are empty, or hold NaN or infinity")
            object.__setattr__(self, "patterns", patterns)

    @cached_property
    def grid(self) -> Grid:
        return Grid(tuple(self.shape[1:]), tuple(self.block), tuple(self.stride))

    @property
    def reading_shape(self) -> tuple[int, ...]:
        return 1 if self.mosaic else self.shape[0], self.grid.size, self.patterns.shape[2]

    @property
    def shared(self) -> bool:
        """Whether one set of patterns serves every block."""
        return self.patterns.shape[1] == 1

    @cached_property
    def signed(self) -> bool:
        """Whether any pattern is negative somewhere, which no single exposure can be."""
        return isinstance(self.patterns, np.ndarray) and bool(self.patterns.min() < 0)

    def levels(self, channel: int, blocks: slice) -> Array:
        """The patterns of a run of blocks without the gain, [block or 1, measurement, pixel]."""
        channel, blocks = channel % self.patterns.shape[0], slice(None) if self.shared else blocks
        if isinstance(self.patterns, RandomPatterns):
            return self.patterns.blocks(channel, blocks)
        return self.patterns[channel, blocks]

    def run(self, kernel: Callable[..., Any], *arrays: Array) -> None:
        """Call `kernel(levels, *parts)` on runs of blocks, in threads. Each array is [channel, block, ...]."""
        from recon.measurement.compiled import in_threads

        def work(job: tuple[int, slice]) -> None:
            kernel(self.levels(*job), *(array[job] for array in arrays))

        channels, blocks, measurements = self.reading_shape
        values = measurements * self.grid.pixels
        step = max(1, min(max(-(-blocks // _LEAST_JOBS), _LEAST_JOB_VALUES // values), _MOST_JOB_VALUES // values))
        jobs = [
            (channel, slice(start, start + step)) for channel in range(channels) for start in range(0, blocks, step)
        ]
        list(in_threads(work, jobs))

    def project(self, blocks: Array) -> Array:
        """Pixels [channel, block, pixel] to readings [channel, block, measurement]."""
        if self._is_one_product:
            return self.gain * (blocks @ self._matrices.swapaxes(1, 2))
        from recon.measurement.block_kernels import project, project_in_lanes

        readings = np.empty(self.reading_shape, blocks.dtype)
        self.run(project_in_lanes if self._fits_lanes(blocks) else project, np.ascontiguousarray(blocks), readings)
        readings *= self.gain
        return readings

    def backproject(self, readings: Array) -> Array:
        """The adjoint of `project`."""
        if self._is_one_product:
            return (self.gain * readings) @ self._matrices
        from recon.measurement.block_kernels import backproject, backproject_in_lanes

        blocks = np.empty((*self.reading_shape[:2], self.grid.pixels), readings.dtype)
        self.run(
            backproject_in_lanes if self._fits_lanes(readings) else backproject,
            np.ascontiguousarray(self.gain * readings),
            blocks,
        )
        return blocks

    def forward(self, image: Array) -> Array:
        return self.project(self.grid.cut((image * self.filters).sum(axis=0, keepdims=True) if self.mosaic else image))

    def forward_many(self, images: Array) -> Array:
        """Of [image, channel, y, x], without a mosaic. Each block's patterns meet all images in one matrix product."""
        count, channels = images.shape[:2]
        blocks = self.grid.cut(images.reshape(-1, *images.shape[2:])).reshape(count, channels, self.grid.size, -1)
        readings = np.empty((count, *self.reading_shape), images.dtype)

        def multiply(levels: Array, pixels: Array, out: Array) -> None:
            np.matmul(pixels, levels.swapaxes(1, 2).astype(images.dtype) * self.gain, out=out)

        self.run(multiply, np.moveaxis(blocks, 0, 2), np.moveaxis(readings, 0, 2))
        return readings

    def adjoint(self, readings: Array) -> Array:
        planes = self.grid.paste(self.backproject(readings))
        return planes * self.filters if self.mosaic else planes

    @cached_property
    def filters(self) -> Array:
        return mosaic_mask(str(self.mosaic), self.shape)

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
        return np.stack([self.levels(channel, slice(None))[0] for channel in range(self.patterns.shape[0])]).astype(
            np.float32
        )

    @cached_property
    def _row_energy(self) -> Array:
        from recon.measurement.block_kernels import row_energy

        channels, blocks, measurements = self.reading_shape
        energy = np.empty((channels, 1 if self.shared else blocks, measurements), np.float32)
        if self.shared:
            for channel in range(channels):
                row_energy(self.levels(channel, slice(None)), energy[channel])
        else:
            self.run(row_energy, energy)
        return energy * np.float64(self.gain**2)

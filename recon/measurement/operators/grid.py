"""Cutting images into blocks or patches, and putting them back."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from recon.measurement.basics.threads import for_bands


@dataclass(frozen=True)
class Grid:
    """Blocks every `stride` pixels, in row-major order. The last ones overhang the image if they must, and see 0."""

    shape: tuple[int, ...]
    block: tuple[int, ...]
    stride: tuple[int, ...]

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """Blocks down and across."""
        sides = zip(self.shape, self.block, self.stride, strict=True)
        return tuple(max(0, math.ceil((side - block) / stride)) + 1 for side, block, stride in sides)

    @cached_property
    def size(self) -> int:
        return math.prod(self.counts)

    @cached_property
    def pixels(self) -> int:
        """Pixels in one block."""
        return math.prod(self.block)

    @cached_property
    def cover(self) -> int:
        """The most blocks that cover one pixel."""
        sides = zip(self.block, self.stride, self.counts, strict=True)
        return math.prod(min(math.ceil(block / stride), count) for block, stride, count in sides)

    @cached_property
    def _padded(self) -> tuple[int, ...]:
        sides = zip(self.block, self.stride, self.counts, strict=True)
        return tuple((count - 1) * stride + block for block, stride, count in sides)

    def cut(self, image: NDArray[Any]) -> NDArray[Any]:
        """[channel, y, x] to a new array [channel, block, pixel]."""
        if self._padded != self.shape:
            image = np.pad(image, [(0, 0), *((0, more) for more in np.subtract(self._padded, self.shape))])
        if self.stride == self.block:
            (rows, columns), (height, width) = self.counts, self.block
            return _swapped(image.reshape(-1, height, columns, width)).reshape(len(image), rows * columns, -1)
        windows = sliding_window_view(image, self.block, axis=(1, 2))[:, :: self.stride[0], :: self.stride[1]]
        return windows.copy().reshape(len(image), self.size, self.pixels)

    def paste(self, blocks: NDArray[Any]) -> NDArray[Any]:
        """The adjoint of `cut`: overlapping blocks add up. A last axis of length 1 stands for every pixel."""
        (rows, columns), (down, across) = self.counts, self.stride
        if blocks.shape[1:] != (self.size, self.pixels):
            blocks = np.broadcast_to(blocks, (len(blocks), self.size, self.pixels))
        blocks = blocks.reshape(-1, rows, columns, *self.block)
        if self.stride == self.block:
            image = _swapped(blocks.reshape(-1, columns, *self.block)).reshape(-1, *self._padded)
        else:
            image = np.zeros((len(blocks), *self._padded), blocks.dtype)
            for y, x in np.ndindex(*self.block):
                image[:, y : y + rows * down : down, x : x + columns * across : across] += blocks[..., y, x]
        return image[:, : self.shape[0], : self.shape[1]]

    def average(self, blocks: NDArray[Any]) -> NDArray[Any]:
        """The image in which each pixel is the mean of the blocks that cover it."""
        return self.paste(blocks) / self.paste(np.ones((1, 1, 1), np.float32))


def _swapped(array: NDArray[Any]) -> NDArray[Any]:
    """A copy with the middle two of four axes swapped. Each run along the last is moved as one item, which is faster."""
    runs = np.ascontiguousarray(array).view(f"V{array.itemsize * array.shape[3]}")
    result = np.empty_like(runs.swapaxes(1, 2), order="C")
    for_bands(lambda band: np.copyto(result[band], runs[band].swapaxes(1, 2)), len(runs), array.size)
    return result.view(array.dtype)

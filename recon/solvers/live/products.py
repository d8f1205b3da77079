"""Each block of one array, times a matrix, gives the same block of another."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import helper, kernel
from recon.measurement.compiled.simd import LANES, load, splat, spread, store
from recon.measurement.operators.grid import Grid

_NOTHING = np.empty((1, 0, 0), np.float32)


def rows_of(blocks: int, length: int) -> Grid:
    """The grid of an array [channel, block, length], such as readings."""
    return Grid((blocks, length), (1, length), (1, length))


@dataclass(frozen=True)
class Product:
    """`matrices` is [channel or 1, block or 1, source's pixel, target's pixel]. The grids' blocks don't overlap."""

    matrices: Array
    source: Grid
    target: Grid

    @cached_property
    def is_in_place(self) -> bool:
        """Whether one matrix serves all blocks, and they can be read and written where they lie. That saves a third."""
        is_whole = not any(np.remainder(grid.shape, grid.block).any() for grid in (self.source, self.target))
        return is_whole and self.matrices.shape[1] == 1 and self.target.block[1] % LANES == 0

    def __call__(self, source: Array, plus: Array | None = None, out: Array | None = None) -> Array:
        """All are float32 and contiguous. `source` may have one channel for all, and `out` may be `plus` itself."""
        if out is None:
            out = np.empty((max(len(source), len(self.matrices)), *self.target.shape), np.float32)
        if self.is_in_place:
            _multiply(source, *self._plan, _NOTHING if plus is None else plus, out)
            return out
        rows, matrices = self.source.cut(source), self.matrices
        product = self.target.paste(rows @ matrices[:, 0] if matrices.shape[1] == 1 else np.vecmat(rows, matrices))
        return np.asarray(np.add(product, 0 if plus is None else plus, out=out))

    @cached_property
    def _plan(self) -> tuple[Array, ...]:
        """What `_multiply` takes. The last block and the last vector are repeated to fill a tile, and so stored twice."""
        ours, theirs = (
            grid.cut(np.arange(np.prod(grid.shape)).reshape(1, *grid.shape))[0] for grid in (self.source, self.target)
        )
        starts = _in_groups(np.stack([ours[:, 0], theirs[:, 0]], axis=1), 6)
        columns = _in_groups(np.arange(self.target.pixels).reshape(-1, LANES), 2)
        panels = np.ascontiguousarray(self.matrices[:, 0][..., columns].swapaxes(1, 2))
        return starts, ours[0].copy(), panels, theirs[0, columns[..., 0]]


def _in_groups(rows: Array, count: int) -> Array:
    return np.pad(rows, [(0, -len(rows) % count), (0, 0)], "edge").reshape(-1, count, rows.shape[1])


@helper
def _tile(
    source: Array, starts: Array, offsets: Array, panel: Array, places: Array, plus: Array, target: Array
) -> None:
    """Six blocks by two vectors, which fills the registers."""
    a, b, c, d, e, f = starts[0, 1], starts[1, 1], starts[2, 1], starts[3, 1], starts[4, 1], starts[5, 1]
    low, high = places[0], places[1]
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = e0 = e1 = f0 = f1 = splat(0)
    if plus.size:
        a0, a1, b0, b1 = load(plus, a + low), load(plus, a + high), load(plus, b + low), load(plus, b + high)
        c0, c1, d0, d1 = load(plus, c + low), load(plus, c + high), load(plus, d + low), load(plus, d + high)
        e0, e1, f0, f1 = load(plus, e + low), load(plus, e + high), load(plus, f + low), load(plus, f + high)
    for row in range(len(offsets)):
        left, right, at = load(panel, 16 * row), load(panel, 16 * row + 8), offsets[row]
        value = spread(source, starts[0, 0] + at)
        a0, a1 = a0 + value * left, a1 + value * right
        value = spread(source, starts[1, 0] + at)
        b0, b1 = b0 + value * left, b1 + value * right
        value = spread(source, starts[2, 0] + at)
        c0, c1 = c0 + value * left, c1 + value * right
        value = spread(source, starts[3, 0] + at)
        d0, d1 = d0 + value * left, d1 + value * right
        value = spread(source, starts[4, 0] + at)
        e0, e1 = e0 + value * left, e1 + value * right
        value = spread(source, starts[5, 0] + at)
        f0, f1 = f0 + value * left, f1 + value * right
    for start, first, second in ((a, a0, a1), (b, b0, b1), (c, c0, c1), (d, d0, d1), (e, e0, e1), (f, f0, f1)):
        store(target, start + low, first)
        store(target, start + high, second)


@kernel
def _multiply(
    source: Array, starts: Array, offsets: Array, panels: Array, places: Array, plus: Array, target: Array
) -> None:
    """`starts` is [tile, block, source or target]. Within a block, `offsets` are the source's and `places` the target's."""
    for channel in range(len(target)):
        ours, own, theirs = source[channel % len(source)], panels[channel % len(panels)], target[channel]
        added = plus[channel % len(plus)]
        for tile in range(len(starts)):
            for panel in range(len(own)):
                _tile(ours, starts[tile], offsets, own[panel], places[panel], added, theirs)

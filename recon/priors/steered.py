"""A filter that smooths along edges and sharpens across them, in about a hundred operations a pixel.

The slopes around a pixel give how busy its place is, and the direction a of its edge. The filter there is a sum of six
fixed ones, weighted by 1, by that busyness, and by the cosines and sines of 2a and 4a (Freeman and Adelson, 1991).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import helper, kernel
from recon.measurement.compiled.simd import load, splat, spread, store

Profile = tuple[float, float, float]  # a neighbour's weight at 1, 2 and 3 pixels away

# A quarter of the neighbours, [y, x]. Turning them by right angles gives the others.
_NEIGHBOURS = np.array([(0, 1), (1, 1), (0, 2), (1, 2), (2, 1), (2, 2), (0, 3), (1, 3), (3, 1)])
_REACH = 3
_PAIRS, _COLUMNS = 3, 5  # slopes are pooled over this many pairs of rows, and columns. Each pair shares its filters
_MARGIN = 8  # beside each padded row: one vector


@dataclass(frozen=True)
class Steered:
    """The six filters, by their radial profiles.

    Attributes:
        flat: Applies everywhere. `busy` is added as the slopes outgrow the image's error.
        twofold: With `fourfold`, the parts that turn with the edge.
        threshold: The squared slope at which a place is half busy, over the image's mean squared error.
    """

    flat: Profile
    busy: Profile
    twofold: Profile
    fourfold: Profile
    threshold: float

    def __call__(self, image: Array, error: float) -> Array:
        """Of [channel, y, x], each channel alone."""
        channels, height, width = image.shape
        out = np.empty((channels, height + height % 2, -(-width // 8) * 8), np.float32)
        threshold = 2 * _PAIRS * _COLUMNS * self.threshold * error + 1e-15
        _filter(np.ascontiguousarray(image), self._taps, threshold, out)
        return out[:, :height, :width]

    @cached_property
    def _taps(self) -> Array:
        """[neighbour, filter]"""
        y, x = _NEIGHBOURS.T
        profiles = self.flat, self.busy, self.twofold, self.fourfold
        flat, busy, twofold, fourfold = (np.interp(np.hypot(y, x), (1, 2, 3), each) for each in profiles)
        turn = np.exp(2j * np.arctan2(y, x))
        twofold, fourfold = twofold * turn, fourfold * turn**2
        return np.stack([flat, busy, twofold.real, twofold.imag, fourfold.real, fourfold.imag], 1, dtype=np.float32)


@helper
def _pad(plane: Array, padded: Array) -> None:
    """Repeat the edges."""
    height, width = plane.shape
    for y in range(len(padded)):
        source, row = plane[min(max(y - _REACH, 0), height - 1)], padded[y]
        for x in range(_MARGIN):
            row[x] = source[0]
        for x in range(np.uint64(width)):
            row[x + np.uint64(_MARGIN)] = source[x]
        for x in range(_MARGIN + width, len(row)):
            row[x] = source[width - 1]


@helper
def _pool_slopes(padded: Array, y: int, recent: Array, pooled: Array) -> None:
    """Put the products of slopes in rows y and y + 1 among the `recent` pairs', [pair, 3, x], and add those up."""
    stride = padded.shape[1]
    for x in range(_MARGIN // 2, stride - _MARGIN, 8):
        horizontal = vertical = mixed = splat(0)
        for row in range(2):
            at = (y + row) * stride + x
            across = load(padded, at + 1) - load(padded, at - 1)
            down = load(padded, at + stride) - load(padded, at - stride)
            horizontal, vertical, mixed = horizontal + across * across, vertical + down * down, mixed + across * down
        to = y // 2 % _PAIRS * 3 * stride + x
        store(recent, to, horizontal + vertical)
        store(recent, to + stride, horizontal - vertical)
        store(recent, to + 2 * stride, mixed + mixed)
    for at in range(0, 3 * stride, 8):
        summed = load(recent, at)
        for pair in range(1, _PAIRS):
            summed = summed + load(recent, pair * 3 * stride + at)
        store(pooled, at, summed)


@helper
def _filter_rows(padded: Array, y: int, pooled: Array, taps: Array, threshold: float, out: Array) -> None:
    """Rows y and y + 1 of `out`."""
    stride, width = padded.shape[1], out.shape[1]
    for x in range(0, width, 8):
        energy = cosine = sine = splat(0)
        for column in range(_COLUMNS):
            at = x + _MARGIN - _COLUMNS // 2 + column
            energy, cosine = energy + load(pooled, at), cosine + load(pooled, at + stride)
            sine = sine + load(pooled, at + 2 * stride)
        scale = splat(1) / (energy + splat(threshold))
        busy, cos2, sin2 = energy * scale, cosine * scale, sine * scale
        cos4, sin4 = cos2 * cos2 - sin2 * sin2, (sin2 + sin2) * cos2
        top = (y + _REACH) * stride + _MARGIN + x
        low = top + stride
        upper = lower = given = splat(0)
        for index in range(len(_NEIGHBOURS)):
            down, across, tap = _NEIGHBOURS[index, 0], _NEIGHBOURS[index, 1], 6 * index
            even = spread(taps, tap) + spread(taps, tap + 1) * busy
            even = even + spread(taps, tap + 4) * cos4 + spread(taps, tap + 5) * sin4
            odd = spread(taps, tap + 2) * cos2 + spread(taps, tap + 3) * sin2
            given = given + even
            step, weight = down * stride + across, even + odd
            upper = upper + weight * (load(padded, top + step) + load(padded, top - step))
            lower = lower + weight * (load(padded, low + step) + load(padded, low - step))
            step, weight = across * stride - down, even - odd
            upper = upper + weight * (load(padded, top + step) + load(padded, top - step))
            lower = lower + weight * (load(padded, low + step) + load(padded, low - step))
        kept = splat(1) - splat(4) * given
        store(out, y * width + x, upper + kept * load(padded, top))
        store(out, (y + 1) * width + x, lower + kept * load(padded, low))


@kernel
def _filter(image: Array, taps: Array, threshold: float, out: Array) -> None:
    stride = out.shape[2] + 2 * _MARGIN
    padded = np.empty((out.shape[1] + 2 * _REACH, stride), np.float32)
    recent, pooled = np.empty((_PAIRS, 3, stride), np.float32), np.empty((3, stride), np.float32)
    recent.fill(0)
    for channel in range(len(image)):
        _pad(image[channel], padded)
        for newest in range(1, len(padded) - 1, 2):
            _pool_slopes(padded, newest, recent, pooled)
            y = newest - (_PAIRS - 1) - _REACH
            if y >= 0:
                _filter_rows(padded, y, pooled, taps, threshold, out[channel])

"""A filter that smooths along edges and sharpens across them, in about a hundred operations a pixel.

The slopes around a pixel give how busy its place is, the direction a of its edge, and how well they agree on that. The
filter there is a sum of seven fixed ones. They are weighted by 1, by the busyness, by the agreement, and by the cosines
and sines of 2a and 4a (Freeman and Adelson, 1991). A step of total variation is added, which flattens the ground
beside an edge.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import helper, kernel
from recon.measurement.compiled.simd import larger, load, smaller, splat, store

# A quarter of the neighbours, [y, x]; turning them by right angles gives the others. Then each one's place in a profile.
_NEIGHBOURS = np.array([(0, 1), (1, 1), (0, 2), (1, 2), (2, 1), (2, 2), (0, 3)])
_RINGS = [0, 1, 2, 3, 3, 4, 4]
_REACH = 3
_ROWS = 4  # share their filters, which takes half the time and costs 0.04 dB. Slopes are pooled over twice as many
_COLUMNS = 5  # over which slopes are pooled
_MARGIN = 8  # beside each padded row: one vector
_FILTERS = 7

Profile = tuple[float, ...]  # the weights of neighbours about 1, 1.4, 2, 2.2 and 3 pixels away


@dataclass(frozen=True)
class Steered:
    """The filters, by their radial profiles.

    Attributes:
        flat: Applies everywhere. `busy` is added as the slopes outgrow the image's error, and `coherent` as they agree.
        twofold: With `fourfold`, the parts that turn with the edge.
        own_error: A place is half busy where its mean squared slope is this times its block's mean squared error, plus
            `mean_error` times the image's.
        pull: The weight of the differences from the four nearest neighbours, each cut off at `limit` times that slope.
    """

    flat: Profile
    busy: Profile
    coherent: Profile
    twofold: Profile
    fourfold: Profile
    own_error: float
    mean_error: float
    limit: float
    pull: float

    def __call__(self, image: Array, error: Array, block: tuple[int, ...]) -> Array:
        """Of [channel, y, x], each channel alone. `error` is [channel or 1, block's row, block's column]."""
        channels, height, width = image.shape
        out = np.empty((channels, height + -height % _ROWS, width + -width % 8), np.float32)
        limits = self.own_error, self.mean_error, self.limit, self.pull
        _filter(image, self._taps, error, limits, *block, out)
        return np.ascontiguousarray(out[:, :height, :width])

    @cached_property
    def _taps(self) -> Array:
        """[neighbour, filter, lane]"""
        profiles = np.array([self.flat, self.busy, self.coherent, self.twofold, self.fourfold])[:, _RINGS]
        turn = np.exp(2j * np.arctan2(*_NEIGHBOURS.T))
        twofold, fourfold = profiles[3] * turn, profiles[4] * turn**2
        taps = [*profiles[:3], fourfold.real, fourfold.imag, twofold.real, twofold.imag]
        return np.stack(taps, 1, dtype=np.float32)[..., None].repeat(8, axis=2)


@helper
def _pad(plane: Array, padded: Array) -> None:
    """Repeat the edges."""
    height, width = plane.shape
    for y in range(len(padded)):
        source, row = plane[min(max(y - _REACH, 0), height - 1)], padded[y]
        store(row, 0, splat(source[0]))
        for at in range(len(row) - 2 * _MARGIN, len(row), 8):
            store(row, at, splat(source[width - 1]))
        for x in range(np.uint64(width)):
            row[x + np.uint64(_MARGIN)] = source[x]


@helper
def _pool_slopes(padded: Array, y: int, last: Array, pooled: Array) -> None:
    """Sum the products of slopes down a group of rows. `pooled` gets those and the `last` group's, each [3, x]."""
    stride = padded.shape[1]
    for x in range(_MARGIN // 2, stride - _MARGIN, 8):
        horizontal = vertical = mixed = splat(0)
        for row in range(_ROWS):
            at = (y + row) * stride + x
            across = load(padded, at + 1) - load(padded, at - 1)
            down = load(padded, at + stride) - load(padded, at - stride)
            horizontal, vertical, mixed = horizontal + across * across, vertical + down * down, mixed + across * down
        for part, value in enumerate((horizontal + vertical, horizontal - vertical, mixed + mixed)):
            at = part * stride + x
            store(pooled, at, value + load(last, at))
            store(last, at, value)


@helper
def _weights(taps: Array, neighbour: int, place: Any) -> Any:
    """That of a neighbour, and that of the one a right angle on."""
    busy, coherent, cos4, sin4, cos2, sin2 = place
    at = 8 * _FILTERS * neighbour
    even = load(taps, at) + load(taps, at + 8) * busy + load(taps, at + 16) * coherent
    even = even + load(taps, at + 24) * cos4 + load(taps, at + 32) * sin4
    odd = load(taps, at + 40) * cos2 + load(taps, at + 48) * sin2
    return even + odd, even - odd


@helper
def _add_column(padded: Array, at: int, stride: int, weights: Any, sums: Any) -> Any:
    """For four pixels from `at` downwards, add the column of neighbours about each. They share most of their loads."""
    first, second, third, fourth = sums
    at -= len(weights) // 2 * stride
    b, c, d = load(padded, at), load(padded, at + stride), load(padded, at + 2 * stride)
    for row in range(len(weights)):
        a, b, c, d = b, c, d, load(padded, at + (row + 3) * stride)
        weight = weights[row]
        first, second, third, fourth = first + weight * a, second + weight * b, third + weight * c, fourth + weight * d
    return first, second, third, fourth


@helper
def _sum_of_nearest(padded: Array, at: int, stride: int, limit: Any) -> Any:
    """Each of the four is first brought within `limit` of the pixel."""
    low, high = load(padded, at) - limit, load(padded, at) + limit
    west, east = larger(low, load(padded, at - 1)), larger(low, load(padded, at + 1))
    north, south = larger(low, load(padded, at - stride)), larger(low, load(padded, at + stride))
    return (smaller(high, west) + smaller(high, east)) + (smaller(high, north) + smaller(high, south))


@helper
def _filter_rows(padded: Array, y: int, pooled: Array, taps: Array, thresholds: Array, pull: float, out: Array) -> None:
    """A group of rows of `out`, from row y on. `thresholds` is [2, x]: of the squared slope, and of a difference."""
    stride, width = padded.shape[1], out.shape[1]
    for x in range(0, width, 8):
        energy = cosine = sine = splat(0)
        for column in range(_COLUMNS):
            at = x + _MARGIN - _COLUMNS // 2 + column
            energy, cosine = energy + load(pooled, at), cosine + load(pooled, at + stride)
            sine = sine + load(pooled, at + 2 * stride)
        scale = splat(1) / (energy + splat(2 * _ROWS * _COLUMNS) * load(thresholds, x))
        busy, cos2, sin2 = energy * scale, cosine * scale, sine * scale
        coherent, cos4, sin4 = cos2 * cos2 + sin2 * sin2, cos2 * cos2 - sin2 * sin2, (sin2 + sin2) * cos2
        place = busy, coherent, cos4, sin4, cos2, sin2
        at = (y + _REACH) * stride + _MARGIN + x
        left = right = splat(0), splat(0), splat(0), splat(0)
        # A weight is named for a neighbour's steps north, south or east. The opposite neighbour has the same.
        e, s = _weights(taps, 0, place)
        se, ne = _weights(taps, 1, place)
        see, nne = _weights(taps, 3, place)
        sse, nee = _weights(taps, 4, place)
        given = e + s + (se + ne) + (see + nne) + (sse + nee)
        right = _add_column(padded, at + 1, stride, (nne, ne, e, se, sse), right)
        left = _add_column(padded, at - 1, stride, (sse, se, e, ne, nne), left)
        ee, ss = _weights(taps, 2, place)
        ssee, nnee = _weights(taps, 5, place)
        right = _add_column(padded, at + 2, stride, (nnee, nee, ee, see, ssee), right)
        left = _add_column(padded, at - 2, stride, (ssee, see, ee, nee, nnee), left)
        eee, sss = _weights(taps, 6, place)
        right = _add_column(padded, at + 3, stride, (eee,), right)
        left = _add_column(padded, at - 3, stride, (eee,), left)
        kept = splat(1 - 4 * pull) - splat(2) * (given + (ee + ss) + (ssee + nnee) + (eee + sss))
        left = _add_column(padded, at, stride, (sss, ss, s, kept, s, ss, sss), left)
        limit = load(thresholds, thresholds.shape[1] + x)
        for row in range(_ROWS):
            near = _sum_of_nearest(padded, at + row * stride, stride, limit)
            store(out, (y + row) * width + x, left[row] + right[row] + splat(pull) * near)


@kernel
def _filter(
    image: Array, taps: Array, errors: Array, limits: Any, block_height: int, block_width: int, out: Array
) -> None:
    own_error, mean_error, limit, pull = limits
    least = 1e-17
    for error in errors.flat:
        least += mean_error / errors.size * error
    stride = out.shape[2] + 2 * _MARGIN
    padded = np.empty((out.shape[1] + 2 * _REACH, stride), np.float32)
    last, pooled = np.empty((3, stride), np.float32), np.empty((3, stride), np.float32)
    row = np.empty((2, stride + block_width), np.float32)
    last.fill(0)
    row.fill(1)
    for channel in range(len(image)):
        _pad(image[channel], padded)
        _pool_slopes(padded, _REACH - _ROWS // 2, last, pooled)
        for y in range(0, out.shape[1], _ROWS):
            own = errors[channel % len(errors), y // block_height]
            for block in range(len(own)):
                threshold = np.float32(own_error * own[block] + least)
                for x in range(block * block_width, (block + 1) * block_width, 8):
                    store(row, x, splat(threshold))
                    store(row, row.shape[1] + x, splat(np.float32(limit) * np.sqrt(threshold)))
            _pool_slopes(padded, y + _REACH + _ROWS // 2, last, pooled)
            _filter_rows(padded, y, pooled, taps, row, np.float32(pull), out[channel])

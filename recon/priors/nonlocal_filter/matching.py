"""Finding each reference patch's nearest neighbours."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from recon.measurement.compiled import helper, kernel
from recon.measurement.compiled.simd import below, load, ones_where_below, splat, spread, store, total

PATCH = 8  # one row of a patch fills one vector
REACH = 16  # the search spans twice this, which is four vectors across
_REACH_IN_TIME = 4  # rows searched above and below in other frames; more finds faster motion
_SPAN = 2 * REACH
_SPARE = 16  # candidates beyond those wanted, which are sorted and dropped
_INFINITE_BITS = 0x7F800000

Floats = NDArray[np.float32]
Corners = NDArray[np.int32]


@helper
def _search_row(guide: Floats, reference: int, first: int, stride: int, distances: Floats, to: int) -> None:
    """Compare 32 patches side by side with the reference."""
    width, plane = guide.shape[3], guide[0].size
    a = b = c = d = splat(0)
    for channel in range(len(guide)):
        for half in range(0, 2 * PATCH, stride):  # a row's even pixels, or its odd ones
            row = half // 2
            for column in range(0, PATCH, 2):
                offset = channel * plane + row * width + column + (row + half) % 2
                pixel = spread(guide, reference + offset)
                at = first + offset
                gap_a, gap_b = load(guide, at) - pixel, load(guide, at + 8) - pixel
                gap_c, gap_d = load(guide, at + 16) - pixel, load(guide, at + 24) - pixel
                a, b, c, d = a + gap_a * gap_a, b + gap_b * gap_b, c + gap_c * gap_c, d + gap_d * gap_d
    store(distances, to, a)
    store(distances, to + 8, b)
    store(distances, to + 16, c)
    store(distances, to + 24, d)


@helper
def _count_below(values: Floats, length: int, limit: np.float32) -> int:
    """Among the first `length`, a multiple of 16."""
    even = odd = splat(0)
    for at in range(0, length, 16):
        even = even + ones_where_below(load(values, at), splat(limit))
        odd = odd + ones_where_below(load(values, at + 8), splat(limit))
    return int(total(even + odd))


@helper
def _limits(distances: Floats, length: int, wanted: int) -> tuple[np.float32, np.float32]:
    """Fewer than `wanted` lie below the first. Enough lie below the second, and few more unless they tie.

    It bisects the numbers' bits, which are in the same order as the numbers.
    """
    low, high = 0, _INFINITE_BITS
    while high - low > 1:
        middle = (low + high) >> 1
        count = _count_below(distances, length, np.int32(middle).view(np.float32))
        low, high = (middle, high) if count < wanted else (low, middle)
        if wanted <= count <= wanted + _SPARE:
            return np.int32(high).view(np.float32), np.int32(high).view(np.float32)
    return np.int32(low).view(np.float32), np.int32(high).view(np.float32)


@helper
def _keep_nearest(distances: Floats, starts: Corners, rows: int, near: Floats, places: Corners, found: Corners) -> None:
    """Sort the nearest into `found`. Of equals, the one that was searched first wins."""
    count = 0
    surely, maybe = _limits(distances, _SPAN * rows, len(found))
    for limit in (surely, maybe):
        for row in range(rows * (count < len(found))):
            nearer = 0
            for part in range(0, _SPAN, 8):
                nearer |= below(load(distances, _SPAN * row + part), splat(limit)) << part
            while nearer and count < len(found) + _SPARE:
                lane = trailing_zeros(nearer)
                nearer &= nearer - 1
                near[count], places[count] = distances[_SPAN * row + lane], starts[row] + lane
                distances[_SPAN * row + lane] = np.inf
                count += 1
    for at in range(count, len(near)):
        near[at] = np.inf
    for at in range(count):
        rank = _count_below(near, len(near), near[at])
        while rank < len(found) and found[rank] >= 0:
            rank += 1
        if rank < len(found):
            found[rank] = places[at]


@kernel
def match(guide: Floats, references: Corners, groups: Corners, frames_around: int, stride: int) -> None:
    """Fill `groups`, [reference, member], with each reference and then its neighbours, nearest first.

    Args:
        guide: [channel, frame, y, x], at least 40 wide.
        references: Patches' top left corners, as indices into one flattened channel; `groups` likewise.
        stride: 1 compares all pixels, and 2 a checkerboard of them.
    """
    _, frames, height, width = guide.shape
    starts = np.empty((2 * REACH + 1) * (2 * frames_around + 1), np.int32)
    distances = np.empty(_SPAN * len(starts), np.float32)
    near, places = np.empty(groups.shape[1] + _SPARE, np.float32), np.empty(groups.shape[1] + _SPARE, np.int32)
    for index in range(len(references)):
        reference, found = references[index], groups[index]
        frame, y, x = reference // (height * width), reference // width % height, reference % width
        left = max(0, min(x - REACH, width - PATCH + 1 - _SPAN))
        rows = 0
        for step in range(2 * REACH + 1):  # outwards
            row = y + ((step + 1) // 2 if step & 1 else -step // 2)
            around = frames_around if step <= 2 * _REACH_IN_TIME else 0
            if 0 <= row <= height - PATCH:
                for other in range(max(0, frame - around), min(frames, frame + around + 1)):
                    starts[rows] = (other * height + row) * width + left
                    _search_row(guide, reference, starts[rows], stride, distances, _SPAN * rows)
                    if 0 <= reference - starts[rows] < _SPAN:
                        distances[_SPAN * rows + reference - starts[rows]] = -1
                    rows += 1
        for rank in range(len(found)):
            found[rank] = -1
        _keep_nearest(distances, starts, rows, near, places, found)
        for rank in range(len(found)):  # any that NaN has left empty
            found[rank] = reference if found[rank] < 0 else found[rank]

"""Finding each reference patch's nearest neighbours."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from recon.measurement.compiled import helper, kernel
from recon.measurement.compiled.simd import below, load, splat, spread, store

PATCH = 8  # one row of a patch fills one vector
REACH = 16  # the search spans twice this, which is four vectors across
_REACH_IN_TIME = 4  # rows searched above and below in other frames; more finds faster motion

Floats = NDArray[np.float32]
Corners = NDArray[np.int32]


@helper
def _search_row(guide: Floats, reference: int, first: int, found: Corners, distances: Floats, lanes: Floats) -> None:
    """Compare 32 patches side by side with the reference, and insert the near ones into the sorted lists."""
    width, plane = guide.shape[3], guide[0].size
    a = b = c = d = splat(0)
    for channel in range(len(guide)):
        for row in range(PATCH):
            for column in range(PATCH):
                offset = channel * plane + row * width + column
                pixel = spread(guide, reference + offset)
                at = first + offset
                gap_a, gap_b = load(guide, at) - pixel, load(guide, at + 8) - pixel
                gap_c, gap_d = load(guide, at + 16) - pixel, load(guide, at + 24) - pixel
                a, b, c, d = a + gap_a * gap_a, b + gap_b * gap_b, c + gap_c * gap_c, d + gap_d * gap_d
    last = len(found) - 1
    worst = spread(distances, last)
    nearer = below(a, worst) | below(b, worst) << 8 | below(c, worst) << 16 | below(d, worst) << 24
    store(lanes, 0, a)
    store(lanes, 8, b)
    store(lanes, 16, c)
    store(lanes, 24, d)
    while nearer:
        lane = trailing_zeros(nearer)
        nearer &= nearer - 1
        distance = lanes[lane]
        if distance < distances[last] and first + lane != reference:
            rank, one = np.uint64(last), np.uint64(1)  # unsigned indices need no check for wrap-around
            while distances[rank - one] > distance:
                distances[rank], found[rank] = distances[rank - one], found[rank - one]
                rank -= one
            distances[rank], found[rank] = distance, first + lane


@kernel
def match(guide: Floats, references: Corners, groups: Corners, frames_around: int) -> None:
    """Fill `groups`, [reference, member], with each reference and then its neighbours, nearest first.

    Args:
        guide: [channel, frame, y, x], at least 40 wide.
        references: Patches' top left corners, as indices into one flattened channel; `groups` likewise.
    """
    _, frames, height, width = guide.shape
    distances, lanes = np.empty(groups.shape[1], np.float32), np.empty(2 * REACH, np.float32)
    for index in range(len(references)):
        reference, found = references[index], groups[index]
        frame, y, x = reference // (height * width), reference // width % height, reference % width
        for rank in range(len(found)):
            distances[rank], found[rank] = np.inf, reference
        distances[0] = -1
        left = max(0, min(x - REACH, width - PATCH + 1 - 2 * REACH))
        for step in range(2 * REACH + 1):  # outwards, so that most late candidates fail at the first comparison
            row = y + ((step + 1) // 2 if step & 1 else -step // 2)
            around = frames_around if step <= 2 * _REACH_IN_TIME else 0
            if 0 <= row <= height - PATCH:
                for other in range(max(0, frame - around), min(frames, frame + around + 1)):
                    _search_row(guide, reference, (other * height + row) * width + left, found, distances, lanes)

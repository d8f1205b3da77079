"""Halving a stack, [channel, frame, y, x], and doubling it again. The grid of cells starts `lead` pixels before it."""

import numpy as np

from recon.measurement.compiled import kernel
from recon.priors.nonlocal_filter.matching import Floats


def halved(stack: Floats, lead: tuple[int, int]) -> Floats:
    """Means of 2 x 2 cells, with the edges mirrored."""
    height, width = stack.shape[2:]
    out = np.empty((*stack.shape[:2], (height + lead[0] + 1) // 2, (width + lead[1] + 1) // 2), np.float32)
    _halve(np.require(_planes(stack), np.float32, ["C", "W"]), *lead, _planes(out))
    return out


def add_doubled(half: Floats, lead: tuple[int, int], stack: Floats) -> None:
    """Add the bilinear interpolation of a halved stack to a contiguous one."""
    _add_doubled(_planes(half), *lead, _planes(stack))


def _planes(stack: Floats) -> Floats:
    return stack.reshape(-1, *stack.shape[2:])


@kernel
def _halve(planes: Floats, above: int, before: int, out: Floats) -> None:
    _, height, width = planes.shape
    row = np.empty(width + 2, np.float32)
    for plane in range(len(planes)):
        for y in range(out.shape[1]):
            top, bottom = abs(2 * y - above), height - 1 - abs(height - 2 - 2 * y + above)
            for x in range(width):
                row[x + 1] = planes[plane, top, x] + planes[plane, bottom, x]
            row[0], row[width + 1] = row[2], row[width - 1]
            cells = row[1 - before :]
            for x in range(out.shape[2]):
                out[plane, y, x] = (cells[2 * x] + cells[2 * x + 1]) * np.float32(0.25)


@kernel
def _add_doubled(half: Floats, above: int, before: int, planes: Floats) -> None:
    _, height, width = half.shape
    row, wide = np.empty(width + 2, np.float32), np.empty(2 * width, np.float32)
    shown = wide[before:]
    for plane in range(len(planes)):
        for y in range(planes.shape[1]):
            near = (y + above) // 2
            far = min(max(near + 2 * ((y + above) % 2) - 1, 0), height - 1)
            for x in range(width):
                row[x + 1] = np.float32(3 / 16) * half[plane, near, x] + np.float32(1 / 16) * half[plane, far, x]
            row[0], row[width + 1] = row[1], row[width]
            for x in range(width):
                wide[2 * x] = np.float32(3) * row[x + 1] + row[x]
                wide[2 * x + 1] = np.float32(3) * row[x + 1] + row[x + 2]
            for x in range(planes.shape[2]):
                planes[plane, y, x] += shown[x]

"""Moving groups of patches, [channel, member, 64], out of a stack and back, in each group's own basis of channels.

Within a group the channels vary along few directions, such as one surface's colour, and mostly not those of the whole
image. Only these components are filtered.
"""

import numpy as np

from recon.measurement.compiled import helper, kernel
from recon.measurement.compiled.simd import load, splat, spread, store, total
from recon.priors.nonlocal_filter.matching import PATCH, Corners, Floats

AREA = PATCH * PATCH
_WINDOW = np.outer(np.kaiser(PATCH, 2), np.kaiser(PATCH, 2)).astype(np.float32)  # hides the patches' edges
_JACOBI_SWEEPS = 3  # leave the basis exactly orthonormal, and the covariance nearly diagonal


@helper
def gather(stack: Floats, corners: Corners, group: Floats, means: Floats) -> None:
    """From [channel, frame, y, x]. With several channels, each one's mean moves to `means`."""
    width, plane, members = stack.shape[3], stack[0].size, group.shape[1]
    for channel in range(len(stack)):
        level = splat(0)
        start = channel * members * AREA
        for member in range(members):
            at, to = channel * plane + corners[member], start + member * AREA
            for row in range(PATCH):
                values = load(stack, at + row * width)
                store(group, to + row * PATCH, values)
                level = level + values
        means[channel] = total(level) / (members * AREA) if len(stack) > 1 else 0
        for to in range(start, start + members * AREA * (len(stack) > 1), 8):
            store(group, to, load(group, to) - spread(means, channel))


@helper
def scatter(group: Floats, means: Floats, corners: Corners, weight: float, sums: Floats, weights: Floats) -> None:
    width, plane, members = sums.shape[3], sums[0].size, group.shape[1]
    for channel in range(len(sums)):
        for member in range(members):
            for row in range(PATCH):
                at = corners[member] + row * width
                share = splat(weight) * load(_WINDOW, row * PATCH)
                values = load(group, (channel * members + member) * AREA + row * PATCH) + spread(means, channel)
                store(sums, at + channel * plane, load(sums, at + channel * plane) + share * values)
                if channel == 0:
                    store(weights, at, load(weights, at) + share)


@helper
def mix(matrix: Floats, down: int, across: int, source: Floats, sources: int, target: Floats, targets: int) -> None:
    """target[i] = sum over j of matrix[i down + j across] source[j], for a flattened matrix."""
    size = source[0].size
    for at in range(0, size, 32):
        for row in range(targets):
            a = b = c = d = splat(0)
            for column in range(sources):
                factor = spread(matrix, row * down + column * across)
                of = column * size + at
                a, b = a + factor * load(source, of), b + factor * load(source, of + 8)
                c, d = c + factor * load(source, of + 16), d + factor * load(source, of + 24)
            store(target, row * size + at, a)
            store(target, row * size + at + 8, b)
            store(target, row * size + at + 16, c)
            store(target, row * size + at + 24, d)


@helper
def group_variance(variance: Floats, corners: Corners) -> np.float32:
    """The mean of a flattened map at the members' corners."""
    summed = np.float32(0)
    for corner in corners:
        summed += variance[corner]
    return summed / np.float32(len(corners))


@helper
def _diagonalise(covariance: Floats, basis: Floats) -> None:
    """Jacobi rotations. The rows of `basis` become the eigenvectors."""
    size = len(basis)
    for p in range(size):
        for q in range(size):
            basis[p, q] = p == q
    for _ in range(_JACOBI_SWEEPS):
        for p in range(size):
            for q in range(p + 1, size):
                off, gap = covariance[p, q], covariance[p, p] - covariance[q, q]
                if off * off <= np.float32(1e-3) * covariance[p, p] * covariance[q, q] + np.float32(1e-30):
                    continue
                root = np.sqrt(gap * gap + np.float32(4) * off * off)
                tangent = np.float32(2) * off / (gap + (root if gap >= 0 else -root))
                cosine = np.float32(1) / np.sqrt(np.float32(1) + tangent * tangent)
                sine = tangent * cosine
                for k in range(size):
                    first, second = basis[p, k], basis[q, k]
                    basis[p, k] = cosine * first + sine * second
                    basis[q, k] = cosine * second - sine * first
                    if k != p and k != q:
                        first, second = covariance[p, k], covariance[q, k]
                        covariance[p, k] = covariance[k, p] = cosine * first + sine * second
                        covariance[q, k] = covariance[k, q] = cosine * second - sine * first
                covariance[p, p] += tangent * off
                covariance[q, q] -= tangent * off
                covariance[p, q] = covariance[q, p] = 0


@kernel
def local_bases(stack: Floats, groups: Corners, floor: Floats, bases: Floats, ranks: Corners) -> None:
    """For each group, the principal components of its channels as rows, and how many have a variance above `floor`."""
    channels, members = len(stack), groups.shape[1]
    group, means = np.empty((channels, members, AREA), np.float32), np.empty(channels, np.float32)
    covariance = np.empty((channels, channels), np.float32)
    basis = np.empty((channels, channels), np.float32)
    size = members * AREA
    for index in range(len(groups)):
        gather(stack, groups[index], group, means)
        for p in range(channels):
            for q in range(p + 1):
                a = b = c = d = splat(0)
                for at in range(0, size, 32):
                    i, j = p * size + at, q * size + at
                    a, b = a + load(group, i) * load(group, j), b + load(group, i + 8) * load(group, j + 8)
                    c, d = c + load(group, i + 16) * load(group, j + 16), d + load(group, i + 24) * load(group, j + 24)
                covariance[p, q] = covariance[q, p] = total((a + b) + (c + d)) / size
        _diagonalise(covariance, basis)
        rank = 0
        least = group_variance(floor, groups[index])
        for p in range(channels):
            if covariance[p, p] > least:
                for q in range(channels):
                    bases[index, rank, q] = basis[p, q]
                rank += 1
        ranks[index] = rank

"""Two ways to take the noise out of a group of similar patches, [member, 64], and the kernels that apply them."""

import numpy as np

from recon.measurement.compiled import helper, kernel
from recon.measurement.compiled.algebra import invert, multiply, multiply_symmetric, transpose
from recon.measurement.compiled.simd import load, splat, spread, store, total, transpose_tile
from recon.priors.nonlocal_filter.groups import AREA, gather, group_variance, mix, scatter
from recon.priors.nonlocal_filter.matching import PATCH, Corners, Floats
from recon.priors.transforms import dct_matrix

_DCT = dct_matrix(PATCH).astype(np.float32)
_INVERSE_DCT = np.ascontiguousarray(_DCT.T)
_WORST_CONDITION = 1e5  # what a float32 inverse can bear
Groups = tuple[Corners, Floats, Corners]  # each group's corners, with its basis and rank as `local_bases` leaves them
Totals = tuple[Floats, Floats]  # the weighted sums of patches, and their weights
WIENER_MEMBERS = 16  # more cost time and gain nothing


@helper
def _noise_projector(centred: Floats, cutoff: float, transposed: Floats, work: Floats) -> None:
    """Leave in work[0] the matrix that picks out the group's weak singular vectors, without finding them.

    With G = X X^T, W = (I + G / cutoff)^-1 has eigenvalues near 0 for strong components and near 1 for weak ones.
    Two rounds of 3 W^2 - 2 W^3 sharpen that into a smooth step at `cutoff`.
    """
    projector, square, cube = work[0], work[1], work[2]
    size = len(projector)
    transpose(centred, transposed)
    multiply_symmetric(centred, transposed, projector)
    trace = np.float32(0)
    for member in range(size):
        trace += projector[member, member]
    scale = splat(1 / max(cutoff, float(trace) / _WORST_CONDITION))
    for at in range(0, size * size, 8):
        store(projector, at, load(projector, at) * scale)
    for member in range(size):
        projector[member, member] += 1
    invert(projector, square)
    for _ in range(2):
        multiply_symmetric(projector, projector, square)
        multiply_symmetric(square, projector, cube)
        for at in range(0, size * size, 8):
            store(projector, at, splat(3) * load(square, at) - splat(2) * load(cube, at))


@helper
def _shrink_rank(
    group: Floats, cutoff: float, plain: float, centred: Floats, noise: Floats, turned: Floats, work: Floats
) -> None:
    """A group whose mean square about its mean patch is below `plain` becomes that patch."""
    squares = splat(0)
    for column in range(0, AREA, 8):
        mean = splat(0)
        for at in range(column, group.size, AREA):
            mean = mean + load(group, at)
        mean = mean * splat(1 / len(group))
        for at in range(column, group.size, 2 * AREA):
            first, second = load(group, at) - mean, load(group, at + AREA) - mean
            store(centred, at, first)
            store(centred, at + AREA, second)
            squares = squares + (first * first + second * second)
    if total(squares) < plain * group.size:
        noise = centred
    else:
        _noise_projector(centred, cutoff, turned, work)
        multiply(work[0], centred, noise)
    for at in range(0, group.size, 8):
        store(group, at, load(group, at) - load(noise, at))


@kernel
def low_rank(stack: Floats, groups: Groups, variance: Floats, plain: float, totals: Totals) -> None:
    """Shrink each group's singular values, and add the patches into `totals`.

    The cut-off is the largest singular value that noise of this variance would give.
    `variance` is that of the patch at each corner, flattened.
    """
    places, bases, ranks = groups
    channels, members = len(stack), places.shape[1]
    group, means = np.empty((channels, members, AREA), np.float32), np.empty(channels, np.float32)
    components = group if channels == 1 else np.empty((channels, members, AREA), np.float32)
    centred, noise = np.empty((members, AREA), np.float32), np.empty((members, AREA), np.float32)
    transposed, work = np.empty((AREA, members), np.float32), np.empty((3, members, members), np.float32)
    edge = (PATCH + np.sqrt(members)) ** 2
    for index in range(len(places)):
        corners = places[index]
        rank = np.int64(ranks[index])
        gather(stack, corners, group, means)
        if channels > 1:
            mix(bases[index], channels, np.int64(1), group, channels, components, rank)
        own = group_variance(variance, corners)
        for component in range(rank):
            _shrink_rank(components[component], edge * own, plain * own, centred, noise, transposed, work)
        if channels > 1:
            mix(bases[index], np.int64(1), channels, components, rank, group, channels)
        scatter(group, means, corners, np.float64(1), totals[0], totals[1])


@helper
def _mix_rows(group: Floats, basis: Floats) -> None:
    """patch = basis @ patch, for each patch"""
    for at in range(0, group.size, AREA):
        a, b, c, d = load(group, at), load(group, at + 8), load(group, at + 16), load(group, at + 24)
        e, f, g, h = load(group, at + 32), load(group, at + 40), load(group, at + 48), load(group, at + 56)
        for row in range(0, AREA, 8):
            upper = spread(basis, row) * a + spread(basis, row + 1) * b + spread(basis, row + 2) * c
            upper = upper + spread(basis, row + 3) * d
            lower = spread(basis, row + 4) * e + spread(basis, row + 5) * f + spread(basis, row + 6) * g
            lower = lower + spread(basis, row + 7) * h
            store(group, at + row, upper + lower)


@helper
def _across_four(group: Floats, span: int) -> None:
    """Two levels of a Walsh-Hadamard transform, among values that lie `span` apart."""
    for start in range(0, group.size, 4 * span):
        for at in range(start, start + span, 8):
            a, b = load(group, at), load(group, at + span)
            c, d = load(group, at + 2 * span), load(group, at + 3 * span)
            a, b, c, d = splat(0.5) * (a + b), splat(0.5) * (a - b), splat(0.5) * (c + d), splat(0.5) * (c - d)
            store(group, at, a + c)
            store(group, at + span, b + d)
            store(group, at + 2 * span, a - c)
            store(group, at + 3 * span, b - d)


@helper
def _transform(group: Floats, basis: Floats) -> None:
    """`basis` along both sides of each patch, and an orthonormal Walsh-Hadamard transform across its 16 patches."""
    _mix_rows(group, basis)
    for at in range(0, group.size, AREA):
        transpose_tile(group, at, PATCH, group, at, PATCH)
    _mix_rows(group, basis)
    for span in (AREA, 4 * AREA):
        _across_four(group, span)


@helper
def _shrink_coefficients(group: Floats, guess: Floats, variance: float) -> None:
    _transform(group, _DCT)
    _transform(guess, _DCT)
    mean = group[0, 0]
    for at in range(0, group.size, 8):
        power = load(guess, at) * load(guess, at)
        store(group, at, load(group, at) * power / (power + splat(variance)))
    group[0, 0] = mean
    _transform(group, _INVERSE_DCT)


@kernel
def wiener(stack: Floats, pilot: Floats, groups: Groups, variance: Floats, weight: float, totals: Totals) -> None:
    """Scale each coefficient of a group's fixed 3-D transform by p^2 / (p^2 + variance), p being the pilot's."""
    places, bases, ranks = groups
    channels = len(stack)
    buffers, means = np.empty((4, channels, WIENER_MEMBERS, AREA), np.float32), np.empty(channels, np.float32)
    group, guess = buffers[0], buffers[1]
    components, guessed = buffers[2 * (channels > 1)], buffers[1 + 2 * (channels > 1)]
    for index in range(len(places)):
        corners = places[index]
        rank = np.int64(ranks[index])
        gather(pilot, corners, guess, means)
        gather(stack, corners, group, means)
        if channels > 1:
            mix(bases[index], channels, np.int64(1), group, channels, components, rank)
            mix(bases[index], channels, np.int64(1), guess, channels, guessed, rank)
        for component in range(rank):
            _shrink_coefficients(components[component], guessed[component], group_variance(variance, corners))
        if channels > 1:
            mix(bases[index], np.int64(1), channels, components, rank, group, channels)
        scatter(group, means, corners, weight, totals[0], totals[1])

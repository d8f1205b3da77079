"""Fitting one decay curve after another. Bases are [angle, T2, echo], on a grid of refocusing angles."""

import math

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import helper, kernel

_RIDGE = 1e-11  # keeps the factorisation positive when neighbouring T2s are both in use
_SIGNIFICANT = 9.0  # an F statistic that noise reaches in about one voxel of 300
_GOLDEN = 0.381966
_CLOSE = 0.1  # to the wanted rise in misfit, as a logarithm, at which the search for the weight stops


@helper
def _correlate(basis: Array, signal: Array, out: Array) -> None:
    for row in range(len(basis)):
        total = 0.0
        for echo in range(len(signal)):
            total += basis[row, echo] * signal[echo]
        out[row] = total


@helper
def _nnls(gram: Array, target: Array, weight: float, x: Array, used: Array, work: Array) -> float:
    """Lawson and Hanson's method for min |A x - y|^2 + weight |x|^2 with x >= 0, from the x that it is given.

    It takes A^T A and A^T y for |y| = 1, and returns |A x - y|^2. `work` holds a Cholesky factor and three more rows.
    """
    size, count, factored = len(x), 0, 0
    forward, trial, slope = work[size], work[size + 1], work[size + 2]
    for column in range(size):
        if x[column] > 0:
            used[count] = column
            count += 1
    for _ in range(6 * size):
        for row in range(factored, count):  # the diagonal is stored inverted
            for other in range(row + 1):
                total = gram[used[row], used[other]]
                for inner in range(other):
                    total -= work[row, inner] * work[other, inner]
                if other < row:
                    work[row, other] = total * work[other, other]
                else:
                    work[row, row] = 1 / math.sqrt(max(total + weight, 0.0) + _RIDGE)
            total = target[used[row]]
            for inner in range(row):
                total -= work[row, inner] * forward[inner]
            forward[row] = total * work[row, row]
        factored, step, blocking = count, 1.0, -1
        for row in range(count - 1, -1, -1):
            total = forward[row]
            for inner in range(row + 1, count):
                total -= work[inner, row] * trial[inner]
            trial[row] = total * work[row, row]
            if trial[row] <= 0:
                reach = x[used[row]] / (x[used[row]] - trial[row] + 1e-300)
                if reach <= step:
                    step, blocking = reach, row
        for row in range(count):
            x[used[row]] += step * (trial[row] - x[used[row]])
        if blocking >= 0:
            x[used[blocking]] = 0
            for row in range(blocking, count - 1):
                used[row] = used[row + 1]
            count, factored = count - 1, blocking
            if step == 0 and blocking == count:  # rounding refused the column that just came in
                break
            continue
        for column in range(size):
            slope[column] = target[column]
        for row in range(count):
            for column in range(size):
                slope[column] -= x[used[row]] * gram[used[row], column]
        best, steepest = -1, 1e-10
        for column in range(size):
            if slope[column] > steepest and x[column] == 0:
                best, steepest = column, slope[column]
        if best < 0:
            break
        used[count] = best
        count += 1
    misfit = 1.0
    for row in range(count):
        misfit -= x[used[row]] * (target[used[row]] + weight * x[used[row]])
    return max(misfit, 1e-14)


@helper
def _next_angle(search: Array, tried: int, misfit: float) -> int:
    """Golden-section search on a grid. `search` holds the bracket's ends, the best index and its misfit. -1 when done."""
    if misfit < search[3]:
        if search[2] >= 0:
            search[0 if tried > search[2] else 1] = search[2]
        search[2], search[3] = tried, misfit
    else:
        search[1 if tried > search[2] else 0] = tried
    below, above = search[2] - search[0], search[1] - search[2]
    if max(below, above) <= 1:
        return -1
    return int(search[2] + max(1.0, np.rint(_GOLDEN * max(below, above))) * (1 if above > below else -1))


@helper
def _begin(search: Array, angles: int) -> int:
    search[0], search[1], search[2], search[3] = -1, angles, -1, np.inf
    return int((1 - _GOLDEN) * angles)


@helper
def _best_angle(signal: Array, bases: Array, grams: Array, x: Array, rows: Array, used: Array, work: Array) -> int:
    """Leaves that angle's spectrum in `x`, A^T y in `rows[0]`, and the misfit in `rows[2, 3]`."""
    target, best, search = rows[0], rows[1], rows[2]
    angle = _begin(search, len(bases))
    while angle >= 0:
        _correlate(bases[angle], signal, target)
        misfit = _nnls(grams[angle], target, 0.0, x, used, work)
        if misfit < search[3]:
            for column in range(len(x)):
                best[column] = x[column]
        angle = _next_angle(search, angle, misfit)
    for column in range(len(x)):
        x[column] = best[column]
    _correlate(bases[int(search[2])], signal, target)
    return int(search[2])


@kernel
def fit_spectra(signals: Array, bases: Array, grams: Array, factor: float, spectra: Array, found: Array) -> None:
    """For signals of unit norm: the angle with the least misfit, then the weight that raises the misfit by `factor`.

    There are two sets of bases. The second is used only where it explains far more than noise would.
    `found` receives the angle's index, the misfit and the set.
    """
    size = bases.shape[2]
    freedom = signals.shape[1] - 6
    rows, used, work = np.empty((3, size)), np.empty(size, np.int64), np.empty((size + 3, size))
    target, other = rows[0], np.empty(size)
    for voxel in range(len(signals)):
        x = spectra[voxel]
        signal = signals[voxel]
        chosen = 0
        x.fill(0)
        angle = _best_angle(signal, bases[0], grams[0], x, rows, used, work)
        least = rows[2, 3]
        _correlate(bases[1, angle], signal, rows[1])
        for column in range(size):
            other[column] = x[column] if rows[1, column] == target[column] else 0
        signed = _nnls(grams[1, angle], rows[1], 0.0, other, used, work)
        if (least - signed) * freedom > _SIGNIFICANT * signed:
            x.fill(0)
            angle = _best_angle(signal, bases[1], grams[1], x, rows, used, work)
            least, chosen = rows[2, 3], 1
        energy, misfit = 0.0, least
        for column in range(len(x)):
            energy += x[column] ** 2
        if factor > 1 and energy > 0:
            # The rise in misfit goes nearly as a power of the weight, so secants on their logarithms converge at once.
            weight = math.log(5 * (factor - 1) * least / energy)
            slope = 1.0
            last_weight = last_error = 0.0
            for attempt in range(12):
                misfit = _nnls(grams[chosen, angle], target, math.exp(weight), x, used, work)
                error = math.log(max(misfit / least - 1, 1e-6) / (factor - 1))
                if abs(error) < _CLOSE:
                    break
                if attempt:
                    slope = min(max((error - last_error) / (weight - last_weight), 0.4), 2.5)
                last_weight, last_error = weight, error
                weight -= min(max(error / slope, -4.0), 4.0)
        found[voxel, 0], found[voxel, 1], found[voxel, 2] = angle, misfit, chosen


@kernel
def fit_single(signals: Array, bases: Array, positions: Array) -> None:
    """The best single train, among bases of unit norm: its T2 as a fractional index, by a parabola through the best three."""
    size = bases.shape[1]
    scores, search = np.empty(3), np.empty(4)
    for voxel in range(len(signals)):
        angle = _begin(search, len(bases))
        best = 1
        top = -np.inf
        for column in range(1, size - 1, 8):
            _correlate(bases[angle, column : column + 1], signals[voxel], scores)
            if scores[0] > top:
                best, top = column, scores[0]
        while angle >= 0:
            for _ in range(size):
                _correlate(bases[angle, best - 1 : best + 2], signals[voxel], scores)
                step = 1 if scores[2] > scores[0] else -1
                if scores[1] >= scores[1 + step] or not 0 < best + step < size - 1:
                    break
                best += step
            rise, bend = (scores[2] - scores[0]) / 2, 2 * scores[1] - scores[0] - scores[2]
            shift = min(max(rise / max(bend, 1e-300), -1.0), 1.0)
            misfit = -(scores[1] + shift * rise - shift * shift * bend / 2)
            if misfit < search[3]:
                positions[voxel] = best + shift
            angle = _next_angle(search, angle, misfit)

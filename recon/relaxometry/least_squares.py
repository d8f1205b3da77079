"""Non-negative least squares for one decay curve, from the products of its basis."""

import math

from recon.measurement.basics import Array
from recon.measurement.compiled import helper

_RIDGE = 1e-11  # keeps the factorisation positive when neighbouring T2s are both in use


@helper
def correlate(basis: Array, signal: Array, out: Array) -> None:
    for row in range(len(basis)):
        total = 0.0
        for echo in range(len(signal)):
            total += basis[row, echo] * signal[echo]
        out[row] = total


@helper
def nnls(gram: Array, target: Array, weight: float, x: Array, used: Array, work: Array) -> float:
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

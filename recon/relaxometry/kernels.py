"""Fitting one decay curve of unit norm after another. Bases are [angle, T2, echo], on a grid of refocusing angles."""

import math

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import helper, kernel
from recon.relaxometry.least_squares import correlate, nnls

_COARSE = 12  # grid steps between the angles that are tried first
_CLOSE = 0.1  # to the wanted rise in misfit, as a logarithm, at which the search for the weight stops


@kernel
def solve_at(signals: Array, angles: Array, bases: Array, grams: Array, weight: float, spectra: Array) -> Array:
    """Improve each spectrum, in place, at its own angle. Returns the squared misfits."""
    size = bases.shape[1]
    target, used, work = np.empty(size), np.empty(size, np.int64), np.empty((size + 3, size))
    misfits = np.empty(len(signals))
    for voxel in range(len(signals)):
        correlate(bases[angles[voxel]], signals[voxel], target)
        misfits[voxel] = nnls(grams[angles[voxel]], target, weight, spectra[voxel], used, work)
    return misfits


@kernel
def best_angles(signals: Array, variances: Array, prior: Array, bases: Array, grams: Array) -> Array:
    """The angles with the least misfit + variance x prior, where what the model misses adds to the variance.

    A slice profile gives a minimum on each side of the prior's centre, so each side is searched on its own.
    """
    count, size = bases.shape[:2]
    target, used, work = np.empty(size), np.empty(size, np.int64), np.empty((size + 3, size))
    spectrum, kept = np.zeros(size), np.zeros(size)
    angles = np.zeros(len(signals), np.int64)
    centre = 0
    while centre < count - 1 and prior[centre + 1] < prior[centre]:
        centre += 1
    for voxel in range(len(signals)):
        least_of_all = np.inf
        for low, high in ((0, centre), (centre + 1, count - 1)):
            best, least = low, np.inf
            step = _COARSE
            first, last = low + (high - low) % step, high
            while low <= high:
                for angle in range(first, last + 1, step if step == _COARSE else 2 * step):
                    if low <= angle <= high:
                        correlate(bases[angle], signals[voxel], target)
                        cost = nnls(grams[angle], target, 0.0, spectrum, used, work)
                        cost += max(variances[voxel], cost / signals.shape[1]) * prior[angle]
                        if cost < least:
                            least, best = cost, angle
                            for column in range(size):
                                kept[column] = spectrum[column]
                for column in range(size):
                    spectrum[column] = kept[column]
                if step == 1:
                    break
                step = (step + 1) // 2
                first, last = best - step, best + step
            if least < least_of_all:
                least_of_all, angles[voxel] = least, best
    return angles


@kernel
def raise_misfit(signals: Array, angles: Array, bases: Array, grams: Array, factor: float, spectra: Array) -> None:
    """Give each least-squares spectrum the Tikhonov weight that raises its squared misfit by `factor`."""
    size = bases.shape[1]
    target, used, work = np.empty(size), np.empty(size, np.int64), np.empty((size + 3, size))
    for voxel in range(len(signals)):
        spectrum, gram = spectra[voxel], grams[angles[voxel]]
        correlate(bases[angles[voxel]], signals[voxel], target)
        least = nnls(gram, target, 0.0, spectrum, used, work)
        energy = 1e-30
        for column in range(size):
            energy += spectrum[column] ** 2
        # The rise in misfit goes nearly as a power of the weight, so secants on their logarithms converge at once.
        weight = math.log(5 * (factor - 1) * least / energy)
        slope = 1.0
        last_weight = last_error = 0.0
        for attempt in range(12):
            misfit = nnls(gram, target, math.exp(weight), spectrum, used, work)
            error = math.log(max(misfit / least - 1, 1e-6) / (factor - 1))
            if abs(error) < _CLOSE:
                break
            if attempt:
                slope = min(max((error - last_error) / (weight - last_weight), 0.4), 2.5)
            last_weight, last_error = weight, error
            weight -= min(max(error / slope, -4.0), 4.0)


@kernel
def mixed(spectra: Array, angles: Array, bases: Array) -> Array:
    """The echoes of each spectrum."""
    curves = np.zeros((len(spectra), bases.shape[2]))
    for voxel in range(len(spectra)):
        for column in range(spectra.shape[1]):
            amount = spectra[voxel, column]
            if amount != 0:
                for echo in range(curves.shape[1]):
                    curves[voxel, echo] += amount * bases[angles[voxel], column, echo]
    return curves


@helper
def _climb(trains: Array, signal: Array, best: int, scores: Array) -> tuple[float, float]:
    """From the T2 at `best` to the nearest peak of the match: its fractional index, by a parabola, and the match there."""
    for _ in range(len(trains)):
        correlate(trains[best - 1 : best + 2], signal, scores)
        step = 1 if scores[2] > scores[0] else -1
        if scores[1] >= scores[1 + step] or not 0 < best + step < len(trains) - 1:
            break
        best += step
    rise, bend = (scores[2] - scores[0]) / 2, 2 * scores[1] - scores[0] - scores[2]
    shift = min(max(rise / max(bend, 1e-300), -1.0), 1.0)
    return best + shift, scores[1] + shift * rise - shift * shift * bend / 2


@kernel
def best_single(signals: Array, angles: Array, bases: Array, variance: float, slack: float) -> Array:
    """The best single train, among bases of unit norm: its T2 as a fractional index. Signals may have any norm.

    `angles` move in place, under a Gaussian prior whose width is `slack` steps of the grid.
    """
    count, size, echoes = bases.shape
    scores, positions = np.empty(3), np.empty(len(signals))
    for voxel in range(len(signals)):
        signal, start = signals[voxel], angles[voxel]
        best, top = 1, -np.inf
        for column in range(1, size - 1, 8):
            correlate(bases[start, column : column + 1], signal, scores)
            if scores[0] > top:
                best, top = column, scores[0]
        positions[voxel], match = _climb(bases[start], signal, best, scores)
        energy = 0.0
        for echo in range(echoes):
            energy += signal[echo] ** 2
        least = energy - match**2
        for step in (2, -2):
            while slack and 0 <= angles[voxel] + step < count:
                angle = angles[voxel] + step
                position, match = _climb(bases[angle], signal, min(max(int(positions[voxel]), 1), size - 2), scores)
                cost = energy - match**2
                cost += max(variance, cost / echoes) * ((angle - start) / slack) ** 2
                if cost >= least:
                    break
                least, angles[voxel], positions[voxel] = cost, angle, position
    return positions

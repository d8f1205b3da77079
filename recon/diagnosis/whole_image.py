"""Screening Hadamard and Fourier patterns, in pairs or single-ended."""

import math
from dataclasses import replace

import numpy as np
import scipy

from recon.diagnosis import statistics
from recon.diagnosis.findings import Findings, Readings
from recon.diagnosis.statistics import SIGNIFICANT, WILD, if_few, running_median, spread_of
from recon.measurement import TransformOperator
from recon.measurement.basics import Array
from recon.measurement.operators.orders import fineness

_USUAL_CORNER = 0.1  # of the mean brightness: how much a corner changes from one octave to the next
_LEAST_PAIRS = 16
_LEAST_SINGLES = 48
_MOST_BACKGROUND = 0.45  # of a pair's sum; an all-off reading above this is no background
_LEAST_PAIR_VARIANCE = 20.0  # dimmer counts are too coarse to judge their scatter
_DISPERSION_SLACK = 0.1
_FINE = 32  # patterns of more pieces than this can't differ much from half of the light


def screen_pairs(operator: TransformOperator, readings: Readings) -> Findings:
    signal, valid, variance = readings
    count = signal.shape[1]
    sums = _paired(signal).sum(axis=2)
    good = np.asarray(_paired(valid).all(axis=2))
    stated = None if variance is None else _paired(variance).sum(axis=2)
    away = sums - np.stack([running_median(each) for each in sums])
    floor = 0 if stated is None else np.sqrt(np.median(stated, axis=1, keepdims=True))
    scale = np.maximum(np.maximum(spread_of(away, 1), floor), 1e-6 * np.abs(sums).mean())
    wild = None
    if (odd := if_few(good & (np.abs(away) > WILD * scale))) is not None:
        good = good & ~odd
        wild = np.pad(np.repeat(odd, 2, axis=1), [(0, 0), (0, count % 2)])
    background = _all_off_level(operator, readings, float(np.median(scale)) ** 2 / 2, np.abs(sums).mean())
    sums = sums - 2 * background
    means = np.mean(sums, axis=1, where=good)
    whole = np.asarray(good.all(axis=0))
    if whole.sum() < _LEAST_PAIRS or not means.all():
        return Findings(wild, None, background)
    strength = means / scale[:, 0] ** 2
    curves = statistics.drift_curves(count, min(24, len(whole) // _LEAST_PAIRS))
    columns = np.column_stack([np.ones(len(whole)), curves[: 2 * len(whole) : 2]])
    coefficients = statistics.regress(columns[whole], (strength @ sums / (strength @ means))[whole] - 1, 1)[0]
    left = sums - means[:, None] * (1 + columns[:, : len(coefficients)] @ coefficients)
    levels = statistics.levels_of(curves, coefficients[1:] / (1 + coefficients[0]))
    return Findings(wild, levels, background, _pair_dispersion(left, stated, good), from_pairs=True)


def _paired(values: Array) -> Array:
    return values[:, : values.shape[1] // 2 * 2].reshape(len(values), -1, 2)


def _all_off_level(operator: TransformOperator, readings: Readings, scatter: float, mean_sum: float) -> float:
    """The mean reading with every mirror off, if there is one and it stands out of the noise."""
    dark = (operator.rows == 0) & (operator.signs < 0) & readings.valid
    if operator.basis == "raster" or not dark.any():
        return 0.0
    level = float(readings.signal[dark].mean())
    variance = scatter if readings.variance is None else float(readings.variance[dark].mean())
    least = SIGNIFICANT * math.sqrt(variance / dark.sum()) / 2
    return level if least < abs(level) < _MOST_BACKGROUND * mean_sum else 0.0


def _pair_dispersion(left: Array, stated: Array | None, good: Array) -> float | None:
    scatter = float(np.mean(left[good] ** 2))
    if stated is None:
        return scatter / 2
    dispersion = scatter / (float(np.mean(stated[good])) or math.inf)
    differs = abs(dispersion - 1) > _DISPERSION_SLACK + SIGNIFICANT * math.sqrt(2 / good.sum())
    return dispersion if differs and stated.mean() > _LEAST_PAIR_VARIANCE else None


def screen_single(operator: TransformOperator, readings: Readings) -> Findings:
    """Every pattern but the first passes half of the light, give or take a coefficient that fades as patterns get finer."""
    flat = operator.forward(np.ones(operator.shape))[0]
    flat /= flat.max()
    fine = fineness(operator)
    is_on = operator.rows == 0
    wild = _beyond_all_light(readings, fine) & ~is_on
    wild &= if_few(wild) is not None
    good = (readings.valid & ~wild).all(axis=0)
    others = good & ~is_on
    total = readings.signal.sum(axis=0)
    if others.sum() < _LEAST_SINGLES or np.median(total) <= 0:
        return Findings(if_few(wild))
    halves = total / np.maximum(2 * flat, 1e-3)
    away = (halves - running_median(halves)) * 2 * flat
    by_fineness = np.flatnonzero(others)[np.argsort(fine[others], kind="stable")]
    coarse = by_fineness[: max(8, len(by_fineness) // 32)]
    finest = np.array_split(by_fineness, 3)[2]
    floor = max(float(np.std(away[finest])), 1e-7 * float(np.median(total)))
    excess = float(spread_of(away[coarse] * fine[coarse])) if operator.positions is None else 0.0
    curves = statistics.drift_curves(len(flat), min(8, len(flat) // 32))
    light, error, drift = _light(total, flat, curves, by_fineness, 1 / np.hypot(floor, excess / fine))
    background = 0.0
    if (good & is_on).any():  # half the light and the background, twice, less all the light and the background
        first = int(np.flatnonzero(good & is_on)[0])
        background = light - total[first]
        if abs(background) < SIGNIFICANT * math.hypot(error, 1.5 * floor):
            background = 0.0
        elif not _can_be_light(operator, total - background, others, first):
            background = 0.0
            wild = wild | is_on
    dispersion = None
    if readings.variance is not None and spread_of(away[coarse]) > 2 * floor and _is_flat(away[others], fine[others]):
        dispersion = floor**2 / float(readings.variance.sum(axis=0)[finest].mean() or math.inf)
    levels = statistics.levels_of(curves, drift / (light - 2 * background or math.inf))
    return Findings(wild if wild.any() else None, levels, background / len(wild), dispersion)


def _beyond_all_light(readings: Readings, fine: Array) -> Array:
    """Readings that differ from the usual half by more than all the light; or, among quiet fine patterns, by half of it."""
    typical = np.median(readings.signal, axis=1, keepdims=True)
    away = readings.signal - typical
    noise = spread_of(away) if readings.variance is None else np.sqrt(np.median(readings.variance))
    is_quiet = (fine > _FINE) & (spread_of(away) < 0.02 * typical)
    return np.asarray(readings.valid & (np.abs(away) > np.where(is_quiet, 0.5, 1.2) * np.abs(typical) + WILD * noise))


def _light(total: Array, flat: Array, curves: Array, by_fineness: Array, weights: Array) -> tuple[float, float, Array]:
    """All the light at the start, its standard error, and the coefficients of the curves by which it drifts.

    Coefficients share a sign where the first corner differs from its surroundings. That is no drift, so each octave
    of fineness may have its own mean, as large as a corner of ordinary brightness could make it.
    """
    guess = 2 * float(np.median(total / np.maximum(2 * flat, 1e-3)))
    octave = np.log2(1 + np.arange(len(by_fineness))).astype(int)
    octaves = int(octave[-1]) + 1
    share = flat[by_fineness, None]
    columns = np.hstack([share, octave[:, None] == np.arange(octaves), share * curves[by_fineness]])
    columns *= weights[by_fineness, None]
    bounds = np.eye(octaves, columns.shape[1], 1) * 2.0 ** np.arange(octaves)[:, None] / guess
    values = np.pad(((total - guess * flat) * weights)[by_fineness], (0, octaves))
    coefficients, errors, _ = statistics.regress(np.concatenate([columns, bounds]), values, 1 + octaves)
    if len(coefficients) > 1 + octaves:  # with the drift proven, a usual corner measures it better than an extreme one
        coefficients = statistics.regress(np.concatenate([columns, bounds / _USUAL_CORNER]), values, 1 + octaves)[0]
    return guess + coefficients[0], errors[0], coefficients[1 + octaves :]


def _is_flat(coefficients: Array, fine: Array) -> bool:
    """Whether the finer half are as noise is: Gaussian, and no smaller than far coarser ones. A picture's fade."""
    typical = np.median(fine)
    coarser, finer = coefficients[(fine > typical / 3) & (fine < 0.6 * typical)], coefficients[fine >= typical]
    if len(coarser) < 32 or not finer.any():
        return False
    return bool(np.std(coarser) < 1.25 * np.std(finer) and np.mean(finer**4) < 3.6 * np.mean(finer**2) ** 2)


def _can_be_light(operator: TransformOperator, signal: Array, others: Array, first: int) -> bool:
    """A saturated all-on reading looks like a background, but one that leaves part of the picture below zero."""
    if not 0 < signal[first] < 4 * np.median(signal):
        return False
    single = replace(operator, shape=operator.shape.with_channels(1), gain=1.0, signed=True)
    coefficients = np.where(others, 2 * signal - signal[first], 0)
    coefficients[first] = signal[first] / (1 + (operator.basis == "fourier"))
    image = single.adjoint(coefficients[None] / np.bincount(operator.rows)[operator.rows])[0]
    smooth = scipy.ndimage.uniform_filter(image, max(2, min(image.shape) // 8))
    return bool(np.quantile(smooth, 0.02) > -0.05 * np.ptp(smooth))

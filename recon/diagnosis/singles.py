"""What Hadamard and Fourier patterns suggest when they are shown without their complements."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recon.diagnosis import statistics
from recon.diagnosis.findings import Findings, Readings, Throughput
from recon.diagnosis.statistics import SIGNIFICANT, WILD, running_median, spread_of
from recon.measurement import TransformOperator
from recon.measurement.basics import Array, smoothed
from recon.measurement.operators.orders import fineness, frequencies

_USUAL_CORNER = 0.1  # of the mean brightness: how much a corner changes from one octave to the next
_LEAST_SINGLES = 48
_MOST_EXAMINED = 256  # outliers; any more go to the trial as they are
_FINE = 32  # patterns of more pieces than this can't differ much from half of the light


def suspect_singles(operator: TransformOperator, readings: Readings) -> Iterator[Findings]:
    """Every pattern but the first passes half of the light, give or take a coefficient that fades as patterns get finer."""
    flat = operator.forward(np.ones(operator.shape))[0]
    flat /= flat.max()
    fine = fineness(operator)
    yield from _accounts(operator, readings, flat, fine, None)
    quiet = np.flatnonzero(fine >= np.quantile(fine, 0.1))  # coarse patterns' readings jump by themselves
    if at := statistics.step_in((readings.signal.sum(axis=0) / np.maximum(flat, 1e-3))[quiet]):
        yield next(_accounts(operator, readings, flat, fine, int(quiet[at])))


def _accounts(
    operator: TransformOperator, readings: Readings, flat: Array, fine: Array, step: int | None
) -> Iterator[Findings]:
    """`flat` is each pattern's share of an even light, and `step` the reading at which the source may have jumped."""
    is_on = operator.rows == 0
    wild = _needing_negative_light(operator, readings, _outliers(readings, fine) & ~is_on)
    good = (readings.valid & ~wild).all(axis=0)
    others = good & ~is_on
    total = readings.signal.sum(axis=0)
    if others.sum() < _LEAST_SINGLES or np.median(total) <= 0:
        yield Findings(wild if wild.any() else None)
        return
    halves = total / np.maximum(2 * flat, 1e-3)
    away = (halves - running_median(halves, step)) * 2 * flat
    by_fineness = np.flatnonzero(others)[np.argsort(fine[others], kind="stable")]
    coarse = by_fineness[: max(8, len(by_fineness) // 32)]
    finest = np.array_split(by_fineness, 3)[2]
    floor = max(float(np.std(away[finest])), 1e-7 * float(np.median(total)))
    excess = float(spread_of(away[coarse] * fine[coarse])) if operator.positions is None else 0.0
    # Warming up would look much like the first patterns, if those are the coarse ones.
    curves = statistics.drift_curves(len(flat), min(8, len(flat) // 32), step, warming=not operator.is_coarse_first)
    light, error, drift = _light(total, flat, curves, by_fineness, 1 / np.hypot(floor, excess / fine))
    background = 0.0
    is_too_bright = False  # the all-on reading, for any scene
    if (good & is_on).any():  # half the light and the background, twice, less all the light and the background
        first = int(np.flatnonzero(good & is_on)[0])
        background = light - total[first]
        chance = SIGNIFICANT * math.hypot(error, 1.5 * floor)
        is_too_bright = background < -chance
        if (
            min(abs(background), abs(total[first] - background)) < chance
        ):  # or all light is in the one pixel that is always on
            background = 0.0
        elif not _can_be_light(operator, total - background, others, first):
            background = 0.0
            wild = wild | is_on
    dispersion = None
    if readings.variance is not None:
        dispersion = floor**2 / float(readings.variance.sum(axis=0)[finest].mean() or math.inf)
        is_like_noise = dispersion < 1 or _is_flat(away[others], fine[others])
        dispersion = dispersion if is_like_noise and statistics.differs(dispersion, len(finest)) else None
    levels = statistics.levels_of(curves, drift / (light - 2 * background or math.inf))
    yield Findings(wild if wild.any() else None, levels, None, background / len(wild) or None, dispersion)
    if is_too_bright and (
        throughput := _throughput(operator, halves, np.asarray(good), np.hypot(floor, excess / fine))
    ):
        yield Findings(throughput=throughput)


def _throughput(operator: TransformOperator, halves: Array, good: Array, scatter: Array) -> Throughput | None:
    """A scene's coefficients have either sign. A smooth rise of all the coarse ones together is the mirrors'."""
    columns = np.column_stack([np.ones(len(halves)), statistics.coarseness_curves(*frequencies(operator))])
    scatter = np.where(operator.rows, scatter, np.median(scatter[np.argsort(scatter)[-len(scatter) // 32 :]]))
    coefficients = statistics.regress((columns / scatter[:, None])[good], (halves / scatter)[good], 1)[0]
    shares = columns[:, : len(coefficients)] @ coefficients / (coefficients[0] or 1)
    return Throughput(shares, shares, 0.0) if len(coefficients) > 1 and shares.min() > 0.1 else None


def _outliers(readings: Readings, fine: Array) -> Array:
    """Readings that differ from the usual half by all the light; or, among quiet fine patterns, by half of it."""
    typical = np.median(readings.signal, axis=1, keepdims=True)
    away = readings.signal - typical
    noise = spread_of(away) if readings.variance is None else np.sqrt(np.median(readings.variance))
    is_quiet = (fine > _FINE) & (spread_of(away) < 0.1 * typical)
    return np.asarray(readings.valid & (np.abs(away) > np.where(is_quiet, 0.5, 1) * np.abs(typical) + WILD * noise))


def _plain_picture(operator: TransformOperator, swings: Array, light: float) -> Array:
    """From each reading less half of the light."""
    single = replace(operator, shape=operator.shape.with_channels(1), gain=1.0, signed=True)
    weights = (operator.rows > 0) / np.bincount(operator.rows)[operator.rows]
    if operator.basis == "fourier":  # a fringe has half of a square wave's power, except at the finest frequency
        down, across = (each % side for each, side in zip(frequencies(operator), operator.shape.space, strict=True))
        weights = weights * np.where(down + across, 2, 1)
    return np.asarray(single.adjoint((2 * swings * weights)[None])[0] + light)


def _is_negative(picture: Array, where: Array | bool, mean: float, noise: float = 0.0) -> bool:
    """Whether these pixels' mean falls well below 0 in some part of the picture, which has this `noise` in each pixel."""
    window = max(2, min(picture.shape) // 4)
    parts = (smoothed(each * where, window) for each in (picture, np.ones(picture.shape)))
    return bool(
        np.quantile(next(parts) / np.maximum(next(parts), 0.25), 0.02) < -0.1 * mean - SIGNIFICANT * noise / window
    )


def _needing_negative_light(operator: TransformOperator, readings: Readings, outliers: Array) -> Array:
    """A periodic scene gives outliers too. But a scene is nowhere negative, even on the side where such a pattern takes light away."""
    outliers = outliers.copy()
    for signal, valid, marks in zip(readings.signal, readings.valid, outliers, strict=True):
        if marks.any():
            half = float(np.median(signal[valid]))
            swings = np.where(valid, signal - half, 0)
            picture = _plain_picture(operator, swings, 2 * half)
            scatter = (
                float(spread_of(swings[valid])) if readings.variance is None else np.sqrt(np.median(readings.variance))
            )
            noise = 3 * scatter * np.sqrt(len(swings))
            for at in np.flatnonzero(marks)[:_MOST_EXAMINED]:
                is_darkened = (operator.patterns(slice(at, at + 1))[0] - 0.5) * np.sign(swings[at]) < -0.25
                marks[at] = _is_negative(picture, is_darkened, 2 * half, noise)
    return outliers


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
    picture = _plain_picture(operator, np.where(others, signal - signal[first] / 2, 0), signal[first])
    return not _is_negative(picture, True, signal[first])

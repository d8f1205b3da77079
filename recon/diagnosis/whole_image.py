"""Screening Hadamard and Fourier patterns, in pairs or single-ended."""

import math
from dataclasses import replace

import numpy as np

from recon.diagnosis.findings import (
    SIGNIFICANT,
    WILD,
    Findings,
    drift_curves,
    if_few,
    levels_of,
    regress,
    running_median,
    spread_of,
)
from recon.measurement import TransformOperator
from recon.measurement.operators import Array
from recon.measurement.orders import fineness

_USUAL_CORNER = 0.1  # of the mean brightness: how much a corner changes from one octave to the next


def screen_pairs(operator: TransformOperator, signal: Array, valid: Array, variance: Array | None) -> Findings:
    channels, count = signal.shape
    pairs = count // 2

    def paired(values: Array) -> Array:
        return values[:, : 2 * pairs].reshape(channels, pairs, 2)

    sums, good = paired(signal).sum(axis=2), paired(valid).all(axis=2)
    stated = np.ones_like(sums) if variance is None else paired(variance).sum(axis=2)
    floor = 0 if variance is None else np.sqrt(np.median(stated, axis=1, keepdims=True))
    away = sums - np.stack([running_median(each) for each in sums])
    scale = np.maximum(np.maximum(spread_of(away, 1), floor), 1e-6 * np.abs(sums).mean())
    odd = if_few(good & (np.abs(away) > WILD * scale))
    wild = None
    if odd is not None:
        good, wild = good & ~odd, np.pad(np.repeat(odd, 2, axis=1), [(0, 0), (0, count % 2)])
    background = 0.0
    if operator.basis != "raster" and (dark := (operator.rows == 0) & (operator.signs < 0) & valid).any():
        background = float(signal[dark].mean())  # with every mirror off
        doubt = float(np.median(scale)) ** 2 / 2 if variance is None else float(variance[dark].mean())
        if not SIGNIFICANT * math.sqrt(doubt / dark.sum()) / 2 < abs(background) < 0.45 * np.abs(sums).mean():
            background = 0.0
    sums = sums - 2 * background
    means = np.mean(sums, axis=1, where=good)
    curves = drift_curves(count, min(24, pairs // 16))
    strength, whole = means / scale[:, 0] ** 2, good.all(axis=0)
    if whole.sum() < 16 or not means.all():
        return Findings(wild, None, background)
    relative = strength @ sums / (strength @ means)
    columns = np.column_stack([np.ones(pairs), curves[: 2 * pairs : 2]])
    coefficients = regress(columns[whole], relative[whole] - 1, 1)[0]
    left = (sums - means[:, None] * (1 + columns[:, : len(coefficients)] @ coefficients))[good]
    dispersion = float(np.mean(left**2)) / (2 if variance is None else float(np.mean(stated[good])) or math.inf)
    differs = variance is None or (
        stated.mean() > 20 and abs(dispersion - 1) > 0.1 + SIGNIFICANT * math.sqrt(2 / left.size)
    )
    return Findings(
        wild, levels_of(curves, coefficients[1:] / (1 + coefficients[0])), background, dispersion if differs else None
    )


def screen_single(operator: TransformOperator, signal: Array, valid: Array, variance: Array | None) -> Findings:
    """Every pattern but the first passes half of the light, give or take a coefficient that fades as patterns get finer."""
    flat, fine = operator.forward(np.ones(operator.shape))[0], fineness(operator)
    flat, is_on = flat / flat.max(), operator.rows == 0
    typical = np.median(signal, axis=1, keepdims=True)
    noise_sd = np.sqrt(np.median(variance)) if variance is not None else spread_of(signal - typical)
    wild = (
        valid & ~is_on & (np.abs(signal - typical) > 1.2 * np.abs(typical) + WILD * noise_sd)
    )  # more than all the light
    wild |= (
        valid
        & ~is_on
        & (fine > 32)
        & (np.abs(signal - typical) > 0.5 * np.abs(typical) + WILD * noise_sd)
        & (spread_of(signal - typical) < 0.02 * typical)
    )
    wild = wild & (if_few(wild) is not None)
    good, total = (valid & ~wild).all(axis=0), signal.sum(axis=0)
    if (others := good & ~is_on).sum() < 48 or np.median(total) <= 0:
        return Findings(if_few(wild))
    halves = total / np.maximum(2 * flat, 1e-3)
    away = (halves - running_median(halves)) * 2 * flat
    by_fineness = np.flatnonzero(others)[np.argsort(fine[others], kind="stable")]
    coarse, finest = by_fineness[: max(8, len(by_fineness) // 32)], np.array_split(by_fineness, 3)[2]
    floor = max(float(np.std(away[finest])), 1e-7 * float(np.median(total)))
    excess = float(spread_of(away[coarse] * fine[coarse])) if operator.positions is None else 0.0
    weights = 1 / np.hypot(floor, excess / fine)
    curves = drift_curves(len(flat), min(8, len(flat) // 32))
    guess = 2 * float(np.median(halves))
    # Coefficients share a sign where the first corner differs from its surroundings. That is no drift, so each octave
    # of fineness may have its own mean, as large as a corner of ordinary brightness could make it.
    octave = np.zeros(len(flat), int)
    octave[by_fineness] = np.log2(1 + np.arange(len(by_fineness)))
    octaves = int(octave.max()) + 1
    columns = np.column_stack([flat, octave[:, None] == np.arange(octaves), flat[:, None] * curves])[others]
    bounds = np.eye(octaves, columns.shape[1], 1) * 2.0 ** np.arange(octaves)[:, None] / guess
    columns, values = columns * weights[others, None], np.pad(((total - guess * flat) * weights)[others], (0, octaves))
    coefficients, errors, _ = regress(np.concatenate([columns, bounds]), values, 1 + octaves)
    if len(coefficients) > 1 + octaves:  # with the drift proven, a usual corner measures it better than an extreme one
        coefficients = regress(np.concatenate([columns, bounds / _USUAL_CORNER]), values, 1 + octaves)[0]
    light, background = guess + coefficients[0], 0.0
    if (good & is_on).any():  # half the light and the background, twice, less all the light and the background
        first = int(np.flatnonzero(good & is_on)[0])
        background = light - total[first]
        if abs(background) < SIGNIFICANT * math.hypot(errors[0], 1.5 * floor):
            background = 0.0
        elif not _can_be_light(operator, total - background, others, first):
            background, wild = 0.0, wild | is_on
    dispersion = None
    if variance is not None and spread_of(away[coarse]) > 2 * floor and _is_flat(away[others], fine[others]):
        dispersion = floor**2 / float(variance.sum(axis=0)[finest].mean() or math.inf)
    levels = levels_of(curves, coefficients[1 + octaves :] / (light - 2 * background or math.inf))
    return Findings(wild if wild.any() else None, levels, background / len(signal), dispersion)


def _is_flat(coefficients: Array, fine: Array) -> bool:
    """Whether the finer half are as noise is: Gaussian, and no smaller than far coarser ones. A picture's fade."""
    typical = np.median(fine)
    coarser, finer = coefficients[(fine > typical / 3) & (fine < 0.6 * typical)], coefficients[fine >= typical]
    if len(coarser) < 32 or not finer.any():
        return False
    return bool(np.std(coarser) < 1.25 * np.std(finer) and np.mean(finer**4) < 3.6 * np.mean(finer**2) ** 2)


def _can_be_light(operator: TransformOperator, signal: Array, others: Array, first: int) -> bool:
    """A saturated all-on reading looks like a background, but one that leaves part of the picture below zero."""
    from scipy.ndimage import uniform_filter

    if not 0 < signal[first] < 4 * np.median(signal):
        return False
    single = replace(operator, shape=(1, *operator.shape[1:]), gain=1.0, signed=True)
    coefficients = np.where(others, 2 * signal - signal[first], 0)
    coefficients[first] = signal[first] / (1 + (operator.basis == "fourier"))
    image = single.adjoint(coefficients[None] / np.bincount(operator.rows)[operator.rows])[0]
    smooth = uniform_filter(image, max(2, min(image.shape) // 8))
    return bool(np.quantile(smooth, 0.02) > -0.05 * np.ptp(smooth))

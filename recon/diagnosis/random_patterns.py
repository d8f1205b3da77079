"""Screening random patterns, by what a smooth picture leaves unexplained."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recon.diagnosis import statistics
from recon.diagnosis.findings import Findings, Readings
from recon.diagnosis.smooth_fit import SmoothFit
from recon.diagnosis.statistics import SAMPLED_READINGS, SIGNIFICANT, WILD, spread_of
from recon.measurement import BlockOperator
from recon.measurement.basics import Array, in_threads, slices

_MOST_ROUNDS = 30


def suspect_blocks(operator: BlockOperator, readings: Readings) -> Iterator[Findings]:
    yield (found := _screen(operator, readings, WILD))
    if found.wild is not None and found.drift is not None:  # a quick drift makes its first readings look wild
        yield _screen(operator, readings, math.inf)


def _screen(operator: BlockOperator, readings: Readings, wild_from: float) -> Findings:
    signal, valid, variance = readings
    channels, blocks, count = signal.shape
    if channels > operator.patterns.shape[0]:
        return _screen_summed(operator, readings, wild_from)
    step = max(1, SAMPLED_READINGS // count)
    picked = slice(None, None, max(1, channels * blocks // step))
    freedom = count - SmoothFit.functions(operator)
    curves = None
    stated = np.zeros_like(signal) if variance is None else variance
    wild = np.zeros_like(valid)
    equations, ratios = [], []

    def fitted(at: tuple[int, slice]) -> tuple[SmoothFit, Array, Array, Array]:
        fit = SmoothFit.of(operator, *at)
        return fit, *_without_wild(fit, signal[at], valid[at], np.median(stated[at], axis=1, keepdims=True), wild_from)

    runs = list(itertools.product(range(channels), slices(blocks, step)))
    for at, (fit, rest, mended, wild[at]) in zip(runs, in_threads(fitted, runs), strict=True):
        expected = stated[at][picked].mean(axis=1)
        bright = expected > statistics.LEAST_VARIANCE
        ratios.append(np.sum(rest[picked] ** 2, axis=1)[bright] / freedom / expected[bright])
        pooled = len(expected) if operator.shared else 1  # blocks that are alike err alike behind the same patterns
        rest, mended = (each[picked].reshape(-1, pooled, count).mean(axis=1) for each in (rest, mended))
        if curves is None:
            smooth = mended - rest
            excess = np.sum(rest * smooth, axis=0) / (np.sum(smooth**2, axis=0) + 1e-300)
            curves = statistics.drift_curves(count, min(8, count // 8), statistics.step_in(excess))
        equations.append(_equations(SmoothFit(fit.responses[picked]), rest, mended, curves, np.mean(signal[at] ** 2)))
    if curves is None or not len(rows := np.concatenate(equations)):
        return Findings(wild if wild.any() else None)
    background, levels = _faults(operator, rows, curves, signal[valid].mean())
    dispersion = _floor(np.concatenate(ratios), freedom) if levels is None else None
    return Findings(wild if wild.any() else None, levels, None, background or None, dispersion)


def _screen_summed(operator: BlockOperator, readings: Readings, wild_from: float) -> Findings:
    """Channels behind the same patterns share their detail, so only their sum is evidence."""
    signal, valid, variance = readings
    shared = np.asarray(valid.all(axis=0, keepdims=True))
    total = None if variance is None else variance.sum(axis=0, keepdims=True)
    found = _screen(operator, Readings(signal.sum(axis=0, keepdims=True), shared, total), wild_from)
    wild = None if found.wild is None else np.broadcast_to(found.wild, valid.shape)
    return replace(found, wild=wild, background=found.background and found.background / len(signal))


def _equations(fit: SmoothFit, rest: Array, mended: Array, curves: Array, power: float) -> Array:
    """Weighted rows of what a background and each curve of drift would leave unexplained, and last, of what is left."""
    smooth = (mended - rest)[..., None]
    effects = fit.rest(np.concatenate([np.ones_like(smooth), smooth * curves], axis=2))
    rows = np.concatenate([effects, rest[..., None]], axis=2)
    scatter = np.sum(rest**2, axis=1) / (rest.shape[1] - fit.responses.shape[2])
    lit = scatter > 1e-14 * power  # dark blocks would pass for perfect fits
    least = np.quantile(scatter[lit], 0.1) if lit.any() else 0
    return np.asarray(rows[lit] / np.sqrt(np.maximum(scatter[lit], least))[:, None, None]).reshape(-1, rows.shape[2])


def _faults(operator: BlockOperator, rows: Array, curves: Array, mean: float) -> tuple[float, Array | None]:
    """The background, and the source's levels."""
    coefficients, errors, _ = statistics.regress(rows[:, :-1], rows[:, -1], 1)
    background = float(coefficients[0])
    # Patterns that all pass as much light can't tell a background from the scene, and then rounding is all that is fitted.
    flux = operator.levels(0, slice(1))[0].sum(axis=1, dtype=float)
    if np.ptp(flux) <= 1e-3 * np.abs(flux).max() or abs(background) < SIGNIFICANT * errors[0]:
        background = 0.0
    levels = statistics.levels_of(curves, coefficients[1:])
    if levels is not None and background:  # the background doesn't drift
        levels = 1 + (levels - 1) * mean / (mean - background)
    return background, levels


def _without_wild(
    fit: SmoothFit, signal: Array, valid: Array, stated: Array, wild_from: float
) -> tuple[Array, Array, Array]:
    """The residuals and the readings, once wild and missing ones are replaced by their fit; and which were wild."""
    _, count, functions = fit.responses.shape
    limit = max(wild_from, statistics.student_limit(statistics.MEDIAN_EFFICIENCY * (count - functions), 1e-8))
    alone = max(wild_from, statistics.student_limit(count - functions - 1, 1e-11))
    free = np.maximum(1 - fit.leverage, 0.05)
    mended = np.where(valid, signal, np.median(signal, axis=1, keepdims=True))
    wild = np.zeros_like(valid)
    for _ in range(_MOST_ROUNDS):
        rest = fit.rest(mended[..., None])[..., 0]
        size = np.abs(rest) / np.sqrt(free)
        scale = np.maximum(spread_of(size, 1), 1e-5 * np.abs(mended).mean())
        top = size.max(axis=1, keepdims=True)
        found = (size > np.maximum(limit * scale, WILD * np.sqrt(stated))) & (size > 0.7 * top)
        # In a small block, one wild reading disturbs all the others, so the largest is also judged by the fit without it.
        others = np.sqrt(np.maximum(np.sum(rest**2, axis=1, keepdims=True) - top**2, 0) / (count - functions - 1))
        least = WILD * np.sqrt(stated) + 1e-4 * np.abs(mended).mean()
        found |= (size == top) & (top > np.maximum(alone * others, least))
        wild |= found & valid
        if not (found | (~valid & (size > scale))).any():
            break
        mended -= np.where(wild | ~valid, rest / np.maximum(free, 0.55), 0)
    return rest, mended, wild


def _floor(ratios: Array, freedom: int) -> float | None:
    """The dispersion in the plainest blocks, if they are as alike as noise makes them. Texture would spread them."""
    if not len(ratios):
        return None
    low, middle = np.quantile(ratios, [0.15, 0.5]) / statistics.mean_square_at(np.array([-1.036, 0]), freedom)
    if len(ratios) < 32:
        low = middle = ratios.mean()
    is_like_noise = low < 1 or (len(ratios) >= 32 and middle < 1.2 * low)
    return (
        float(low)
        if is_like_noise and statistics.differs(low, statistics.MEDIAN_EFFICIENCY * freedom * len(ratios))
        else None
    )

"""Screening random patterns, by what a smooth picture leaves unexplained."""

import math
from dataclasses import replace

import numpy as np

from recon.diagnosis.findings import (
    SAMPLED_READINGS,
    SIGNIFICANT,
    WILD,
    Findings,
    drift_curves,
    if_few,
    levels_of,
    regress,
    spread_of,
)
from recon.diagnosis.smooth_fit import SmoothFit
from recon.measurement import BlockOperator
from recon.measurement.operators import Array


def screen_blocks(operator: BlockOperator, signal: Array, valid: Array, variance: Array | None) -> Findings:
    channels, blocks, count = signal.shape
    if channels > operator.patterns.shape[0]:  # channels share their detail, so only their sum is evidence
        total = None if variance is None else variance.sum(axis=0, keepdims=True)
        found = screen_blocks(
            operator, signal.sum(axis=0, keepdims=True), np.asarray(valid.all(axis=0, keepdims=True)), total
        )
        wild = None if found.wild is None else np.broadcast_to(found.wild, valid.shape)
        return replace(found, wild=wild, background=found.background / channels)
    step, functions = max(1, SAMPLED_READINGS // count), SmoothFit.functions(operator)
    every = max(1, channels * blocks // step)
    wild, curves = np.zeros_like(valid), drift_curves(count, min(8, count // 8))
    stated = np.zeros_like(signal) if variance is None else variance
    columns, values, ratios = [], [], []
    for channel, start in ((channel, start) for channel in range(channels) for start in range(0, blocks, step)):
        at = channel, slice(start, start + step)
        fit = SmoothFit.of(operator, *at)
        rest, mended, wild[at] = _without_wild(fit, signal[at], valid[at], np.median(stated[at], axis=1, keepdims=True))
        picked = slice(None, None, every)
        fit = SmoothFit(fit.responses[picked])
        rest, mended, bright = rest[picked], mended[picked], stated[at][picked].mean(axis=1)
        ratios.append(np.sum(rest**2, axis=1)[bright > 10] / (count - functions) / bright[bright > 10])
        pooled = len(rest) if operator.shared else 1  # blocks that are alike err alike behind the same patterns
        rest, mended = (each.reshape(-1, pooled, count).mean(axis=1) for each in (rest, mended))
        scatter, smooth = np.sum(rest**2, axis=1) / (count - functions), (mended - rest)[..., None]
        effects = fit.rest(np.concatenate([np.ones_like(smooth), smooth * curves], axis=2))
        if (lit := scatter > 1e-14 * np.mean(signal[at] ** 2)).any():  # dark blocks would pass for perfect fits
            weights = 1 / np.sqrt(np.maximum(scatter[lit], np.quantile(scatter[lit], 0.1)))
            columns.append((effects[lit] * weights[:, None, None]).reshape(-1, effects.shape[2]))
            values.append((rest[lit] * weights[:, None]).ravel())
    if not columns:
        return Findings(if_few(wild))
    coefficients, errors, _ = regress(np.concatenate(columns), np.concatenate(values), 1)
    background = float(coefficients[0])
    # Patterns that all pass as much light can't tell a background from the scene, and then rounding is all that is fitted.
    is_told = np.ptp(flux := operator.levels(0, slice(1))[0].sum(axis=1, dtype=float)) > 1e-3 * np.abs(flux).max()
    if not is_told or abs(background) < SIGNIFICANT * errors[0]:
        background = 0.0
    levels = levels_of(curves, coefficients[1:])
    if levels is not None and background:  # the background doesn't drift
        levels = 1 + (levels - 1) * signal[valid].mean() / (signal[valid].mean() - background)
    return Findings(
        if_few(wild),
        levels,
        background,
        None if levels is not None else _floor(np.concatenate(ratios), count - functions),
    )


def _without_wild(fit: SmoothFit, signal: Array, valid: Array, stated: Array) -> tuple[Array, Array, Array]:
    """The residuals and the readings, once wild and missing ones are replaced by their fit; and which were wild."""
    from scipy.special import stdtrit

    _, count, functions = fit.responses.shape
    limit = max(WILD, -stdtrit(0.37 * (count - functions), 1e-8))  # a median's scale is worth 37 % of its samples
    alone = max(WILD, -stdtrit(count - functions - 1, 1e-11))
    free = np.maximum(1 - fit.leverage, 0.05)
    mended, wild = np.where(valid, signal, np.median(signal, axis=1, keepdims=True)), np.zeros_like(valid)
    for _ in range(30):
        rest = fit.rest(mended[..., None])[..., 0]
        size = np.abs(rest) / np.sqrt(free)
        scale = np.maximum(spread_of(size, 1), 1e-5 * np.abs(mended).mean())
        found = (size > np.maximum(limit * scale, WILD * np.sqrt(stated))) & (
            size > 0.7 * size.max(axis=1, keepdims=True)
        )
        # In a small block, one wild reading disturbs all the others, so the largest is also judged by the fit without it.
        top = size.max(axis=1, keepdims=True)
        others = np.sqrt(np.maximum(np.sum(rest**2, axis=1, keepdims=True) - top**2, 0) / (count - functions - 1))
        found |= (size == top) & (
            top > np.maximum(alone * others, WILD * np.sqrt(stated) + 1e-4 * np.abs(mended).mean())
        )
        wild |= found & valid
        if not (found | (~valid & (size > scale))).any():
            break
        mended -= np.where(wild | ~valid, rest / np.maximum(free, 0.55), 0)
    return rest, mended, wild


def _floor(ratios: Array, freedom: int) -> float | None:
    """The dispersion in the plainest blocks, if they are as alike as noise makes them. Texture would spread them."""
    from scipy.special import chdtri

    if not len(ratios):
        return None
    shares = np.array([0.15, 0.5])
    low, middle = np.quantile(ratios, shares) / (chdtri(freedom, 1 - shares) / freedom)
    if len(ratios) < 32:
        return float(ratios.mean()) if ratios.mean() < 1 - SIGNIFICANT * math.sqrt(2 / freedom / len(ratios)) else None
    return float(low) if middle < 1.2 * low else None

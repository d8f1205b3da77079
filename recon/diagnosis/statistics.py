"""Robust statistics with which faults are suspected. Their limits only save the time of a trial, which alone accepts a fault."""

import math
from statistics import NormalDist

import numpy as np

from recon.measurement.basics import Array, Values

SIGNIFICANT = 5.0  # standard errors
WILD = 6.0  # standard deviations
LEAST_VARIANCE = 3.0  # dimmer counts are too coarse to judge their scatter
MEDIAN_EFFICIENCY = 0.37  # a scale from a median is worth this share of its samples
SAMPLED_READINGS = 2**15
_MEDIAN_TO_SIGMA = 1.4826
_LEAST_CHANGE = 0.1
_LEAST_STRETCH = 8
_WARMING = np.array([8.0, 24.0])  # time constants in a run
_TERM_COST = 6.0  # in chi-square, that each further term of a regression must gain


def spread_of(values: Array, axis: int | None = None) -> Array:
    """A standard deviation about 0 that wild values don't move."""
    return np.asarray(_MEDIAN_TO_SIGMA * np.median(np.abs(values), axis=axis, keepdims=axis is not None))


def student_limit(freedom: float, chance: float) -> float:
    """What Student's t exceeds with this chance, by Wallace's approximation. In far tails it errs on the high side."""
    normal = NormalDist().inv_cdf(chance) * (8 * freedom + 3) / (8 * freedom + 1)
    return math.sqrt(freedom * math.expm1(min(normal**2 / freedom, 100)))


def mean_square_at(sigmas: Values, freedom: float) -> Values:
    """A quantile of the mean of this many squared normal values, by Wilson and Hilferty's approximation."""
    spread = min(0.5, 2 / (9 * freedom))
    return (1 - spread + sigmas * math.sqrt(spread)) ** 3


def differs(ratio: float, samples: float) -> bool:
    """Whether a ratio of variances is further from 1 than chance would put it, and far enough to matter."""
    return ratio > 0 and abs(np.log(ratio)) > _LEAST_CHANGE + SIGNIFICANT * np.sqrt(2 / samples)


def drift_curves(count: int, terms: int, step: int | None = None, warming: bool = True) -> Array:
    """[measurement, term]: a jump at `step` if there is one, a ramp, a lamp's warming up, then ever faster waves. All start at 0."""
    time = np.linspace(0, 1, count)[:, None]
    jump = np.arange(count)[:, None] >= np.array([step] if step else [])
    return np.concatenate(
        [jump, time, -np.expm1(-time * _WARMING[: terms // 4 * warming]), np.sin(np.pi * time * np.arange(1, terms))],
        axis=1,
    )


def step_in(levels: Array) -> int | None:
    """Where the levels jump, if a jump and a ramp fit them better than slow waves do."""
    if (count := len(levels)) < 4 * _LEAST_STRETCH:
        return None
    levels = np.clip(levels, *np.quantile(levels, [0.02, 0.98]))  # so that wild readings decide nothing
    time = np.arange(count) - (count - 1) / 2
    rest = levels - levels.mean() - time * (time @ levels) / (time @ time)
    places = np.arange(_LEAST_STRETCH, count - _LEAST_STRETCH + 1)
    unlike_a_ramp = places * (count - places) / count - np.cumsum(time)[places - 1] ** 2 / (time @ time)
    gains = np.cumsum(rest)[places - 1] ** 2 / unlike_a_ramp
    if (gain := gains.max()) * count <= SIGNIFICANT**2 * (rest @ rest - gain):
        return None
    waves = np.linalg.qr(np.column_stack([np.ones(count), drift_curves(count, min(8, count // _LEAST_STRETCH))]))[0]
    return int(places[gains.argmax()]) if gain > np.sum((rest @ waves) ** 2) else None


def regress(columns: Array, values: Array, fixed: int) -> tuple[Array, Array, float]:
    """Least squares on the first `fixed` columns, and as many of the next as stand out together.

    Returns the coefficients, their standard errors, and the residual variance.
    """
    gram = columns.T @ columns
    pull = columns.T @ values
    total = float(values @ values)
    gram += np.diag(1e-12 * np.diag(gram) + 1e-300)
    gains = np.cumsum(np.linalg.solve(np.linalg.cholesky(gram), pull) ** 2)
    variance = max(total - gains[-1], 1e-14 * total, 1e-300) / (len(values) - len(gains))
    extra = np.arange(len(gains) - fixed + 1)
    costs = _TERM_COST * extra + (SIGNIFICANT**2 - 2 * _TERM_COST) * (extra > 0)
    used = fixed + int(np.argmax(gains[fixed - 1 :] / variance - costs))
    inverse = np.linalg.inv(gram[:used, :used])
    return inverse @ pull[:used], np.sqrt(np.diag(inverse) * variance), variance


def levels_of(curves: Array, coefficients: Array) -> Array | None:
    levels = 1 + curves[:, : len(coefficients)] @ coefficients
    return levels if len(coefficients) and levels.min() > 0.1 else None


def running_median(values: Array, step: int | None = None) -> Array:
    """Of 16 stretches, joined by lines; and on each side of a step alone."""
    if step:
        return np.concatenate([running_median(side) for side in np.split(values, [step])])
    parts = np.array_split(np.arange(len(values)), min(16, len(values) // _LEAST_STRETCH))
    medians = [np.median(values[part]) for part in parts]
    return np.interp(np.arange(len(values)), [part.mean() for part in parts], medians)


def in_pairs(values: Array) -> Array:
    """[channel, pair, half]"""
    return values[:, : values.shape[1] // 2 * 2].reshape(len(values), -1, 2)


def coarseness_curves(down: Array, across: Array) -> Array:
    """[measurement, term]: functions that fall off with a pattern's frequencies, the likeliest first."""
    both = [1 / np.sqrt((1 + down) * (1 + across))]
    for scale in (1.5, 6, 0.5, 24):
        both += [np.exp(-down / scale), np.exp(-across / scale), np.exp(-(down + across) / scale)]
    return np.column_stack(both)

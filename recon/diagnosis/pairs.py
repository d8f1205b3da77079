"""What the sums of complementary pairs suggest. They hold none of the scene's detail, so they would all be the same."""

import math
from collections.abc import Iterator

import numpy as np

from recon.diagnosis import statistics
from recon.diagnosis.findings import Findings, Readings, Throughput
from recon.diagnosis.statistics import SIGNIFICANT, WILD, in_pairs, running_median, spread_of
from recon.measurement import TransformOperator
from recon.measurement.basics import Array
from recon.measurement.operators.orders import frequencies

_LEAST_PAIRS = 16


def suspect_pairs(operator: TransformOperator, readings: Readings) -> Iterator[Findings]:
    """Sums that scatter may do so by noise, or because the patterns pass different shares of the light."""
    sums = in_pairs(readings.signal).sum(axis=2)
    good = np.asarray(in_pairs(readings.valid).all(axis=2))
    stated = None if readings.variance is None else in_pairs(readings.variance).sum(axis=2)
    count = readings.signal.shape[1]
    background = _all_off_level(operator, readings, sums)
    sums = sums - 2 * (background or 0)
    step = statistics.step_in(sums.sum(axis=0))
    plain = good & ~_outliers(sums - np.stack([running_median(each, step) for each in sums]), sums, stated)
    if plain.all(axis=0).sum() < _LEAST_PAIRS or not np.mean(sums, axis=1, where=plain).all():
        yield Findings(_by_reading(good & ~plain, count), background=background)
        return
    usual = float(np.median(sums.sum(axis=0)) or np.mean(sums.sum(axis=0))) or 1.0
    shares = sums.sum(axis=0) / usual
    curves = statistics.drift_curves(count, min(24, len(shares) // _LEAST_PAIRS), step and 2 * step)
    columns = np.column_stack([np.ones(len(shares)), curves[: 2 * len(shares) : 2]])
    whole = plain.all(axis=0)
    coefficients = statistics.regress(columns[whole], shares[whole], 1)[0]
    trend = columns[:, : len(coefficients)] @ coefficients
    left = sums - trend * np.mean(sums / trend, axis=1, where=plain, keepdims=True)
    scatter = float(np.mean(left[plain] ** 2))
    dispersion = scatter / (2 if stated is None else float(np.mean(stated[plain])) or math.inf)
    is_usual = stated is not None and not statistics.differs(dispersion, int(plain.sum()))
    drift = statistics.levels_of(curves, coefficients[1:] / coefficients[0])
    found = Findings(
        _by_reading(good & ~plain, count), drift, None, background, None if is_usual else dispersion or None
    )
    yield found
    if operator.basis == "raster":
        return
    noise = (scatter if stated is None else float(np.mean(stated[plain]))) * len(sums) / usual**2
    is_amiss = found.wild is not None or drift is not None or not (is_usual or stated is None)
    if throughput := _throughput(operator, shares, np.asarray(good.all(axis=0)), noise, is_amiss):
        foreseen = throughput.foreseen[: 2 * len(shares) : 2]
        away = sums - foreseen * np.median(sums / foreseen, axis=1, keepdims=True)
        is_gross = np.abs(away) > 0.5 * np.abs(sums - away)  # an error, where throughput alone would scatter less
        wild = _by_reading(good & is_gross & _outliers(away, sums, stated), count)
        yield Findings(wild, None, throughput, background)


def _outliers(away: Array, sums: Array, stated: Array | None) -> Array:
    floor = 0 if stated is None else np.sqrt(np.median(stated, axis=1, keepdims=True))
    return np.asarray(
        np.abs(away) > WILD * np.maximum(np.maximum(spread_of(away, 1), floor), 1e-6 * np.abs(sums).mean())
    )


def _by_reading(marks: Array, count: int) -> Array | None:
    return np.pad(np.repeat(marks, 2, axis=1), [(0, 0), (0, count % 2)]) if marks.any() else None


def _all_off_level(operator: TransformOperator, readings: Readings, sums: Array) -> float | None:
    """The mean reading with every mirror off, if there is one and it stands out of the noise."""
    dark = (operator.rows == 0) & (operator.signs < 0) & readings.valid
    if operator.basis == "raster" or not dark.any():
        return None
    levels = np.mean(readings.signal, axis=1, where=dark | ~dark.any(axis=1, keepdims=True))
    level = float(levels.mean())
    scatter = float(spread_of(np.diff(sums))) ** 2 / 4
    variance = scatter if readings.variance is None else float(readings.variance[dark].mean())
    if np.ptp(levels) > 2 * SIGNIFICANT * math.sqrt(variance):  # only what all channels share can be taken from all
        level = float(levels[np.abs(levels).argmin()])
    return (
        level if SIGNIFICANT * math.sqrt(variance / dark.sum()) / 2 < abs(level) < np.median(np.abs(sums)) / 2 else None
    )


def _throughput(
    operator: TransformOperator, shares: Array, good: Array, noise: float, is_amiss: bool
) -> Throughput | None:
    """A smooth function of each pattern's frequencies, and as much of each sum's own departure as isn't noise."""
    down, across = (each[: 2 * len(shares) : 2] for each in frequencies(operator))
    columns = np.column_stack([np.ones(len(shares)), statistics.coarseness_curves(down, across)])
    logs = np.log(np.clip(shares, 0.1, 10))
    usual = good
    for _ in range(2):  # the second time without gross errors
        coefficients = statistics.regress(columns[usual], logs[usual], 1)[0]
        foreseen = np.exp(columns[:, : len(coefficients)] @ coefficients)
        usual = good & (np.abs(shares / foreseen - 1) < np.maximum(0.5, WILD * math.sqrt(noise)))
        if usual.sum() < _LEAST_PAIRS:
            return None
    if len(coefficients) == 1 and not is_amiss:
        return None
    scatter = max(0.0, float(np.mean((shares / foreseen - 1)[usual] ** 2) - np.mean(noise / foreseen)))
    own = foreseen + scatter / (scatter + noise / foreseen + 1e-300) * (shares - foreseen) * usual
    foreseen, own = (np.pad(np.repeat(each, 2), (0, len(operator.rows) % 2), "edge") for each in (foreseen, own))
    return Throughput(foreseen, own, scatter)

"""Readings that don't belong to their patterns, and the likely cause."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recon.diagnosis.findings import Readings
from recon.diagnosis.smooth_fit import SmoothFit
from recon.diagnosis.statistics import SAMPLED_READINGS
from recon.measurement import BlockOperator, TransformOperator
from recon.measurement.basics import Array
from recon.measurement.operators.orders import ORDERED_HADAMARD, fineness, named_patterns

Roughness = Callable[[Array], float]  # of readings, measurements last: low if they fit the patterns
_DECISIVE = 30.0  # a gain in log-likelihood
_MOST_COEFFICIENTS = 2**16
_SLIPS = {1: "a trigger was dropped", 2: "two triggers were dropped"}
_SLIPS |= {-1: "there is a reading too many", -2: "there are two readings too many"}
_LARGEST = 0.98  # the quantile of sizes above which readings may be wild
_PAIRED_BELOW = 0.05  # of `_unpaired`
_UNPAIRED_ABOVE = 0.35
Choices = tuple[float, ...]
_FLOORS = (0.3, 0.6, 1)  # of the typical coefficient, that the finest are tried at
_PEAKS = (0, 0.1, 0.3, 1, 3)  # of the largest, that the coarsest are tried at


class Mismatch(NamedTuple):
    """The likely cause; and where that is a slip, the reading that belongs to each pattern, so that it can be tried."""

    cause: str
    order: Array | None = None


def _moved(count: int, place: int, by: int) -> Array:
    index = np.arange(count)
    return np.clip(np.where(index < place, index, index - by), 0, count - 1)


def _slip(signal: Array, roughness: Roughness, margin: float) -> tuple[int, int] | None:
    """A place from which the readings fit far better when they are moved along, and by how many."""
    count = signal.shape[-1]

    def moved(place: int, by: int) -> float:
        return roughness(signal[..., _moved(count, place, by)])

    step = -(-count // 8)
    best, place, by = min((moved(place, by), place, by) for by in _SLIPS for place in range(0, count, step))
    if not best < (1 + margin) / 2 * (before := roughness(signal)):
        return None
    while step > 1:
        step = -(-step // 3)
        nearby = range(max(0, place - 2 * step), min(count, place + 3 * step), step)
        best, place = min((moved(near, by), near) for near in nearby)
    return (place, by) if best < margin * before else None


def _slipped(count: int, place: int, by: int, what: str | None = None) -> Mismatch:
    cause = f"{what or _SLIPS[by]} near reading {place + 1:,}, so the later ones belong to other patterns"
    return Mismatch(cause, _moved(count, place, by))


def of_blocks(operator: BlockOperator, readings: Readings) -> Mismatch | None:
    signal, _, variance = readings
    count = signal.shape[2]
    blocks = slice(None, max(1, SAMPLED_READINGS // count))
    fit = SmoothFit.of(operator, 0, blocks)
    signal = signal[0, blocks]
    constant = fit.rest(np.ones((len(signal), count, 1)))[..., 0]
    constant /= np.maximum(np.linalg.norm(constant, axis=1, keepdims=True), 1e-3)
    spread = signal - signal.mean(axis=1, keepdims=True)
    limit = 6 * np.median(np.abs(spread), axis=1, keepdims=True)  # so that wild readings decide nothing
    signal = np.clip(spread, -limit, limit)
    if not (lit := signal.any(axis=1)).any():
        return None

    def unexplained(values: Array) -> float:
        rest = fit.rest(values[..., None])[..., 0]
        left = np.sum(rest**2, axis=1) - np.sum(rest * constant, axis=1) ** 2
        return float(np.mean(left / (count * values.var(axis=1) + 1e-300), where=lit))

    chance = 1 - fit.responses.shape[2] / (count - 1)
    if slip := _slip(signal, unexplained, min(0.85, 1 - 6 / math.sqrt(signal[lit].size))):
        return _slipped(count, *slip)
    is_noise = variance is not None and signal.var(axis=1).mean() < 2 * variance[0, blocks].mean()
    if is_noise or unexplained(signal) < chance - 4 * math.sqrt(2 * (1 - chance) / signal[lit].size):
        return None
    levels = operator.levels(0, blocks)
    if _brightest(levels, signal) > 1.5 * _brightest(levels, np.roll(signal, 7, axis=1)):
        return None
    if unexplained(signal[:, ::-1]) < 0.8 * chance:
        return Mismatch("the readings are in reverse order")
    return Mismatch(
        "no smooth picture explains them; the patterns may be others, or in another order, or --shape may be wrong"
    )


def _brightest(levels: Array, centred: Array) -> float:
    """How much of the readings a block's one best pixel explains, which is much for a scene of points."""
    pulls = np.einsum("...mp,...m->...p", levels, centred)
    return float(np.sum(np.max(pulls, axis=1) ** 2 / (np.sum(centred**2, axis=1) + 1e-300)))


def of_transform(operator: TransformOperator, readings: Readings) -> Mismatch | None:
    signal = readings.signal.sum(axis=0)
    return _of_pairs(operator, signal) if operator.is_paired else _of_singles(operator, signal)


def _of_pairs(operator: TransformOperator, signal: Array) -> Mismatch | None:
    even = len(signal) // 2 * 2
    if slip := _slip(signal, _unpaired, 0.6):  # sums can't tell one reading too many from one too few
        return _slipped(len(signal), *slip, "a trigger was dropped or doubled")
    if _unpaired(signal[:even].reshape(2, -1).T.ravel()) < _unpaired(signal) / 4:
        return Mismatch("all patterns come first and all complements after them; interleave the readings")
    if operator.basis == "raster":
        return None
    coefficients = signal[:even:2] - signal[1:even:2]
    if cause := _other_order(operator, coefficients, fineness(operator)[:even:2]):
        return cause
    sums = signal[:even:2] + signal[1:even:2]
    if _stand_out(coefficients) and _stand_out(sums - np.median(sums)) and _unpaired(signal) > _UNPAIRED_ABOVE:
        return Mismatch("neighbouring readings don't add up to the same, so they may not be pairs")
    return None


def _stand_out(values: Array) -> bool:
    """Whether a few are far larger than most, as a scene's coefficients are and noise isn't."""
    return bool(np.quantile(np.abs(values), _LARGEST) > 8 * np.median(np.abs(values)) > 0)


def _of_singles(operator: TransformOperator, signal: Array) -> Mismatch | None:
    if _unpaired(signal) < _PAIRED_BELOW:
        return Mismatch(
            "neighbouring readings add up to the same, as complementary pairs do; if they are pairs, import them with --pairs. If they aren't, all is well: a pinhole, a slit or a half-dark scene can do the same"
        )
    coefficients = signal - np.median(signal)
    fine = fineness(operator)
    if cause := _other_order(operator, coefficients, fine):
        return cause
    if not _is_ordered(operator) or (np.diff(operator.rows) != 1).any():  # only the natural order shows a slip
        return None

    def surprise(values: Array) -> float:
        return math.exp(_surprise(values, fine, (0.6,), (0.3, 1)) / min(len(signal), _MOST_COEFFICIENTS))

    slip = _slip(coefficients, surprise, math.exp(-_DECISIVE / len(signal) - 0.012))
    return _slipped(len(signal), *slip) if slip else None


def _unpaired(values: Array) -> float:
    """The scatter of neighbours' sums over that of their differences, over the patterns that stand out."""
    first, second = values[2 : len(values) // 2 * 2].reshape(-1, 2).T
    sums = first + second
    differences = np.abs(first - second)
    trend = np.interp(np.arange(len(sums)), [0, len(sums)], [np.median(sums[:16]), np.median(sums[-16:])])
    limit = np.quantile(differences, _LARGEST)
    steps = np.minimum(np.minimum(np.abs(sums - trend), np.abs(np.diff(sums, prepend=sums[1]))), limit)
    return float((np.mean(steps**2) + 1e-300) / (np.mean(np.minimum(differences, limit) ** 2) + 1e-300))


def _is_ordered(operator: TransformOperator) -> bool:
    return operator.basis == "hadamard" and operator.positions is None and operator.size == operator.shape.pixels


def _other_order(operator: TransformOperator, coefficients: Array, fine: Array) -> Mismatch | None:
    if not _is_ordered(operator):
        return None
    sets = {name: named_patterns(name, operator.shape.with_channels(1), len(coefficients)) for name in ORDERED_HADAMARD}
    best, name = min((_surprise(coefficients, fineness(each)), name) for name, each in sets.items())
    return (
        Mismatch(f"their sizes suggest the order {name}") if best < _surprise(coefficients, fine) - _DECISIVE else None
    )


def _surprise(coefficients: Array, fine: Array, floors: Choices = _FLOORS, peaks: Choices = _PEAKS) -> float:
    """Minus the log-likelihood of Cauchy coefficients that fade with their pattern's fineness, at the best floor and peak."""
    size = np.abs(coefficients[1:_MOST_COEFFICIENTS])
    fine = fine[1:_MOST_COEFFICIENTS]
    largest = size.max() or 1
    typical = max(float(np.median(size)), 1e-6 * size.max()) or 1
    scales = (np.hypot(floor * typical, peak * largest / fine) for floor in floors for peak in peaks)
    return min(float(np.sum(np.log(scale + size**2 / scale))) for scale in scales)

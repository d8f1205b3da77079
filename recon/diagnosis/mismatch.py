"""Readings that don't belong to their patterns, and the likely cause."""

import math
from collections.abc import Callable

import numpy as np

from recon.diagnosis.findings import SAMPLED_READINGS
from recon.diagnosis.screening import can_screen, signal_of
from recon.diagnosis.smooth_fit import SmoothFit
from recon.measurement import BlockOperator, Frame, TransformOperator
from recon.measurement.operators import Array
from recon.measurement.orders import ORDERED_HADAMARD, fineness, named_patterns

Roughness = Callable[[Array], float]  # of readings, measurements last: low if they fit the patterns
_DECISIVE = 30.0  # a gain in log-likelihood
_MOST_COEFFICIENTS = 2**16


def mismatch(frame: Frame, source_levels: Array | None) -> str | None:
    """What is wrong, if anything."""
    if not can_screen(frame):
        return None
    operator, (signal, valid, variance) = frame.setup.operator, signal_of(frame)
    if not valid.any() or not np.ptp(signal):
        return None
    signal = signal if source_levels is None else signal / source_levels
    signal = np.where(valid, signal, np.median(signal, axis=-1, keepdims=True))
    if isinstance(operator, BlockOperator):
        return _of_blocks(operator, signal, variance)
    assert isinstance(operator, TransformOperator)
    return _of_transform(operator, signal.sum(axis=0))


def _slip(signal: Array, roughness: Roughness, margin: float) -> str | None:
    """Look for a place from which the readings fit far better when they are moved along by one or two."""
    count = signal.shape[-1]

    def moved(place: int, by: int) -> float:
        index = np.arange(count)
        return roughness(signal[..., np.clip(np.where(index < place, index, index - by), 0, count - 1)])

    step = -(-count // 8)
    best, place, by = min((moved(place, by), place, by) for by in (1, -1, 2, -2) for place in range(0, count, step))
    if not best < (1 + margin) / 2 * (before := roughness(signal)):
        return None
    while step > 1:
        step = -(-step // 3)
        best, place = min(
            (moved(near, by), near) for near in range(max(0, place - 2 * step), min(count, place + 3 * step), step)
        )
    if not best < margin * before:
        return None
    what = (
        "a trigger was dropped",
        "two triggers were dropped",
        "there are two readings too many",
        "there is a reading too many",
    )
    return f"{what[(1, 2, -2, -1).index(by)]} near reading {place + 1:,}, so the later ones belong to other patterns"


def _of_blocks(operator: BlockOperator, signal: Array, variance: Array | None) -> str | None:
    count = signal.shape[2]
    blocks = slice(None, max(1, SAMPLED_READINGS // count))
    fit, signal = SmoothFit.of(operator, 0, blocks), signal[0, blocks]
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
    if cause := _slip(signal, unexplained, min(0.85, 1 - 6 / math.sqrt(signal[lit].size))):
        return cause
    is_noise = variance is not None and signal.var(axis=1).mean() < 2 * variance[0, blocks].mean()
    if is_noise or unexplained(signal) < chance - 4 * math.sqrt(2 * (1 - chance) / signal[lit].size):
        return None
    if _brightest(operator.levels(0, blocks), signal) > 1.5 * _brightest(
        operator.levels(0, blocks), np.roll(signal, 7, axis=1)
    ):
        return None
    if unexplained(signal[:, ::-1]) < 0.8 * chance:
        return "the readings are in reverse order"
    return "no smooth picture explains them; the patterns may be others, or in another order, or --shape may be wrong"


def _brightest(levels: Array, centred: Array) -> float:
    """How much of the readings a block's one best pixel explains, which is much for a scene of points."""
    pulls = np.einsum("...mp,...m->...p", levels, centred)
    return float(np.sum(np.max(pulls, axis=1) ** 2 / (np.sum(centred**2, axis=1) + 1e-300)))


def _of_transform(operator: TransformOperator, signal: Array) -> str | None:
    count, shape = len(signal), (1, *operator.shape[1:])
    even = count // 2 * 2

    def unpaired(values: Array) -> float:
        """The scatter of neighbours' sums over that of their differences, over the patterns that stand out."""
        sums, differences = values[2:even:2] + values[3:even:2], np.abs(values[2:even:2] - values[3:even:2])
        away = np.abs(
            sums
            - np.interp(np.arange(len(sums)), [0, len(sums)], [np.median(part) for part in (sums[:16], sums[-16:])])
        )
        steps = np.minimum(np.minimum(away, np.abs(np.diff(sums, prepend=sums[1]))), np.quantile(differences, 0.98))
        return float(
            (np.mean(steps**2) + 1e-300)
            / (np.mean(np.minimum(differences, np.quantile(differences, 0.98)) ** 2) + 1e-300)
        )

    if operator.is_paired:
        if cause := _slip(signal, unpaired, 0.6):  # sums can't tell one reading too many from one too few
            return f"a trigger was dropped or doubled {cause[cause.index('near') :]}"
        if unpaired(signal[:even].reshape(2, -1).T.ravel()) < unpaired(signal) / 4:
            return "all patterns come first and all complements after them; interleave the readings"
    elif unpaired(signal) < 0.05:
        return "neighbouring readings add up to the same, so they are complementary pairs; import them with --pairs"
    if operator.basis == "raster":
        return None
    coefficients = signal[:even:2] - signal[1:even:2] if operator.is_paired else signal - np.median(signal)
    fine = fineness(operator)[:even:2] if operator.is_paired else fineness(operator)
    is_ordered = operator.basis == "hadamard" and operator.positions is None and operator.size == shape[1] * shape[2]
    if is_ordered:
        own = _surprise(coefficients, fine)
        orders = ((name, fineness(named_patterns(name, shape, len(coefficients)))) for name in ORDERED_HADAMARD)
        best, name = min((_surprise(coefficients, other), name) for name, other in orders)
        if best < own - _DECISIVE:
            return f"their sizes suggest the order {name}"
    if operator.is_paired and unpaired(signal) > 0.35 and _is_structured(coefficients):
        return "neighbouring readings don't add up to the same, so they may not be pairs"
    if (
        operator.is_paired or not is_ordered or (np.diff(operator.rows) != 1).any()
    ):  # only the natural order shows a slip
        return None

    def surprise(values: Array) -> float:
        return math.exp(_surprise(values, fine, (0.6,), (0.3, 1)) / min(count, _MOST_COEFFICIENTS))

    return _slip(coefficients, surprise, math.exp(-_DECISIVE / count - 0.012))


def _is_structured(coefficients: Array) -> bool:
    """Whether they are far from noise, which has no outliers."""
    return bool(np.quantile(np.abs(coefficients), 0.98) > 8 * np.median(np.abs(coefficients)) > 0)


def _surprise(
    coefficients: Array,
    fine: Array,
    floors: tuple[float, ...] = (0.3, 0.6, 1),
    peaks: tuple[float, ...] = (0, 0.1, 0.3, 1, 3),
) -> float:
    """Minus the log-likelihood of Cauchy coefficients that fade with their pattern's fineness, at the best floor and peak."""
    size, fine = np.abs(coefficients[1:_MOST_COEFFICIENTS]), fine[1:_MOST_COEFFICIENTS]
    largest, typical = size.max() or 1, max(float(np.median(size)), 1e-6 * size.max()) or 1
    scales = (np.hypot(floor * typical, peak * largest / fine) for floor in floors for peak in peaks)
    return min(float(np.sum(np.log(scale + size**2 / scale))) for scale in scales)

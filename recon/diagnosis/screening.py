"""Wild readings, a drifting source, a background and excess noise. Each is reported only where chance can't explain it.

Complementary pairs show all four exactly, in their sums. Otherwise the scene's detail has to be told from noise, by
being absent from the finest patterns or the plainest blocks.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from recon.diagnosis.smooth_fit import SmoothFit
from recon.measurement import BlockOperator, Frame, GaussianNoise, PoissonNoise, TransformOperator
from recon.measurement.operators import Array
from recon.measurement.orders import fineness

_SIGNIFICANT = 6.0  # standard errors
_WILD = 8.0  # standard deviations
_MOST_WILD = 0.05  # of the readings; more than this is a wrong model, not a few accidents
_EXCESS = 1.4  # the least dispersion that is taken for excess noise where detail could be its cause
_USUAL_CORNER = 0.1  # of the mean brightness: how much a corner changes from one octave to the next
_SAMPLED_READINGS = 2**15


@dataclass(frozen=True, eq=False)
class Findings:
    """What `screen` found.

    Attributes:
        wild: Marks readings that are to be left out.
        levels: [measurement], the source over its value at the start.
        background: In each reading, beyond the stated one.
        dispersion: The noise's variance over the stated one, if they differ. Where none is stated, over 1.
    """

    wild: Array | None = None
    levels: Array | None = None
    background: float = 0.0
    dispersion: float | None = None


def signal_of(frame: Frame) -> tuple[Array, Array, Array | None]:
    """The readings less dead time and the stated background, which of them count, and their stated variance if there is one."""
    noise, readings = frame.setup.noise, frame.readings.astype(float)
    valid = np.ones(readings.shape, bool) if frame.valid is None else frame.valid
    readings = np.where(valid, readings, 0)
    if isinstance(noise, PoissonNoise):
        rates = noise.rates(readings)
        return rates - noise.background, valid, (rates + 1) * (1 + noise.dead_share * rates)
    assert isinstance(noise, GaussianNoise)
    if noise.top_code:
        valid = valid & (readings > 0) & (readings < noise.top_code)
    signal = readings - noise.background
    return signal, valid, None if noise.sigma is None else noise.sigma**2 + noise.shot_gain * np.abs(signal)


def can_screen(frame: Frame) -> bool:
    operator = frame.setup.operator
    if not isinstance(frame.setup.noise, PoissonNoise | GaussianNoise) or np.iscomplexobj(frame.readings):
        return False
    if isinstance(operator, TransformOperator):
        return len(operator.rows) >= 64 and (operator.is_paired or (operator.basis != "raster" and not operator.signed))
    return isinstance(operator, BlockOperator) and SmoothFit.suits(operator)


def screen(frame: Frame) -> Findings:
    if not can_screen(frame):
        return Findings()
    operator, noise = frame.setup.operator, frame.setup.noise
    signal, valid, variance = signal_of(frame)
    if valid.mean() < 0.5 or not signal.any():
        return Findings()
    if isinstance(operator, TransformOperator) and operator.is_paired:
        return _screen_pairs(operator, signal, valid, variance)
    if isinstance(operator, TransformOperator):
        found = _screen_single(operator, signal, valid, variance)
    else:
        assert isinstance(operator, BlockOperator)
        found = _screen_blocks(operator, signal, valid, variance)
    in_doubt = isinstance(noise, PoissonNoise) and noise.dispersion is None and noise.rates(signal[valid]).mean() > 10
    return (
        found if in_doubt and not 1 / _EXCESS < (found.dispersion or 1) < _EXCESS else replace(found, dispersion=None)
    )


def _spread(values: Array, axis: int | None = None) -> Array:
    """A standard deviation about 0 that wild values don't move."""
    return np.asarray(1.4826 * np.median(np.abs(values), axis=axis, keepdims=axis is not None))


def _curves(count: int, terms: int) -> Array:
    """[measurement, term]: a ramp, then ever faster waves. All start at 0."""
    time = np.linspace(0, 1, count)[:, None]
    return np.concatenate([time, np.sin(np.pi * time * np.arange(1, terms))], axis=1)


def _regress(columns: Array, values: Array, fixed: int) -> tuple[Array, Array, float]:
    """Least squares on the first `fixed` columns, and as many of the next as stand out together.

    Returns the coefficients, their standard errors, and the residual variance.
    """
    gram, pull, total = columns.T @ columns, columns.T @ values, float(values @ values)
    gram += np.diag(1e-12 * np.diag(gram) + 1e-300)
    gains = np.cumsum(np.linalg.solve(np.linalg.cholesky(gram), pull) ** 2)
    variance = max(total - gains[-1], 1e-14 * total, 1e-300) / (len(values) - len(gains))
    extra = np.arange(len(gains) - fixed + 1)
    used = fixed + int(np.argmax(gains[fixed - 1 :] / variance - 6 * extra - (_SIGNIFICANT**2 - 12) * (extra > 0)))
    inverse = np.linalg.inv(gram[:used, :used])
    return inverse @ pull[:used], np.sqrt(np.diag(inverse) * variance), variance


def _levels(curves: Array, coefficients: Array) -> Array | None:
    levels = 1 + curves[:, : len(coefficients)] @ coefficients
    return levels if len(coefficients) and levels.min() > 0.1 else None


def _running_median(values: Array) -> Array:
    """Of 16 stretches, joined by lines."""
    parts = np.array_split(np.arange(len(values)), min(16, len(values) // 8))
    return np.interp(
        np.arange(len(values)), [part.mean() for part in parts], [np.median(values[part]) for part in parts]
    )


def _few(wild: Array) -> Array | None:
    return wild if 0 < wild.sum() <= _MOST_WILD * wild.size else None


def _screen_pairs(operator: TransformOperator, signal: Array, valid: Array, variance: Array | None) -> Findings:
    channels, count = signal.shape
    pairs = count // 2

    def paired(values: Array) -> Array:
        return values[:, : 2 * pairs].reshape(channels, pairs, 2)

    sums, good = paired(signal).sum(axis=2), paired(valid).all(axis=2)
    stated = np.ones_like(sums) if variance is None else paired(variance).sum(axis=2)
    floor = 0 if variance is None else np.sqrt(np.median(stated, axis=1, keepdims=True))
    away = sums - np.stack([_running_median(each) for each in sums])
    scale = np.maximum(np.maximum(_spread(away, 1), floor), 1e-6 * np.abs(sums).mean())
    odd = _few(good & (np.abs(away) > _WILD * scale))
    wild = None
    if odd is not None:
        good, wild = good & ~odd, np.pad(np.repeat(odd, 2, axis=1), [(0, 0), (0, count % 2)])
    background = 0.0
    if operator.basis != "raster" and (dark := (operator.rows == 0) & (operator.signs < 0) & valid).any():
        background = float(signal[dark].mean())  # with every mirror off
        doubt = float(np.median(scale)) ** 2 / 2 if variance is None else float(variance[dark].mean())
        if not _SIGNIFICANT * math.sqrt(doubt / dark.sum()) / 2 < abs(background) < 0.45 * np.abs(sums).mean():
            background = 0.0
    sums = sums - 2 * background
    means = np.mean(sums, axis=1, where=good)
    curves = _curves(count, min(24, pairs // 16))
    strength, whole = means / scale[:, 0] ** 2, good.all(axis=0)
    if whole.sum() < 16 or not means.all():
        return Findings(wild, None, background)
    relative = strength @ sums / (strength @ means)
    columns = np.column_stack([np.ones(pairs), curves[: 2 * pairs : 2]])
    coefficients = _regress(columns[whole], relative[whole] - 1, 1)[0]
    left = (sums - means[:, None] * (1 + columns[:, : len(coefficients)] @ coefficients))[good]
    dispersion = float(np.mean(left**2)) / (2 if variance is None else float(np.mean(stated[good])) or math.inf)
    differs = variance is None or (
        stated.mean() > 20 and abs(dispersion - 1) > 0.1 + _SIGNIFICANT * math.sqrt(2 / left.size)
    )
    return Findings(
        wild, _levels(curves, coefficients[1:] / (1 + coefficients[0])), background, dispersion if differs else None
    )


def _screen_single(operator: TransformOperator, signal: Array, valid: Array, variance: Array | None) -> Findings:
    """Every pattern but the first passes half of the light, give or take a coefficient that fades as patterns get finer."""
    flat, fine = operator.forward(np.ones(operator.shape))[0], fineness(operator)
    flat, is_on = flat / flat.max(), operator.rows == 0
    typical = np.median(signal, axis=1, keepdims=True)
    noise_sd = np.sqrt(np.median(variance)) if variance is not None else _spread(signal - typical)
    wild = (
        valid & ~is_on & (np.abs(signal - typical) > 1.2 * np.abs(typical) + _WILD * noise_sd)
    )  # more than all the light
    wild |= (
        valid
        & ~is_on
        & (fine > 32)
        & (np.abs(signal - typical) > 0.5 * np.abs(typical) + _WILD * noise_sd)
        & (_spread(signal - typical) < 0.02 * typical)
    )
    wild = wild & (_few(wild) is not None)
    good, total = (valid & ~wild).all(axis=0), signal.sum(axis=0)
    if (others := good & ~is_on).sum() < 48 or np.median(total) <= 0:
        return Findings(_few(wild))
    halves = total / np.maximum(2 * flat, 1e-3)
    away = (halves - _running_median(halves)) * 2 * flat
    by_fineness = np.flatnonzero(others)[np.argsort(fine[others], kind="stable")]
    coarse, middle, finest = by_fineness[: max(8, len(by_fineness) // 32)], *np.array_split(by_fineness, 3)[1:]
    floor = max(float(np.std(away[finest])), 1e-7 * float(np.median(total)))
    excess = float(_spread(away[coarse] * fine[coarse])) if operator.positions is None else 0.0
    weights = 1 / np.hypot(floor, excess / fine)
    curves = _curves(len(flat), min(8, len(flat) // 32))
    guess = 2 * float(np.median(halves))
    # Coefficients share a sign where the first corner differs from its surroundings. That is no drift, so each octave
    # of fineness may have its own mean, as large as a corner of ordinary brightness could make it.
    octave = np.zeros(len(flat), int)
    octave[by_fineness] = np.log2(1 + np.arange(len(by_fineness)))
    octaves = int(octave.max()) + 1
    columns = np.column_stack([flat, octave[:, None] == np.arange(octaves), flat[:, None] * curves])[others]
    bounds = np.eye(octaves, columns.shape[1], 1) * 2.0 ** np.arange(octaves)[:, None] / guess
    columns, values = columns * weights[others, None], np.pad(((total - guess * flat) * weights)[others], (0, octaves))
    coefficients, errors, _ = _regress(np.concatenate([columns, bounds]), values, 1 + octaves)
    if len(coefficients) > 1 + octaves:  # with the drift proven, a usual corner measures it better than an extreme one
        coefficients = _regress(np.concatenate([columns, bounds / _USUAL_CORNER]), values, 1 + octaves)[0]
    light, background = guess + coefficients[0], 0.0
    if (good & is_on).any():  # half the light and the background, twice, less all the light and the background
        first = int(np.flatnonzero(good & is_on)[0])
        background = light - total[first]
        if abs(background) < _SIGNIFICANT * math.hypot(errors[0], 1.5 * floor):
            background = 0.0
        elif not _can_be_light(operator, total - background, others, first):
            background, wild = 0.0, wild | is_on
    dispersion = None
    if (
        variance is not None
        and _spread(away[middle]) < 1.15 * _spread(away[finest])
        and (operator.positions is None and _spread(away[coarse]) > 2 * floor)
    ):
        dispersion = floor**2 / float(variance.sum(axis=0)[finest].mean() or math.inf)
    levels = _levels(curves, coefficients[1 + octaves :] / (light - 2 * background or math.inf))
    return Findings(wild if wild.any() else None, levels, background / len(signal), dispersion)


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


def _screen_blocks(operator: BlockOperator, signal: Array, valid: Array, variance: Array | None) -> Findings:
    channels, blocks, count = signal.shape
    if (
        channels > operator.patterns.shape[0]
    ):  # channels share their detail, so they are no more evidence than their sum
        total = None if variance is None else variance.sum(axis=0, keepdims=True)
        found = _screen_blocks(
            operator, signal.sum(axis=0, keepdims=True), np.asarray(valid.all(axis=0, keepdims=True)), total
        )
        wild = None if found.wild is None else np.broadcast_to(found.wild, valid.shape)
        return replace(found, wild=wild, background=found.background / channels)
    step, functions = max(1, _SAMPLED_READINGS // count), SmoothFit.functions(operator)
    every = max(1, channels * blocks // step)
    wild, curves = np.zeros_like(valid), _curves(count, min(8, count // 8))
    stated = np.zeros_like(signal) if variance is None else variance
    columns, values, ratios = [], [], []
    for channel, start in ((channel, start) for channel in range(channels) for start in range(0, blocks, step)):
        at = channel, slice(start, start + step)
        fit = SmoothFit.of(operator, *at)
        rest, mended, wild[at] = _without_wild(fit, signal[at], valid[at], np.median(stated[at], axis=1, keepdims=True))
        picked = slice(None, None, every)
        fit = SmoothFit(fit.responses[picked])
        scatter = np.sum(rest[picked] ** 2, axis=1) / (count - functions)
        smooth = (mended - rest)[picked, :, None]
        effects = fit.rest(np.concatenate([np.ones_like(smooth), smooth * curves], axis=2))
        weights = 1 / np.sqrt(np.maximum(scatter, np.median(scatter) / 4) + 1e-14 * np.mean(signal[at] ** 2) + 1e-300)
        columns.append((effects * weights[:, None, None]).reshape(-1, effects.shape[2]))
        values.append((rest[picked] * weights[:, None]).ravel())
        bright = stated[at][picked].mean(axis=1)
        ratios.append(scatter[bright > 10] / bright[bright > 10])
    coefficients, errors, _ = _regress(np.concatenate(columns), np.concatenate(values), 1)
    background = float(coefficients[0])
    # Patterns that all pass as much light can't tell a background from the scene, and then rounding is all that is fitted.
    is_told = np.ptp(flux := operator.levels(0, slice(1))[0].sum(axis=1, dtype=float)) > 1e-3 * np.abs(flux).max()
    if not is_told or abs(background) < _SIGNIFICANT * errors[0]:
        background = 0.0
    levels = _levels(curves, coefficients[1:])
    if levels is not None and background:  # the background doesn't drift
        levels = 1 + (levels - 1) * signal[valid].mean() / (signal[valid].mean() - background)
    return Findings(
        _few(wild),
        levels,
        background,
        None if levels is not None else _floor(np.concatenate(ratios), count - functions),
    )


def _without_wild(fit: SmoothFit, signal: Array, valid: Array, stated: Array) -> tuple[Array, Array, Array]:
    """The residuals and the readings, once wild and missing ones are replaced by their fit; and which were wild."""
    from scipy.special import stdtrit

    _, count, functions = fit.responses.shape
    limit = max(_WILD, -stdtrit(0.37 * (count - functions), 1e-8))  # a median's scale is worth 37 % of its samples
    alone = max(_WILD, -stdtrit(count - functions - 1, 1e-11))
    free = np.maximum(1 - fit.leverage, 0.05)
    mended, wild = np.where(valid, signal, np.median(signal, axis=1, keepdims=True)), np.zeros_like(valid)
    for _ in range(30):
        rest = fit.rest(mended[..., None])[..., 0]
        size = np.abs(rest) / np.sqrt(free)
        scale = np.maximum(_spread(size, 1), 1e-5 * np.abs(mended).mean())
        found = (size > np.maximum(limit * scale, _WILD * np.sqrt(stated))) & (
            size > 0.7 * size.max(axis=1, keepdims=True)
        )
        # In a small block, one wild reading disturbs all the others, so the largest is also judged by the fit without it.
        top = size.max(axis=1, keepdims=True)
        others = np.sqrt(np.maximum(np.sum(rest**2, axis=1, keepdims=True) - top**2, 0) / (count - functions - 1))
        found |= (size == top) & (
            top > np.maximum(alone * others, _WILD * np.sqrt(stated) + 1e-4 * np.abs(mended).mean())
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
        return float(ratios.mean()) if ratios.mean() < 1 - _SIGNIFICANT * math.sqrt(2 / freedom / len(ratios)) else None
    return float(low) if middle < 1.2 * low else None

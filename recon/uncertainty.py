"""Error bars from the readings alone, for any solver. The variance of each pixel has two parts.

What the solver gets wrong: the estimate is measured and solved again, and so is that result. Each is smoother than the
last, and so is easier. The errors shrink from one to the next, and the same factor leads back to the scene's own.

What the prior has removed: the readings' misfit is traced back to the pixels. Where it is stronger than in those two
solves, which lost nothing but noise, the scene has something that the estimate lacks.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from recon.diagnosis.findings import Findings
from recon.estimate import Estimate, as_image
from recon.measurement import Frame, Measurement, Setup
from recon.measurement.basics import Array, InputError, as_planes, stream
from recon.solvers.terms.data_steps import DataStep
from recon.solvers.terms.likelihood import Likelihood

Solve = Callable[[Measurement], Estimate]
_SPOT_PX, _NEAR_PX, _WIDE_PX = 1.0, 3.0, 5.0  # the widths over which squares are averaged
_SPOT_GAIN = 4.0  # smoothing over a spot's own width halves its peak, and so quarters its square
_SHARPNESS = (1, 2, 4)  # bounds of the classes of pixels, by their squared detail over that around them
_MOST_GROWTH = 6.0  # of the errors, from one solve back to the one before
_SURE = 3.0  # times the noise's power: a spot that stands out this far is there
_HIDDEN = (3 / 5) ** 2  # of that power: in the dark a spot of 3 standard deviations may be lost, and must lie within 5
_LEAST_SQUARES = 1e3  # the variance that a misfit is traced back with, over the image's mean square
_GRADIENT_STEPS = 16


def _mean(values: Array, width_px: float) -> Array:
    return np.asarray(gaussian_filter(values, width_px, axes=(1, 2)))


def _moves(shape: tuple[int, ...], number: int, may_turn: bool) -> Array:
    """For each pixel, the one that it takes its value from. Each square of the image is transposed, then all is flipped and shifted."""
    places = np.arange(shape[0] * shape[1]).reshape(shape)
    side = min(shape)
    for start in range(0, (max(shape) - side + 1) * may_turn, side):
        square = places[start : start + side] if shape[0] > side else places[:, start : start + side]
        square[...] = square.T.copy()
    axes, shift = (((0,), (1, 2)), ((0, 1), (-2, -1)))[number]
    return np.roll(np.flip(places, axes), shift, (0, 1)).ravel()


def _replicate(frame: Frame, image: Array, number: int, solve: Solve) -> tuple[Array, Array]:
    """The estimate of `image` from new readings, and their misfit.

    The image is moved for it, since as it is, it has nothing in the patterns' blind spots. A scan's object isn't
    turned, because the coils are known only where it lies.
    """
    setup = frame.setup
    sources = _moves(image.shape[1:], number, may_turn="coil" not in setup.operator.reading_axes)
    moved = image.reshape(len(image), -1)[:, sources].reshape(image.shape)
    again = replace(frame, readings=setup.noise.sample(setup.operator, moved, stream(0, "bootstrap", number)))
    estimate = solve(Measurement.of([again]))
    found = as_planes(estimate.image)
    misfit = _misfit(replace(again, setup=Setup(estimate.operator or setup.operator, setup.noise)), found)
    found, misfit = (
        each.reshape(len(image), -1)[:, np.argsort(sources)].reshape(image.shape) for each in (found, misfit)
    )
    return np.abs(found) * np.exp(1j * np.angle(image)) if np.iscomplexobj(image) else found, misfit


def _misfit(frame: Frame, image: Array, findings: Findings | None = None) -> Array:
    """What least squares would add to an image, beyond its local level."""
    data = Likelihood(frame, findings)
    image = (image / data.unit).astype(data.target.dtype)
    variance = _LEAST_SQUARES * float(np.mean(np.abs(image) ** 2)) + 1e-12
    misfit = data.detail_of(data.misfit(image) * data.valid)
    return (
        DataStep(data, _GRADIENT_STEPS).change(misfit, variance, data.variance(image), data.informative(image))
        * data.unit
    )


def _wrong(image: Array, first: Array, second: Array) -> Array:
    """From the squared errors of the two solves."""
    least = 0.01 * first.mean(axis=(1, 2), keepdims=True) + 1e-300
    growth = np.clip((_mean(first, _WIDE_PX) + least) / (_mean(second, _WIDE_PX) + least), 1, _MOST_GROWTH)
    midway = (first + second) / 2  # half a step further from the scene than the first
    around = _around(midway) + 1e-6 * least
    # Averaging spreads the error of a point or an edge over its neighbours. Pixels that are as sharp take it back together.
    detail = np.abs(image - _mean(image, _SPOT_PX)).astype(float) ** 2
    kinds = np.digitize(detail / (_around(detail) + 1e-300), _SHARPNESS).ravel()
    factors = (np.bincount(kinds, midway.ravel()) + around.mean()) / (
        np.bincount(kinds, around.ravel()) + around.mean()
    )
    return np.asarray(around * factors[kinds].reshape(image.shape) * growth**1.5)


def _around(values: Array) -> Array:
    return 0.6 * _mean(values, _SPOT_PX) + 0.4 * _mean(values, _NEAR_PX)


def _removed(image: Array, own: Array, others: list[Array]) -> Array:
    """From the misfit of the real readings, and of the replicates': in single pixels, and in spots of a few."""
    power = np.abs(image).astype(float) ** 2
    most = (
        _mean(power, _NEAR_PX) + power.mean(axis=(1, 2), keepdims=True) + 1e-300
    )  # no more can hide than there is light
    removed = np.zeros(image.shape)
    for width, gain in ((0, 1.0), (_SPOT_PX, _SPOT_GAIN)):
        real, *drawn = (np.abs(_mean(each, width)).astype(float) ** 2 for each in (own, *others))
        noise = _mean(np.mean(drawn, axis=0), _WIDE_PX)
        spread = np.maximum(_mean(real, _WIDE_PX) - noise, 0)
        removed += gain * spread * most / (spread + most)
    is_dark = 1 / (1 + 10 * _mean(power, _NEAR_PX) / (power.mean(axis=(1, 2), keepdims=True) + 1e-300))
    hidden = _HIDDEN * is_dark * noise * most / (noise + most)
    return np.asarray(removed + _SPOT_GAIN * np.maximum(_mean(real, _SPOT_PX) - _SURE * noise, hidden))


def uncertainty(frame: Frame, estimate: Estimate, solve: Solve) -> Array:
    """A standard deviation for each value of the estimate. docs/benchmarks.md has the measured coverage."""
    image = as_planes(estimate.image)
    faults = estimate.findings.of_the_readings()
    frame = replace(frame, setup=Setup(estimate.operator or frame.setup.operator, estimate.noise))
    if not frame.setup.operator.is_known:
        raise InputError("this method doesn't find the coils' sensitivities, which error bars need; use auto")
    tame = faults.tamed(frame)
    first, first_misfit = _replicate(tame, image, 0, solve)
    second, second_misfit = _replicate(tame, first, 1, solve)
    wrong = _wrong(image, *(np.abs(each).astype(float) ** 2 for each in (first - image, second - first)))
    return as_image(np.sqrt(wrong + _removed(image, _misfit(frame, image, faults), [first_misfit, second_misfit])))

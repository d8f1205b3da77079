"""Scenes on a black background, where it matters that light is never negative.

The non-local prior suits anything with a shape. Two kinds of scene have better priors of their own: a few points, and
flat patches of one brightness. Each is solved too, and gets a share of the result by how well it suits the readings.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recon.measurement.basics import Array, smoothed
from recon.priors.base import Prior
from recon.priors.total_variation import TotalVariation
from recon.solvers.admm import DataTerm, Stage, admm, last_of
from recon.solvers.auto.efforts import Effort
from recon.solvers.terms.data_steps import DataStep, FrameByFrame, conjugate_gradients
from recon.solvers.terms.likelihood import Likelihood

_LEAST_NEGATIVE = 0.05  # of an estimate's pixels. Noise puts about half of a black region below 0
_BLACK = 0.005  # of the brightest value
_FIRST, _LAST = 12.0, 0.8  # the second pass's variances, over the last of the first pass
_LIT = 0.2  # of the typical brightness: from here on a pixel is free to change
_LEAST_FREEDOM = 0.02  # of a black pixel, so that a faint object can still appear
_ROUNDS, _GRADIENT_STEPS = 24, 12  # of `as_points`
_POWER = 1.25  # of a pixel's brightness, in its variance. 1 is the l1 norm, and 2 favours few points the most
_SPREAD = 0.1  # the brightest pixel's variance, over its square
_SMOOTHEST_POINTS = 0.93  # a smoother estimate is never of points, so they aren't tried
_FLAT_PRIOR = TotalVariation(strength=0.3)
# The log-odds of each share, as weights of its `evidence`. `benchmarks/targets.py fit` finds them, on generated scenes.
POINTS_WEIGHTS = (-5.6, -9.2, -1.5, -2.7)
PATCHES_WEIGHTS = (-7.4, -10.5, 7.7)


class Rival(NamedTuple):
    image: Array
    evidence: list[float]

    def share(self, weights: tuple[float, ...]) -> float:
        return float(1 + np.tanh(np.dot(weights, self.evidence) / 2)) / 2


def has_black(image: Array) -> bool:
    top = float(image.max())
    negative, dark = (np.count_nonzero(image < limit) / image.size for limit in (0, _BLACK * top))
    return top > 0 and bool(negative > _LEAST_NEGATIVE or dark > 0.5)


def _typical(image: Array) -> float:
    """The brightness at which the light lies, however much of the picture is black."""
    return float(np.sum(image**2, dtype=float) / (np.sum(image, dtype=float) or 1)) or 1.0


def _freedom(image: Array) -> Array:
    return np.clip(smoothed(image, 3) / np.float32(_LIT * _typical(image)), _LEAST_FREEDOM, 1)


@dataclass(frozen=True)
class _WhereLit:
    """A data term that leaves black pixels nearly as they are."""

    term: DataTerm

    def step(self, guess: Array, variance: Array, estimate: Array) -> Array:
        return self.term.step(guess, variance * _freedom(estimate)[0], estimate)


def never_negative(data: Likelihood, image: Array, variance: Array, prior: Prior, effort: Effort) -> Array:
    """A second pass, in which light stays out of the black and never goes below 0. Clipping alone would add light there."""

    def clipped(noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        return np.maximum(noisy + _freedom(guide) * (prior(noisy, variance, guide, iteration) - noisy), 0)

    factors = np.geomspace(_FIRST, _LAST, effort.iterations // 2 + 1, dtype=np.float32)
    stages = [Stage(each * variance, effort.last_step_size, relaxation=1.5) for each in factors]
    term = _WhereLit(FrameByFrame([DataStep(data, 2 * effort.gradient_steps)]))
    return last_of(admm(term, clipped, stages, np.maximum(image, 0)[:, None]))


def as_points(data: Likelihood) -> Array:
    """Reweighted least squares: each pixel may vary the more, the brighter it was. The faint ones fade to nothing."""
    image = np.maximum(data.level(data.target, 9), 0)
    first = DataStep(data, _GRADIENT_STEPS)
    for _ in range(2):
        wide = (30 * float(image.mean())) ** 2 + 1e-12
        image = image + first.change(data.misfit(image), wide, data.variance(image), data.valid)
    for index in range(_ROUNDS):
        image = np.maximum(image, 0)
        top = float(image.max()) + 1e-12
        variance = np.asarray(_SPREAD * top**2 * ((image / top) ** _POWER + 1e-9 + 0.01 * 0.3**index), np.float32)
        weights = data.informative(image) / (data.variance(image).readings + np.float32(1e-7))

        def normal(each: Array, weights: Array = weights, variance: Array = variance) -> Array:
            return data.adjoint(weights * data.forward(each)) + each / variance

        residual = data.adjoint(weights * data.misfit(image)) - image / variance
        image = conjugate_gradients(normal, image, residual, variance, _GRADIENT_STEPS, tolerance=1e-3)
    return np.maximum(image, 0)


def _greyness(image: Array) -> float:
    """The logarithm of how far the pixels are from being either black or of one brightness."""
    return float(np.log(1e-3 + np.minimum(image, np.abs(_typical(image) - image)).mean() / (image.mean() + 1e-12)))


def rivals(data: Likelihood, shaped: Array, solve: Callable[[Prior], Array]) -> tuple[Rival | None, Rival]:
    """The scene as points and as patches, each with its evidence against the non-local estimate, `shaped`."""
    variance = data.total_variance(shaped)

    def misfit(image: Array) -> float:
        return 1 + float(
            np.sum(data.misfit(image) ** 2 / (variance + 1e-12), where=data.informative(image), dtype=float)
        )

    flat = data.with_light_kept(solve(_FLAT_PRIOR))
    patches = Rival(flat, [1, _greyness(flat), _greyness(shaped)])
    along = np.sum(shaped[:, 1:] * shaped[:, :-1]) + np.sum(shaped[..., 1:] * shaped[..., :-1])
    smoothness = float(along / (2 * np.sum(shaped**2) + 1e-30))
    if smoothness > _SMOOTHEST_POINTS:
        return None, patches
    sparse = data.with_light_kept(as_points(data))
    count = 1 + np.count_nonzero(sparse > 0.01 * sparse.max())
    cost = np.arcsinh((misfit(sparse) - misfit(shaped)) / count)
    return Rival(sparse, [1, smoothness, cost, np.log(count / np.count_nonzero(data.valid))]), patches


def blended(shaped: Array, points: Rival | None, patches: Rival, weights: tuple[float, ...] = ()) -> Array:
    weights = weights or POINTS_WEIGHTS + PATCHES_WEIGHTS
    image = shaped + patches.share(weights[len(POINTS_WEIGHTS) :]) * (patches.image - shaped)
    return image + points.share(weights[: len(POINTS_WEIGHTS)]) * (points.image - image) if points else image

"""Error bars from the readings alone, by a bootstrap: measure the estimate again, and see what the solver gets wrong."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from recon.diagnosis.findings import Findings
from recon.estimate import Estimate, as_image
from recon.measurement import Frame, Measurement, Setup
from recon.measurement.basics import Array, as_planes, stream
from recon.solvers.terms.likelihood import Likelihood

# The estimate lacks the detail that the solver lost, so it is easier than the scene, and its errors are too small.
# A product of powers makes up for that. benchmarks/uncertainty.py fits them on scikit-image's pictures.
_POWERS = {  # by `is_coarse_first`
    False: (0.65, 0.33, 0.04, 0.15, 0.1, 0.14, -0.1, 0.05, -0.16, 0.5, 0.27),
    True: (0.61, 0.26, -0.11, 0.03, 0.56, 0.11, 0.08, 0.22, -0.26, 0.2, 0.07),
}
# Below this size, pictures from coarse-first patterns err less than those powers say, by a power of the size.
_SMALL_PIXELS = 128**2
_SIZE_POWER = 0.18
_NEAR_PX, _WIDE_PX = 1.2, 5.0
_MOVES = (((1, 2), (3, 5)), ((1,), (5, 2)), ((2,), (7, -1)))  # axes to flip, and a shift
Solve = Callable[[Measurement], Estimate]


def _replicate(frame: Frame, setup: Setup, image: Array, number: int, solve: Solve) -> tuple[Array, Array]:
    """The estimate of `image` from new readings, and their misfit.

    The image is flipped and shifted for it, since as it is, it has nothing in the patterns' blind spots.
    """
    axes, shift = _MOVES[number]
    moved = np.roll(np.flip(image, axes), shift, (1, 2))
    readings = setup.noise.sample(setup.operator, moved, stream(0, "bootstrap", number))
    again = replace(frame, readings=readings, setup=setup)
    found = as_planes(solve(Measurement.of([again])).image)
    found, misfit = (np.flip(np.roll(each, -np.array(shift), (1, 2)), axes) for each in (found, _misfit(again, found)))
    return np.abs(found) * np.exp(1j * np.angle(image)) if np.iscomplexobj(image) else found, misfit


def _misfit(frame: Frame, image: Array, findings: Findings | None = None) -> Array:
    """The square of what the readings hold beyond an image, traced back to the pixels."""
    data = Likelihood(frame, findings, 1.0)
    return np.abs(data.adjoint(data.detail_of(data.misfit(image) * data.valid) * data.valid)) ** 2


def bootstrap_terms(frame: Frame, estimate: Estimate, solve: Solve) -> tuple[Array, Array]:
    """The replicates' squared error around each pixel, and the logarithms of what corrects it, [term, channel, y, x]."""
    image = as_planes(estimate.image)
    setup = Setup(estimate.operator or frame.setup.operator, estimate.noise)
    first, first_misfit = _replicate(frame, setup, image, 0, solve)
    second, second_misfit = _replicate(frame, setup, image, 1, solve)
    error = (np.abs(first - image) ** 2 + np.abs(second - image) ** 2) / 2
    later = np.abs(_replicate(frame, setup, first, 2, solve)[0] - first) ** 2  # how fast the errors shrink, once more
    misfit = _misfit(replace(frame, setup=setup), image, Findings(drift=estimate.source_levels))
    detail = np.abs(image - gaussian_filter(image, 1, axes=(1, 2))) ** 2

    def logs(squares: Array) -> Array:
        """Of its mean near each pixel, further around, and overall."""
        squares = squares.astype(float)
        overall = np.broadcast_to(squares.mean(axis=(1, 2), keepdims=True), squares.shape)
        near, wide = (gaussian_filter(squares, size, axes=(1, 2)) for size in (_NEAR_PX, _WIDE_PX))
        return np.log(np.stack([near, wide, overall]) + 0.01 * overall + 1e-300)

    own = logs(error)
    shrinking = np.clip(own - logs(later), -1, 2)
    excess = np.clip(logs(misfit) - logs((first_misfit + second_misfit) / 2), -1, 2)
    bias = logs(np.abs(first + second - 2 * image) ** 2 / 4) - own  # higher where both replicates err alike
    texture = np.clip(logs(detail) - own, -5, 5)
    terms = [np.ones(image.shape), own[0] - own[1], own[2] - own[1], *shrinking[1:], *excess[1:], *texture[:2]]
    return np.exp(own[1]), np.stack([*terms, *bias[1:]])


def uncertainty(frame: Frame, estimate: Estimate, solve: Solve) -> Array:
    """A standard deviation for each value of the estimate: 90 % of true values lie within 1.645 of them."""
    variance, terms = bootstrap_terms(frame, estimate, solve)
    coarse_first = frame.setup.operator.is_coarse_first
    scale = min(variance[0].size / _SMALL_PIXELS, 1) ** _SIZE_POWER if coarse_first else 1
    return as_image(scale * np.sqrt(variance) * np.exp(np.tensordot(_POWERS[coarse_first], terms, 1)))

"""Error bars from the readings alone, by a bootstrap: measure the estimate again, and see what the solver gets wrong."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from recon.measurement import Frame, GaussianNoise, Measurement, PoissonNoise, SensorNoise, Setup
from recon.measurement.operators import Array
from recon.measurement.record import as_planes
from recon.measurement.streams import stream
from recon.solvers.estimate import Estimate, as_image

# The estimate lacks the detail that the solver lost, so it is easier than the scene, and its errors are too small.
# These make up for that. benchmarks/uncertainty.py fits them on scikit-image's pictures, and checks them on others.
_NEAR_PX, _WIDE_PX = 1.5, 8.0
_WEIGHTS = (1.0, 1.0, 0.3, 0.1)
_ROUNDS = 3


def bootstrap_terms(frame: Frame, estimate: Estimate, solve: Callable[[Measurement], Estimate]) -> Array:
    """[term, channel, y, x]: the rehearsals' squared error near each pixel, further around, overall, and the estimate's own detail."""
    image = as_planes(estimate.image)
    setup = Setup(estimate.operator or frame.setup.operator, estimate.noise)
    squares = np.zeros(image.shape)
    for turn in range(_ROUNDS):
        # Turned and shifted, the scene meets the patterns' blind spots anew; as it is, it lies in none.
        shift, axes = (3 + 2 * turn, 5 - 3 * turn), [(1, 2), (1,), (2,)][turn % 3]
        scene = np.roll(np.flip(image, axes), shift, (1, 2))
        readings = _drawn(setup, scene, stream(0, "bootstrap", turn))
        again = solve(
            Measurement(readings[None], setup.operator, setup.noise, None if frame.valid is None else frame.valid[None])
        )
        error = (
            np.abs(as_planes(again.image)) - np.abs(scene) if np.iscomplexobj(scene) else as_planes(again.image) - scene
        )
        squares += np.flip(np.roll(np.abs(error) ** 2, np.negative(shift), (1, 2)), axes) / _ROUNDS
    near, wide = (gaussian_filter(squares, size, axes=(1, 2)) for size in (_NEAR_PX, _WIDE_PX))
    overall = np.broadcast_to(squares.mean(axis=(1, 2), keepdims=True), squares.shape)
    detail = gaussian_filter(np.abs(image - gaussian_filter(image, 1, axes=(1, 2))) ** 2, _NEAR_PX, axes=(1, 2))
    return np.stack([near, wide, overall, np.sqrt(detail * wide)])


def uncertainty(frame: Frame, estimate: Estimate, solve: Callable[[Measurement], Estimate]) -> Array:
    """A standard deviation for each value of the estimate: 90 % of true values lie within 1.645 of them."""
    return as_image(np.sqrt(np.tensordot(_WEIGHTS, bootstrap_terms(frame, estimate, solve), 1)))


def _drawn(setup: Setup, scene: Array, rng: np.random.Generator) -> Array:
    """Readings of a scene, by the noise model."""
    operator, noise = setup.operator, setup.noise
    if isinstance(noise, SensorNoise):
        exposed = noise.pixel_gain * scene + np.sqrt(noise.shot_variance(scene)) * rng.standard_normal(scene.shape)
        mean = noise.background + noise.reading_gain * operator.forward(exposed)
        return np.clip(rng.normal(mean, np.sqrt(noise.read_variance)), 0, noise.top_code)
    mean = operator.forward(scene.astype(np.result_type(scene, float)))
    if isinstance(noise, PoissonNoise):
        rates, spread = np.maximum(mean, 0) + noise.background, noise.dispersion or 1
        counts = spread * rng.poisson(rates / spread)
        return np.asarray(np.rint(counts / (1 + noise.dead_share * counts)))
    assert isinstance(noise, GaussianNoise)
    draws = rng.standard_normal((*mean.shape, 2)) @ ([1, 1j] if np.iscomplexobj(mean) else [1, 0])
    return np.asarray(
        mean + noise.background + np.sqrt((noise.sigma or 0) ** 2 + noise.shot_gain * np.abs(mean)) * draws
    )


def with_uncertainty(frame: Frame, estimate: Estimate, solve: Callable[[Measurement], Estimate]) -> Estimate:
    return replace(estimate, sigma=uncertainty(frame, estimate, solve))

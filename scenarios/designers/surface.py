"""A smooth surface through noisy trials, by Gaussian-process regression."""

import numpy as np

from recon.measurement.basics import Array

# In the logarithm of an error, over a unit cube.
_LENGTH = 0.9
_BOWL = 0.4  # times the squared distance from the centre: what is expected before any trial
_SPREAD = 0.12
_SCENE_SPREAD = 0.15  # that all trials on one scene share
_NOISE = 0.1
_WORST = 0.4  # above the median. A failure says only that a place is bad, and mustn't bend the rest


def predicted(points: Array, scenes: Array, values: Array, asked: Array) -> tuple[Array, Array]:
    """The mean and the standard deviation at `asked` [point, dimension], from `values` at `points` on numbered `scenes`."""

    def covariance(left: Array, right: Array) -> Array:
        return np.asarray(_SPREAD**2 * np.exp(-np.sum((left[:, None] - right) ** 2, axis=2) / (2 * _LENGTH**2)))

    def expected(places: Array) -> Array:
        return np.asarray(_BOWL * np.sum((places - 0.5) ** 2, axis=1))

    typical = np.median(values[np.isfinite(values)])
    own = covariance(points, points) + _SCENE_SPREAD**2 * (scenes[:, None] == scenes) + _NOISE**2 * np.eye(len(points))
    cross = covariance(points, asked)
    weights = np.linalg.solve(own, cross)
    surprises = np.minimum(values, typical + _WORST) - expected(points)
    mean = expected(asked) + surprises.mean() + (surprises - surprises.mean()) @ weights
    return mean, np.sqrt(np.maximum(_SPREAD**2 - np.sum(weights * cross, axis=0), 0))

"""A smooth surface through noisy trials, by Gaussian-process regression."""

import numpy as np

from recon.measurement.basics import Array

# In the logarithm of an error, over a unit cube.
_LENGTH = 0.9
_SPREAD = 0.25
_SCENE_SPREAD = 0.15  # that all trials on one scene share
_NOISE = 0.08
_WORST = 0.6  # above the median. A failure says only that a place is bad, and mustn't bend the rest


def predicted(points: Array, scenes: Array, values: Array, asked: Array) -> tuple[Array, Array]:
    """The mean and the standard deviation at `asked` [point, dimension], from `values` at `points` on numbered `scenes`."""

    def covariance(left: Array, right: Array) -> Array:
        return np.asarray(_SPREAD**2 * np.exp(-np.sum((left[:, None] - right) ** 2, axis=2) / (2 * _LENGTH**2)))

    typical = np.median(values[np.isfinite(values)])
    own = covariance(points, points) + _SCENE_SPREAD**2 * (scenes[:, None] == scenes) + _NOISE**2 * np.eye(len(points))
    cross = covariance(points, asked)
    weights = np.linalg.solve(own, cross)
    mean = np.minimum(values - typical, _WORST) @ weights
    return mean + typical, np.sqrt(np.maximum(_SPREAD**2 - np.sum(weights * cross, axis=0), 0))

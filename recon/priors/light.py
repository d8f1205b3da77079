"""Giving back the light that a prior takes from an estimate, or adds to it."""

import math

import numpy as np

from recon.measurement.basics import Array, smoothed

_PHOTONS = 1000  # in a region whose sum is restored; fewer would bring their noise back with it
_LEAST_WINDOW = 15  # pixels


def light_ratio(measured: Array, predicted: Array, photons: float) -> Array:
    """[..., y, x]: the factor that gives each region of an estimate the sum that was measured there.

    Args:
        measured: The light in each pixel, by the readings alone. It may be negative.
        predicted: The same, by the estimate.
        photons: In the mean pixel, which sets the size of a region.
    """
    window = max(_LEAST_WINDOW, round(math.sqrt(_PHOTONS / max(photons, 1e-9) / 2)))
    window = min(window, 2 * max(measured.shape[-2:])) | 1
    ballast = 0.1 * float(predicted.mean(dtype=float)) or 1.0  # keeps the ratio near 1 where it is dark
    excess, light = (smoothed(smoothed(each, window), window) for each in (measured - predicted, predicted))
    ratio = np.clip(1 + excess / (light + ballast), 0.5, 2)
    total = float(np.sum(ratio * predicted, dtype=float))
    return ratio * np.float32(max(0.0, float(measured.sum(dtype=float))) / total if total > 0 else 1)

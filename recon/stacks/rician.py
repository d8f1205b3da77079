"""Magnitudes of complex Gaussian noise. Denoising finds their mean, which lies above the signal; this takes it back down."""

import functools

import numpy as np
import scipy

from recon.measurement.basics import Array, smoothed

_MOST_SAMPLES = 200_000
_FAINT_SHARE = 0.002  # of the values within one sigma of 0; with fewer the bias is too small to matter
_ZERO_SHARE = 0.2  # of those that may be exactly 0: clipped noise and low counts have far more


@functools.cache
def _table() -> tuple[Array, Array]:
    """Signal and mean magnitude, in sigmas."""
    signal = np.concatenate([np.linspace(0, 8, 801), np.geomspace(8.1, 1e3, 200)])
    half = signal**2 / 4
    return signal, np.sqrt(np.pi / 2) * ((1 + 2 * half) * scipy.special.i0e(half) + 2 * half * scipy.special.i1e(half))


def signal_of(means: Array, sigma: float) -> Array:
    """The signal whose magnitude has this mean."""
    signal, mean = _table()
    return np.maximum(means - sigma * np.interp(means / sigma, mean, mean - signal, right=0), 0)


def sample(stack: Array, complete: Array) -> Array:
    """[channel, pixel], at evenly spread pixels."""
    places = np.flatnonzero(complete)
    return stack.reshape(len(stack), -1)[:, places[:: max(1, len(places) * len(stack) // _MOST_SAMPLES)]]


def looks_rician(values: Array, sigmas: Array) -> bool:
    """Whether sampled values come close to 0, yet never cross it and seldom touch it."""
    faint = values[values < sigmas[:, None]]
    return bool(faint.size > _FAINT_SHARE * values.size and faint.min() >= 0 and np.mean(faint == 0) < _ZERO_SHARE)


def sigma_from_spread(stack: Array, complete: Array, spreads: Array) -> float:
    """The noise whose magnitudes would scatter as these do. Where the signal is faint, they scatter less than it."""
    signal, mean = _table()
    means = np.concatenate([sample(smoothed(plane, 5)[None], complete)[:, :: len(stack)] for plane in stack])
    sigma = spread = float(np.sqrt(np.mean(spreads**2)))
    for _ in range(20):
        sigma = spread / float(np.sqrt(np.mean(np.interp(means / sigma, mean, 2 + signal**2 - mean**2))))
    return sigma


def likeliest_sigma(values: Array, means: Array, guess: float) -> float:
    """Refine sigma by maximum likelihood, given the values' denoised means. The floor that they show fixes it closely."""
    values, means = values.astype(float) / guess, means.astype(float) / guess

    def misfit(sigma: float) -> float:
        signal = signal_of(means, sigma)
        terms = (values - signal) ** 2 / (2 * sigma**2) - np.log(scipy.special.i0e(values * signal / sigma**2))
        return float(np.mean(terms)) + 2 * np.log(sigma)

    return guess * float(scipy.optimize.minimize_scalar(misfit, bounds=(0.85, 1.15), options={"xatol": 1e-3}).x)

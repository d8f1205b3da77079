"""The error that is left after a camera's readings, under the model of scenes, and how it changes with each mirror."""

from typing import NamedTuple

import numpy as np

from camera_sim.design.spectra import Places
from recon.measurement.basics import Array

_ROUNDING = 8  # times the precision, of a spectrum's peak: noise that keeps the covariance invertible


class Variances(NamedTuple):
    """A camera's noise, in the scene's units, where the scene has the brightness `level` and a pattern has `n` pixels on.

    of a pixel, shared by its readings = pixel + pixel_shot level
    of a reading                       = reading + level (stray + shot n) + read n^2
    """

    pixel: float = 0.0
    pixel_shot: float = 0.0
    reading: float = 0.0
    stray: float = 0.0
    shot: float = 0.0
    read: float = 0.0

    def scaled(self, factor: float) -> Variances:
        return Variances(*(factor * each for each in self))


def error_and_gradient(patterns: Array, places: Places, noise: Variances) -> tuple[float, Array]:
    """The Wiener filter's squared error in one cell, summed over the places, for patterns [pattern, y, x] in every cell.

    With F the patterns' Fourier coefficients, S a spectrum, and R the readings' noise:

        W = (F (S + pixel noise) F^H + R)^-1 F S        error = trace(S - S F^H W)

    It works in the patterns' precision. Patterns that are never negative overlap so much that they need double.
    """
    count, side, _ = patterns.shape
    real = patterns.dtype
    rounding = _ROUNDING * float(np.finfo(real).eps)
    cell = places.frequencies.shape[1]
    down, across = (np.exp(-2j * np.pi * places.frequencies[..., None] * np.arange(side)) / cell**0.5).astype(
        np.result_type(real, 1j)
    )
    coefficients = _both_sides(down, patterns, across).reshape(count, -1)
    on = patterns.sum(axis=(1, 2))
    levels = places.levels[:, None]
    spectra = places.spectra[:, None].astype(real)
    shared = noise.pixel + noise.pixel_shot * levels + rounding * spectra.max(axis=2) + 1e-20
    seen = coefficients * (spectra + shared[..., None].astype(real))
    covariance = (seen.reshape(-1, cell**2) @ coefficients.conj().T).reshape(-1, count, count)
    diagonal = np.einsum("pmm->pm", covariance)
    diagonal += rounding * diagonal + noise.reading + levels * (noise.stray + noise.shot * on) + noise.read * on**2
    cross = coefficients * spectra
    wiener = np.linalg.inv(covariance) @ cross
    gains = wiener @ wiener.conj().swapaxes(1, 2)
    weights = places.weights.astype(real)
    error = weights @ (spectra.sum(axis=(1, 2)) - np.einsum("pmf,pmf->p", cross.conj(), wiener).real)
    by_frequency = np.tensordot(weights, gains @ seen - wiener * spectra, 1).reshape(count, cell, cell)
    through_noise = weights @ (np.einsum("pmm->pm", gains).real * (levels * noise.shot + 2 * noise.read * on))
    gradient = 2 * _both_sides(down.conj().T, by_frequency, across.conj().T).real + through_noise[:, None, None]
    return float(error), gradient


def _both_sides(down: Array, pictures: Array, across: Array) -> Array:
    """down @ picture @ across.T, as two large products."""
    return np.tensordot(np.tensordot(pictures, down, (1, 1)), across, (1, 1))

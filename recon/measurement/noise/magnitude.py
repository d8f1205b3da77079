"""The noise of magnitude images: Rician for one coil, and non-central chi for the root sum of squares of several."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from recon.measurement.basics import Array, InputError
from recon.measurement.basics.errors import check_number
from recon.measurement.noise.base import Noise
from recon.measurement.operators import Operator

MOST_COILS = 64


@functools.cache
def moments(coils: int) -> tuple[Array, Array, Array, Array]:
    """Amplitudes, and their magnitudes' means, variances and third central moments, for a sigma of 1."""
    from scipy.special import gammaln, xlogy

    near, far = np.linspace(0, 15, 301), np.geomspace(15.1, 1e3, 100)
    # A squared magnitude is a Poisson mixture of chi-square values. Far from the floor, an expansion is as exact.
    terms = np.arange(250)
    rates = near[:, None] ** 2 / 2
    weights = np.exp(xlogy(terms, rates) - rates - gammaln(terms + 1))
    roots = math.sqrt(2) * np.exp(gammaln(coils + terms + 0.5) - gammaln(coils + terms))
    amplitude = np.concatenate([near, far])
    square = 2 * coils + amplitude**2
    mean = np.concatenate([weights @ roots, np.sqrt(far**2 + 2 * coils - 1 + (coils - 0.5) / (far**2 + 2 * coils))])
    cube = weights @ (roots * (2 * (coils + terms) + 1))
    third = np.pad(cube - (3 * mean * square - 2 * mean**3)[: len(near)], (0, len(far)))
    return amplitude, mean, square - mean**2, third


@dataclass(frozen=True)
class MagnitudeNoise(Noise):
    """The length of a signal with Gaussian noise of `sigma` on each real component of each coil.

    What the operator predicts is the mean magnitude, which never falls below a floor. `corrected` gives the signal.
    """

    sigma: float
    coils: int = 1

    kind = "magnitude"
    stored_fields = {"sigma": "sigma", "coils": "coils"}

    def __post_init__(self) -> None:
        check_number("sigma", self.sigma, least=1e-300)
        check_number("coils", self.coils, 1, MOST_COILS)

    def check_operator(self, operator: Operator) -> None:
        if operator.reading_shape != operator.shape or operator.peak != 1:
            raise InputError(
                "magnitudes are a picture's own values, so their operator is PixelOperator with a gain of 1"
            )

    def variance(self, mean: Array) -> Array:
        _, means, variances, _ = moments(self.coils)
        return self.sigma**2 * np.interp(mean / self.sigma, means, variances)

    def corrected(self, image: Array) -> Array:
        amplitudes, means, *_ = moments(self.coils)
        return np.maximum(image - self.sigma * np.interp(image / self.sigma, means, means - amplitudes, right=0), 0)

    def draw(self, mean: Array, rng: Generator) -> Array:
        centrality = (self.corrected(mean) / self.sigma) ** 2
        return np.asarray(self.sigma * np.sqrt(rng.noncentral_chisquare(2 * self.coils, centrality)))

"""Values in which noise that follows the signal has a variance of 1: u = f(mean), the integral of 1 / sigma(mean).

For counts this is Anscombe's square root. At a few counts it no longer makes the noise even or unbiased, and the
tangent to f near a first estimate takes its place.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from recon.measurement.basics import Array
from recon.stacks.noise.laws import Law
from recon.stacks.noise.model import NoiseModel

_STEPS = 4096
_BEND_WIDTH = 0.6  # sigmas; a value's noise feels the bend of f this far from its mean
_LEAST_SHARE = 0.15  # of a clipped law's whole variance; the rest would stretch the clipped end without bound


@dataclass(frozen=True, eq=False)
class Stabiliser:
    """Tables at every `step` of u, from 0: the `means`, and the `sigmas` that are their slopes."""

    step: float
    means: Array
    sigmas: Array

    @classmethod
    def of(cls, law: Law, values: tuple[float, float], floor: float, averaged: int = 1) -> Self:
        """For means of `averaged` values. The variance of `floor` photons is added, which keeps f finite in the dark."""
        low, high = values
        means = low + ((high - low) or 1) * np.linspace(0, 1, _STEPS) ** 3  # closest where f bends most
        whole = law._replace(clip=(-np.inf, np.inf)).variance(means)
        variances = np.maximum(law.variance(means), _LEAST_SHARE * whole) + floor * law.noise.quantum**2 / averaged
        sigmas = np.sqrt(np.maximum(variances, 1e-12 * max(low**2, high**2, 1e-30)) / averaged)
        places = np.concatenate([[0], np.cumsum(2 * np.diff(means) / (sigmas[1:] + sigmas[:-1]))])
        even, step = np.linspace(0, places[-1], _STEPS, retstep=True)
        return cls(float(step), np.interp(even, places, means), np.interp(even, places, sigmas))

    def forward(self, values: Array) -> Array:
        return np.interp(values, self.means, self.step * np.arange(_STEPS)).astype(np.float32)

    def at(self, places: Array) -> tuple[Array, Array]:
        """The mean and the sigma at these values of u. Beyond the table, f goes straight on."""
        index = np.clip(places / np.float32(self.step) + np.float32(0.5), 0, _STEPS - 1).astype(np.intp)
        sigmas = self.sigmas.astype(np.float32).take(index)
        intercepts = (self.means - self.sigmas * self.step * np.arange(_STEPS)).astype(np.float32)
        return intercepts.take(index) + sigmas * places, sigmas

    def unbiased(self, places: Array) -> Array:
        """The mean whose values give this mean of u. Where f bends, that lies sigma sigma' / 2 above f's inverse."""
        bias = np.clip(np.gradient(self.sigmas, self.step) / self.sigmas / 2, -0.5, 0.5)
        bias = scipy.ndimage.gaussian_filter1d(bias, min(_BEND_WIDTH / self.step, _STEPS / 4), mode="nearest")
        return self.at(places + np.interp(places, self.step * np.arange(_STEPS), bias).astype(np.float32))[0]


def stabilisers_of(model: NoiseModel, channels: int, floor: float, averaged: int = 1) -> list[Stabiliser]:
    return [Stabiliser.of(law, model.values, floor, averaged) for law in model.laws] * (channels // len(model.laws))


class Tangents:
    """The data term, for ADMM in u, of a few channels' white noise. Each step fits the tangent to f near its own answer.

    For counts, that gives the Poisson likelihood's own gradient.
    """

    def __init__(self, values: Array, stabilisers: list[Stabiliser]) -> None:
        self._values, self._stabilisers = values, stabilisers
        self._places = np.stack([each.forward(plane) for each, plane in zip(stabilisers, values, strict=True)])

    def step(self, guess: Array, variance: Array, estimate: Array) -> Array:
        share = variance / (1 + variance)
        observed = guess + share * (self._places - guess)
        for near, values, stabiliser in zip(observed, self._values, self._stabilisers, strict=True):
            means, sigmas = stabiliser.at(near)
            near += (values - means) / sigmas
        return guess + share * (observed - guess)

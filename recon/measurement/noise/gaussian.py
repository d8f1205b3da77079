"""The noise of analogue readings: a photodiode's, or a scanner's coils'."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from recon.measurement.basics import Array, InputError, dimensions
from recon.measurement.basics.errors import check_number
from recon.measurement.noise.base import Noise
from recon.measurement.operators import Operator
from recon.measurement.operators.fourier import across_coils

_MOST_NOISE_SAMPLES = 2**15
_LEAST_COIL_NOISE = 1e-3  # of the mean variance, for a coil that is dead


@dataclass(frozen=True)
class GaussianNoise(Noise):
    """readings ~ Normal(A x + background, sigma^2 + shot_gain A x), each real component independent.

    Attributes:
        sigma: None if unknown. The solver then estimates it, and any background beyond the stated one.
        shot_gain: The reading of one photoelectron, if their shot noise counts.
    """

    sigma: float | None = None
    background: float = 0.0
    shot_gain: float = 0.0
    top_code: int | None = None
    saturation: float | None = None

    kind = "gaussian"
    stored_fields = {"sigma": "sigma", "background": "background", "shot_gain": "shot_gain", "top_code": "top_code"}
    stored_fields |= {"saturation": "saturation"}

    def __post_init__(self) -> None:
        check_number("sigma", self.sigma)
        check_number("the background", self.background, -math.inf)
        check_number("shot_gain", self.shot_gain)
        check_number("the saturation", self.saturation, -math.inf)
        has_shot = self.shot_gain > 0
        self._derive(is_known=self.sigma is not None, is_light=has_shot, follows_signal=has_shot)
        self._derive(level=None if has_shot else self.sigma)

    def variance(self, mean: Array) -> Array | float:
        return (self.sigma or 0.0) ** 2 + (self.shot_gain * np.abs(mean) if self.shot_gain else 0.0)

    def draw(self, mean: Array, rng: Generator) -> Array:
        return self._clipped(mean + self.background + np.sqrt(self.variance(mean)) * self._unit_noise(mean, rng))

    def saturating(self, level: float) -> Self:
        return replace(self, saturation=level)

    def revised(self, background: float = 0.0, dispersion: float | None = None) -> Self:
        moved = replace(self, background=self.background + background)
        if dispersion is None:
            return moved
        if self.sigma is None:
            return replace(moved, sigma=math.sqrt(dispersion))
        return replace(moved, sigma=self.sigma * math.sqrt(dispersion), shot_gain=self.shot_gain * dispersion)

    def _unit_noise(self, like: Array, rng: Generator) -> Array:
        parts = rng.standard_normal((*like.shape, 2))
        return parts.view(complex)[..., 0] if np.iscomplexobj(like) else parts[..., 0]


@dataclass(frozen=True, eq=False)
class CoilNoise(GaussianNoise):
    """Complex Gaussian noise that a scanner's coils partly share.

    Attributes:
        coupling: [coil, coil], their covariance over sigma^2. It is Hermitian, and its diagonal averages 1.
        samples: [coil, sample], the noise scan that it was measured from, if there was one.
    """

    coupling: Array = field(kw_only=True)
    samples: Array | None = field(default=None, kw_only=True)

    kind = "coils"
    stored_fields = {"sigma": "sigma", "background": "background", "coupling": "coupling", "samples": "samples"}
    is_independent = False
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __post_init__(self) -> None:
        super().__post_init__()
        self._derive(format_version=1 + (self.samples is not None))

    @classmethod
    def of_scan(cls, samples: Array) -> Self:
        """From a noise scan [coil, sample], on the readings' scale. Where it is short, it shows less of any coupling."""
        samples = np.ascontiguousarray(samples[:, :_MOST_NOISE_SAMPLES], np.complex64)
        coils, count = samples.shape
        covariance = samples.astype(complex) @ samples.conj().T / (2 * count)
        variance = float(np.trace(covariance).real) / coils
        own = np.diag(np.maximum(covariance.diagonal().real, _LEAST_COIL_NOISE * variance))
        coupling = count * covariance + coils * own
        return cls(math.sqrt(variance), coupling=coupling * coils / np.trace(coupling).real, samples=samples)

    def check_operator(self, operator: Operator) -> None:
        coils = operator.axis_lengths.get("coil", 0)
        if self.coupling.shape != (coils, coils):
            raise InputError(f"the coils' covariance is {dimensions(self.coupling.shape)}, for {coils} coils")
        if not np.allclose(self.coupling, self.coupling.conj().T) or np.linalg.eigvalsh(self.coupling)[0] <= 0:
            raise InputError("the coils' covariance must be Hermitian and positive definite")

    def coil_covariance(self, coils: int) -> Array | None:
        return None if self.sigma is None else self.sigma**2 * self.coupling

    def residuals(self, readings: Array, mean: Array, shared: Array | float, used: Array, rng: Generator) -> Array:
        misfit = np.where(used, self.signal(readings) - mean, 0)
        white = across_coils(np.linalg.inv(np.linalg.cholesky(self.coupling)), misfit)
        whole = used & used.all(axis=1, keepdims=True)
        return super().residuals(white + self.background, np.zeros_like(mean), shared, whole, rng)

    def _unit_noise(self, like: Array, rng: Generator) -> Array:
        return across_coils(np.linalg.cholesky(self.coupling), super()._unit_noise(like, rng))

"""One frame's readings as a weighted least-squares term, in units that suit float32."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recon.diagnosis.findings import Findings
from recon.measurement import Frame, GaussianNoise, InputError, Noise, PoissonNoise, SensorNoise
from recon.measurement.operators import Array

_LEAST_RATE = 0.05  # of the mean count, or of 1 if that is less: bounds the weight of a reading predicted to be dark


class Variances(NamedTuple):
    """Noise of each reading's own, per real component, and noise in the pixels, which their readings share."""

    readings: Array
    pixels: Array | None = None


class Likelihood:
    """sum(weights |target - forward(image)|^2), with weights that follow the image where the noise does.

    For counts the weights are 1 / rate, which is Fisher scoring: the term's gradient is then that of the Poisson
    likelihood itself, at any count. Rows have a mean energy of 1, and an image of 1 is `unit` in the scene's units.
    """

    def __init__(self, frame: Frame, unit: float | None = None, findings: Findings | None = None) -> None:
        self.findings = findings = findings or Findings()
        self.operator, self.noise = frame.setup.operator, _revised(frame.setup.noise, findings)
        self.valid = np.ones(frame.readings.shape, bool) if frame.valid is None else frame.valid
        if findings.wild is not None:
            self.valid = self.valid & ~findings.wild
        energy = self.operator.row_energy()
        self.norm = float(np.sqrt(np.mean(energy))) or 1.0
        self.row_energy = np.asarray(energy / self.norm**2, np.float32)
        readings = self.noise.rates(frame.readings) if isinstance(self.noise, PoissonNoise) else frame.readings
        signal = np.where(self.valid, readings - np.asarray(self.noise.background, float), 0)
        if findings.levels is not None:
            signal /= findings.levels
        self.pixel_gain: Array | None = None
        self._clipped = np.zeros((), np.int8)
        if isinstance(self.noise, SensorNoise):
            signal /= self.noise.reading_gain
            self.pixel_gain = np.asarray(self.noise.pixel_gain, np.float32)
        if top_code := getattr(self.noise, "top_code", None):
            self._clipped = (frame.readings >= top_code).astype(np.int8) - (frame.readings <= 0)
        self.unit = unit or float(np.sqrt(np.mean(np.abs(signal) ** 2))) / self.norm or 1 / self.norm
        self.reading_unit = self.norm * self.unit
        self.dtype = np.complex64 if np.iscomplexobj(signal) else np.float32
        self.target: Array = (signal / self.reading_unit).astype(self.dtype)
        self.offset = 0.0
        self.sigma: float | None = None
        if isinstance(self.noise, PoissonNoise):
            mean_count = float(np.mean(frame.readings, where=self.valid)) if self.valid.any() else 0
            self._least_rate = _LEAST_RATE * min(1.0, mean_count or 1.0)
        elif isinstance(self.noise, GaussianNoise) and self.noise.sigma is not None:
            self.sigma = float(np.float32(self.noise.sigma / self.reading_unit))

    @property
    def is_light(self) -> bool:
        """Whether the image is known not to be negative."""
        return not isinstance(self.noise, GaussianNoise) or self.noise.shot_gain > 0

    @property
    def is_blind(self) -> bool:
        """Whether the noise level has to be estimated."""
        return isinstance(self.noise, GaussianNoise) and self.noise.sigma is None

    def forward(self, image: Array) -> Array:
        readings = self.operator.forward(image if self.pixel_gain is None else self.pixel_gain * image)
        if np.iscomplexobj(readings) and self.dtype is np.float32:
            raise InputError("the operator makes complex readings, but these are real")
        return np.asarray(readings / self.norm, self.dtype)

    def adjoint(self, readings: Array) -> Array:
        image = np.asarray(self.operator.adjoint(readings) / self.norm, self.dtype)
        return image if self.pixel_gain is None else self.pixel_gain * image

    def misfit(self, image: Array) -> Array:
        return self.target - self.offset - self.forward(image)

    def variance(self, image: Array) -> Variances:
        """The noise, if `image` is the scene."""
        noise, unit = self.noise, self.reading_unit
        if isinstance(noise, PoissonNoise):
            rates = self.forward(np.maximum(image, 0)) + noise.background / unit
            variance = np.maximum(rates, self._least_rate / unit) * ((noise.dispersion or 1) / unit)
            return Variances(variance * (1 + noise.dead_share * unit * rates) if noise.dead_share else variance)
        if isinstance(noise, SensorNoise):
            shot = noise.shot_variance(image * self.unit) / self.unit**2
            return Variances(np.array(noise.read_variance / unit**2, np.float32), shot.astype(np.float32))
        variance = np.array((self.sigma or 0.0) ** 2, np.float32)
        return Variances(
            variance + noise.shot_gain / unit * np.abs(self.forward(image)) if noise.shot_gain else variance
        )

    def informative(self, image: Array) -> Array:
        """The readings to fit. A saturated one is only a bound, so it counts while `image` falls short of it."""
        if self._clipped.any():
            return np.asarray(self.valid & (self._clipped * self.misfit(image) >= 0))
        return self.valid

    def fitted_noise(self) -> Noise:
        """The noise model in the readings' own units, with what was estimated filled in."""
        if not isinstance(self.noise, GaussianNoise) or not self.is_blind or self.sigma is None:
            return self.noise
        background = self.noise.background + self.offset * self.reading_unit
        return replace(self.noise, sigma=self.sigma * self.reading_unit, background=background)

    @cached_property
    def _flat_response(self) -> Array:
        return self.forward(np.ones(self.operator.shape, self.dtype)) * self.valid

    def detail_of(self, misfit: Array) -> Array:
        """A misfit without what local means explain, where patterns that are never negative magnify those."""
        magnified = np.sum(np.abs(self._flat_response) ** 2) > 4 * np.count_nonzero(self.valid)
        return misfit - self.forward(self.level(misfit)) if magnified else misfit

    def level(self, readings: Array, window: int = 1) -> Array:
        """The locally flat image that best explains `readings`, averaged over a window of pixels."""
        flat = self._flat_response
        fit, scale = (smoothed(self.operator.footprint(flat.conj() * each), window) for each in (readings, flat))
        prior = 1e-6 * float(np.abs(scale).mean()) or 1.0  # where nothing was measured, take the overall mean
        overall = fit.mean() / (scale.mean() or 1)
        return np.asarray((fit + prior * overall) / (scale + prior), self.dtype)


def _revised(noise: Noise, findings: Findings) -> Noise:
    spread = findings.dispersion
    if isinstance(noise, PoissonNoise) and (spread or findings.background):
        return replace(
            noise, background=max(0.0, noise.background + findings.background), dispersion=spread or noise.dispersion
        )
    if isinstance(noise, GaussianNoise):
        noise = replace(noise, background=noise.background + findings.background)
        if spread is not None:
            return replace(
                noise,
                sigma=(1 if noise.sigma is None else noise.sigma) * spread**0.5,
                shot_gain=noise.shot_gain * spread,
            )
    return noise


def smoothed(image: Array, window: int) -> Array:
    """The mean over a square window, along the last two axes."""
    from scipy.ndimage import uniform_filter

    return image if window == 1 else uniform_filter(image, window, axes=(-2, -1))

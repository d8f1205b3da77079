"""One frame's readings, weighted by their noise model."""

import math

import numpy as np

from recon.diagnosis.findings import Findings
from recon.measurement import DetectorNoise, Frame, Noise
from recon.measurement.basics import Array, in_bands, smoothed
from recon.measurement.operators import PixelGains
from recon.priors.light import light_ratio
from recon.solvers.terms.weighted import Variances, WeightedReadings

_STEADY_COUNT = 10.0  # a weight rests on at least this many counts; on fewer, it would follow its own reading
_FEW_PHOTONS = 30.0  # in a pixel; with more, the estimate's light is right by itself
_ONE_PIXEL = 1.5  # pixels in a reading. With more, no region has a sum of its own
_MOST_HAZE = 1.25  # times the light. Clipped noise adds some to the dark; scaling that away would dim the bright
_SCARCE_COUNT = 0.6  # in a raster's mean reading; with fewer, the prior keeps lone photons as spots
_LEAST_RATE = 0.05  # of the mean count, or of 1 if that is less: bounds the weight of a reading predicted to be dark


class Likelihood(WeightedReadings):
    """The weights follow the image where the noise does. That is Fisher scoring: for counts, the gradient is then
    that of the Poisson likelihood itself.

    Args:
        findings: The faults to undo.
        unit: An image of 1 is this much in the scene's units. By default, the readings' own size sets it.
    """

    def __init__(self, frame: Frame, findings: Findings | None = None, unit: float | None = None) -> None:
        self.frame = frame
        self.findings = findings = findings or Findings()
        noise = findings.noise(frame.setup.noise)
        self.is_light = frame.setup.noise.is_light
        self.pixel_gain = np.asarray(noise.pixel_gain, np.float32)
        self.operator = PixelGains.around(frame.setup.operator, self.pixel_gain)
        self.valid = frame.used if findings.wild is None else frame.used & ~findings.wild
        energy = self.operator.row_energy()
        self.norm = float(np.sqrt(np.mean(energy))) or 1.0
        self.row_energy = np.asarray(energy / self.norm**2, np.float32)
        self._bounds = noise.bounds(frame.readings)
        self.unit = unit or 0.0
        self.assume(noise)
        counts = 0.0  # in the mean reading
        if noise.quantum and self.valid.any():
            counts = float(np.mean(noise.variance(noise.signal(frame.readings)), where=self.valid)) / noise.quantum**2
        self._counts = counts
        self._least_variance = _LEAST_RATE * noise.quantum**2 * min(1.0, counts or 1.0)
        self._photons = counts * self.valid.sum() / math.prod(self.operator.shape)  # in the mean pixel
        pooled = counts * max(1.0, float(np.mean(self._flat_response**2))) if 0 < counts < _STEADY_COUNT else np.inf
        self._window = min(round(math.sqrt(_STEADY_COUNT / pooled)) | 1, max(self.operator.shape) | 1)

    @property
    def _is_raster(self) -> bool:
        return bool(np.max(np.abs(self._flat_response)) ** 2 < _ONE_PIXEL and self.row_energy.max() < _ONE_PIXEL)

    @property
    def is_scarce_raster(self) -> bool:
        """Whether each reading is one pixel's, and most hold no photon."""
        return 0 < self._counts < _SCARCE_COUNT and self._is_raster and not self.operator.signed

    def as_picture(self) -> tuple[Array, Array, Noise]:
        """A raster's readings at their pixels, as an image; how much each pixel was read; and the image's noise."""
        dark = float(np.mean(self.noise.variance(np.zeros(self.target.shape)))) ** 0.5
        noise = DetectorNoise(self.noise.quantum / self.reading_unit, read_noise=dark / self.reading_unit)
        return self.adjoint(self.target), self.adjoint(self._flat_response), noise

    def with_light_kept(self, image: Array) -> Array:
        """Light is never negative. Where photons are few, each region also gets back the sum that was counted there."""
        image = np.maximum(image, 0)
        if not 0 < self._photons < _FEW_PHOTONS or self.operator.signed:
            return image
        predicted = self.forward(image) * self.valid
        if not self._is_raster and self.target.sum() <= predicted.sum() < _MOST_HAZE * self.target.sum():
            return image
        pairs = zip(self.adjoint(self.target), self.adjoint(predicted), strict=True)
        return image * np.stack([light_ratio(*pair, self._photons) for pair in pairs])

    def assume(self, noise: Noise) -> None:
        """Take this model of the noise from now on."""
        self.noise = noise
        signal = np.where(self.valid, noise.signal(self.frame.readings), 0)
        if self.findings.levels is not None:
            signal /= self.findings.levels
        self.unit = self.unit or (float(np.sqrt(np.mean(np.abs(signal) ** 2))) or 1) / self.norm
        self.reading_unit = self.norm * self.unit
        self.target = (signal / self.reading_unit).astype(np.complex64 if np.iscomplexobj(signal) else np.float32)

    def variance(self, image: Array) -> Variances:
        noise = self.noise
        mean = self.forward(np.maximum(smoothed(image, self._window), 0)) if noise.follows_signal else np.zeros(())
        levels = 1.0 if self.findings.levels is None else self.findings.levels
        units = np.asarray(levels * self.reading_unit, float)
        own = in_bands(self._in_own_units, noise.variance(in_bands(np.multiply, mean, units)), units)
        shared = noise.pixel_variance(image * self.unit)
        shared = None if shared is None else np.asarray(shared / self.unit**2, np.float32)
        return Variances(own, shared)

    def _in_own_units(self, variance: Array, units: Array) -> Array:
        return np.asarray(np.maximum(variance, self._least_variance) / units**2, np.float32)

    def informative(self, image: Array) -> Array:
        """A saturated reading is only a bound, so it counts while `image` falls short of it."""
        if self._bounds.any():
            return np.asarray(self.valid & (self._bounds * self.misfit(image) >= 0))
        return self.valid

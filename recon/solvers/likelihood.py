"""One frame's readings as a weighted least-squares term, in units that suit float32."""

import numpy as np

from recon.measurement import Frame, GaussianNoise, InputError, Noise, PoissonNoise
from recon.measurement.operators import Array

_LEAST_RATE = 0.05  # of the mean count, or of 1 if that is less: bounds the weight of a reading predicted to be dark


class Likelihood:
    """sum(weights |target - forward(image)|^2), with weights that follow the image where the noise does.

    For counts the weights are 1 / rate, which is Fisher scoring: the term's gradient is then that of the Poisson
    likelihood itself, at any count. Rows have a mean energy of 1, and an image of 1 is `unit` in the scene's units.
    """

    def __init__(self, frame: Frame, unit: float | None = None) -> None:
        self.operator, self.noise = frame.setup.operator, frame.setup.noise
        self.valid = np.ones(frame.readings.shape, bool) if frame.valid is None else frame.valid
        energy = self.operator.row_energy()
        self.norm = float(np.sqrt(np.mean(energy))) or 1.0
        self.row_energy = np.asarray(energy / self.norm**2, np.float32)
        signal = np.where(self.valid, frame.readings - np.float64(self.noise.background), 0)
        self.unit = unit or float(np.sqrt(np.mean(np.abs(signal) ** 2))) / self.norm or 1 / self.norm
        self.reading_unit = self.norm * self.unit
        self.dtype = np.complex64 if np.iscomplexobj(signal) else np.float32
        self.target = (signal / self.reading_unit).astype(self.dtype)
        self.offset = 0.0
        self.sigma: float | None = None
        if isinstance(self.noise, PoissonNoise):
            mean_count = float(np.mean(frame.readings, where=self.valid)) if self.valid.any() else 0
            self._least_rate = _LEAST_RATE * min(1.0, mean_count or 1.0)
        elif self.noise.sigma is not None:
            self.sigma = float(np.float32(self.noise.sigma / self.reading_unit))

    @property
    def is_light(self) -> bool:
        """Whether the image is known not to be negative."""
        return isinstance(self.noise, PoissonNoise)

    @property
    def is_blind(self) -> bool:
        """Whether the noise level has to be estimated."""
        return isinstance(self.noise, GaussianNoise) and self.noise.sigma is None

    def forward(self, image: Array) -> Array:
        readings = self.operator.forward(image)
        if np.iscomplexobj(readings) and self.dtype is np.float32:
            raise InputError("the operator makes complex readings, but these are real")
        return np.asarray(readings / self.norm, self.dtype)

    def adjoint(self, readings: Array) -> Array:
        return np.asarray(self.operator.adjoint(readings) / self.norm, self.dtype)

    def misfit(self, image: Array) -> Array:
        return self.target - self.offset - self.forward(image)

    def variance(self, image: Array) -> Array:
        """Of each reading, per real component, if `image` is the scene."""
        if not isinstance(self.noise, PoissonNoise):
            return np.array((self.sigma or 0.0) ** 2, np.float32)
        rates = self.forward(np.maximum(image, 0)) + self.noise.background / self.reading_unit
        return np.maximum(rates, self._least_rate / self.reading_unit) / self.reading_unit

    def fitted_noise(self) -> Noise:
        """The noise model in the readings' own units, with what was estimated filled in."""
        if not self.is_blind or self.sigma is None:
            return self.noise
        background = self.noise.background + self.offset * self.reading_unit
        return GaussianNoise(self.sigma * self.reading_unit, background)

    def level(self, readings: Array, window: int = 1) -> Array:
        """The locally flat image that best explains `readings`, averaged over a window of pixels."""
        flat = self.forward(np.ones(self.operator.shape, self.dtype)) * self.valid
        fit, scale = (smoothed(self.operator.footprint(flat.conj() * each), window) for each in (readings, flat))
        prior = 1e-6 * float(np.abs(scale).mean()) or 1.0  # where nothing was measured, take the overall mean
        overall = fit.mean() / (scale.mean() or 1)
        return np.asarray((fit + prior * overall) / (scale + prior), self.dtype)


def smoothed(image: Array, window: int) -> Array:
    """The mean over a square window, along the last two axes."""
    from scipy.ndimage import uniform_filter

    return image if window == 1 else uniform_filter(image, window, axes=(-2, -1))

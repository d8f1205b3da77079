"""The noise of a sensor that mixes its pixels after they have been exposed."""

from dataclasses import dataclass

import numpy as np

from recon.measurement.basics import Array, InputError, dimensions
from recon.measurement.noise.base import Noise, Photons
from recon.measurement.operators import Operator


@dataclass(frozen=True, eq=False)
class SensorNoise(Noise):
    """Photons counted before mixing, then converted: codes = background + reading_gain A (pixel_gain x + shot) + read.

    A pixel is exposed once and read many times, so readings share its shot noise. The gains and the background are
    the design's, or come from calibration; arrays are shaped like a frame's readings, or like the image.

    Attributes:
        electrons_per_unit: That a pixel gathers where the image is 1.
        pixel_variance_e2: Of a pixel in the dark.
        read_variance: Of a code, quantisation included; independent between readings.
    """

    electrons_per_unit: float
    pixel_variance_e2: float
    read_variance: float
    top_code: int
    background: Array | float = 0.0
    reading_gain: Array | float = 1.0
    pixel_gain: Array | float = 1.0

    kind = "sensor"
    stored_fields = {"electrons_per_unit": "electrons_per_unit", "pixel_variance_e2": "pixel_variance_e2"}
    stored_fields |= {"read_variance": "read_variance", "top_code": "top_code", "background": "background"}
    stored_fields |= {"reading_gain": "reading_gain", "pixel_gain": "pixel_gain"}
    units = "codes"
    is_independent = False
    is_counted = True
    follows_signal = False

    def __post_init__(self) -> None:
        if not all(np.isfinite(value).all() for value in vars(self).values()):
            raise InputError("the sensor's noise model holds NaN or infinity")
        least = min(self.pixel_variance_e2, self.read_variance, np.min(self.pixel_gain))
        if least < 0 or min(self.electrons_per_unit, np.min(self.reading_gain)) <= 0:
            raise InputError("the sensor's noise model holds a negative gain or variance")

    def check_operator(self, operator: Operator) -> None:
        shapes = (operator.reading_shape, operator.reading_shape, operator.shape)
        for array, shape in zip((self.background, self.reading_gain, self.pixel_gain), shapes, strict=True):
            if (found := np.shape(array)) not in ((), shape, (1, *shape[1:])):
                raise InputError(f"a calibration array is {dimensions(found)}, where {dimensions(shape)} is needed")

    def signal(self, readings: Array) -> Array:
        signal = super().signal(readings)
        signal /= self.reading_gain
        return signal

    def variance(self, mean: Array) -> Array | float:
        return self.read_variance / self.reading_gain**2

    def pixel_variance(self, image: Array) -> Array:
        electrons = self.electrons_per_unit * self.pixel_gain * np.maximum(image, 0)
        return (electrons + self.pixel_variance_e2) / self.electrons_per_unit**2

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        codes = rng.normal(self.background + self.reading_gain * mean, np.sqrt(self.read_variance))
        return np.clip(codes, 0, self.top_code)

    def photons(self, readings: Array, peak: float) -> Photons:
        """The electrons of a measurement's pixels, summed."""
        electrons = self.signal(readings) * (self.electrons_per_unit / peak)
        return Photons(np.maximum(electrons, 0), 0.0, self.electrons_per_unit)

"""The noise of a processed picture, which follows no formula: after clipping, a tone curve, demosaicing or JPEG."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from recon.measurement.basics import Array, InputError, Sides
from recon.measurement.noise.base import Noise
from recon.measurement.operators import Operator


def spread_over(spectrum: Array, sides: Sides) -> Array:
    """A spectrum on a small block's cosines, [..., n, n], interpolated to those of a picture of this size."""
    size = spectrum.shape[-1]
    down, across = (
        [np.interp(np.arange(side) * size / side, range(size), unit) for unit in np.eye(size)] for side in sides
    )
    return np.asarray(np.exp(np.transpose(down) @ np.log(spectrum) @ np.array(across)), np.float32)


def filtered(planes: Array, gains: Array) -> Array:
    """Multiply each cosine of the last two axes by its gain."""
    from scipy import fft

    return np.asarray(fft.idctn(fft.dctn(planes, axes=(-2, -1)) * gains, axes=(-2, -1), overwrite_x=True))


@dataclass(frozen=True, eq=False)
class TabulatedNoise(Noise):
    """Gaussian noise whose variance is interpolated from a table of rising `means`.

    Attributes:
        spectrum: If neighbouring pixels share their noise, its relative power at each cosine of a small block, [n, n].
    """

    means: Array
    variances: Array
    spectrum: Array | None = None

    kind = "tabulated"
    stored_fields = {"means": "means", "variances": "variances", "spectrum": "spectrum"}
    is_light = False

    def __post_init__(self) -> None:
        is_table = np.ndim(self.means) == 1 and np.shape(self.variances) == np.shape(self.means) != (0,)
        if not (is_table and (np.diff(self.means) >= 0).all() and np.min(self.variances) >= 0):
            raise InputError("a table of noise needs rising means, and a variance of 0 or more for each")
        if self.spectrum is not None and not (
            self.spectrum.shape == (len(self.spectrum),) * 2 and self.spectrum.min() > 0
        ):
            raise InputError("a noise's spectrum is square and positive")
        self._derive(is_independent=self.spectrum is None)

    def check_operator(self, operator: Operator) -> None:
        if self.spectrum is not None and operator.reading_shape != operator.shape:
            raise InputError("noise with a spectrum is a picture's own, so its operator is PixelOperator")

    def variance(self, mean: Array) -> Array:
        return np.asarray(np.interp(mean, self.means, self.variances))

    def draw(self, mean: Array, rng: Generator) -> Array:
        unit = rng.standard_normal(mean.shape)
        if self.spectrum is not None:
            power = spread_over(self.spectrum, mean.shape[-2:])
            unit = filtered(unit, np.sqrt(power / power.mean()))
        return np.asarray(mean + np.sqrt(self.variance(mean)) * unit)

"""How much noise the prior is to assume at each turn of `auto`, measured from the readings.

Both measures are maps. In a scene of a few bright spots, an average over the image would be set by the dark.
"""

import numpy as np
from scipy.ndimage import maximum_filter

from recon.measurement.operators import Array
from recon.measurement.streams import stream
from recon.solvers.data_step import DataStep
from recon.solvers.efforts import Effort
from recon.solvers.likelihood import Likelihood, smoothed

WINDOW = 9  # pixels; what varies within it counts as detail
_LEAST_VARIANCE = 1e-12  # in units where readings are about 1: float32's own noise
_CAUTION = 0.25  # less trust where every pixel is measured, since the prior then meets all of the noise at once


class Schedule:
    """Falls geometrically from above a linear estimate's error to far below it."""

    def __init__(self, data: Likelihood, start: Array, effort: Effort) -> None:
        self.data, self.effort = data, effort
        self._sampled = min(1.0, max(1, int(np.count_nonzero(data.valid))) / start.size)
        noise, steps = data.variance(start), 2 * effort.gradient_steps
        energy = float(np.sum(data.row_energy * data.valid, dtype=float))
        misfit = float(np.sum(np.abs(data.misfit(start)) ** 2, where=data.valid, dtype=float))
        self._linear = DataStep(data, steps)(start, misfit / (energy or 1) + _LEAST_VARIANCE, noise, data.valid)
        detail = np.mean(np.abs(self._linear - smoothed(self._linear, WINDOW)) ** 2, axis=0) / self._sampled
        typical = float(detail.mean(dtype=float)) + _LEAST_VARIANCE
        # The error of a linear estimate is the detail, times the share of a random probe that the readings miss.
        probe = stream(0, "doubt").choice(np.array([-1, 1], data.dtype), start.shape)
        seen = DataStep(data, steps).change(data.forward(probe), typical, noise, data.valid)
        missed = max(1e-3, 1 - float(np.mean((probe * seen).real, dtype=float)))
        self._doubt = missed * np.maximum(typical, effort.peak_share * _peaks(smoothed(detail, 3), WINDOW))
        self.measure_noise()

    def measure_noise(self) -> None:
        """Find the variance that the readings' noise gives each pixel, and set the schedule's ends."""
        data, effort = self.data, self.effort
        energy = data.row_energy * data.valid
        variance = data.variance(self._linear)
        seen, noise = (data.operator.footprint(each).mean(axis=0) for each in (energy, energy * variance.readings))
        noise = noise / np.maximum(seen, float(seen.mean()) / 2 or 1) ** 2
        if variance.pixels is not None:
            noise = noise + variance.pixels.mean(axis=0) / self._sampled
        noise = np.maximum(_peaks(noise, WINDOW // 2 + 1), noise.mean())
        last = effort.noise_end * noise + effort.doubt_end * self._doubt
        self._first = np.maximum(np.maximum(effort.doubt_start * self._doubt, effort.noise_start * noise), last)
        self._fall = np.log(last / self._first)

    def variance(self, progress: float) -> Array:
        """For the prior, [y, x]."""
        return np.asarray(self._first * np.exp(self._fall * progress**self.effort.pace), np.float32)

    def trust(self, progress: float) -> float:
        """The data step's variance over the prior's."""
        return float(
            self.effort.trust ** (1 - progress) * self.effort.trust_end**progress * (1 - _CAUTION * self._sampled**2)
        )


def _peaks(image: Array, window: int) -> Array:
    """A smooth envelope over the image's maxima."""
    return smoothed(maximum_filter(image, window), window)

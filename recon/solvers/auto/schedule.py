"""How much noise the prior is to assume at each iteration of `auto`, measured from the readings.

Both measures are maps. In a scene of a few bright spots, an average over the image would be set by the dark.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from recon.measurement.basics import Array, in_bands, smoothed, stream
from recon.measurement.basics.arrays import over_windows
from recon.solvers.admm import Stage
from recon.solvers.auto.efforts import Effort
from recon.solvers.terms.data_steps import DataStep
from recon.solvers.terms.weighted import WeightedReadings

WINDOW = 9  # pixels; what varies within it counts as detail
FEW_READINGS = 0.2  # a pixel; with fewer, the loop is slow to find fine detail
_LEAST_VARIANCE = 1e-12  # in units where readings are about 1: float32's own noise
_LEAST_MISSED = 1e-3
_CAUTION = 0.25  # a smaller step where every pixel is measured, since the prior then meets all of the noise at once
_BEHIND_A_MOSAIC = 0.5  # of the step, whose noise is spread to all colours, and so passes for detail


class Schedule:
    """Falls geometrically from above a linear estimate's error to far below it.

    Attributes:
        sampled: Readings for each value of the image, at most 1.
        noisiness: The share of the last variance that comes from noise, and not from what the readings miss.
    """

    def __init__(self, data: WeightedReadings, start: Array, effort: Effort) -> None:
        self.data, self.start, self.effort = data, start, effort
        self.sampled = min(1.0, max(1, int(np.count_nonzero(data.valid))) / start.size)
        noise = data.variance(start)
        steps = 2 * effort.gradient_steps
        misfit = data.misfit(start)
        energy = float(np.sum(data.row_energy * data.valid, dtype=float))
        variance = float(np.sum(np.abs(misfit) ** 2, where=data.valid, dtype=float)) / (energy or 1) + _LEAST_VARIANCE
        self._linear = start + DataStep(data, steps).change(misfit, variance, noise, data.valid)
        detail = np.mean(np.abs(self._linear - smoothed(self._linear, WINDOW)) ** 2, axis=0) / self.sampled
        typical = float(detail.mean(dtype=float)) + _LEAST_VARIANCE
        # The error of a linear estimate is the detail, times the share of a random probe that the readings miss.
        probe = stream(0, "doubt").choice(np.array([-1, 1], data.target.dtype), start.shape)
        seen = DataStep(data, steps).change(data.forward(probe), typical, noise, data.valid)
        missed = max(_LEAST_MISSED, 1 - float(np.mean((probe * seen).real, dtype=float)))
        self._error = missed * np.maximum(typical, effort.peak_share * _peaks(smoothed(detail, 3), WINDOW))
        self.measure_noise()

    def measure_noise(self) -> None:
        """Find the variance that the readings' noise gives each pixel, and set the schedule's ends."""
        data, effort = self.data, self.effort
        energy = data.row_energy * data.valid
        variance = data.variance(self._linear)
        seen, noise = (data.operator.footprint(each).mean(axis=0) for each in (energy, energy * variance.readings))
        noise = noise / np.maximum(seen, float(seen.mean()) / 2 or 1) ** 2
        if variance.pixels is not None:
            noise = noise + variance.pixels.mean(axis=0) / self.sampled
        noise = np.maximum(_peaks(noise, WINDOW // 2 + 1), noise.mean())
        last = effort.end_over_noise * noise + effort.end_over_error * self._error
        self.noisiness = effort.end_over_noise * float(noise.mean() / last.mean())
        first = np.maximum(effort.start_over_error * self._error, effort.start_over_noise * noise)
        self._first = np.maximum(first, last).astype(np.float32)
        self._fall = np.log(last / self._first).astype(np.float32)

    def variance(self, progress: float) -> Array:
        """For the prior, [y, x]."""
        share = np.float32(progress**self.effort.pace)
        return in_bands(lambda first, fall: first * np.exp(fall * share), self._first, self._fall)

    def step_size(self, progress: float) -> float:
        size = self.effort.step_size ** (1 - progress) * self.effort.last_step_size**progress
        size *= 1 if self.data.operator.filters is None else _BEHIND_A_MOSAIC
        return float(size * (1 - _CAUTION * self.sampled**2))


def stages(schedules: Sequence[Schedule], effort: Effort) -> Iterator[Stage]:
    """For a stack, from each frame's schedule as it stands when the stage is reached."""
    for iteration in range(effort.iterations):
        progress = iteration / (effort.iterations - 1)
        variance = np.stack([each.variance(progress) for each in schedules])
        step_sizes = np.array([each.step_size(progress) for each in schedules], np.float32)
        yield Stage(variance, step_sizes[:, None, None], effort.relaxation)


def _peaks(image: Array, window: int) -> Array:
    """A smooth envelope over the image's maxima."""
    return smoothed(over_windows(np.maximum, image, window), window)

"""The light in regions of a picture, free of the prior's shrinkage.

A region's sum is that of the estimate, plus the combination of the readings' misfits that stands for the region:

    sum = 1' x + w' (y - A x),   with A' w as near to the region's 1 as the patterns allow

Where the patterns determine the sum, A' w = 1 and the estimate drops out. Any rest, 1 - A' w, is left to the prior,
and counts in the standard deviation as if the prior knew no more than how much the scene varies there.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recon.estimate import Estimate
from recon.measurement import Frame, Setup, TransformOperator
from recon.measurement.basics import Array, InputError, as_planes, dimensions, smoothed
from recon.measurement.basics.labels import whole_labels
from recon.solvers.terms.data_steps import conjugate_gradients
from recon.solvers.terms.likelihood import Likelihood

_WINDOW = 5  # pixels. What varies within it is detail, and the rest is the local level
_GRADIENT_STEPS = 400
_NOISE_TIMES = 400.0  # a pixel may leave the estimate by this many of the noise's variances, so nothing is shrunk


@dataclass(frozen=True, eq=False)
class RegionSums:
    """One row for each label. `sum` and its standard deviation, `sigma`, are [label], or [label, channel] with several."""

    label: Array
    pixels: Array
    sum: Array
    sigma: Array


def checked_labels(labels: Any, frame: Frame) -> Array:
    """Whole numbers, [y, x], with 0 for no region."""
    sides = frame.setup.operator.shape.space
    labels = np.asarray(labels)
    if np.iscomplexobj(frame.readings):
        raise InputError("regions are for a camera's light; a scan's values have a phase that isn't known")
    if np.squeeze(labels).shape != np.empty(sides, bool).squeeze().shape:
        raise InputError(f"the labels are {dimensions(labels.shape)}, but the picture is {dimensions(sides)}")
    return whole_labels(labels).reshape(sides)


def region_sums(frame: Frame, estimate: Estimate, labels: Any) -> RegionSums:
    """The light in each labelled region of one frame, in the estimate's units.

    Args:
        frame: Such as `measurement[0]`.
        estimate: Of that frame alone.
        labels: [y, x], whole numbers, with 0 outside all regions.
    """
    labels = checked_labels(labels, frame)
    if not estimate.noise.is_known:
        raise InputError(
            "regions need the readings' noise; use the method auto, which finds it, or import with --sigma"
        )
    if estimate.image.size != np.prod(frame.setup.operator.shape):
        raise InputError("the estimate must be of this frame alone; reconstruct_frames gives one for each")
    names, pixels = np.unique(labels[labels > 0], return_counts=True)
    image = as_planes(estimate.image)
    sums, sigmas = np.full((2, len(names), len(image)), np.nan)
    if np.isfinite(image).all():
        mended = Frame(frame.readings, Setup(frame.setup.operator, estimate.noise), frame.valid)
        meter = _Meter(Likelihood(mended, estimate.findings.of_the_readings()), image, _if_saturated(frame, estimate))
        for at, channel in np.ndindex(sums.shape):
            region = np.zeros(image.shape)
            region[channel] = labels == names[at]
            sums[at, channel], sigmas[at, channel] = meter.light_in(region)
    return RegionSums(names, pixels, *(each[:, 0] if len(image) == 1 else each for each in (sums, sigmas)))


def _if_saturated(frame: Frame, estimate: Estimate) -> Array | float:
    """Without pairs, a background that was found could as well be an all-on reading that fell short."""
    operator = frame.setup.operator.unblurred
    if not estimate.findings.background or not isinstance(operator, TransformOperator) or operator.is_paired:
        return 0.0
    return estimate.findings.background * (1 + (operator.rows == 0))


class _Meter:
    def __init__(self, data: Likelihood, image: Array, doubt: Array | float) -> None:
        """`doubt` is what the readings' signal would gain by another account of their faults."""
        self._data = data
        self._doubt = doubt / data.reading_unit
        self._image = image = (image / data.unit).astype(np.float32)
        self._misfit = data.misfit(image) * (used := data.informative(image))
        # The weights rest on the local mean, so that they don't follow each reading's own noise.
        noise = data.variance(smoothed(image, _WINDOW))
        pixel_noise = float(np.mean(noise.readings)) * image.size / float(np.sum(data.row_energy * used) or 1)
        self._room = max(float(np.abs(image).max()) ** 2, _NOISE_TIMES * pixel_noise, 1e-12)
        self._weights = np.asarray(used / (noise.readings + 1e-6 * self._room * data.row_energy.mean()), np.float32)
        self._noise = data.variance(image)
        detail = smoothed((image - smoothed(image, _WINDOW)) ** 2, _WINDOW)
        self._detail = detail + detail.mean()
        self._level = float(np.mean(image**2))

    def _forward(self, image: Array) -> Array:
        """In double precision, which a blur needs."""
        return self._data.operator.forward(image) / self._data.norm

    def _adjoint(self, readings: Array) -> Array:
        return self._data.operator.adjoint(readings) / self._data.norm

    def _normal(self, image: Array) -> Array:
        return self._adjoint(self._weights * self._forward(image)) + image / self._room

    def light_in(self, region: Array) -> tuple[float, float]:
        """The sum and its standard deviation."""
        solved = conjugate_gradients(self._normal, np.zeros_like(region), region.copy(), 1.0, _GRADIENT_STEPS, 1e-4)
        combination = self._weights * self._forward(solved)
        seen = self._adjoint(combination)
        unseen = region - seen
        total = np.sum(region * self._image) + np.sum(combination * self._misfit)
        variance = np.sum(combination**2 * self._noise.readings) + np.sum(unseen**2 * self._detail)
        # Where a whole patch is unseen, and not just a scatter of its detail, its level is unknown too.
        patches = _WINDOW**2 * np.sum(smoothed(unseen, _WINDOW) ** 2) - 2 * np.sum(unseen**2)
        variance += self._level * max(0.0, patches) + np.sum(combination * self._doubt) ** 2
        if self._noise.pixels is not None:
            variance += np.sum(seen**2 * self._noise.pixels)
        return float(total * self._data.unit), float(np.sqrt(variance) * self._data.unit)

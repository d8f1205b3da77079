"""What an estimate leaves of its readings unexplained."""

import math
from dataclasses import replace

import numpy as np

from recon.estimate import Estimate
from recon.measurement import Frame
from recon.measurement.basics import Array, as_planes
from recon.metrics import residuals
from recon.solvers.terms.likelihood import Likelihood

MISFIT_CAUSES = "lost detail, more noise than stated, a wrong or missing point-spread function, a fault that wasn't mended, or patterns that aren't the ones shown"
# In very good light, even a sound estimate leaves more than the noise. But that is little of the readings' detail.
_TIMES_THE_NOISE, _SHARE_OF_DETAIL = 3.0, 0.02  # of their mean squares


def residuals_of(frame: Frame, estimate: Estimate) -> Array:
    """Of the readings that the estimate heeds, under the faults that it undid."""
    frame = estimate.findings.tamed(frame)
    if estimate.operator:
        frame = replace(frame, setup=replace(frame.setup, operator=estimate.operator))
    image = estimate.image if estimate.encoded is None else estimate.encoded
    return residuals(frame, image, estimate.noise, estimate.source_levels)


def misfit_warning(frame: Frame, estimate: Estimate) -> str | None:
    """For an estimate that leaves far more than the noise unexplained, whatever the cause."""
    if not estimate.noise.is_known:
        return None
    frame = replace(frame, setup=replace(frame.setup, noise=estimate.noise))
    data = Likelihood(frame, estimate.findings.of_the_readings())
    image = (as_planes(estimate.image) / data.unit).astype(data.target.dtype)
    used = data.informative(image)
    left, detail = (
        np.sum(np.abs(data.detail_of(each * used) * used) ** 2, dtype=float)
        for each in (data.misfit(image), data.target)
    )
    noise = np.sum(data.total_variance(image) * used, dtype=float)
    if left <= max(_TIMES_THE_NOISE * noise, noise + _SHARE_OF_DETAIL * detail):
        return None
    return (
        f"The picture doesn't explain the readings: {math.sqrt(left / max(left, detail)):.0%} of their detail is left over, far more than their noise. "
        f"Look for {MISFIT_CAUSES}."
    )

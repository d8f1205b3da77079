"""What any patterns can show: counts never follow each other more closely than Poisson's law allows."""

from collections.abc import Iterator

import numpy as np
import scipy

from recon.diagnosis.findings import Findings, Readings
from recon.diagnosis.statistics import LEAST_VARIANCE, differs

_STRETCH = 16  # steps from one reading to the next, whose scatter is taken together
_PLAINEST = 0.25  # of the stretches


def suspect_steadiness(readings: Readings) -> Iterator[Findings]:
    if readings.variance is None:
        return
    signal, valid, variance = (
        each.ravel()[: each.size // 2 * 2].reshape(-1, 2) for each in (*readings[:2], readings.variance)
    )
    counts = valid.all(axis=1) & (variance.min(axis=1) > LEAST_VARIANCE)
    steps = np.diff(signal[counts])[:, 0] ** 2 / variance[counts].sum(axis=1)
    stretches = steps[: len(steps) // _STRETCH * _STRETCH].reshape(-1, _STRETCH).mean(axis=1)
    if len(stretches):
        ratio = float(np.quantile(stretches, _PLAINEST) * _STRETCH / scipy.special.chdtri(_STRETCH, 1 - _PLAINEST))
        if ratio < 1 and differs(ratio, len(steps) / 2):
            yield Findings(dispersion=ratio)

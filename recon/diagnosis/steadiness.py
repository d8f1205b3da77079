"""What any patterns can show: counts never follow each other more closely than Poisson's law allows."""

from collections.abc import Iterator

import numpy as np

from recon.diagnosis.findings import Findings, Readings
from recon.diagnosis.statistics import LEAST_VARIANCE, MEDIAN_EFFICIENCY, differs, spread_of

_LEAST_BENDS = 32  # each is over three readings in a row
_STEADY = 0.7  # the median of a few whole numbers is coarse


def suspect_steadiness(readings: Readings) -> Iterator[Findings]:
    if readings.variance is None:
        return
    signal, valid, variance = (
        each.ravel()[: each.size // 3 * 3].reshape(-1, 3) for each in (*readings[:2], readings.variance)
    )
    counts = valid.all(axis=1) & (variance.min(axis=1) > LEAST_VARIANCE)
    bends = np.diff(signal[counts], 2)[:, 0] ** 2 / (variance[counts] @ [1, 4, 1])
    if len(bends) >= _LEAST_BENDS:
        ratio = float(spread_of(np.sqrt(bends))) ** 2
        if ratio < _STEADY and differs(ratio, MEDIAN_EFFICIENCY * len(bends)):
            yield Findings(dispersion=ratio)

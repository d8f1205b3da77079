"""The diagnosis in words and numbers."""

from typing import Any

import numpy as np

from recon.diagnosis.findings import Findings
from recon.diagnosis.screening import find_mismatch
from recon.diagnosis.trial import Predict
from recon.measurement import Frame, TransformOperator

_WIDER = "an analogue detector's gain, or a noisy source"
_NARROWER = "dead time, averaging or scaling"


def diagnosis(frame: Frame, found: Findings, predict: Predict) -> dict[str, Any]:
    """What is amiss in a frame. `warnings` holds a sentence for each thing; the other keys are there only if they apply."""
    facts = dict[str, Any]()
    warnings = []
    if found.saturation is not None:
        facts["saturation"] = found.saturation
        share = np.mean(frame.readings[frame.used] >= found.saturation)
        warnings.append(
            f"The detector saturates: {share:.1%} of the readings stop at {found.saturation:g}. auto takes those as lower bounds."
        )
    if cause := find_mismatch(found.tamed(frame), found.drift, predict):
        others = found.without("saturation").mends
        doubt = f" That may be why auto also finds and mends these: {', '.join(others)}." * bool(others)
        warnings.append(f"The readings don't seem to fit the patterns: {cause}.{doubt}")
        return facts | {"fits_patterns": False, "warnings": warnings}
    if found.drift is not None:
        facts["drift"] = drift = float(found.drift[-1] - 1)
        change = f"by {drift:+.2%} over the run, within a range of {np.ptp(found.drift):.2%}"
        warnings.append(f"The source drifts: {change}. auto corrects it.")
    if found.dispersion and frame.setup.noise.quantum:
        facts["dispersion"] = found.dispersion
        cause = _WIDER if found.dispersion > 1 else _NARROWER
        finding = f"their variance is {found.dispersion:.3g} times the stated one"
        warnings.append(f"The counts aren't Poisson: {finding}. The likely cause is {cause}. auto weighs them so.")
    if found.analogue_sigma is not None:
        facts["is_analogue"] = True
        warnings.append(
            "The readings aren't photon counts: they scatter less than counts must. auto takes them for a converter's codes, and finds their noise."
        )
    if found.throughput:
        facts["throughput"] = spread = float(found.throughput.own.max() / found.throughput.own.min())
        warnings.append(
            f"The patterns pass unequal shares of the light, by up to {spread - 1:.1%}, or the source wavers. auto evens them out, so the picture has the median pattern's scale."
        )
    if found.wild is not None:
        facts["wild_readings"] = int(found.wild.sum())
        first = np.flatnonzero(found.wild)[0] + 1
        finding = f"{found.wild.sum():,}, from number {first:,} on"
        warnings.append(f"Wild readings: {finding}. They may be saturated; auto leaves them out.")
    if found.background:
        facts["unstated_background"] = found.background
        finding = f"a background of {found.background:.4g} beyond the stated one"
        warnings.append(f"Each reading holds {finding}. auto removes it.")
        operator = frame.setup.operator.unblurred
        if isinstance(operator, TransformOperator) and not operator.is_paired and found.background > 0:
            warnings[-1] += " A saturated all-on reading would look the same; if it may be, mark that one as missing."
    return facts | {"warnings": warnings}

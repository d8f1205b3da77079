"""The diagnosis in words and numbers."""

from dataclasses import replace
from typing import Any

import numpy as np

from recon.diagnosis.screening import find_mismatch, screen
from recon.measurement import Frame

_WIDER = "an analogue detector's gain, or a noisy source"
_NARROWER = "dead time, averaging or scaling"


def diagnose(frame: Frame) -> dict[str, Any]:
    """What is amiss in a frame. `warnings` holds a sentence for each thing; the other keys are there only if they apply."""
    found = screen(frame)
    facts = dict[str, Any]()
    warnings = []
    if found.wild is not None:
        frame = replace(frame, valid=~found.wild if frame.valid is None else frame.valid & ~found.wild)
    if cause := find_mismatch(frame, found.levels):
        return {"fits_patterns": False, "warnings": [f"The readings don't fit the patterns: {cause}."]}
    if found.levels is not None:
        facts["drift"] = drift = float(found.levels[-1] - 1)
        change = f"by {drift:+.2%} over the run, within a range of {np.ptp(found.levels):.2%}"
        warnings.append(f"The source drifts: {change}. auto corrects it.")
    if found.dispersion and frame.setup.noise.quantum:
        facts["dispersion"] = found.dispersion
        cause = _WIDER if found.dispersion > 1 else _NARROWER
        if found.dispersion > 1 and not found.from_pairs:
            cause += "; without pairs, a scene of even, fine texture looks the same"
        finding = f"their variance is {found.dispersion:.3g} times the stated one"
        warnings.append(f"The counts aren't Poisson: {finding}. The likely cause is {cause}.")
    if found.wild is not None:
        facts["wild_readings"] = int(found.wild.sum())
        first = np.flatnonzero(found.wild)[0] + 1
        finding = f"{found.wild.sum():,}, from number {first:,} on"
        warnings.append(f"Wild readings: {finding}. They may be saturated; auto leaves them out.")
    if found.background:
        facts["unstated_background"] = found.background
        finding = f"a background of {found.background:.4g} beyond the stated one"
        warnings.append(f"Each reading holds {finding}. auto removes it.")
    return facts | {"warnings": warnings}

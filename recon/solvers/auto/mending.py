"""The solver's part in diagnosis: it predicts the readings that a trial holds back."""

from typing import Any

import numpy as np

from recon.diagnosis.findings import Findings
from recon.diagnosis.screening import find_faults
from recon.diagnosis.verdicts import diagnosis
from recon.measurement import Frame
from recon.measurement.basics import Array


def predicted(frame: Frame, findings: Findings) -> Array:
    """The mean signal of every reading, by a quick solve of the valid ones."""
    # Most frames need no trial, and `inspect` then loads no kernel.
    from recon.solvers.admm import last_of
    from recon.solvers.auto.efforts import EFFORTS
    from recon.solvers.auto.passes import iterate, prior_for, schedules_of
    from recon.solvers.terms.components import in_components
    from recon.solvers.terms.likelihood import Likelihood

    data = Likelihood(frame, findings)
    problem = in_components(data)
    schedules = schedules_of([problem], EFFORTS["fast"])
    image = problem.restore(last_of(iterate(schedules, prior_for(schedules))))
    if data.is_light:
        image = np.maximum(image, 0)
    image += data.level(data.misfit(image))  # a small error in the level would show in every reading
    return data.forward(image) * np.float64(data.reading_unit)


def diagnose(frame: Frame, found: Findings | None = None) -> dict[str, Any]:
    """What `auto` has `found` amiss, or would, in a frame, in words and numbers."""
    return diagnosis(frame, found or find_faults(frame, predicted), predicted)

"""`auto` for undersampled k-space: all echoes at once, as a few images that weigh the decay curves which the centre shows."""

import math
from dataclasses import replace

import numpy as np

from recon.kspace.calibration import Scan
from recon.kspace.subspace import decay_basis
from recon.measurement.basics import Array, Tick, smoothed
from recon.measurement.operators import EchoSubspace
from recon.priors.channels import InPrincipalComponents
from recon.solvers.admm import Stage, admm, geometric
from recon.solvers.auto.stacks import PLANS
from recon.solvers.terms.data_steps import FrameByFrame, LeastSquares
from recon.stacks.phase import shared_phase

_GRADIENT_STEPS = 3
_LINEAR_VARIANCE = 30.0  # of the first estimate's flat prior, over the noise's
_DETAIL_WINDOW = 5
_START = 0.2  # the prior's first variance over the first estimate's detail; more if unknowns outnumber readings
_LEAST_START = 2.0  # the same, over the noise's variance
_LAST = 0.3  # its last variance over the noise's. Lower keeps more texture, and more noise
_DEEPEST = 1e3  # the most that it falls; below that, an iteration changes too little to converge
_ITERATIONS = {"fast": 5, "normal": 10, "best": 16}  # for each `_DECADES` that the variance falls
_DECADES = 1.5
_STEP_SIZE = 0.8  # above 1 lets noise through


def solve_undersampled(scan: Scan, effort: str, tick: Tick) -> Array:
    """The echo images [echo, y, x], in units of the noise."""
    mask = np.asarray(scan.operator.sampled)
    sampled = float(mask.mean())
    operator = EchoSubspace(scan.operator, decay_basis(scan.kspace, mask))
    linear = LeastSquares(operator, scan.kspace, 2 * _GRADIENT_STEPS)
    start = linear.back_projection
    start = linear.step(np.zeros_like(start), np.array(_LINEAR_VARIANCE / sampled, np.float32), start)
    phase = shared_phase(start[:, None])[0]  # the coils take it over, so that the images are nearly real
    start *= phase.conj()
    operator = replace(operator, inner=replace(scan.operator, sensitivities=scan.operator.maps * phase))
    term = FrameByFrame([LeastSquares(operator, scan.kspace, _GRADIENT_STEPS)])
    prior = InPrincipalComponents(replace(PLANS[effort].prior, matched_noise=1.0))
    schedule = _schedule(start, sampled, sampled * scan.kspace.size / start.size, effort)
    for state in admm(term, prior, schedule, start[:, None]):
        tick((state.iteration + 1) / len(schedule))
    return operator.apply(state.estimate[:, 0] * phase)


def _schedule(start: Array, sampled: float, readings_per_unknown: float, effort: str) -> list[Stage]:
    detail = float(np.mean(np.abs(start[0] - smoothed(start[0], _DETAIL_WINDOW)) ** 2))
    first = max(_START * detail / min(1.0, readings_per_unknown) ** 2, _LEAST_START / sampled)
    last = max(_LAST / sampled, first / _DEEPEST)
    iterations = round(_ITERATIONS[effort] * max(1.0, math.log10(first / last) / _DECADES))
    return geometric(first, last, iterations, _STEP_SIZE)

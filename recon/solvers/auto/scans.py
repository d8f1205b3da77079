"""`auto` for undersampled k-space: all echoes at once, as a few images that weigh the decay curves which the centre shows."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recon.estimate import Estimate
from recon.kspace.calibration import Scan, joined
from recon.kspace.subspace import decay_basis
from recon.measurement.basics import Array, Tick, smoothed
from recon.priors.channels import InPrincipalComponents, OnLeading
from recon.priors.volumes import InSlabs, Turning
from recon.solvers.admm import Stage, admm, geometric
from recon.solvers.auto.stacks import PLANS
from recon.solvers.options import Options
from recon.solvers.terms.kspace import KspaceTerm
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
_LEADING = 6
G = 1
T = 0
P = dict(matched_noise=1.0)


def solve_undersampled(scans: Sequence[Scan], options: Options, tick: Tick) -> list[Estimate]:
    """A volume, or some neighbouring slices."""
    basis = decay_basis([scan.central_points() for scan in scans])
    maps = joined([scan.maps for scan in scans])
    back_projection = joined([scan.back_projection(basis) for scan in scans])
    masks = [scan.lines.mask for scan in scans]
    sampled = float(np.mean([mask.mean() for mask in masks]))
    nothing = np.zeros_like(back_projection)
    linear = KspaceTerm(maps, back_projection, masks, basis, 2 * _GRADIENT_STEPS)
    start = linear.step(nothing, np.array(_LINEAR_VARIANCE / sampled), nothing).reshape(nothing.shape)
    del linear
    phase = np.stack([shared_phase(each) for each in start])[
        :, None
    ]  # the coils take it over, so images are nearly real
    term = KspaceTerm(maps * phase, back_projection * phase.conj(), masks, basis, _GRADIENT_STEPS)
    start = (start * phase.conj()).reshape(-1, *start.shape[2:])
    prior = replace(PLANS[options.effort].prior, **P)
    prior = prior if options.neighbours else replace(prior, frames_around=0)
    prior = InSlabs(prior, G) if G > 1 else prior
    prior = Turning(prior) if T else prior
    readings_per_unknown = sampled * maps.shape[1] * basis.shape[1] / len(basis)
    schedule = _schedule(start, sampled, readings_per_unknown, options.effort)
    import os

    if os.environ.get("V"):
        print(back_projection.shape, len(schedule), schedule[0], schedule[-1])
    for state in admm(term, InPrincipalComponents(OnLeading(prior, _LEADING)), schedule, start):
        tick((state.iteration + 1) / len(schedule))
    components = np.split(state.estimate.reshape(nothing.shape) * phase, len(scans), axis=2)
    return [scan.estimate(each, basis) for scan, each in zip(scans, components, strict=True)]


def _schedule(start: Array, sampled: float, readings_per_unknown: float, effort: str) -> list[Stage]:
    detail = float(np.mean(np.abs(start[0] - smoothed(start[0], _DETAIL_WINDOW)) ** 2))
    first = max(_START * detail / min(1.0, readings_per_unknown) ** 2, _LEAST_START / sampled)
    last = max(_LAST / sampled, first / _DEEPEST)
    iterations = round(_ITERATIONS[effort] * max(1.0, math.log10(first / last) / _DECADES))
    return geometric(first, last, iterations, _STEP_SIZE)

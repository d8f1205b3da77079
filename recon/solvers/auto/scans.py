"""`auto` for undersampled k-space: all echoes at once, as a few images that weigh the decay curves which the centre shows."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recon.estimate import Estimate
from recon.kspace.calibration import Scan, joined
from recon.kspace.partial_fourier import completed
from recon.kspace.subspace import decay_basis
from recon.measurement.basics import Array, Tick, smoothed
from recon.priors.base import Prior
from recon.priors.channels import InPrincipalComponents, OnLeading, SideBySide
from recon.solvers.admm import Stage, admm, geometric
from recon.solvers.auto.stacks import PLANS
from recon.solvers.options import Options
from recon.solvers.terms.kspace import KspaceTerm
from recon.stacks.phase import shared_phase

_GRADIENT_STEPS = 12  # the most in one data step; only clean and highly accelerated scans need as many
_LINEAR_STEPS = 6
_LINEAR_VARIANCE = 30.0  # of the first estimate's flat prior, over the noise's
_DETAIL_WINDOW = 5
_START = 0.2  # the prior's first variance over the first estimate's detail
_MOST_START = 8.0  # the same, where unknowns outnumber one coil's readings by far, and aliasing is strong
_LEAST_START = 2.0  # the same, over the noise's variance
_MOST_REDUNDANCY = 1.25  # readings for each unknown that one point of k-space can count for
_LAST = 0.3  # its last variance over the noise's. Lower keeps more texture, and more noise
_DEEPEST = 5e3  # the most that it falls; below that, an iteration changes too little to converge
_ITERATIONS = {"fast": 4, "normal": 7}  # for each `_DECADES` that the variance falls
_DECADES = 1.5
_STEP_SIZE = 0.8  # above 1 lets noise through
_MOST_CHANNELS = 12, 0  # that the non-local prior takes of each set of maps. It gains nothing on what folds over


def solve_undersampled(scans: Sequence[Scan], options: Options, tick: Tick) -> list[Estimate]:
    """A volume, or some neighbouring slices."""
    basis = decay_basis([scan.central_points() for scan in scans])
    components = np.split(_components(scans, basis, options, tick), len(scans), axis=2)
    return [scan.estimate(each, basis) for scan, each in zip(scans, components, strict=True)]


def _components(scans: Sequence[Scan], basis: Array, options: Options, tick: Tick) -> Array:
    """[set, component, slice, y, x], in units of the noise."""
    masks = [scan.lines.mask for scan in scans]
    sampled = float(np.mean([mask.mean() for mask in masks]))
    support = np.concatenate([scan.support for scan in scans])  # weighing the maps by it keeps aliases out of the air
    maps = joined([scan.maps for scan in scans]) * support
    back_projection = joined([scan.back_projection(basis) for scan in scans]) * support
    shape = back_projection.shape
    start = np.zeros_like(back_projection)
    start = KspaceTerm(maps, back_projection, masks, basis, _LINEAR_STEPS).step(
        start, np.array(_LINEAR_VARIANCE / sampled), start
    )
    start = start.reshape(shape)
    for own, mask in zip(np.split(start, len(scans), axis=2), masks, strict=True):
        for images in own:
            images[...] = completed(images, basis, mask)
    # The coils take the smooth phase over, so that the images are nearly real.
    phase = np.stack([shared_phase(each) for each in start])[:, None]
    start *= phase.conj()
    back_projection *= phase.conj()
    maps *= phase
    term = KspaceTerm(maps, back_projection, masks, basis, _GRADIENT_STEPS)
    del maps, back_projection
    # Echoes that read the same point tell no more about it than its components do.
    readings_per_unknown = np.mean(
        [np.minimum(mask.sum(axis=0) / len(basis), _MOST_REDUNDANCY).mean() for mask in masks]
    )
    schedule = _schedule(start[0, 0], sampled, float(readings_per_unknown), options.effort)
    for state in admm(term, _prior(options, shape[0]), schedule, start.reshape(-1, *shape[2:])):
        tick((state.iteration + 1) / len(schedule))
    return np.asarray(state.estimate.reshape(shape) * (phase * support))


def _prior(options: Options, sets: int) -> Prior:
    prior = replace(PLANS[options.effort].prior, matched_noise=1.0)
    prior = prior if options.neighbours else replace(prior, frames_around=0)
    return SideBySide([InPrincipalComponents(OnLeading(prior, most)) for most in _MOST_CHANNELS[:sets]])


def _schedule(image: Array, sampled: float, readings_per_unknown: float, effort: str) -> list[Stage]:
    detail = float(np.mean(np.abs(image - smoothed(image, _DETAIL_WINDOW)) ** 2))
    first = max(detail * np.clip(_START / readings_per_unknown**4, _START, _MOST_START), _LEAST_START / sampled)
    last = max(_LAST / sampled, first / _DEEPEST)
    iterations = round(_ITERATIONS[effort] * max(1.0, math.log10(first / last) / _DECADES))
    return geometric(first, last, iterations, _STEP_SIZE)

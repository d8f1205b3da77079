"""What `best` adds for a camera: the schedule once more, from `normal`'s result, with the trained prior beside the other."""

from dataclasses import replace
from itertools import islice

import numpy as np

from recon.measurement.basics import Array, Tick, smoothed
from recon.priors.base import Prior
from recon.priors.channels import InPrincipalComponents
from recon.priors.trained.blending import WithTrained
from recon.priors.trained.prior import Trained, layers_of
from recon.solvers.admm import admm
from recon.solvers.auto.passes import data_term, prior_for
from recon.solvers.auto.schedule import FEW_READINGS, WINDOW, Schedule, stages
from recon.solvers.terms.data_steps import FrameByFrame

_STAGES, _SKIPPED = 24, 4  # the first stages would blur away more than the others bring back
_AVERAGED = 1 / 3  # of the stages, the last, whose estimates make the result. Each errs a little differently
_MOST_STRETCH = 2  # times as many stages, where readings are few
_SHARE, _CHANNELS = 0.6, 3
_STRENGTH = 0.85  # times the schedule's standard deviation, which is what the network is told
_NOISE_RELIEF = 0.42  # off that, where all of the error is noise, which the loop would otherwise smooth too much
_KEPT = 0.15  # of the first result. The two runs err differently
_MOST_LOST = 0.6  # of its fine detail. Where more is lost, all of it is kept
_EVENNESS = 0.32, 0.5  # the same, over this range of 1 / kurtosis: a sine has 0.67, noise 0.33, and an edge far less
_FAINT = 0.2  # of the mean detail; what is fainter is more likely noise, and may go


def blended_prior(schedule: Schedule) -> Prior:
    trained = Trained(layers_of(schedule.effort.weights), _STRENGTH - _NOISE_RELIEF * schedule.noisiness)
    return InPrincipalComponents(WithTrained(prior_for([schedule], is_first_pass=False), trained, _SHARE, _CHANNELS))


def refined(schedule: Schedule, estimate: Array, tick: Tick) -> Array:
    """Of one frame, [channel, 1, y, x]."""
    term = FrameByFrame([data_term(schedule.data, schedule.effort)])
    stretch = min(max(1, FEW_READINGS / schedule.sampled), _MOST_STRETCH)
    count, skipped = round(stretch * _STAGES), round(stretch * _SKIPPED)
    later = islice(stages([schedule], replace(schedule.effort, iterations=count)), skipped, None)
    averaged = round(_AVERAGED * count)
    mean = np.zeros_like(estimate)
    for state in admm(term, blended_prior(schedule), later, estimate):
        if state.iteration >= count - skipped - averaged:
            mean += state.estimate / averaged
        tick((state.iteration + 1) / (count - skipped))
    return mean + _kept(estimate, mean) * (estimate - mean)


def _kept(first: Array, second: Array) -> Array:
    """The first result's share, [frame, y, x]. It rises on fine stripes, which the network may take for noise.

    They show in two ways: the second result has lost fine detail, or that detail is everywhere as strong, as no edge's is.
    """
    squares, others = (np.sum(np.abs(each - smoothed(each, 3)) ** 2, axis=0, dtype=float) for each in (first, second))
    energy, faint = _around(squares), _FAINT * squares.mean() + 1e-30
    lost = (energy - _around(others)) / (energy + faint)
    evenness = energy**2 / (_around(squares**2) + faint**2)
    return np.clip(np.maximum(lost / _MOST_LOST, np.interp(evenness, _EVENNESS, (0, 1))), _KEPT, 1).astype(np.float32)


def _around(values: Array) -> Array:
    return smoothed(smoothed(values, WINDOW), WINDOW)

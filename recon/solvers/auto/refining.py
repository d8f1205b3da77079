"""What `best` adds for a camera: the schedule once more, from `normal`'s result, with the trained prior beside the other."""

from dataclasses import replace
from itertools import islice

from recon.measurement.basics import Array, Tick
from recon.priors.base import Prior
from recon.priors.channels import InPrincipalComponents
from recon.priors.trained.blending import WithTrained
from recon.priors.trained.prior import Trained, layers_of
from recon.solvers.admm import admm
from recon.solvers.auto.passes import data_term, prior_for
from recon.solvers.auto.schedule import Schedule, stages
from recon.solvers.terms.data_steps import FrameByFrame

_STAGES, _SKIPPED = 24, 4  # the first stages would blur away more than the others bring back
_SHARE, _CHANNELS = 0.6, 3
_STRENGTH = 0.95  # times the schedule's standard deviation, which is what the network is told
_NOISE_RELIEF = 0.6  # off that, where all of the error is noise, which the loop would otherwise smooth too much
_KEPT = 0.25  # of the first result. The two runs err differently


def blended_prior(schedule: Schedule) -> Prior:
    trained = Trained(layers_of(schedule.effort.weights), _STRENGTH - _NOISE_RELIEF * schedule.noisiness)
    return InPrincipalComponents(WithTrained(prior_for([schedule]), trained, _SHARE, _CHANNELS))


def refined(schedule: Schedule, estimate: Array, tick: Tick) -> Array:
    """Of one frame, [channel, 1, y, x]."""
    term = FrameByFrame([data_term(schedule.data, schedule.effort)])
    later = islice(stages([schedule], replace(schedule.effort, iterations=_STAGES)), _SKIPPED, None)
    for state in admm(term, blended_prior(schedule), later, estimate):
        tick((state.iteration + 1) / (_STAGES - _SKIPPED))
    return state.estimate + _KEPT * (estimate - state.estimate)

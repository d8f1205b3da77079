"""`auto` for stacks: rotate the channels into their principal components, and give those with signal to the non-local prior."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from recon.diagnosis.statistics import mean_square_at
from recon.measurement.basics import Array, Sides, Tick, part_of, slices, smoothed
from recon.priors.channels import ChannelBasis, InPrincipalComponents
from recon.priors.nonlocal_filter import NonLocal
from recon.solvers.admm import DataTerm, Stage, admm, geometric
from recon.solvers.auto.suitability import leave_to_normal, suits_the_network
from recon.solvers.options import Options
from recon.solvers.terms.data_steps import WhiteNoise
from recon.stacks.components import principal_components
from recon.stacks.echo_detail import missing_decays, restore_detail, wanted_detail
from recon.stacks.noise.model import FEW_CHANNELS

_PIECE_PIXELS = 2**13
_SAMPLED_VALUES = 2**18
_HEAVY_FROM = 2.2  # a little above a normal value's kurtosis less 1
_STEP_SIZE = 1.05
_START_WINDOW = 5  # pixels, of the mean that ADMM starts from
_ODD_SIGMAS = 5.5  # beyond chance, for a spectrum outside the subspace to be kept
_NEAR_ODD_SIGMAS = 1.5  # the same, beside such a spot
_GUIDES = 2  # leading components in which patches are matched
_MOST_RUN_VALUES, _MOST_RUN_FRAMES = 2**22, 8  # filtered together; this bounds memory
_MOST_RUN_CHANNELS = 24  # a group's own basis costs the square of this
_TRAINED_SHARE, _TRAINED_CHANNELS = 0.5, 4
_STRENGTH = 0.95  # times the noise's standard deviation, which is what the network is told
_SHORT_STEP = 0.1  # its variance; longer ones tame a lone photon, and bias the mean


@dataclass(frozen=True)
class Plan:
    """The schedule for noise of variance 1. The prior's variance falls from `first` to `last`."""

    iterations: int
    prior: NonLocal
    first: float = 1.18
    last: float = 0.15

    @property
    def stages(self) -> list[Stage]:
        return geometric(self.first, self.last, self.iterations, _STEP_SIZE)


_PRIOR = NonLocal(members=(32,), step=8, rank_strength=0.8, wiener_strength=0.38, wiener_share=0.33, local_floor=0.35)
_PRIOR = replace(_PRIOR, coarse_share=0.55, coarse_strength=0.84, plain=0.35)
_PRIOR = replace(_PRIOR, frames_around=2, matched_channels=_GUIDES, matched_noise=1.35, matched_stride=2)
PLANS = {
    "fast": Plan(2, replace(_PRIOR, members=(16,), halvings=1), first=1.0, last=0.4),
    "normal": Plan(4, _PRIOR),
    "best": Plan(4, _PRIOR),  # and then the trained prior
}
# A likelihood's steps leave noise with heavier tails than white Gaussian noise has, so the prior's second stage is
# stronger, and it takes no short cuts.
_FOR_PHOTONS: dict[str, Any] = {"rank_strength": 0.7, "wiener_strength": 0.53, "plain": 0.0, "matched_stride": 1}
PHOTON_PLANS = {
    effort: Plan(plan.iterations, replace(plan.prior, **_FOR_PHOTONS), 0.98, plan.last * 2 / 3)
    for effort, plan in PLANS.items()
}


def run(stack: Array, options: Options, tick: Tick, parts: int = 1) -> None:
    """Denoise white noise of variance 1, in place. With 2 `parts`, the channels are real ones and then imaginary ones."""
    detail = wanted_detail(stack, parts)
    means = stack.mean(axis=(1, 2, 3), keepdims=True, dtype=float).astype(np.float32)
    stack -= means
    basis = principal_components(stack)
    rank = len(basis)
    basis = np.vstack([basis, missing_decays(basis, parts)]) if detail else basis
    components = np.tensordot(basis, stack, 1)
    _add(stack, -basis.T, components)
    _keep_anomalies(stack, len(stack) - len(basis))
    may_refine = _may_refine(stack, options)
    noisy = components.copy() if detail or may_refine else components
    components[rank:] = 0
    done = 0
    for frames in _runs(stack.shape, min(rank, _GUIDES)):
        plan = PLANS[options.effort]
        most = min(_MOST_RUN_CHANNELS, max(_GUIDES, _MOST_RUN_VALUES // components[0, frames].size))
        for part in np.array_split(components[:rank, frames], math.ceil(rank / most)):
            size = part[..., 0, 0].size
            plan = _filter(part, plan, partial(part_of, tick, done / size, rank * stack.shape[1] / size))
            done += size
    if may_refine and (
        len(stack) > 1 or suits_the_network(np.tensordot(basis.T, components, 1) + means, options.weights)
    ):
        _with_trained(components[:rank], noisy, options)
    if detail:
        restore_detail(components, noisy, detail)
    components -= components.mean(axis=(1, 2, 3), keepdims=True, dtype=float)  # skewed noise moves the prior's mean
    _add(stack, basis.T, components)
    stack += means


def iterate(options: Options, term_of: Callable[[slice], DataTerm], start: Array, tick: Tick) -> Array:
    """Improve a few channels, in place, with a data term for each run of frames whose noise is about 1."""
    plan = PHOTON_PLANS[options.effort]
    runs = _runs(start.shape, len(start))
    for done, frames in enumerate(runs):
        term = term_of(frames)
        for state in admm(term, InPrincipalComponents(plan.prior), plan.stages, start[:, frames]):
            part_of(tick, done, len(runs), (state.iteration + 1) / plan.iterations)
        clean = state.estimate
        if _may_refine(start, options) and suits_the_network(clean, options.weights):
            # A short data step, drawn out to its full length, gives the values with noise that is nearly Gaussian.
            noisy = clean + (term.step(clean, np.array(_SHORT_STEP, np.float32), clean) - clean) * (1 + 1 / _SHORT_STEP)
            basis = ChannelBasis.of(clean)
            _with_trained(components := basis.project(clean), basis.project(noisy), options)
            clean = basis.restore(components)
        start[:, frames] = clean
    return start


def _may_refine(stack: Array, options: Options) -> bool:
    """A series' other frames tell more than the network knows. So do a smooth cube's bands, with the weights that ship."""
    has_few_channels = len(stack) <= FEW_CHANNELS or options.weights is not None
    may_refine = options.effort == "best" and stack.shape[1] == 1 and has_few_channels
    if options.effort == "best" and not may_refine:
        leave_to_normal("a series, a volume or a cube")
    return may_refine


def _with_trained(clean: Array, noisy: Array, options: Options) -> None:
    from recon.priors.trained.blending import blend_in
    from recon.priors.trained.prior import Trained, layers_of

    blend_in(clean[:_TRAINED_CHANNELS], noisy, Trained(layers_of(options.weights), _STRENGTH), _TRAINED_SHARE)


def _runs(shape: Sides, channels: int) -> list[slice]:
    """Of frames that are filtered together."""
    longest = max(1, min(_MOST_RUN_FRAMES, _MOST_RUN_VALUES // (math.prod(shape[2:]) * channels)))
    return [slice(run[0], run[-1] + 1) for run in np.array_split(np.arange(shape[1]), math.ceil(shape[1] / longest))]


def _filter(noisy: Array, plan: Plan, tick: Tick) -> Plan:
    """Denoise components in place. Returns the plan for weaker components, which matches patches as these did."""
    drafts = min(len(noisy) // 2 - 1, plan.iterations // 2)  # free for many components; few lose 0.1 dB
    prior = replace(plan.prior, drafts=(drafts, drafts))
    for state in admm(WhiteNoise(noisy), prior, plan.stages, smoothed(noisy, _START_WINDOW)):
        tick((state.iteration + 1) / plan.iterations)
    noisy[...] = state.estimate
    return replace(plan, prior=replace(plan.prior, matched_stack=plan.prior.matched(state.noisy, state.guide)))


def _add(stack: Array, mixing: Array, components: Array) -> None:
    pixels = stack.reshape(len(stack), -1)
    for piece in slices(pixels.shape[1], _PIECE_PIXELS):
        pixels[:, piece] += mixing @ components.reshape(len(components), -1)[:, piece]


def _keep_anomalies(rest: Array, freedom: int) -> None:
    """Clear what lies outside the subspace, except where a pixel or a small spot has a spectrum of its own."""
    if not freedom:
        rest.fill(0)
        return
    values = rest.reshape(-1)[:: max(1, rest.size // _SAMPLED_VALUES) | 1].astype(float)
    kurtosis = float(np.mean(values**4) / (np.mean(values**2) ** 2 or 1))
    tails = max(1.0, (kurtosis - 1) / _HEAVY_FROM)  # scarce photons' energy scatters as that of fewer normal values

    def beyond_chance(energy: Array, sigmas: float) -> Array:
        return energy > max(freedom, tails) * mean_square_at(sigmas, freedom / tails)

    alone, together = np.zeros(rest.shape[1:], np.float32), np.zeros(rest.shape[1:], np.float32)
    for plane in rest:
        alone += plane**2
        rows = plane[:, :-2] + plane[:, 1:-1] + plane[:, 2:]
        together[:, 1:-1, 1:-1] += (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) ** 2 / 9
    near_a_spot = smoothed(beyond_chance(together, _ODD_SIGMAS).astype(np.float32), 3) > 0.05
    odd = beyond_chance(alone, _ODD_SIGMAS) | (near_a_spot & beyond_chance(alone, _NEAR_ODD_SIGMAS))
    rest *= np.where(odd, 1 - freedom / np.maximum(alone, freedom), 0).astype(np.float32)

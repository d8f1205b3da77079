"""`auto` for stacks: rotate the channels into their principal components, and give those with signal to the non-local prior."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from recon.measurement.basics import Array, Tick, part_of, slices, smoothed
from recon.priors.nonlocal_filter import NonLocal
from recon.solvers.admm import admm, geometric
from recon.solvers.options import Options
from recon.solvers.terms.data_steps import WhiteNoise

_POOL = 4  # the basis is learned from means of this many pixels squared too, which show faint but smooth components
_PIECE_PIXELS = 2**13
_EDGE = 0.9  # below 1 keeps a component or two of mere noise, which costs only time
_STEP_SIZE = 1.05
_START_WINDOW = 5  # pixels, of the mean that ADMM starts from
_ODD_SIGMAS = 5.5  # beyond chance, for a spectrum outside the subspace to be kept
_NEAR_ODD_SIGMAS = 1.5  # the same, beside such a spot
_GUIDES = 2  # leading components in which patches are matched
_MOST_RUN_VALUES, _MOST_RUN_FRAMES = 2**22, 8  # filtered together; this bounds memory
_MOST_RUN_CHANNELS = 24  # a group's own basis costs the square of this


@dataclass(frozen=True)
class Plan:
    """The schedule for noise of variance 1. The prior's variance falls from `first` to `last`."""

    iterations: int
    prior: NonLocal
    first: float = 1.18
    last: float = 0.15


_PRIOR = NonLocal(members=(32,), step=7, rank_strength=0.8, wiener_strength=0.38, wiener_share=0.33, local_floor=0.35)
_PRIOR = replace(_PRIOR, coarse_share=0.55, coarse_strength=0.84)
_PRIOR = replace(_PRIOR, frames_around=2, matched_channels=_GUIDES, matched_noise=1.35)
PLANS = {
    "fast": Plan(2, replace(_PRIOR, members=(16,), step=8, halvings=1), first=1.0, last=0.4),
    "normal": Plan(4, _PRIOR),
    "best": Plan(5, replace(_PRIOR, members=(16, 48), step=5)),
}


def run(stack: Array, options: Options, tick: Tick) -> None:
    means = stack.mean(axis=(1, 2, 3), keepdims=True, dtype=float).astype(np.float32)
    stack -= means
    basis, rank = _principal_components(stack)
    _rotate(stack, basis)
    _keep_anomalies(stack[rank:])
    frames = stack.shape[1]
    longest = max(1, min(_MOST_RUN_FRAMES, _MOST_RUN_VALUES // (stack[0, 0].size * min(rank, _GUIDES))))
    done = 0
    for run in np.array_split(np.arange(frames), math.ceil(frames / longest)):
        components = stack[:rank, run[0] : run[-1] + 1]
        plan = PLANS[options.effort]
        most = min(_MOST_RUN_CHANNELS, max(_GUIDES, _MOST_RUN_VALUES // components[0].size))
        for part in np.array_split(components, math.ceil(rank / most)):
            size = part[..., 0, 0].size
            plan = _filter(part, plan, partial(part_of, tick, done / size, rank * frames / size))
            done += size
    _rotate(stack, basis.T)
    stack += means


def _filter(noisy: Array, plan: Plan, tick: Tick) -> Plan:
    """Denoise components in place. Returns the plan for weaker components, which matches patches as these did."""
    stages = geometric(plan.first, plan.last, plan.iterations, _STEP_SIZE)
    for state in admm(WhiteNoise(noisy), plan.prior, stages, smoothed(noisy, _START_WINDOW)):
        tick((state.iteration + 1) / plan.iterations)
    noisy[...] = state.estimate
    return replace(plan, prior=replace(plan.prior, matched_stack=plan.prior.matched(state.noisy, state.guide)))


def _principal_components(stack: Array) -> tuple[Array, int]:
    """The basis as rows, strongest first, and how many rise above the Marchenko-Pastur edge."""
    channels, _, height, width = stack.shape
    pool = _POOL if stack[0].size >= 4 * _POOL**2 * channels and min(height, width) >= _POOL else 1
    cells = stack[:, :, : height // pool * pool, : width // pool * pool]
    pooled = cells[:, :, ::pool, ::pool] / pool
    for y, x in list(np.ndindex(pool, pool))[1:]:
        pooled += cells[:, :, y::pool, x::pool] / pool
    covariance = (_covariance(stack) + _covariance(pooled)) / 2
    values, vectors = np.linalg.eigh(covariance)
    samples = stack[0].size * 4 / (3 + pool**2)  # as many independent ones would scatter this blend as much
    rank = int(np.sum(values > (1 + _EDGE * math.sqrt(channels / samples)) ** 2))
    return vectors.T[::-1].astype(np.float32), max(1, rank)


def _covariance(stack: Array) -> Array:
    pixels = stack.reshape(len(stack), -1)
    pieces = (pixels[:, piece].astype(float) for piece in slices(pixels.shape[1], _PIECE_PIXELS))
    return sum((piece @ piece.T for piece in pieces), np.zeros(())) / pixels.shape[1]


def _rotate(stack: Array, basis: Array) -> None:
    pixels = stack.reshape(len(stack), -1)
    for piece in slices(pixels.shape[1], _PIECE_PIXELS):
        pixels[:, piece] = basis @ pixels[:, piece]


def _keep_anomalies(rest: Array) -> None:
    """Clear the components outside the subspace, except where a pixel or a small spot has a spectrum of its own."""
    if not len(rest):
        return

    def beyond_chance(energy: Array, sigmas: float) -> Array:
        """By Wilson and Hilferty's approximation of the chi-square distribution."""
        return energy > len(rest) * (1 - 2 / (9 * len(rest)) + sigmas * math.sqrt(2 / (9 * len(rest)))) ** 3

    alone, together = np.zeros(rest.shape[1:], np.float32), np.zeros(rest.shape[1:], np.float32)
    for plane in rest:
        alone += plane**2
        rows = plane[:, :-2] + plane[:, 1:-1] + plane[:, 2:]
        together[:, 1:-1, 1:-1] += (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) ** 2 / 9
    near_a_spot = smoothed(beyond_chance(together, _ODD_SIGMAS).astype(np.float32), 3) > 0.05
    odd = beyond_chance(alone, _ODD_SIGMAS) | (near_a_spot & beyond_chance(alone, _NEAR_ODD_SIGMAS))
    rest *= np.where(odd, 1 - len(rest) / np.maximum(alone, len(rest)), 0).astype(np.float32)

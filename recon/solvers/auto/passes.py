"""One pass of `auto` over a run of a camera's frames: its schedules, its data term and its prior."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from recon.measurement.basics import Array, smoothed
from recon.priors.base import Blend, Prior
from recon.priors.channels import InPrincipalComponents
from recon.priors.nonlocal_filter.matching import PATCH, REACH
from recon.priors.total_variation import TotalVariation
from recon.solvers.admm import DataTerm, State, admm
from recon.solvers.auto import black
from recon.solvers.auto.efforts import Effort
from recon.solvers.auto.schedule import FEW_READINGS, WINDOW, Schedule, stages
from recon.solvers.terms.data_steps import DataStep, FrameByFrame
from recon.solvers.terms.mosaic import Demosaicing, demosaiced
from recon.solvers.terms.weighted import WeightedReadings

_FLAT_SHARE = 0.35  # total variation's, where a patch has no neighbours to be grouped with
_BLURRED_SHARE = 0.5  # everywhere, under a known blur: like patches lack the same detail, so they can't bring it back
_NOISY = 0.4  # of the error. With more noise than this, patches must be compared on all their pixels
_FLAT_PRIOR = TotalVariation(strength=0.3, steps=5)


def schedules_of(run: Sequence[WeightedReadings], effort: Effort) -> list[Schedule]:
    return [Schedule(data, _start(data, effort), effort) for data in run]


def _start(data: WeightedReadings, effort: Effort) -> Array:
    """Local levels. Behind a mosaic those are grey, and the prior would keep the pattern that their colours then make."""
    start = data.level(data.target, WINDOW)
    if (filters := data.operator.filters) is None:
        return start
    variance = float(np.mean(start**2)) + 1e-12
    step = DataStep(data, effort.gradient_steps)
    change = step.change(data.misfit(start), variance, data.variance(start), data.valid)
    return smoothed(start + demosaiced(change, filters), WINDOW)


def iterate(schedules: Sequence[Schedule], prior: Prior) -> Iterator[State]:
    effort = schedules[0].effort
    term = FrameByFrame([data_term(each.data, effort) for each in schedules])
    return admm(term, prior, stages(schedules, effort), np.stack([each.start for each in schedules], axis=1))


def data_term(data: WeightedReadings, effort: Effort, shown: Array | None = None) -> DataTerm:
    term = DataStep(data, effort.gradient_steps, shown)
    filters = data.operator.filters
    return term if filters is None else Demosaicing(term, filters, effort.relaxation, effort.iterations // 2)


def _cut_off(shape: tuple[int, ...]) -> Array:
    """[y, x]: how much of the search for like patches lies beyond the picture's edges."""
    within = []
    for side in shape[1:]:
        last = max(0, side - PATCH)
        corners = np.clip(np.arange(side) - PATCH // 2, 0, last)
        within.append((np.minimum(corners + REACH, last) - np.maximum(corners - REACH, 0) + 1) / (2 * REACH + 1))
    return np.asarray(1 - np.outer(*within), np.float32)


def _around_zeros(share: Array) -> list[tuple[slice, slice]]:
    """The four strips around the rectangle in which it is 0, or the whole picture if that is less work."""
    whole = slice(None)
    if 2 * np.count_nonzero(share) > share.size:
        return [(whole, whole)]
    rows, columns = (np.flatnonzero(~share.all(axis=axis)) for axis in (1, 0))
    middle = slice(rows[0], rows[-1] + 1)
    sides = [(middle, slice(columns[0])), (middle, slice(columns[-1] + 1, None))]
    return [(slice(rows[0]), whole), (slice(rows[-1] + 1, None), whole), *sides]


def prior_for(schedules: Sequence[Schedule], is_first_pass: bool = True) -> Prior:
    """Total variation keeps the edges that have no like patches, as most in a small picture don't. Channels and frames bring more."""
    effort = schedules[0].effort
    small_until = effort.drafts[0] * (schedules[0].sampled >= FEW_READINGS)  # small groups lose fine stripes
    non_local = replace(effort.prior, drafts=(small_until, effort.drafts[1]))
    if len(schedules) > 1 or schedules[0].data.operator.shape.channels > 1:
        return InPrincipalComponents(non_local)
    stride = effort.matched_stride if is_first_pass and schedules[0].noisiness < _NOISY else 1
    prior = InPrincipalComponents(replace(non_local, matched_stride=stride))
    operator = schedules[0].data.operator
    least = 0.0 if operator.unblurred is operator else _BLURRED_SHARE
    share = np.maximum(_FLAT_SHARE * _cut_off(operator.shape), least)
    blend = Blend(prior, _FLAT_PRIOR, share, _around_zeros(share), _FLAT_PRIOR.steps + 1)

    def chosen(noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        return (prior if black.has_black(guide) else blend)(noisy, variance, guide, iteration)  # that is weighed later

    return chosen

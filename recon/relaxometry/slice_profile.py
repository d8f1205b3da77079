"""Finding the slice profile from the series itself, by how well each explains the means of like voxels."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from recon.measurement.basics import in_threads
from recon.measurement.echoes.pulses import SHAPES, USUAL_TIME_BANDWIDTH, Pulses
from recon.relaxometry.groups import DECISIVE, GroupFitter

_FAMILY = {"sinc": (2.0, 2.7, 3.6, 5.0, 7.0), "slr": (2.5, 5.0), "gaussian": (USUAL_TIME_BANDWIDTH,)}
_BETWEEN = 1.16  # from one of those time-bandwidth products, halfway to the next
_SHARES = (1.0, 0.8, 0.6, 0.4, 0.2)  # of the refocused slice that is excited: 1 / slice_ratio
_REFINEMENTS = (0.1, 0.05, 0.025, 0.0125)
_WORTHWHILE = 1.35  # a factor on the misfit, since a real series has errors that no averaging removes
_SHORT_S = 0.03  # the share of water below this stands for the myelin fraction, in comparing profiles
_LEAST_DOUBT = 0.01  # about the RMS error in the fraction that pulses from outside the family leave
_COST = attrgetter("cost")


class Candidate(NamedTuple):
    """`misfit` is 2 where only noise is left, and `cost` a chi-square, with the angles' prior."""

    pulses: Pulses
    misfit: float
    cost: float
    fraction: float


def is_open(given: Pulses) -> bool:
    """Whether the keys leave something to find."""
    if given.excitation_pulse or given.refocusing_pulse:
        return given.slice_ratio is None
    return given.slice_profile in (None, *SHAPES) and None in (given.time_bandwidth, given.slice_ratio)


def find_profile(fitter: GroupFitter, given: Pulses) -> tuple[Pulses, float]:
    """Search whatever `given` leaves open. If it says nothing, ideal pulses stand unless others do far better.

    Also returns the standard deviation of the fraction among the profiles that fit about as well.
    """
    if not is_open(given):
        return given, 0.0
    tried = partial(_tried, fitter)
    ideal = tried(Pulses(slice_profile="ideal"))
    if given.says_nothing and ideal.misfit < 2 * _WORTHWHILE:
        return ideal.pulses, 0.0
    candidates = [each for found in in_threads(partial(_over_ratios, tried), _shapes(given)) for each in found]
    best = min(candidates, key=_COST)
    if given.says_nothing and (ideal.cost - best.cost < DECISIVE or ideal.misfit < _WORTHWHILE * best.misfit):
        return ideal.pulses, 0.0
    if best.pulses.time_bandwidth and not given.time_bandwidth:
        products = [round(best.pulses.time_bandwidth * each, 1) for each in (1 / _BETWEEN, _BETWEEN)]
        between = [
            best.pulses.model_copy(update={"time_bandwidth": each, "slice_ratio": given.slice_ratio})
            for each in products
        ]
        near = partial(_over_ratios, tried, shares=[1 / (best.pulses.slice_ratio or 1)])
        candidates += [each for found in in_threads(near, between) for each in found]
        best = min(candidates, key=_COST)
    # What is left beyond the noise is common to the groups, so they count as fewer.
    softness = 4 * (1 + len(fitter.groups.signals) * max(0.0, 1 - 2 / best.misfit))
    weights = np.exp([(best.cost - each.cost) / softness for each in candidates])
    scatter = np.average([(each.fraction - best.fraction) ** 2 for each in candidates], weights=weights)
    return best.pulses, float(np.sqrt(scatter + _LEAST_DOUBT**2))


def _tried(fitter: GroupFitter, pulses: Pulses) -> Candidate:
    found = fitter(pulses.profile())
    cost = fitter.groups.chi_square(found.typical_misfit) + found.priors.mean()
    fractions = found.spectra[:, fitter.t2_s < _SHORT_S].sum(axis=1) / (found.spectra.sum(axis=1) + 1e-30)
    return Candidate(pulses, found.typical_misfit, float(cost), float(fractions.mean()))


def _shapes(given: Pulses) -> list[Pulses]:
    """A sinc of time-bandwidth 2 is nearly a Gaussian, so those are tried only if they are named."""
    if given.excitation_pulse or given.refocusing_pulse:
        return [given]
    shapes = [given.slice_profile] if isinstance(given.slice_profile, str) else ["sinc", "slr"]
    return [
        given.model_copy(update={"slice_profile": shape, "time_bandwidth": each})
        for shape in shapes
        for each in ([given.time_bandwidth] if given.time_bandwidth else _FAMILY[shape])
    ]


def _over_ratios(
    tried: Callable[[Pulses], Candidate], pulses: Pulses, shares: Sequence[float] = _SHARES
) -> list[Candidate]:
    if pulses.slice_ratio:
        return [tried(pulses)]

    def at(share: float) -> Candidate:
        return tried(pulses.model_copy(update={"slice_ratio": round(1 / share, 3)}))

    found = {share: at(share) for share in shares}
    for step in _REFINEMENTS:
        best = min(found, key=lambda share: found[share].cost)
        found |= {share: at(share) for share in (best - step, best + step) if 0.1 <= share <= 1}
    return list(found.values())

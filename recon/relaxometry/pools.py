"""Where the myelin water and the main water lie in a series, and the cut-off and range of T2s that follow."""

import math
from typing import NamedTuple

import numpy as np

from recon.measurement.basics import Array

MOST_CUTOFF_S = 0.04
MAIN_BELOW_S = 0.2  # longer T2s are fluid's
_PEAK_WIDTH = 0.3  # of the logarithm of T2: what counts as one peak
_LEAST_SHARE = 0.04  # of a group's water, for its short pool to count
_TOWARDS_MAIN = 0.58  # the cut-off's place between the pools, on a logarithmic scale. Myelin's peak is the wider
_LATEST_S = 0.0205  # myelin water, with a T2 of 10 to 20 ms, has by then lost two thirds or more
_LATEST_START_S = 0.015  # so that a region with shorter myelin water than the rest still shows it
_MARGIN = 0.8  # the spectrum's start, over the myelin water's T2


class Pools(NamedTuple):
    """Typical T2s, in seconds. `myelin_s` is None if no group shows any."""

    myelin_s: float | None
    shortest_s: float | None
    main_s: float


def share_below(t2_s: Array, limit_s: float) -> Array:
    """A point of the spectrum stands for a band of T2s, so a limit divides the band that it falls in."""
    return np.clip(0.5 + np.log((limit_s + 1e-30) / t2_s) / math.log(t2_s[1] / t2_s[0]), 0, 1)


def geometric_mean(spectra: Array, t2_s: Array, window: Array) -> Array:
    """Of the T2s in a window, weighted by their amounts. NaN where it holds none."""
    amounts = np.einsum("...t,...t->...", spectra, window)
    logs = np.einsum("...t,...t->...", spectra, window * np.log(t2_s))
    return np.asarray(np.exp(np.divide(logs, amounts, out=np.full_like(logs, np.nan), where=amounts > 0)))


def find_pools(spectra: Array, t2_s: Array) -> Pools:
    """From the spectra of groups. Those with a short pool decide, so that muscle, which has none, can't."""
    logs = np.log(t2_s)
    nearness = np.exp(-(((logs[:, None] - logs) / _PEAK_WIDTH) ** 2) / 2)
    peaks = (spectra @ nearness * (t2_s < MAIN_BELOW_S)).argmax(axis=1)
    mains = np.nan_to_num(geometric_mean(spectra, t2_s, nearness[peaks]), nan=MAIN_BELOW_S)
    is_short = t2_s < np.minimum(mains / 2, MOST_CUTOFF_S)[:, None]
    shares = (spectra * is_short).sum(axis=1) / (spectra.sum(axis=1) + 1e-30)
    if not (has := shares > _LEAST_SHARE).any():
        return Pools(None, None, float(np.median(mains)))

    def quantile(values: Array, level: float) -> float:
        return float(np.quantile(values[has], level, weights=shares[has] ** 2, method="inverted_cdf"))

    shorts = geometric_mean(spectra, t2_s, 1.0 * is_short)
    return Pools(quantile(shorts, 0.5), quantile(shorts, 0.3), quantile(mains, 0.1))


def cutoff_between(pools: Pools) -> float:
    """Noise carries about as much water across it from one side as from the other."""
    middle = pools.myelin_s * (pools.main_s / pools.myelin_s) ** _TOWARDS_MAIN if pools.myelin_s else pools.main_s / 2
    return round(min(MOST_CUTOFF_S, max(0.005, middle)), 4)


def is_too_late(first_echo_s: float, cutoff_s: float) -> bool:
    """Whether the echoes miss the myelin water."""
    return first_echo_s > min(cutoff_s, max(_LATEST_S, cutoff_s / 2))


def widest_start(first_echo_s: float) -> float:
    """Far below the first echo's time, a pool would only magnify that echo's noise."""
    return max(first_echo_s / 2.5, min(0.6 * first_echo_s, 0.008))


def start_for(pools: Pools, first_echo_s: float, shortest_tissue_s: float, cutoff_s: float) -> float:
    """The spectrum's shortest T2: below the myelin water's and any tissue's, as far as the echoes can tell."""
    wanted = min(_MARGIN * min(pools.shortest_s or cutoff_s / 2.5, shortest_tissue_s), cutoff_s / 1.5, _LATEST_START_S)
    if is_too_late(first_echo_s, cutoff_s):
        wanted = min(_MARGIN * shortest_tissue_s, first_echo_s)
    return round(max(wanted, widest_start(first_echo_s)), 5)

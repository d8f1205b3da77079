"""A first look at a sample of the voxels, which settles what all of them share: the pulses, the pools, the first echo."""

from dataclasses import dataclass, replace

import numpy as np

from recon.measurement.basics import Array, in_threads, slices
from recon.measurement.echoes.pulses import IDEAL, Pulses
from recon.measurement.echoes.trains import train_positions
from recon.relaxometry.choices import Choices
from recon.relaxometry.coils import floor_in_tissue
from recon.relaxometry.floor import sampled
from recon.relaxometry.groups import LEAST_MEMBERS, GroupFitter, Groups
from recon.relaxometry.neighbourhoods import means_over
from recon.relaxometry.pools import Pools, cutoff_between, find_pools, is_too_late, start_for, widest_start
from recon.relaxometry.slice_profile import find_profile
from recon.relaxometry.voxel_series import Series
from recon.relaxometry.voxels import unit

_PROFILE_START = 0.85  # of the first echo's time. Shorter T2s would free that echo, which tells most about the profile
_ALIKE = 0.05  # the distance between curves of unit norm
_TISSUE_BELOW_S, _FLUID_ABOVE_S = 0.3, 0.8
_FLUID_START_S = 0.05  # fluid may hold some tissue, but no T2 so short that the first echo alone would show it
_RESCALED = 0.03  # the first echo's excess in fluid, from which it counts
_LEAST_ECHOES = 7  # to tell a profile from a spectrum


@dataclass(frozen=True)
class Survey:
    """`series` lacks the first echo if that is left out."""

    series: Series
    groups: Groups
    choices: Choices


def survey(series: Series, has_b1_map: bool) -> Survey:
    """Some scanners scale the first echo up, for the stimulated echo that it lacks.

    Fluid shows that. So does flow, so the echo is left out only where fluid is most of the object, as in a phantom.
    """
    wanted = series.options.use_first_echo
    if wanted is False:
        return _look(series.without_first_echo(), has_b1_map, first_left_out=True)[0]
    looked, fluid, fluid_share = _look(series, has_b1_map, first_left_out=False)
    if wanted or fluid is None or len(series.echo_times_s) <= _LEAST_ECHOES:
        return looked
    if (excess := _first_echo_excess(series, fluid, looked.choices.pulses)) < _RESCALED:
        return looked
    if fluid_share > 0.5:
        looked = _look(series.without_first_echo(), has_b1_map, first_left_out=True)[0]
    return replace(looked, choices=replace(looked.choices, first_echo_excess=excess))


def _look(series: Series, has_b1_map: bool, first_left_out: bool) -> tuple[Survey, Groups | None, float]:
    """Also returns the groups of fluid, and its share of the voxels."""
    options = series.options
    widest = series.grid(widest_start(series.first_echo_s))
    fitter = series.fitter(IDEAL, widest)
    fitted = fitter(_away_from_edges(series))
    t2_s = fitted.single.t2_s

    def grouped(where: Array) -> Groups:
        return Groups.of(fitted, np.flatnonzero(where), fitter.basis.angles_deg[fitted.angles], series.floor.sigma)

    is_tissue, is_fluid = t2_s < _TISSUE_BELOW_S, t2_s > _FLUID_ABOVE_S
    # Fluid flows, and has another T1, so it counts only where there is little else.
    groups = grouped(is_tissue | (is_tissue.sum() < 4 * LEAST_MEMBERS))
    given = Pulses.model_construct(**{key: getattr(options, key) for key in Pulses.model_fields})
    if given.says_nothing and (len(series.echo_times_s) < _LEAST_ECHOES or not train_positions(series.echo_times_s)):
        given = Pulses(slice_profile="ideal")
    pulses, doubt = find_profile(GroupFitter(groups, series, series.grid(_PROFILE_START * series.first_echo_s)), given)
    if len(series.echo_times_s) > _LEAST_ECHOES and (floor := floor_in_tissue(groups, series, pulses, widest)):
        return _look(replace(series, floor=floor), has_b1_map, first_left_out)
    pools = find_pools(GroupFitter(groups, series, widest)(pulses.profile()).spectra, widest)
    if is_too_late(series.first_echo_s, options.cutoff_s or cutoff_between(pools)):
        pools = Pools(None, None, pools.main_s)
    cutoff_s = options.cutoff_s or cutoff_between(pools)
    start_s = options.shortest_t2_s or start_for(pools, series.first_echo_s, float(np.quantile(t2_s, 0.02)), cutoff_s)
    choices = Choices(
        options=options,
        echo_times_s=series.echo_times_s,
        first_left_out=first_left_out,
        pulses=pulses,
        was_searched=given.says_nothing,
        profile_doubt=doubt,
        has_b1_map=has_b1_map,
        floor=series.floor,
        pools=pools,
        cutoff_s=cutoff_s,
        spectrum_t2_s=series.grid(start_s),
    )
    fluid = grouped(is_fluid) if is_fluid.sum() >= LEAST_MEMBERS else None
    return Survey(series, groups, choices), fluid, float(is_fluid.mean())


def _first_echo_excess(series: Series, fluid: Groups, pulses: Pulses) -> float:
    """By what share the first echo typically exceeds the one that the later echoes imply.

    The angles are those that fit all echoes, since in fluid the later ones alone hardly fix them.
    """
    later, norms = unit(fluid.signals[:, 1:])
    t2_s = series.grid(_FLUID_START_S)
    angles_deg = GroupFitter(fluid, series, t2_s)(pulses.profile()).angles_deg
    series = replace(series, known_deg=angles_deg)
    rest = replace(fluid, signals=later, angles_deg=angles_deg)
    found = GroupFitter(rest, series.without_first_echo(), t2_s)(pulses.profile())
    basis = series.trains(t2_s).under(pulses.profile())
    implied = np.sum(found.spectra * basis.trains[np.searchsorted(basis.angles_deg, found.angles_deg), :, 0], axis=1)
    return float(np.median(fluid.signals[:, 0] / (norms * implied + 1e-30))) - 1


def _away_from_edges(series: Series) -> Array:
    """Of a sample of the voxels, those whose curves are most like their neighbours'. Edges mix tissues, and ring."""
    voxels = sampled(np.ones(len(series.signals), bool))

    def unlike(job: slice) -> Array:
        members, which = series.neighbourhoods.of(voxels[job])
        mean = unit(means_over(members, series.signals)[0])[0][which]
        own, norms = unit(series.signals[voxels[job]])
        return np.asarray(np.sum((own - mean) ** 2, axis=1) - own.shape[1] * (series.floor.sigma / norms) ** 2)

    distances = np.concatenate(list(in_threads(unlike, slices(len(voxels), 1024))))
    return np.asarray(voxels[distances <= max(np.median(distances), _ALIKE**2)])

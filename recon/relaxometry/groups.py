"""The means of like voxels. With little noise left, they show what no single voxel can: the pulses, and the pools."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.echoes.pulses import SliceProfile
from recon.relaxometry import kernels
from recon.relaxometry.voxel_series import Series
from recon.relaxometry.voxels import Fitted, freedom, unit

LEAST_MEMBERS = 30
DECISIVE = 20.0  # a fall in chi-square
_MOST_HALVINGS = 6
_LIKE_T2, _LIKE_DEG = 0.1, 3.0  # differences that count alike: in the logarithm of T2, and in the angle
_MODEL_ERROR = 1e-4  # of a curve's norm, in each echo: what grids leave even of a perfect series
_T1_FACTORS = (0.7, 1.5)  # tissue's T1 over the assumed one, at one standard deviation
_SPREAD_DEG = 5  # likewise, of the angles within a group
_RINGING = 0.01  # and of the fluid that rings into it


@dataclass(frozen=True)
class Groups:
    """Curves of unit norm in the order of their T2s, each with its noise's variance, and its voxels' noise, T2 and angle."""

    signals: Array
    variances: Array
    sigmas: Array
    t2_s: Array
    angles_deg: Array

    @classmethod
    def of(cls, fitted: Fitted, voxels: Array, angles_deg: Array, sigma: float) -> Groups:
        """The angles in a group must be alike, as a mixture would pass for a slice profile."""
        t2_s = fitted.single.t2_s
        features = np.stack([np.log(t2_s) / _LIKE_T2, angles_deg / _LIKE_DEG])
        members = sorted(_halved(voxels, features, _MOST_HALVINGS), key=lambda each: np.median(t2_s[each]))
        counts = np.array([len(each) for each in members])
        signals, norms = unit(np.array([fitted.norms[each] @ fitted.signals[each] for each in members]))
        typical = np.array([(np.median(t2_s[each]), angles_deg[each].mean()) for each in members])
        return cls(signals, counts * (sigma / norms) ** 2 + _MODEL_ERROR**2, counts * sigma / norms, *typical.T)

    def chi_square(self, typical_misfit: float) -> float:
        """Up to a constant, with each group's noise taken to be what its misfit shows."""
        return float(2 * freedom(self.signals.shape[1]) * len(self.signals) * np.log(typical_misfit))


def _halved(voxels: Array, features: Array, times: int) -> list[Array]:
    """Split at the median of the feature that varies most, again and again."""
    if not times or len(voxels) < 2 * LEAST_MEMBERS:
        return [voxels]
    values = features[:, voxels]
    order = np.argsort(values[np.ptp(np.quantile(values, [0.1, 0.9], axis=1), axis=0).argmax()], kind="stable")
    return [each for half in np.array_split(voxels[order], 2) for each in _halved(half, features, times - 1)]


class GroupFit(NamedTuple):
    """For each group. `misfits` are squared, over what noise would leave, and `priors` are the angles'."""

    angles_deg: Array
    spectra: Array
    misfits: Array
    priors: Array

    @property
    def typical_misfit(self) -> float:
        """2 where only noise is left. By logarithms, so that no group with a fault of its own decides."""
        return float(np.exp(np.log1p(self.misfits).mean()))


class GroupFitter:
    """Fits groups under any profile.

    Groups are precise enough to show an error in T1, a spread of angles, and ringing. Each gets a term of its own, with
    a Gaussian prior, or the profile and the myelin water would take the blame.
    """

    def __init__(self, groups: Groups, series: Series, t2_s: Array) -> None:
        self.groups = groups
        self.t2_s = t2_s
        self._is_angle_known = series.known_deg is not None
        typical = np.full(len(_T1_FACTORS), np.median(groups.t2_s))
        self._trains = series.trains(np.append(t2_s, typical), np.append(np.ones_like(t2_s), _T1_FACTORS))

    def __call__(self, profile: SliceProfile, signals: Array | None = None) -> GroupFit:
        """`signals` stand in for the groups' own."""
        groups = self.groups if signals is None else replace(self.groups, signals=signals)
        basis = self._trains.under(profile)
        size = len(self.t2_s)
        short_t1, long_t1 = basis.trains[:, size], basis.trains[:, size + 1]
        typical = (short_t1 + long_t1) / 2
        below, at, above = (
            typical[np.searchsorted(basis.angles_deg, centres).clip(max=len(typical) - 1)]
            for centres in np.add.outer([-_SPREAD_DEG, 0, _SPREAD_DEG], _inner(basis.angles_deg))
        )
        terms = [long_t1 - typical, short_t1 - typical, (below + above) / 2 - at, -_RINGING * basis.trains[:, size - 1]]
        trains = np.concatenate([basis.trains[:, :size], np.stack(terms, axis=1)], axis=1)
        grams = trains @ trains.swapaxes(1, 2)
        extra = size + np.arange(len(terms))
        grams[:, extra, extra] += np.median(groups.variances) * np.sum(typical**2, axis=1, keepdims=True)
        if self._is_angle_known:
            angles = np.abs(groups.angles_deg[:, None] - basis.angles_deg).argmin(axis=1)
        else:
            angles = kernels.best_angles(groups.signals, groups.variances, basis.prior, trains, grams)
        spectra = np.zeros((len(angles), trains.shape[1]))
        misfits = kernels.solve_at(groups.signals, angles, trains, grams, 0.0, spectra)
        misfits /= groups.variances * freedom(trains.shape[2])
        return GroupFit(basis.angles_deg[angles], spectra[:, :size], misfits, basis.prior[angles])


def _inner(angles_deg: Array) -> Array:
    return np.clip(angles_deg, angles_deg[0] + _SPREAD_DEG, angles_deg[-1] - _SPREAD_DEG)

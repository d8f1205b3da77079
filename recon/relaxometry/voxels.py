"""Fitting a batch of voxels: their refocusing angles, single T2s and spectra, with the noise floor taken out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recon.measurement.basics import Array
from recon.relaxometry import kernels
from recon.relaxometry.bases import Basis
from recon.relaxometry.floor import Floor
from recon.relaxometry.neighbourhoods import Neighbourhoods, means_over

SIGNIFICANT = 9.0  # a fall in chi-square that noise reaches in about one voxel of 300
_PROBE = 5  # degrees to each side of the neighbours' angle
_SLACK_DEG = 4.0  # by about this the single train's angle may differ from the spectrum's, which short T2s hardly fix
_DEAD = 0.03  # of the first echo. Only a train that is below this at its middle turns negative
_MOST_ROUNDS, _SETTLED = (
    6,
    0.1,
)  # of taking out the floor, until most T2s move by less than this, in steps of their grid
_UNKNOWNS = 4  # that a spectrum typically spends


class Single(NamedTuple):
    """`leverage` is the change in the curve, as a norm, for a unit change in the logarithm of T2."""

    t2_s: Array
    curves: Array
    leverage: Array


class Fitted(NamedTuple):
    """`angles` are indices into the basis. `signals` have no floor, and they and the unregularised `spectra` are over `norms`."""

    angles: Array
    signals: Array
    norms: Array
    spectra: Array
    misfits: Array
    single: Single


def unit(signals: Array) -> tuple[Array, Array]:
    norms = np.sqrt(np.einsum("ve,ve->v", signals, signals, dtype=float)) + 1e-300
    return signals / norms[:, None], norms


def freedom(echoes: int) -> int:
    return max(1, echoes - _UNKNOWNS)


def _best_angles(basis: Basis, signals: Array, sigmas: Array) -> Array:
    return np.asarray(kernels.best_angles(signals, sigmas**2, basis.prior, *basis.arrays))


class SingleTrains:
    """A fine grid of T2s, to be matched one at a time."""

    def __init__(self, basis: Basis, is_magnitude: bool) -> None:
        trains = np.abs(basis.trains) if is_magnitude else basis.trains
        self._trains = trains / (np.linalg.norm(trains, axis=2, keepdims=True) + 1e-300)
        self._signs = np.sign(basis.trains).astype(np.int8) if is_magnitude else None
        self._log_t2 = np.log(basis.t2_s)
        self._slopes = np.linalg.norm(np.gradient(self._trains, self._log_t2, axis=1), axis=2)

    def fit(self, signals: Array, angles: Array, floor: Floor, slack_deg: float) -> Single:
        """The floor is taken out as each round's curves say, and at first in quadrature."""
        curves = np.sqrt(np.maximum(signals**2 - floor.level**2, 0)) * (signals > floor.level + floor.sigma)
        shared = angles
        positions = np.full(len(signals), np.inf)
        for _ in range(_MOST_ROUNDS if floor.level else 1):
            before = positions
            angles = shared.copy()
            cleared = floor.removed(signals, np.abs(curves))
            positions = kernels.best_single(cleared, angles, self._trains, floor.sigma**2, slack_deg)
            nearest = np.rint(positions).astype(int)
            trains = self._trains[angles, nearest]
            sizes = np.einsum("ve,ve->v", cleared, trains)
            curves = sizes[:, None] * trains
            if np.mean(np.abs(positions - before) > _SETTLED) < 0.2:
                break
        t2_s = np.exp(np.interp(positions, np.arange(len(self._log_t2)), self._log_t2))
        curves = curves if self._signs is None else curves * self._signs[angles, nearest]
        return Single(t2_s, curves, np.abs(sizes) * self._slopes[angles, nearest])


@dataclass(frozen=True)
class VoxelFitter:
    """`signals` is [voxel, echo] of the whole mask, and `known` each voxel's index of the angle, if that isn't fitted."""

    signals: Array
    neighbourhoods: Neighbourhoods
    floor: Floor
    basis: Basis
    singles: SingleTrains
    known: Array | None

    def __call__(self, voxels: Array) -> Fitted:
        measured = self.signals[voxels].astype(float)
        angles = self._shared_angles(voxels) if self.known is None else self.known[voxels]
        slack = _SLACK_DEG if self.known is None else 0.0
        single = self.singles.fit(measured, angles, self.floor, slack)
        signals, norms = unit(self.floor.removed(measured, single.curves))
        spectra = np.zeros((len(voxels), len(self.basis.t2_s)))
        misfits = kernels.solve_at(signals, angles, *self.basis.arrays, 0.0, spectra)
        if self.known is None and len(own := self._dissenters(signals, norms, angles, spectra, misfits)):
            angles[own] = _best_angles(self.basis, signals[own], self.floor.sigma / norms[own])
            for whole, part in zip(
                single, self.singles.fit(measured[own], angles[own], self.floor, slack), strict=True
            ):
                whole[own] = part
            kernels.solve_at(signals, angles, *self.basis.arrays, 0.0, spectra)
        if self.floor.level:
            curves = kernels.mixed(spectra, angles, self.basis.trains) * norms[:, None]
            signals, norms = unit(self.floor.removed(measured, curves))
        misfits = kernels.solve_at(signals, angles, *self.basis.arrays, 0.0, spectra)
        return Fitted(angles, signals, norms, spectra, misfits, single)

    def _shared_angles(self, voxels: Array) -> Array:
        """The mean of neighbours is a spectrum too, whatever their tissues, and has far less noise.

        The late echoes of a short T2 can be negative, so magnitudes that die early are also tried against magnitudes.
        """
        members, which = self.neighbourhoods.of(voxels)
        means, counts = means_over(members, self.signals)
        signals, norms = unit(self.floor.of_mean(means))
        sigmas = self.floor.sigma / np.sqrt(counts) / norms
        angles = _best_angles(self.basis, signals, sigmas)
        early = np.flatnonzero(signals[:, signals.shape[1] // 2] < _DEAD * signals[:, 0])
        if self.floor.coils and len(early):
            others = _best_angles(self.basis.magnitudes, signals[early], sigmas[early])
            signed, unsigned = (
                kernels.solve_at(signals[early], each, *basis.arrays, 0.0, np.zeros((len(early), len(basis.t2_s))))
                + sigmas[early] ** 2 * basis.prior[each]
                for basis, each in ((self.basis, angles[early]), (self.basis.magnitudes, others))
            )
            angles[early] = np.where(unsigned < signed, others, angles[early])
        return np.asarray(angles[which])

    def _dissenters(self, signals: Array, norms: Array, angles: Array, spectra: Array, misfits: Array) -> Array:
        """The voxels that another angle than their neighbours' would fit far better, by a parabola through three."""
        last = len(self.basis.angles_deg) - 1
        below = np.clip(angles - _PROBE, 0, last - 2 * _PROBE)
        probes = np.stack([below, below + _PROBE, below + 2 * _PROBE])
        low, middle, high = (
            kernels.solve_at(signals, each, *self.basis.arrays, 0.0, spectra.copy()) for each in probes
        )
        slope, bend = (high - low) / 2, np.maximum(high + low - 2 * middle, np.abs(high - low) / 8) + 1e-300
        step = np.clip(-slope / bend, -probes[1] / _PROBE, (last - probes[1]) / _PROBE)
        least = np.maximum(middle + slope * step + bend * step**2 / 2, 0)
        variances = np.maximum((self.floor.sigma / norms) ** 2, least / freedom(signals.shape[1]))
        return np.flatnonzero(misfits - least > SIGNIFICANT * variances)

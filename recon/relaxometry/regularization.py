"""From least-squares spectra to smooth ones, by a Tikhonov weight that each voxel's own echoes decide."""

from functools import cached_property

import numpy as np

from recon.measurement.basics import Array
from recon.relaxometry import kernels
from recon.relaxometry.bases import Basis
from recon.relaxometry.options import FitOptions
from recon.relaxometry.voxels import SIGNIFICANT, Fitted, freedom

_TISSUE_BELOW_S, _FLUID_ABOVE_S = 0.13, 0.4  # with no gap, pools of either sign would cancel
_WEIGHTS = np.geomspace(1e-6, 1.0, 19)  # that the L-curve and cross-validation choose among


class Regularizer:
    """Gibbs ringing brings a negative share of fluid into the tissue beside it, which a second basis allows.

    The two bases are kept as one, with the second's angles after the first's.
    """

    def __init__(self, basis: Basis, options: FitOptions) -> None:
        t2_s = basis.t2_s
        self._signs = np.stack([np.ones_like(t2_s), 1.0 * (t2_s < _TISSUE_BELOW_S) - (t2_s > _FLUID_ABOVE_S)])
        trains = np.concatenate([basis.trains * signs[:, None] for signs in self._signs])
        self._arrays = trains, trains @ trains.swapaxes(1, 2)
        self._angles = len(basis.trains)
        self._options = options

    def __call__(self, fitted: Fitted) -> tuple[Array, Array]:
        """The spectra and their squared misfits, in the image's units."""
        signed = fitted.spectra * (self._signs[1] > 0)
        misfits = kernels.solve_at(fitted.signals, fitted.angles + self._angles, *self._arrays, 0.0, signed)
        rings = (fitted.misfits - misfits) * freedom(fitted.signals.shape[1]) > SIGNIFICANT * misfits
        angles = fitted.angles + self._angles * rings
        spectra = np.where(rings[:, None], signed, fitted.spectra)
        if self._options.regularization in ("l-curve", "gcv"):
            spectra = self._best_of_all_weights(fitted.signals, angles, spectra)
        elif self._options.regularization == "chi-square" and self._options.misfit_factor > 1:
            kernels.raise_misfit(fitted.signals, angles, *self._arrays, self._options.misfit_factor, spectra)
        residuals = fitted.signals - kernels.mixed(spectra, angles, self._arrays[0])
        spectra *= self._signs[rings.astype(int)] * fitted.norms[:, None]
        return spectra, np.einsum("ve,ve->v", residuals, residuals) * fitted.norms**2

    @cached_property
    def _spent(self) -> Array:
        """[weight, angle]: the degrees of freedom that a fit uses, by the trace of its influence matrix."""
        squares = np.maximum(np.linalg.eigvalsh(self._arrays[1]), 0)
        return np.asarray((squares / (squares + _WEIGHTS[:, None, None])).sum(axis=2))

    def _best_of_all_weights(self, signals: Array, angles: Array, spectra: Array) -> Array:
        each = np.empty((len(_WEIGHTS), *spectra.shape))
        misfits = np.empty(each.shape[:2])
        for at, weight in enumerate(_WEIGHTS):
            misfits[at] = kernels.solve_at(signals, angles, *self._arrays, weight, spectra)
            each[at] = spectra
        if self._options.regularization == "gcv":
            best = (misfits / (signals.shape[1] - self._spent[:, angles]) ** 2).argmin(axis=0)
        else:
            best = _corner(np.log(misfits), np.log(np.einsum("wvt,wvt->wv", each, each) + 1e-30))
        return np.asarray(each[best, np.arange(len(signals))])


def _corner(across: Array, up: Array) -> Array:
    """Of curves [point, voxel]: where the circle through three points bends most. Points that nearly coincide don't count."""
    points = across + 1j * up
    before, after = points[1:-1] - points[:-2], points[2:] - points[1:-1]
    return np.asarray(1 + (np.angle(after * before.conj()) / (np.abs(before) + np.abs(after) + 0.1)).argmax(axis=0))

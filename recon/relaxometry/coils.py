"""The number of coils that were summed, where no air shows their floor.

A floor adds to the signal in quadrature, and a pool with a long T2 adds linearly, so the late echoes tell them apart.
"""

import math

import numpy as np

from recon.measurement.basics import Array, in_threads
from recon.measurement.echoes.pulses import Pulses
from recon.measurement.noise.magnitude import MOST_COILS
from recon.relaxometry.floor import Floor
from recon.relaxometry.groups import DECISIVE, GroupFitter, Groups
from recon.relaxometry.voxel_series import Series
from recon.relaxometry.voxels import unit

_TRIED = np.unique(np.geomspace(1, MOST_COILS, 32).round().astype(int)).tolist()
_WORTHWHILE = 1.02  # a factor on the misfit


def floor_in_tissue(groups: Groups, series: Series, pulses: Pulses, t2_s: Array) -> Floor | None:
    """None unless one coil was only assumed, and more explain the groups clearly better."""
    if series.floor.source != "assumed" or not series.floor.level:
        return None
    fitter = GroupFitter(groups, series, t2_s)
    profile = pulses.profile()

    def amplitudes(coils: int) -> Array:
        """In units of the noise."""
        squares = (groups.signals / groups.sigmas[:, None]) ** 2 - 2 * (coils - 1)
        return np.asarray(np.sign(squares) * np.sqrt(np.abs(squares)))

    misfits = list(in_threads(lambda coils: fitter(profile, unit(amplitudes(coils))[0]).typical_misfit, _TRIED))
    gain = misfits[0] / min(misfits)
    if gain < _WORTHWHILE or groups.chi_square(gain) < DECISIVE:
        return None
    coils = _TRIED[np.argmin(misfits)]
    # Magnitudes near a floor scatter less, so sigma was found too low. The floor's height fixes coils x sigma squared.
    share = 1.0 if series.options.noise_sigma else float(Floor(1.0, coils).relative_variance(amplitudes(coils)).mean())
    corrected = max(2, round(coils * share))
    return Floor(series.floor.sigma * math.sqrt(coils / corrected), corrected, "tissue")

"""The voxels that are to be fitted, with all that is known of them beforehand."""

from dataclasses import dataclass, replace

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.echoes.pulses import SliceProfile
from recon.relaxometry.bases import Trains
from recon.relaxometry.floor import Floor
from recon.relaxometry.neighbourhoods import Neighbourhoods
from recon.relaxometry.options import FitOptions
from recon.relaxometry.voxels import SingleTrains, VoxelFitter

_SINGLE_POINTS, _LONGEST_SINGLE_S = 200, 5.0


@dataclass(frozen=True)
class Series:
    """`signals` is [voxel, echo], with the times rising. `known_deg` holds the voxels' angles, if those aren't fitted."""

    signals: Array
    echo_times_s: Array
    neighbourhoods: Neighbourhoods
    floor: Floor
    known_deg: Array | None
    options: FitOptions

    @property
    def first_echo_s(self) -> float:
        return float(self.echo_times_s[0])

    def grid(self, start_s: float) -> Array:
        """A spectrum's T2s."""
        longest = self.options.longest_t2_s or max(2.0, min(10.0, 4 * self.echo_times_s[-1]))
        return np.geomspace(min(start_s, longest / 2), longest, self.options.t2_points)

    def trains(self, t2_s: Array, t1_factors: Array | float = 1.0) -> Trains:
        angles = None if self.known_deg is None else np.unique(self.known_deg)
        nominal_deg = self.options.refocusing_deg or 180.0
        return Trains(self.echo_times_s, t2_s, self.options.t1_s * t1_factors, nominal_deg, angles)

    def fitter(self, profile: SliceProfile, t2_s: Array) -> VoxelFitter:
        basis = self.trains(t2_s).under(profile)
        # Below a quarter of the first echo's time only stimulated echoes are left, and those would fit noise.
        singles = self.trains(np.geomspace(self.first_echo_s / 4, _LONGEST_SINGLE_S, _SINGLE_POINTS)).under(profile)
        known = None if self.known_deg is None else np.searchsorted(basis.angles_deg, self.known_deg)
        matcher = SingleTrains(singles, is_magnitude=self.floor.coils > 0)
        return VoxelFitter(self.signals, self.neighbourhoods, self.floor, basis, matcher, known)

    def without_first_echo(self) -> Series:
        return replace(self, signals=self.signals[:, 1:], echo_times_s=self.echo_times_s[1:])

"""The echo trains that a series is fitted with."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.echoes.pulses import IDEAL, SliceProfile
from recon.measurement.echoes.trains import SliceTrains

_LEAST_DEG = 60
_MOST_DEG = 240  # in a slice's centre. Ideal pulses act alike on both sides of 180, so theirs stop there
_USUAL_ERROR_DEG = 30.0  # a prior about 180, which decides only where the echoes don't


def angles_for(profile: SliceProfile) -> Array:
    return np.arange(_LEAST_DEG, 1.0 + (180 if profile == IDEAL else _MOST_DEG))


@dataclass(frozen=True)
class Basis:
    """`trains` is [angle, T2, echo], from 1 at time 0. The angles are those in the slice's centre."""

    trains: Array
    t2_s: Array
    angles_deg: Array

    @cached_property
    def prior(self) -> Array:
        """Minus twice the logarithm of each angle's probability."""
        return ((self.angles_deg - 180) / _USUAL_ERROR_DEG) ** 2

    @cached_property
    def arrays(self) -> tuple[Array, Array]:
        """The trains and their products with each other, as the kernels take them."""
        return self.trains, self.trains @ self.trains.swapaxes(1, 2)

    @cached_property
    def magnitudes(self) -> Basis:
        return replace(self, trains=np.abs(self.trains))


class Trains:
    """Of a grid of T2s, under any pulses. `angles_deg` are those that voxels are known to have, if they are."""

    def __init__(
        self, echo_times_s: Array, t2_s: Array, t1_s: Array | float, nominal_deg: float, angles_deg: Array | None
    ) -> None:
        self._t2_s = t2_s
        self._nominal_deg = nominal_deg
        self._angles_deg = angles_deg
        self._slices = SliceTrains(echo_times_s, np.maximum(t1_s, t2_s), t2_s, nominal_deg)

    def under(self, profile: SliceProfile) -> Basis:
        angles = angles_for(profile) if self._angles_deg is None else self._angles_deg
        echoes, excited = self._slices.of(profile, angles / self._nominal_deg)
        return Basis(np.ascontiguousarray(echoes / excited[:, None, None]), self._t2_s, angles)

"""The pulse sequence, and the echo images that it makes of a phantom."""

import itertools
import math
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from mri_sim.fields import bowl
from recon.measurement.basics import Array, InputError, dimensions
from recon.measurement.basics.settings import Count, NonNegative, Positive, Real, setting
from recon.measurement.echoes.pulses import Pulses
from recon.measurement.echoes.tissues import TissueMaps
from recon.measurement.echoes.trains import SliceTrains, neighbours, train_positions

_B1_STEP = 0.002  # trains are computed this far apart and interpolated, to about 1e-4
_T2_STEP = 0.04  # likewise, of the logarithm of T2
_PAPER_SPACING_S, _PAPER_FIRST_S = 0.006738, 0.006728


def _seconds(value: Any) -> Any:
    if isinstance(value, int | float) and not 2e-4 <= value <= 0.5:
        raise ValueError(f"{value:g} s is no echo time; give seconds, such as 0.01 for 10 ms")
    return value


EchoTime = Annotated[Positive, BeforeValidator(_seconds)]
Angle = Annotated[Real, Field(gt=0, le=360)]
Map = Annotated[tuple[tuple[float, ...], ...], BeforeValidator(lambda rows: np.squeeze(rows).tolist())]


class Cpmg(Pulses):
    """A 90-degree pulse and a train of refocusing pulses, with crushers."""

    echoes: Count = setting(32, "Echoes that are recorded.", le=512)
    echo_spacing_s: EchoTime = setting(_PAPER_SPACING_S, "Between echoes.")
    first_echo_s: EchoTime | None = setting(
        None, "By default one spacing; 6.728 ms at the default spacing. Several whole spacings leave echoes out."
    )
    echo_overhead_s: EchoTime = setting(
        0.004, "The part of a spacing that the pulse and its gradients take. The readout has the rest."
    )
    refocusing_deg: Angle | Annotated[tuple[Angle, ...], Field(min_length=1)] = setting(
        180.0, "One angle, or a list whose last entry holds for the rest of the train."
    )
    repetition_s: Positive = setting(3.0, "Between excitations.", le=100)
    b1_spread: NonNegative = setting(0.0, "The fraction by which flip angles fall short in the corners.", le=0.9)
    b1_map: Map | None = setting(
        None, "In place of `b1_spread`: flip angles over nominal, [y, x], the same in all slices, or their file."
    )

    @model_validator(mode="after")
    def _train_fits(self) -> Self:
        if self.echo_times_s[-1] >= self.repetition_s:
            raise ValueError(f"the last echo comes at {self.echo_times_s[-1]:.3g} s; use a longer repetition_s")
        pulses = (train_positions(self.echo_times_s) or ([0],))[0][-1]
        if np.size(self.refocusing_deg) > pulses:
            raise ValueError(f"refocusing_deg lists {np.size(self.refocusing_deg)} angles for {pulses} pulses")
        if self.b1_map is not None and (self.b1_spread or not 0 <= np.min(self.b1_map) <= np.max(self.b1_map) <= 2):
            raise ValueError("b1_map holds fractions from 0 to 2, not percent or degrees, and excludes b1_spread")
        return self

    @property
    def echo_times_s(self) -> Array:
        usual = _PAPER_FIRST_S if self.echo_spacing_s == _PAPER_SPACING_S else self.echo_spacing_s
        return (self.first_echo_s or usual) + self.echo_spacing_s * np.arange(self.echoes)

    def readout_s(self, spacing_s: float) -> float:
        """For which an echo can be read, at this spacing."""
        if spacing_s <= self.echo_overhead_s:
            raise InputError(
                f"a spacing of {spacing_s:g} s leaves no readout beside echo_overhead_s = {self.echo_overhead_s:g}; "
                "give your scanner's overhead, or a longer spacing"
            )
        return spacing_s - self.echo_overhead_s

    def b1(self, shape: tuple[int, ...]) -> Array:
        if self.b1_map is None:
            return 1 - self.b1_spread * bowl(shape)
        if np.shape(self.b1_map) != shape[-2:]:
            raise InputError(f"b1_map is {dimensions(np.shape(self.b1_map))}, but the image {dimensions(shape)}")
        return np.broadcast_to(self.b1_map, shape)

    def images(self, tissues: TissueMaps) -> Array:
        """Real, signed echo images [echo, y, x] or [echo, slice, y, x]; pure water at rest would give 1.

        Each pool gives density (1 - exp(-(TR - last echo) / T1)) sin(90 degrees x B1) train(T1, T2, B1).
        """
        from mri_sim.mixing import mix_trains

        b1 = self.b1(tissues.shares.shape[1:])
        t2_factor = np.log(tissues.t2_factor())
        b1_levels = _levels(b1, _B1_STEP)
        t2_levels = _levels(t2_factor, _T2_STEP)
        t1_s = np.repeat(tissues.pools[:, 2], len(t2_levels))
        t2_s = np.outer(tissues.pools[:, 3], np.exp(t2_levels)).ravel()
        trains, _ = SliceTrains(self.echo_times_s, t1_s, t2_s, self.refocusing_deg).of(self.profile(), b1_levels)
        trains *= 1 - np.exp((self.echo_times_s[-1] - self.repetition_s) / t1_s[:, None])
        # Each voxel mixes the trains of all pools, at the levels of B1 and T2 next to its own.
        trains = trains.reshape(len(b1_levels), len(tissues.pools), len(t2_levels), -1).swapaxes(1, 2)
        corners = list(itertools.product(neighbours(b1.ravel(), b1_levels), neighbours(t2_factor.ravel(), t2_levels)))
        rows = np.stack([b1_at * len(t2_levels) + t2_at for (b1_at, _), (t2_at, _) in corners], axis=1)
        shares = np.stack([b1_share * t2_share for (_, b1_share), (_, t2_share) in corners], axis=1)
        water = np.ascontiguousarray(tissues.water().reshape(len(tissues.pools), -1).T)
        images = np.zeros((b1.size, self.echoes), np.float32)
        mix_trains(np.ascontiguousarray(trains, np.float32).reshape(-1, *trains.shape[2:]), rows, shares, water, images)
        return np.ascontiguousarray(images.T).reshape(-1, *b1.shape)


def _levels(values: Array, step: float) -> Array:
    return np.linspace(values.min(), values.max(), 1 + math.ceil(np.ptp(values) / step))

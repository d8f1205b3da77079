"""The pulse sequence, and the echo images that it makes of a phantom."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from mri_sim.fields import bowl
from recon.measurement.basics import Array, InputError, dimensions
from recon.measurement.basics.settings import Count, NonNegative, Positive, Real, Settings, setting
from recon.measurement.echoes.tissues import TissueMaps
from recon.measurement.echoes.trains import train_positions, trains_at

_B1_LEVELS = 257  # trains are computed at these and interpolated, to better than 1e-4
_PAPER_SPACING_S, _PAPER_FIRST_S = 0.006738, 0.006728


def _sinc_profile() -> tuple[float, ...]:
    """From the centre outwards, for a Hann-windowed sinc of time-bandwidth 4, in the small-tip approximation."""
    time = np.linspace(-0.5, 0.5, 129)
    pulse = np.sinc(4 * time) * np.cos(np.pi * time) ** 2
    return tuple(np.cos(2 * np.pi * np.outer((np.arange(12) + 0.5) * 0.3, time)) @ pulse / pulse.sum())


def _profile(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.strip().lower() not in ("ideal", "sinc"):
        raise ValueError(f"should be 'ideal', 'sinc' or a list of numbers, not '{value}'")
    return _sinc_profile() if value.strip().lower() == "sinc" else (1.0,)


def _seconds(value: Any) -> Any:
    if isinstance(value, int | float) and not 2e-4 <= value <= 0.5:
        raise ValueError(f"{value:g} s is no echo time; give seconds, such as 0.01 for 10 ms")
    return value


EchoTime = Annotated[Positive, BeforeValidator(_seconds)]
Angle = Annotated[Real, Field(gt=0, le=360)]
Profile = Annotated[tuple[Real, ...], BeforeValidator(_profile), Field(min_length=1, max_length=256)]
Map = Annotated[tuple[tuple[float, ...], ...], BeforeValidator(lambda rows: np.squeeze(rows).tolist())]


class Cpmg(Settings):
    """A 90-degree pulse and a train of refocusing pulses, with crushers."""

    echoes: Count = setting(32, "Echoes that are recorded.", le=512)
    echo_spacing_s: EchoTime = setting(_PAPER_SPACING_S, "Between echoes.")
    first_echo_s: EchoTime | None = setting(
        None, "By default one spacing; 6.728 ms at the default spacing. Several whole spacings leave echoes out."
    )
    refocusing_deg: Angle | Annotated[tuple[Angle, ...], Field(min_length=1)] = setting(
        180.0, "One angle, or a list whose last entry holds for the rest of the train."
    )
    repetition_s: Positive = setting(3.0, "Between excitations.", le=100)
    b1_spread: NonNegative = setting(0.0, "The fraction by which flip angles fall short in the corners.", le=0.9)
    b1_map: Map | None = setting(None, "In place of `b1_spread`: flip angles over nominal, [y, x], or their file.")
    slice_profile: Profile = setting((1.0,), "`ideal`, `sinc`, or flip angles over nominal, evenly through the slice.")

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

    def b1(self, shape: tuple[int, ...]) -> Array:
        if self.b1_map is None:
            return 1 - self.b1_spread * bowl(shape)
        if np.shape(self.b1_map) != shape:
            raise InputError(f"b1_map is {dimensions(np.shape(self.b1_map))}, but the image {dimensions(shape)}")
        return np.array(self.b1_map)

    def images(self, tissues: TissueMaps) -> Array:
        """Real, signed echo images [echo, y, x]; pure water at rest would give 1.

        Each pool gives density (1 - exp(-(TR - last echo) / T1)) sin(90 degrees x B1) train(T1, T2, B1).
        """
        b1 = self.b1(tissues.shares.shape[1:])
        profile = np.array(self.slice_profile)
        levels = np.linspace(b1.min(), b1.max(), _B1_LEVELS if np.ptp(b1) else 1)
        tissue, density, t1_s, t2_s = tissues.pools.T[..., None, None]
        flips = levels[:, None] * profile
        recovered = density * (1 - np.exp((self.echo_times_s[-1] - self.repetition_s) / t1_s))
        weights = recovered * np.sin(np.pi / 2 * flips) / (np.abs(profile).sum() or 1)
        echoes = trains_at(self.echo_times_s, t1_s, t2_s, flips, self.refocusing_deg)
        pools = np.einsum("plz,plze->ple", weights, echoes)
        trains = np.zeros((len(tissues.shares), *pools.shape[1:]), np.float32)  # [tissue, level, echo]
        np.add.at(trains, tissue.ravel().astype(int), pools)
        if len(levels) == 1:
            return np.tensordot(trains[:, 0].T, tissues.shares, 1)
        position = np.interp(b1, levels, np.arange(len(levels)))
        below = np.minimum(position.astype(int), len(levels) - 2)
        above = (position - below).astype(np.float32)
        images = np.zeros((self.echoes, *b1.shape), np.float32)
        for share, train in zip(tissues.shares, trains, strict=True):
            images += share * (1 - above) * train.T[:, below] + share * above * train.T[:, below + 1]
        return images

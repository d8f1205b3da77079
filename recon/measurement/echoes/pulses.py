"""Slice-selective pulses: what they excite, and by which angle they refocus, at each place across a slice."""

import functools
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from recon.measurement.basics import Array
from recon.measurement.basics.settings import Real, Settings, setting

SHAPES = ("sinc", "gaussian", "slr")
USUAL_TIME_BANDWIDTH = 2.7
_SAMPLES = 48  # of a pulse; longer waveforms are averaged down to four times this
_PLACES = (np.arange(40) + 0.5) * 1.4 / 40  # from the centre outwards, in widths of the excited slice
_TIME = (np.arange(_SAMPLES) + 0.5) / _SAMPLES - 0.5


class SliceProfile(Protocol):
    def across(self, b1: Array, refocusing_deg: float) -> tuple[Array, Array]:
        """[b1, place] twice: the transverse magnetisation as a share of the slice, and the refocusing angle over nominal."""


@dataclass(frozen=True)
class Table:
    """Flip angles over nominal at evenly spaced places, which B1 simply multiplies."""

    excitation: tuple[float, ...]
    refocusing: tuple[float, ...]

    def across(self, b1: Array, refocusing_deg: float) -> tuple[Array, Array]:
        excited = np.sin(np.pi / 2 * np.outer(b1, self.excitation)) / (np.abs(self.excitation).sum() or 1)
        return excited, np.outer(b1, self.refocusing)


IDEAL = Table((1.0,), (1.0,))


@dataclass(frozen=True)
class Waveforms:
    """Two pulses under slice gradients, by the Bloch equations. The refocused slice is `ratio` times as wide."""

    excitation: tuple[float, ...]
    refocusing: tuple[float, ...]
    ratio: float

    def across(self, b1: Array, refocusing_deg: float) -> tuple[Array, Array]:
        excited = _excited(self.excitation, (1.0, *b1))
        _, beta = _rotation(self.refocusing, np.radians(refocusing_deg) * b1, _PLACES / self.ratio)
        # Between crushers only the tilt of the z axis counts; the turn about it merges with their dephasing.
        return excited[1:] / excited[0].sum(), np.degrees(2 * np.arcsin(np.minimum(abs(beta), 1))) / refocusing_deg


@functools.lru_cache(maxsize=32)
def _excited(wave: tuple[float, ...], b1: tuple[float, ...]) -> Array:
    """The part along the refocusing axis, after a gradient that undoes the dephasing since the pulse's peak."""
    alpha, beta = _rotation(wave, np.pi / 2 * np.array(b1), _PLACES)
    size = np.abs(wave)
    since_peak = 1 - (np.flatnonzero(size > 0.95 * size.max()).mean() + 0.5) / len(wave)
    return np.asarray((2j * alpha.conj() * beta * np.exp(-2j * np.pi * bandwidth(wave) * since_peak * _PLACES)).real)


def _rotation(wave: tuple[float, ...], angles_rad: Array, places: Array) -> tuple[Array, Array]:
    """The Cayley-Klein parameters [angle, place] of a pulse, taken as short hard pulses between free precessions."""
    from recon.measurement.echoes.rotations import rotate

    precession = np.exp(1j * np.pi * bandwidth(wave) * places / len(wave))
    parts = np.empty((len(angles_rad), 4, len(places)))
    rotate(np.outer(angles_rad, wave) / (2 * sum(wave)), precession.real.copy(), precession.imag.copy(), parts)
    return parts[:, 0] + 1j * parts[:, 1], parts[:, 2] + 1j * parts[:, 3]


def _small_tip(wave: tuple[float, ...], cycles: Array) -> Array:
    time = (np.arange(len(wave)) + 0.5) / len(wave) - 0.5
    return np.asarray(np.exp(2j * np.pi * np.outer(cycles, time)) @ wave / sum(wave))


@functools.lru_cache(maxsize=32)
def bandwidth(wave: tuple[float, ...]) -> float:
    """The full width at half maximum of a pulse's spectrum, in cycles over its duration."""
    cycles = np.linspace(0, 16, 801)
    return 2 * float(cycles[np.argmax(np.append(abs(_small_tip(wave, cycles[:-1])), 0) < 0.5)])


def shaped(shape: str, time_bandwidth: float, ratio: float) -> SliceProfile:
    """Both pulses of one of `SHAPES`. Shinnar-Le Roux pulses are designed to keep their profile at any flip angle."""
    if shape == "gaussian":
        samples = np.exp(-((np.pi * time_bandwidth * _TIME) ** 2) / (4 * np.log(2)))
    else:
        samples = np.sinc(time_bandwidth * _TIME) * (0.54 + 0.46 * np.cos(2 * np.pi * _TIME))
    wave = tuple(samples.tolist())
    if shape != "slr":
        return Waveforms(wave, wave, ratio)
    excitation, refocusing = (_small_tip(wave, bandwidth(wave) * _PLACES / each).real for each in (1, ratio))
    return Table(tuple(excitation.tolist()), tuple(refocusing.tolist()))


def _profile(value: Any) -> Any:
    if isinstance(value, str):
        if (name := value.strip().lower()) not in ("ideal", *SHAPES):
            raise ValueError(f"should be ideal, {', '.join(SHAPES)}, or a table of flip angles, not '{value}'")
        return name
    if value is None:
        return None
    table = _columns(value, "places")
    if table.shape[1] > 2 or len(table) > 1024:
        raise ValueError("a table has up to 1,024 rows, and one column, or two: excitation and refocusing")
    if not 0 < np.abs(table).max() <= 3:
        raise ValueError("holds flip angles over nominal, such as 1 in the centre, and not degrees")
    if (table.sum(axis=0) < 0.1 * np.abs(table).sum(axis=0)).any():
        raise ValueError("its flip angles cancel, so it excites no slice")
    return (table if table.shape[1] == 2 else table[:, 0]).tolist()


def _columns(value: Any, steps: str) -> Array:
    """[row, column], without a first column that holds the places or the times."""
    table = np.squeeze(np.asarray(value))
    if table.dtype.kind not in "iuf" or table.ndim > 2 or not table.size or not np.isfinite(table).all():
        raise ValueError("should be a table of real numbers")
    table = np.atleast_2d(table.T).T.astype(float)
    table = table.T if len(table) < table.shape[1] else table
    rises = np.diff(table, axis=0)
    if table.shape[1] == 1 or len(table) < 4 or (rises[:, 0] <= 0).any():
        return table
    if np.ptp(rises[:, 0]) < 0.1 * rises[:, 0].mean():
        return table[:, 1:]
    if (rises[:, -1] < 0).any():
        raise ValueError(f"its first column looks like {steps}, and those must be evenly spaced")
    return table


def _signed(table: Array) -> Array:
    """Amplitudes, from themselves or from magnitudes and phases."""
    samples = table[:, 0]
    if table.shape[1] == 2:
        turns = table[:, 1] / (360 if np.abs(table[:, 1]).max() > 7 else 2 * np.pi)
        turned = samples * np.exp(2j * np.pi * (turns - turns[np.abs(samples).argmax()]))
        if np.abs(turned.imag).max() > 0.05 * np.abs(samples).max():
            raise ValueError(
                "its second column should hold phases that differ by 0 or 180 degrees; others aren't modelled"
            )
        return np.asarray(turned.real)
    lobes = np.minimum(np.maximum.accumulate(samples), np.maximum.accumulate(samples[::-1])[::-1])
    if samples.min() >= 0 and ((samples < lobes / 2) & (lobes > 0.003 * samples.max())).any():
        raise ValueError(
            "has side lobes but no negative value; give the amplitudes their signs, or add a column of phases"
        )
    return samples


def _waveform(value: Any) -> Any:
    table = _columns(value, "times")
    if table.shape[1] > 2 or len(table) < 8:
        raise ValueError("should be at least 8 signed amplitudes, or magnitudes and phases, evenly spaced in time")
    samples = _signed(table)
    if not abs(samples.sum()) > 0.02 * np.abs(samples).sum():
        raise ValueError("its amplitudes cancel, so it has no flip angle")
    if len(samples) <= 4 * _SAMPLES:
        return samples.tolist()
    areas = np.append(0, np.cumsum(samples, dtype=float))
    return np.diff(np.interp(np.linspace(0, len(samples), 4 * _SAMPLES + 1), np.arange(len(areas)), areas)).tolist()


Profile = Annotated[str | tuple[Real, ...] | tuple[tuple[Real, Real], ...] | None, BeforeValidator(_profile)]
Waveform = Annotated[tuple[Real, ...], BeforeValidator(_waveform)]
PULSE_FILES = ("slice_profile", "excitation_pulse", "refocusing_pulse")  # keys that may name a file


class Pulses(Settings):
    """The keys that describe a slice profile, for the simulator and the fit alike."""

    slice_profile: Profile = setting(
        None,
        "`ideal`, `sinc`, `gaussian`, `slr`, or flip angles over nominal, evenly through the slice, or their file.",
    )
    time_bandwidth: Annotated[Real, Field(ge=1, le=16)] | None = setting(None, "Of those pulses. Higher is sharper.")
    slice_ratio: Annotated[Real, Field(ge=0.5, le=10)] | None = setting(
        None, "The refocused slice's width over the excited one's."
    )
    excitation_pulse: Waveform | None = setting(None, "In place of `slice_profile`: amplitudes in time, or their file.")
    refocusing_pulse: Waveform | None = setting(None, "Likewise. If only one is given, both pulses have its shape.")

    @model_validator(mode="after")
    def _one_description(self) -> Self:
        if (self.excitation_pulse or self.refocusing_pulse) and (self.slice_profile or self.time_bandwidth):
            raise ValueError("a pulse's amplitudes replace slice_profile and time_bandwidth; give one or the other")
        if self.slice_profile not in (None, *SHAPES) and (self.time_bandwidth or self.slice_ratio):
            raise ValueError(f"time_bandwidth and slice_ratio need a slice_profile of {', '.join(SHAPES)}")
        return self

    @property
    def says_nothing(self) -> bool:
        return all(getattr(self, key) is None for key in Pulses.model_fields)

    def profile(self) -> SliceProfile:
        """With what isn't given at its usual value: ideal pulses, or else sinc pulses of equal width."""
        if either := self.excitation_pulse or self.refocusing_pulse:
            return Waveforms(either, self.refocusing_pulse or either, self.slice_ratio or 1.0)
        if self.says_nothing or self.slice_profile == "ideal":
            return IDEAL
        if isinstance(self.slice_profile, tuple):
            columns = np.reshape(self.slice_profile, (len(self.slice_profile), -1)).T.tolist()
            return Table(tuple(columns[0]), tuple(columns[-1]))
        return shaped(
            self.slice_profile or "sinc", self.time_bandwidth or USUAL_TIME_BANDWIDTH, self.slice_ratio or 1.0
        )

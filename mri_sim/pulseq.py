"""A CPMG scan as a Pulseq sequence. docs/design.md draws its timing. Times here are whole microseconds."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pypulseq as pp

from mri_sim.phantoms import Phantom
from mri_sim.pulseq_system import PulseqSystem
from mri_sim.scanner import NOISE_SAMPLES, CpmgScanner
from recon.measurement.basics import Array, InputError, check_size
from recon.measurement.echoes.pulses import IDEAL, Waveforms, bandwidth, shaped
from recon.measurement.echoes.trains import train_positions

_RASTER = 10  # of gradients and blocks
_RF_DEAD, _RINGDOWN, _ADC_DEAD = 100, 30, 10
_SHAPED_SHARE, _HARD_SHARE = 0.4, 0.2  # of the overhead, that a pulse lasts
_SLICES_IN_FIELD = 40  # sets the thickness of a single slice that states none
_CRUSHER_CYCLES = {2: 2.0, 3: 1.0}  # across a slice, or a 3-D scan's voxel
_MOST_ECHOES_PLAYED = 500_000


def _up(microseconds: float) -> int:
    return _RASTER * math.ceil(microseconds / _RASTER - 1e-9)


def _nearest(microseconds: float, step: int = _RASTER) -> int:
    return step * round(microseconds / step)


@dataclass(frozen=True)
class _Hardware:
    """Makes events within its limits, or says which key to change."""

    system: Any

    def check(self, amplitude: float, what: str, remedy: str) -> int:
        """Returns the ramp that a gradient of this many Hz/m needs."""
        if abs(amplitude) > self.system.max_grad:
            needed = 1e3 * abs(amplitude) / self.system.gamma
            raise InputError(f"{what} needs {needed:.3g} mT/m; raise pulseq.max_gradient_mt_per_m, or {remedy}")
        return max(_RASTER, _up(1e6 * abs(amplitude) / self.system.max_slew))

    def flat(self, channel: str, amplitude: float, flat: int, ramp: int) -> Any:
        times = {"flat_time": flat / 1e6, "rise_time": ramp / 1e6, "fall_time": ramp / 1e6}
        return pp.make_trapezoid(channel, amplitude=amplitude, **times, system=self.system)

    def blip(self, channel: str, area: float, duration: int, what: str) -> Any:
        """The weakest trapezoid of this area, in cycles per metre, that the slew rate allows."""
        for ramp in range(_RASTER, duration // 2 + 1, _RASTER):
            amplitude = 1e6 * area / (duration - ramp)
            if abs(amplitude) <= min(self.system.max_grad, self.system.max_slew * ramp / 1e6):
                return self.flat(channel, amplitude, duration - 2 * ramp, ramp)
        raise InputError(
            f"{what} doesn't fit into the {max(0, duration) / 1e3:g} ms that are left for it; raise instrument.echo_overhead_s "
            "and echo_spacing_s, give stronger gradients in [pulseq], or use larger voxels"
        )

    def pulse(self, wave: Any, angle_deg: float, duration: int, delay: int, phase_rad: float, use: str) -> Any:
        signal = np.interp((np.arange(duration) + 0.5) / duration, (np.arange(len(wave)) + 0.5) / len(wave), wave)
        keys = {"delay": delay / 1e6, "phase_offset": phase_rad, "system": self.system, "use": use}
        return pp.make_arbitrary_rf(signal * np.sign(signal.sum()), math.radians(angle_deg), **keys)


class _Train:
    """One excitation and its echoes. Each period is: pulse, crushers with the phase encoding, readout, crushers with its rewinder."""

    def __init__(self, scanner: CpmgScanner, subject: Phantom, lines: Array, hardware: _Hardware) -> None:
        self.hardware, self.scanner = hardware, scanner
        self.voxel_m, _, self.thickness_m = subject.voxel_size_m
        if len(subject.shape) == 2 and not subject.slice_thickness_m:
            self.thickness_m = subject.field_of_view_m / _SLICES_IN_FIELD
        self.sides = (1, *lines.shape[1:])[-2:]
        self.field_m = (
            subject.shape[-1] * self.voxel_m,
            self.sides[1] * self.voxel_m,
            self.sides[0] * self.thickness_m,
        )
        self.numbers = _echo_numbers(scanner)
        self.spacing = _nearest(1e6 * scanner.echo_spacing_s, 2 * _RASTER)
        self.excitation, self.refocusing, ratio = _waveforms(scanner, scanner.frame_count(subject))
        overhead = 1e6 * scanner.echo_overhead_s
        self.exciting = _nearest(_SHAPED_SHARE * overhead, 2 * _RASTER)
        self.turning = _nearest((_SHAPED_SHARE if ratio else _HARD_SHARE) * overhead, 2 * _RASTER)
        self.select, self.lead = self._slice_gradient(self.excitation, self.exciting, self.field_m[2])
        self.reselect, self.margin = self._slice_gradient(self.refocusing, self.turning, ratio * self.field_m[2])
        self.readout, self.adc, reading = self._readout(subject.shape[-1], scanner.readout_s(self.spacing / 1e6))
        self.gap = (self.spacing - self.turning - 2 * self.margin - reading) // 2
        self.crusher = _CRUSHER_CYCLES[lines.ndim] / self.thickness_m
        self.blip = cache(
            lambda channel, area: hardware.blip(channel, area, self.gap, "the phase encoding with its crushers")
        )
        self.pulse = cache(self._pulse)
        # What follows the excitation's peak: the rest of its block, the prephasers, and half of the first refocusing block.
        tail = self.exciting - round(1e6 * self.pulse(0, 0.0).center)
        self.first_gap = _nearest(self.spacing / 2 - tail - self.lead - self.margin - self.turning / 2)
        dephased = self.select.amplitude * (tail + self.lead / 2) / 1e6
        areas = {"x": self.readout.area / 2 + 0.5 / self.voxel_m, "z": self.crusher - dephased}
        self.prephasers = [hardware.blip(*each, self.first_gap, "the first crusher") for each in areas.items()]
        self.duration = self.exciting + 2 * self.lead + self.first_gap + self.numbers[-1] * self.spacing + self.gap

    def _slice_gradient(self, wave: Any, duration: int, thickness_m: float) -> tuple[Any, int]:
        """The gradient, if there is a thickness, and the time in its block on each side of the pulse."""
        if not thickness_m:
            return None, _RF_DEAD
        amplitude = 1e6 * bandwidth(wave) / duration / thickness_m
        ramp = max(_RF_DEAD, self.hardware.check(amplitude, "selecting the slice", "scene.slice_thickness_m"))
        return self.hardware.flat("z", amplitude, duration, ramp), ramp

    def _readout(self, samples: int, readout_s: float) -> tuple[Any, Any, int]:
        """The middle sample, number samples // 2, is at the echo. Also returns the block's duration."""
        flat = _nearest(1e6 * readout_s, 2 * _RASTER)
        dwell = max(1, math.floor(10 * flat / (samples + 1))) / 10
        amplitude = 1e6 / (self.field_m[0] * dwell)
        ramp = max(_ADC_DEAD, self.hardware.check(amplitude, "the readout", "instrument.echo_spacing_s"))
        delay = round(ramp + flat / 2 - (samples // 2 + 0.5) * dwell)
        adc = pp.make_adc(samples, delay=delay / 1e6, dwell=dwell / 1e6, system=self.hardware.system)
        return self.hardware.flat("x", amplitude, flat, ramp), adc, flat + 2 * ramp

    def _pulse(self, number: int, position_m: float) -> Any:
        """Number 0 excites. The others turn about the axis that it tips the spins onto."""
        angles = np.atleast_1d(self.scanner.refocusing_deg)
        if number > len(angles):
            return self.pulse(len(angles), position_m)
        if number:
            rf = self.hardware.pulse(self.refocusing, angles[number - 1], self.turning, self.margin, 0.0, "refocusing")
        else:
            rf = self.hardware.pulse(self.excitation, 90, self.exciting, self.lead, math.pi / 2, "excitation")
        if position_m:
            rf.freq_offset = (self.reselect if number else self.select).amplitude * position_m
            rf.phase_offset -= 2 * math.pi * rf.freq_offset * rf.center
        return rf

    def play(self, sequence: Any, places: list[Array | None], position_m: float, labels: list[Any]) -> None:
        """`places` has each echo's (kz, ky) as indices, or None if it reads nothing."""
        sequence.add_block(_registered(sequence, self.pulse(0, position_m)), self.select, *labels)
        sequence.add_block(*self.prephasers)
        echoes = {number: (echo, place) for echo, (number, place) in enumerate(zip(self.numbers, places, strict=True))}
        whole = pp.make_delay((self.turning + 2 * self.margin) / 1e6)
        along = self.blip("x", 0.5 / self.voxel_m)  # keeps each pulse's own signal beyond the readout's last sample
        for number in range(1, self.numbers[-1] + 1):
            echo, place = echoes.get(number, (0, None))
            kz, ky = (0, 0) if place is None else (place - np.array(self.sides) // 2) / self.field_m[:0:-1]
            sequence.add_block(_registered(sequence, self.pulse(number, position_m)), self.reselect or whole)
            sequence.add_block(along, self.blip("y", ky), self.blip("z", self.crusher + kz))
            if place is None:
                sequence.add_block(self.readout)
            else:
                counters = zip(("PAR", "LIN", "ECO"), (*place.tolist(), echo), strict=True)
                sequence.add_block(self.readout, self.adc, *(_label(*each) for each in counters))
            sequence.add_block(along, self.blip("y", -ky), self.blip("z", self.crusher - kz))
        sequence.add_block(self.blip("y", 0.5 / self.voxel_m), self.blip("z", self.crusher))


def _registered(sequence: Any, rf: Any) -> Any:
    """With its number in the sequence. Otherwise each block compresses its shape again."""
    if not hasattr(rf, "id"):
        rf.id, _ = sequence.register_rf_event(rf)
    return rf


@cache
def _label(name: str, value: int) -> Any:
    return pp.make_label(name, "SET", value)


def _echo_numbers(scanner: CpmgScanner) -> list[int]:
    """Of the recorded echoes, in the train."""
    times_s = scanner.echo_times_s
    first = round(times_s[0] / scanner.echo_spacing_s)
    if not first or abs(times_s[0] / scanner.echo_spacing_s - first) > 0.01 or not train_positions(times_s):
        raise InputError("a CPMG train has its first echo at a whole number of spacings; leave out first_echo_s")
    return list(range(first, first + scanner.echoes))


def _waveforms(scanner: CpmgScanner, slices: int) -> tuple[Any, Any, float]:
    """Of both pulses, and the refocused slice's width over the excited one's: 0 if a hard pulse refocuses everything."""
    profile = scanner.profile()
    if isinstance(profile, Waveforms):
        return profile.excitation, profile.refocusing, profile.ratio
    if profile != IDEAL:
        raise InputError("a slice profile has no waveform to play; give sinc, gaussian, or the pulses' amplitudes")
    if slices > 1:
        raise InputError("ideal refocusing pulses would saturate the other slices; set slice_profile = 'sinc'")
    sinc: Any = shaped("sinc", 4.0, 1.0)
    return sinc.excitation, (1.0, 1.0), 0.0


def pulseq_sequence(scanner: CpmgScanner, subject: Any, seed: int, limits: PulseqSystem) -> Any:
    """A `pypulseq.Sequence` that reads the lines which the simulated scan with this seed reads."""
    if not isinstance(subject, Phantom):
        raise InputError("a sequence needs a field of view, which echo images don't state; give a phantom")
    if scanner.calibration == "separate":
        raise InputError("a separate calibration scan is another sequence; export with calibration = 'embedded'")
    gradient, slew = limits.gradient_limits(subject.field_of_view_m)
    dead = {"rf_dead_time": _RF_DEAD / 1e6, "rf_ringdown_time": _RINGDOWN / 1e6, "adc_dead_time": _ADC_DEAD / 1e6}
    system = pp.Opts(max_grad=gradient, grad_unit="mT/m", max_slew=slew, slew_unit="T/m/s", **dead)
    lines = scanner.lines(subject, seed)
    train = _Train(scanner, subject, lines, _Hardware(system))
    slices = scanner.frame_count(subject)
    repetition = _nearest(1e6 * scanner.repetition_s)
    slot = repetition // slices // _RASTER * _RASTER
    if slot <= train.duration:
        least_s = slices * (train.duration + _RASTER) / 1e6
        raise InputError(f"{slices} trains take {least_s:.4g} s; use a repetition_s of at least that")
    by_echo = [list(np.argwhere(mask.reshape(train.sides))) for mask in lines]
    shots = [[each[at] if at < len(each) else None for each in by_echo] for at in range(max(map(len, by_echo)))]
    played = [len(shots) * scanner.averages + limits.dummy_shots, slices, train.numbers[-1]]
    check_size("the sequence", played, _MOST_ECHOES_PLAYED, "echoes")
    sequence = pp.Sequence(system, use_block_cache=False)
    if scanner.noise_scan:
        adc = pp.make_adc(NOISE_SAMPLES, delay=_ADC_DEAD / 1e6, dwell=train.adc.dwell, system=system)
        sequence.add_block(adc, _label("NOISE", 1), pp.make_delay(_up(1e6 * pp.calc_duration(adc)) / 1e6))
        sequence.add_block(_label("NOISE", 0))
    order = [*range(0, slices, 2), *range(1, slices, 2)]  # neighbours are excited far apart in time
    dummies: list[Any] = [(0, [None] * scanner.echoes)] * limits.dummy_shots
    for average, places in dummies + [(average, shot) for average in range(scanner.averages) for shot in shots]:
        for number in order:
            position_m = (number - (slices - 1) / 2) * train.thickness_m
            train.play(sequence, places, position_m, [_label("AVG", average), _label("SLC", number)])
            spare = (repetition - slices * slot) * (number == order[-1])
            sequence.add_block(pp.make_delay((slot - train.duration + spare) / 1e6))
    definitions = {"Name": "cpmg", "FOV": [*train.field_m[:2], slices * train.field_m[2]], "TR": repetition / 1e6}
    definitions["TE"] = [number * train.spacing / 1e6 for number in train.numbers]
    for key, value in definitions.items():
        sequence.set_definition(key, value)
    return sequence

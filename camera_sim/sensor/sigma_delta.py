"""One incremental sigma-delta ADC per column. docs/block-sensor.md has the equations."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import model_validator

from recon.measurement.basics import Array, stream
from recon.measurement.basics.settings import Count, Natural, NonNegative, Positive, Real, Settings, Whole, setting

_SECOND_ORDER_SPAN = 0.75  # share of the feedback's range that its input may use; beyond about 0.8 the loop overloads
_BOLTZMANN_J_PER_K = 1.380649e-23
_LEAST_DITHER = 2e-5  # of the reference
_NO_BITS = np.empty((0, 0, 0), np.uint8)


class Converter(Settings):
    """The ADC's design."""

    order: Literal[1, 2] = setting(1, "Of the modulator.")
    cycles: Whole = setting(128, "Cycles in which pixels are sampled.", ge=2, le=4096)
    residue_cycles: Natural = setting(32, "Of a first-order loop's second step; 0 for none. Order 2 has none.", le=4096)
    bits: Count | None = setting(None, "Of a first-order loop. It sets `residue_cycles` to 2^bits / `cycles`.", le=24)
    clock_hz: Positive = setting(4_915_200, "The modulators' clock.")
    reference_v: Positive = setting(1.0, "The input at full scale.")
    black_level_v: NonNegative = setting(0.03, "The input with no charge, which keeps noise off the bottom code.")
    read_noise_uv: NonNegative = setting(351.0, "Noise of the column, drawn once for each conversion.")
    sampling_capacitor_ff: Positive | None = setting(None, "Sets the kT/C noise of each cycle. None by default.")
    temperature_k: Positive = setting(300.0, "For kT/C noise.")
    amplifier_gain: Real | None = setting(None, "Open-loop gain. Infinite by default.", gt=1)
    integrator_swing_v: Positive | None = setting(None, "Where an integrator saturates. Nowhere by default.")
    comparator_offset_mv: Real = setting(0.0, "Moves the comparator's threshold.")
    comparator_hysteresis_mv: NonNegative = setting(0.0, "Width of the band in which it repeats its last decision.")
    capacitor_mismatch: NonNegative = setting(0.002, "Relative spread of columns' input and residue gains.", le=0.2)
    energy_per_cycle_pj: NonNegative = setting(76.45, "Of one ADC.")

    @model_validator(mode="after")
    def _black_is_in_range(self) -> Self:
        if self.black_level_v >= self.reference_v:
            raise ValueError(f"black_level_v must be below reference_v, {self.reference_v:g}")
        if self.bits and (self.order == 2 or 2**self.bits % self.cycles or 2**self.bits > 4096 * self.cycles):
            raise ValueError(f"{self.bits} bits need order 1, and cycles that go into 2^bits at most 4,096 times")
        return self

    @property
    def second_step(self) -> int:
        if self.bits:
            return 2**self.bits // self.cycles if 2**self.bits > self.cycles else 0
        return self.residue_cycles if self.order == 1 else 0

    @property
    def conversion_cycles(self) -> int:
        return self.cycles + self.second_step

    @property
    def cycle_weights(self) -> Array:
        """What each cycle's input counts for in the code: the decimator's weights."""
        if self.order == 1:
            return np.full(self.cycles, float(max(1, self.second_step)))
        return np.arange(self.cycles, 0, -1.0)

    @property
    def top_code(self) -> int:
        return self.cycles * max(1, self.second_step) - 1 if self.order == 1 else math.comb(self.cycles + 1, 2)

    @property
    def code_type(self) -> np.dtype[Any]:
        return np.dtype(np.uint16 if self.top_code < 2**16 else np.uint32)

    @property
    def code_bits(self) -> int:
        return self.top_code.bit_length()

    @property
    def span(self) -> float:
        """The modulator's input runs over this much of the feedback's range, centred in it."""
        return 1.0 if self.order == 1 else _SECOND_ORDER_SPAN

    @property
    def codes_per_v(self) -> float:
        return float(self.cycle_weights.sum()) * self.span / self.reference_v

    @property
    def black_code(self) -> float:
        """The mean code with no charge. A first-order loop rounds down, which costs half a code."""
        pedestal = float(self.cycle_weights.sum()) * (1 - self.span) / 2
        return pedestal + self.black_level_v * self.codes_per_v - 0.5 * (self.order == 1)

    @property
    def ktc_noise_v(self) -> float:
        """Of one cycle's sample."""
        if self.sampling_capacitor_ff is None:
            return 0.0
        return math.sqrt(_BOLTZMANN_J_PER_K * self.temperature_k / (self.sampling_capacitor_ff * 1e-15))

    @property
    def is_dithered(self) -> bool:
        """Whether each cycle's noise hides the rounding of single precision, which is faster."""
        return self.ktc_noise_v > _LEAST_DITHER * self.reference_v and self.top_code < 2**20

    @property
    def thermal_variance(self) -> float:
        """Of a code, from read noise and from the kT/C noise of every cycle."""
        samples = float(np.sum(self.cycle_weights**2)) + self.second_step
        per_cycle = (self.ktc_noise_v / self.reference_v) ** 2 * samples
        return (1e-6 * self.read_noise_uv * self.codes_per_v) ** 2 + per_cycle

    def quantisation_variance(self) -> float:
        """Of a code. A second-order loop has no formula for it, so an ideal one is run."""
        if self.order == 1:
            return 1 / 12
        ideal = Converter(order=2, cycles=self.cycles, read_noise_uv=0, capacitor_mismatch=0, black_level_v=0)
        volts = np.linspace(0, 1, 4001)
        codes = ideal.make(len(volts), 0).convert_steady(volts, stream(0, "unused"))
        return float(np.var(codes - volts * ideal.codes_per_v))

    def make(self, columns: int | Array, device_seed: int) -> ConverterBank:
        """One device's ADCs. `columns` is their number, or says which of them makes each conversion, [measurement, lane]."""
        columns = np.arange(columns)[None] if isinstance(columns, int) else columns
        errors = self.capacitor_mismatch * stream(device_seed, "mismatch").standard_normal((int(columns.max()) + 1, 2))
        return ConverterBank(self, 1 + errors[columns, 0], 1 + errors[columns, 1])


@dataclass(frozen=True, eq=False)
class ConverterBank:
    """ADCs with their mismatch, [measurement, lane], which no solver sees."""

    design: Converter
    input_gain: Array
    residue_gain: Array

    def convert(self, signal: Array, volts_per_unit: float, selects: Selects, rng: Generator) -> Array:
        """Codes [measurement, lane] for a signal [pixel, lane], by the closed form where that is exact."""
        design = self.design
        is_linear = design.order == 1 and design.amplifier_gain is None and design.integrator_swing_v is None
        if is_linear and not (design.comparator_offset_mv or design.comparator_hysteresis_mv):
            low, high = (design.black_level_v + volts_per_unit * float(end) for end in (signal.min(), signal.max()))
            margin = 6 * (1e-6 * design.read_noise_uv + design.ktc_noise_v)  # noise, too, must not overload the loop
            if low >= margin and (high + margin) * self._largest_gain <= design.reference_v:
                return self.closed_form(signal, volts_per_unit, selects, rng)
        return self.cycle_by_cycle(signal, volts_per_unit, selects, rng)

    def convert_steady(self, volts: Array, rng: Generator) -> Array:
        """The code of each lane for an input that is held for the whole conversion, above the black level."""
        one_pixel = Selects.of(np.zeros((1, self.design.cycles), np.int64), 1, self.design)
        return self.convert(volts[None], 1.0, one_pixel, rng)[0]

    def closed_form(self, signal: Array, volts_per_unit: float, selects: Selects, rng: Generator) -> Array:
        """Exact for an ideal first-order loop that isn't overloaded. The noise of all cycles is drawn as one."""
        from camera_sim.sensor.kernels import normals, two_step_codes

        design = self.design
        codes = np.zeros(self.input_gain.shape)
        line = np.array([volts_per_unit, design.black_level_v, self._noise_v]) * (design.cycles / design.reference_v)
        noise = normals(rng, codes.shape)
        gains = self.input_gain, self.residue_gain
        two_step_codes(signal, selects.weights, noise, line, gains, design.second_step, codes)
        return self._as_codes(codes)

    def cycle_by_cycle(
        self, signal: Array, volts_per_unit: float, selects: Selects, rng: Generator, bits: Array = _NO_BITS
    ) -> Array:
        """Run the loops. `bits`, uint8 [measurement, cycle, lane], receives the bit streams."""
        from camera_sim.sensor.kernels import modulate, normals, random_words

        design, loop = self.design, self._loop
        per_volt, residue_gain = self._gains
        codes = np.empty(per_volt.shape, loop.dtype)
        column_v = design.black_level_v + 1e-6 * design.read_noise_uv * normals(rng, codes.shape).astype(loop.dtype)
        states = random_words(rng, codes.size).reshape(-1)[: codes.size].reshape(codes.shape)
        adcs = per_volt * float(volts_per_unit), per_volt * column_v + (1 - design.span) / 2, residue_gain, states
        modulate(signal, selects.pixels, adcs, design.order, design.second_step, loop, codes, bits)
        return self._as_codes(codes)

    @cached_property
    def _loop(self) -> Array:
        """What `modulate` needs to know of the loop, in the precision that it is to work in."""
        design = self.design
        leak = 1 - 1 / (design.amplifier_gain or math.inf)
        comparator_v = 1e-3 * np.array([design.comparator_offset_mv, design.comparator_hysteresis_mv])
        volts = np.array([design.integrator_swing_v or math.inf, *comparator_v, design.ktc_noise_v])
        return np.array([leak, *volts / design.reference_v], np.float32 if design.is_dithered else float)

    @cached_property
    def _gains(self) -> Array:
        """Of the input, per volt, and of the residue."""
        per_volt = self.input_gain * (self.design.span / self.design.reference_v)
        return np.array([per_volt, self.residue_gain], self._loop.dtype)

    @cached_property
    def _largest_gain(self) -> float:
        return float(self.input_gain.max())

    @cached_property
    def _noise_v(self) -> float:
        return math.sqrt(self.design.thermal_variance) / self.design.codes_per_v

    def _as_codes(self, counts: Array) -> Array:
        return np.clip(counts, 0, self.design.top_code).astype(self.design.code_type)


@dataclass(frozen=True, eq=False)
class Selects:
    """What the multiplexer connects.

    Attributes:
        pixels: [measurement, cycle], the pixel that each cycle samples.
        weights: [measurement, pixel], what each pixel then counts for in the code. Rows sum to 1.
    """

    pixels: Array
    weights: Array

    @classmethod
    def of(cls, pixels: Array, block_pixels: int, design: Converter) -> Selects:
        cycle_weights = design.cycle_weights
        weights = np.stack([np.bincount(row, cycle_weights, block_pixels) for row in pixels])
        return cls(pixels, weights / cycle_weights.sum())

"""One incremental sigma-delta ADC per column. docs/block-sensor.md has the equations."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from recon.measurement.basics import Array, stream
from recon.measurement.basics.settings import Fraction, NonNegative, Positive, Real, Settings, Whole

_SECOND_ORDER_SPAN = 0.75  # share of the feedback's range that its input may use; beyond about 0.8 the loop overloads
_BOLTZMANN_J_PER_K = 1.380649e-23


class Converter(Settings):
    """The ADC's design."""

    order: Literal[1, 2] = Field(1, description="Of the modulator.")
    cycles: Annotated[Whole, Field(ge=2, le=4096)] = Field(128, description="Cycles in which pixels are sampled.")
    residue_cycles: Annotated[Whole, Field(ge=0, le=4096)] = Field(
        32, description="Cycles of a first-order loop's second step; 0 for one step. A second-order loop has none."
    )
    bits: Annotated[Whole, Field(ge=1, le=24)] | None = Field(
        None, description="A first-order loop's resolution. It sets `residue_cycles` to 2^bits / `cycles`."
    )
    clock_hz: Positive = Field(4_915_200, description="The modulators' clock.")
    reference_v: Positive = Field(1.0, description="The input at full scale.")
    black_level_v: NonNegative = Field(
        0.03, description="The input with no charge, which keeps noise off the bottom code."
    )
    read_noise_uv: NonNegative = Field(351.0, description="Noise of the column, drawn once for each conversion.")
    sampling_capacitor_ff: Positive | None = Field(
        None, description="Sets the kT/C noise of each cycle. None by default."
    )
    temperature_k: Positive = Field(300.0, description="For kT/C noise.")
    amplifier_gain: Annotated[Real, Field(gt=1)] | None = Field(
        None, description="Open-loop gain. Infinite by default."
    )
    integrator_swing_v: Positive | None = Field(None, description="Where an integrator saturates. Nowhere by default.")
    comparator_offset_mv: Real = Field(0.0, description="Moves the comparator's threshold.")
    comparator_hysteresis_mv: NonNegative = Field(
        0.0, description="Width of the band in which it repeats its last decision."
    )
    capacitor_mismatch: Annotated[Fraction, Field(le=0.2)] = Field(
        0.002, description="Spread between columns of the input's gain, and of the residue's, as a fraction."
    )
    energy_per_cycle_pj: NonNegative = Field(76.45, description="Of one ADC.")

    @model_validator(mode="after")
    def _black_is_in_range(self) -> Self:
        if self.black_level_v >= self.reference_v:
            raise ValueError(f"black_level_v must be below reference_v, {self.reference_v:g}")
        if self.bits and (self.order == 2 or 2**self.bits % self.cycles or 2**self.bits > 4096 * self.cycles):
            raise ValueError(
                f"{self.bits} bits need a first-order loop whose cycles, {self.cycles}, go into 2^bits at most 4,096 times"
            )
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
    def thermal_variance(self) -> float:
        """Of a code, from read noise and from the kT/C noise of every cycle."""
        per_cycle = (self.ktc_noise_v / self.reference_v) ** 2 * (
            float(np.sum(self.cycle_weights**2)) + self.second_step
        )
        return (1e-6 * self.read_noise_uv * self.codes_per_v) ** 2 + per_cycle

    def quantisation_variance(self) -> float:
        """Of a code. A second-order loop has no formula for it, so an ideal one is run."""
        if self.order == 1:
            return 1 / 12
        ideal = Converter(order=2, cycles=self.cycles, read_noise_uv=0, capacitor_mismatch=0, black_level_v=0)
        volts = np.linspace(0, 1, 4001)
        return float(
            np.var(ideal.make(len(volts), 0).convert_steady(volts, stream(0, "unused")) - volts * ideal.codes_per_v)
        )

    def make(self, columns: int | Array, device_seed: int) -> "ConverterBank":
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

    def convert(self, signal: Array, volts_per_unit: float, selects: "Selects", rng: np.random.Generator) -> Array:
        """Codes [measurement, lane] for a signal [pixel, lane], by the closed form where that is exact."""
        design = self.design
        low, high = (design.black_level_v + volts_per_unit * float(end) for end in (signal.min(), signal.max()))
        linear = design.order == 1 and design.amplifier_gain is None and design.integrator_swing_v is None
        linear = linear and not (design.comparator_offset_mv or design.comparator_hysteresis_mv)
        margin = 6 * (1e-6 * design.read_noise_uv + design.ktc_noise_v)  # noise, too, must not overload the loop
        if linear and low >= margin and (high + margin) * self._largest_gain <= design.reference_v:
            return self.closed_form(signal, volts_per_unit, selects, rng)
        return self.cycle_by_cycle(signal, volts_per_unit, selects, rng)

    def convert_steady(self, volts: Array, rng: np.random.Generator) -> Array:
        """The code of each lane for an input that is held for the whole conversion, above the black level."""
        return self.convert(
            volts[None], 1.0, Selects.of(np.zeros((1, self.design.cycles), np.int64), 1, self.design), rng
        )[0]

    def closed_form(self, signal: Array, volts_per_unit: float, selects: "Selects", rng: np.random.Generator) -> Array:
        """Exact for an ideal first-order loop that isn't overloaded. The noise of all cycles is drawn as one."""
        from camera_sim.sensor.kernels import normals, two_step_codes

        design, codes = self.design, np.zeros(self.input_gain.shape)
        line = np.array([volts_per_unit, design.black_level_v, self._noise_v]) * (design.cycles / design.reference_v)
        noise = normals(rng, codes.shape)
        two_step_codes(
            signal, selects.weights, noise, line, self.input_gain, self.residue_gain, design.second_step, codes
        )
        return self._as_codes(codes)

    def cycle_by_cycle(
        self,
        signal: Array,
        volts_per_unit: float,
        selects: "Selects",
        rng: np.random.Generator,
        bits: Array | None = None,
    ) -> Array:
        """Run the loops. `bits`, uint8 [measurement, cycle, lane], receives the bit streams."""
        from camera_sim.sensor.kernels import modulate, normals

        design, shape = self.design, self.input_gain.shape
        per_volt = self.input_gain * (design.span / design.reference_v)
        column_v = design.black_level_v + 1e-6 * design.read_noise_uv * normals(rng, shape).astype(float)
        loop = [
            1 - 1 / (design.amplifier_gain or math.inf),
            (design.integrator_swing_v or math.inf) / design.reference_v,
            1e-3 * design.comparator_offset_mv / design.reference_v,
            1e-3 * design.comparator_hysteresis_mv / design.reference_v,
        ]
        codes = np.zeros(shape)
        modulate(
            signal,
            selects.pixels,
            per_volt * volts_per_unit,
            per_volt * column_v + (1 - design.span) / 2,
            self.residue_gain,
            design.order,
            design.second_step,
            np.array(loop),
            design.ktc_noise_v / design.reference_v,
            rng.integers(1, 2**32, shape, np.uint32),
            codes,
            np.empty((0, 0, 0), np.uint8) if bits is None else bits,
        )
        return self._as_codes(codes)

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
    def of(cls, pixels: Array, block_pixels: int, design: Converter) -> "Selects":
        cycle_weights = design.cycle_weights
        return cls(
            pixels, np.stack([np.bincount(row, cycle_weights, block_pixels) for row in pixels]) / cycle_weights.sum()
        )

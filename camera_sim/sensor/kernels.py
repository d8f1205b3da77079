"""The block sensor's inner loops. Conversions that run side by side on the chip lie along the last axis, and vectorise."""

import math

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import helper, kernel
from recon.measurement.compiled.logarithm import log
from recon.measurement.noise.counting import expansion

_EXPANSION_FROM = 12
_F = np.float32
Gains = tuple[Array, Array]  # of each ADC's input, and of its residue
Adcs = tuple[Array, Array, Array, Array]
_expansion = helper(expansion)


def normals(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Standard normal draws in float32, out to 6.7 sigma. Random draws are most of a frame's cost."""
    size = math.prod(shape)
    words = rng.bit_generator.random_raw((size + 1) // 2).view(np.uint32).reshape(2, -1)
    draws = np.empty(words.shape, np.float32)
    _box_muller(words, draws)
    return draws.reshape(-1)[:size].reshape(shape)


@kernel
def _box_muller(words: Array, draws: Array) -> None:
    """With series for the logarithm and the sine, good to float32's precision, since library calls don't vectorise."""
    for at in range(words.shape[1]):
        radius = np.sqrt(max(_F(0), _F(-2) * log((_F(words[0, at]) + _F(0.5)) * _F(2.0**-32))))
        half = _F(np.int32(words[1, at])) * _F(math.pi / 2**32)  # half of the angle
        h2 = half * half
        tail = _F(1 / 5040) - h2 * (_F(1 / 362880) - h2 * _F(1 / 39916800))
        sine = half * (_F(1) - h2 * (_F(1 / 6) - h2 * (_F(1 / 120) - h2 * tail)))
        tail = _F(1 / 720) - h2 * (_F(1 / 40320) - h2 * _F(1 / 3628800))
        cosine = _F(1) - h2 * (_F(1 / 2) - h2 * (_F(1 / 24) - h2 * tail))
        draws[0, at] = radius * (_F(1) - _F(2) * sine * sine)
        draws[1, at] = radius * _F(2) * sine * cosine


@helper
def _poisson_by_search(mean: float, normal: float) -> float:
    """The Poisson quantile at the probability of a standard normal value."""
    if mean < 0.05 and normal < 1.6:  # P(0) > 0.95, without the cost of finding it
        return 0.0
    left = 0.5 * math.erfc(-normal / math.sqrt(2))
    count, mass = 0, math.exp(-mean)
    while left > mass and (count < mean or mass > 1e-17):
        left -= mass
        count += 1
        mass *= mean / count
    return float(count)


@kernel
def collect(
    photons: Array, efficiency: Array, dark: Array, offset: Array, signal: Array, exposure: float, full_well: float
) -> None:
    """Turn the standard normal draws in `signal` into collected charge, by the Poisson quantile function.

    Large means use its expansion, which needs no branch, and so vectorises.
    """
    draws = signal.copy()
    for at in range(len(signal)):
        mean = max(photons[at] * efficiency[at] + dark[at] * exposure, _F(_EXPANSION_FROM))
        signal[at] = min(max(_expansion(mean, draws[at]), _F(0)), full_well) + offset[at]
    for at in range(len(signal)):
        mean = photons[at] * efficiency[at] + dark[at] * exposure
        if mean < _EXPANSION_FROM:
            signal[at] = min(_poisson_by_search(np.float64(mean), np.float64(draws[at])), full_well) + offset[at]


@kernel
def two_step_codes(
    signal: Array, weights: Array, noise: Array, line: Array, gains: Gains, residue_cycles: int, codes: Array
) -> None:
    """code = R floor(S) + floor(R residue_gain frac(S)), where S is the sum of a conversion's inputs.

    S = input_gain (line[0] weights @ signal + line[1] + line[2] noise), in double precision.
    """
    input_gain, residue_gain = gains
    for row in range(len(weights)):
        for pixel in range(weights.shape[1]):
            weight = weights[row, pixel]
            if weight:
                for lane in range(signal.shape[1]):
                    codes[row, lane] += weight * signal[pixel, lane]
        for lane in range(signal.shape[1]):
            total = input_gain[row, lane] * (line[0] * codes[row, lane] + line[1] + line[2] * noise[row, lane])
            ones = np.floor(total)
            fine = min(np.floor((total - ones) * residue_gain[row, lane] * residue_cycles), residue_cycles)
            codes[row, lane] = ones * max(1, residue_cycles) + fine


@helper
def _sample(signal: Array, scale: Array, shift: Array, step: float, state: Array, inputs: Array) -> None:
    """One cycle's inputs: scale x signal + shift, and fresh noise in multiples of `step`.

    The noise is triangular, from a xorshift generator in each lane. A conversion sums many draws, and so is Gaussian.
    """
    if not step:
        for lane in range(len(inputs)):
            inputs[lane] = scale[lane] * signal[lane] + shift[lane]
        return
    for lane in range(len(inputs)):
        word = state[lane]
        word = np.uint32(word ^ np.uint32(word << np.uint32(13)))
        word = np.uint32(word ^ (word >> np.uint32(17)))
        word = np.uint32(word ^ np.uint32(word << np.uint32(5)))
        state[lane] = word
        draw = _F(np.int32(np.int32(word >> np.uint32(16)) - np.int32(word & np.uint32(65535))))
        inputs[lane] = scale[lane] * signal[lane] + shift[lane] + step * draw


@helper
def _first_order_cycle(inputs: Array, loop: Array, integrator: Array, bit: Array, count: Array, weight: float) -> None:
    """s = leak w + u; d = (s >= 1); w = s - d"""
    leak, swing, hysteresis, threshold = loop[0], loop[1], loop[3], _F(1) + loop[2]
    for lane in range(len(inputs)):
        level = leak * integrator[lane] + inputs[lane]
        one = _F(1) if level >= threshold + hysteresis * (_F(0.5) - bit[lane]) else _F(0)
        integrator[lane] = min(max(level - one, -swing), swing)
        bit[lane] = one
        count[lane] += weight * one


@helper
def _second_order_cycle(
    inputs: Array, loop: Array, first: Array, second: Array, bit: Array, count: Array, weight: float
) -> None:
    """d = sign(u + x1 + x2); x1 += u - d; x2 += x1, all in units where the feedback is 0 or 1."""
    leak, swing, hysteresis, threshold = loop[0], loop[1], loop[3], _F(0.5) + loop[2]
    for lane in range(len(inputs)):
        inner, outer = leak * first[lane] + inputs[lane], leak * second[lane]
        one = _F(1) if inner + outer >= threshold + hysteresis * (_F(0.5) - bit[lane]) else _F(0)
        inner = min(max(inner - one, -swing), swing)
        first[lane] = inner
        second[lane] = min(max(outer + inner, -swing), swing)
        bit[lane] = one
        count[lane] += weight * one


@kernel
def modulate(
    signal: Array, selects: Array, adcs: Adcs, order: int, residue_cycles: int, loop: Array, codes: Array, bits: Array
) -> None:
    """Run the modulators cycle by cycle, and decimate. It works in the precision of `codes`.

    Args:
        signal: [pixel, lane]. `selects` [measurement, cycle] names the pixel that each cycle samples.
        adcs: Each conversion's input scale and shift, residue gain and noise generator, [measurement, lane] like `codes`.
        loop: The integrators' leak and swing, the comparator's offset and hysteresis, and each cycle's noise.
        bits: [measurement, cycle, lane] to record the bit streams, or empty.
    """
    scale, shift, residue_gain, states = adcs
    noise = loop[4] * _F(math.sqrt(6) / 65536)
    measurements, cycles = selects.shape
    lanes = signal.shape[1]
    work = np.empty((5, lanes), codes.dtype)
    inputs, first, second, bit, residue = work[0], work[1], work[2], work[3], work[4]
    for row in range(measurements):
        work.fill(0)
        count, state, row_scale, row_shift = codes[row], states[row], scale[row], shift[row]
        for cycle in range(cycles + residue_cycles):
            if cycle == cycles:  # the second step converts what the first left on the integrator
                for lane in range(lanes):
                    residue[lane], first[lane] = first[lane] * residue_gain[row, lane], 0
            if cycle < cycles:
                _sample(signal[selects[row, cycle]], row_scale, row_shift, noise, state, inputs)
            else:
                _sample(signal[0], second, residue, noise, state, inputs)  # `second` stays 0 in a first-order loop
            if order == 1:
                weight = _F(max(1, residue_cycles) if cycle < cycles else 1)
                _first_order_cycle(inputs, loop, first, bit, count, weight)
            else:
                _second_order_cycle(inputs, loop, first, second, bit, count, _F(cycles - cycle))
            for lane in range(bits.shape[2]):
                bits[row, cycle, lane] = bit[lane]

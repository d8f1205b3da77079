"""The block sensor's inner loops. Conversions that run side by side on the chip lie along the last axis, and vectorise."""

import math

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import helper, kernel
from recon.measurement.compiled.logarithm import log
from recon.measurement.noise.counting import expansion

_EXPANSION_FROM = 12
_F = np.float32
_NOISE_STEP = _F(math.sqrt(12) / 2**32)  # gives a 32-bit draw a variance of 1
_MULTIPLIER = np.uint32(2891336453)  # from L'Ecuyer's tables, 1999
# Modulators run this many at a time. Their state lies in one array, at fixed offsets, so that their loops vectorise whole.
_RUN = 256
_SCALE, _SHIFT, _NOISY_SHIFT, _FIRST, _SECOND, _BIT, _COUNT = range(0, 7 * _RUN, _RUN)
Gains = tuple[Array, Array]  # of each ADC's input, and of its residue
Adcs = tuple[Array, Array, Array, Array]
_expansion = helper(expansion)


def random_words(rng: np.random.Generator, count: int) -> Array:
    """At least `count` uint32, in two rows."""
    return rng.integers(0, 2**64, (count + 1) // 2, np.uint64).view(np.uint32).reshape(2, -1)


def normals(rng: np.random.Generator, shape: tuple[int, ...], sigma: float = 1.0) -> Array:
    """Normal draws in float32, out to 6.7 sigma. Random draws are most of a frame's cost."""
    size = math.prod(shape)
    words = random_words(rng, size)
    draws = np.empty(words.shape, np.float32)
    _box_muller(words, _F(sigma), draws)
    return draws.reshape(-1)[:size].reshape(shape)


@kernel
def _box_muller(words: Array, sigma: float, draws: Array) -> None:
    """With series for the logarithm and the sine, good to float32's precision, since library calls don't vectorise."""
    for at in range(words.shape[1]):
        radius = sigma * np.sqrt(max(_F(0), _F(-2) * log((_F(words[0, at]) + _F(0.5)) * _F(2.0**-32))))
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
    is_small = np.empty(len(signal) // 8 * 8 + 8, np.uint8)
    words = is_small.view(np.uint64)
    words[-1] = 0
    for at in range(len(signal)):
        mean = photons[at] * efficiency[at] + dark[at] * exposure
        charge = min(max(_expansion(max(mean, _F(_EXPANSION_FROM)), signal[at]), _F(0)), full_well) + offset[at]
        is_small[at] = mean < _F(_EXPANSION_FROM)
        signal[at] = signal[at] if mean < _F(_EXPANSION_FROM) else charge
    for word in range(len(words)):
        for at in range(8 * word, 8 * word + 8 * (words[word] != 0)):
            if is_small[at]:
                mean = photons[at] * efficiency[at] + dark[at] * exposure
                signal[at] = min(_poisson_by_search(np.float64(mean), np.float64(signal[at])), full_well) + offset[at]


@kernel
def two_step_codes(
    signal: Array, weights: Array, noise: Array, line: Array, gains: Gains, residue_cycles: int, codes: Array
) -> None:
    """code = R floor(S) + floor(R residue_gain frac(S)), where S is the sum of a conversion's inputs.

    S = input_gain (line[0] weights @ signal + line[1] + line[2] noise), in double precision.
    """
    input_gain, residue_gain = gains
    pixels, shares = np.empty(weights.shape[1] + 4, np.intp), np.empty(weights.shape[1] + 4)
    for row in range(len(weights)):
        count = 0
        for pixel in range(weights.shape[1]):
            pixels[count], shares[count] = pixel, weights[row, pixel]
            count += weights[row, pixel] != 0
        for spare in range(count, count + 4):
            pixels[spare], shares[spare] = 0, 0
        for at in range(0, count, 4):  # four at a time spares most of the stores
            a, b, c, d = pixels[at], pixels[at + 1], pixels[at + 2], pixels[at + 3]
            wa, wb, wc, wd = shares[at], shares[at + 1], shares[at + 2], shares[at + 3]
            for lane in range(signal.shape[1]):
                codes[row, lane] += (
                    wa * signal[a, lane] + wb * signal[b, lane] + wc * signal[c, lane] + wd * signal[d, lane]
                )
        for lane in range(signal.shape[1]):
            total = input_gain[row, lane] * (line[0] * codes[row, lane] + line[1] + line[2] * noise[row, lane])
            ones = np.floor(total)
            fine = min(np.floor((total - ones) * residue_gain[row, lane] * residue_cycles), residue_cycles)
            codes[row, lane] = ones * max(1, residue_cycles) + fine


@helper
def _draw_noise(work: Array, states: Array, step: float) -> None:
    """It is uniform, from a congruential generator in each lane. A conversion sums many draws, and so is Gaussian."""
    for lane in range(len(states)):
        word = states[lane] = np.uint32(states[lane] * _MULTIPLIER + np.uint32(1))
        work[_NOISY_SHIFT + lane] = work[_SHIFT + lane] + step * _F(np.int32(word))


@helper
def _first_order_cycle(work: Array, signal: Array, loop: Array, weight: float) -> None:
    """s = leak w + u; d = (s >= 1); w = s - d"""
    leak, swing, hysteresis, threshold = loop[0], loop[1], loop[3], _F(1) + loop[2]
    off, on = work.dtype.type(0), work.dtype.type(1)
    for lane in range(len(signal)):
        level = leak * work[_FIRST + lane] + (work[_SCALE + lane] * signal[lane] + work[_NOISY_SHIFT + lane])
        one = on if level >= threshold + hysteresis * (_F(0.5) - work[_BIT + lane]) else off
        work[_FIRST + lane] = min(max(level - one, -swing), swing)
        work[_BIT + lane] = one
        work[_COUNT + lane] += weight * one


@helper
def _second_order_cycle(work: Array, signal: Array, loop: Array, weight: float) -> None:
    """d = sign(u + x1 + x2); x1 += u - d; x2 += x1, all in units where the feedback is 0 or 1."""
    leak, swing, hysteresis, threshold = loop[0], loop[1], loop[3], _F(0.5) + loop[2]
    off, on = work.dtype.type(0), work.dtype.type(1)
    for lane in range(len(signal)):
        inner = leak * work[_FIRST + lane] + (work[_SCALE + lane] * signal[lane] + work[_NOISY_SHIFT + lane])
        outer = leak * work[_SECOND + lane]
        one = on if inner + outer >= threshold + hysteresis * (_F(0.5) - work[_BIT + lane]) else off
        inner = min(max(inner - one, -swing), swing)
        work[_FIRST + lane] = inner
        work[_SECOND + lane] = min(max(outer + inner, -swing), swing)
        work[_BIT + lane] = one
        work[_COUNT + lane] += weight * one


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
    _modulate(signal, selects, adcs, order, residue_cycles, loop, codes, bits, np.empty(_COUNT + _RUN, codes.dtype))


@helper
def _modulate(
    signal: Array,
    selects: Array,
    adcs: Adcs,
    order: int,
    residue_cycles: int,
    loop: Array,
    codes: Array,
    bits: Array,
    work: Array,
) -> None:
    scale, shift, residue_gain, states = adcs
    measurements, cycles = selects.shape
    for start in range(0, signal.shape[1], _RUN):
        for row in range(measurements):
            own = states[row, start : start + _RUN]
            work.fill(0)
            for lane in range(len(own)):
                work[_SCALE + lane], work[_SHIFT + lane] = scale[row, start + lane], shift[row, start + lane]
            for cycle in range(cycles + residue_cycles):
                if cycle == cycles:  # the second step converts what the first left on the integrator
                    for lane in range(len(own)):
                        work[_SHIFT + lane] = work[_FIRST + lane] * residue_gain[row, start + lane]
                        work[_SCALE + lane] = work[_FIRST + lane] = 0
                if loop[4] or cycle in (0, cycles):
                    _draw_noise(work, own, loop[4] * _NOISE_STEP)
                pixel = signal[selects[row, min(cycle, cycles - 1)], start : start + _RUN]
                if order == 1:
                    _first_order_cycle(work, pixel, loop, _F(max(1, residue_cycles) if cycle < cycles else 1))
                else:
                    _second_order_cycle(work, pixel, loop, _F(cycles - cycle))
                for lane in range(len(own) * (bits.size > 0)):
                    bits[row, cycle, start + lane] = work[_BIT + lane]
            for lane in range(len(own)):
                codes[row, start + lane] = work[_COUNT + lane]

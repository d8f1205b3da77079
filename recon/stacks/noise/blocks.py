"""Small blocks of a stack, and what the flattest of them show of the noise.

A block's cosine coefficients are split into two halves, like the squares of a chessboard. One half judges whether the
block is flat, and the other measures it. Their noise is independent, so picking flat blocks doesn't bias the measure.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from recon.measurement.basics import Array, Values, stream
from recon.priors.transforms import dct_matrix

SIDE = 8
LEAST_FLAT = 0.2  # of a level's blocks; with fewer, its flat ones are flat by chance
_MOST_VALUES = 2**19  # in all blocks together; fixes a variance within 1 % at each of 24 levels
_LEAST_BLOCKS = 1500  # with fewer, they overlap
_LEVELS = 24
_LEAST_IN_LEVEL = 24  # blocks
_LEAST_SPAN = 1.5  # standard errors of a block's mean, from a level's middle to its end; less would sort by noise
_FLATTEST = 0.25  # of a level's blocks, which show the spectrum
_TEXTURE = 1.0  # standard deviations by which a flat block's coarse energy may exceed the noise's
# The frequencies that judge a block, those above which it is measured, and what such a measure is worth.
_TESTS = ((0, 0.45, 0.65, 1.0), (0.4, 0.7, 0.75, 0.7), (0.65, 0.9, 0.95, 0.55))
_HELD = 0.1  # of the spectrum's mean; where the noise is weaker, edges and rounding outweigh it
_SLACK = 1.2
_MOVING = 0.15  # in the logarithm of the variance; chance gives less
_STILL, _MOST_STILL = (
    0.02,
    0.4,
)  # of a block's largest step; and the share of such steps that rounding can leave in noise
_ALL_FLAT = 0.85  # the share of blocks that pass as flat in pure noise
_LEFT_TEXTURE = 0.25  # of the noise's variance: what texture adds to the last blocks that pass
_ROUNDS = 6
_PLATEAU = 1.2  # times the bell through a spectrum's middle; the most that noise has at lower frequencies


@dataclass(frozen=True, eq=False)
class Blocks:
    """A sample of a stack's blocks.

    Attributes:
        means: [block], of the stack's values.
        values: [block, y, x], which hold the noise at its own variance.
        channels: [block], where each comes from.
        zeros: [block], the share of the stack's values that are exactly 0.
        is_differenced: Whether `values` are second differences across channels.
        overlap: How many blocks share each pixel's noise.
    """

    means: Array
    values: Array
    channels: Array
    zeros: Array
    is_differenced: bool = False
    overlap: float = 1.0

    @classmethod
    def of(
        cls,
        stack: Array,
        complete: Array,
        side: int,
        across_channels: bool = False,
        guide: Array | None = None,
        most: int = _MOST_VALUES,
        keeps_constant: bool = False,
    ) -> Blocks:
        """From [channel, frame, y, x]. Second differences `across_channels` lose most of the scene and keep the noise."""
        channels = np.arange(1, len(stack) - 1, 3) if across_channels else np.arange(len(stack))
        step = side if complete.size * len(channels) >= _LEAST_BLOCKS * side**2 else side // 2
        if min(stack.shape[2:]) < side:
            return cls(np.empty(0), np.empty((0, side, side), np.float32), np.empty(0, int), np.empty(0))
        whole = sliding_window_view(complete, (side, side), (1, 2))[:, ::step, ::step].all(axis=(3, 4))
        places = np.flatnonzero(whole)
        count = len(places) * len(channels)
        picks = np.sort(stream(0, "noise blocks").choice(count, min(count, most // side**2), replace=False))
        channels, places = channels[picks // max(1, len(places))], places[picks % max(1, len(places))]
        where = np.unravel_index(places, whole.shape)
        windows = sliding_window_view(stack, (side, side), (2, 3))[:, :, ::step, ::step]
        values = windows[channels, *where]
        means, zeros = values.mean(axis=(1, 2), dtype=float), np.mean(values == 0, axis=(1, 2))
        if guide is not None:
            means = sliding_window_view(guide, (side, side), (1, 2))[:, ::step, ::step][where].mean(
                axis=(1, 2), dtype=float
            )
        if across_channels:
            beside = windows[channels - 1, *where] + windows[channels + 1, *where]
            means = (4 * means + beside.mean(axis=(1, 2), dtype=float)) / 6
            values = (2 * values - beside) / np.float32(math.sqrt(6))
        varies = (np.ptp(values, axis=(1, 2)) > 0) | keeps_constant  # a constant block was masked, saturated or empty
        overlap = max(1.0, (side / step) ** 2 * len(picks) / max(1, count) * 0.6)
        return cls(means[varies], values[varies], channels[varies], zeros[varies], across_channels, overlap)

    @property
    def is_sparse(self) -> bool:
        """Whether most blocks are level in most places. Noise that neighbours share would stir them all over."""
        steps = np.abs(np.diff(self.values, axis=2)[:, 1:]) + np.abs(np.diff(self.values, axis=1)[..., 1:])
        still = np.mean(steps < _STILL * steps.max(axis=(1, 2), keepdims=True), axis=(1, 2))
        return bool(2 * np.count_nonzero(still > _MOST_STILL) > len(still))

    @property
    def side(self) -> int:
        return self.values.shape[1]

    @functools.cached_property
    def coefficients(self) -> Array:
        """[block, frequency], without the mean."""
        basis = dct_matrix(self.side).astype(np.float32)
        centred = self.values - self.values.mean(axis=(1, 2), keepdims=True)
        return np.asarray((basis @ centred @ basis.T).reshape(len(centred), self.side**2))

    @functools.cached_property
    def energies(self) -> Array:
        return np.square(self.coefficients, dtype=float)

    @functools.cached_property
    def moments(self) -> Array:
        """[order, block]: the second, third and fourth, about the plane that fits each block best."""
        rest = self.coefficients * (frequencies(self.side).sum(axis=0) * self.side > 1.5)
        basis = dct_matrix(self.side).astype(np.float32)
        values = (basis.T @ rest.reshape(self.values.shape).astype(np.float32) @ basis).astype(float)
        squares = values * values
        kept = 1 - 3 / self.side**2  # of the noise's variance
        skew = 6**-0.5 if self.is_differenced else 1.0  # of its third moment
        powers = squares / kept, squares * values / (kept**3 * skew), squares * squares / kept**2
        return np.stack([each.mean(axis=(1, 2)) for each in powers])

    def kurtosis(self, chosen: Array) -> float:
        """The excess over a normal value's, as the median block has it. It is about 1 / photons."""
        second, _, fourth = self.moments[:, chosen]
        return max(0.0, float(np.median(fourth / (second**2 + 1e-300))) - 2.75)

    @functools.cached_property
    def levels(self) -> list[Array]:
        """The blocks in groups of like mean. Half are cut by number and half by range, so that rare levels show too."""
        order = np.argsort(self.means, kind="stable")
        if len(order) < _LEAST_IN_LEVEL:
            return []
        means = self.means[order]
        position = np.linspace(0, 1, len(order)) + (means - means[0]) / (np.ptp(means) or 1)
        sigmas = np.sqrt(self.energies[order][:, frequencies(self.side).max(axis=0) >= 0.5].mean(axis=1))
        starts = [0]
        for cut in np.searchsorted(position, np.linspace(0, 2, _LEVELS + 1)[1:-1]).tolist():
            if starts[-1] + _LEAST_IN_LEVEL <= cut <= len(order) - _LEAST_IN_LEVEL:
                span = means[cut] - means[(starts[-1] + cut) // 2]
                starts += [cut] * bool(span > _LEAST_SPAN * np.median(sigmas[starts[-1] : cut]) / self.side)
        return np.split(order, starts[1:])


@functools.cache
def frequencies(side: int) -> Array:
    """[axis, frequency], where 1 is the highest that pixels can hold."""
    return np.indices((side, side)).reshape(2, -1) / side


@functools.cache
def halves(side: int) -> Array:
    """[half, frequency]: 1 for the half's own. Each has both directions of every coarse scale."""
    down, across = np.indices((side, side)).reshape(2, -1)
    is_first = (down + across + (across > down)) % 2 == 0
    return np.stack([is_first, ~is_first]) * np.minimum(down + across, 1.0)


class Floor(NamedTuple):
    """The flattest blocks' spectrum, [frequency], with a mean of 1.

    Attributes:
        rise: The energy of the next flattest blocks over theirs. It is 1 for noise, and higher for texture.
        blocks: How many independent ones it rests on.
    """

    spectrum: Array
    rise: float
    blocks: float


def floor_of(blocks: Blocks) -> Floor | None:
    """Within each level, the noise has one variance. A level counts for less if its blocks differ, or are far from the quietest."""
    if not blocks.levels:
        return None
    energies = blocks.energies
    parts = halves(blocks.side)
    spectrum = energies.mean(axis=0) + 1e-300
    for _ in range(2):
        whitening = parts / np.sqrt(spectrum * spectrum.mean())  # halfway to white, since texture is coarse too
        scores = energies @ whitening.T
        spectra, rises, counts, heights = [], [], [], []
        for level in blocks.levels:
            count = math.ceil(_FLATTEST * len(level))
            ranked = level[np.argsort(scores[level], axis=0, kind="stable")].T
            flattest = sum(
                energies[each[:count]].mean(axis=0) * part for each, part in zip(ranked, parts[::-1], strict=True)
            )
            following = sum(scores[each[count : 2 * count], 1 - half].mean() for half, each in enumerate(ranked))
            heights.append(float(np.mean(flattest)) or 1.0)
            spectra.append(flattest / heights[-1])
            rises.append(max(1.0, following / (np.sum(whitening @ flattest) or 1e-300)))
            counts.append(count / (1 + blocks.kurtosis(level)))
        weights = (
            np.array(counts) / np.minimum(rises, 1e6) ** 6 / np.sqrt(np.maximum(heights, np.quantile(heights, 0.25)))
        )
        spectrum = np.average(spectra, 0, weights)
        spectrum[0] = spectrum[[1, blocks.side]].mean()
        spectrum = np.maximum(spectrum, 1e-6)
    rise = float(np.exp(np.average(np.log(rises), weights=weights)))
    return Floor(spectrum / spectrum.mean(), rise, weights.sum() ** 2 / np.sum(weights**2 / counts) / blocks.overlap)


def levelled(spectrum: Array) -> Array:
    """Noise that only neighbours share has a spectrum that levels off. Texture's goes on rising, so it is cut there."""
    squares = frequencies(math.isqrt(len(spectrum))) ** 2
    radius = np.sqrt(squares.sum(axis=0))
    terms = np.column_stack([np.ones(len(radius)), *squares])
    is_middle = (radius >= 0.3) & (radius <= 0.6)
    bell = np.linalg.lstsq(terms[is_middle], np.log(spectrum[is_middle]))[0]
    most = np.where(radius < 0.3, _PLATEAU * np.exp(terms @ np.minimum(bell, [np.inf, 0, 0])), np.inf)
    return np.minimum(spectrum, most)


class Points(NamedTuple):
    """Variance against mean, one point for each level that has flat blocks.

    Attributes:
        samples: As many independent values would fix the variance as closely.
        flat: The share of the level's blocks that were flat.
        thirds: The third central moment, or NaN if the blocks were only smooth.
        kurtosis: The excess over a normal value's.
        zeros: The share of values that are exactly 0.
    """

    means: Array
    variances: Array
    samples: Array
    flat: Array
    thirds: Array
    kurtosis: Array
    zeros: Array

    @property
    def typical(self) -> float:
        """The variance, where it is surest."""
        return float(np.exp(np.average(np.log(self.variances), weights=self.samples * self.flat**2)))

    def where_flat(self, least: float) -> Points:
        return Points(*(column[self.flat >= least] for column in self))


def points_of(blocks: Blocks, spectrum: Array, scales: Values = 1.0) -> Points:
    """A block is flat if it has no more coarse energy than the noise gives. `scales` divides each block's variance.

    At a level with few flat blocks, those serve that are only smooth, and are measured at the finest scales alone.
    """
    radius = np.hypot(*frequencies(blocks.side))
    white = blocks.energies / spectrum / np.reshape(scales, (-1, 1))

    thirds = blocks.moments[1] / np.asarray(scales) ** 1.5

    def band(marks: Array) -> tuple[Array, Array, Array]:
        """Each half's mean energy; the least noise that could give that; and its number of frequencies."""
        parts = halves(blocks.side) * marks
        counts = np.maximum(parts.sum(axis=1), 1)
        energy = white @ parts.T / counts
        return energy, energy / (1 + _TEXTURE * np.sqrt(2 / counts)), counts

    if is_white := np.ptp(spectrum) == 0:
        tests = [
            (band((radius >= low) & (radius < high))[1], band(radius >= finer), worth)
            for low, high, finer, worth in _TESTS
        ]
    else:  # texture can have this noise's shape, so every band must pass; edges show most where the noise is weak
        is_held = spectrum > _HELD
        is_coarse = radius < min(0.45, np.median(radius[is_held]))
        fine = band(is_held & ~is_coarse)
        needed = np.max([band(is_coarse)[1], fine[1] / _SLACK, band(~is_held)[1] / _SLACK**2], axis=0)
        tests = [(needed, fine, 1.0)]
    rows = []
    for level in blocks.levels:
        flats = [_flat(needed[level], fine[0][level, ::-1]) for needed, fine, _ in tests]
        best = int(np.argmax([flat.mean() * worth for flat, (*_, worth) in zip(flats, tests, strict=True)]))
        flat, (_, (energy, _, counts), worth) = flats[best], tests[best]
        if flat.any() and (variance := energy[level, ::-1][flat].mean()) > 0:
            mean, third, zeros = (
                np.average(each[level], weights=flat.sum(axis=1)) for each in (blocks.means, thirds, blocks.zeros)
            )
            samples = np.sum(flat @ counts[::-1]) / blocks.overlap
            kurtosis = blocks.kurtosis(level[flat.any(axis=1)])
            share = flat.mean() * worth
            variance *= math.exp(-_LEFT_TEXTURE * textured(flat.mean())) if is_white else 1
            rows.append((mean, variance, samples, share, np.nan if best else third, kurtosis, zeros))
    return Points(*np.reshape(rows, (-1, len(Points._fields))).T)


def cube_blocks(stack: Array, complete: Array, side: int) -> Blocks:
    """Differenced across channels, unless the scene moves between them, so that more of it passes for noise that way."""
    samples = (Blocks.of(stack, complete, side, each, most=_MOST_VALUES // 4) for each in (True, False))
    across, plain = (points_of(each, np.ones(side**2)).where_flat(LEAST_FLAT) for each in samples)
    is_moving = len(plain.means) > 0
    if is_moving and len(across.means):
        ratios = np.interp(plain.means, across.means, across.variances) / plain.variances
        is_moving = bool(np.log(ratios).mean() > _MOVING)
    return Blocks.of(stack, complete, side, not is_moving)


def textured(flat: Values) -> Array:
    """From 0, where as many blocks are flat as in pure noise, to 1, where none is."""
    return np.asarray(np.maximum(0, 1 - flat / _ALL_FLAT) ** 2)


def _flat(needed: Array, measured: Array) -> Array:
    """Marks the halves of blocks that are flat, if they need no more noise than those same ones measure."""
    flat = np.ones(needed.shape, bool)
    variance = np.quantile(measured, 0.3)
    for _ in range(_ROUNDS):
        flat = needed <= variance
        variance = measured[flat].mean() if flat.any() else 0.0
    return flat

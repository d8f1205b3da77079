"""Which law of variance against mean the points follow. Each is fitted, and pays for every number that it is free to choose."""

import functools
import itertools
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import scipy

from recon.measurement import DetectorNoise, GaussianNoise, MagnitudeNoise, Noise, PoissonNoise, TabulatedNoise
from recon.measurement.basics import Array
from recon.measurement.noise.magnitude import moments
from recon.stacks.noise.blocks import Points, textured
from recon.stacks.noise.options import MAGNITUDES, NoiseOptions

_COST = 7.0  # in chi-square, of a law's each free number
# It has none. But a texture's variance may equal its mean by chance, while whole numbers with many zeros are a strong sign.
_POISSON_NUMBERS = {False: 1.1, True: -2.0}
_DETECTOR_NUMBER = 0.8  # what each of a detector's three counts for, since the skew ties them
_CURVE_NUMBERS = 8  # what a free curve counts for
_MODEL_ERROR = 0.04  # of a variance: no real detector follows its law more closely, and it wouldn't matter
_TEXTURE_ERROR = 0.7  # of a variance: how much texture may add to it where no block is really flat
_COILS = [2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 64]
_SPIKE_ERROR = 0.03  # of a variance, for each unit of kurtosis: a block with a spike or two is judged by them
_SKEW_ERROR = 0.03  # that the scene gives flat blocks
_FLOOR_WITHIN = 0.04  # of its height
_CROSSING = 0.25  # values below 0 for each within sigma / 2 above it, if their mean is 3 sigma; more, if it is less
_MOST_UNCROSSED = 200.0  # other noise than that of magnitudes may be positive too
_EDGE_COST = 4.0  # the most for a point above the law whose blocks were only smooth, since edges can lift it any amount
_DIMMED = 20.0  # the cost of leaving out the darkest point
_STRAY_ZEROS = 0.003  # of a level's values, at the edge of a mask
_EXCESSES = {"poisson-gaussian": 1.0, "emccd": 2.0}
_UNCLIPPED = (-np.inf, np.inf)
_GRID = np.linspace(-1, 1, 11)


class Range(NamedTuple):
    """What the values alone show.

    Attributes:
        piles: Whether each end is a pile that clipping may have left.
        sample: Some of the values, in order.
    """

    low: float
    high: float
    piles: tuple[bool, bool] = (False, False)
    is_whole: bool = False
    sample: Array = np.zeros(1)

    def count(self, up_to: float) -> int:
        return int(np.searchsorted(self.sample, up_to, "right"))

    @property
    def has_zeros(self) -> bool:
        return self.low == 0 and self.count(0) > 0.01 * len(self.sample)

    @property
    def is_scarce(self) -> bool:
        """Whether they look like counts in the dark: many zeros, and more ones than twos."""
        zeros, ones, twos = np.diff([0, *map(self.count, range(3))])
        return self.is_whole and bool(zeros > ones > 1.3 * twos > 0)


class Law(NamedTuple):
    """A kind of noise, fitted. `clip` holds the values at which it is cut off."""

    kind: str
    noise: Noise
    clip: tuple[float, float] = (-np.inf, np.inf)
    cost: float = 0.0
    is_offset_known: bool = True

    def variance(self, means: Array) -> Array:
        """Of values that have these means, clipping included."""
        return _clipped(
            lambda each: np.broadcast_to(self.noise.variance(each - self.noise.background), each.shape),
            self.clip,
            means,
        )


@functools.cache
def _clipping() -> tuple[Array, Array]:
    """For a normal distribution that is clipped at one end: its mean's distance from it, and the variance left."""
    depth = np.linspace(-3, 5, 81)
    inside = scipy.special.ndtr(depth)
    distance = depth * inside + np.exp(-(depth**2) / 2) / np.sqrt(2 * np.pi)
    return distance, depth * distance + inside - distance**2


def _clipped(variance: Callable[[Array], Array], clip: tuple[float, float], means: Array) -> Array:
    """Each end takes the share that it takes of a normal distribution whose clipped mean lies as near to it."""
    whole = variance(means)
    kept = whole
    for end in filter(np.isfinite, clip):
        kept = kept * np.interp(np.abs(means - end) / np.sqrt(whole + 1e-30), *_clipping())
    return kept


def misfit(points: Points, variances: Array) -> Array:
    """Chi-square of [..., point], made robust. Texture can only raise a point, so that is forgiven more."""
    errors = np.log(points.variances / np.maximum(variances, 1e-300))
    texture = _TEXTURE_ERROR * textured(points.flat)
    allowed = (3 + points.kurtosis) / points.samples + (_MODEL_ERROR + _SPIKE_ERROR * points.kurtosis) ** 2
    squares = errors**2 / (allowed + np.where(errors > 0, texture, texture / 4) ** 2)
    return _robust(np.where((errors > 0) & np.isnan(points.thirds), np.minimum(squares, _EDGE_COST), squares))


def _skew_misfit(points: Points, thirds: Array | float, clip: tuple[float, float]) -> Array:
    """The same for third moments, where clipping hasn't changed them."""
    sigmas = np.sqrt(points.variances)
    is_clear = (points.means - 3 * sigmas > clip[0]) & (points.means + 3 * sigmas < clip[1])
    skews = points.thirds / sigmas**3
    allowed = 3 * (1 + points.kurtosis) ** 2 / points.samples + (_SKEW_ERROR / points.flat**2) ** 2 + (0.1 * skews) ** 2
    return _robust(np.where(is_clear & np.isfinite(skews), (skews - thirds / sigmas**3) ** 2 / allowed, 0))


def _robust(squares: Array) -> Array:
    return np.asarray(np.sum(4 * np.log1p(squares / 4), axis=-1))


def _least(cost: Callable[..., Array], *starts: tuple[float, float]) -> tuple[float, list[float]]:
    """The least cost and where it is, on grids that close in from each number's (centre, reach)."""
    centres, reaches = np.array(starts).reshape(-1, 2).T
    for _ in range(6):
        grid = np.array(list(itertools.product(*[_GRID] * len(starts)))) * reaches + centres
        costs = np.atleast_1d(cost(*grid.T[..., None]))
        centres = grid[costs.argmin()]
        reaches = reaches / 3
    return float(costs.min()), centres.tolist()


def best_law(points: Points, values: Range, options: NoiseOptions, kinds: Collection[str]) -> Law:
    """The law of one of these kinds that explains the points most cheaply."""
    top = values.high if values.piles[1] else np.inf
    top = top if options.saturation is None else options.saturation
    clips = [(-np.inf, top), *[(values.low, top)] * values.piles[0]]
    laws = []
    if "poisson" in kinds and values.is_whole:
        laws.append(
            _scored(points, Law("poisson", PoissonNoise(), clips[0]), _POISSON_NUMBERS[values.has_zeros], points.means)
        )
    if "gaussian" in kinds:
        laws += [_gaussian(points, clip, options) for clip in clips]
    if {"poisson-gaussian", "emccd"} & set(kinds):
        laws += [_detector(points, clip, options) for clip in clips]
        if uncrossed(laws[-1], values) and options.offset is options.read_noise is None:  # then it has no noise at 0
            law = _detector(points, clips[0], options.model_copy(update={"offset": 0.0, "read_noise": 0.0}))
            laws.append(law._replace(cost=law.cost + 2 * _DETECTOR_NUMBER * _COST, is_offset_known=False))
    counts = [options.coils] if options.coils else [1] * ("rician" in kinds) + _COILS * ("chi" in kinds)
    laws += [_magnitude(points, values, coils, options) for coils in counts if set(MAGNITUDES) & set(kinds)]
    if "rician" in kinds and len(points.means) > 3:  # a scanner may dim the air
        law = _magnitude(Points(*(column[1:] for column in points)), values, 1, options)
        laws.append(law._replace(cost=law.cost + _DIMMED))
    if "curve" in kinds:
        laws.append(_curve(points, values))
    return min((law._replace(cost=law.cost + uncrossed(law, values)) for law in laws), key=lambda law: law.cost)


def uncrossed(law: Law, values: Range) -> float:
    """The cost of values that come near 0 but never reach it, where the law's noise would take some across."""
    if values.low < 0 or law.kind in MAGNITUDES:
        return 0.0
    # Read noise above an offset may as well be shot noise above a lower one, so the line is followed down to 0.
    variance = law._replace(clip=_UNCLIPPED).variance(np.zeros(1))[0] - law.noise.quantum * np.maximum(
        law.noise.background, 0
    )
    sigma = max(0.0, float(variance)) ** 0.5
    zeros = values.count(0)
    return float(np.clip(2 * (_CROSSING * (values.count(sigma / 2) - zeros) - zeros), 0, _MOST_UNCROSSED))


def _scored(points: Points, law: Law, numbers: float, thirds: Array | float) -> Law:
    skew = _skew_misfit(points, thirds, law.clip)
    return law._replace(cost=float(misfit(points, law.variance(points.means)) + skew) + _COST * numbers)


def _gaussian(points: Points, clip: tuple[float, float], options: NoiseOptions) -> Law:
    def cost(level: Array) -> Array:
        return misfit(points, _clipped(lambda means: np.exp(level) + 0 * means, clip, points.means))

    sigma = (
        float(np.exp(_least(cost, (np.log(points.typical), 3))[1][0] / 2)) if options.sigma is None else options.sigma
    )
    return _scored(points, Law("gaussian", GaussianNoise(sigma), clip), options.sigma is None, 0.0)


def _magnitude(points: Points, values: Range, coils: int, options: NoiseOptions) -> Law:
    """Its means stop on a floor, which the result loses. So it must beat photon noise, and a tie must not do."""
    _, means, variances, thirds = moments(coils)

    def cost(level: Array) -> Array:
        scaled = points.means / np.exp(level / 2)
        below = np.maximum(0, means[0] - 0.1 - scaled) / 0.03  # a block's own mean scatters about the floor
        expected = np.exp(level) * np.interp(scaled, means, variances)
        skew = _skew_misfit(points, np.exp(1.5 * level) * np.interp(scaled, means, thirds), _UNCLIPPED)
        return misfit(points, expected) + skew + np.sum(below**2, axis=-1)

    least, (level,) = _least(
        cost, (np.log(points.typical) + 0.3, 1.5) if options.sigma is None else (2 * np.log(options.sigma), 0)
    )
    sigma = float(np.exp(level / 2))
    is_floor = points.means < (1 + _FLOOR_WITHIN) * sigma * means[0]
    if options.sigma is None and is_floor.any():  # its height fixes sigma far more closely than variances do
        sigma = float(np.average(points.means, weights=is_floor * points.samples) / means[0])
    # Only rounding gives a magnitude of 0. Many more than that were clipped.
    rounded = -np.expm1(-1 / (2 * sigma**2)) * values.is_whole
    least += float(np.sum(points.samples * np.maximum(0, points.zeros - rounded - _STRAY_ZEROS)))
    numbers = (options.sigma is None) + (1.7 if coils == 1 else 2.2) * (len(options.candidates) > 2)
    return Law("rician" if coils == 1 else "chi", MagnitudeNoise(sigma, coils), cost=least + _COST * numbers)


def _detector(points: Points, clip: tuple[float, float], options: NoiseOptions) -> Law:
    """A line through the points, given by its slope and its height at the darkest."""
    darkest = float(points.means.min())
    rises = points.means - darkest
    excesses = [excess for kind, excess in _EXCESSES.items() if kind in options.candidates]
    read = None if options.read_noise is None else options.read_noise**2

    def line(slope: Array, height: Array) -> tuple[Array, Array]:
        if options.offset is None:
            return np.exp(slope), np.exp(height) + (read or 0)
        return np.exp(slope), np.exp(slope) * max(0, darkest - options.offset) + (
            np.exp(height) if read is None else read
        )

    def cost(*numbers: Array) -> Array:
        slope, height = line(*numbers)
        shot = (
            slope * rises + height * np.linspace(0, 1, 6)[:, None, None]
        )  # whatever share of the height is shot noise
        skew = np.min([_skew_misfit(points, k * slope * shot, clip) for k in (1, 1.5)], axis=(0, 1))
        return misfit(points, _clipped(lambda _: height + slope * rises, clip, points.means)) + skew

    usual = np.log(points.typical / (np.ptp(points.means) + points.typical**0.5))
    slopes = (np.log(options.gain * excesses[0]), 0) if options.gain else (usual + 1, 5)
    _, found = _least(cost, slopes, (np.log(points.variances[0]) - 1, 3 + 3 * (options.offset is not None)))
    slope, height = (float(each) for each in line(*np.array(found)))
    # A line can't tell read noise from an offset, nor an EMCCD from a higher gain. But only shot noise is skewed:
    # third moment = k slope (variance - read variance), where k is 1 for plain counts and 1.5 for an EMCCD.
    if read is None and options.offset is not None:
        read = max(0.0, height - slope * max(0, darkest - options.offset))
    reads = height * np.linspace(0, 1, 201) if read is None else np.array([read])
    laws = []
    for excess in excesses[: 1 if options.gain else None]:
        thirds = slope * (2 * excess - 1) / excess * (height + slope * rises - reads[:, None])
        costs = _skew_misfit(points, thirds, clip)
        best = int(costs.argmin())
        is_known = np.ptp(reads[costs < costs[best] + 1]) < height / 2
        offset = darkest - (height - reads[best]) / slope if options.offset is None else options.offset
        noise = DetectorNoise(slope / excess, float(offset), float(reads[best]) ** 0.5, excess)
        law = Law("emccd" if excess > 1 else "poisson-gaussian", noise, clip, 0.0, bool(is_known))
        numbers = _DETECTOR_NUMBER * [options.gain, options.offset, options.read_noise].count(None) + (excess > 1)
        laws.append(_scored(points, law, numbers, thirds[best]))
    return min(laws, key=lambda law: law.cost)


def _curve(points: Points, values: Range) -> Law:
    """Each point's variance is averaged with its neighbours', by how sure each is. A rise goes on past the last point."""
    order = np.arange(len(points.means))
    weights = np.exp(-(np.subtract.outer(order, order) ** 2) / 2) * points.flat**4 / (3 / points.samples + 0.1**2)
    variances = np.exp(weights @ np.log(points.variances) / weights.sum(axis=1))
    middle = len(order) // 2
    slope = max(0.0, (variances[-1] - variances[middle]) / (points.means[-1] - points.means[middle] or np.inf))
    last = max(values.high, points.means[-1])
    table = np.append(points.means, last), np.append(variances, variances[-1] + slope * (last - points.means[-1]))
    return _scored(points, Law("curve", TabulatedNoise(*table)), _CURVE_NUMBERS, 0.0)

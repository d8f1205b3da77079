"""From a stack to its noise model: is the noise correlated, and how does it follow the signal?"""

import math
from collections.abc import Sequence

import numpy as np

from recon.measurement import DetectorNoise, GaussianNoise, MagnitudeNoise, PoissonNoise
from recon.measurement.basics import Array, InputError
from recon.stacks.noise.blocks import (
    LEAST_FLAT,
    SIDE,
    Blocks,
    Floor,
    Points,
    cube_blocks,
    floor_of,
    frequencies,
    points_of,
)
from recon.stacks.noise.laws import Law, Range, best_law, uncrossed
from recon.stacks.noise.levels import estimate_sigmas
from recon.stacks.noise.model import FEW_CHANNELS, NoiseModel
from recon.stacks.noise.options import MAGNITUDES, NoiseOptions

_LEAST_FALL = 0.2  # of the spectrum's logarithm over its last third; less costs nothing to ignore
_FALL_PER_RISE = 6.0  # the most that texture gives, over that of the logarithm of `Floor.rise`
_PILE = 2.0  # times as many values at an end as beside it
_MOST_SAMPLES = 2**18


def find_noise(stack: Array, complete: Array, options: NoiseOptions, stated: Array | None) -> NoiseModel:
    """For [channel, frame, y, x], from the pixels marked `complete`. `stated` holds each channel's sigma, if given."""
    values = _range_of(stack, complete, options)
    side = SIDE if min(stack.shape[2:]) >= SIDE else SIDE // 2
    is_cube = len(stack) > FEW_CHANNELS
    if np.iscomplexobj(stack):
        options = options.model_copy(update={"noise": "gaussian"})
    scales = np.ones(len(stack)) if stated is None else stated
    groups = (
        [cube_blocks(stack.real, complete, side)]
        if is_cube
        else [Blocks.of(each.real[None], complete, side) for each in stack]
    )
    floors = [floor_of(each) for each in groups]
    looks_correlated = 2 * sum(map(_is_correlated, groups, floors, strict=True)) >= len(floors)
    is_correlated = stated is None and looks_correlated if options.correlated is None else options.correlated
    is_correlated = is_correlated and None not in floors
    spectra = [floor.spectrum if floor and is_correlated else np.ones(side**2) for floor in floors]
    points = [
        points_of(blocks, spectrum).where_flat(LEAST_FLAT) for blocks, spectrum in zip(groups, spectra, strict=True)
    ]
    sigmas = [float(np.median(scales))] if is_cube else scales.tolist()
    laws = _laws(points, values, options, [None] * len(points) if stated is None else sigmas)
    levels = stated
    if is_cube and stated is None and laws[0].kind != "poisson":
        levels = estimate_sigmas(stack, complete)
        relative = _relative(groups[0], spectra[0], levels)
        if not groups[0].is_differenced and len(relative.means):  # what moves has passed for noise in the eigenvalues
            levels *= min(1.0, relative.typical**0.5)
        sigma = float(np.median(levels))
        if "gaussian" in options.candidates and _is_even(relative, sigma, laws[0], values):
            laws = [Law("gaussian", GaussianNoise(sigma))]
    model = NoiseModel(laws, points, (values.low, values.high), is_correlated, looks_correlated=looks_correlated)
    if model.is_plain:
        levels = estimate_sigmas(stack, complete) if levels is None else levels
    elif stated is None:
        levels = None
    return model if levels is None else model.with_sigmas(levels)


def white_noise(stack: Array, complete: Array, stated: Array | None) -> NoiseModel:
    """For a stack whose noise is known to be white and Gaussian."""
    model = NoiseModel([Law("gaussian", GaussianNoise())], [], (-np.inf, np.inf))
    return model.with_sigmas(estimate_sigmas(stack, complete) if stated is None else stated)


def _is_correlated(blocks: Blocks, floor: Floor | None) -> bool:
    """White noise leaves the spectrum's last third level. A fall there is the noise's, unless the flat blocks differ as textures do."""
    if floor is None or blocks.is_sparse:
        return False
    radius = np.hypot(*frequencies(math.isqrt(len(floor.spectrum))))
    upper, top = floor.spectrum[(radius >= 0.55) & (radius < 0.8)], floor.spectrum[radius >= 0.85]
    chance = 4 * math.sqrt(2 / floor.blocks * (1 / len(upper) + 1 / len(top)))
    return math.log(upper.mean() / top.mean()) > max(_LEAST_FALL, chance) + _FALL_PER_RISE * math.log(floor.rise)


def _relative(blocks: Blocks, spectrum: Array, sigmas: Array) -> Points:
    """A cube's points, in units of each channel's own variance."""
    variances = sigmas**2 + 1e-12 * np.max(sigmas**2) + 1e-100
    if blocks.is_differenced:
        variances = np.convolve(variances, np.array([1, 4, 1]) / 6, "same")
    return points_of(blocks, spectrum, variances[blocks.channels]).where_flat(LEAST_FLAT)


def _is_even(relative: Points, sigma: float, law: Law, values: Range) -> bool:
    """Whether a level for each channel is all there is to it. Such levels can pass for noise that follows the signal."""
    if law.kind == "gaussian":
        return law.clip == (-np.inf, np.inf)
    if not len(relative.means):
        return True
    even = best_law(relative, Range(-np.inf, np.inf), NoiseOptions(), ["gaussian"]).cost
    return even + uncrossed(Law("gaussian", GaussianNoise(sigma)), values) + 7 < law.cost


def _laws(points: list[Points], values: Range, options: NoiseOptions, sigmas: Sequence[float | None]) -> list[Law]:
    """Each channel has its own, but all are magnitudes or none is."""
    sets = [[kind for kind in options.candidates if (kind in MAGNITUDES) == side] for side in (False, True)]
    if sets[0] and (values.low < 0 or not all(len(each.means) for each in points)):
        del sets[1]
    tried = [
        [_law(each, values, options, kinds, sigma) for each, sigma in zip(points, sigmas, strict=True)]
        for kinds in sets
        if kinds
    ]
    return min(tried, key=lambda laws: sum(law.cost for law in laws))


def _law(points: Points, values: Range, options: NoiseOptions, kinds: list[str], sigma: float | None) -> Law:
    """Without flat blocks there is no evidence, and the noise is what was stated, or else counts or Gaussian."""
    if len(points.means) and sigma != 0:
        return best_law(points, values, options.model_copy(update={"sigma": sigma}), kinds)
    if kinds == ["poisson"] or ("poisson" in kinds and values.is_scarce):
        return Law("poisson", PoissonNoise())
    if "gaussian" in kinds or sigma == 0:
        return Law("gaussian", GaussianNoise(sigma))
    if sigma:
        return Law(kinds[0], MagnitudeNoise(sigma, options.coils or 1))
    if options.gain:
        excess = 1.0 + (kinds == ["emccd"])
        return Law(kinds[0], DetectorNoise(options.gain, options.offset or 0.0, options.read_noise or 0.0, excess))
    raise InputError(
        f"too little of the stack is flat to measure {kinds[0]} noise; state its gain or sigma, or leave out --noise"
    )


def _range_of(stack: Array, complete: Array, options: NoiseOptions) -> Range:
    """Also refuses values that the stated noise can't have made."""
    kinds = set(options.candidates)
    if np.iscomplexobj(stack):
        if "gaussian" not in kinds:
            raise InputError(
                f"the values are complex, so their noise is gaussian; {options.candidates[0]} noise is that of real ones"
            )
        return Range(-np.inf, np.inf)
    low, high, is_whole = np.inf, -np.inf, True
    for plane in stack:
        values = plane if complete.all() else plane[complete]
        low, high = min(low, float(values.min())), max(high, float(values.max()))
        is_whole = is_whole and bool((values == np.rint(values)).all())
    if options.saturation is not None and high > options.saturation and options.dark is None and options.flat is None:
        raise InputError(f"the values reach {high:g}, so they don't saturate at {options.saturation:g}")
    if kinds <= {"poisson", *MAGNITUDES} and low < 0:
        raise InputError(
            f"the values are negative, down to {low:g}, so their noise isn't {min(kinds)}; leave out --noise"
        )
    if kinds == {"poisson"} and not is_whole:
        raise InputError(
            "the values aren't whole numbers, so they aren't Poisson counts; for scaled counts, use poisson-gaussian"
        )
    flat = stack.reshape(-1)
    sample = np.sort(flat[:: max(1, flat.size // _MOST_SAMPLES) | 1])
    ordered = np.unique(sample, return_counts=True)[1]
    piles = [len(counts) > 8 and counts[0] > 4 + _PILE * counts[1:5].max() for counts in (ordered, ordered[::-1])]
    return Range(low, high, (bool(piles[0]), bool(piles[1])), is_whole and low >= 0, sample)

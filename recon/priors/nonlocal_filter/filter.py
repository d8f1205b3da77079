"""The non-local prior: one pass of denoising over a stack, [channel, frame, y, x].

Similar patches are grouped, by one match for all channels. Each group is shrunk towards low rank, and that result
pilots a Wiener filter in a fixed transform. The two err differently, so their blend beats both. The same is done
on halved copies of the stack, which see smooth structure that a patch is too small for.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from recon.measurement.basics import in_bands, in_threads
from recon.priors.nonlocal_filter.group_filters import WIENER_MEMBERS, low_rank, wiener
from recon.priors.nonlocal_filter.groups import local_bases
from recon.priors.nonlocal_filter.matching import PATCH, REACH, Corners, Floats, match
from recon.priors.nonlocal_filter.pyramid import add_doubled, halved
from recon.priors.transforms import patch_corners

_Run = tuple[slice, Corners]
_TILE = (64, 128)  # references in one thread's job: small enough for the cache, large beside the search's margin
_SMALLEST = (2 * PATCH, 2 * REACH + PATCH)  # holds the largest group, and one row of the search
_SMALLEST_TO_HALVE = 32
_SHIFT_RATIOS = (0.7548776662, 0.5698402910)  # the plastic number's inverse powers spread the grid's shifts evenly
_SIZE_POWER = 0.4  # larger groups average more, and so bear a lower cut-off


@dataclass(frozen=True)
class NonLocal:
    """The prior, with its settings.

    Attributes:
        members: Patches in a group, a multiple of 16; with several sizes, each is filtered. Time grows with the square.
        step: Pixels between reference patches, at most 8. Time falls with its square.
        rank_strength: The cut-off for squared singular values, as a share of the largest that noise gives in 32 patches.
        plain: A group that varies by less than this share of that noise is only averaged, which is far quicker.
        wiener_strength: The Wiener filter's noise variance, as a multiple of the true one.
        wiener_share: Of the result; 0 skips that filter.
        drafts: Until the first of these iterations its groups are the smallest, and until the second it skips that filter.
        halvings: Coarser scales that are filtered too.
        coarse_share: How far a coarser scale's result replaces the finer one's low frequencies.
        coarse_strength: Multiplies the noise variance at each coarser scale.
        frames_around: Frames searched before and after a patch's own.
        local_floor: A group's principal components across channels are dropped below this share of the noise variance.
        matched_channels: The leading ones, in which patches are compared.
        matched_noise: How much of the noise the comparison sees. Clean patches match overlapping ones, which share their noise.
        matched_stride: With 2, patches are compared on a checkerboard of their pixels, in half the time.
        matched_stack: Another stack to compare patches in, in place of these channels.
    """

    members: tuple[int, ...]
    step: int
    rank_strength: float = 1.0
    plain: float = 0.0
    wiener_strength: float = 1.0
    wiener_share: float = 0.0
    drafts: tuple[int, int] = (0, 0)
    halvings: int = 2
    coarse_share: float = 0.66
    coarse_strength: float = 0.88
    frames_around: int = 4
    local_floor: float = 0.25
    matched_channels: int = 1
    matched_noise: float = 1.0
    matched_stride: int = 1
    matched_stack: Floats | None = None

    def __call__(self, noisy: Floats, variance: Floats, guide: Floats, iteration: int) -> Floats:
        return _denoise(noisy, variance, self.matched(noisy, guide), self._at(iteration), iteration)

    def _at(self, iteration: int) -> NonLocal:
        """A loop's late iterations mend what cheaper early ones have lost."""
        members = (16,) if iteration < self.drafts[0] else self.members
        return replace(self, members=members, wiener_share=self.wiener_share * (iteration >= self.drafts[1]))

    def matched(self, noisy: Floats, guide: Floats) -> Floats:
        """The stack in which patches are compared."""
        if self.matched_stack is not None:
            return self.matched_stack
        leading = slice(self.matched_channels)
        if self.matched_noise == 1:
            return noisy if len(noisy) == 1 else noisy[leading]
        return noisy[leading] + (self.matched_noise - 1) * (noisy[leading] - guide[leading])


@dataclass(frozen=True)
class _Scale:
    noisy: Floats
    guide: Floats
    variance: Floats

    def each(self, change: Callable[[Floats], Floats]) -> _Scale:
        noisy = change(self.noisy)
        return _Scale(noisy, noisy if self.guide is self.noisy else change(self.guide), change(self.variance))


def _denoise(noisy: Floats, variance: Floats, guide: Floats, settings: NonLocal, iteration: int) -> Floats:
    """Each iteration lays the reference patches differently, so that repeated passes leave no grid."""
    scales = [_Scale(noisy, guide, variance[None])]
    leads: list[tuple[int, int]] = []
    while len(leads) < settings.halvings and min(scales[-1].noisy.shape[2:]) >= _SMALLEST_TO_HALVE:
        leads.append((iteration >> len(leads) & 1, iteration >> len(leads) + 1 & 1))
        half = scales[-1].each(partial(halved, lead=leads[-1]))
        scales.append(replace(half, variance=half.variance * (settings.coarse_strength / 4)))
    padded = [scale.each(_at_least_smallest) for scale in scales]
    pairs = zip(_filter_scales(padded, settings, iteration), scales, strict=True)
    results = [np.ascontiguousarray(each[..., : scale.noisy.shape[2], : scale.noisy.shape[3]]) for each, scale in pairs]
    for level in reversed(range(len(leads))):
        missed = results[level + 1] - halved(results[level], leads[level])
        add_doubled(missed * np.float32(settings.coarse_share), leads[level], results[level])
    return results[0]


def _at_least_smallest(stack: Floats) -> Floats:
    lacking = [max(0, least - side) for least, side in zip(_SMALLEST, stack.shape[2:], strict=True)]
    return np.pad(stack, [(0, 0), (0, 0), (0, lacking[0]), (0, lacking[1])], "symmetric") if any(lacking) else stack


@lru_cache(maxsize=256)
def _runs(side: int, step: int, shift: int, tile: int) -> list[_Run]:
    """Along one axis, each tile's span with its margin, and its references within that span."""
    corners = patch_corners(side, PATCH, step, shift)
    runs = []
    for part in np.array_split(corners, max(1, round(side / tile))):
        start = max(0, int(part[0]) - REACH)
        runs.append((slice(start, min(side, int(part[-1]) + REACH + PATCH)), part - start))
    return runs


def _filter_scales(scales: list[_Scale], settings: NonLocal, iteration: int) -> list[Floats]:
    """Filter independent stacks, their tiles shared among the threads."""
    shifts = [int(settings.step * (iteration * ratio % 1)) for ratio in _SHIFT_RATIOS]
    jobs: list[tuple[int, _Run, _Run]] = []
    for index, scale in enumerate(scales):
        runs = map(_runs, scale.noisy.shape[2:], [settings.step] * 2, shifts, _TILE, strict=True)
        jobs += [(index, rows, columns) for rows, columns in itertools.product(*runs)]
    sums = [np.zeros(scale.noisy.shape, np.float32) for scale in scales]
    weights = [np.zeros(total.shape[1:], np.float32) for total in sums]
    work = partial(_filter_tile, scales, settings)
    for (index, (rows, _), (columns, _)), (tile_sums, tile_weights) in zip(jobs, in_threads(work, jobs), strict=True):
        sums[index][..., rows, columns] += tile_sums
        weights[index][..., rows, columns] += tile_weights
    return [in_bands(np.divide, total, weight) for total, weight in zip(sums, weights, strict=True)]


def _filter_tile(scales: list[_Scale], settings: NonLocal, job: tuple[int, _Run, _Run]) -> tuple[Floats, Floats]:
    """One tile's weighted sums of patches, and their weights."""
    index, (rows, ys), (columns, xs) = job
    tile = scales[index].each(lambda stack: np.ascontiguousarray(stack[..., rows, columns]))
    _, frames, height, width = tile.noisy.shape
    centres = tile.variance.ravel()[(width + 1) * (PATCH // 2) :]
    references = ((np.arange(frames, dtype=np.int32)[:, None, None] * height + ys[:, None]) * width + xs).ravel()
    groups = np.empty((len(references), max(settings.members)), np.int32)
    match(tile.guide, references, groups, settings.frames_around, settings.matched_stride)
    channels = len(tile.noisy)
    bases = np.ones((len(groups), channels, channels), np.float32)
    ranks = np.ones(len(groups), np.int32)
    if channels > 1:
        local_bases(tile.noisy, groups, settings.local_floor * centres, bases, ranks)
    sums, weights = np.zeros_like(tile.noisy), np.zeros_like(tile.noisy[0])
    for members in settings.members:
        variance = settings.rank_strength * (32 / members) ** _SIZE_POWER * centres
        low_rank(
            tile.noisy,
            (np.ascontiguousarray(groups[:, :members]), bases, ranks),
            variance,
            settings.plain,
            (sums, weights),
        )
    if settings.wiener_share:
        pilot = np.divide(sums, weights, out=tile.noisy.copy(), where=weights > 0)
        share = settings.wiener_share / (1 - settings.wiener_share) * sum(settings.members) / WIENER_MEMBERS
        wiener(tile.noisy, pilot, (groups, bases, ranks), settings.wiener_strength * centres, share, (sums, weights))
    return sums, weights

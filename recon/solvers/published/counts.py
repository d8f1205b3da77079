"""A frame as the Poisson paper sees it: counts ~ Poisson(Phi x), with Phi at most 1 and x in photons."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from recon.measurement import BlockOperator, Frame, InputError, Operator
from recon.measurement.basics import Array, smoothed, stream
from recon.measurement.compiled import kernel
from recon.measurement.compiled.logarithm import SERIES_REACH, log, log_of_ratio
from recon.measurement.operators import Shape
from recon.solvers.published.block_edges import without_seams

_LEAST_RATE = 1e-6  # of the mean count, added to every rate so that the logarithm is finite
_HELD_SHARE = 1 / 8  # more tell faint gains from chance, and are lost to the fit
_MOST_HELD = 120_000
_TRIAL_BLOCKS = 6000  # on which penalties are tried
_START_COUNTS = 300  # on which a local level rests. From a noisy start, a penalty would dim the image, not flatten it
_TOO_DARK = 0.05  # of the counts; an image that explains less has been crushed by its penalty


@dataclass(frozen=True, eq=False)
class Counts:
    """Unknowns and counts are rows: one for each block, its channels side by side, or one for the whole image.

    Attributes:
        counts: In the operator's `reading_shape`, as are `used` and `held`, which are 1 for those to fit and to test on.
        photons: In one measurement, from a pixel whose value is 1.
    """

    operator: Operator
    counts: Array
    used: Array
    background: float
    photons: float
    pixel_gain: Array | None
    by_block: bool
    held: Array | float = 0.0

    @classmethod
    def of(cls, frame: Frame, by_block: bool) -> Counts:
        """A sensor's codes become the electrons summed over each measurement's pixels."""
        operator, noise = frame.setup.operator, frame.setup.noise
        photons = noise.photons(frame.readings, operator.peak)
        used = frame.used & (noise.bounds(frame.readings) <= 0)
        counts = np.where(used, photons.counts, 0).astype(np.float32)
        background = photons.background + _LEAST_RATE * (float(counts.mean()) or 1.0)
        gain = np.broadcast_to(np.asarray(noise.pixel_gain, np.float32), operator.shape)
        operator = operator.scaled(1 / operator.peak)
        pixel_gain = None if (gain == 1).all() else gain
        return cls(operator, counts, used.astype(np.float32), background, photons.per_unit, pixel_gain, by_block)

    @property
    def blocks(self) -> BlockOperator:
        return cast(BlockOperator, self.operator)

    def holding_out(self) -> Counts:
        """The same counts, a few of them kept back from the fit."""
        share = min(_HELD_SHARE, _MOST_HELD / self.counts.size)
        held = self.used * (stream(0, "held out").random(self.counts.shape, np.float32) < share)
        return replace(self, used=self.used - held, held=held)

    def central_band(self) -> Counts:
        """Whole rows of blocks from the middle of the image, as a smaller problem of the same kind."""
        if not isinstance(operator := self.operator, BlockOperator):
            return self
        rows, columns = operator.grid.counts
        kept = math.ceil(_TRIAL_BLOCKS / columns)
        if 2 * kept > rows:
            return self
        first = (rows - kept) // 2
        run = slice(first * columns, (first + kept) * columns)
        top = first * operator.stride[0]
        band = slice(top, top + (kept - 1) * operator.stride[0] + operator.block[0])
        channels, _, width = operator.shape
        patterns = np.stack([operator.levels(channel, run) for channel in range(channels)])
        operator = replace(operator, shape=Shape((channels, band.stop - top, width)), patterns=patterns)
        counts, used = (np.ascontiguousarray(each[:, run]) for each in (self.counts, self.used))
        pixel_gain = None if self.pixel_gain is None else self.pixel_gain[:, band]
        return replace(self, operator=operator, counts=counts, used=used, pixel_gain=pixel_gain)

    def project(self, rows: Array) -> Array:
        """Phi x, without the background."""
        rows = rows if self._seen is None else rows * self._seen
        if self.by_block:
            return self.blocks.project(self._by_channel(rows))
        return np.asarray(self.operator.forward(rows.reshape(self.operator.shape)), np.float32)

    def backproject(self, values: Array) -> Array:
        """The adjoint of `project`."""
        rows = self._as_rows(self.blocks.backproject(values) if self.by_block else self.operator.adjoint(values))
        return np.asarray(rows if self._seen is None else rows * self._seen, np.float32)

    def deviance(self, signal: Array) -> tuple[Array, Array]:
        """Each row's negative log-likelihood, less its least possible value; and that by each rate, 1 - counts / rate."""
        terms, slopes = np.empty_like(signal), np.empty_like(signal)
        arrays = signal, self.counts, self.used, terms, slopes
        _poisson_terms(*(array.reshape(-1) for array in arrays), np.float32(self.background))
        return self.row_sums(terms), slopes

    def row_sums(self, values: Array) -> Array:
        """Sum a value per reading over each row's readings."""
        if not self.by_block:
            return np.array([values.sum(dtype=float)])
        return (values @ np.ones(values.shape[2], np.float32)).sum(axis=0, dtype=float)

    def flat_rows(self) -> Array:
        """Each row at the one level per channel that explains its counts: by block, the patch means."""
        channels = self.operator.shape[0]
        rows = self.blocks.grid.size if self.by_block else 1
        size = self.blocks.grid.pixels if self.by_block else math.prod(self.operator.shape[1:])
        response = self.project(np.ones((rows, channels * size), np.float32))
        light = (self.used * (self.counts - self.background)).reshape(channels, rows, -1).sum(axis=2)
        seen = (self.used * response).reshape(channels, rows, -1).sum(axis=2)
        overall = light.sum() / (seen.sum() or 1)
        levels = np.maximum(np.divide(light, seen, out=np.full_like(light, overall), where=seen > 0), 0)
        return np.repeat(levels.T, size, axis=1)

    def first_rows(self) -> Array:
        """Where a solver starts. A whole image, too, starts at its local levels, since those settle slowest."""
        rows = self.flat_rows()
        if self.by_block:
            return rows
        response = self.used * self.project(np.ones_like(rows))
        per_pixel = float(self.counts.sum(dtype=float)) / rows.size
        window = min(round(math.sqrt(_START_COUNTS / (per_pixel + 1e-9))), max(self.operator.shape)) | 1
        pooled = (self.operator.footprint(each) for each in (self.used * (self.counts - self.background), response))
        light, seen = (smoothed(smoothed(each, window), window).reshape(1, -1) for each in pooled)
        return np.maximum(np.divide(light, seen, out=rows, where=seen > 1e-3 * seen.max()), 0)

    def image(self, rows: Array) -> Array:
        """[channel, y, x] in photons. Overlapping patches are averaged; disjoint ones lose their seams."""
        if not self.by_block:
            return rows.reshape(self.operator.shape)
        grid = self.blocks.grid
        image = grid.average(self._by_channel(rows))
        return np.maximum(without_seams(image, grid.block), 0) if grid.cover == 1 else image

    def held_out_error(self, rows: Array) -> float:
        """The squared error with which the finished image predicts the counts that were kept back.

        Patterns that are never negative magnify an error in a block's mean a hundredfold. So that the score follows
        the image's own squared error, that part is taken out, and added back at the weight that detail has.
        """
        predicted = self._predicted(self.image(rows))
        mean_error = 0.0
        if "block" in self.operator.reading_axes:
            response, seen, energy = self._block_means
            misfit = self.used * (self.counts - self.background - predicted)
            shortfall = misfit @ np.ones(misfit.shape[2], np.float32) / seen
            predicted += shortfall[..., None] * response
            mean_error = float(np.sum(energy * shortfall**2, dtype=float))
        return float(np.sum(self.held * (self.counts - self.background - predicted) ** 2, dtype=float)) + mean_error

    @cached_property
    def _block_means(self) -> tuple[Array, Array, Array]:
        """Each reading's response to a flat image; by block, its sum over those fitted, and the energy of those held out."""
        response = self._predicted(np.ones(self.operator.shape, np.float32))
        seen = np.maximum(np.sum(self.used * response, axis=2), 1e-6)
        return response, seen, np.sum(self.held * self.operator.row_energy(), axis=2)

    def in_scene_units(self, rows: Array, penalty: float) -> Array:
        """The finished image, unless the penalty has left next to nothing of it.

        A penalty on a whole image dims it, so that gets back the light that was counted.
        """
        image = self.image(rows)
        light = float(np.sum(self.used * (self.counts - self.background), dtype=float))
        clearly_lit = light > 5 * math.sqrt(float(np.sum(self.counts, dtype=float)))
        explained = float(np.sum(self.used * self._predicted(image), dtype=float))
        if clearly_lit and explained < _TOO_DARK * light:
            raise InputError(f"a penalty of {penalty:g} leaves the image black; lower it, or leave it to the counts")
        factor = 1.0 if self.by_block or min(light, explained) <= 0 else light / explained
        return image * (factor / self.photons)

    def _predicted(self, image: Array) -> Array:
        image = image if self.pixel_gain is None else image * self.pixel_gain
        return np.ascontiguousarray(self.operator.forward(image), np.float32)

    @cached_property
    def _seen(self) -> Array | None:
        """Each unknown's gain, if any isn't 1: 0 where a block overhangs the image."""
        gain = np.ones(self.operator.shape, np.float32) if self.pixel_gain is None else self.pixel_gain
        rows = self._as_rows(self.blocks.grid.cut(gain) if self.by_block else gain)
        return None if (rows == 1).all() else rows

    def _by_channel(self, rows: Array) -> Array:
        return rows.reshape(len(rows), self.operator.shape[0], -1).swapaxes(0, 1)

    def _as_rows(self, values: Array) -> Array:
        return values.swapaxes(0, 1).reshape(values.shape[1], -1) if self.by_block else values.reshape(1, -1)


def best_penalty(penalties: Iterable[float], held_out_error: Callable[[float], float]) -> float:
    """Try penalties in order, until two in a row predict the held-out counts worse than an earlier one."""
    scores: dict[float, float] = {}
    for penalty in penalties:
        scores[penalty] = held_out_error(penalty)
        if len(scores) > 2 and min(list(scores.values())[-2:]) > min(scores.values()):
            break
    return min(scores, key=scores.__getitem__)


@kernel
def _poisson_terms(signal: Array, counts: Array, used: Array, terms: Array, slopes: Array, background: float) -> None:
    for at in range(len(signal)):
        count = counts[at]
        rate = max(signal[at], np.float32(0)) + background
        excess = count - rate
        r = excess / (count + rate)  # near 0, this keeps the digits that count / rate would lose
        logarithm = log_of_ratio(r) if abs(r) < np.float32(SERIES_REACH) else log(max(count / rate, np.float32(1e-30)))
        terms[at] = used[at] * (count * logarithm - excess)
        slopes[at] = -used[at] * excess / rate

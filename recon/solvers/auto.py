"""The default solver: ADMM between the readings' likelihood and the non-local prior.

The prior's noise level starts above the image's own contrast and falls geometrically, so structure comes in from
strong to faint. Both ends of that schedule are measured from the readings.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recon.diagnosis.findings import Findings
from recon.diagnosis.screening import screen
from recon.measurement import BlockOperator, Frame, Measurement
from recon.measurement.operators import Array
from recon.measurement.transforms import is_coarse_first
from recon.priors.channels import ChannelBasis
from recon.priors.demosaic import demosaiced
from recon.priors.nonlocal_filter import denoise
from recon.priors.proximal import flat_non_negative
from recon.solvers.blind import NoiseWatch, held_out
from recon.solvers.components import Components
from recon.solvers.data_step import DataStep
from recon.solvers.efforts import EFFORTS, Effort
from recon.solvers.estimate import Estimate, Tick, as_image
from recon.solvers.likelihood import Likelihood
from recon.solvers.options import Options
from recon.solvers.schedule import WINDOW, Schedule
from recon.solvers.tracking import Tracker

_MOST_RUN_VALUES = 2**22  # of the frames that are solved together, which bounds memory
_SMALL_PIXELS = 96**2
_FLAT_SHARE, _FLAT_WEIGHT = 0.45, 0.3  # more of either helps in bright light, and blurs in dim light
_DEMOSAIC_UNTIL = 0.5  # of the turns; until then, colours that the filters block come from interpolation alone


class _Track:
    """One frame's side of the iteration: its readings, its image, and its schedule."""

    def __init__(self, data: Likelihood, effort: Effort, watch: bool = False) -> None:
        self.data, self.effort = data, effort
        self.step = DataStep(data, effort.gradient_steps)
        self.image = data.level(data.target - data.offset, WINDOW)
        self.watch = NoiseWatch(data) if watch else None
        if self.watch:
            self.image = self.watch.update(self.image)
        self.dual = np.zeros_like(self.image)
        self.schedule = Schedule(data, self.image, effort)

    def fit(self, progress: float) -> tuple[Array, Array]:
        """The data step. Returns what the prior is to denoise, and the variance that it is to assume."""
        data, used = self.data, self.data.informative(self.image)
        if self.watch:
            self.image, used = self.watch.update(self.image), self.watch.used
            self.schedule.measure_noise()
        variance = self.schedule.variance(progress)
        guess = self.image - self.dual
        fitted = self.step(guess, self.schedule.trust(progress) * variance, data.variance(self.image), used)
        if isinstance(data.operator, BlockOperator) and data.operator.mosaic:
            # The prior would take a change in one colour of each pixel for texture, and keep it.
            fitted = guess + demosaiced(fitted - guess, data.operator.filters)
            if progress < _DEMOSAIC_UNTIL:
                return demosaiced(
                    self.image + self.effort.relaxation * (fitted - self.image) + self.dual, data.operator.filters
                ), variance
        return self.image + self.effort.relaxation * (fitted - self.image) + self.dual, variance


def solve(measurement: Measurement, tick: Tick, options: Options) -> Iterator[Estimate]:
    return solve_with(measurement, tick, EFFORTS[options.effort])


def solve_with(measurement: Measurement, tick: Tick, effort: Effort) -> Iterator[Estimate]:
    """Solve runs of frames together, so that patches match across them. With `follow`, track each from the last."""
    longest = max(1, min(effort.frames, _MOST_RUN_VALUES // math.prod(measurement.operator.shape)))
    frames, done = iter(measurement), 0
    tracker = None
    for run in np.array_split(np.arange(len(measurement)), math.ceil(len(measurement) / longest)):
        batch = [next(frames) for _ in run]
        data = [Likelihood(frame, None, _confirmed(frame, screen(frame))) for frame in batch]
        unit = max(each.unit for each in data)
        data = [
            each if each.unit == unit else Likelihood(frame, unit, each.findings)
            for each, frame in zip(data, batch, strict=True)
        ]
        if tracker and (image := tracker.follow(data[0])) is not None:
            images = [image]
        else:
            for each in data:
                if each.is_blind:  # a rehearsal, with some readings held out, finds the noise
                    for _ in _iterate([_Track(each, effort, watch=True)]):
                        tick(done)
            mixed = Components(data[0]) if len(run) == 1 and Components.suits(data[0]) else None
            tracks = [_Track(each, effort.for_run(len(run))) for each in ([mixed] if mixed else data)]
            for share in _iterate(tracks):
                tick(done + share * len(run))
            images = [mixed.restore(track.image) if mixed else track.image for track in tracks]
            tracker = Tracker(data[-1], images[-1]) if effort.follow and not data[-1].is_blind else None
        tick(done := done + len(run))
        for each, image in zip(data, images, strict=True):
            image = as_image((np.maximum(image, 0) if each.is_light else image) * unit)
            yield Estimate(image, each.fitted_noise(), source_levels=each.findings.levels)


def _confirmed(frame: Frame, findings: Findings) -> Findings:
    """In random blocks, an even texture passes for excess noise. Readings that a quick solve isn't shown tell them apart."""
    if (findings.dispersion or 1) <= 1 or not isinstance(frame.setup.operator, BlockOperator):
        return findings
    errors = {}
    for each in (findings, replace(findings, dispersion=None)):
        data = Likelihood(frame, None, each)
        data.valid = data.valid & ~(held := held_out(data))
        for _ in _iterate([track := _Track(data, EFFORTS["fast"])]):
            pass
        errors[each] = float(np.sum(np.square(data.misfit(track.image)), where=held))
    return min(errors, key=errors.__getitem__)


def _flattened(noisy: Array, variance: float) -> Array:
    """Denoised by total variation. A small picture has few like patches, and this does more for the edges that were not measured."""
    floor, dual = noisy.min(), np.zeros((2, *noisy.shape), np.float32)
    return np.asarray(flat_non_negative(noisy - floor, _FLAT_WEIGHT * math.sqrt(variance), dual, 15) + floor)


def _iterate(tracks: list[_Track]) -> Iterator[float]:
    """Improve the tracks' images together, yielding the share of the work that is done."""
    effort, operator = tracks[0].effort, tracks[0].data.operator
    is_small_grey_still = len(tracks) == operator.shape[0] == 1 and math.prod(operator.shape) <= _SMALL_PIXELS
    flattens = is_small_grey_still and is_coarse_first(operator)
    for turn in range(effort.iterations):
        fits = [track.fit(turn / (effort.iterations - 1)) for track in tracks]
        noisy, variance = np.stack([fit[0] for fit in fits], axis=1), np.stack([fit[1] for fit in fits])
        images = np.stack([track.image for track in tracks], axis=1)
        # Matching on the clean image alone picks overlapping patches, which share their noise.
        guide = images + effort.guide_noise * (noisy - images) if turn else noisy
        basis = ChannelBasis.of(images)
        images = basis.restore(denoise(basis.project(noisy), variance, basis.project(guide, 1), effort.prior, turn))
        if flattens:
            images += _FLAT_SHARE * (_flattened(noisy[:, 0], float(variance.mean()))[:, None] - images)
        for index, track in enumerate(tracks):
            track.image, track.dual = images[:, index], noisy[:, index] - images[:, index]
        yield (turn + 1) / effort.iterations

"""`auto` for cameras: settle the faults and the noise, then run ADMM between the likelihood and the non-local prior.

The prior's noise level starts above the image's own contrast and falls geometrically, so structure comes in from
strong to faint. Both ends of that schedule are measured from the readings.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from recon.diagnosis.screening import find_faults
from recon.estimate import Estimate, as_image
from recon.measurement import Frame, GaussianNoise, Measurement
from recon.measurement.basics import Array, Tick, part_of, smoothed
from recon.priors.base import Prior
from recon.priors.channels import InPrincipalComponents
from recon.solvers.admm import admm, last_of
from recon.solvers.auto import black
from recon.solvers.auto.blind import NoiseWatch
from recon.solvers.auto.efforts import EFFORTS, Effort
from recon.solvers.auto.mending import predicted
from recon.solvers.auto.passes import data_term, iterate, prior_for, schedules_of
from recon.solvers.auto.restoring import restored
from recon.solvers.auto.schedule import WINDOW, Schedule, stages
from recon.solvers.auto.suitability import leave_to_normal, suits_the_network
from recon.solvers.auto.tracking import Tracker
from recon.solvers.options import Options
from recon.solvers.terms.components import in_components
from recon.solvers.terms.data_steps import FrameByFrame
from recon.solvers.terms.likelihood import Likelihood
from recon.solvers.terms.weighted import WeightedReadings

_MOST_RUN_VALUES = 2**22  # of the frames that are solved together, which bounds memory
_SEEN_WINDOW = 5  # pixels, over which those that weren't read are made up for


def solve(measurement: Measurement, tick: Tick, options: Options) -> Iterator[Estimate]:
    return solve_with(measurement, tick, replace(EFFORTS[options.effort], weights=options.weights), options.mend)


def solve_with(measurement: Measurement, tick: Tick, effort: Effort, mend: bool = True) -> Iterator[Estimate]:
    """In runs of nearly equal length."""
    longest = max(1, min(effort.frames, _MOST_RUN_VALUES // math.prod(measurement.operator.shape)))
    solver, frames = Solver(effort, mend), iter(measurement)
    for numbers in np.array_split(np.arange(len(measurement)), math.ceil(len(measurement) / longest)):
        run = list(itertools.islice(frames, len(numbers)))
        estimates = solver(run, partial(part_of, tick, int(numbers[0]) / len(run), 1 / len(run)))
        tick(int(numbers[-1]) + 1)
        yield from estimates


@dataclass
class Solver:
    """Solves a run of frames together, so that patches match across them. With `follow`, it tracks each from the last."""

    effort: Effort
    mend: bool
    _tracker: Tracker | None = None

    def __call__(self, frames: Sequence[Frame], tick: Tick) -> list[Estimate]:
        run = [Likelihood(frame, find_faults(frame, predicted) if self.mend else None) for frame in frames]
        unit = max(data.unit for data in run)
        run = [data if data.unit == unit else Likelihood(data.frame, data.findings, unit) for data in run]
        if self._tracker and (followed := self._tracker.follow(run[0])) is not None:
            images = [followed]
        elif all(data.is_scarce_raster for data in run):
            images = _solve_scarce(run, self.effort, tick)
        else:
            can_follow = self.effort.follow and run[-1].noise.is_known
            images = list(map(restored, run, _solve_run(run, self.effort, tick), strict=True))
            self._tracker = Tracker(run[-1], images[-1]) if can_follow else None
        return list(map(_estimate, run, images, strict=True))


def _estimate(data: Likelihood, image: Array) -> Estimate:
    scene = data.noise.corrected((data.with_light_kept(image) if data.is_light else image) * data.unit)
    findings = data.findings if data.frame.setup.noise.is_known else data.findings.without("dispersion")
    return Estimate(as_image(scene), data.noise, findings=findings)


def _solve_run(run: list[Likelihood], effort: Effort, tick: Tick) -> list[Array]:
    problems: Sequence[WeightedReadings] = [in_components(run[0])] if len(run) == 1 else run
    for data in run:
        if data.findings.analogue_sigma is not None:
            data.assume(GaussianNoise(None, float(data.noise.background), saturation=data.noise.saturation))
        if not data.noise.is_known:
            _find_noise(data, effort, partial(tick, 0))
    effort = effort.for_run(len(run))
    schedules = schedules_of(problems, effort)
    may_refine = effort.refine and len(run) == 1  # a run's other frames tell more than the network knows
    if effort.refine and not may_refine:
        leave_to_normal("video")
    for state in iterate(schedules, prior_for(schedules)):
        part_of(tick, 0, 1 + may_refine, (state.iteration + 1) / effort.iterations)
    images = [data.restore(state.estimate[:, at]) for at, data in enumerate(problems)]
    prior: Prior = InPrincipalComponents(effort.prior)
    if may_refine and suits_the_network(images[0], effort.weights):
        from recon.solvers.auto.refining import blended_prior, refined

        images = [problems[0].restore(refined(schedules[0], state.estimate, partial(part_of, tick, 1, 2))[:, 0])]
        prior = blended_prior(schedules[0])
    if not _is_on_black(run, images):
        return images
    variance = schedules[0].variance(1.0)[None]
    shaped = black.never_negative(run[0], images[0], variance, prior, effort)
    return [_with_rivals(run[0].with_light_kept(shaped), schedules[0])]


def _is_on_black(run: list[Likelihood], images: list[Array]) -> bool:
    """Of a grey still. Colour and video keep to the non-local prior."""
    return len(run) == len(images[0]) == 1 and run[0].is_light and black.has_black(images[0])


def _with_rivals(shaped: Array, schedule: Schedule) -> Array:
    data = cast(Likelihood, schedule.data)
    return black.blended(shaped, *black.rivals(data, shaped, lambda prior: last_of(iterate([schedule], prior))))


def _solve_scarce(run: list[Likelihood], effort: Effort, tick: Tick) -> list[Array]:
    """The prior would keep each lone photon as a spot. Denoising bins the pixels first."""
    from recon.solvers.denoisers import bound
    from recon.stacks.denoising import without

    pictures, seen, noises = zip(*(data.as_picture() for data in run), strict=True)
    means = without(noises[0], np.stack(pictures, axis=1), bound("auto", Options()), tick)
    shares = (smoothed(smoothed(each, _SEEN_WINDOW), _SEEN_WINDOW) for each in seen)
    images = [means[:, at] / np.maximum(share, 0.05) for at, share in enumerate(shares)]
    if not _is_on_black(run, images):
        return images
    return [_with_rivals(run[0].with_light_kept(images[0]), *schedules_of(run, effort))]


def _find_noise(data: Likelihood, effort: Effort, keep_alive: Callable[[], None]) -> None:
    """Solve with some readings held out, and leave in `data` the noise that they show."""
    start = data.level(data.target, WINDOW)
    watch = NoiseWatch(data)
    watch.update(start)
    schedule = Schedule(data, start, effort)
    term = FrameByFrame([data_term(data, effort, watch.shown)])
    for state in admm(term, prior_for([schedule]), stages([schedule], effort), start[:, None]):
        if state.iteration < effort.iterations - 1:
            watch.update(state.estimate[:, 0])
            schedule.measure_noise()
        keep_alive()

"""`auto` for cameras: settle the faults and the noise, then run ADMM between the likelihood and the non-local prior.

The prior's noise level starts above the image's own contrast and falls geometrically, so structure comes in from
strong to faint. Both ends of that schedule are measured from the readings.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from recon.diagnosis.findings import Findings
from recon.diagnosis.screening import find_faults
from recon.diagnosis.verdicts import diagnosis
from recon.estimate import Estimate, as_image
from recon.measurement import Frame, GaussianNoise, Measurement
from recon.measurement.basics import Array, Tick, part_of, smoothed
from recon.priors.base import Blend, Prior
from recon.priors.channels import InPrincipalComponents
from recon.priors.total_variation import TotalVariation
from recon.solvers.admm import DataTerm, State, admm
from recon.solvers.auto import black
from recon.solvers.auto.blind import NoiseWatch
from recon.solvers.auto.efforts import EFFORTS, Effort
from recon.solvers.auto.schedule import WINDOW, Schedule, stages
from recon.solvers.auto.tracking import Tracker
from recon.solvers.options import Options
from recon.solvers.terms.components import in_components
from recon.solvers.terms.data_steps import DataStep, FrameByFrame
from recon.solvers.terms.likelihood import Likelihood
from recon.solvers.terms.mosaic import Demosaicing
from recon.solvers.terms.weighted import WeightedReadings

_MOST_RUN_VALUES = 2**22  # of the frames that are solved together, which bounds memory
_SEEN_WINDOW = 5  # pixels, over which those that weren't read are made up for
_FLAT_SHARE = 0.2  # more of this, or of its strength, helps in bright light and blurs in dim light
_FLAT_PRIOR = TotalVariation(strength=0.3, steps=5)


def solve(measurement: Measurement, tick: Tick, options: Options) -> Iterator[Estimate]:
    return solve_with(measurement, tick, EFFORTS[options.effort], options.mend)


def solve_with(measurement: Measurement, tick: Tick, effort: Effort, mend: bool = True) -> Iterator[Estimate]:
    """Solve runs of frames together, so that patches match across them. With `follow`, track each from the last."""
    done = 0
    tracker = None
    for run in _runs(measurement, effort, mend):
        if tracker and (followed := tracker.follow(run[0])) is not None:
            images = [followed]
        elif all(data.is_scarce_raster for data in run):
            images = _solve_scarce(run, partial(part_of, tick, done / len(run), 1 / len(run)))
        else:
            can_follow = effort.follow and run[-1].noise.is_known
            images = _solve_run(run, effort, partial(part_of, tick, done / len(run), 1 / len(run)))
            tracker = Tracker(run[-1], images[-1]) if can_follow else None
        done += len(run)
        tick(done)
        for data, image in zip(run, images, strict=True):
            scene = data.noise.corrected((data.with_light_kept(image) if data.is_light else image) * data.unit)
            yield Estimate(as_image(scene), data.noise, findings=data.findings)


def _runs(measurement: Measurement, effort: Effort, mend: bool) -> Iterator[list[Likelihood]]:
    """The frames in runs of nearly equal length, each run in one unit, with their faults undone."""
    longest = max(1, min(effort.frames, _MOST_RUN_VALUES // math.prod(measurement.operator.shape)))
    frames = iter(measurement)
    for numbers in np.array_split(np.arange(len(measurement)), math.ceil(len(measurement) / longest)):
        run = [
            Likelihood(frame, find_faults(frame, _predicted) if mend else None)
            for frame in itertools.islice(frames, len(numbers))
        ]
        unit = max(data.unit for data in run)
        yield [data if data.unit == unit else Likelihood(data.frame, data.findings, unit) for data in run]


def _solve_run(run: list[Likelihood], effort: Effort, tick: Tick) -> list[Array]:
    problems: Sequence[WeightedReadings] = [in_components(run[0])] if len(run) == 1 else run
    for data in run:
        if data.findings.analogue_sigma is not None:
            data.assume(GaussianNoise(None, float(data.noise.background)))
        if not data.noise.is_known:
            _find_noise(data, effort, partial(tick, 0))
    effort = effort.for_run(len(run))
    schedules = _schedules(problems, effort)
    for state in _iterate(schedules, _prior(problems, effort)):
        tick((state.iteration + 1) / effort.iterations)
    images = [data.restore(state.estimate[:, at]) for at, data in enumerate(problems)]
    if len(run) == 1 and len(images[0]) == 1 and run[0].is_light and black.has_black(images[0]):
        return [black.blended(*on_black(run[0], images[0], schedules[0]))]
    return images


def on_black(data: Likelihood, image: Array, schedule: Schedule) -> tuple[Array, black.Rival | None, black.Rival]:
    shaped = data.with_light_kept(black.never_negative(data, image, schedule.variance(1.0)[None]))
    return shaped, *black.rivals(data, shaped, lambda prior: _last(_iterate([schedule], prior)))


def _solve_scarce(run: list[Likelihood], tick: Tick) -> list[Array]:
    """The prior would keep each lone photon as a spot. Denoising bins the pixels first."""
    from recon.solvers.denoisers import bound
    from recon.stacks.denoising import without

    pictures, seen, noises = zip(*(data.as_picture() for data in run), strict=True)
    means = without(noises[0], np.stack(pictures, axis=1), bound("auto", Options()), tick)
    shares = (smoothed(smoothed(each, _SEEN_WINDOW), _SEEN_WINDOW) for each in seen)
    return [means[:, at] / np.maximum(share, 0.05) for at, share in enumerate(shares)]


def _schedules(run: Sequence[WeightedReadings], effort: Effort) -> list[Schedule]:
    return [Schedule(data, data.level(data.target, WINDOW), effort) for data in run]


def _iterate(schedules: Sequence[Schedule], prior: Prior) -> Iterator[State]:
    effort = schedules[0].effort
    term = FrameByFrame([_data_term(each.data, effort) for each in schedules])
    return admm(term, prior, stages(schedules, effort), np.stack([each.start for each in schedules], axis=1))


def _last(states: Iterator[State]) -> Array:
    return deque(states, maxlen=1)[0].estimate[:, 0]


def _data_term(data: WeightedReadings, effort: Effort, shown: Array | None = None) -> DataTerm:
    term = DataStep(data, effort.gradient_steps, shown)
    filters = data.operator.filters
    return term if filters is None else Demosaicing(term, filters, effort.relaxation, effort.iterations // 2)


def _prior(run: Sequence[WeightedReadings], effort: Effort) -> Prior:
    """Total variation keeps the edges that have no like patches, as most in a small picture don't. Channels and frames bring more."""
    prior = InPrincipalComponents(effort.prior)
    if len(run) > 1 or run[0].operator.shape.channels > 1:
        return prior
    blend = Blend(prior, _FLAT_PRIOR, _FLAT_SHARE)

    def chosen(noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        return (prior if black.has_black(guide) else blend)(noisy, variance, guide, iteration)  # that is weighed later

    return chosen


def _find_noise(data: Likelihood, effort: Effort, keep_alive: Callable[[], None]) -> None:
    """Solve with some readings held out, and leave in `data` the noise that they show."""
    start = data.level(data.target, WINDOW)
    watch = NoiseWatch(data)
    watch.update(start)
    schedule = Schedule(data, start, effort)
    term = FrameByFrame([_data_term(data, effort, watch.shown)])
    for state in admm(term, _prior([data], effort), stages([schedule], effort), start[:, None]):
        if state.iteration < effort.iterations - 1:
            watch.update(state.estimate[:, 0])
            schedule.measure_noise()
        keep_alive()


def _predicted(frame: Frame, findings: Findings) -> Array:
    """The mean signal of every reading, by a quick solve of the valid ones."""
    data = Likelihood(frame, findings)
    problem = in_components(data)
    effort = EFFORTS["fast"]
    image = problem.restore(_last(_iterate(_schedules([problem], effort), _prior([problem], effort))))
    if data.is_light:
        image = np.maximum(image, 0)
        image += data.level(data.misfit(image))
    return data.forward(image) * np.float64(data.reading_unit)


def diagnose(frame: Frame, found: Findings | None = None) -> dict[str, Any]:
    """What `auto` has `found` amiss, or would, in a frame, in words and numbers."""
    return diagnosis(frame, found or find_faults(frame, _predicted), _predicted)

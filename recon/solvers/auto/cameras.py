"""`auto` for cameras: settle the faults and the noise, then run ADMM between the likelihood and the non-local prior.

The prior's noise level starts above the image's own contrast and falls geometrically, so structure comes in from
strong to faint. Both ends of that schedule are measured from the readings.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from recon.diagnosis.findings import Findings
from recon.diagnosis.screening import screen
from recon.estimate import Estimate, as_image
from recon.measurement import Frame, Measurement
from recon.measurement.basics import Array, Tick, part_of, smoothed
from recon.priors.base import Blend, Prior
from recon.priors.channels import InPrincipalComponents
from recon.priors.total_variation import TotalVariation
from recon.solvers.admm import DataTerm, State, admm
from recon.solvers.auto.blind import NoiseWatch, held_out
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
_SMALL_PIXELS = 96**2
_FLAT_SHARE = 0.45  # more of this, or of its strength, helps in bright light and blurs in dim light
_FLAT_PRIOR = TotalVariation(strength=0.3)


def solve(measurement: Measurement, tick: Tick, options: Options) -> Iterator[Estimate]:
    return solve_with(measurement, tick, EFFORTS[options.effort])


def solve_with(measurement: Measurement, tick: Tick, effort: Effort) -> Iterator[Estimate]:
    """Solve runs of frames together, so that patches match across them. With `follow`, track each from the last."""
    done = 0
    tracker = None
    for run in _runs(measurement, effort):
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
            scene = data.noise.corrected((data.with_light_kept(image) if data.noise.is_light else image) * data.unit)
            yield Estimate(as_image(scene), data.noise, source_levels=data.findings.levels)


def _runs(measurement: Measurement, effort: Effort) -> Iterator[list[Likelihood]]:
    """The frames in runs of nearly equal length, each run in one unit, with their faults undone."""
    longest = max(1, min(effort.frames, _MOST_RUN_VALUES // math.prod(measurement.operator.shape)))
    frames = iter(measurement)
    for numbers in np.array_split(np.arange(len(measurement)), math.ceil(len(measurement) / longest)):
        run = [Likelihood(frame, _confirmed(frame, screen(frame))) for frame in itertools.islice(frames, len(numbers))]
        unit = max(data.unit for data in run)
        yield [data if data.unit == unit else Likelihood(data.frame, data.findings, unit) for data in run]


def _solve_run(run: list[Likelihood], effort: Effort, tick: Tick) -> list[Array]:
    problems: Sequence[WeightedReadings] = [in_components(run[0])] if len(run) == 1 else run
    for data in run:
        if not data.noise.is_known:
            _find_noise(data, effort, partial(tick, 0))
    for state in _iterate(problems, effort.for_run(len(run))):
        tick((state.iteration + 1) / effort.iterations)
    return [data.restore(state.estimate[:, at]) for at, data in enumerate(problems)]


def _solve_scarce(run: list[Likelihood], tick: Tick) -> list[Array]:
    """The prior would keep each lone photon as a spot. Denoising bins the pixels first."""
    from recon.solvers.denoisers import bound
    from recon.stacks.denoising import without

    pictures, seen, noises = zip(*(data.as_picture() for data in run), strict=True)
    means = without(noises[0], np.stack(pictures, axis=1), bound("auto", Options()), tick)
    shares = (smoothed(smoothed(each, _SEEN_WINDOW), _SEEN_WINDOW) for each in seen)
    return [means[:, at] / np.maximum(share, 0.05) for at, share in enumerate(shares)]


def _iterate(run: Sequence[WeightedReadings], effort: Effort) -> Iterator[State]:
    starts = [data.level(data.target, WINDOW) for data in run]
    schedules = [Schedule(data, start, effort) for data, start in zip(run, starts, strict=True)]
    term = FrameByFrame([_data_term(data, effort) for data in run])
    return admm(term, _prior(run, effort), stages(schedules, effort), np.stack(starts, axis=1))


def _data_term(data: WeightedReadings, effort: Effort, shown: Array | None = None) -> DataTerm:
    term = DataStep(data, effort.gradient_steps, shown)
    filters = data.operator.filters
    return term if filters is None else Demosaicing(term, filters, effort.relaxation, effort.iterations // 2)


def _prior(run: Sequence[WeightedReadings], effort: Effort) -> Prior:
    """A small grey picture has few like patches, and total variation does more for edges that weren't measured."""
    operator = run[0].operator
    prior = InPrincipalComponents(effort.prior)
    is_small_grey_still = len(run) == operator.shape.channels == 1 and operator.shape.pixels <= _SMALL_PIXELS
    return Blend(prior, _FLAT_PRIOR, _FLAT_SHARE) if is_small_grey_still and operator.is_coarse_first else prior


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


def _confirmed(frame: Frame, findings: Findings) -> Findings:
    """An even texture can pass for excess noise. Readings that a quick solve isn't shown tell them apart."""
    if (findings.dispersion or 1) <= 1 or not findings.needs_trial:
        return findings

    def held_out_error(candidate: Findings) -> float:
        data = Likelihood(frame, candidate)
        held = held_out(data)
        data.valid = data.valid & ~held
        (last,) = deque(_iterate([data], EFFORTS["fast"]), maxlen=1)
        return float(np.sum(np.square(data.misfit(last.estimate[:, 0])), where=held))

    return min(findings, replace(findings, dispersion=None), key=held_out_error)

"""Designing for either camera: a model proposes patterns, and the real solver chooses among them and the standard ones."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from camera_sim import Still
from camera_sim.camera import Camera
from camera_sim.design.layouts import Layout
from camera_sim.design.spectra import LocalSpectra
from recon.measurement.basics import Array, InputError, Progress, Sides, in_threads, stream, ticker
from scenarios.config.design import DesignSettings
from scenarios.config.limits import Limit, why_none_fits
from scenarios.config.schema import Scenario
from scenarios.designers.examples import crops, example_pictures
from scenarios.designers.plan import DESIGNED, Trial, compared, means

_TRIAL_SIDE = 128
_TRIAL_PIXELS = 6 * _TRIAL_SIDE**2  # in all scenes of one trial
_MOST_SCENES = 12
_TRIAL_WORK = 2**26  # pattern values in those, beyond which there are fewer
_MOST_DRAWN = 64


@dataclass(frozen=True)
class Task:
    """
    Attributes:
        layouts: Proposals, given the model of the scenes.
        install: The camera that shows one.
        rivals: Standard cameras that are chosen if they score higher.
        standards: Those that the report shows.
        sides: Of a pattern, of which there are `count`.
        is_whole: Whether one pattern covers the image.
        optics: What happens to a picture before it meets the patterns.
    """

    layouts: Callable[[LocalSpectra], Mapping[str, Layout]]
    install: Callable[[Array], Camera]
    rivals: Mapping[str, Camera]
    standards: Mapping[str, Camera]
    sides: Sides
    count: int
    is_whole: bool = False
    is_colour: bool = False
    optics: Callable[[Array], Array] = lambda picture: picture


@dataclass(frozen=True)
class Outcome:
    camera: Camera
    trials: dict[str, list[Trial]]
    truth: Array
    method: str


def first_within[Kind: Camera](cameras: Iterable[Kind], scene: object, limits: list[Limit]) -> Kind:
    """The first camera whose costs meet the limits."""
    costs = []
    for camera in cameras:
        costs.append(camera.costs(scene))
        if all(limit.allows(costs[-1]) for limit in limits):
            return camera
    raise InputError(f"design: {why_none_fits(limits, costs)}")


def choose(scenario: Scenario, settings: DesignSettings, task: Task, progress: Progress | None) -> Outcome:
    seed = scenario.seed
    examples = example_pictures(settings.scenes, scenario.scene, task.sides, not task.is_colour, seed)

    def proposals(pictures: list[Array]) -> Mapping[str, Layout]:
        seen = [task.optics(picture.mean(axis=2)) for picture in pictures]
        return task.layouts(LocalSpectra.of(seen, stream(seed, "design places")))

    layouts = dict(proposals(examples.training))
    if settings.scenes and not task.is_whole:  # a model of smooth examples can overlook their faint fine detail
        general = example_pictures(None, scenario.scene, task.sides, not task.is_colour, seed).training
        layouts |= {f"general {name}": layout for name, layout in proposals(general).items()}
    proposed: dict[str, Camera] = {}
    made = in_threads(lambda name: layouts[name](stream(seed, f"design {name}")), list(layouts))
    for name, patterns in zip(layouts, made, strict=True):
        proposed[name] = task.install(patterns)
        ticker(progress, "design", len(layouts))(len(proposed))
    unit = 1 if task.is_whole else task.sides[0]
    sides = task.sides if task.is_whole else (unit * max(1, round(_TRIAL_SIDE / unit)),) * 2
    count = int(np.clip(min(_TRIAL_WORK // task.count, _TRIAL_PIXELS) / math.prod(sides) + 0.5, 1, _MOST_SCENES))

    def trial(cameras: Mapping[str, Camera], scenes: list[Still], stage: str) -> dict[str, list[Trial]]:
        one_frame = {name: each.model_copy(update={"frames": 1}) for name, each in cameras.items()}
        return compared(scenario, one_frame, scenes, progress, stage)

    training = crops(examples.training, sides, unit, count, stream(seed, "design crops"))
    best, *others = candidates = proposed | dict(task.rivals)
    if others:
        trials = trial(candidates, training, "choose")
        best = max(trials, key=lambda name: means(trials[name]).get("psnr_db", math.inf))
    testing = crops(examples.testing, sides, unit, count, stream(seed, "scoring crops"))
    method = f"Made on {examples.made_on}, and scored on {examples.held_out.format(len(testing))}."
    if best not in proposed:
        method += f" Nothing that was tried beat the {best} patterns, so they are the design."
    trials = trial({DESIGNED: candidates[best], **task.standards}, testing, "score")
    return Outcome(candidates[best], trials, np.moveaxis(testing[0].flux, 0, -1), method)


def drawing(patterns: Array) -> tuple[Array, str]:
    """Some of the patterns [pattern, y, x], side by side on grey."""
    some = patterns[np.linspace(0, len(patterns) - 1, min(len(patterns), _MOST_DRAWN)).round().astype(int)]
    across = math.ceil(math.sqrt(len(some)))
    down = -(-len(some) // across)
    framed = np.pad(some.astype(float), [(0, down * across - len(some)), (1, 1), (1, 1)], constant_values=0.5)
    sheet = framed.reshape(down, across, *framed.shape[1:]).swapaxes(1, 2).reshape(down * framed.shape[1], -1)
    which = f"All {len(patterns)}" if len(some) == len(patterns) else f"{len(some)} of the {len(patterns):,}"
    return sheet, f"{which} patterns. White is on"

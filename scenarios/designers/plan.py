"""What the design of any instrument starts from and ends in, and how settings are scored side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import recon
from recon.measurement.basics import Array, InputError, Progress, in_threads, ticker
from recon.measurement.instrument import Instrument
from scenarios.batch.scores import scored
from scenarios.config.schema import Scenario

DESIGNED = "designed"


class Trial(NamedTuple):
    """One instrument on one scene: its qualities, and its picture or maps. Or why there are none."""

    scores: dict[str, Any]
    result: Any = None
    error: str = ""


@dataclass(frozen=True)
class Design:
    """
    Attributes:
        scenario: With the design in place.
        standards: The instruments that it is set beside, by name.
        trials: Of those and of `DESIGNED`, on scenes that it wasn't made on.
        quality: The one that it was made for.
        truth: Of the first of those scenes: a picture, or tissues.
        arrays: To be saved, by the file's stem.
        drawing: A picture of the patterns or masks, with its caption.
        method: Sentences on how it was made and scored.
        barred: The standards that break a limit.
    """

    scenario: Scenario
    standards: Mapping[str, Instrument]
    trials: Mapping[str, Sequence[Trial]]
    quality: str
    truth: Any
    arrays: Mapping[str, Array]
    drawing: tuple[Array, str]
    method: str
    barred: Sequence[str] = ()


def with_instrument(scenario: Scenario, instrument: Instrument) -> Scenario:
    return scenario.model_copy(update={"instrument": instrument})


def varied[Kind: Instrument](instrument: Kind, **changes: Any) -> Kind:
    """The instrument with some keys set. None unsets one."""
    values = {key: getattr(instrument, key) for key in instrument.model_fields_set} | changes
    return instrument.checked({key: value for key, value in values.items() if value is not None})


def tried(
    scenario: Scenario, jobs: Sequence[tuple[Instrument, Any, int]], progress: Progress | None, stage: str
) -> list[Trial]:
    """Measure each scene with its instrument and seed, and solve by the scenario's first method."""

    def trial(job: tuple[Instrument, Any, int]) -> Trial:
        instrument, scene, seed = job
        try:
            frames, truths = zip(*instrument.stream(scene, seed), strict=True)
            measurement = recon.Measurement.of(frames)
            return Trial(*scored(scenario, instrument.tissues(scene), measurement, truths, scenario.solver.method[0]))
        except InputError as error:
            return Trial({}, error=str(error))

    trials: list[Trial] = []
    for each in in_threads(trial, jobs):
        trials.append(each)
        ticker(progress, stage, len(jobs))(len(trials))
    return trials


def compared(
    scenario: Scenario,
    instruments: Mapping[str, Instrument],
    scenes: Sequence[Any],
    progress: Progress | None,
    stage: str,
) -> dict[str, list[Trial]]:
    """Each instrument on each scene. One that fails on any is left out, and if all do, that is an error."""
    jobs = [(each, scene, scenario.seed + at) for each in instruments.values() for at, scene in enumerate(scenes)]
    trials = tried(scenario, jobs, progress, stage)
    by_name = {name: trials[at * len(scenes) :][: len(scenes)] for at, name in enumerate(instruments)}
    whole = {name: each for name, each in by_name.items() if not any(trial.error for trial in each)}
    if not whole or (DESIGNED in instruments and DESIGNED not in whole):
        raise InputError(next(trial.error for trial in by_name.get(DESIGNED, trials) if trial.error))
    return whole


def means(trials: Sequence[Trial]) -> dict[str, float]:
    """Of each quality, over the scenes that have it. Time is left out, so that a design's files depend on its seed alone."""
    names = dict.fromkeys(name for trial in trials for name in trial.scores if name != "solver_seconds")
    columns = {name: np.array([trial.scores.get(name) for trial in trials], float) for name in names}
    return {name: float(each[np.isfinite(each)].mean()) for name, each in columns.items() if np.isfinite(each).any()}

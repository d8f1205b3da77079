"""`sweep`: every combination of some keys' values, reconstructed and scored."""

import itertools
import json
import math
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.formats.stacks import files_of
from recon.measurement.basics import InputError, PathLike, Progress, naming, ticker
from recon.measurement.io.outputs import Output
from scenarios.batch import workspace
from scenarios.batch.scores import scored
from scenarios.batch.workers import started
from scenarios.config.batch import SweepSettings
from scenarios.config.limits import QUALITIES, quality_named, why_none_fits
from scenarios.config.loading import Given, Overrides, changed, locate, path_in, resolved
from scenarios.config.schema import Scenario

FORMAT = "fewphoton sweep"
_JOURNAL = "runs.jsonl"
Row = dict[str, Any]


@dataclass(frozen=True)
class _Plan:
    scenario: Scenario
    settings: SweepSettings
    home: Path  # of the scenario's file

    @property
    def runs(self) -> tuple[int, ...]:
        return (*map(len, self.settings.values.values()), self.settings.repeats)

    def point(self, job: int) -> tuple[dict[str, Any], int]:
        *places, repeat = map(int, np.unravel_index(job, self.runs))
        return {key: values[at] for (key, values), at in zip(self.settings.values.items(), places, strict=True)}, repeat

    def scenario_at(self, job: int) -> Scenario:
        point, repeat = self.point(job)
        return changed(self.scenario, point | {"seed": self.scenario.seed + repeat}, self.home)

    def run(self, job: int) -> list[Row]:
        """One simulation, and a row for each method. What can't be done gets its reason, and the sweep goes on."""
        point, repeat = self.point(job)
        methods = self.settings.methods or self.scenario.solver.method
        rows: list[Row] = [{**point, "method": method, "repeat": repeat, "error": ""} for method in methods]
        for row, (key, value) in itertools.product(rows, point.items()):
            row[key] = _as_number(value)
        try:
            scenario = self.scenario_at(job)
            simulation = scenario.simulation()
            costs = scenario.instrument.costs(simulation.scene)
            frames, truths = zip(*simulation.frames, strict=True)
        except (InputError, OSError, MemoryError) as error:
            return [row | {"error": str(error) or "out of memory"} for row in rows]
        measurement = recon.Measurement.of(frames)
        for row in rows:
            try:
                row |= costs
                row |= scored(scenario, simulation.tissues, measurement, truths, row["method"])[0]
            except (InputError, MemoryError) as error:
                row["error"] = str(error) or "out of memory"
        return rows


def _as_number(value: Any) -> Any:
    """1/4 is written as 0.25, which no spreadsheet takes for a date."""
    with suppress(ValueError, ZeroDivisionError):
        if isinstance(value, str) and "/" in value:
            return reduce(lambda above, below: above / below, map(float, value.split("/")))
    return value


def _check_keys(plan: _Plan) -> None:
    """A key with no value that works is a mistake, where a single value that fails is a result."""
    for key, values in plan.settings.values.items():
        errors = []
        for value in values:
            try:
                changed(plan.scenario, {key: value}, plan.home)
            except (InputError, OSError) as error:
                errors.append(str(error))
        if len(errors) == len(values) and ("unknown key" in errors[0] or len(plan.settings.values) == 1):
            raise InputError(f"sweep: {errors[0]}")


def _check_limits(plan: _Plan) -> None:
    """Before any solving: the names must apply, and some point must meet the limits on costs and on swept keys."""
    settings = plan.settings
    if not (settings.limits or settings.cost):
        return
    limits = [limit for limit in settings.limits if not quality_named(limit.name)]
    options = []
    for job in range(0, math.prod(plan.runs), settings.repeats):
        with suppress(InputError, OSError):
            point = {key: _as_number(value) for key, value in plan.point(job)[0].items()}
            options.append(point | plan.scenario_at(job).costs())
            if all(limit.allows(options[-1]) for limit in limits):
                break
    if options:
        settings.check_names([*options[0], *QUALITIES, *filter(quality_named, [*settings.at_most, *settings.at_least])])
        for name in settings.cost or ():
            if not isinstance(options[0].get(name.removeprefix("1/")), int | float):
                raise InputError(f"cost names {name}, which is no number that this instrument has")
        if reason := why_none_fits(limits, options):
            raise InputError(reason)


def _swept_files(plan: _Plan) -> dict[Path, list[Path]]:
    """For each path among the swept values, the files that it stands for."""
    paths = (path_in(key, value, plan.home) for key, values in plan.settings.values.items() for value in values)
    return {path: files_of(path) for path in paths if path}


def _finished(journal: Iterable[str], inputs_of: Callable[[int], str]) -> dict[int, list[Row]]:
    """The runs that need not be made again: those that succeeded, from the files as they are now."""
    results = {}
    for line in journal:
        with suppress(ValueError):  # the line that a kill cut short
            job, rows, inputs = json.loads(line)
            if inputs == inputs_of(job) and not any(row["error"] for row in rows):
                results[job] = rows
    return results


def sweep(
    scenario: Given,
    folder: PathLike,
    overrides: Overrides = None,
    progress: Progress | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Run a scenario's `[sweep]`, or finish it, and write results.csv and a report. Returns what metrics.json holds.

    Args:
        workers: Local processes; by default one for each core.
        scheduler: The address of a Dask cluster.
    """
    from scenarios.report.sweep import SWEEP_NAMES, write_sweep_report

    home = Path() if isinstance(scenario, Scenario) else locate(scenario).parent
    scenario, inputs = resolved(scenario, overrides)
    folder = Path(folder)
    if scenario.sweep is None:
        raise InputError("the scenario needs a [sweep] table, such as instrument.ratio = [0.1, 0.25, 0.5]")
    _check_keys(plan := _Plan(scenario.anchored(), scenario.sweep, home.absolute()))
    with naming("sweep"):
        _check_limits(plan)
    manifest = workspace.new_plan(FORMAT, scenario, folder)
    jobs = range(int(np.prod(plan.runs)))
    swept = _swept_files(plan)
    shared = workspace.digest_of(path for path in inputs if path.suffix != ".toml")
    digests = {path: workspace.digest_of(files) for path, files in swept.items()}

    def inputs_of(job: int) -> str:
        paths = (path_in(key, value, plan.home) for key, value in plan.point(job)[0].items())
        return " ".join([manifest["versions"]["fewphoton"], shared, *(digests[path] for path in paths if path)])

    output = Output(folder, "sweep", SWEEP_NAMES, [*inputs, *itertools.chain(*swept.values())])
    workspace.check_resumable(output, manifest)
    log = folder / _JOURNAL
    if os.path.lexists(log) and not (folder / workspace.MANIFEST).exists():
        raise InputError(f"{log} is in the way, and is no part of this sweep; choose another folder")
    with started(workers, scheduler) as pool, workspace.claimed(output, manifest), log.open("a+") as journal:
        journal.seek(0)
        results = _finished(journal, inputs_of)
        for job, rows in pool.map(plan.run, [job for job in jobs if job not in results]):
            results[job] = rows
            print(f"\n{json.dumps([job, rows, inputs_of(job)])}", end="", file=journal, flush=True)
            ticker(progress, "sweep", len(jobs))(len(results))
        with output.filling() as scratch:
            rows = [row for job in jobs for row in results[job]]
            return write_sweep_report(scratch, scenario.sweep, rows, manifest["scenario"])

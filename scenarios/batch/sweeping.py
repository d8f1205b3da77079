"""`sweep`: every combination of some keys' values, reconstructed and scored."""

import itertools
import json
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.formats.stacks import files_of
from recon.measurement.basics import InputError, PathLike, Progress, ticker
from recon.measurement.echoes.tissues import TissueMaps
from recon.measurement.io.outputs import Output
from recon.metrics import score
from recon.relaxometry.series import LEAST_ECHOES
from recon.solve import solve_frames
from scenarios.batch import workspace
from scenarios.batch.workers import started
from scenarios.config.batch import SweepSettings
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

    def run(self, job: int) -> list[Row]:
        """One simulation, and a row for each method. What can't be done gets its reason, and the sweep goes on."""
        point, repeat = self.point(job)
        methods = self.settings.methods or self.scenario.solver.method
        rows: list[Row] = [{**point, "method": method, "repeat": repeat, "error": ""} for method in methods]
        for row, (key, value) in itertools.product(rows, point.items()):
            row[key] = _as_number(value)
        try:
            scenario = changed(self.scenario, point | {"seed": self.scenario.seed + repeat}, self.home)
            simulation = scenario.simulation()
            frames, truths = zip(*simulation.frames, strict=True)
        except (InputError, OSError, MemoryError) as error:
            return [row | {"error": str(error) or "out of memory"} for row in rows]
        measurement = recon.Measurement.of(frames)
        for row in rows:
            try:
                row |= _scores(scenario, simulation.tissues, measurement, truths, row["method"])
            except (InputError, MemoryError) as error:
                row["error"] = str(error) or "out of memory"
        return rows


def _as_number(value: Any) -> Any:
    """1/4 is written as 0.25, which no spreadsheet takes for a date."""
    with suppress(ValueError, ZeroDivisionError):
        if isinstance(value, str) and "/" in value:
            return reduce(lambda above, below: above / below, map(float, value.split("/")))
    return value


def _scores(
    scenario: Scenario, tissues: TissueMaps | None, measurement: recon.Measurement, truths: tuple[Any, ...], method: str
) -> Row:
    start = time.perf_counter()
    images = [each.image for each in solve_frames(measurement, method, scenario.solver, None, quiet=True)]
    seconds = time.perf_counter() - start
    truths = tuple(truths[0] if truth is None else truth for truth in truths)
    pairs = zip(images, truths, strict=True)
    scores = [score(image, truth.reshape(image.shape)) for image, truth in pairs if not np.isnan(image).all()]
    row = {name: float(np.mean([each[name] for each in scores])) for name in scores[0]}
    if tissues and len(times := measurement.settings["echo_times_s"]) >= LEAST_ECHOES:
        from recon.relaxometry.fitting import fit_quietly
        from recon.relaxometry.scoring import map_metrics

        maps = fit_quietly(np.squeeze(images), times, tissues.filled(), scenario.fit)
        row["mwf_rms_error"] = map_metrics(maps, tissues)["mwf_rms_error"]
    return row | {"solver_seconds": seconds}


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

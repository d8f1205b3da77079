"""From a scenario to a measurement file, and on to a report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import recon
from recon.measurement.atomic import PathLike, filling, refuse_inputs
from recon.solvers.estimate import Progress
from scenarios.loading import load, locate
from scenarios.schema import Scenario


def _resolved(source: Scenario | PathLike, overrides: Mapping[str, Any] | None) -> tuple[Scenario, list[Path]]:
    """The scenario, and the files that it reads."""
    if isinstance(source, Scenario) and overrides:
        raise recon.InputError("overrides apply to a scenario's file; pass them to scenarios.load")
    scenario, inputs = (source, []) if isinstance(source, Scenario) else (load(source, overrides), [locate(source)])
    return scenario, inputs + ([scenario.scene.path] if scenario.scene.path else [])


def simulate(scenario: Scenario | PathLike, output: PathLike, overrides: Mapping[str, Any] | None = None) -> None:
    """Write the measurement file that a scenario describes, with its truth."""
    scenario, inputs = _resolved(scenario, overrides)
    refuse_inputs(output, inputs)
    scene = scenario.scene.load()
    recon.write(output, scenario.instrument.acquire(scene, scenario.seed), scene, scenario.toml())


def run(
    scenario: Scenario | PathLike,
    folder: PathLike,
    overrides: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Simulate, reconstruct and report into a folder. Returns what metrics.json holds."""
    from scenarios.report.reconstruction import write_report

    scenario, inputs = _resolved(scenario, overrides)
    with filling(folder, inputs) as scratch:
        simulate(scenario, scratch / "measurement.h5")
        ordinary = scenario.instrument.acquire_ordinary(scenario.scene.load(), scenario.seed)
        solver = scenario.solver
        return write_report(
            scratch / "measurement.h5", scratch, solver.method, solver.effort, progress, {"ordinary camera": ordinary}
        )

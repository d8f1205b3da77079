"""From a scenario to a measurement file, and on to a report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import recon
from camera_sim import BlockSensor, Still
from mri_sim import CpmgScanner, Phantom
from recon.measurement.atomic import PathLike, filling, refuse_inputs
from recon.measurement.reader import streaming_truth
from recon.solvers.estimate import Progress
from scenarios.loading import load_with_inputs
from scenarios.schema import Scenario


def _resolved(source: Scenario | PathLike, overrides: Mapping[str, Any] | None) -> tuple[Scenario, list[Path]]:
    """The scenario, and the files that it reads."""
    if isinstance(source, Scenario) and overrides:
        raise recon.InputError("overrides apply to a scenario's file; pass them to scenarios.load")
    scenario, inputs = (source, []) if isinstance(source, Scenario) else load_with_inputs(source, overrides)
    if path := scenario.scene.path:
        inputs += path.iterdir() if path.is_dir() else [path]
    inputs += filter(None, [scenario.scene.tissues])
    return scenario, inputs + scenario.solver.files()


def simulate(
    scenario: Scenario | PathLike,
    output: PathLike,
    overrides: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> None:
    """Write the measurement file that a scenario describes, with its truth, frame by frame."""
    scenario, inputs = _resolved(scenario, overrides)
    refuse_inputs(output, inputs)
    with recon.recording(output, scenario.toml()) as recorder:
        if isinstance(scene := scenario.light(), Phantom):
            recorder.add_tissues(scene.maps)
        for frame, truth in scenario.instrument.stream(scene, scenario.seed):
            recorder.append(frame, truth)
            if progress:
                progress("simulate", (frame.number + 1) / getattr(scenario.instrument, "frames", 1))


def characterize(
    scenario: Scenario | PathLike, folder: PathLike, overrides: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Write a block sensor's datasheet into a folder. The scene gives only its size. Returns what metrics.json holds."""
    from scenarios.report.datasheet import write_datasheet

    scenario, inputs = _resolved(scenario, overrides)
    if not isinstance(sensor := scenario.instrument, BlockSensor):
        raise recon.InputError(f"a datasheet is for instrument.kind = 'block_sensor', not '{sensor.kind}'")
    _, height, width = scenario.light().shape
    with filling(folder, inputs) as scratch:
        return write_datasheet(scratch, sensor, (height, width), scenario.seed, scenario.toml())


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
        simulate(scenario, path := scratch / "measurement.h5", progress=progress)
        if isinstance(instrument := scenario.instrument, CpmgScanner):
            fit = scenario.fit if instrument.echoes >= 3 else None
            return write_report(path, scratch, scenario.solver.method, scenario.solver, progress, fit=fit)
        with streaming_truth(path) as truths:
            rivals = instrument.rivals(Still(truths[len(truths) // 2], full_scale=1.0), scenario.seed)
        return write_report(path, scratch, scenario.solver.method, scenario.solver, progress, rivals)

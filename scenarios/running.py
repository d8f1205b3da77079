"""From a scenario to a measurement file, and on to a report."""

from collections.abc import Mapping
from typing import Any

import recon
from camera_sim import BlockSensor, Still
from mri_sim import CpmgScanner, Phantom
from recon.measurement.atomic import PathLike, filling, refuse_inputs
from recon.measurement.reader import streaming_truth
from recon.solvers.estimate import Progress
from scenarios.loading import resolved
from scenarios.schema import Scenario


def simulate(
    scenario: Scenario | PathLike,
    output: PathLike,
    overrides: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> None:
    """Write the measurement file that a scenario describes, with its truth, frame by frame."""
    scenario, inputs = resolved(scenario, overrides)
    refuse_inputs(output, inputs)
    _record(scenario, output, progress)


def _record(scenario: Scenario, output: PathLike, progress: Progress | None) -> Any:
    """Returns the scene, or the device if the scenario has one."""
    with recon.recording(output, scenario.toml()) as recorder:
        subject, frames = scenario.simulation()
        for frame, truth in frames:
            recorder.append(frame, truth)
            if progress:
                progress("simulate", (frame.number + 1) / getattr(scenario.instrument, "frames", 1))
        if isinstance(subject, Phantom):
            recorder.add_tissues(subject.maps)
        if scenario.device or scenario.faults:
            from camera_sim.device import counters_of

            recorder.add_counters(counters_of(subject.status()))
    return subject


def vectors(scenario: Scenario | PathLike, folder: PathLike, overrides: Mapping[str, Any] | None = None) -> None:
    """Write a block sensor's golden vectors and waveform into a folder."""
    from camera_sim.golden import GoldenVectors

    scenario, inputs = resolved(scenario, overrides)
    with filling(folder, inputs) as scratch:
        GoldenVectors.of(_sensor(scenario, "golden vectors are"), scenario.light(), scenario.seed).write(scratch)


def _sensor(scenario: Scenario, what: str) -> BlockSensor:
    if not isinstance(sensor := scenario.instrument, BlockSensor):
        raise recon.InputError(f"{what} for instrument.kind = 'block_sensor', not '{sensor.kind}'")
    return sensor


def characterize(
    scenario: Scenario | PathLike, folder: PathLike, overrides: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Write a block sensor's datasheet into a folder. The scene gives only its size. Returns what metrics.json holds."""
    from scenarios.report.datasheet import write_datasheet

    scenario, inputs = resolved(scenario, overrides)
    sensor = _sensor(scenario, "a datasheet is").model_copy(update={"mosaic": None})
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

    scenario, inputs = resolved(scenario, overrides)
    with filling(folder, inputs) as scratch:
        subject = _record(scenario, path := scratch / "measurement.h5", progress)
        if isinstance(instrument := scenario.instrument, CpmgScanner):
            fit = scenario.fit if instrument.echoes >= 3 else None
            return write_report(path, scratch, scenario.solver.method, scenario.solver, progress, fit=fit)
        more = []
        if scenario.device or scenario.faults:
            from scenarios.report.timeline import timeline_section

            more.append(timeline_section(subject))
        with streaming_truth(path) as truths:
            rivals = instrument.rivals(Still(truths[len(truths) // 2], full_scale=1.0), scenario.seed)
        return write_report(path, scratch, scenario.solver.method, scenario.solver, progress, rivals, more=more)

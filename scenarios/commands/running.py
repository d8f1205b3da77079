"""From a scenario to a measurement file, and on to a report."""

import recon
from recon.measurement.basics import Metrics, PathLike, Progress, ticker
from recon.measurement.io.atomic import filling, refuse_inputs
from recon.measurement.io.reader import streaming_truth
from scenarios.config.loading import Given, Overrides, resolved
from scenarios.config.schema import Scenario, Simulation


def simulate(scenario: Given, output: PathLike, overrides: Overrides = None, progress: Progress | None = None) -> None:
    """Write the measurement file that a scenario describes, with its truth, frame by frame."""
    scenario, inputs = resolved(scenario, overrides)
    refuse_inputs(output, inputs)
    _record(scenario, output, progress)


def _record(scenario: Scenario, output: PathLike, progress: Progress | None) -> Simulation:
    with recon.recording(output, scenario.toml()) as recorder:
        simulation = scenario.simulation()
        for frame, truth in simulation.frames:
            recorder.append(frame, truth)
            ticker(progress, "simulate", scenario.instrument.frame_count())(frame.number + 1)
        if simulation.tissues:
            recorder.add_tissues(simulation.tissues)
        if simulation.device:
            from camera_sim.device.device import counters_of

            recorder.add_counters(counters_of(simulation.device.status()))
    return simulation


def run(scenario: Given, folder: PathLike, overrides: Overrides = None, progress: Progress | None = None) -> Metrics:
    """Simulate, reconstruct and report into a folder. Returns what metrics.json holds."""
    from scenarios.report.reconstruction import write_report

    scenario, inputs = resolved(scenario, overrides)
    with filling(folder, inputs) as scratch:
        device = _record(scenario, path := scratch / "measurement.h5", progress).device
        more = []
        if device:
            from scenarios.report.timeline import timeline_section

            more.append(timeline_section(device))
        with streaming_truth(path) as truths:
            baselines = scenario.instrument.baselines(truths[len(truths) // 2], scenario.seed)
        solver = scenario.solver
        return write_report(path, scratch, solver.method, solver, progress, baselines, scenario.fit, more)

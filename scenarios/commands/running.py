"""From a scenario to a measurement file, and on to a report."""

import math

import recon
from mri_sim import CpmgScanner
from recon.measurement.basics import Metrics, PathLike, Progress, ticker
from recon.measurement.io.atomic import check_room, refuse_inputs
from recon.measurement.io.outputs import Output
from recon.measurement.io.reader import streaming_truth
from recon.measurement.io.writer import stored_bytes
from scenarios.config.loading import Given, Overrides, resolved
from scenarios.config.schema import Scenario, Simulation


def simulate(scenario: Given, output: PathLike, overrides: Overrides = None, progress: Progress | None = None) -> None:
    """Write the measurement file that a scenario describes, with its truth, frame by frame."""
    scenario, inputs = resolved(scenario, overrides)
    refuse_inputs(output, inputs)
    _record(scenario, output, progress)


def _record(
    scenario: Scenario, output: PathLike, progress: Progress | None, home: PathLike | None = None, estimates: int = 0
) -> Simulation:
    """`home` is the folder that is also to hold this many `estimates` of each frame."""
    with recon.recording(output, scenario.toml()) as recorder:
        simulation = scenario.simulation()
        count = simulation.length
        for index, (frame, truth) in enumerate(simulation.frames):
            if index < 2:  # only the second frame shows whether each has a truth of its own
                pictures = estimates + (index == 1 and truth is not None)
                size = count * (stored_bytes(frame) + 4 * math.prod(frame.setup.operator.shape) * pictures)
                check_room(home or output, size)
            recorder.append(frame, truth)
            ticker(progress, "simulate", count)(frame.number + 1)
        if simulation.tissues:
            recorder.add_tissues(simulation.tissues)
        if simulation.device:
            from camera_sim.device.device import counters_of

            recorder.add_counters(counters_of(simulation.device.status()))
    return simulation


def run(scenario: Given, folder: PathLike, overrides: Overrides = None, progress: Progress | None = None) -> Metrics:
    """Simulate, reconstruct and report into a folder. Returns what metrics.json holds."""
    from scenarios.report.reconstruction import report_names, write_report
    from scenarios.report.timeline import TIMELINE_NAMES, timeline_section

    scenario, inputs = resolved(scenario, overrides)
    solver = scenario.solver
    is_scan = isinstance(scenario.instrument, CpmgScanner)
    names = ["measurement.h5", *report_names(solver.method, is_scan, has_truth=True, is_fitted=True)]
    names += () if is_scan else ("ordinary-camera.png", "binned-readout.png")
    names += TIMELINE_NAMES if scenario.device or scenario.faults else ()
    with Output(folder, "run", names, inputs).filling() as scratch:
        simulation = _record(scenario, path := scratch / "measurement.h5", progress, folder, len(solver.method))
        more = [timeline_section(simulation.device)] if simulation.device else []
        costs = scenario.instrument.costs(simulation.scene)
        with streaming_truth(path) as truths:
            baselines = scenario.instrument.baselines(truths[len(truths) // 2], scenario.seed)
        return write_report(path, scratch, solver.method, solver, progress, baselines, scenario.fit, more, costs)

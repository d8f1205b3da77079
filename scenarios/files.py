"""The commands that start from a user's files."""

from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.formats.output import check_output, write_frames
from recon.measurement.atomic import PathLike, filling, refuse_inputs
from recon.solvers.estimate import Progress


def import_files(
    readings: PathLike,
    patterns: PathLike,
    shape: tuple[int, int],
    output: PathLike,
    report: PathLike | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> None:
    """Write a lab's readings as a measurement file. `options` are those of `recon.import_readings`.

    Args:
        report: A folder that also gets the default reconstruction and its report.
    """
    refuse_inputs(output, [readings, patterns])
    measurement = recon.import_readings(readings, patterns, shape, **options)
    if report is None:
        recon.write(output, measurement)
        return
    from scenarios.report.reconstruction import write_report

    with filling(report, [readings, patterns]) as scratch:
        recon.write(output, measurement)
        write_report(Path(output), scratch, ["auto"], "normal", progress)


def reconstruct_file(
    path: PathLike,
    output: PathLike,
    method: str = "auto",
    effort: str = "normal",
    report: PathLike | None = None,
    progress: Progress | None = None,
) -> None:
    """Reconstruct a measurement file, frame by frame, into the format that `output`'s suffix names.

    Args:
        report: A folder that also gets the report.
    """
    refuse_inputs(output, [path])
    with recon.streaming(path) as measurement:
        frames = len(measurement)
        check_output(Path(output), frames, measurement.operator.shape[0])
        if report is None:
            estimates = recon.reconstruct_frames(measurement, method, effort, progress)
            write_frames(Path(output), (estimate.image for estimate in estimates), frames)
            return
    from scenarios.report.reconstruction import write_report

    with filling(report, [path]) as scratch:
        write_report(Path(path), scratch, [method], effort, progress)
        images = np.load(scratch / "estimate.npy", mmap_mode="r")
        write_frames(Path(output), images if frames > 1 else [images], frames)
        del images  # Windows won't move a file that is mapped

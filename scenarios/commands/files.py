"""The commands that start from a user's files."""

import io
import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.estimate import Learning
from recon.formats import measurements
from recon.formats.suffixes import can
from recon.measurement import FourierOperator
from recon.measurement.basics import Array, PathLike, Progress
from recon.measurement.io.atomic import check_room, real, refuse_inputs
from recon.measurement.io.dictionaries import is_dictionary
from recon.measurement.io.outputs import Output, with_parts
from recon.measurement.io.reader import streaming_truth
from recon.solve import LEARNERS, check_method, check_options, solve_frames
from recon.solvers.options import Options
from scenarios.commands.estimates import Pictures, sigma_path
from scenarios.commands.regions import RegionTable, regions_path


def import_files(
    readings: PathLike,
    patterns: PathLike | None,
    shape: tuple[int, int] | None,
    output: PathLike,
    report: PathLike | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> None:
    """Write a lab's readings, or an MRI scanner's files, as a measurement file. `options` are those of `recon.import_readings`.

    Args:
        report: A folder that also gets the default reconstruction and its report.
    """
    from recon.formats.lab import dmd

    inputs = [readings, *(dmd.files_of(Path(patterns)) if patterns else measurements.files_of(Path(readings)))]
    inputs += [options["psf"]] if isinstance(options.get("psf"), str | os.PathLike) else []
    refuse_inputs(output, inputs)
    measurement = recon.import_readings(readings, patterns, shape, **options)
    if report is None:
        recon.write(output, measurement)
        return
    from scenarios.report.reconstruction import write_report

    pages = _report(report, "auto", measurement, False, inputs, [Path(output)])
    with pages.filling() as scratch:
        recon.write(output, measurement)
        write_report(Path(output), scratch, ["auto"], Options(), progress)


def _report(
    folder: PathLike,
    method: str,
    measurement: recon.Measurement,
    has_truth: bool,
    inputs: list[Any],
    besides: list[Path],
) -> Output:
    from scenarios.report.page import PAGE_NAMES
    from scenarios.report.reconstruction import report_names

    for path in besides:
        if real(path) in [real(Path(folder, name)) for name in PAGE_NAMES]:
            raise recon.InputError(f"{path} is the report's own; give the output another name")
    check_room(folder, 4 * len(measurement) * math.prod(measurement.operator.shown_shape))
    names = report_names([method], isinstance(measurement.operator, FourierOperator), has_truth)
    return Output(folder, "report", names, inputs, besides)


def reconstruct_file(
    path: PathLike,
    output: PathLike,
    method: str = "auto",
    effort: str = "normal",
    report: PathLike | None = None,
    progress: Progress | None = None,
    save_dictionary: PathLike | None = None,
    uncertainty: bool = False,
    regions: PathLike | None = None,
    **options: Any,
) -> list[str]:
    """Reconstruct a measurement file or an MRI scanner's own, frame by frame, into the format that `output`'s suffix names.

    Returns the names of the faults that were mended in any frame.

    Args:
        report: A folder that also gets the report.
        save_dictionary: A file for the atoms that the method learns.
        uncertainty: Also write each value's standard deviation, to `sigma_path(output)`.
        regions: A picture of labels. The light in each region is written to a table, OUT-regions.csv.
        options: As for `recon.reconstruct`.
    """
    method = check_method(method)
    settings = check_options([method], options | {"effort": effort})
    path = Path(path)
    inputs = [*measurements.files_of(path), *settings.files(), *filter(None, [regions])]
    output = Path(output)
    if save_dictionary:
        _check_dictionary(Path(save_dictionary), method, inputs)
    with measurements.streaming(path) as measurement, ExitStack() as stack:
        refuse_inputs(output, inputs)
        pictures = Pictures(measurement)
        parts = pictures.check(output, 1 + uncertainty)
        parts += [sigma_path(output), *pictures.check(sigma_path(output), 1)] if uncertainty else []
        parts += [regions_path(output)] if regions else []
        table = RegionTable(Path(regions), measurement) if regions else None
        mends: set[str] = set()
        estimates = solve_frames(measurement, method, settings, progress, uncertainty, quiet=report is not None)
        if report is not None:
            if measurements.is_from_a_scanner(path):  # a report reads a measurement file
                path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "measurement.h5")
                recon.write(path, measurement)
            with streaming_truth(path) as truth:
                besides = [output, *parts, *map(Path, filter(None, [save_dictionary]))]
                pages = _report(report, method, measurement, truth is not None, inputs, besides)
            scratch = stack.enter_context(pages.filling())
        pending = stack.enter_context(with_parts(output, [part.name for part in parts], inputs))
        if report is not None:
            from scenarios.report.reconstruction import write_report

            mends.update(write_report(path, scratch, [method], settings, progress)["mends"])
            estimates = estimates if uncertainty or table else _reported(scratch, measurement)
        sigmas = stack.enter_context(tempfile.TemporaryFile(dir=pending.parent))  # on disk, so that memory stays flat

        def images() -> Iterator[Array]:
            for index, estimate in enumerate(estimates):
                if save_dictionary and estimate.learning.atoms is not None and index == len(measurement) // 2:
                    recon.write_dictionary(save_dictionary, estimate.learning.atoms)
                if estimate.sigma is not None:
                    np.save(buffer := io.BytesIO(), estimate.sigma)  # straight to a file, it would hide a full disk
                    sigmas.write(buffer.getbuffer())
                if table:
                    table.add(index, estimate)
                mends.update(estimate.findings.mends)
                yield estimate.image

        pictures.write(pending, images())
        if uncertainty:
            sigmas.seek(0)
            pictures.write(sigma_path(pending), (np.load(sigmas) for _ in range(len(measurement))))
        if table:
            table.write(regions_path(pending))
    return sorted(mends)


def _check_dictionary(path: Path, method: str, inputs: list[Any]) -> None:
    refuse_inputs(path, inputs)
    if method not in LEARNERS:
        raise recon.InputError(f"{method} learns no dictionary to save")
    if can("frames", path):  # or it might be the picture's own file
        raise recon.InputError(f"{path}: a dictionary is an HDF5 file; name it .h5")
    if path.exists() and not is_dictionary(path):
        raise recon.InputError(f"{path} is in the way, and is no dictionary; move it, or save to another name")


def _reported(folder: Path, measurement: recon.Measurement) -> Iterator[recon.Estimate]:
    """The estimates that a report left in its folder."""
    images = np.load(folder / "estimate.npy", mmap_mode="r")
    atoms = recon.read_dictionary(folder / "dictionary.h5") if (folder / "dictionary.h5").exists() else None
    for image in images if len(measurement) > 1 else [images]:
        yield recon.Estimate(np.array(image), measurement.noise, Learning(atoms))

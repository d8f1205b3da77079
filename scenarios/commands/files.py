"""The commands that start from a user's files."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.estimate import Learning
from recon.formats.output import check_output, write_frames
from recon.formats.suffixes import can, function_for
from recon.measurement import FourierOperator
from recon.measurement.basics import Array, PathLike, Progress
from recon.measurement.io.atomic import filling, refuse_inputs
from recon.solve import check_method, check_options, solve_frames
from recon.solvers.options import Options

_LEARNERS = ("poisson-dl", "joint-dl", "ksvd")


def import_files(
    readings: PathLike,
    patterns: PathLike | None,
    shape: tuple[int, int] | None,
    output: PathLike,
    report: PathLike | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> None:
    """Write a lab's readings as a measurement file. `options` are those of `recon.import_readings`.

    Args:
        report: A folder that also gets the default reconstruction and its report.
    """
    inputs = [readings, *filter(None, [patterns])]
    refuse_inputs(output, inputs)
    measurement = recon.import_readings(readings, patterns, shape, **options)
    if report is None:
        recon.write(output, measurement)
        return
    from scenarios.report.reconstruction import write_report

    with filling(report, inputs) as scratch:
        recon.write(output, measurement)
        write_report(Path(output), scratch, ["auto"], Options(), progress)


def reconstruct_file(
    path: PathLike,
    output: PathLike,
    method: str = "auto",
    effort: str = "normal",
    report: PathLike | None = None,
    progress: Progress | None = None,
    save_dictionary: PathLike | None = None,
    uncertainty: bool = False,
    **options: Any,
) -> None:
    """Reconstruct a measurement file, frame by frame, into the format that `output`'s suffix names.

    Args:
        report: A folder that also gets the report.
        save_dictionary: A file for the atoms that the method learns.
        uncertainty: Also write each value's standard deviation, to `sigma_path(output)`.
        options: As for `recon.reconstruct`.
    """
    method = check_method(method)
    settings = check_options([method], options | {"effort": effort})
    inputs = [path, *settings.files()]
    for each in filter(None, (output, save_dictionary, sigma_path(output) if uncertainty else None)):
        refuse_inputs(each, inputs)
    if save_dictionary and method not in _LEARNERS:
        raise recon.InputError(f"{method} learns no dictionary to save")
    with recon.streaming(path) as measurement, ExitStack() as stack:
        check_output(Path(output), len(measurement), measurement.operator.shape[0])
        estimates = solve_frames(measurement, method, settings, progress, uncertainty)
        if report is not None:
            from scenarios.report.reconstruction import write_report

            scratch = stack.enter_context(filling(report, inputs))
            write_report(Path(path), scratch, [method], settings, progress)
            estimates = estimates if uncertainty else _reported(scratch, measurement)
        sigmas = stack.enter_context(tempfile.TemporaryFile())  # they wait on disk, so that memory stays flat

        def images() -> Iterator[Array]:
            for index, estimate in enumerate(estimates):
                if save_dictionary and estimate.learning.atoms is not None and index == len(measurement) // 2:
                    recon.write_dictionary(save_dictionary, estimate.learning.atoms)
                if estimate.sigma is not None:
                    np.save(sigmas, estimate.sigma)
                yield estimate.image

        write_frames(Path(output), images(), len(measurement))
        if uncertainty:
            sigmas.seek(0)
            write_frames(sigma_path(output), (np.load(sigmas) for _ in range(len(measurement))), len(measurement))


def sigma_path(output: PathLike) -> Path:
    """picture.npy has picture-sigma.npy beside it. A PNG has no units, so it gets a TIFF."""
    output = Path(output)
    return output.with_name(f"{output.stem}-sigma{'.tif' if output.suffix.lower() == '.png' else output.suffix}")


def _reported(folder: Path, measurement: recon.Measurement) -> Iterator[recon.Estimate]:
    """The estimates that a report left in its folder."""
    images = np.load(folder / "estimate.npy", mmap_mode="r")
    atoms = recon.read_dictionary(folder / "dictionary.h5") if (folder / "dictionary.h5").exists() else None
    for image in images if len(measurement) > 1 else [images]:
        yield recon.Estimate(np.array(image), measurement.noise, Learning(atoms))


def export(path: PathLike, output: PathLike, scale: int | None = None, mirrors: tuple[int, int] | None = None) -> None:
    """Write a scan as ISMRMRD (.h5 or .mrd) or for BART (.cfl), or a camera's patterns as a folder of 1-bit images.

    Args:
        scale: Mirrors along a pixel's side. By default the most that fit `mirrors`; or 1, and 16 for grey patterns.
        mirrors: The mirror array's height and width. By default the patterns' own.
    """
    from recon.formats.lab import dmd

    output = Path(output)
    refuse_inputs(output, [path])
    with recon.streaming(path) as measurement:
        if isinstance(measurement.operator, FourierOperator):
            function_for("export", output)(output, measurement)
        elif can("export", output):
            raise recon.InputError(
                f"{path} is a camera's, whose patterns go into a folder; {output.suffix} is for scans"
            )
        else:
            dmd.write(output, measurement.operator, scale, mirrors)

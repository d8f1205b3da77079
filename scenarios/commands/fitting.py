"""Fitting from file to folder."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.formats import measurements
from recon.formats.stack import Stack
from recon.formats.stacks import read_beside, read_stack
from recon.formats.suffixes import is_format
from recon.measurement import FourierOperator, Frame
from recon.measurement.basics import Array, InputError, PathLike, Progress, naming
from recon.measurement.basics.labels import whole_labels
from recon.measurement.echoes.tissues import TissueMaps
from recon.measurement.io.outputs import Output
from recon.measurement.io.reader import read_tissues
from recon.relaxometry.options import FitOptions
from recon.relaxometry.series import on_grid
from recon.solve import check_method
from scenarios.commands.echo_series import echo_times, echoes_last, is_gradient_echo, scanned
from scenarios.config.pulse_files import read_pulse_files
from scenarios.config.tissue_tables import read_labels

_NEARLY_ALL = 0.9
_POOR_K_SPACE = 1.25  # residuals over the noise. Estimated coil maps leave up to this of a sound scan


@dataclass(frozen=True)
class Job:
    """A series, and all that comes with it. For a scan, `series` holds only the geometry until it is reconstructed."""

    path: Path
    series: Stack
    measurement: recon.Measurement | None
    echo_times_s: Array
    mask: Array | None
    b1: Array | None
    labels: Array | None
    files: list[Path]
    key: str | None

    @classmethod
    def read(
        cls,
        path: Path,
        key: str | None,
        times_ms: tuple[float | None, float | None, Sequence[float] | None],
        mask: PathLike | None,
        b1_map: PathLike | None,
        regions: PathLike | None,
    ) -> Job:
        """`times_ms` are the spacing, the first time and the list, as far as the user gave them."""
        measurement = None
        if measurements.holds_measurement(path, key):
            measurement = measurements.read(path)
            is_kspace = isinstance(measurement.operator, FourierOperator)
            if not (is_kspace or measurement.is_placed):
                raise InputError(f"{path} is a camera's measurement, not an MRI scan")
            images = None if is_kspace else np.moveaxis(measurement.readings, 1, -1)
            with naming(path):
                series = scanned(measurement, images, measurements.files_of(path), key)
            measurement = measurement if is_kspace else None
        else:
            series = echoes_last(read_stack(path, key, is_series=True))
        times = echo_times(path, series.echo_times_s, series.array.shape, *times_ms)
        files = list(series.files)

        def beside(file: PathLike | None, what: str) -> Array | None:
            if not file:
                return None
            if what == "label map" and not is_format(Path(file), "nifti"):
                values, own = read_labels(Path(file), None, "a file that holds the labels alone"), [Path(file)]
            else:
                values, stack = read_beside(Path(file), series, what)
                own = stack.files
            files.extend(own)
            with naming(file):
                values = on_grid(values, series.array.shape[:-1], what)
                return whole_labels(values) if what == "label map" else values

        maps = beside(mask, "mask"), beside(b1_map, "B1 map"), beside(regions, "label map")
        return cls(path, series, measurement, times, *maps, files, key)

    def fit_into(self, folder: Path, options: FitOptions, method: str | None, progress: Progress | None) -> recon.Maps:
        """Write the maps, the choices and the report."""
        from recon.relaxometry.fitting import fit_quietly
        from recon.relaxometry.scoring import map_metrics
        from scenarios.report.map_files import write_maps, write_regions
        from scenarios.report.maps import map_sections
        from scenarios.report.page import write_page

        series, tissues, findings = self._images(method, progress)
        with naming(self.path):
            maps = fit_quietly(series.array, self.echo_times_s, self.mask, options, progress, self.b1)
        maps = replace(maps, warnings=findings + maps.warnings)
        write_maps(folder, maps, series.header if series.kind == "nifti" else None)
        if self.labels is not None:
            write_regions(folder, maps, self.labels)
        sections = map_sections({method or "auto" if tissues else "": maps}, series.array, self.echo_times_s, tissues)
        write_page(folder, "T2 and myelin water", sections, map_metrics(maps, tissues))
        return maps

    def _images(self, method: str | None, progress: Progress | None) -> tuple[Stack, TissueMaps | None, list[str]]:
        """The echoes, a simulated scan's truth, and what is amiss before the fit."""
        from recon.misfit import residuals_of
        from scenarios.report.scoring import TOO_LARGE, verdict_on

        is_t2_star = self.series.kind == "nifti" and is_gradient_echo(self.series)
        findings = ["These are gradient echoes, so the maps show T2*, not T2."] * is_t2_star
        if self.measurement is None:
            if method:
                raise InputError(
                    f"{self.path} holds images, and --method only reconstructs k-space; to denoise, run denoise first"
                )
            return self.series, None, findings
        if check_method(method or "auto") == "linear" and _share_read(self.measurement[0]) < _NEARLY_ALL:
            findings.append(
                "The scan leaves out lines of k-space, so linear's images have aliases or blur, and so do the maps. Use auto."
            )
        estimates = list(recon.reconstruct_frames(self.measurement, method or "auto", progress=progress))
        misfits = [residuals_of(frame, each) for frame, each in zip(self.measurement, estimates, strict=True)]
        sizes = [math.sqrt(np.mean(each**2)) for each in misfits if verdict_on(each) == TOO_LARGE]
        poor = [each for each in sizes if each > _POOR_K_SPACE]
        if poor:
            findings.append(
                f"The reconstruction doesn't explain the k-space of {len(poor)} of {len(misfits)} slices: its residuals are up "
                f"to {max(poor):.1f} times the noise. Look for motion, fold-over or too few calibration lines."
            )
        series = scanned(self.measurement, [each.image for each in estimates], [], self.key)
        tissues = None if measurements.is_raw(self.path) else read_tissues(self.path)
        return series, tissues and tissues.slices_last(), findings


def _share_read(frame: Frame) -> float:
    operator = frame.setup.operator
    return int(np.count_nonzero(frame.used)) / (math.prod(operator.shape) * operator.axis_lengths["coil"])


def fit_options(options: dict[str, Any]) -> tuple[FitOptions, list[Path]]:
    """Checked, with the files of pulses that they name."""
    files = read_pulse_files(options := dict(options))
    return FitOptions.checked(options), files


def output_names(options: FitOptions) -> Iterable[str]:
    from scenarios.report.map_files import REGIONS_NAME
    from scenarios.report.maps import map_names
    from scenarios.report.page import PAGE_NAMES

    return [*PAGE_NAMES, REGIONS_NAME, *map_names(windows=list(options.windows))]


def fit_file(
    path: PathLike,
    folder: PathLike,
    progress: Progress | None = None,
    *,
    echo_spacing_ms: float | None = None,
    first_echo_ms: float | None = None,
    echo_times_ms: Sequence[float] | None = None,
    mask: PathLike | None = None,
    b1_map: PathLike | None = None,
    regions: PathLike | None = None,
    key: str | None = None,
    method: str | None = None,
    **options: Any,
) -> recon.Maps:
    """Fit a series, and write its maps as NIfTI, with a report.

    Args:
        first_echo_ms: By default one spacing.
        b1_map: A file of measured flip angles over nominal, or percent.
        regions: A file of labels. Each region gets a row in regions.csv.
        method: That reconstructs k-space first; by default `auto`.
        options: As for `recon.fit`. A profile or a pulse may be a file's name.
    """
    settings, files = fit_options(options)
    job = Job.read(Path(path), key, (echo_spacing_ms, first_echo_ms, echo_times_ms), mask, b1_map, regions)
    with Output(folder, "fit", output_names(settings), [*job.files, *files]).filling() as scratch:
        maps = job.fit_into(scratch, settings, method, progress)
    for warning in maps.warnings:
        logging.getLogger("fewphoton").warning(warning)
    return maps

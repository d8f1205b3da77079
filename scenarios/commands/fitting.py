"""Fitting from file to folder."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.formats import ismrmrd
from recon.formats.scanners import nifti
from recon.formats.stack import Stack
from recon.formats.stacks import read_beside, read_stack
from recon.formats.suffixes import function_for
from recon.measurement import FourierOperator
from recon.measurement.basics import Array, InputError, PathLike, Progress, naming
from recon.measurement.io.outputs import Output
from recon.measurement.io.reader import read_tissues
from recon.relaxometry.options import FitOptions
from recon.relaxometry.series import checked_times, is_plausible

_SAME_WITHIN_S = 1e-4


def fit_file(
    path: PathLike,
    folder: PathLike,
    progress: Progress | None = None,
    *,
    echo_spacing_ms: float | None = None,
    first_echo_ms: float | None = None,
    echo_times_ms: Sequence[float] | None = None,
    mask: PathLike | None = None,
    key: str | None = None,
    method: str | None = None,
    **options: Any,
) -> recon.Maps:
    """Fit a series, and write its maps as NIfTI, with a report.

    Args:
        first_echo_ms: By default one spacing.
        method: That reconstructs a measurement or an ISMRMRD file first; by default `auto`.
        options: As for `recon.fit`.
    """
    from recon.relaxometry.scoring import map_metrics
    from scenarios.report.maps import map_names, map_sections, write_maps
    from scenarios.report.page import PAGE_NAMES, write_page

    path = Path(path)
    FitOptions.checked(options)
    measurement = None
    if ismrmrd.holds_measurement(path, key):
        measurement = function_for("measurement", path)(path)
        if not isinstance(measurement.operator, FourierOperator):
            raise InputError(f"{path} is a camera's measurement, not an MRI scan")
        empty = np.broadcast_to(np.float32(0), (len(measurement) * math.prod(measurement.operator.shape),))
        series = scanned(empty, measurement, [path])
    elif method:
        raise InputError(f"{path} holds images, and --method only reconstructs k-space; to denoise, run denoise first")
    else:
        series = _echoes_last(read_stack(path, key, is_series=True))
    times = _echo_times(path, series.echo_times_s, series.array.shape, echo_spacing_ms, first_echo_ms, echo_times_ms)
    if series.kind == "nifti" and _is_gradient_echo(series):
        logging.getLogger("fewphoton").warning("These are gradient echoes, so the maps show T2*, not T2.")
    inside, masking = read_beside(Path(mask), series, "mask") if mask else (None, series)
    with Output(folder, "fit", [*PAGE_NAMES, *map_names()], [*series.files, *masking.files]).filling() as scratch:
        tissues = None
        if measurement:
            tissues = None if ismrmrd.is_ismrmrd(path) else read_tissues(path)
            series = scanned(recon.reconstruct(measurement, method or "auto", progress=progress).image, measurement, [])
        with naming(path):
            maps = recon.fit(series.array, times, inside, progress, **options)
        write_maps(scratch, maps, series.header if series.kind == "nifti" else None)
        fitted = {method or "auto" if tissues else "": maps}
        images = series.array[..., np.argsort(times)]
        write_page(scratch, "T2 and myelin water", map_sections(fitted, images, tissues), map_metrics(maps, tissues))
    return maps


def _is_gradient_echo(series: Stack) -> bool:
    sequence = str(series.header.extra.get("sidecar", {}).get("ScanningSequence", ""))
    return ("GR" in sequence and "SE" not in sequence) or "_MEGRE" in series.files[0].name


def _echoes_last(stack: Stack) -> Stack:
    axis = stack.channel_axis
    if axis is None or axis >= stack.array.ndim:
        return stack
    return replace(stack, array=np.moveaxis(stack.array, axis, -1), channel_axis=stack.array.ndim - 1)


def scanned(image: Array, measurement: recon.Measurement, files: list[Path]) -> Stack:
    """A scan's estimate as a series [y, x, slice, echo], placed as the scan says."""
    channels, *sides = measurement.operator.shape
    settings = measurement.settings
    affine = settings.get("affine") or np.diag([*(1e3 * np.array(settings.get("voxel_size_m", (1e-3,) * 3))), 1])
    images = np.moveaxis(image.reshape(-1, *sides, channels), 0, 2)
    header = nifti.placed(np.reshape(affine, (4, 4)))
    times = settings.get("echo_times_s")
    return Stack(images, "nifti", files, header, 3, echo_times_s=times, is_nominal="affine" not in settings)


def _echo_times(
    path: Path, stated: Any, shape: tuple[int, ...], spacing_ms: float | None, first_ms: float | None, listed_ms: Any
) -> Array:
    """The times that the user gives, or else the file. Where both are plausible, they must agree."""
    with naming(path):
        stated = None if stated is None else np.atleast_1d(np.asarray(stated, float))
        if listed_ms is not None and (spacing_ms is not None or first_ms is not None):
            raise InputError("--echo-times-ms lists every echo; leave out --echo-spacing-ms and --first-echo-ms")
        if listed_ms is not None:
            times = np.array(listed_ms, float) / 1e3
        elif spacing_ms is not None:
            lone = 1e3 * stated[0] if stated is not None and is_plausible(stated) else spacing_ms
            times = ((lone if first_ms is None else first_ms) + spacing_ms * np.arange(shape[-1])) / 1e3
        elif stated is None or len(stated) == 1 < shape[-1]:
            raise InputError("the echo times are missing; give --echo-spacing-ms, with --first-echo-ms if that differs")
        elif first_ms is not None and abs(first_ms / 1e3 - stated.min()) > _SAME_WITHIN_S:
            raise InputError(f"the file puts the first echo at {1e3 * stated.min():g} ms, not {first_ms:g}")
        else:
            return checked_times(stated, shape)
        times = checked_times(times, shape)
        if stated is None or len(stated) != len(times) or not is_plausible(stated):
            return times
        if np.abs(np.sort(stated) - np.sort(times)).max() > max(_SAME_WITHIN_S, 0.01 * times.max()):
            raise InputError(
                f"the file's echoes run from {1e3 * stated.min():g} to {1e3 * stated.max():g} ms, but the options' from "
                f"{1e3 * times.min():g} to {1e3 * times.max():g}; leave the options out, or mend the file"
            )
        return checked_times(stated, shape)

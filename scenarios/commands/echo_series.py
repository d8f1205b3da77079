"""A series of echo images as `fit` takes it, with its times."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.formats.scanners.series import one_of, series_of
from recon.formats.stack import Stack
from recon.measurement.basics import Array, InputError, naming
from recon.relaxometry.series import checked_times, is_plausible

_SAME_WITHIN_S = 1e-4


def is_gradient_echo(series: Stack) -> bool:
    sequence = str(series.header.extra.get("sidecar", {}).get("ScanningSequence", ""))
    return ("GR" in sequence and "SE" not in sequence) or "_MEGRE" in series.files[0].name


def echoes_last(stack: Stack) -> Stack:
    axis = stack.channel_axis
    if axis is None or axis >= stack.array.ndim:
        return stack
    return replace(stack, array=np.moveaxis(stack.array, axis, -1), channel_axis=stack.array.ndim - 1)


def scanned(
    measurement: recon.Measurement, images: Sequence[Array] | Array | None, files: list[Path], key: str | None = None
) -> Stack:
    """A scan's estimates, one for each frame, as a series [y, x, slice, echo]. Without them, it only has the geometry."""
    series = one_of(series_of(measurement, images), key)
    return (replace(series, array=series.array[..., :1]) if images is None else series.averaged()).stack(files, True)


def echo_times(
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

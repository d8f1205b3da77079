"""From a measurement to an estimate, by any method."""

import importlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from threadpoolctl import ThreadpoolController

from recon.measurement import InputError, Measurement
from recon.measurement.errors import unknown_name
from recon.solvers.estimate import Estimate, Progress

_MODULES = {"auto": "auto", "linear": "linear"}
EFFORT_NAMES = ("fast", "normal", "best")


def check_method(name: str) -> str:
    """A method's name as it is listed, or an error with the nearest."""
    method = name.strip().lower().replace("_", "-")
    if method not in _MODULES:
        raise InputError(unknown_name("method", name, _MODULES))
    return method


def reconstruct_frames(
    measurement: Measurement, method: str = "auto", effort: str = "normal", progress: Progress | None = None
) -> Iterator[Estimate]:
    """Like `reconstruct`, but yield one frame at a time, in bounded memory."""
    method = check_method(method)
    if effort.lower() not in EFFORT_NAMES:
        raise InputError(unknown_name("effort", effort, EFFORT_NAMES))

    def tick(frames: float) -> None:
        if progress:
            progress(method, frames / len(measurement))

    solver = importlib.import_module(f"recon.solvers.{_MODULES[method]}")
    estimates = solver.solve(measurement, tick, **({"effort": effort.lower()} if method == "auto" else {}))
    return _with_one_blas_thread(estimates)


def _with_one_blas_thread(estimates: Iterator[Estimate]) -> Iterator[Estimate]:
    """The solvers bring their own threads. BLAS's would spin against them, and round differently by thread count."""
    pools = ThreadpoolController()
    while True:
        with pools.limit(limits=1, user_api="blas"):
            estimate = next(estimates, None)
        if estimate is None:
            return
        yield estimate


def reconstruct(
    measurement: Measurement, method: str = "auto", effort: str = "normal", progress: Progress | None = None
) -> Estimate:
    """Recover the image, or the frames, from a measurement.

    Args:
        method: "auto", or "linear" for least squares with no prior.
        effort: "fast", "normal" or "best"; only `auto` has a use for it.
        progress: Called with a step's name and the share of it that is done.
    """
    estimates = list(reconstruct_frames(measurement, method, effort, progress))
    return (
        estimates[0]
        if len(estimates) == 1
        else replace(estimates[-1], image=np.stack([each.image for each in estimates]))
    )

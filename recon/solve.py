"""From a measurement to an estimate, by any method."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from recon.diagnosis.information import lack_of
from recon.estimate import Estimate, as_image
from recon.measurement import FourierOperator, Frame, InputError, Measurement, Operator, Setup
from recon.measurement.basics import Progress, Tick, ticker, unknown_name, unreported
from recon.solvers import needs
from recon.solvers.options import Options


@dataclass(frozen=True)
class _Method:
    """A solver in `recon.solvers`, imported only when used; why it can't take a measurement; the options that it heeds."""

    solver: str
    objection: Callable[[Setup], str | None] = lambda _: None
    options: tuple[str, ...] = ()
    undoes_blur: bool = False


_SPARSE = ("penalty", "iterations")
_LEARNED = (*_SPARSE, "atoms", "q", "optimiser", "dictionary")
LEARNERS = ("poisson-dl", "joint-dl", "ksvd")  # of dictionaries
LIVE_BATCH = 8  # frames that effort live shares among threads, where nobody waits for each
_DENOISER = "denoisers:solve"
_SCANS = "scans:solve"
_CAMERAS = "auto.cameras:solve"
_TRY_FAST = " But first try effort fast, since live loses much of a sparse scene or a test target."
_Pairs = Iterator[tuple[Frame, Estimate]]
METHODS = {
    "auto": _Method(_CAMERAS, options=("mend", "neighbours", "weights"), undoes_blur=True),
    "linear": _Method("linear:solve"),
    "poisson-dl": _Method("published.poisson_dl:solve", needs.counted_patches, _LEARNED),
    "spiral-dct": _Method("published.spiral:solve_dct", needs.counted_patches, _SPARSE),
    "spiral-haar": _Method("published.spiral:solve_haar", partial(needs.counted_patches, dyadic=True), _SPARSE),
    "spiral-tv": _Method("published.spiral:solve_tv", needs.counted, _SPARSE, undoes_blur=True),
    "joint-dl": _Method(_DENOISER, needs.every_pixel, (*_SPARSE, "channels")),
    "ksvd": _Method(_DENOISER, needs.every_pixel, ("iterations", "channels")),
    "kronecker": _Method(_DENOISER, needs.every_pixel, ("penalty", "channels")),
    "joint-wavelet": _Method(_DENOISER, needs.every_pixel, ("penalty", "channels")),
}


def check_method(name: str, known: Iterable[str] = METHODS) -> str:
    """A method's name as it is listed, or an error with the nearest."""
    method = name.strip().lower().replace("_", "-")
    if method not in known:
        raise InputError(unknown_name("method", name, known))
    return method


def check_options(methods: Sequence[str], values: dict[str, Any]) -> Options:
    """Validate options, and refuse any that none of the methods would heed."""
    options = Options.checked(values)
    for name, value in options:
        default = Options.model_fields[name].default
        is_set = value is not None if default is None else value != default
        users = [method for method, each in METHODS.items() if name in each.options]
        if is_set and users and not set(users) & set(methods):
            raise InputError(f"{name} has no effect on {' or '.join(methods)}; it is for {', '.join(users)}")
    if options.weights and options.effort != "best":
        raise InputError(f"weights have no effect at effort {options.effort}, which is untrained; choose effort best")
    return options


def check_weights(options: Options) -> None:
    """Refuse a bad file before any work, even where the data turn out not to need it."""
    if options.weights:
        from recon.priors.trained.prior import layers_of

        layers_of(options.weights)


def check_fit(method: str, measurement: Measurement) -> None:
    """Refuse a method that can't take this measurement, naming those that can."""
    measurement = measurement.unblurred()
    setups = [Setup(measurement.operator, measurement.noise), *measurement.changes.values()]
    objections = {name: next(filter(None, map(each.objection, setups)), None) for name, each in METHODS.items()}
    if isinstance(measurement.operator, FourierOperator) and not needs.has_all_readings(measurement):
        objections |= {name: needs.EVERY_PIXEL for name, each in METHODS.items() if each.solver == _DENOISER}
    if objections[method]:
        able = ", ".join(name for name, objection in objections.items() if not objection)
        raise InputError(f"{method} needs {objections[method]}; the methods that fit this measurement are {able}")


def solve_frames(
    frames: Measurement | Iterable[Frame],
    method: str,
    options: Options,
    progress: Progress | None,
    uncertainty: bool = False,
    quiet: bool = False,
    together: int = 1,
) -> Iterator[Estimate]:
    """Run a solver whose name and options have been checked. A frame with no information comes back as NaN.

    Frames that aren't gathered in a measurement are solved so many `together`, before the next are asked for.
    """
    check_weights(options)
    if isinstance(frames, Measurement):
        _check_solvable(frames, uncertainty)
        pairs = _solved(frames, method, options, progress)
    else:
        pairs = _arriving(frames, method, options, unreported, together)
    is_single = isinstance(frames, Measurement) and len(frames) == 1
    return _finished(pairs, method, options, uncertainty, quiet, is_single)


def _check_solvable(measurement: Measurement, uncertainty: bool) -> None:
    if uncertainty and (measurement.operator.is_volume or _is_from_a_console(measurement)):
        raise InputError("of a scan, error bars need 2-D k-space; fit gives each map's standard deviation in any case")
    for frame in measurement:
        if not (lack := lack_of(frame)) or not lack.is_total:
            return
    raise InputError(f"there is nothing to reconstruct: {lack and lack.reason}")


def _finished(
    pairs: _Pairs, method: str, options: Options, uncertainty: bool, quiet: bool, is_single: bool
) -> Iterator[Estimate]:
    plain = options.model_copy(update={"mend": False})  # for readings that we have drawn ourselves
    told = {False, True} if quiet else set()
    is_silent = quiet or method != "auto" or not options.mend
    for index, (frame, estimate) in enumerate(pairs):
        lack = lack_of(frame)
        if lack and lack.is_total not in told:
            told.add(lack.is_total)
            fate = " Frames like it are NaN." if lack.is_total else ""
            logging.getLogger("fewphoton").warning(f"In frame {index}, {lack.reason}.{fate}")
        if not (is_silent or lack or "affine" in frame.setup.settings):
            is_silent = _say_what_is_amiss(index, frame, estimate, is_single, options.effort)
        if lack and lack.is_total:
            unknown = np.full_like(estimate.image, np.nan)
            estimate = replace(estimate, image=unknown, sigma=unknown.real if uncertainty else None)
        elif uncertainty:
            from recon.uncertainty import uncertainty as error_bars

            sigma = error_bars(frame, estimate, lambda drawn: next(_solved(drawn, method, plain, None))[1])
            estimate = replace(estimate, sigma=sigma)
        estimate = replace(estimate, number=frame.number, timestamp_ns=frame.timestamp_ns)
        yield _as_shown(estimate, frame.setup.operator)


def _is_from_a_console(measurement: Measurement) -> bool:
    """Whether it holds a scanner's finished images, whose noise must be found from them."""
    return measurement.is_placed and not isinstance(measurement.operator, FourierOperator)


def _as_shown(estimate: Estimate, operator: Operator) -> Estimate:
    planes = operator.shape.planes(estimate.image)
    if (shown := operator.shown(planes)) is planes:
        return estimate
    sigma = None if estimate.sigma is None else as_image(operator.shown(operator.shape.planes(estimate.sigma)))
    return replace(estimate, image=as_image(shown), sigma=sigma, encoded=estimate.image)


def _say_what_is_amiss(index: int, frame: Frame, estimate: Estimate, is_single: bool, effort: str) -> bool:
    """Returns whether there was anything to say. The order of the readings is checked in the first frame alone."""
    if (index and not estimate.findings.mends) or isinstance(frame.setup.operator, FourierOperator):
        return False
    from recon.misfit import misfit_warning
    from recon.solvers.auto.mending import diagnose

    facts = diagnose(frame, estimate.findings)
    misfit = facts.get("fits_patterns", True) and misfit_warning(frame, estimate)
    warnings = facts["warnings"] + ([misfit + _TRY_FAST * (effort == "live")] if misfit else [])
    for warning in warnings:
        logging.getLogger("fewphoton").warning(f"Frame {index}, and maybe others. " * (not is_single) + warning)
    return bool(warnings)


def _solver_for(measurement: Measurement, method: str) -> str:
    if isinstance(measurement.operator, FourierOperator):
        solver = _SCANS
    else:
        solver = _DENOISER if method == "auto" and _is_from_a_console(measurement) else METHODS[method].solver
    is_correlated = method == "auto" and measurement.noise.spectrum is not None and needs.has_all_readings(measurement)
    return "denoisers:solve_correlated" if is_correlated else solver


def _solved(measurement: Measurement, method: str, options: Options, progress: Progress | None) -> _Pairs:
    if not METHODS[method].undoes_blur and (plain := measurement.unblurred()) is not measurement:
        pairs = zip(measurement, _solved(plain, method, options, progress), strict=True)
        return ((frame, replace(estimate, operator=own.setup.operator)) for frame, (own, estimate) in pairs)
    check_fit(method, measurement)
    solver = _solver_for(measurement, method)
    tick = ticker(progress, method, len(measurement))
    if solver == _CAMERAS and options.effort == "live":
        return _arriving(measurement, method, options, tick, LIVE_BATCH)
    solve = resolve_name(f"recon.solvers.{solver}")
    if solver in (_DENOISER, _SCANS):  # each serves several methods
        solve = partial(solve, method)
    return zip(measurement, _with_one_blas_thread(solve(measurement, tick, options.iterated())), strict=True)


def _arriving(frames: Iterable[Frame], method: str, options: Options, tick: Tick, together: int) -> _Pairs:
    solve = None
    pools, done = ThreadpoolController(), 0
    for batch in itertools.batched(frames, together, strict=False):
        if others := [each for each in batch if not isinstance(each, Frame)]:
            raise InputError(f"give a measurement, or a camera's frames, not {type(others[0]).__name__}")
        solve = solve or _stream_solver(batch[0], method, options)
        with _one_thread(pools):
            estimates = solve(batch)
        tick(done := done + len(batch))
        yield from zip(batch, estimates, strict=True)


def _stream_solver(first: Frame, method: str, options: Options) -> Callable[[Sequence[Frame]], list[Estimate]]:
    if options.effort == "live" and _solver_for(Measurement.of([first]), method) == _CAMERAS:
        from recon.solvers.live.stream import LiveSolver

        return LiveSolver(options.mend)
    return lambda frames: [next(_solved(Measurement.of([frame]), method, options, None))[1] for frame in frames]


@contextmanager
def _one_thread(pools: ThreadpoolController) -> Iterator[None]:
    """The solvers bring their own threads. BLAS's would spin against them, and round differently by thread count."""
    counts = [(pool, pool.num_threads) for pool in pools.lib_controllers if pool.user_api == "blas"]
    for pool, _ in counts:  # `pools.limit` would take a twentieth of a live frame's time
        pool.set_num_threads(1)
    try:
        yield
    finally:
        for pool, count in counts:
            pool.set_num_threads(count)


def _with_one_blas_thread(estimates: Iterator[Estimate]) -> Iterator[Estimate]:
    pools = ThreadpoolController()
    while True:
        with _one_thread(pools):
            estimate = next(estimates, None)
        if estimate is None:
            return
        yield estimate


def reconstruct_frames(
    measurement: Measurement | Iterable[Frame],
    method: str = "auto",
    effort: str = "normal",
    progress: Progress | None = None,
    uncertainty: bool = False,
    **options: Any,
) -> Iterator[Estimate]:
    """Like `reconstruct`, but yield one frame at a time, in bounded memory.

    It also takes frames as they arrive, such as `device.frames(100)`. Effort "live" is made for that.
    """
    method = check_method(method)
    settings = check_options([method], options | {"effort": effort})
    return solve_frames(measurement, method, settings, progress, uncertainty)


def reconstruct(
    measurement: Measurement,
    method: str = "auto",
    effort: str = "normal",
    progress: Progress | None = None,
    uncertainty: bool = False,
    **options: Any,
) -> Estimate:
    """Recover the image, or the frames, from a measurement.

    Args:
        method: One of `METHODS`; docs/methods.md describes them.
        effort: "live", "fast", "normal" or "best"; only `auto` has a use for it.
        progress: Called with a step's name and the share of it that is done.
        uncertainty: Also find each value's standard deviation, `sigma`. That takes about three times as long.
        options: The other keys of a scenario's `[solver]` table, such as `penalty`.
    """
    estimates = list(reconstruct_frames(measurement, method, effort, progress, uncertainty, **options))
    if len(estimates) == 1:
        return estimates[0]
    sigma = np.array([each.sigma for each in estimates]) if uncertainty else None
    return replace(estimates[-1], image=np.stack([each.image for each in estimates]), sigma=sigma, encoded=None)

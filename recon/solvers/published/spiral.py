"""SPIRAL-TAP (Harmany, Marcia and Willett, 2012): minimise the Poisson negative log-likelihood + lambda penalty(x), x >= 0.

Each step minimises a separable quadratic model whose curvature is Barzilai and Borwein's, and is accepted if it
improves on the worst of the last few objectives. Patches are separate problems, each with its own curvature.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from recon.estimate import Estimate, Learning, as_image
from recon.measurement import Measurement
from recon.measurement.basics import Array, Tick, part_of, unreported
from recon.priors.total_variation import Metric, flat_non_negative, total_variation
from recon.priors.transforms import dct_matrix, haar_matrix
from recon.solvers.options import Options
from recon.solvers.published.counts import Counts, best_penalty

_PATCH_ITERATIONS, _IMAGE_ITERATIONS, _TRIAL_ITERATIONS = 100, 1000, 80
_LATER_ITERATIONS = 350  # of a whole image, where they go on from its trials
_MEMORY, _DECREASE, _STIFFEN = 10, 0.1, 2.0  # the paper's M, sigma and eta
_TOLERANCE = 1e-7  # a run ends when 3 x `_MEMORY` iterations gain less than this share of the objective
_TV_STEPS, _DUAL_STEPS = 4, 10  # of each proximal step, which goes on from the last
_LEAN = 0.07  # a trial that goes on from a larger lambda keeps some of its smoothing, so near ties go to the larger
_LEAST_SCALE = 0.02  # of a black pixel's step, over that of a pixel of mean brightness
_LONE = 0.3  # over the root of the mean count, raises the penalties: a lone count pulls harder than noise does
_TRIED = 3.0 / 2.0 ** np.arange(9)  # penalties, in standard deviations of the gradient's noise


@dataclass(frozen=True)
class Penalty:
    """For rows of unknowns: each row's penalty, and the proximal step with each row's weight.

    Attributes:
        scale: Multiplies each unknown's step. The proximal step divides its squared change by that.
    """

    size: Callable[[Array], Array]
    prox: Callable[[Array, Array], Array]
    scale: Array | float = 1.0


def sparse_non_negative(points: Array, thresholds: Array, basis: Array, dual: Array) -> Array:
    """For each row p: argmin_{x >= 0} |x - p|^2 / 2 + threshold |(basis x)[1:]|_1, for an orthonormal basis.

    Alternates between the multipliers of the two terms, as Harmany, Marcia and Willett do. `dual` holds those of the
    bound. Rows that the bound doesn't touch are exact after one step.
    """
    result, rows = points, np.arange(0)
    for step in range(_DUAL_STEPS):
        active = rows if step else slice(None)
        lifted = points[active] + dual[active]
        removed = np.clip(lifted @ basis.T, -thresholds[active], thresholds[active])
        removed[:, 0] = 0
        free = points[active] - removed @ basis
        bound = np.maximum(-free, 0)
        moved = (bound != dual[active]).any(axis=1)
        dual[active] = bound
        if step:
            result[rows], rows = free + bound, rows[moved]
        else:
            result, rows = free + bound, np.flatnonzero(moved)
        if not len(rows):
            break
    return result


def in_basis(counts: Counts, transform: Callable[[int], Array]) -> Penalty:
    """The l1 norm of a patch's coefficients, with a DCT across channels. The mean is free, so brightness isn't biased."""
    factors = [dct_matrix(counts.operator.shape[0]), *map(transform, counts.blocks.block)]
    basis = reduce(np.kron, factors).astype(np.float32)
    dual = np.zeros((counts.blocks.grid.size, len(basis)), np.float32)
    return Penalty(
        lambda rows: np.abs(rows @ basis[1:].T) @ np.ones(len(basis) - 1, np.float32),
        lambda rows, weights: sparse_non_negative(rows, weights, basis, dual),
    )


def of_variation(counts: Counts) -> Penalty:
    """Dark parts of an image are far stiffer than bright ones, and would hold back the one step that all must take."""
    shape = counts.operator.shape
    levels = counts.first_rows().reshape(shape).mean(axis=0)
    metric = Metric.of(levels / (levels.mean() or 1) + np.float32(_LEAST_SCALE))
    dual = np.zeros((2, *shape), np.float32)
    return Penalty(
        lambda rows: np.array([total_variation(rows.reshape(shape))]),
        lambda rows, weights: flat_non_negative(rows.reshape(shape), weights.item(), dual, _TV_STEPS, metric).reshape(
            1, -1
        ),
        np.broadcast_to(metric.scale, shape).reshape(1, -1),
    )


def minimise(
    counts: Counts, penalty: Penalty, weight: float, steps: int, tick: Tick = unreported, start: Array | None = None
) -> tuple[Array, list[float]]:
    """The best rows that were reached, and the objective by iteration. A row whose step fails tries again in the next."""
    rows = counts.first_rows() if start is None else start
    signal = counts.project(rows)
    values, slopes = counts.deviance(signal)
    values += weight * penalty.size(rows)
    recent = np.tile(values, (_MEMORY, 1))
    best, best_values = rows, values
    objective = [float(values.sum())]
    curvature = _curvature(counts, signal, _squares(rows, penalty), signal, np.ones(len(rows)))
    for iteration in range(steps):
        lengths = (1 / curvature).astype(np.float32)[:, None]
        trial = penalty.prox(rows - lengths * penalty.scale * counts.backproject(slopes), weight * lengths)
        trial_signal = counts.project(trial)
        squares = _squares(trial - rows, penalty)
        trial_values, trial_slopes = counts.deviance(trial_signal)
        trial_values += weight * penalty.size(trial)
        failed = ~(trial_values <= recent.max(axis=0) - _DECREASE / 2 * curvature * squares)
        measured = _curvature(counts, trial_signal, squares, trial_signal - signal, curvature)
        curvature = np.where(failed, np.minimum(_STIFFEN * curvature, 1e30), measured)
        if failed.any():
            readings = (slice(None), failed) if counts.by_block else slice(None)
            trial[failed], trial_values[failed] = rows[failed], values[failed]
            trial_signal[readings], trial_slopes[readings] = signal[readings], slopes[readings]
        rows, values, signal, slopes = trial, trial_values, trial_signal, trial_slopes
        recent[iteration % _MEMORY] = values
        if (is_better := values < best_values).any():
            best = rows if is_better.all() else np.where(is_better[:, None], rows, best)
        best_values = np.minimum(values, best_values)
        objective.append(float(best_values.sum()))
        tick((iteration + 1) / steps)
        if len(objective) > 3 * _MEMORY and objective[-1 - 3 * _MEMORY] - objective[-1] <= _TOLERANCE * objective[-1]:
            break
    return best, objective


def _squares(rows: Array, penalty: Penalty) -> Array:
    return np.asarray(np.vecdot(rows, rows / penalty.scale), float)


def _curvature(counts: Counts, signal: Array, squares: Array, response: Array, otherwise: Array) -> Array:
    """The likelihood's second derivative along a step: |sqrt(y) Phi step / rate|^2 / |step|^2."""
    along = counts.row_sums(counts.used * counts.counts * (response / (signal + counts.background)) ** 2)
    return np.clip(np.divide(along, squares, out=otherwise.copy(), where=(squares > 0) & (along > 0)), 1e-20, 1e30)


def _gradient_noise(counts: Counts) -> float:
    """The standard deviation of the likelihood's gradient along one coefficient."""
    energy = float(np.sum(counts.used * counts.operator.row_energy(), dtype=float))
    pixels = counts.blocks.grid.size * counts.blocks.grid.pixels if counts.by_block else counts.operator.shape.pixels
    unknowns = counts.operator.shape.channels * pixels
    return math.sqrt(energy / unknowns / (float(counts.counts.mean()) or 1))


def _solve(
    measurement: Measurement, tick: Tick, options: Options, by_block: bool, penalty_of: Callable[[Counts], Penalty]
) -> Iterator[Estimate]:
    iterations = options.iterations or (_PATCH_ITERATIONS if by_block else _IMAGE_ITERATIONS)

    def from_counts(counts: Counts) -> tuple[float, Array | None]:
        """The penalty, and rows to go on from. A whole image converges slowly, so each run goes on from an earlier one."""
        trial = counts.central_band().holding_out()
        reached: dict[float, Array] = {}

        def held_out_error(weight: float) -> float:
            start = next(reversed(reached.values()), None)
            rows, _ = minimise(trial, penalty_of(trial), weight, min(iterations, _TRIAL_ITERATIONS), start=start)
            if not by_block:
                reached[weight] = rows
            return trial.held_out_error(rows) * (1 if by_block else weight**-_LEAN)

        lone = 1.0 if by_block else max(1.0, _LONE / math.sqrt(float(counts.counts.mean()) or 1))
        best = best_penalty((lone * _TRIED * _gradient_noise(trial)).tolist(), held_out_error)
        return best, reached.get(best) if trial.operator is counts.operator else None

    for index, frame in enumerate(measurement):
        counts = Counts.of(frame, by_block)
        weight, start = from_counts(counts) if options.penalty is None else (options.penalty, None)
        steps = iterations if start is None else options.iterations or _LATER_ITERATIONS
        rows, objective = minimise(counts, penalty_of(counts), weight, steps, partial(part_of, tick, index, 1), start)
        chosen = {"penalty": weight, "iterations": len(objective) - 1}
        learning = Learning(None, np.array(objective), chosen)
        yield Estimate(as_image(counts.in_scene_units(rows, weight)), frame.setup.noise, learning)


solve_dct = partial(_solve, by_block=True, penalty_of=partial(in_basis, transform=dct_matrix))
solve_haar = partial(_solve, by_block=True, penalty_of=partial(in_basis, transform=haar_matrix))
solve_tv = partial(_solve, by_block=False, penalty_of=of_variation)

"""The objective of Poisson dictionary learning, and three ways down it. Each yields a point per iteration, never a higher one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import kernel
from recon.solvers.published.counts import Counts

SHRINK, GROW = 0.5, 1.15  # of a step that fails, and of one that succeeds; the paper leaves its eta open
_MOST_TRIES = 40
_ROUNDING = 1e-7  # of the objective; a step that fails by less is too short to matter
_KNEE = 1e-3  # photons; below this a code's penalty turns linear, so that its slope is finite for q < 1
_LARGEST_EXPONENT = 2.0  # bounds how far one scaled step may multiply a value


@dataclass(frozen=True, eq=False)
class Point:
    """`values` is each patch's part of the objective, `sizes` its sum of s^q, and `slopes` the objective's derivative by each rate."""

    atoms: Array
    codes: Array
    patches: Array
    signal: Array
    slopes: Array
    sizes: Array
    values: Array

    @cached_property
    def value(self) -> float:
        return float(self.values.sum())


@dataclass(frozen=True, eq=False)
class Problem:
    counts: Counts
    penalty: float
    q: float

    def at(self, atoms: Array, codes: Array, sizes: Array | None = None) -> Point:
        patches = codes @ atoms
        return self._point(atoms, codes, patches, self.counts.project(patches), sizes)

    def rescaled(self, atoms: Array, codes: Array) -> Point:
        """The point with each patch's brightness at its best, which has a closed form if there is no background."""
        patches = codes @ atoms
        signal = self.counts.project(patches)
        sums = self._row_sums(codes) if self.q == 1 else None
        penalty = self._row_sums(codes * self.penalty_slope(codes)) if sums is None else self.penalty * sums
        factor = self._brightening(signal, self.counts.row_sums, penalty)[:, None]
        patches *= factor
        signal *= factor
        return self._point(atoms, codes * factor, patches, signal, None if sums is None else sums * factor[:, 0])

    def undimmed(self, point: Point) -> Array:
        """The patches with each channel at the brightness that the counts alone favour, free of the penalty's bias."""
        factor = self._brightening(point.signal, lambda values: values @ np.ones(values.shape[2], np.float32), 0.0)
        return (point.patches.reshape(*factor.T.shape, -1) * factor.T[..., None]).reshape(point.patches.shape)

    def _brightening(self, signal: Array, sums: Callable[[Array], Array], penalty: Array | float) -> Array:
        counts = self.counts
        lit = counts.used * signal
        cost = sums(lit) + penalty
        gain = sums(lit * counts.counts / (signal + counts.background))
        return np.divide(np.maximum(gain, 1e-6 * cost), cost, out=np.ones_like(cost), where=cost > 0).astype(np.float32)

    def _point(self, atoms: Array, codes: Array, patches: Array, signal: Array, sizes: Array | None = None) -> Point:
        values, slopes = self.counts.deviance(signal)
        if sizes is None:
            sizes = self._row_sums(codes if self.q == 1 else (codes + _KNEE) ** self.q - _KNEE**self.q)
        return Point(atoms, codes, patches, signal, slopes, sizes, values + self.penalty * sizes)

    @staticmethod
    def _row_sums(codes: Array) -> Array:
        return (codes @ np.ones(codes.shape[1], np.float32)).astype(float)

    def penalty_slope(self, codes: Array) -> Array | float:
        return self.penalty if self.q == 1 else self.penalty * self.q * (codes + _KNEE) ** (self.q - 1)

    def atom_gradient(self, point: Point) -> Array:
        return point.codes.T @ self.counts.backproject(point.slopes)

    def fit_gradient(self, point: Point) -> Array:
        """By the codes, without the penalty."""
        return self.counts.backproject(point.slopes) @ point.atoms.T

    def code_gradient(self, point: Point) -> Array:
        gradient = self.fit_gradient(point)
        gradient += self.penalty_slope(point.codes)
        return gradient

    @cached_property
    def sensitivity(self) -> Array:
        """Phi^T 1: the counts that each pixel of each patch gives per photon."""
        return self.counts.backproject(self.counts.used)


@dataclass
class _Backtracking:
    """A step size that shrinks until the objective doesn't rise, and grows a little for the next iteration."""

    size: float | None = None

    def step(self, point: Point, moved: Callable[[float], Point], first: Callable[[], float] = lambda: 1.0) -> Point:
        size = self.size or first()
        for _ in range(_MOST_TRIES):
            if (trial := moved(size)).value <= point.value:
                self.size = min(size * GROW, 1e30)
                return trial
            if trial.value - point.value < _ROUNDING * point.value:
                size *= GROW
                break
            size *= SHRINK
        self.size = size
        return point


def _unit(atoms: Array, fallback: Array) -> Array:
    """Atoms at unit norm. One that a step wiped out stays as it was."""
    norms = np.linalg.norm(atoms, axis=1, keepdims=True)
    return np.divide(atoms, norms, out=fallback.copy(), where=norms > 0)


def _comparable(values: Array, gradient: Array) -> float:
    """The step that would move `values` by their own size."""
    return math.sqrt(np.sum(np.square(values), dtype=float) / (np.sum(np.square(gradient, dtype=float)) or 1))


def _projected_atoms(problem: Problem, point: Point, search: _Backtracking) -> Point:
    """Lines 3 to 9 of Algorithm 1."""
    gradient = problem.atom_gradient(point)

    def moved(size: float) -> Point:
        return problem.at(_unit(np.maximum(point.atoms - size * gradient, 0), point.atoms), point.codes, point.sizes)

    return search.step(point, moved, lambda: _comparable(point.atoms, gradient))


def _projected_codes(problem: Problem, point: Point, search: _Backtracking) -> Point:
    """Lines 10 to 15 of Algorithm 1."""
    fit = problem.fit_gradient(point)
    slope = problem.penalty_slope(point.codes)
    if isinstance(slope, np.ndarray):
        fit, slope = fit + slope, 0.0

    def moved(size: float) -> Point:
        codes, sums = np.empty_like(fit), np.empty(len(fit))
        _clipped_step(point.codes, fit, np.float32(slope), np.float32(size), codes, sums)
        return problem.at(point.atoms, codes, sums if problem.q == 1 else None)

    return search.step(point, moved, lambda: _comparable(point.codes, fit + slope))


@kernel
def _clipped_step(codes: Array, gradient: Array, slope: float, size: float, out: Array, sums: Array) -> None:
    """max(codes - size (gradient + slope), 0) and its rows' sums, in one pass over memory."""
    for patch in range(len(codes)):
        total = np.float32(0)
        for atom in range(codes.shape[1]):
            code = max(codes[patch, atom] - size * (gradient[patch, atom] + slope), np.float32(0))
            out[patch, atom] = code
            total += code
        sums[patch] = total


def printed(problem: Problem, point: Point) -> Iterator[Point]:
    """Algorithm 1: projected gradient with backtracking, on the dictionary and then on the codes."""
    atom_search, code_search = _Backtracking(), _Backtracking()
    while True:
        point = _projected_atoms(problem, point, atom_search)
        yield (point := _projected_codes(problem, point, code_search))


def multiplicative(problem: Problem, point: Point) -> Iterator[Point]:
    """The paper's alternative for the codes: s <- s D^T Phi^T (y / rate) / (D^T Phi^T 1 + lambda)."""
    search = _Backtracking()
    while True:
        point = _projected_atoms(problem, point, search)
        factor = np.maximum(1 - _relative_code_gradient(problem, point), 0)
        yield (point := min(problem.at(point.atoms, point.codes * factor), point, key=lambda each: each.value))


def _relative_code_gradient(problem: Problem, point: Point) -> Array:
    scale = problem.sensitivity @ point.atoms.T
    scale += problem.penalty_slope(point.codes) + 1e-12
    return np.divide(problem.code_gradient(point), scale, out=scale)


def _grown(values: Array, relative_gradient: Array, size: float) -> Array:
    """values exp(-size relative_gradient), held above what would be a denormal number."""
    factor = relative_gradient * -size
    np.exp(np.clip(factor, -_LARGEST_EXPONENT, _LARGEST_EXPONENT, out=factor), out=factor)
    factor *= values
    return np.maximum(factor, 1e-12, out=factor)


def scaled(problem: Problem, point: Point) -> Iterator[Point]:
    """The default: multiplicative steps, made long by solving for each patch's brightness exactly after every one.

    Patterns that are never negative all measure a patch's mean, which makes that one direction far stiffer than the
    others, and so limits the printed steps. With it eliminated, steps can be a hundred times as long.
    """
    atom_search, code_search = _Backtracking(32.0), _Backtracking(32.0)

    def with_atoms(point: Point) -> Point:
        gradient = problem.atom_gradient(point)
        gradient -= point.atoms * np.sum(gradient * point.atoms, axis=1, keepdims=True)  # along the unit sphere
        relative = gradient / (point.codes.T @ problem.sensitivity + 1e-12)
        atoms, codes = point.atoms, point.codes
        return atom_search.step(point, lambda t: problem.rescaled(_unit(_grown(atoms, relative, t), atoms), codes))

    def with_codes(point: Point) -> Point:
        relative = _relative_code_gradient(problem, point)
        return code_search.step(point, lambda size: problem.rescaled(point.atoms, _grown(point.codes, relative, size)))

    while True:
        yield (point := with_atoms(with_codes(point)))


OPTIMISERS = {"scaled": scaled, "printed": printed, "multiplicative": multiplicative}

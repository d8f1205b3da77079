"""Lowering the model's error by stochastic gradient descent: for mirrors that are on or off, and for signed patterns."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.fft import dctn, idctn
from scipy.linalg import cholesky, solve_triangular

from camera_sim.design.objective import Variances, error_and_gradient
from camera_sim.design.spectra import LocalSpectra
from recon.measurement.basics import Array

MOST_WORK = (
    8e6  # patterns^2 x pixels of a cell: the cost of one place in one step, up to which a cell is designed whole
)
_STEPS, _MOST_PLACES = 600, 8
_RATE = 0.25  # of a mirror's range. Lower stays nearer to the start
_FREE_SHARE = 0.15  # of the steps, before greys are pushed towards on or off
_NOISE_FACTOR = 0.5  # a real solver removes more noise than the model's Wiener filter
_SIGNED_STEPS, _SIGNED_PLACES, _SIGNED_WORK = 100, 4, 2.5e7
_SIGNED_RATE = 0.04  # radians by which a pattern turns in the first step


@dataclass(frozen=True)
class Problem:
    """What patterns are designed for.

    Attributes:
        most_on: The pixels that one pattern may hold.
        is_paired: Whether a reading is the difference of a pattern and its complement. The first pattern is then all on.
    """

    scenes: LocalSpectra
    noise: Variances
    most_on: int | None = None
    is_paired: bool = False


def on_or_off(problem: Problem, start: Array, cell: int, rng: Generator) -> Array:
    """From greys [pattern, y, x] to true and false. Adam's steps, with a growing push away from grey."""
    places = int(np.clip(MOST_WORK // (len(start) ** 2 * cell**2), 1, _MOST_PLACES))
    noise = problem.noise.scaled(_NOISE_FACTOR)
    patterns = _allowed(problem, start)
    velocity = np.zeros_like(patterns)
    energy = np.zeros((len(patterns), 1, 1))
    for step in range(_STEPS):
        shown = 2 * patterns - 1 if problem.is_paired else patterns
        gradient = error_and_gradient(shown, problem.scenes.draw(places, cell, rng), noise)[1]
        velocity += 0.1 * (gradient - velocity)
        energy += 0.02 * (np.mean(gradient**2, axis=(1, 2), keepdims=True) - energy)
        change = velocity / np.sqrt(energy / (1 - 0.98 ** (step + 1)) + 1e-60)
        progress = step / _STEPS
        push = max(0.0, (progress - _FREE_SHARE) / (1 - _FREE_SHARE)) ** 2 * (0.5 - patterns)
        patterns = _allowed(problem, patterns - _RATE * (1 - 0.7 * progress) * (change + push))
    return np.asarray(patterns > 0.5)


def _allowed(problem: Problem, patterns: Array) -> Array:
    """From 0 to 1, with at least one mirror fully on, and no more than may be."""
    flat = np.clip(patterns, 0, 1).reshape(len(patterns), -1)
    flat[np.arange(len(flat)), patterns.reshape(flat.shape).argmax(axis=1)] += 1e-9
    if problem.most_on and problem.most_on < flat.shape[1]:
        np.put_along_axis(flat, np.argsort(-flat, axis=1, kind="stable")[:, problem.most_on :], 0, axis=1)
    flat /= flat.max(axis=1, keepdims=True)
    if problem.is_paired:
        flat[0] = 1
    return flat.reshape(patterns.shape)


def blobs(count: int, cell: int, side: int, rng: Generator) -> Array:
    """Soft spots that cover a cell evenly, by Lloyd's algorithm, in the middle of patterns `side` pixels square."""
    from scipy.spatial import KDTree

    fine = max(cell, int(4 * count**0.5) + 1)
    points = (np.indices((fine, fine)).reshape(2, -1).T + 0.5) * cell / fine
    centres = cell * rng.random((count, 2))
    for _ in range(30):
        nearest = KDTree(centres).query(points)[1]
        np.add.at(sums := 1e-6 * centres, nearest, points)
        centres = sums / (np.bincount(nearest, minlength=count) + 1e-6)[:, None]
    offsets = np.indices((side, side)) + 0.5 - (centres + (side - cell) / 2)[..., None, None]
    return np.asarray(np.exp(-np.sum(offsets**2, axis=1) / (0.7 * cell**2 / count)))


def _radii(sides: tuple[int, ...]) -> Array:
    """Each cosine's half cycles down plus across. The sum favours level and upright detail, of which pictures have more."""
    return np.asarray(np.add.outer(*(np.arange(side) * max(sides) / side for side in sides)))


def _orthonormal(rows: Array) -> Array:
    """Gram and Schmidt's, so the first row keeps its direction."""
    flat = rows.reshape(len(rows), -1)
    return np.asarray(solve_triangular(cholesky(flat @ flat.T, lower=True), flat, lower=True).reshape(rows.shape))


def clouds(count: int, sides: tuple[int, ...], rng: Generator) -> Array:
    """Orthonormal random patterns whose amplitude falls as the frequency squared, after a flat one."""
    cosines = rng.standard_normal((count, *sides)) / (_radii(sides) + 0.7) ** 2
    cosines[0] = _radii(sides) == 0
    return np.asarray(
        idctn(np.linalg.qr(cosines.reshape(count, -1).T)[0].T.reshape(cosines.shape), axes=(1, 2), norm="ortho")
    )


def can_adapt(count: int, sides: tuple[int, ...]) -> bool:
    """Whether `adapted` takes this many patterns, in reasonable time."""
    return sides[0] == sides[1] and count**2 * sides[0] ** 2 <= _SIGNED_WORK


def adapted(scenes: LocalSpectra, patterns: Array, rng: Generator) -> Array:
    """Orthonormal real patterns that suit these scenes better, for a camera whose noise hardly matters.

    Only their span counts then. It turns in coordinates where pictures are about white, so all frequencies move alike.
    """
    count, *sides = patterns.shape
    amplitudes = 1 / (_radii(tuple(sides)) + 2.7)
    span = _orthonormal(dctn(patterns, axes=(1, 2), norm="ortho") * amplitudes)
    velocity = np.zeros_like(span)
    for step in range(_SIGNED_STEPS):
        patterns = idctn(span / amplitudes, axes=(1, 2), norm="ortho").astype(np.float32)
        gradient = error_and_gradient(patterns, scenes.draw(_SIGNED_PLACES, sides[0], rng), Variances())[1]
        gradient = dctn(gradient, axes=(1, 2), norm="ortho") / amplitudes
        gradient[0] = 0
        velocity = velocity / 2 + gradient / (np.linalg.norm(gradient) or 1)
        span = _orthonormal(span - _SIGNED_RATE * (1 - step / _SIGNED_STEPS) * count**0.5 * velocity)
    return _orthonormal(idctn(span / amplitudes, axes=(1, 2), norm="ortho"))


def as_greys(patterns: Array) -> Array:
    """From 0 to 1, so that each one less its complement is a signed pattern that reaches 1 or -1. The first is all on."""
    peaks = np.abs(patterns).max(axis=(1, 2), keepdims=True)
    return np.asarray((1 + patterns / peaks * np.sign(patterns[0, 0, 0])) / 2)

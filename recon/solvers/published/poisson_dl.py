"""Dictionary learning for Poisson compressed sensing (Patil, Velmurugan and Rajwade).

    minimise  sum_ij [(Phi_i D s_i)_j - y_ij log (Phi_i D s_i)_j] + lambda sum_ik s_ik^q

over codes s >= 0 and a dictionary D >= 0 with columns of unit norm. Here `atoms` is D^T, and `codes` has a row per patch.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from recon.estimate import Estimate, Learning, as_image
from recon.measurement import InputError, Measurement
from recon.measurement.basics import Array, Tick, check_size, dimensions, part_of, stream, unreported
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io.dictionaries import read_dictionary
from recon.solvers.options import Options
from recon.solvers.published.counts import Counts, best_penalty
from recon.solvers.published.poisson_dl_steps import OPTIMISERS, Problem

PENALTIES = (0.001, 0.01, 0.1, 1.0, 5.0, 10.0, 20.0)  # the paper's five, and two for brighter light
_GREY_ATOMS, _COLOUR_ATOMS, _ITERATIONS = 100, 150, 100
_PATIENCE = 12  # iterations without a better held-out score, after which the default optimiser stops
_FLAT_FIT_STEPS = 300
_BLOB_WIDTHS = (0.1, 0.5)  # of the patch's side
_TINT_POWER = 6  # higher makes more atoms of one pure colour


@dataclass(frozen=True, eq=False)
class Learned:
    atoms: Array
    patches: Array
    objective: list[float]
    iterations: int


def solve(measurement: Measurement, tick: Tick, options: Options) -> Iterator[Estimate]:
    for index, frame in enumerate(measurement):
        counts = Counts.of(frame, by_block=True)
        atoms = first_atoms(counts, options)
        penalty = _penalty_from_counts(counts, atoms, options) if options.penalty is None else options.penalty
        fitted = counts.holding_out() if options.optimiser == "scaled" else counts
        learned = learn(fitted, atoms, penalty, options, partial(part_of, tick, index, 1))
        pictures = np.moveaxis(learned.atoms.reshape(len(atoms), -1, *counts.blocks.block), 1, -1)
        chosen = {"penalty": penalty, "iterations": learned.iterations}
        learning = Learning(pictures, np.array(learned.objective), chosen)
        yield Estimate(as_image(counts.in_scene_units(learned.patches, penalty)), frame.setup.noise, learning)


def learn(counts: Counts, atoms: Array, penalty: float, options: Options, tick: Tick = unreported) -> Learned:
    """Alternate between the dictionary and the codes. The default optimiser keeps its best held-out iterate."""
    problem = Problem(counts, penalty, options.q)
    iterations = options.iterations or _ITERATIONS
    point = problem.at(atoms, first_codes(counts, atoms, options))
    objective = [point.value]
    steps = OPTIMISERS[options.optimiser](problem, point)
    watched = options.optimiser == "scaled"
    patches = problem.undimmed(point)
    least = counts.held_out_error(patches) if watched else 0.0
    best = Learned(atoms, patches, objective, 0)
    for iteration, point in enumerate(itertools.islice(steps, iterations), 1):
        objective.append(point.value)
        tick(iteration / iterations)
        patches = problem.undimmed(point) if watched else point.patches
        if (score := counts.held_out_error(patches) if watched else 0.0) <= least:
            least, best = score, Learned(point.atoms, patches, objective, iteration)
        if iteration - best.iterations >= _PATIENCE or (watched and objective[-1] == objective[-2]):
            break
    return best


def _penalty_from_counts(counts: Counts, atoms: Array, options: Options) -> float:
    trial = counts.central_band().holding_out()
    return best_penalty(PENALTIES, lambda penalty: trial.held_out_error(learn(trial, atoms, penalty, options).patches))


def first_atoms(counts: Counts, options: Options) -> Array:
    """Random, or a dictionary learned earlier."""
    patch = (*counts.blocks.block, counts.operator.shape[0])
    if options.dictionary is None:
        size = options.atoms or (_GREY_ATOMS if patch[2] == 1 else _COLOUR_ATOMS)
        atoms = _blobs(size, patch) if options.optimiser == "scaled" else stream(0, "atoms").random((size, *patch))
    else:
        is_file = isinstance(options.dictionary, Path)
        atoms = np.asarray(read_dictionary(options.dictionary) if is_file else options.dictionary)
        name = options.dictionary if is_file else "the dictionary"
        if atoms.shape[1:] != patch or options.atoms not in (None, len(atoms)):
            raise InputError(
                f"{name} is {dimensions(atoms.shape)}, but needs to be {options.atoms or 'atoms'} x {dimensions(patch)}"
            )
        is_light = not np.iscomplexobj(atoms) and np.isfinite(atoms).all() and atoms.min() >= 0
        if not is_light or not atoms.any(axis=(1, 2, 3)).all():
            raise InputError(f"{name} has negative, empty or non-finite atoms; use one that poisson-dl learned")
    check_size("the codes", (counts.blocks.grid.size, len(atoms), 4), MAX_ARRAY_BYTES // 8, "bytes")
    atoms = np.moveaxis(atoms, -1, 1).reshape(len(atoms), -1).astype(np.float32)
    return np.asarray(atoms / np.linalg.norm(atoms, axis=1, keepdims=True))


def _blobs(size: int, patch: tuple[int, ...]) -> Array:
    """Random smooth atoms, tinted so that their mixes can start at any colour.

    What no pattern sees of an atom is never learned, and with shared patterns that is most of it. White noise there
    would stay in the picture.
    """
    rng = stream(0, "blobs")
    centres = [(np.arange(side) + 0.5) / side for side in patch[:2]]
    down, across = ((at - rng.uniform(-0.1, 1.1, (size, 1))) / rng.uniform(*_BLOB_WIDTHS, (size, 1)) for at in centres)
    tints = rng.random((size, 1, 1, patch[2])) ** _TINT_POWER
    shapes = np.exp(-(down[:, :, None] ** 2 + across[:, None] ** 2) / 2)
    return np.asarray(shapes[..., None] * tints / tints.max(axis=3, keepdims=True) + 1e-3)


def first_codes(counts: Counts, atoms: Array, options: Options) -> Array:
    """Random at the counts' overall level, as printed; or the flattest mix of atoms, at each patch's own colour."""
    channels = counts.operator.shape[0]
    levels = counts.flat_rows()[:, :: counts.blocks.grid.pixels]
    if options.optimiser != "scaled" and options.dictionary is None:
        codes = stream(0, "codes").random((len(levels), len(atoms)), np.float32)
        return np.asarray(codes * (2 * levels.mean() / atoms.sum(axis=0).mean()))
    mixes = np.ones((channels, len(atoms)), np.float32)
    overlaps = atoms @ atoms.T
    for _ in range(_FLAT_FIT_STEPS):  # non-negative least squares, for a patch that is flat in one channel
        mixes = np.maximum(mixes * atoms.reshape(len(atoms), channels, -1).sum(axis=2).T / (mixes @ overlaps), 1e-6)
    return np.asarray(np.maximum(levels, 1e-3 * levels.mean()) @ mixes)

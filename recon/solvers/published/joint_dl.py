"""Joint-sparse dictionary learning (Singh, Hussein, Majumdar and Ward), on [channel, y, x] with noise of variance 1.

    minimise  mu |Y - X|^2 + sum_i (|P_i X - D Z_i|^2 + lambda |Z_i|_2,1)

by P1 (the dictionary D), P2 (the image X) and P3 (the codes Z) in turn. docs/denoising.md derives lambda and mu.
"""

import math
from functools import partial

import numpy as np

from recon.estimate import Learning
from recon.measurement.basics import Array, Tick, in_threads
from recon.priors.transforms import haar_and_dct, patch_corners
from recon.solvers.options import Options
from recon.solvers.published.group_coding import PATCH, Totals, code_image

_ITERATIONS = 20
_STRIDE = 2  # the grid shifts with each iteration, so every patch takes part; stride 1 costs 4 times as much
_LAST, _WIDEST_STRIDE = 2, 5  # iterations before the last few may take a wider stride, at no cost to the result
_LEAST_PATCHES = 2500  # that it must leave for the dictionary to learn from
_TOLERANCE = 0.12  # of the threshold: P3 stops when no row moves by more
_BAND_ROWS = 16  # rows of patches in one thread's job
_NOISY_SHARE = 0.1  # mu / (mu + 64): of the noisy image in P2's solution. Higher keeps noise; lower needs more atoms
_MARGIN = 1.1  # of the threshold over a strong row of pure noise; lower is less biased, and far slower


def run(planes: Array, options: Options, tick: Tick) -> Learning:
    channels, height, width = planes.shape
    noisy = np.pad(np.moveaxis(planes, 0, -1), [(0, 0), (0, 0), (0, -channels % 16)])
    lacking = [(0, max(0, PATCH - height)), (0, max(0, PATCH - width)), (0, 0)]
    noisy = np.ascontiguousarray(np.pad(noisy, lacking, "symmetric"))
    share = _NOISY_SHARE
    penalty = 2 * share * _MARGIN * (math.sqrt(channels) + 1) if options.penalty is None else options.penalty
    atoms = haar_and_dct(PATCH).astype(np.float32)
    iterations = options.iterations or _ITERATIONS
    early = max(_STRIDE, min(math.isqrt(height * width // _LEAST_PATCHES), _WIDEST_STRIDE))
    objective = []
    # One pass, at the threshold that the problem amounts to.
    image, *_ = _code(noisy, atoms, penalty / 2 / share, 0, early)
    for iteration in range(1, iterations + 1):
        image += share * (noisy - image)  # P2
        distance = float(np.sum(np.square(noisy - image), dtype=float))
        fidelity = PATCH**2 * share / (1 - share) * distance / noisy[..., 0].size
        stride = _STRIDE if iteration > iterations - _LAST else early
        image, zz, zx, per_patch = _code(image, atoms, penalty / 2, iteration, stride)  # P3
        _update_atoms(atoms, zz, zx)  # P1
        objective.append(fidelity + per_patch)
        tick(iteration / iterations)
    planes[...] = np.moveaxis(image[:height, :width, :channels], -1, 0)
    chosen = {"penalty": penalty, "iterations": iterations}
    return Learning(atoms.reshape(-1, PATCH, PATCH, 1), np.array(objective), chosen)


def _code(
    image: Array, atoms: Array, threshold: float, iteration: int, stride: int
) -> tuple[Array, Array, Array, float]:
    """Stream the patches through P3. Returns their average, P1's statistics Z Z^T and Z X^T, and the objective per patch."""
    ys = patch_corners(image.shape[0], PATCH, stride, iteration)
    xs = patch_corners(image.shape[1], PATCH, stride, iteration // 2)
    bands = np.array_split(ys, math.ceil(len(ys) / _BAND_ROWS))
    sums = np.zeros_like(image)
    zz, zx = np.zeros((len(atoms),) * 2), np.zeros(atoms.shape)
    objective = 0.0
    weights = np.zeros(image.shape[:2], np.float32)
    parts = in_threads(partial(_code_band, image, xs, atoms, threshold), bands)
    for band, (part, part_objective) in zip(bands, parts, strict=True):
        rows = slice(band[0], band[-1] + PATCH)
        for total, own in zip((sums[rows], weights[rows], zz, zx), part, strict=True):
            total += own
        objective += part_objective
    sums /= weights[..., None]
    return sums, zz, zx, objective / (len(ys) * len(xs))


def _code_band(image: Array, xs: Array, atoms: Array, threshold: float, ys: Array) -> tuple[Totals, float]:
    part = image[ys[0] : ys[-1] + PATCH]
    sums, zz, zx = np.zeros_like(part), np.zeros((len(atoms),) * 2, np.float32), np.zeros_like(atoms)
    weights = np.zeros(part.shape[:2], np.float32)
    totals = sums, weights, zz, zx
    objective = code_image(part, ys - ys[0], xs, atoms, atoms @ atoms.T, np.float32(threshold), _TOLERANCE, totals)
    return totals, objective


def _update_atoms(atoms: Array, zz: Array, zx: Array) -> None:
    """P1 with atoms at unit norm, one at a time. Z Z^T is singular, since two atoms are the same constant, and is never inverted."""
    for _ in range(3):
        for index in np.flatnonzero(np.diag(zz) > 1e-9 * np.trace(zz)):
            best = zx[index] - zz[index] @ atoms + zz[index, index] * atoms[index]
            atoms[index] = best / np.linalg.norm(best)

"""Joint-sparse dictionary learning (Singh, Hussein, Majumdar and Ward), on [channel, y, x] with noise of variance 1.

    minimise  mu |Y - X|^2 + sum_i (|P_i X - D Z_i|^2 + lambda |Z_i|_2,1)

by P1 (the dictionary D), P2 (the image X) and P3 (the codes Z) in turn. docs/denoising.md derives lambda and mu.
"""

import math
from functools import partial

import numpy as np

from recon.estimate import Learning
from recon.measurement.basics import Array, Tick
from recon.measurement.compiled import in_threads
from recon.priors.transforms import haar_and_dct, patch_corners
from recon.solvers.options import Options
from recon.solvers.published.group_coding import PATCH, code_image

_ITERATIONS = 20
_STRIDE = 2  # the grid shifts with each iteration, so every patch takes part; stride 1 costs 4 times as much
_TOLERANCE = 0.12  # of the threshold: P3 stops when no row moves by more
_BAND_ROWS = 16  # rows of patches in one thread's job
_NOISY_SHARE = 0.1  # mu / (mu + 64): of the noisy image in P2's solution. Higher keeps noise; lower needs more atoms
_MARGIN = 1.1  # of the threshold over a strong row of pure noise; lower is less biased, and far slower


def run(planes: Array, options: Options, tick: Tick) -> Learning:
    channels, height, width = planes.shape
    noisy = np.pad(np.moveaxis(planes, 0, -1), [(0, 0), (0, 0), (0, -channels % 16)])
    noisy = np.ascontiguousarray(
        np.pad(noisy, [(0, max(0, PATCH - height)), (0, max(0, PATCH - width)), (0, 0)], "symmetric")
    )
    share = _NOISY_SHARE
    penalty = 2 * share * _MARGIN * (math.sqrt(channels) + 1) if options.penalty is None else options.penalty
    atoms, iterations, objective = haar_and_dct(PATCH).astype(np.float32), options.iterations or _ITERATIONS, []
    image, *_ = _code(
        noisy, atoms, penalty / 2 / share, 0
    )  # the start: one pass at the threshold that the problem amounts to
    for iteration in range(1, iterations + 1):
        image += share * (noisy - image)  # P2
        fidelity = (
            PATCH**2 * share / (1 - share) * float(np.sum(np.square(noisy - image), dtype=float)) / noisy[..., 0].size
        )
        image, zz, zx, per_patch = _code(image, atoms, penalty / 2, iteration)  # P3
        _update_atoms(atoms, zz, zx)  # P1
        objective.append(fidelity + per_patch)
        tick(iteration / iterations)
    planes[...] = np.moveaxis(image[:height, :width, :channels], -1, 0)
    return Learning(
        atoms.reshape(-1, PATCH, PATCH, 1), np.array(objective), {"penalty": penalty, "iterations": iterations}
    )


def _code(image: Array, atoms: Array, threshold: float, turn: int) -> tuple[Array, Array, Array, float]:
    """Stream the patches through P3. Returns their average, P1's statistics Z Z^T and Z X^T, and the objective per patch."""
    ys, xs = (
        patch_corners(side, PATCH, _STRIDE, shift) for side, shift in zip(image.shape, (turn, turn // 2), strict=False)
    )
    bands = np.array_split(ys, math.ceil(len(ys) / _BAND_ROWS))
    sums, zz, zx, objective = np.zeros_like(image), np.zeros((len(atoms),) * 2), np.zeros(atoms.shape), 0.0
    weights = np.zeros(image.shape[:2], np.float32)
    for band, part in zip(bands, in_threads(partial(_code_band, image, xs, atoms, threshold), bands), strict=True):
        sums[band[0] : band[-1] + PATCH] += part[0]
        weights[band[0] : band[-1] + PATCH] += part[1]
        zz, zx, objective = zz + part[2], zx + part[3], objective + part[4]
    sums /= weights[..., None]
    return sums, zz, zx, objective / (len(ys) * len(xs))


def _code_band(
    image: Array, xs: Array, atoms: Array, threshold: float, ys: Array
) -> tuple[Array, Array, Array, Array, float]:
    part = image[ys[0] : ys[-1] + PATCH]
    sums, zz, zx = np.zeros_like(part), np.zeros((len(atoms),) * 2, np.float32), np.zeros_like(atoms)
    weights = np.zeros(part.shape[:2], np.float32)
    objective = code_image(
        part, ys - ys[0], xs, atoms, atoms @ atoms.T, np.float32(threshold), _TOLERANCE, sums, weights, zz, zx
    )
    return sums, weights, zz, zx, objective


def _update_atoms(atoms: Array, zz: Array, zx: Array) -> None:
    """P1 with atoms at unit norm, one at a time. Z Z^T is singular, since two atoms are the same constant, and is never inverted."""
    for _ in range(3):
        for index in np.flatnonzero(np.diag(zz) > 1e-9 * np.trace(zz)):
            best = zx[index] - zz[index] @ atoms + zz[index, index] * atoms[index]
            atoms[index] = best / np.linalg.norm(best)

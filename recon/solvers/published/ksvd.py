"""K-SVD denoising with one dictionary across the channels (Mairal, Elad and Sapiro, 2008), for noise of variance 1."""

import math
from functools import partial

import numpy as np
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import chdtri

from recon.estimate import Learning
from recon.measurement.basics import Array, Tick, part_of, stream
from recon.measurement.compiled import in_threads, kernel
from recon.priors.transforms import dct_matrix, haar_and_dct, patch_corners
from recon.solvers.options import Options

PATCH = 8
_ITERATIONS, _TRAINING_PATCHES = 10, 12_000
_STRIDE = 2
_MOST_CHANNELS = 32  # in one dictionary, whose size grows with their square; more are split into runs
_MOST_ATOMS = 64  # for one patch
_LEAST_USES = 20  # an atom fitted to fewer patches would learn their noise
_UNEXPLAINED = 0.07  # the chance that noise alone exceeds the error at which coding stops
_JOB_PATCHES = 512


def run(planes: Array, options: Options, tick: Tick) -> Learning:
    runs = np.array_split(planes, math.ceil(len(planes) / _MOST_CHANNELS))
    iterations = options.iterations or _ITERATIONS
    learned = [_denoise(part, iterations, partial(part_of, tick, done, len(runs))) for done, part in enumerate(runs)]
    return Learning(learned[0])


def _denoise(planes: Array, iterations: int, tick: Tick) -> Array:
    """Denoise in place. Returns the most used atoms, [atom, y, x, channel]."""
    channels, height, width = planes.shape
    noisy = np.pad(planes, [(0, 0), (0, max(0, PATCH - height)), (0, max(0, PATCH - width))], "symmetric")
    windows = np.moveaxis(sliding_window_view(noisy, (PATCH, PATCH), axis=(1, 2)), 0, 2)
    atoms = np.kron(dct_matrix(channels), haar_and_dct(PATCH)).astype(np.float32)
    gram = atoms @ atoms.T
    error = float(chdtri(atoms.shape[1], _UNEXPLAINED))
    places = math.prod(windows.shape[:2])

    def coded(corners: tuple[Array, ...]) -> tuple[Array, scipy.sparse.csr_array]:
        patches = windows[corners].reshape(len(corners[0]), -1)
        return patches, sparse_codes(patches, atoms, gram, error)

    for iteration in range(iterations):
        picked = stream(0, "training patches", iteration).choice(places, min(places, _TRAINING_PATCHES), replace=False)
        parts = np.array_split(picked, math.ceil(len(picked) / _JOB_PATCHES))
        jobs = [np.unravel_index(part, windows.shape[:2]) for part in parts]
        patches, codes = zip(*in_threads(coded, jobs), strict=True)
        uses = _update_atoms(atoms, np.concatenate(patches), scipy.sparse.vstack(codes).tocsc())
        changed = uses >= _LEAST_USES
        gram[changed] = atoms[changed] @ atoms.T
        gram[:, changed] = gram[changed].T
        tick(0.7 * (iteration + 1) / iterations)

    ys, xs = (patch_corners(side, PATCH, _STRIDE, 0) for side in noisy.shape[1:])
    sums, weights = np.zeros_like(noisy), np.zeros(noisy.shape[1:], np.float32)
    for y, row in zip(ys, in_threads(lambda y: coded((np.full_like(xs, y), xs))[1] @ atoms, list(ys)), strict=True):
        row = row.reshape(len(xs), channels, PATCH, PATCH)
        for offset in range(PATCH):
            sums[:, y : y + PATCH, xs + offset] += np.moveaxis(row[..., offset], 0, -1)
            weights[y : y + PATCH, xs + offset] += 1
        tick(0.7 + 0.3 * (y + PATCH) / noisy.shape[1])
    planes[...] = (sums / weights)[:, :height, :width]
    return np.moveaxis(atoms[np.argsort(-uses)[:256]].reshape(-1, channels, PATCH, PATCH), 1, -1)


def _update_atoms(atoms: Array, patches: Array, codes: scipy.sparse.csc_array) -> Array:
    """Refit each atom and its codes to the residual, by one power iteration in place of the SVD. Returns each one's uses."""
    residuals = patches - codes @ atoms
    uses = np.diff(codes.indptr)
    for index in np.flatnonzero(uses >= _LEAST_USES):
        span = slice(codes.indptr[index], codes.indptr[index + 1])
        users, weights = codes.indices[span], codes.data[span]
        old = atoms[index].copy()
        own = residuals[users]
        new = weights @ own + (weights @ weights) * old
        atoms[index] = new / np.linalg.norm(new)
        refitted = own @ atoms[index] + weights * (old @ atoms[index])
        residuals[users] = own + np.stack([weights, -refitted], axis=1) @ np.stack([old, atoms[index]])
    return uses


def sparse_codes(patches: Array, atoms: Array, gram: Array, error: float) -> scipy.sparse.csr_array:
    """Orthogonal matching pursuit, until each patch's squared error is at most `error`."""
    chosen, weights = np.zeros((len(patches), _MOST_ATOMS), np.int32), np.zeros((len(patches), _MOST_ATOMS), np.float32)
    _pursue(patches @ atoms.T, np.einsum("pv,pv->p", patches, patches, dtype=float), gram, error, chosen, weights)
    starts = np.arange(len(patches) + 1) * _MOST_ATOMS
    codes = scipy.sparse.csr_array((weights.ravel(), chosen.ravel(), starts), (len(patches), len(atoms)))
    codes.eliminate_zeros()
    return codes


@kernel
def _pursue(matches: Array, energies: Array, gram: Array, error: float, chosen: Array, weights: Array) -> None:
    """`basis` holds every atom's overlap with the chosen ones, orthogonalised; its chosen columns are their Cholesky factor."""
    most, count = chosen.shape[1], len(gram)
    basis, along = np.empty((most, count), np.float32), np.empty(most, np.float32)
    for patch in range(len(matches)):
        left = matches[patch]
        energy = energies[patch]
        used = 0
        while used < most and (energy > error or used == 0):
            best, largest = 0, np.float32(0)
            for atom in range(count):
                if abs(left[atom]) > largest:
                    best, largest = atom, abs(left[atom])
            new = basis[used]
            for atom in range(count):
                new[atom] = gram[best, atom]
            for earlier in range(used):
                overlap = basis[earlier, best]
                for atom in range(count):
                    new[atom] -= overlap * basis[earlier, atom]
            if new[best] < 1e-4:
                break
            scale = np.float32(1) / np.sqrt(new[best])
            step = left[best] * scale
            for atom in range(count):
                new[atom] *= scale
                left[atom] -= step * new[atom]
            chosen[patch, used], along[used] = best, step
            energy -= step * step
            used += 1
        for place in range(used - 1, -1, -1):
            rest = along[place]
            for later in range(place + 1, used):
                rest -= basis[place, chosen[patch, later]] * weights[patch, later]
            weights[patch, place] = rest / basis[place, chosen[patch, place]]

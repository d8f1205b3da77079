"""K-SVD denoising with one dictionary across the channels (Mairal, Elad and Sapiro, 2008), for noise of variance 1."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import chdtri

from recon.estimate import Learning
from recon.measurement.basics import Array, Tick, in_threads, part_of, stream
from recon.measurement.compiled import helper, kernel
from recon.measurement.compiled.simd import below, load, splat, spread, store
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


@dataclass
class _Dictionary:
    """It starts as a Kronecker product, which is 25 times quicker to apply, and few of its atoms ever change."""

    spectral: Array
    spatial: Array

    def __post_init__(self) -> None:
        self.atoms = np.kron(self.spectral, self.spatial)
        self.gram = np.kron(self.spectral @ self.spectral.T, self.spatial @ self.spatial.T)
        self._changed = np.arange(0)
        self._own = self.atoms[self._changed]

    def matches(self, patches: Array) -> Array:
        """patches @ atoms.T"""
        turned = self.spectral @ patches.reshape(len(patches), len(self.spectral), -1)
        matches = (turned.reshape(-1, PATCH**2) @ self.spatial.T).reshape(len(patches), -1)
        matches[:, self._changed] = patches @ self._own.T
        return matches

    def note_changes(self, which: Array) -> None:
        self._changed = np.union1d(self._changed, which)
        self._own = self.atoms[self._changed]
        self.gram[which] = self.matches(self.atoms[which])
        self.gram[:, which] = self.gram[which].T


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
    dictionary = _Dictionary(dct_matrix(channels).astype(np.float32), haar_and_dct(PATCH).astype(np.float32))
    atoms = dictionary.atoms
    error = float(chdtri(atoms.shape[1], _UNEXPLAINED))
    places = math.prod(windows.shape[:2])

    def coded(corners: tuple[Array, ...]) -> tuple[Array, scipy.sparse.csr_array]:
        patches = windows[corners].reshape(len(corners[0]), -1)
        return patches, sparse_codes(patches, dictionary.matches(patches), dictionary.gram, error)

    for iteration in range(iterations):
        picked = stream(0, "training patches", iteration).choice(places, min(places, _TRAINING_PATCHES), replace=False)
        parts = np.array_split(picked, math.ceil(len(picked) / _JOB_PATCHES))
        jobs = [np.unravel_index(part, windows.shape[:2]) for part in parts]
        patches, codes = zip(*in_threads(coded, jobs), strict=True)
        uses = _update_atoms(atoms, np.concatenate(patches), scipy.sparse.vstack(codes, "csr"))
        if len(changed := np.flatnonzero(uses >= _LEAST_USES)):
            dictionary.note_changes(changed)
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


def _update_atoms(atoms: Array, patches: Array, codes: scipy.sparse.csr_array) -> Array:
    """Refit each atom and its codes to the residual, which takes the place of `patches`. Returns each one's uses."""
    _add_rows(-codes.data, codes.indices, codes.indptr, atoms, patches)
    by_atom = codes.tocsc()
    uses = np.diff(by_atom.indptr)
    for index in np.flatnonzero(uses >= _LEAST_USES):
        span = slice(by_atom.indptr[index], by_atom.indptr[index + 1])
        _refit(atoms[index], by_atom.indices[span], by_atom.data[span], patches)
    return uses


@kernel
def _add_rows(weights: Array, chosen: Array, starts: Array, atoms: Array, patches: Array) -> None:
    """patches += codes @ atoms, for codes in compressed rows."""
    for patch in range(len(patches)):
        row = patches[patch]
        for place in range(starts[patch], starts[patch + 1]):
            weight, atom = weights[place], atoms[chosen[place]]
            for at in range(len(row)):
                row[at] += weight * atom[at]


@kernel
def _refit(atom: Array, users: Array, weights: Array, residuals: Array) -> None:
    """By one power iteration, in place of the SVD."""
    old = atom.copy()
    energy = length = overlap = np.float32(0)
    for weight in weights:
        energy += weight * weight
    for at in range(len(atom)):
        atom[at] *= energy
    for place in range(len(users)):
        weight, row = weights[place], residuals[users[place]]
        for at in range(len(atom)):
            atom[at] += weight * row[at]
    for at in range(len(atom)):
        length += atom[at] * atom[at]
    for at in range(len(atom)):
        atom[at] /= np.sqrt(length)
        overlap += atom[at] * old[at]
    for place in range(len(users) - 1, -1, -1):  # the last rows are still in the cache
        weight, row = weights[place], residuals[users[place]]
        refitted = weight * overlap
        for at in range(len(atom)):
            refitted += row[at] * atom[at]
        for at in range(len(atom)):
            row[at] += weight * old[at] - refitted * atom[at]


def sparse_codes(patches: Array, matches: Array, gram: Array, error: float) -> scipy.sparse.csr_array:
    """Orthogonal matching pursuit, until each patch's squared error is at most `error`. It uses up `matches`, [patch, atom]."""
    chosen, weights = np.zeros((len(patches), _MOST_ATOMS), np.int32), np.zeros((len(patches), _MOST_ATOMS), np.float32)
    _pursue(matches, np.einsum("pv,pv->p", patches, patches, dtype=float), gram, error, chosen, weights)
    starts = np.arange(len(patches) + 1) * _MOST_ATOMS
    codes = scipy.sparse.csr_array((weights.ravel(), chosen.ravel(), starts), matches.shape)
    codes.eliminate_zeros()
    return codes


@helper
def _largest(values: Array) -> int:
    """Where the magnitude is greatest."""
    best, largest = 0, np.float32(0)
    for start in range(0, len(values), 8):
        is_last = start + 8 >= len(values)
        if is_last or below(splat(largest), load(values, start)) | below(load(values, start), splat(-largest)):
            for at in range(start, min(start + 8, len(values))):
                if abs(values[at]) > largest:
                    best, largest = at, abs(values[at])
    return best


@helper
def _orthogonalise(overlaps: Array, basis: Array, used: int, best: int) -> None:
    """basis[used] = overlaps - basis[:used, best] @ basis[:used]. Rows have 32 values or more, and the last 32 may overlap."""
    count = len(overlaps)
    for start in range(0, count, 32):
        at = min(start, count - 32)
        a, b, c, d = load(overlaps, at), load(overlaps, at + 8), load(overlaps, at + 16), load(overlaps, at + 24)
        for row in range(0, used * count, count):
            share = spread(basis, row + best)
            a, b = a - share * load(basis, row + at), b - share * load(basis, row + at + 8)
            c, d = c - share * load(basis, row + at + 16), d - share * load(basis, row + at + 24)
        to = used * count + at
        store(basis, to, a)
        store(basis, to + 8, b)
        store(basis, to + 16, c)
        store(basis, to + 24, d)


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
            best = _largest(left)
            _orthogonalise(gram[best], basis, used, best)
            new = basis[used]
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

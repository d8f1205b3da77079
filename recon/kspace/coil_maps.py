"""Coil maps by ESPIRiT (Uecker et al., Magn. Reson. Med. 71, 2014), from the centre that all echoes share."""

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from recon.measurement.basics import Array, InputError

_MOST_CENTRE = 32
_KERNEL = 6
_CONTRASTS = 3  # combinations of the echoes that are used: each shows the same coils on another image
_LEAST_SHARE = 2e-5  # of the strongest kernel's energy; weaker ones would fill the space with the object's ringing
_SQUARINGS = 5  # the power method reaches the 32nd power
_MOST_GRID = 48  # maps are smooth, so they are found on a grid of this side and interpolated


def _centre(shared: Array) -> tuple[slice, slice]:
    """The box about the origin in which every point was read, grown side by side."""
    box = [[side // 2, side // 2 + 1] for side in shared.shape]
    for _ in range(_MOST_CENTRE // 2):
        for axis, end in np.ndindex(2, 2):
            grown = [list(each) for each in box]
            grown[axis][end] = int(np.clip(box[axis][end] + 2 * end - 1, 0, shared.shape[axis]))
            if shared[slice(*grown[0]), slice(*grown[1])].all():
                box = grown
    return slice(*box[0]), slice(*box[1])


def coil_maps(kspace: Array, mask: Array) -> Array:
    """[coil, y, x], with squares that sum to 1, from k-space [echo, coil, ky, kx] whose noise is white and 1."""
    rows, columns = _centre(np.asarray(mask.all(axis=0)))
    centre = kspace[:, :, rows, columns]
    echoes, coils, *sides = centre.shape
    if any(side < min(4, full) for side, full in zip(sides, mask.shape[1:], strict=True)):
        raise InputError("coil maps need at least 4 central lines of k-space that every echo has read")
    contrasts = np.linalg.svd(centre.reshape(echoes, -1), full_matrices=False)[0][:, :_CONTRASTS]
    kernel = [min(_KERNEL, (side + 1) // 2) for side in sides]
    windows = sliding_window_view(np.tensordot(contrasts.conj().T, centre, 1), kernel, axis=(2, 3))
    windows = windows.transpose(1, 4, 5, 0, 2, 3).reshape(coils * kernel[0] * kernel[1], -1)
    values, vectors = np.linalg.eigh(windows @ windows.conj().T)
    noise = 2 * np.sum(np.sqrt(windows.shape)) ** 2
    signal = vectors[:, values >= min(values[-1], max(1.5 * noise, _LEAST_SHARE * values[-1]))]
    projector = (signal @ signal.conj().T).reshape(coils, *kernel, coils, *kernel)
    # At each voxel the projector acts on the coils as a small matrix, whose leading eigenvector is the map.
    waves = []
    for side, length in zip(mask.shape[1:], kernel, strict=True):
        places = (np.linspace(0, side - 1, min(side, _MOST_GRID)) - side // 2) / side
        offsets = np.subtract.outer(np.arange(length), np.arange(length))
        waves.append(np.exp(2j * np.pi * places[:, None, None] * offsets).astype(np.complex64))
    matrices = np.einsum("aijbkl,yik,xjl->yxab", projector, *waves, optimize=True)
    for _ in range(_SQUARINGS):
        matrices /= np.maximum(np.einsum("yxaa->yx", matrices).real, 1e-30)[..., None, None]
        matrices = matrices @ matrices
    coarse = np.moveaxis(_without_jumps(matrices), -1, 0)
    factors = [full / side for full, side in zip(mask.shape[1:], coarse.shape[1:], strict=True)]
    maps = np.stack([scipy.ndimage.zoom(each, factors, order=3, mode="nearest") for each in coarse])
    return np.asarray(maps / np.linalg.norm(maps, axis=0))


def _without_jumps(matrices: Array) -> Array:
    """Unit vectors [y, x, coil] in the range of nearly rank-one matrices, each in phase with its neighbour nearer the centre.

    A fixed reference coil would leave a vortex in the phase wherever that coil is blind.
    """
    height, width, coils, _ = matrices.shape
    vectors = np.empty((height, width, coils), matrices.dtype)

    def followed(here: Array, neighbour: Array) -> Array:
        vector = (here @ neighbour[..., None])[..., 0] + 1e-12 * neighbour
        return np.asarray(vector / np.linalg.norm(vector, axis=-1, keepdims=True))

    y, x = height // 2, width // 2
    vectors[y, x] = np.linalg.eigh(matrices[y, x])[1][:, -1]
    for column in (*range(x + 1, width), *range(x - 1, -1, -1)):
        vectors[y, column] = followed(matrices[y, column], vectors[y, column - np.sign(column - x)])
    for row in (*range(y + 1, height), *range(y - 1, -1, -1)):
        vectors[row] = followed(matrices[row], vectors[row - np.sign(row - y)])
    return vectors

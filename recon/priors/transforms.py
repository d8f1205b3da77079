"""Patches and their fixed transforms. A transform is a matrix whose rows are its basis vectors, the first constant."""

import numpy as np
from numpy.typing import NDArray


def dct_matrix(size: int) -> NDArray[np.float64]:
    """The DCT-II."""
    waves = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    return np.asarray(waves / np.linalg.norm(waves, axis=1, keepdims=True))


def haar_matrix(size: int) -> NDArray[np.float64]:
    """Haar wavelets at every level, for a power of two."""
    if size == 1:
        return np.ones((1, 1))
    return np.vstack([np.kron(haar_matrix(size // 2), [1, 1]), np.kron(np.eye(size // 2), [1, -1])]) / np.sqrt(2)


def haar_and_dct(side: int) -> NDArray[np.float64]:
    """The two bases of a square patch, one after the other: a dictionary with a redundancy of 2."""
    return np.vstack([np.kron(basis(side), basis(side)) for basis in (haar_matrix, dct_matrix)])


def patch_corners(length: int, patch: int, step: int, shift: int) -> NDArray[np.int32]:
    """Where patches start along an axis: every `step` from `shift`, and at both ends."""
    return np.unique(np.clip(np.arange(shift % step - step, length, step), 0, length - patch)).astype(np.int32)

"""Fixed orthonormal transforms, as matrices whose rows are the basis vectors. The first row is constant."""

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

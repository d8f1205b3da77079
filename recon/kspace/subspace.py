"""The few decay curves of which all voxels' echoes are mixtures, learned from the centre of k-space."""

import math

import numpy as np

from recon.measurement.basics import Array

_MOST_COMPONENTS = 8
_CENTRE_POINTS = 400  # of k-space, from which the curves are learned; further out there is more noise than signal
_EDGE = 1.1  # times the largest energy that noise gives a component


def decay_components(samples: Array) -> tuple[Array, Array]:
    """The energies and the unit vectors [component, echo] of samples [echo, ...], strongest first."""
    flat = samples.reshape(len(samples), -1).astype(np.complex128)
    values, vectors = np.linalg.eigh(flat @ flat.conj().T)
    return values[::-1], vectors.T[::-1]


def decay_basis(kspace: Array, sampled: Array) -> Array:
    """[component, echo], from k-space whose noise is 1. It is real where the echoes share their phase, as spin echoes do."""
    echoes, height, width = sampled.shape
    shared = np.flatnonzero(sampled.all(axis=0))
    if echoes <= 2 or len(shared) < echoes:
        return np.eye(echoes, dtype=np.float32)
    ky, kx = np.unravel_index(shared, (height, width))
    central = shared[np.argsort(np.hypot(ky - height // 2, kx - width // 2))[:_CENTRE_POINTS]]
    samples = kspace.reshape(*kspace.shape[:2], -1)[..., central]
    real = _above_noise(np.stack([samples.real, samples.imag], axis=1))
    general = _above_noise(samples / math.sqrt(2))
    if len(real) > len(general) + 1:
        return np.asarray(general[: 2 * _MOST_COMPONENTS], np.complex64)
    largest = real[np.arange(len(real)), np.abs(real).argmax(axis=1)]
    return np.asarray((real * np.exp(-1j * np.angle(largest))[:, None]).real[:_MOST_COMPONENTS], np.float32)


def _above_noise(samples: Array) -> Array:
    energies, vectors = decay_components(samples)
    rank = np.count_nonzero(energies > _EDGE * (math.sqrt(samples[0].size) + math.sqrt(len(samples))) ** 2)
    return vectors[: max(1, int(rank))]

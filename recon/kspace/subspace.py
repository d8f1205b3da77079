"""The few decay curves of which all voxels' echoes are mixtures, learned from the centre of k-space."""

import math
from collections.abc import Sequence

import numpy as np

from recon.kspace.lines import Lines
from recon.measurement.basics import Array

_MOST_COMPONENTS = 8
_CENTRE_POINTS = 400  # of k-space, from which the curves are learned; further out there is more noise than signal
_CENTRE_PLANES = 12  # a volume gives up to this many times as many
_EDGE = 1.1  # times the largest energy that noise gives a component


def decay_components(samples: Array) -> tuple[Array, Array]:
    """The energies and the unit vectors [component, echo] of samples [echo, ...], strongest first."""
    flat = samples.reshape(len(samples), -1).astype(np.complex128)
    values, vectors = np.linalg.eigh(flat @ flat.conj().T)
    return values[::-1], vectors.T[::-1]


def central_points(lines: Lines) -> Array:
    """[echo, coil, point]: those nearest the centre, of the points that every echo has read."""
    points = np.argwhere(lines.shared).T
    nearest = np.argsort(lines.radii(*points))[: _CENTRE_POINTS * min(lines.sides[0], _CENTRE_PLANES)]
    return lines.at(*points[:, nearest])


def decay_basis(centres: Sequence[Array]) -> Array:
    """[component, echo], from slices' `central_points` with noise of 1. It is real where the echoes share their phase."""
    echoes = len(centres[0])
    samples = np.concatenate([each.reshape(echoes, -1) for each in centres], axis=1)
    if echoes <= 2 or sum(each.shape[-1] for each in centres) < echoes:
        return np.eye(echoes, dtype=np.float32)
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

"""The noise that a scan's coils share, and the mixing that makes it white and leaves few coils."""

import numpy as np

from recon.kspace.lines import Lines
from recon.kspace.subspace import decay_components
from recon.measurement.basics import Array

_LEAST_NOISE = 1e-4  # of the readings' size. Cleaner data are limited by the coil maps and by float32
_LEAST_COIL_NOISE = 1e-4  # of the noisiest combination's variance: bounds the gain of whitening
_MANY_ECHOES = 8
_MOST_POINTS = 2**13  # that all echoes share
_MOST_LINES = 2**12


def whitening(covariance: Array, lines: Lines) -> tuple[Array, Array]:
    """The matrix that mixes the coils into ones with white noise, strongest first; and the covariance with its floor."""
    some = lines.values[:: max(1, len(lines.values) // _MOST_LINES) | 1].swapaxes(0, 1).reshape(len(covariance), -1)
    some = some.astype(complex)
    signal = some @ some.conj().T
    least = _LEAST_NOISE**2 * np.trace(signal).real / max(1, np.count_nonzero(some)) or 1.0
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, max(least, _LEAST_COIL_NOISE * values[-1]))
    mixing = vectors.conj().T / np.sqrt(values)[:, None]
    strongest = np.linalg.eigh(mixing @ signal @ mixing.conj().T)[1][:, ::-1]
    return strongest.conj().T @ mixing, (vectors * values) @ vectors.conj().T


def noise_covariance(lines: Lines) -> Array:
    """[coil, coil], per real component, from the outermost readings.

    With many echoes, these lose their signal too: the decay curves that the inner readings show are projected out.
    """
    echoes = len(lines.mask)
    points = np.argwhere(lines.shared)
    if echoes >= _MANY_ECHOES and len(points) >= 16:
        points = points[:: max(1, len(points) // _MOST_POINTS) | 1].T
        radii = lines.radii(*points)
        outer = radii >= np.median(radii)
        weak = decay_components(lines.at(*points[:, ~outer]))[1][echoes // 2 :]
        noise = np.tensordot(weak.conj(), lines.at(*points[:, outer]), 1).swapaxes(0, 1)
    else:
        some = slice(None, None, max(1, len(lines.values) // _MOST_LINES) | 1)
        echo, kz, ky = lines.places[some].T
        radii = lines.radii(kz[:, None], ky[:, None], np.arange(lines.sides[2]))
        is_read = np.broadcast_to(lines.mask[echo, kz, ky], radii.shape)
        noise = lines.values[some].swapaxes(0, 1)[:, is_read & (radii >= np.quantile(radii[is_read], 0.9))]
    noise = noise.reshape(len(noise), -1).astype(complex)
    return np.asarray(noise @ noise.conj().T / (2 * noise.shape[1]))

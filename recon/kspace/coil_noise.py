"""The noise that a scan's coils share, and the mixing that makes it white and leaves few coils."""

import math
from dataclasses import replace

import numpy as np

from recon.kspace.lines import Lines
from recon.kspace.subspace import decay_components
from recon.measurement import CoilNoise
from recon.measurement.basics import Array

_LEAST_NOISE = 1e-4  # of the readings' size. Cleaner data are limited by float32
_MAP_ERROR = 2e-3  # the same, where the coil maps are estimated: their errors act as noise
_LEAST_COIL_NOISE = 1e-4  # of the noisiest combination's variance: bounds the gain of whitening
_QUIETEST, _LOUDEST = 2.0, 1.3  # how far a noise scan's variance may lie below and above what the readings show
_MANY_ECHOES = 8
_QUIET_SHARE = 0.2
_MUCH_QUIETER = 0.8
_LEAST_SAMPLES = 8  # for each coil
_MOST_POINTS = 2**13  # that all echoes share
_MOST_LINES = 2**12


def whitening(covariance: Array, lines: Lines, has_maps: bool) -> tuple[Array, Array]:
    """The matrix that mixes the coils into ones with white noise, strongest first; and the covariance with its floor."""
    some = lines.values[:: max(1, len(lines.values) // _MOST_LINES) | 1].swapaxes(0, 1).reshape(len(covariance), -1)
    some = some.astype(complex)
    signal = some @ some.conj().T
    least = (_LEAST_NOISE if has_maps else _MAP_ERROR) ** 2 * np.trace(signal).real / max(
        1, np.count_nonzero(some)
    ) or 1.0
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, max(least, _LEAST_COIL_NOISE * values[-1]))
    mixing = vectors.conj().T / np.sqrt(values)[:, None]
    strongest = np.linalg.eigh(mixing @ signal @ mixing.conj().T)[1][:, ::-1]
    return strongest.conj().T @ mixing, (vectors * values) @ vectors.conj().T


def on_the_scale_of(lines: Lines, measured: CoilNoise) -> CoilNoise:
    """A noise scan gives the coils' coupling, but its level may be that of another gain or bandwidth.

    The outermost readings hold the noise and some signal, and their quietest combination of coils hardly any.
    """
    white = np.linalg.inv(np.linalg.cholesky(measured.coupling))
    variances = np.linalg.eigvalsh(white @ noise_covariance(lines) @ white.conj().T)
    if variances[0] / _QUIETEST <= (measured.sigma or 0) ** 2 <= variances.mean() * _LOUDEST:
        return measured
    return replace(measured, sigma=math.sqrt(max(0, np.median(variances))))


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
        return _covariance(noise)
    some = slice(None, None, max(1, len(lines.values) // _MOST_LINES) | 1)
    echo, kz, ky = lines.places[some].T
    radii = lines.radii(kz[:, None], ky[:, None], np.arange(lines.sides[2]))
    is_read = np.broadcast_to(lines.mask[echo, kz, ky], radii.shape)
    values = lines.values[some].swapaxes(0, 1)
    corners = _covariance(values[:, is_read & (radii >= np.quantile(radii[is_read], 0.9))])
    is_outer = radii.min(axis=1) >= np.median(radii.min(axis=1))
    columns = is_read[is_outer].all(axis=0)
    if columns.mean() < 0.5 or is_outer.sum() < 2 or np.count_nonzero(np.diff(columns)) > 2:
        return corners
    quiet = _in_quiet_columns(values[:, is_outer][..., columns])
    is_better = (
        quiet[0].size >= _LEAST_SAMPLES * len(quiet)
        and np.trace(_covariance(quiet)).real < _MUCH_QUIETER * np.trace(corners).real
    )
    return _covariance(quiet) if is_better else corners


def _in_quiet_columns(values: Array) -> Array:
    """Lines [coil, line, kx] transformed along the readout, where the object has least detail, or there is only air.

    Half of the lines choose the columns for the other half, so that the choice doesn't favour noise that happens to be low.
    """
    window = np.hanning(values.shape[2] + 2)[1:-1] ** 0.5  # keeps an edge's signal out of distant columns
    columns = np.fft.fft(values * window / np.linalg.norm(window))
    halves = columns[:, ::2], columns[:, 1::2]
    orders = [
        np.argsort(np.sum(np.abs(each) ** 2, axis=(0, 1)))[: math.ceil(_QUIET_SHARE * len(window))] for each in halves
    ]
    return np.concatenate([each[..., order] for each, order in zip(halves, orders[::-1], strict=True)], axis=1)


def _covariance(noise: Array) -> Array:
    noise = noise.reshape(len(noise), -1).astype(complex)
    return np.asarray(noise @ noise.conj().T / (2 * noise.shape[1]))

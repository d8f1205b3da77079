"""The noise in each channel, from the stack alone.

Samples are vectors in which the signal has low rank and white noise doesn't: spectra, or small patches where channels
are few. Eigenvalues within the Marchenko-Pastur bulk are noise, and each channel's share of them is its level.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from recon.measurement.basics import Array, stream

_SPECTRA_FROM = 10  # channels; with fewer, patches make up the dimensions
_MOST_CHANNELS = 256  # more are taken in runs, since the cost is cubic in them
_RUN_CHANNELS = 64
_PATCH_VALUES = 100
_MOST_SAMPLES = 60_000
_SAMPLED_VALUES = 200_000
_SLACK = 1.1  # on the bulk's edge, since the channels' levels are themselves estimates
_ROUNDS = 20
_PLAIN_SHARE = 0.4  # fewer patches hold less texture, and fix the noise less closely
_ALIKE = 0.025  # channels whose levels scatter by less than this, beyond chance, get one level
LEAST_NOISE = 1e-6  # of a channel's size: float32's own rounding


def estimate_sigmas(stack: Array, complete: Array) -> Array:
    """Each channel's standard deviation, per real component, from the pixels marked `complete`."""
    channels = len(stack)
    if channels > _MOST_CHANNELS:
        runs = np.array_split(stack, math.ceil(channels / _RUN_CHANNELS))
        return np.concatenate([estimate_sigmas(run, complete) for run in runs])
    samples = _samples(stack, complete)
    if np.iscomplexobj(samples):
        samples = np.concatenate([samples.real, samples.imag])
    if len(samples) < 3:
        return np.zeros(channels)
    samples = samples.astype(float)
    sizes = np.sqrt(np.mean(samples.reshape(len(samples), channels, -1) ** 2, axis=(0, 2)))
    samples -= samples.mean(axis=0)
    count, width = len(samples) - 1, samples.shape[1]
    covariance = samples.T @ samples / count
    least = (LEAST_NOISE * np.maximum(sizes, 1e-6 * sizes.max() or 1)) ** 2

    def pooled(values: Array) -> Array:
        return values.reshape(channels, -1).sum(axis=1)

    def bulk(variances: Array) -> tuple[Array, Array, float]:
        scales = np.repeat(variances**-0.5, width // channels)
        return _bulk(covariance * scales * scales[:, None], count)

    variances = np.full(channels, least.max())
    if count > 2 * width:  # what regression on all other values leaves is a little more than the noise
        unexplained = 1 / np.diag(np.linalg.inv(covariance + np.diag(np.repeat(least, width // channels))))
        variances = np.maximum(unexplained.reshape(channels, -1).min(axis=1), least)
    for _ in range(_ROUNDS):
        values, vectors, level = bulk(variances)
        shares = pooled(vectors**2 @ values) / np.maximum(pooled(np.sum(vectors**2, axis=1)), 1e-9)
        shares /= values.mean() or 1
        variances = np.maximum(variances * level * shares, least)
    logs = np.log(variances) / 2
    chance = 1 / (2 * count)
    farthest = np.abs(logs - logs.mean()).max()
    if np.var(logs) <= 2 * chance + _ALIKE**2 and farthest <= 4.5 * math.sqrt(chance) + 2 * _ALIKE:
        variances = np.full(channels, max(bulk(np.ones(channels))[2], least.min()))
    if width > channels and count > 10 * width:
        whitened = samples.reshape(len(samples), channels, -1) / np.sqrt(variances)[:, None]
        variances = variances * _level_where_plain(whitened, bulk(variances)[1])
    return np.sqrt(variances)


def sample(stack: Array, complete: Array) -> Array:
    """[channel, pixel], at evenly spread pixels."""
    places = np.flatnonzero(complete)
    return stack.reshape(len(stack), -1)[:, places[:: max(1, len(places) * len(stack) // _SAMPLED_VALUES)]]


def _level_where_plain(patches: Array, bulk: Array) -> float:
    """The bulk's variance in the plainest patches, where texture adds least to it.

    They are picked by what lies outside the bulk, which is independent of the noise inside it.
    """
    inside = patches.reshape(len(patches), -1) @ bulk
    outside = patches - (inside @ bulk.T).reshape(patches.shape)
    texture = outside.var(axis=2).sum(axis=1)
    plain = inside[texture <= np.quantile(texture, _PLAIN_SHARE)]
    return min(1.0, _bulk(plain.T @ plain / len(plain), len(plain))[2])


def _bulk(covariance: Array, count: int) -> tuple[Array, Array, float]:
    """The eigenvalues and eigenvectors that noise alone explains, and that noise's variance."""
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, 0)
    width = len(values)
    totals = np.cumsum(values)
    for rank in range(min(width, count)):
        kept = width - rank
        level = totals[kept - 1] * count / (kept * (count - rank))
        if values[kept - 1] <= _SLACK * level * (math.sqrt(count - rank) + math.sqrt(kept)) ** 2 / count:
            break
    return values[:kept], vectors[:, :kept], float(level)


def _samples(stack: Array, complete: Array) -> Array:
    """[sample, channel x position], from windows that hold no hole."""
    channels = len(stack)
    pixels = int(complete.sum())
    side = math.isqrt(_PATCH_VALUES // channels) if channels < _SPECTRA_FROM else 2
    side = max(1, min(side, 8, min(stack.shape[2:]) // 2, math.isqrt(pixels // (8 * channels))))
    for size in range(side, 0, -1):
        rows, columns = complete.shape[1] - size + 1, complete.shape[2] - size + 1
        whole = np.logical_and.reduce([complete[:, y : y + rows, x : x + columns] for y, x in np.ndindex(size, size)])
        if size == 1 or whole.sum() >= pixels / 8:
            break
    details = channels >= _SPECTRA_FROM and size == 2
    if details:
        whole[:, 1::2] = whole[:, :, 1::2] = False
    places = np.flatnonzero(whole)
    most = min(_MOST_SAMPLES, 2**23 // (channels * size * size)) // (3 if details and channels < 100 else 1)
    if len(places) > most:
        places = np.sort(stream(0, "noise samples").choice(places, most, replace=False))
    frames, ys, xs = np.unravel_index(places, whole.shape)
    windows = sliding_window_view(stack, (size, size), axis=(2, 3))[:, frames, ys, xs]
    windows = np.moveaxis(windows, 0, 1).reshape(len(places), channels, size * size)
    if details:  # Haar details keep the noise, and lose most of what a channel shares with no other
        haar = np.array([[1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]], np.float32) / 2
        return np.asarray((windows @ haar.T).swapaxes(1, 2).reshape(-1, channels))
    return np.asarray(windows.reshape(len(places), channels * size * size))

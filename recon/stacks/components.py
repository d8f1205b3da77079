"""The few spectra of which a stack's pixels are mixtures, told from white noise of variance 1."""

import math

import numpy as np

from recon.measurement.basics import Array, slices, stream

_POOL = 4  # the basis is learned from means of this many pixels squared too, which show faint but smooth components
_PIECE_PIXELS = 2**13
_SLACK, _MOST_SLACK = 0.1, 0.02  # on the edge's root. It keeps a component or two of noise, which the prior then clears
_MOST_DIRECT = 256  # channels; the whole covariance costs their square, and its eigenvectors their cube
_FIRST_TRIED = 32
_POWER_STEPS = 6


def principal_components(stack: Array) -> Array:
    """[component, channel], strongest first: those that rise above the Marchenko-Pastur edge, and at least one."""
    channels, _, height, width = stack.shape
    pool = _POOL if stack[0].size >= 4 * channels and min(height, width) >= _POOL else 1
    cells = stack[:, :, : height // pool * pool, : width // pool * pool]
    pooled = cells[:, :, ::pool, ::pool] / pool
    for y, x in list(np.ndindex(pool, pool))[1:]:
        pooled += cells[:, :, y::pool, x::pool] / pool
    samples = stack[0].size * 4 / (3 + pool**2)  # as many independent ones would scatter this blend as much
    scatter = math.sqrt(channels / samples)
    edge = (1 + scatter - min(_SLACK * scatter, _MOST_SLACK)) ** 2
    parts = [each.reshape(channels, -1) for each in ((stack, pooled) if pool > 1 else (stack,))]
    tried = _FIRST_TRIED if channels > _MOST_DIRECT else channels
    while True:
        values, vectors = _strongest(parts, tried)
        rank = max(1, int(np.sum(values > edge)))
        if 4 * rank <= 3 * tried or tried == channels:
            return np.asarray(vectors[:rank], np.float32)
        tried = min(channels, 4 * tried)


def _strongest(parts: list[Array], count: int) -> tuple[Array, Array]:
    """The leading eigenvalues, and eigenvectors as rows, of the mean covariance of arrays [channel, pixel]."""
    channels = len(parts[0])
    if count == channels:
        values, vectors = np.linalg.eigh(_covariance(parts))
        return values[::-1], vectors.T[::-1]
    span = stream(0, "components").standard_normal((channels, count), np.float32)
    for _ in range(_POWER_STEPS):
        span = np.linalg.qr(sum(part @ (part.T @ span) / part.shape[1] for part in parts))[0]
    values, vectors = np.linalg.eigh(_covariance([span.T @ part for part in parts]))
    return values[::-1], (span @ vectors).T[::-1]


def _covariance(parts: list[Array]) -> Array:
    total = np.zeros((len(parts[0]),) * 2)
    for part in parts:
        for piece in slices(part.shape[1], _PIECE_PIXELS):
            pixels = part[:, piece].astype(float)
            total += pixels @ pixels.T / (part.shape[1] * len(parts))
    return total

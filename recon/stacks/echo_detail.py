"""Keeping small lesions in a series of echoes.

A lesion shows in the weak components, which the prior smooths most. That gives the best picture, but too little contrast
in a map. So some of what the prior removed goes back, at the price of a little noise.
"""

import numpy as np

from recon.measurement.basics import Array, smoothed

_LEAST_ECHOES = 8
_SNRS = (10.0, 30.0)  # of the first echo: below the first no myelin map can be had, so nothing goes back
_DECAYS, _MISSING = 5, 0.3  # principal components of the decays; the length that one must have outside the basis
_OWN = 0.55  # of what was removed from a voxel, in a component that is all signal
_NEARBY = 0.8  # of the mean of the rest over 3 x 3 voxels
_CHANCE = 2.0  # the mean square that the prior removes from a voxel, over the noise's, beyond which more goes back


def wanted_detail(stack: Array, parts: int) -> float:
    """From 0 to 1, for a stack in units of its noise. It is 0 unless the channels decay as echoes do."""
    planes = stack.reshape(parts, len(stack) // parts, -1)
    sampled = planes[..., :: max(1, planes.shape[2] // 2**14) | 1].astype(float)
    sizes = np.sqrt(np.mean(sampled**2, axis=2).sum(axis=0))
    pairs = (sizes[1:] + sizes[:-1])[1:]  # imperfect pulses make echoes alternate, and the first one low
    if len(sizes) < _LEAST_ECHOES or (np.diff(pairs) > 0.01 * pairs[0]).any() or pairs[-1] > 0.8 * pairs[0]:
        return 0.0
    return float(np.interp(sizes[:2].max(), _SNRS, (0, 1)))


def missing_decays(basis: Array, parts: int) -> Array:
    """[direction, channel]: what smooth decays hold beyond `basis`. A small lesion is too rare to show among the components."""
    echoes = basis.shape[1] // parts
    decays = np.exp(-np.arange(echoes) / np.geomspace(1, 10 * echoes, 64)[:, None])
    smooth = np.pad(np.linalg.svd(decays, full_matrices=False)[2][:_DECAYS], [(0, 0), (0, basis.shape[1] - echoes)])
    _, lengths, directions = np.linalg.svd(smooth - smooth @ basis.T @ basis, full_matrices=False)
    return np.asarray(directions[lengths > _MISSING], np.float32)


def restore_detail(denoised: Array, noisy: Array, amount: float) -> None:
    """In place, in components [component, frame, y, x] with noise of variance 1."""
    signal_shares = np.maximum(0, 1 - 1 / (noisy.var(axis=(1, 2, 3)) + 1e-30))
    for frame in range(noisy.shape[1]):
        removed = noisy[:, frame] - denoised[:, frame]
        beyond_chance = 1 - _CHANCE / np.maximum(np.mean(removed**2, axis=0), _CHANCE)
        own = 1 - (1 - _OWN * signal_shares[:, None, None]) * (1 - beyond_chance)
        denoised[:, frame] += amount * (own * removed + (1 - own) * _NEARBY * smoothed(removed, 3))

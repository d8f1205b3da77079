"""Channels that lie behind the same patterns, as a spectrometer's do, seen as a few principal components.

Mixing channels then commutes with the operator, so the readings can be mixed too. Each component is scaled so that
its error is like the others', and one schedule suits all.
"""

import math

import numpy as np

from recon.measurement.basics import Array
from recon.solvers.terms.likelihood import Likelihood
from recon.solvers.terms.weighted import Variances, WeightedReadings

_SPARE = 1  # components kept beyond those that stand out of the noise; theirs may lie in the coarse patterns alone
_LEAST_RANK = 3
_SCALE_POWER = 0.4  # of a component's expected error; 0.5 would make all errors equal
_LEAST_SIGNAL = 0.5  # of the noise's variance, that a component is taken to hold
_MOST_SAMPLED = 0.9


def in_components(data: Likelihood) -> WeightedReadings:
    """The smaller problem if the channels can be mixed, and otherwise the same one."""
    is_plain = data.noise.is_independent and data.noise.is_known and not np.iscomplexobj(data.target)
    is_alike = len(data.target) > 1 and (data.valid == data.valid[0]).all()
    return Components(data) if is_plain and is_alike and data.operator.with_channels(1) else data


class Components(WeightedReadings):
    """`restore` turns its images into those of `whole`."""

    def __init__(self, whole: Likelihood) -> None:
        self.whole = whole
        self._mixing, self._unmixing = _mixing_matrices(whole)
        self.operator = whole.operator.with_channels(len(self._unmixing)) or whole.operator
        self.norm = whole.norm
        self.row_energy = whole.row_energy[:1]
        self.target = np.tensordot(self._unmixing, whole.target, 1)
        self.valid = whole.valid[: len(self.target)]

    def variance(self, image: Array) -> Variances:
        variance = np.broadcast_to(self.whole.variance(self.restore(image)).readings, self.whole.target.shape)
        return Variances(np.tensordot(self._unmixing**2, variance, 1))

    def informative(self, image: Array) -> Array:
        return np.broadcast_to(self.whole.informative(self.restore(image)).all(axis=0), self.valid.shape)

    def restore(self, image: Array) -> Array:
        return np.tensordot(self._mixing, image, 1)


def _mixing_matrices(data: Likelihood) -> tuple[Array, Array]:
    """[channel, component], and its inverse under the noise's weights."""
    start = data.level(data.target)
    variance = np.broadcast_to(data.variance(start).readings, data.target.shape)[:, data.valid[0]] + 1e-10
    sigmas = np.sqrt(variance.mean(axis=1, dtype=float))[:, None]
    weights = 1 / (sigmas * np.sqrt(np.mean(variance / sigmas**2, axis=0)))
    white, detail = (each[:, data.valid[0]] * weights for each in (data.target, data.misfit(start)))
    channels, count = white.shape
    energies, vectors = np.linalg.eigh(white @ white.T)
    noise_edge = max((math.sqrt(count) + math.sqrt(channels)) ** 2, 1e-12 * energies[-1])
    kept = vectors[:, ::-1][:, : max(_SPARE + int(np.sum(energies > noise_edge)), _LEAST_RANK)]
    detail = kept.T @ detail
    energies, rotation = np.linalg.eigh(detail @ detail.T / count)
    signal = np.maximum(energies[::-1] - 1, _LEAST_SIGNAL)
    sampled = min(_MOST_SAMPLED, count / start[0].size)
    scales = (signal * (1 - sampled * signal / (signal + 1))) ** _SCALE_POWER
    mixing = (sigmas * (kept @ rotation[:, ::-1]) * scales / (sigmas.mean() * scales[0])).astype(np.float32)
    return mixing, np.linalg.pinv(mixing / sigmas).astype(np.float32) / sigmas.T.astype(np.float32)

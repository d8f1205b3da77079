"""Channels that lie behind the same patterns, as a spectrometer's do, seen as a few principal components.

Mixing channels then commutes with the operator, so the readings can be mixed too. Each component is scaled so that
its error is like the others', and one schedule suits all.
"""

import math
from dataclasses import replace

import numpy as np

from recon.measurement import BlockOperator, SensorNoise, TransformOperator
from recon.measurement.operators import Array
from recon.solvers.likelihood import Likelihood, Variances

_SPARE = 1  # components kept beyond those that stand out of the noise; theirs may lie in the coarse patterns alone
_POWER = 0.4
_FLOOR = 0.5


class Components(Likelihood):
    """`restore` turns its images into those of `whole`."""

    @staticmethod
    def suits(data: Likelihood) -> bool:
        operator = data.operator
        is_shared = isinstance(operator, TransformOperator) or (
            isinstance(operator, BlockOperator) and operator.patterns.shape[0] == 1
        )
        is_plain = not isinstance(data.noise, SensorNoise) and data.dtype is np.float32 and not data.is_blind
        return is_shared and is_plain and len(data.target) > 1 and bool((data.valid == data.valid[0]).all())

    def __init__(self, whole: Likelihood) -> None:
        channels, start = len(whole.target), whole.level(whole.target)
        variance = np.broadcast_to(whole.variance(start).readings, whole.target.shape)[:, whole.valid[0]] + 1e-10
        sigmas = np.sqrt(variance.mean(axis=1, dtype=float))[:, None]
        weights = 1 / (sigmas * np.sqrt(np.mean(variance / sigmas**2, axis=0)))
        white, detail = (each[:, whole.valid[0]] * weights for each in (whole.target, whole.misfit(start)))
        count = white.shape[1]
        energies, vectors = np.linalg.eigh(white @ white.T)
        rank = min(
            channels,
            _SPARE + int(np.sum(energies > max((math.sqrt(count) + math.sqrt(channels)) ** 2, 1e-12 * energies[-1]))),
        )
        kept = vectors[:, ::-1][:, : max(rank, min(channels, 3))]
        energies, turn = np.linalg.eigh((detail := kept.T @ detail) @ detail.T / count)
        signal, sampled = np.maximum(energies[::-1] - 1, _FLOOR), min(0.9, count / start[0].size)
        scales = (signal * (1 - sampled * signal / (signal + 1))) ** _POWER
        self._mixing = (sigmas * (kept @ turn[:, ::-1]) * scales / (sigmas.mean() * scales[0])).astype(np.float32)
        self._unmixing = np.linalg.pinv(self._mixing / sigmas).astype(np.float32) / sigmas.T.astype(np.float32)
        vars(self).update({name: value for name, value in vars(whole).items() if name != "_flat_response"})
        self.whole, self.valid = whole, whole.valid[: len(scales)]
        self.operator = replace(whole.operator, shape=(len(scales), *whole.operator.shape[1:]))
        self.target = np.tensordot(self._unmixing, whole.target, 1)
        self.row_energy = whole.row_energy[:1]

    def variance(self, image: Array) -> Variances:
        variance = np.broadcast_to(self.whole.variance(self.restore(image)).readings, self.whole.target.shape)
        return Variances(np.tensordot(self._unmixing**2, variance, 1))

    def informative(self, image: Array) -> Array:
        return np.broadcast_to(self.whole.informative(self.restore(image)).all(axis=0), self.valid.shape)

    def restore(self, image: Array) -> Array:
        return np.tensordot(self._mixing, image, 1)

"""Turning correlated channels into independent ones, so that most of them hold little but noise."""

from dataclasses import dataclass

import numpy as np

from recon.measurement.basics import Array, smoothed
from recon.measurement.compiled import in_threads
from recon.priors.base import Prior

_WINDOW = 7
_SHRINK = 1.5
_MOST_SAMPLES = 2**14  # pixels from which the basis is learned


@dataclass(frozen=True)
class InPrincipalComponents:
    """A prior that is applied to the principal components of the guide's channels. It takes complex stacks too."""

    prior: Prior

    def __call__(self, noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        basis = ChannelBasis.of(guide)
        return basis.restore(self.prior(basis.project(noisy), variance, basis.project(guide), iteration))


@dataclass(frozen=True)
class OnLeading:
    """A prior that is applied to this many leading channels. The others are shrunk where they hold little but noise."""

    prior: Prior
    count: int

    def __call__(self, noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        clean = np.empty_like(noisy)
        clean[: self.count] = self.prior(noisy[: self.count], variance, guide[: self.count], iteration)

        def shrink(channel: int) -> None:
            energy = smoothed(noisy[channel] ** 2, _WINDOW)
            clean[channel] = noisy[channel] * (1 - _SHRINK * variance / np.maximum(energy, _SHRINK * variance))

        for _ in in_threads(shrink, range(self.count, len(noisy))):
            pass
        return clean


@dataclass(frozen=True)
class ChannelBasis:
    """An orthonormal basis, strongest component first, for stacks [channel, ...]. Complex channels count as two."""

    rows: Array
    is_complex: bool

    @classmethod
    def of(cls, stack: Array) -> ChannelBasis:
        """The principal components of the stack's detail."""
        is_complex = np.iscomplexobj(stack)
        if len(stack) == 1 and not is_complex:
            return cls(np.ones((1, 1), np.float32), False)
        step = max(1, int(np.sqrt(stack[0].size / _MOST_SAMPLES)))
        sampled = _real(stack[..., ::step, ::step]).astype(float)
        detail = np.concatenate([np.diff(sampled, axis=axis).reshape(len(sampled), -1) for axis in (-2, -1)], axis=1)
        return cls(np.linalg.eigh(detail @ detail.T)[1].T[::-1].astype(np.float32), is_complex)

    def project(self, stack: Array) -> Array:
        return stack if len(self.rows) == 1 else np.tensordot(self.rows, _real(stack), 1)

    def restore(self, components: Array) -> Array:
        stack = components if len(self.rows) == 1 else np.tensordot(self.rows.T, components, 1)
        return stack[: len(stack) // 2] + 1j * stack[len(stack) // 2 :] if self.is_complex else stack


def _real(stack: Array) -> Array:
    return np.concatenate([stack.real, stack.imag]) if np.iscomplexobj(stack) else stack

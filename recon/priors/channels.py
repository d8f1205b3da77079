"""Turning correlated channels into independent ones, so that most of them hold little but noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recon.measurement.basics import Array, in_threads, smoothed
from recon.priors.base import Prior

_FAINT = 0.05  # of the noise's variance: a channel whose last estimate has less is left to a cheap filter
_LEAST_LEADING = 2
_WINDOW = 7  # pixels, over which that filter averages the energy
_SHRINK = 2.0  # times the noise's variance, which it takes from that energy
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
    """A prior that is spent on the leading channels that hold any signal. The others are shrunk towards 0 where faint."""

    prior: Prior
    most: int

    def __call__(self, noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        least = _FAINT * variance.mean() * guide[0].size
        leading = [at < _LEAST_LEADING or np.vdot(each, each) > least for at, each in enumerate(guide[: self.most])]
        count = len(np.trim_zeros(np.array(leading), "b"))
        clean = np.empty_like(noisy)
        if count:
            clean[:count] = self.prior(noisy[:count], variance, guide[:count], iteration)

        def shrink(channel: int) -> None:
            energy = smoothed(noisy[channel] ** 2, _WINDOW)
            clean[channel] = noisy[channel] * (1 - _SHRINK * variance / np.maximum(energy, _SHRINK * variance))

        for _ in in_threads(shrink, range(count, len(noisy))):
            pass
        return clean


@dataclass(frozen=True)
class SideBySide:
    """Several priors, each for an equal share of the channels."""

    priors: Sequence[Prior]

    def __call__(self, noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        shares = zip(self.priors, np.split(noisy, len(self.priors)), np.split(guide, len(self.priors)), strict=True)
        return np.concatenate([prior(own, variance, own_guide, iteration) for prior, own, own_guide in shares])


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
        if not self.is_complex:
            return stack
        values = np.empty_like(stack[: len(stack) // 2], np.result_type(stack, 1j))
        values.real, values.imag = np.split(stack, 2)
        return values


def _real(stack: Array) -> Array:
    return np.concatenate([stack.real, stack.imag]) if np.iscomplexobj(stack) else stack

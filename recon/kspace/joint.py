"""`auto` for k-space: all echoes at once, as a few images that weigh the decay curves which the centre shows.

ADMM alternates the non-local prior on those images with conjugate gradients on the readings.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.fft

from recon.kspace.scan import Scan, decay_components
from recon.measurement.operators import Array, from_kspace
from recon.priors.channels import ChannelBasis
from recon.priors.nonlocal_filter import denoise
from recon.solvers.data_step import conjugate_gradients
from recon.solvers.estimate import Tick
from recon.solvers.likelihood import smoothed
from recon.stacks.phase import shared_phase
from recon.stacks.subspace import PLANS, Plan

_MOST_COMPONENTS = 8
_CENTRE_POINTS = 400  # of k-space, from which the curves are learned; further out there is more noise than signal
_STEPS = 3  # of conjugate gradients in a turn
_START = (
    0.2  # the prior's first variance, as a share of the first estimate's detail; more if unknowns outnumber readings
)
_DEEPEST = 1e3  # the most that it falls; below that, a turn changes too little to converge
_TURNS = {"fast": 5, "normal": 10, "best": 16}  # for each 1.5 decades that the variance falls
_LAST = 0.3  # its last variance, as a share of the noise's. Lower keeps more texture, and more noise
_TRUST = 0.8  # the data step's variance over the prior's. Above 1 lets noise through
_RELAX = 1.8


def _decay_basis(scan: Scan) -> Array:
    """[component, echo], real where the echoes share their phase, as spin echoes do."""
    echoes = len(scan.kspace)
    shared = np.flatnonzero(scan.mask.all(axis=0))
    if echoes <= 2 or len(shared) < echoes:
        return np.eye(echoes, dtype=np.float32)
    points = scan.kspace.reshape(*scan.kspace.shape[:2], -1)[..., shared]
    ky, kx = np.unravel_index(shared, scan.mask.shape[1:])
    samples = points[
        ..., np.argsort(np.hypot(ky - scan.mask.shape[1] // 2, kx - scan.mask.shape[2] // 2))[:_CENTRE_POINTS]
    ]
    found = []
    for each in (np.stack([samples.real, samples.imag], axis=1), samples / math.sqrt(2)):
        values, vectors = decay_components(each)
        rank = np.count_nonzero(values > 1.1 * (math.sqrt(each[0].size) + math.sqrt(echoes)) ** 2)
        found.append(vectors[: max(1, int(rank))])
    real, general = found
    if len(real) <= len(general) + 1:
        real = real * np.exp(-1j * np.angle(real[np.arange(len(real)), np.abs(real).argmax(axis=1)]))[:, None]
        return np.asarray(real.real[:_MOST_COMPONENTS], np.float32)
    return np.asarray(general[: 2 * _MOST_COMPONENTS], np.complex64)


@dataclass(frozen=True, eq=False)
class _Normal:
    """A^H A for the components' images. However many echoes there are, each point of k-space acts as one small matrix.

    Attributes:
        weights: [ky, kx or 1, component, component], uncentred. Where whole lines are read, x needs no transform.
    """

    maps: Array
    weights: Array

    @classmethod
    def of(cls, scan: Scan, basis: Array) -> "_Normal":
        mask = scan.mask[..., :1] if (scan.mask == scan.mask[..., :1]).all() else scan.mask
        pairs = basis.conj().T[:, :, None] * basis.T[:, None]
        return cls(scan.maps, np.tensordot(np.fft.ifftshift(mask, (1, 2)).astype(np.float32), pairs, (0, 0)))

    def __call__(self, images: Array) -> Array:
        whole_lines, total = self.weights.shape[1] == 1, np.zeros_like(images)
        axes = (1,) if whole_lines else (1, 2)
        for coil in self.maps:
            kspace = scipy.fft.fftn(images * coil, axes=axes, overwrite_x=True)
            if whole_lines:
                lines = kspace.view(self.weights.dtype).swapaxes(0, 1)
                kspace = np.matmul(self.weights[:, 0], lines).view(np.complex64).swapaxes(0, 1)
            else:
                kspace = np.einsum("yxab,byx->ayx", self.weights, kspace)
            total += coil.conj() * scipy.fft.ifftn(kspace, axes=axes, overwrite_x=True)
        return total


def solve_undersampled(scan: Scan, effort: str, tick: Tick) -> Array:
    """The echo images [echo, y, x], in units of the noise."""
    basis = _decay_basis(scan)
    back = (scan.maps.conj() * from_kspace(np.tensordot(basis.conj(), scan.kspace, 1))).sum(axis=1)
    normal, sampled = _Normal.of(scan, basis), float(scan.mask.mean())

    def fitted(guess: Array, doubt: float, start: Array, steps: int) -> Array:
        residual = back - normal(start) + (guess - start) / doubt
        return conjugate_gradients(lambda each: normal(each) + each / doubt, start.copy(), residual, 1.0, steps)

    fit = fitted(np.zeros_like(back), 30 / sampled, back, 2 * _STEPS)
    phase = shared_phase(fit[:, None])[0]
    fit, back, normal = fit * phase.conj(), back * phase.conj(), replace(normal, maps=scan.maps * phase)
    detail = float(np.mean(np.abs(fit[0] - smoothed(fit[0], 5)) ** 2))
    plan: Plan = PLANS[effort]
    first = max(_START * detail / min(1.0, sampled * len(scan.maps) * len(scan.kspace) / len(basis)) ** 2, 2 / sampled)
    last = max(_LAST / sampled, first / _DEEPEST)
    variances = np.geomspace(first, last, round(_TURNS[effort] * max(1.0, math.log10(first / last) / 1.5))).tolist()
    image, dual = fit, np.zeros_like(fit)
    for turn, variance in enumerate(variances):
        fit = fitted(image - dual, _TRUST * variance, fit, _STEPS)
        noisy = image + _RELAX * (fit - image) + dual
        channels = ChannelBasis.of(image[:, None])
        parts = channels.project(noisy[:, None])
        level = np.full(parts.shape[1:], variance, np.float32)
        image = channels.restore(denoise(parts, level, parts[:2], plan.prior, turn))[:, 0]
        dual = noisy - image
        tick((turn + 1) / len(variances))
    return np.tensordot(basis.T, image * phase, 1)

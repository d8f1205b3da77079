"""Whether what a denoiser removed looks like the noise that it was told of."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recon.measurement.basics import Array
from recon.stacks.noise.blocks import SIDE, Blocks, frequencies
from recon.stacks.noise.model import NoiseModel

_MOST_VALUES = 2**17
_MOST = 1.3  # of the model's variance; more is detail, or noise that the model lacks
_MISMATCH = 1.6  # between the stated law and the flat blocks' variance, at a typical level
SURE = 0.6  # of the greatest share of flat blocks; a level with fewer may hold edges
_FALL = 2.0  # between the spectrum's bands, of white noise's


@dataclass(frozen=True, eq=False)
class Check:
    """What was removed, in a sample of blocks.

    Attributes:
        variance: Over the model's. Some noise always stays in detail, so it is below 1.
        spectrum: The same for each cosine of a block, [n, n].
    """

    variance: float
    spectrum: Array
    warnings: list[str]

    @staticmethod
    def blocks(stack: Array, complete: Array) -> Blocks:
        """The same blocks, whenever it is called."""
        return Blocks.of(stack.real, complete, SIDE, most=_MOST_VALUES, keeps_constant=True)

    @classmethod
    def of(cls, noisy: Blocks, clean: Blocks, model: NoiseModel) -> Self | None:
        if not len(noisy.means):
            return None
        expected = np.empty(len(clean.means))
        for number, law in enumerate(model.laws):
            own = clean.channels % len(model.laws) == number
            expected[own] = law.variance(clean.values[own].astype(float)).mean(axis=(1, 2))
        removed = np.square(noisy.coefficients - clean.coefficients, dtype=float)
        weights = 1 / (expected + 0.1 * expected.mean() + 1e-300)
        spectrum = weights @ removed / (weights @ expected or 1)
        spectrum[0] = spectrum[[1, SIDE]].mean()
        variance = float(spectrum.mean())
        return cls(variance, spectrum.reshape(SIDE, SIDE), _warnings(variance, spectrum, model))


def _warnings(variance: float, spectrum: Array, model: NoiseModel) -> list[str]:
    warnings = []
    if variance > _MOST:
        warnings.append(
            f"What was removed has {variance:.1f} times the noise's variance, so detail may have gone with it."
        )
    errors = [
        np.log(each.variances / (law.variance(each.means) + 1e-300))[each.flat >= SURE * each.flat.max(initial=0)]
        for law, each in zip(model.laws, model.points, strict=False)
        if len(model.laws) == len(model.points)
    ]
    error = np.concatenate([[], *errors])
    if len(error) and np.median(np.abs(error)) > np.log(_MISMATCH):
        low, high = np.exp(np.quantile(error, [0.1, 0.9]))
        warnings.append(
            f"Flat regions have {low:.2g} to {high:.2g} times the noise's variance, so the model doesn't fit them."
        )
    radius = np.hypot(*frequencies(SIDE))
    fall = spectrum[(radius >= 0.3) & (radius < 0.7)].mean() / (spectrum[radius >= 0.85].mean() or 1)
    if not model.is_correlated and (model.looks_correlated or fall > _FALL):
        warnings.append("What was removed is correlated between neighbours, unlike the model; try --correlated.")
    return warnings

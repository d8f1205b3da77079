"""A model of scenes: around each place, a Gaussian field with that place's brightness and power spectrum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from recon.measurement.basics import Array

WINDOW = 16  # pixels, over which a spectrum is measured
_PLACES = 4000
_CHOICE = 8  # places looked at for each one kept
_CALM_SHARE = 0.3  # of a picture's mean detail, that even a flat place counts as having when places are picked
_LEAST_DETAIL = 2e-4  # keeps a nearly flat picture from outweighing all others
_LAG_PX = 6.0  # correlations fade over this distance. Longer assumes that a solver knows an edge's direction better
_LOWEST = 3e-3  # below this squared frequency, in radians, a spectrum stops rising


class Places(NamedTuple):
    """Some places of the scenes, seen through patterns that repeat every `cell` pixels.

    Such patterns mix only frequencies that are whole steps of 1 / cell apart, so one such set stands for all.

    Attributes:
        frequencies: [axis, cell], in cycles per pixel.
        spectra: [place, cell x cell], at those.
        levels: [place], the mean brightness.
        weights: [place], so that each picture counts by its relative error, as in a mean of PSNRs.
    """

    frequencies: Array
    spectra: Array
    levels: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class LocalSpectra:
    """`correlations` [place, lag, lag] are those of the gradient, whose spectrum is flat enough to measure in a small window."""

    correlations: Array
    levels: Array
    weights: Array

    @classmethod
    def of(cls, pictures: Sequence[Array], rng: np.random.Generator) -> Self:
        """From grey pictures, with a full scale of 1. Places with more detail are picked more often, and weigh less."""
        taper = np.sin(np.pi * (np.arange(WINDOW) + 0.5) / WINDOW)
        taper = np.outer(taper, taper) / np.sum(taper**2)
        count = -(-_PLACES // len(pictures))
        gradients, levels, weights = [], [], []
        for picture in pictures:
            picture = np.pad(picture, [(0, max(0, WINDOW + 1 - side)) for side in picture.shape], "symmetric")
            views = sliding_window_view(picture, (WINDOW + 1, WINDOW + 1))
            patches = views[*(rng.integers(0, side, _CHOICE * count) for side in views.shape[:2])]
            slopes = taper * np.stack([np.diff(patches, axis=1)[:, :, 1:], np.diff(patches, axis=2)[:, 1:]], axis=1)
            detail = np.sum(slopes**2, axis=(1, 2, 3))
            odds = detail + _CALM_SHARE * detail.mean() + 1e-30
            picked = rng.choice(len(odds), count, p=odds / odds.sum())
            gradients.append(slopes[picked])
            levels.append(np.sum(patches[picked, 1:, 1:] * taper**2, axis=(1, 2)))
            weights.append(odds.mean() / odds[picked] / (detail.mean() + _LEAST_DETAIL))
        power = np.sum(np.abs(np.fft.rfft2(np.concatenate(gradients), (2 * WINDOW, 2 * WINDOW))) ** 2, axis=1)
        correlations = np.fft.fftshift(np.fft.irfft2(power), axes=(1, 2))
        return cls(correlations, np.concatenate(levels), np.concatenate(weights))

    def draw(self, count: int, cell: int, rng: np.random.Generator) -> Places:
        picked = rng.integers(0, len(self.levels), count)
        frequencies = (np.arange(cell) + rng.random((2, 1))) / cell
        lags = np.arange(-WINDOW, WINDOW)
        down, across = np.exp(-2j * np.pi * frequencies[..., None] * lags - lags**2 / (2 * _LAG_PX**2))
        of_gradient = np.maximum((down @ self.correlations[picked] @ across.T).real, 0)
        spectra = of_gradient / (np.add.outer(*(4 * np.sin(np.pi * frequencies) ** 2)) + _LOWEST)
        return Places(frequencies, spectra.reshape(count, -1), self.levels[picked], self.weights[picked])

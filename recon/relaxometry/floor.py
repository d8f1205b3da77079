"""A series' noise, the floor that it leaves in magnitudes, and the air that holds nothing else."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recon.measurement.basics import Array, stream
from recon.measurement.noise.magnitude import MOST_COILS, MagnitudeNoise, moments

MOST_SAMPLES = 2**14
_TABLE_STEP, _TABLE_END = 0.02, 400  # in sigmas
_NO_NOISE = 1e-4  # of the first echo. No scanner is this quiet, so the series was denoised or simulated
_LEAST_AIR = 50  # voxels
_VISIBLE_FROM = 4.7  # sigmas of signal in the first echoes
_GHOSTS = 0.04  # of the object's brightness: ringing and motion spread about this much into the air
_DENOISED_AIR = 0.1  # likewise, what denoising leaves of the floor of magnitudes


@dataclass(frozen=True)
class Floor:
    """Noise of `sigma` in each real part of each coil. With no coils, the values are signed and have no floor.

    The `source` of the number of coils is "given", "air", "tissue" or "assumed".
    """

    sigma: float
    coils: int
    source: str = "given"

    @cached_property
    def _tables(self) -> Array:
        """[2, amplitude]: the mean magnitude's excess over the amplitude, and its variance."""
        grid = np.arange(0, _TABLE_END, _TABLE_STEP)
        if not self.coils or not self.sigma:
            return np.array([[0.0], [1.0]])
        amplitudes, means, variances, _ = moments(self.coils)
        excess = self.sigma * np.interp(grid, amplitudes, means - amplitudes)
        return np.stack([np.append(excess, 0), np.append(np.interp(grid, amplitudes, variances), 1)])

    def _at(self, table: int, curves: Array) -> Array:
        steps = np.minimum(np.abs(curves) / (_TABLE_STEP * self.sigma or 1), self._tables.shape[1] - 1)
        return np.asarray(self._tables[table][steps.astype(np.intp)])

    def removed(self, signals: Array, curves: Array) -> Array:
        """The signals as they would be with signed noise, if `curves` are their true values."""
        return np.asarray((signals - self._at(0, curves)) * (np.where(curves < 0, -1, 1) if self.coils else 1))

    def of_mean(self, means: Array) -> Array:
        """The signal behind the mean of many magnitudes."""
        return MagnitudeNoise(self.sigma, self.coils).corrected(means) if self.level else means

    def draw(self, curves: Array, rng: np.random.Generator) -> Array:
        """Noisy echoes with these true values."""
        if not self.coils:
            return np.asarray(curves + self.sigma * rng.standard_normal(curves.shape))
        return np.asarray(self.sigma * np.sqrt(rng.noncentral_chisquare(2 * self.coils, (curves / self.sigma) ** 2)))

    def relative_variance(self, curves: Array) -> Array:
        return self._at(1, curves)

    @property
    def level(self) -> float:
        return float(self._tables[0, 0])


def sampled(where: Array, most: int = MOST_SAMPLES) -> Array:
    """The indices of its true values, or of a fixed random choice among them."""
    found = np.flatnonzero(where)
    return found if len(found) <= most else np.sort(stream(0, "voxels").choice(found, most, replace=False))


def white_sigma(signals: Array) -> float:
    """From the weaker half of the principal components of [voxel, echo], which no decay reaches. 0 if they are too few."""

    def weak(matrix: Array) -> float:
        return float(np.sum(np.linalg.svd(matrix, compute_uv=False)[(min(matrix.shape) + 1) // 2 :] ** 2))

    if min(signals.shape) < 3:
        return 0.0
    return math.sqrt(weak(signals.astype(float)) / weak(stream(0, "noise").standard_normal(signals.shape)))


def find_floor(tissue: Array, everything: Array, coils: int | None, sigma: float | None) -> Floor:
    """From samples [voxel, echo] of the object and of the whole image. `coils` and `sigma` hold where they are given."""
    found = white_sigma(tissue)
    clear = max(8, np.count_nonzero(np.median(tissue, axis=0) > 5 * found))  # near the floor, magnitudes scatter less
    found = white_sigma(tissue[:, :clear])
    found *= found > _NO_NOISE * np.abs(tissue[:, 0]).mean()
    if coils == 0 or (coils is None and tissue.min() < 0):
        return Floor(sigma or found, 0)
    if (air := _air(everything, tissue, found)) is None:
        return Floor(sigma or found, coils or 1, "given" if coils else "assumed")
    level = float(air.mean())
    source = "given" if coils else "air"
    if coils is None:  # the more are summed, the steadier the floor
        choices = np.arange(1, MOST_COILS + 1)
        means = np.array([math.sqrt(2) * math.exp(math.lgamma(each + 0.5) - math.lgamma(each)) for each in choices])
        ratios = means / np.sqrt(2 * choices - means**2)
        coils = int(choices[np.abs(ratios - level / np.sqrt(air.var(axis=1, ddof=1).mean())).argmin()])
    return Floor(sigma or level / float(moments(coils)[1][0]), coils, source)


def _air(everything: Array, tissue: Array, sigma: float) -> Array | None:
    """The dimmest voxels, if they don't decay, and scatter as the object's noise does. Many scanners suppress theirs."""
    levels = everything.mean(axis=1)
    level = float(np.quantile(levels, 0.03))
    early = everything[:, :2].mean(axis=1)
    for _ in range(3):  # from the low edge of the air's values to their middle
        air = everything[(levels < 1.7 * level) & (early < level + 4 * sigma)]
        if len(air) < _LEAST_AIR:
            return None
        level = float(np.median(air.mean(axis=1)))
    by_echo = air.mean(axis=0)
    is_flat = by_echo[:2].mean() < 1.15 * by_echo[-2:].mean()
    is_noise = 0.45 * sigma < np.sqrt(air.var(axis=1, ddof=1).mean()) < 1.3 * sigma
    is_dark = level + _VISIBLE_FROM * sigma < np.median(tissue[:, 0])
    return air if is_flat and is_noise and is_dark else None


def brightness(early: Array) -> float:
    """That of the object, however much of the image is air: the median, weighted by energy."""
    values = np.sort(np.abs(early)).astype(float)
    energy = np.cumsum(np.minimum(values, np.quantile(values, 0.99)) ** 2)
    return float(values[np.searchsorted(energy, energy[-1] / 2)])


def visible(early: Array, floor: Floor, bright: float) -> Array:
    """Where the mean of the first echoes rises above the noise and, in an image, above the object's ghosts."""
    least = math.hypot(floor.level, _VISIBLE_FROM * floor.sigma)
    share = _DENOISED_AIR if floor.coils and not floor.sigma else _GHOSTS
    return np.asarray(early > max(least, share * bright * (np.squeeze(early).ndim > 1)))

"""The one test that every mend must pass: with it, readings that the solver wasn't shown must be predicted better.

A prediction is a probability density, so a claim about the noise is tested as well as a claim about the mean.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from recon.diagnosis.findings import Findings
from recon.diagnosis.statistics import in_pairs
from recon.measurement import Frame, TransformOperator
from recon.measurement.basics import Array, stream
from recon.measurement.operators.orders import fineness

Predict = Callable[[Frame, Findings], Array]  # the mean signal of all readings, from a quick solve of the valid ones

_FOLDS = 8
_DECISIVE, _CHANCE = 8.0, 3.0  # the gain in log-likelihood must exceed this, and this many of its own standard errors
_AGREEING_FOLDS = 3  # that must each favour a change in the light, where one fold's errors all go together
_MOST_GAIN = 25.0  # from one reading
# What a solve fails to predict of the scene is a mixture of Gaussians: their variances over the typical one, and their weights.
_SPREADS, _SHARES = np.array([0.2, 1.0, 5.0, 25.0]), np.array([0.3, 0.45, 0.22, 0.03])


class Trial:
    """Compares sets of faults on one frame. `suspects` marks the readings that any of them would leave out."""

    def __init__(self, frame: Frame, predict: Predict, suspects: Array | bool = False) -> None:
        self._frame, self._predict = frame, predict
        operator = frame.setup.operator.unblurred
        self._valid = frame.used & (frame.setup.noise.bounds(frame.readings) == 0)
        self._is_paired = isinstance(operator, TransformOperator) and operator.is_paired
        # Without pairs, every prediction holds the coarse patterns' error.
        self._errs_together = operator.is_coarse_first and not self._is_paired
        self._energy = np.broadcast_to(operator.row_energy(), frame.readings.shape)
        self._fading = [np.ones(frame.readings.shape)]
        self._fold = stream(0, "trial").integers(0, _FOLDS, frame.readings.shape[1:]) + np.zeros_like(self._valid, int)
        self._fold[suspects] = 0
        self._is_all_off = np.zeros((), bool)
        if isinstance(operator, TransformOperator) and operator.basis != "raster":
            is_all_on = operator.rows == 0
            self._is_all_off = is_all_on & (operator.signs < 0)
            if operator.is_coarse_first:
                self._fading.append(
                    self._fading[0] / np.where(is_all_on, np.median(fineness(operator)), fineness(operator))
                )
                self._fold[suspects] = -1  # a periodic scene may give any one reading, so only the others can testify
            self._fold[:, is_all_on] = -1 if self._is_paired else 0
            self._energy = np.where(is_all_on, np.median(self._energy), self._energy)
        if self._is_paired:
            self._fold[:, 1::2] = self._fold[:, : self._fold.shape[1] // 2 * 2 : 2]
        self._range = float(np.ptp(frame.readings[self._valid].astype(float))) or 1.0
        self._known: dict[tuple[object, ...], Array] = {}

    def pruned(self, faults: Findings) -> Findings:
        """Without each mend that doesn't earn its place beside the others."""
        for name in reversed(faults.mends):
            is_estimate = name == "dispersion" and not self._frame.setup.noise.is_known  # it overrules nothing
            if not is_estimate and not self.prefers(faults, faults.without(name)):
                faults = faults.without(name)
        return faults

    def prefers(self, new: Findings, old: Findings) -> bool:
        """Evidence is gathered only until it decides."""
        gains = np.empty(0)
        changes_light = new.drift is not old.drift or new.throughput is not old.throughput
        agreeing = _AGREEING_FOLDS * (self._errs_together and changes_light)
        for fold, (mine, theirs) in enumerate(
            zip(self._rounds(new), self._rounds(old), strict=True), 1 - self._is_paired
        ):
            gains = np.append(gains, own := np.clip(mine - theirs, -_MOST_GAIN, _MOST_GAIN))
            if agreeing and fold <= agreeing and own.sum() < 0:
                break
            if not len(gains):
                continue
            error = math.sqrt(len(gains)) * float(np.clip(gains, *np.quantile(gains, [0.02, 0.98])).std())
            needed = _DECISIVE + _CHANCE * error
            if gains.sum() > needed and fold >= agreeing:
                return True
            if gains.sum() < (needed * fold / _FOLDS - error if fold else -needed):
                break
        return False

    def is_beaten_by(self, other: Trial) -> bool:
        """Whether another arrangement of the same readings is predicted better, with no mend in either."""
        (mine, my_variance), (theirs, their_variance) = self._mean_density(), other._mean_density()
        return theirs - mine > _CHANCE * math.sqrt(my_variance + their_variance)

    def _mean_density(self) -> tuple[float, float]:
        """The logarithm for one reading or pair, and its variance. Sums get the scatter that they have, whatever its cause."""
        densities = np.concatenate([self._of_fold(Findings(), self._held(fold)) for fold in range(3)])
        parts = [densities]
        if self._is_paired:
            sums = in_pairs(self._frame.readings.astype(float)).sum(axis=2)
            away = (sums - np.median(sums, axis=1, keepdims=True))[in_pairs(self._valid).all(axis=2)]
            parts.append(
                _log_mixtures(away, np.full(len(away), 1e-12 * self._range**2), np.ones(len(away)), np.isfinite(away))
            )
        parts = [np.maximum(each, np.median(each) - _MOST_GAIN) for each in parts]
        return float(sum(map(np.mean, parts))), float(sum(each.var() / len(each) for each in parts))

    def _held(self, fold: int) -> Array:
        return np.asarray((self._fold == fold) & self._valid)

    def _rounds(self, faults: Findings) -> Iterator[Array]:
        """Log densities: of the pairs' sums and the all-off reading, which no scene can change; then of each fold in turn."""
        if self._is_paired:
            yield self._of_sums(faults)
        for fold in range(_FOLDS):
            key = (fold, *(each if np.isscalar(each) else id(each) for each in vars(faults).values()))
            if key not in self._known:
                self._known[key] = self._of_fold(faults, self._held(fold))
            yield self._known[key]

    def _as_accidents(self, densities: Array, is_wild: Array) -> Array:
        """A wild reading may have any value, and could have been any of the readings."""
        return np.where(is_wild, math.log(max(1, is_wild.sum()) / self._valid.size / self._range), densities)

    def _of_sums(self, faults: Findings) -> Array:
        noise = faults.noise(self._frame.setup.noise)
        is_whole = np.asarray(in_pairs(self._valid).all(axis=2))
        is_wild = np.zeros_like(is_whole) if faults.wild is None else np.asarray(in_pairs(faults.wild).any(axis=2))
        throughput = faults.throughput and faults.throughput._replace(own=faults.throughput.foreseen)
        levels = replace(faults, throughput=throughput).levels
        levels = in_pairs(np.broadcast_to(1.0 if levels is None else levels, self._valid.shape)).mean(axis=2)
        sums = in_pairs(noise.signal(self._frame.readings).astype(float)).sum(axis=2)
        good = is_whole & ~is_wild
        mean = (
            levels
            * np.sum(sums / levels * good, axis=1, keepdims=True)
            / np.maximum(good.sum(axis=1, keepdims=True), 1)
        )
        variance = 2 * noise.variance(mean / 2) if noise.is_known else np.mean((sums - mean)[good] ** 2)
        variance = variance + (throughput.scatter if throughput else 0) * mean**2 + 1e-12 * self._range**2
        is_off = self._is_all_off & self._valid
        off_variance = noise.variance(np.array(noise.quantum)) if noise.is_known else np.min(variance) / 2
        in_the_dark = _log_normal(noise.signal(self._frame.readings[is_off]), off_variance + 1e-12 * self._range**2)
        return np.append(self._as_accidents(_log_normal(sums - mean, variance), is_wild)[is_whole], in_the_dark)

    def _of_fold(self, faults: Findings, held: Array) -> Array:
        if not held.any():
            return np.empty(0)
        frame = self._frame
        noise = faults.noise(frame.setup.noise)
        mean = self._predict(replace(frame, valid=frame.used & ~held), faults) * (
            1 if faults.levels is None else faults.levels
        )
        errors = noise.signal(frame.readings) - mean
        variance = np.broadcast_to(
            noise.variance(np.maximum(mean, noise.quantum)) + 1e-12 * self._range**2, errors.shape
        )
        is_wild = np.zeros_like(held) if faults.wild is None else faults.wild
        shapes = [self._energy * each for each in (*self._fading, np.abs(mean) + 1e-12 * self._range)]
        if self._is_paired:  # their sums have been heard
            errors = in_pairs(errors) @ [0.5**0.5, -(0.5**0.5)]
            variance, *shapes = (in_pairs(each).mean(axis=2) for each in (variance, *shapes))
            held = np.asarray(in_pairs(held).all(axis=2))
            is_wild = np.asarray(in_pairs(is_wild).any(axis=2))
        errors, variance, is_wild = errors[held], variance[held], is_wild[held]
        fits = (_log_mixtures(errors, variance, shape[held], ~is_wild) for shape in shapes)
        return self._as_accidents(max(fits, key=lambda each: each[~is_wild].sum()), is_wild)


def _log_normal(errors: Array, variance: Array | float) -> Array:
    return np.asarray(-0.5 * (errors**2 / variance + np.log(2 * np.pi * variance)))


def _log_mixtures(errors: Array, variance: Array, shape: Array, counts: Array) -> Array:
    """The errors' log densities, with as much of the scene left unpredicted as suits those that count. That follows `shape`."""
    from scipy.special import logsumexp

    shape = shape + 1e-3 * shape.mean()
    typical = float(np.median(errors**2 / shape)) / 0.45 if len(errors) else 0.0
    sizes = typical * np.array([0, *2.0 ** np.arange(-5, 4, 0.5)])

    def densities(size: float, spreads: Array, shares: Array) -> Array:
        return np.asarray(
            logsumexp(_log_normal(errors, variance + size * spreads[:, None] * shape), 0, shares[:, None])
        )

    tried = (densities(size, *mixture) for size in sizes for mixture in ((_SPREADS, _SHARES), (np.ones(1), np.ones(1))))
    return max(
        tried, key=lambda each: np.maximum(each + np.log(variance + typical * shape) / 2, -_MOST_GAIN)[counts].sum()
    )

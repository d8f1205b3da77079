"""Finding a frame's faults. Cheap statistics suggest them, and each is then put on trial."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from recon.diagnosis import mismatch
from recon.diagnosis.findings import Findings, Readings
from recon.diagnosis.pairs import suspect_pairs
from recon.diagnosis.random_patterns import suspect_blocks
from recon.diagnosis.saturation import unstated_saturation
from recon.diagnosis.singles import suspect_singles
from recon.diagnosis.smooth_fit import SmoothFit
from recon.diagnosis.steadiness import suspect_steadiness
from recon.diagnosis.trial import Predict, Trial
from recon.measurement import BlockOperator, Frame, TransformOperator
from recon.measurement.basics import Array

_LEAST_PATTERNS = 64
_NO_COUNTS = 0.5  # a dispersion below this is far from any counter's; and without pairs it is only an upper bound


class Checks(NamedTuple):
    """How one kind of patterns is examined: for faults, and for readings that don't belong to it."""

    suspect: Callable[[Readings], Iterator[Findings]]
    mismatch: Callable[[Readings], mismatch.Mismatch | None]


def checks_for(frame: Frame) -> Checks | None:
    """None if this frame's patterns and noise allow no diagnosis."""
    operator = frame.setup.operator.unblurred
    if not frame.setup.noise.is_independent or np.iscomplexobj(frame.readings):
        return None
    if isinstance(operator, BlockOperator) and SmoothFit.suits(operator):
        return Checks(partial(suspect_blocks, operator), partial(mismatch.of_blocks, operator))
    is_mixing = isinstance(operator, TransformOperator) and (
        operator.is_paired or not (operator.basis == "raster" or operator.signed)
    )
    if not isinstance(operator, TransformOperator) or not is_mixing or len(operator.rows) < _LEAST_PATTERNS:
        return Checks(suspect_steadiness, lambda _: None) if frame.setup.noise.is_assumed else None
    suspect = suspect_pairs if operator.is_paired else suspect_singles
    return Checks(partial(suspect, operator), partial(mismatch.of_transform, operator))


def readings_of(frame: Frame) -> Readings:
    noise = frame.setup.noise
    valid = frame.used & (noise.bounds(frame.readings) == 0)
    signal = noise.signal(np.where(frame.used, frame.readings, 0).astype(float))
    variance = np.broadcast_to(noise.variance(signal + noise.quantum), signal.shape) if noise.is_known else None
    return Readings(signal, valid, variance)


def suspicions(frame: Frame) -> list[Findings]:
    """Rival accounts of what is amiss, the plainest first."""
    if not (checks := checks_for(frame)):
        return []
    noise = frame.setup.noise
    readings = readings_of(frame)
    if readings.valid.mean() < 0.5 or not readings.signal.any():
        return []
    is_paired = getattr(frame.setup.operator.unblurred, "is_paired", False)
    accounts = []
    for faults in checks.suspect(readings):
        if noise.revised(1.0, 2.0) is noise:  # the model has no place for them
            faults = replace(faults, background=None, dispersion=None)
        if not (noise.is_assumed or is_paired):  # only pairs can overrule a noise that the file states
            faults = faults.without("dispersion")
        elif not is_paired and (faults.dispersion or 1) < 1:
            sigma = math.sqrt(float(np.mean(faults.noise(noise).variance(readings.signal), where=readings.valid)))
            accounts.append(replace(faults, dispersion=None, analogue_sigma=sigma))
            if (faults.dispersion or 1) < _NO_COUNTS:
                continue
        accounts.append(faults)
    return [each for each in accounts if each.mends]


def find_faults(frame: Frame, predict: Predict) -> Findings:
    """The faults that earn their place."""
    clipping = Findings(saturation=unstated_saturation(frame))
    frame = clipping.tamed(frame)
    if not (accounts := suspicions(frame)):
        return clipping
    suspects = np.zeros(frame.readings.shape, bool)
    for each in accounts:
        suspects |= False if each.wild is None else each.wild
    trial = Trial(frame, predict, suspects)
    best = trial.pruned(accounts[0])
    for rival in accounts[1:]:
        if trial.prefers(rival, best):
            best = trial.pruned(rival)
    return replace(best, saturation=clipping.saturation)


def find_mismatch(frame: Frame, source_levels: Array | None, predict: Predict) -> str | None:
    """Why the readings don't belong to their patterns, if they don't."""
    checks = checks_for(frame)
    signal, valid, variance = readings_of(frame)
    if not checks or not valid.any() or not np.ptp(signal):
        return None
    signal = signal if source_levels is None else signal / source_levels
    signal = np.where(valid, signal, np.median(signal, axis=-1, keepdims=True))
    if not (found := checks.mismatch(Readings(signal, valid, variance))):
        return None
    if found.order is None:
        return found.cause
    is_own = np.diff(found.order, prepend=-1) != 0  # a reading that was moved leaves a gap
    moved = replace(frame, readings=frame.readings[..., found.order], valid=frame.used[..., found.order] & is_own)
    return found.cause if Trial(frame, predict).is_beaten_by(Trial(moved, predict)) else None

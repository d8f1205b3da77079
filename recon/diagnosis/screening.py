"""Wild readings, a drifting source, a background and excess noise. Each is reported only where chance can't explain it.

Complementary pairs show all four exactly, in their sums. Otherwise the scene's detail has to be told from noise, by
being absent from the finest patterns or the plainest blocks.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from recon.diagnosis import mismatch
from recon.diagnosis.findings import Findings, Readings
from recon.diagnosis.random_patterns import screen_blocks
from recon.diagnosis.smooth_fit import SmoothFit
from recon.diagnosis.whole_image import screen_pairs, screen_single
from recon.measurement import BlockOperator, Frame, TransformOperator
from recon.measurement.basics import Array

_EXCESS = 1.4  # the least dispersion that is taken for excess noise where detail could be its cause
_LEAST_PATTERNS = 64
_LEAST_COUNT = 10  # in the mean reading, for its scatter to be judged


class Checks(NamedTuple):
    """How one kind of patterns is examined: for faults, and for readings that don't belong to it."""

    screen: Callable[[Readings], Findings]
    mismatch: Callable[[Readings], str | None]


def checks_for(frame: Frame) -> Checks | None:
    """None if this frame's patterns or noise allow no diagnosis."""
    operator = frame.setup.operator
    if not frame.setup.noise.is_independent or np.iscomplexobj(frame.readings):
        return None
    if isinstance(operator, BlockOperator) and SmoothFit.suits(operator):
        return Checks(partial(screen_blocks, operator), partial(mismatch.of_blocks, operator))
    if not isinstance(operator, TransformOperator) or len(operator.rows) < _LEAST_PATTERNS:
        return None
    if not operator.is_paired and (operator.basis == "raster" or operator.signed):
        return None
    screen = screen_pairs if operator.is_paired else screen_single
    return Checks(partial(screen, operator), partial(mismatch.of_transform, operator))


def readings_of(frame: Frame) -> Readings:
    noise = frame.setup.noise
    valid = frame.used & (noise.bounds(frame.readings) == 0)
    signal = noise.signal(np.where(frame.used, frame.readings, 0).astype(float))
    variance = np.broadcast_to(noise.variance(signal + noise.quantum), signal.shape) if noise.is_known else None
    return Readings(signal, valid, variance)


def screen(frame: Frame) -> Findings:
    if not (checks := checks_for(frame)):
        return Findings()
    noise = frame.setup.noise
    readings = readings_of(frame)
    if readings.valid.mean() < 0.5 or not readings.signal.any():
        return Findings()
    found = checks.screen(readings)
    if noise.revised(found.background, found.dispersion) is noise:  # the model has no place for them
        return Findings(found.wild, found.levels)
    is_open = noise.is_assumed and readings.signal[readings.valid].mean() > _LEAST_COUNT * noise.quantum
    is_clear = found.from_pairs or (is_open and not 1 / _EXCESS < (found.dispersion or 1) < _EXCESS)
    return found if is_clear else replace(found, dispersion=None)


def find_mismatch(frame: Frame, source_levels: Array | None) -> str | None:
    """Why the readings don't belong to their patterns, if they don't."""
    checks = checks_for(frame)
    signal, valid, variance = readings_of(frame)
    if not checks or not valid.any() or not np.ptp(signal):
        return None
    signal = signal if source_levels is None else signal / source_levels
    signal = np.where(valid, signal, np.median(signal, axis=-1, keepdims=True))
    return checks.mismatch(Readings(signal, valid, variance))

"""Wild readings, a drifting source, a background and excess noise. Each is reported only where chance can't explain it.

Complementary pairs show all four exactly, in their sums. Otherwise the scene's detail has to be told from noise, by
being absent from the finest patterns or the plainest blocks.
"""

from dataclasses import replace

import numpy as np

from recon.diagnosis.findings import Findings
from recon.diagnosis.random_patterns import screen_blocks
from recon.diagnosis.smooth_fit import SmoothFit
from recon.diagnosis.whole_image import screen_pairs, screen_single
from recon.measurement import BlockOperator, Frame, GaussianNoise, PoissonNoise, TransformOperator
from recon.measurement.operators import Array

_EXCESS = 1.4  # the least dispersion that is taken for excess noise where detail could be its cause


def signal_of(frame: Frame) -> tuple[Array, Array, Array | None]:
    """The readings less dead time and the stated background, which of them count, and their stated variance if there is one."""
    noise, readings = frame.setup.noise, frame.readings.astype(float)
    valid = np.ones(readings.shape, bool) if frame.valid is None else frame.valid
    readings = np.where(valid, readings, 0)
    if isinstance(noise, PoissonNoise):
        rates = noise.rates(readings)
        return rates - noise.background, valid, (rates + 1) * (1 + noise.dead_share * rates)
    assert isinstance(noise, GaussianNoise)
    if noise.top_code:
        valid = valid & (readings > 0) & (readings < noise.top_code)
    signal = readings - noise.background
    return signal, valid, None if noise.sigma is None else noise.sigma**2 + noise.shot_gain * np.abs(signal)


def can_screen(frame: Frame) -> bool:
    operator = frame.setup.operator
    if not isinstance(frame.setup.noise, PoissonNoise | GaussianNoise) or np.iscomplexobj(frame.readings):
        return False
    if isinstance(operator, TransformOperator):
        return len(operator.rows) >= 64 and (operator.is_paired or (operator.basis != "raster" and not operator.signed))
    return isinstance(operator, BlockOperator) and SmoothFit.suits(operator)


def screen(frame: Frame) -> Findings:
    if not can_screen(frame):
        return Findings()
    operator, noise = frame.setup.operator, frame.setup.noise
    signal, valid, variance = signal_of(frame)
    if valid.mean() < 0.5 or not signal.any():
        return Findings()
    if isinstance(operator, TransformOperator) and operator.is_paired:
        return screen_pairs(operator, signal, valid, variance)
    if isinstance(operator, TransformOperator):
        found = screen_single(operator, signal, valid, variance)
    else:
        assert isinstance(operator, BlockOperator)
        found = screen_blocks(operator, signal, valid, variance)
    in_doubt = isinstance(noise, PoissonNoise) and noise.dispersion is None and noise.rates(signal[valid]).mean() > 10
    return (
        found if in_doubt and not 1 / _EXCESS < (found.dispersion or 1) < _EXCESS else replace(found, dispersion=None)
    )

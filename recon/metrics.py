"""Scores of an estimate: against the truth, and against the readings."""

import math
from dataclasses import replace

import numpy as np

from recon.measurement import BlockOperator, FourierOperator, Frame, Noise, PoissonNoise, SensorNoise
from recon.measurement.operators import Array
from recon.measurement.record import as_planes
from recon.measurement.streams import stream

_MOST_RESIDUALS = 200_000
_FARTHEST = 1e-9  # tail probability at which a residual is cut off: 6 sigma


def _real(image: Array) -> Array:
    return np.abs(image) if np.iscomplexobj(image) else np.asarray(image, float)


def psnr(estimate: Array, truth: Array, peak: float | None = None) -> float:
    """Peak signal-to-noise ratio in dB. The peak is by default the truth's; complex images count by magnitude."""
    estimate, truth = _real(estimate), _real(truth)
    error, peak = float(np.mean((estimate - truth) ** 2)), peak or float(truth.max()) or 1.0
    return 10 * math.log10(peak**2 / error) if error else math.inf


def ssim(estimate: Array, truth: Array, peak: float | None = None) -> float:
    """Structural similarity with Wang et al.'s Gaussian window, averaged over channels. NaN below 11 x 11 pixels."""
    from skimage.metrics import structural_similarity

    estimate, truth = as_planes(_real(estimate)), as_planes(_real(truth))
    if min(truth.shape[1:]) < 11:
        return math.nan
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 0}
    return float(structural_similarity(estimate, truth, data_range=peak or float(truth.max()) or 1.0, **options))


def residuals(frame: Frame, estimate: Array, noise: Noise, source_levels: Array | None = None) -> Array:
    """The readings' misfits, scaled to be standard normal if `estimate` is the scene and `noise` is right.

    Counts give randomised quantile residuals (Dunn and Smyth, 1996), which are normal at any rate.
    There are none if the readings are stated to be free of noise, or the coils are unknown.
    """
    from scipy.special import ndtri, pdtr

    operator, image = frame.setup.operator, as_planes(estimate).astype(np.result_type(estimate, np.float64))
    if isinstance(operator, FourierOperator) and not operator.is_known:
        return np.empty(0)
    predicted = operator.forward(noise.pixel_gain * image if isinstance(noise, SensorNoise) else image)
    if source_levels is not None:
        predicted = predicted * source_levels
    used = np.ones(predicted.shape, bool) if frame.valid is None else frame.valid
    rng = stream(0, "residuals")
    used = used & (rng.random(used.shape, np.float32) * used.sum() < _MOST_RESIDUALS)
    readings = frame.readings[used]
    if isinstance(noise, PoissonNoise):
        counts, rates = noise.rates(readings.astype(float)), np.maximum(predicted[used], 0) + noise.background
        if noise.dead_share or noise.dispersion not in (None, 1):
            return np.asarray(
                (counts - rates) / np.sqrt((noise.dispersion or 1) * (rates + 1e-3) * (1 + noise.dead_share * rates))
            )
        low, high = np.where(counts > 0, pdtr(counts - 1, rates), 0), pdtr(counts, rates)
        return ndtri(np.clip(low + (high - low) * rng.random(len(counts)), _FARTHEST, 1 - _FARTHEST))
    if isinstance(noise, SensorNoise):
        if not isinstance(operator, BlockOperator) or not isinstance(operator.patterns, np.ndarray):
            return np.empty(0)
        squared = replace(operator, patterns=np.square(operator.patterns, dtype=float), gain=operator.gain**2)
        spread = np.sqrt(noise.read_variance + noise.reading_gain**2 * squared.forward(noise.shot_variance(image)))
        scaled = (frame.readings - noise.background - noise.reading_gain * predicted) / spread
        return scaled[used & (frame.readings > 0) & (frame.readings < noise.top_code)]
    if not noise.sigma:
        return np.empty(0)
    spread = np.sqrt(noise.sigma**2 + noise.shot_gain * np.abs(predicted[used]))
    return ((readings - predicted[used] - noise.background) / spread).view(float)

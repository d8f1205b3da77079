"""Scores of an estimate: against the truth, and against the readings."""

import math

import numpy as np

from recon.measurement import Frame, Noise
from recon.measurement.basics import Array, as_planes, stream

_MOST_RESIDUALS = 200_000


def _real(image: Array) -> Array:
    return np.abs(image) if np.iscomplexobj(image) else np.asarray(image, float)


def psnr(estimate: Array, truth: Array, peak: float | None = None) -> float:
    """Peak signal-to-noise ratio in dB. The peak is by default the truth's; complex images count by magnitude."""
    estimate, truth = _real(estimate), _real(truth)
    error = float(np.mean((estimate - truth) ** 2))
    peak = peak or float(truth.max()) or 1.0
    return 10 * math.log10(peak**2 / error) if error else math.inf


def ssim(estimate: Array, truth: Array, peak: float | None = None) -> float:
    """Structural similarity with Wang et al.'s Gaussian window, averaged over channels and slices. NaN below 11 x 11 pixels."""
    from skimage.metrics import structural_similarity

    if np.ndim(truth) == 4:
        peak = peak or float(np.abs(truth).max())
        return float(np.mean([ssim(*pair, peak) for pair in zip(estimate, truth, strict=True)]))
    estimate, truth = as_planes(_real(estimate)), as_planes(_real(truth))
    if min(truth.shape[1:]) < 11:
        return math.nan
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 0}
    return float(structural_similarity(estimate, truth, data_range=peak or float(truth.max()) or 1.0, **options))


def score(estimate: Array, truth: Array) -> dict[str, float]:
    return {"psnr_db": psnr(estimate, truth), "ssim": ssim(estimate, truth)}


def residuals(frame: Frame, estimate: Array, noise: Noise, source_levels: Array | None = None) -> Array:
    """The readings' misfits, scaled to be standard normal if `estimate` is the scene and `noise` is right.

    There are none if the readings are stated to be free of noise, or the coils are unknown.
    """
    if not frame.setup.operator.is_known:
        return np.empty(0)
    rng = stream(0, "residuals")
    frame = frame.thinned(_MOST_RESIDUALS, rng)
    operator = frame.setup.operator
    image = operator.shape.planes(estimate if np.iscomplexobj(estimate) else np.asarray(estimate, float))
    mean = operator.forward(noise.pixel_gain * image) * (1 if source_levels is None else source_levels)
    shared = noise.pixel_variance(image)
    used = frame.used
    places = [1 if axis == "coil" else side for axis, side in operator.axis_lengths.items()]
    used = used & (rng.random(places, np.float32) * used.sum() < _MOST_RESIDUALS)
    return noise.residuals(frame.readings, mean, 0.0 if shared is None else operator.propagate(shared), used, rng)

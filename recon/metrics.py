"""Scores of an estimate: against the truth, and against the readings."""

import math

import numpy as np

from recon.measurement import Frame, Noise
from recon.measurement.basics import Array, as_planes, stream

_MOST_RESIDUALS = 200_000
_RINGS = 64  # of spatial frequency, up to the pixels' limit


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


def light_bias(estimate: Array, truth: Array) -> float:
    """The estimate's total over the truth's, less 1."""
    total = float(_real(truth).sum(dtype=float))
    return float(_real(estimate).sum(dtype=float)) / total - 1 if total else math.nan


def resolution(estimate: Array, truth: Array) -> float:
    """The period, in pixels, of the finest detail that is recovered: 2 at best, and NaN for a truth with no detail.

    A ring of spatial frequencies counts as recovered if the error there has less than half of the truth's power. The
    limit is placed so that the fewest rings lie on its wrong side.
    """
    from scipy.fft import dctn

    estimate, truth = _real(estimate), _real(truth)
    axes = (1, 2) if truth.ndim == 4 else (0, 1)
    count = min(_RINGS, *(truth.shape[axis] for axis in axes))
    down, across = (np.arange(truth.shape[axis]) / truth.shape[axis] for axis in axes)
    rings = np.ceil(count * np.hypot(down[:, None], across)).astype(int).ravel()
    others = tuple(axis for axis in range(truth.ndim) if axis not in axes)
    power, error = (
        np.bincount(rings, np.sum(dctn(image, axes=axes) ** 2, others).ravel(), count + 1)[: count + 1]
        for image in (truth, estimate - truth)
    )
    if power[1:].sum() <= 1e-12 * power[0]:
        return math.nan
    votes = np.where(error < power / 2, 1, -1)[1:]
    return 2 * count / (1 + int(np.argmax(np.cumsum(votes))))


def score(estimate: Array, truth: Array) -> dict[str, float]:
    scores = {"psnr_db": psnr, "ssim": ssim, "light_bias": light_bias, "resolution_px": resolution}
    return {name: each(estimate, truth) for name, each in scores.items()}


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

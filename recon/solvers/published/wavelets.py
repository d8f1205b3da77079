"""The two fixed-transform methods that the joint-sparse paper describes. Lambda minimises Stein's unbiased risk estimate."""

import warnings

import numpy as np
import pywt

from recon.estimate import Learning
from recon.measurement.basics import Array, Tick
from recon.priors.transforms import dct_matrix
from recon.solvers.options import Options

_WAVELET = {"wavelet": "db4", "mode": "periodization", "axes": (1, 2)}
_MOST_SAMPLES = 2**20


def joint_wavelet(planes: Array, options: Options, tick: Tick) -> Learning:
    """min |Y - S^T A|^2 + lambda |A|_2,1: each wavelet coefficient shrinks by its length across the channels."""
    return _shrink(planes, options.penalty, joint=True)


def kronecker(planes: Array, options: Options, tick: Tick) -> Learning:
    """min |Y - S1^T A S2^T|^2 + lambda |A|_1, with wavelets in space and a DCT across the channels."""
    across = dct_matrix(len(planes)).astype(np.float32)
    planes[...] = np.tensordot(across, planes, 1)
    learning = _shrink(planes, options.penalty, joint=False)
    planes[...] = np.tensordot(across.T, planes, 1)
    return learning


def _shrink(planes: Array, penalty: float | None, joint: bool) -> Learning:
    """The coarsest band is left as it is."""
    height, width = planes.shape[1:]
    depth = min(4, max(1, pywt.dwt_max_level(min(height, width), "db4")))
    with warnings.catch_warnings(action="ignore"):  # that the wavelet wraps around a small stack; it stays orthogonal
        coarse, *levels = pywt.wavedec2(planes, level=depth, **_WAVELET)
    bands = [band for level in levels for band in level]
    lengths = [np.linalg.norm(band, axis=0, keepdims=True) if joint else np.abs(band) for band in bands]
    if penalty is None:
        step = max(1, sum(each.size for each in lengths) // _MOST_SAMPLES) | 1
        sampled = np.concatenate([each.ravel()[::step] for each in lengths])
        penalty = 2 * _least_risk(sampled, len(planes) if joint else 1)
    for band, length in zip(bands, lengths, strict=True):
        band *= np.maximum(0, 1 - penalty / 2 / np.maximum(length, 1e-20))
    planes[...] = pywt.waverec2([coarse, *levels], **_WAVELET)[:, :height, :width]
    return Learning(chosen={"penalty": penalty})


def _least_risk(lengths: Array, size: int) -> float:
    """The soft threshold of least estimated error, for vectors of this size in noise of variance 1."""
    lengths = np.maximum(np.sort(lengths).astype(float), 1e-20)
    above = np.arange(len(lengths))[::-1]
    inverses_above = np.cumsum(1 / lengths[::-1])[::-1] - 1 / lengths
    risks = np.cumsum(lengths**2) + above * (lengths**2 + 2 * size) - 2 * (size - 1) * lengths * inverses_above
    return float(lengths[risks.argmin()]) if risks.min() < 2 * size * len(lengths) else 0.0  # the risk of none

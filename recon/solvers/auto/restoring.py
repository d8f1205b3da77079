"""What Hadamard and Fourier patterns measure beyond doubt, and a prior of patches overlooks."""

import numpy as np

from recon.measurement import TransformOperator
from recon.measurement.basics import Array
from recon.solvers.terms.data_steps import DataStep
from recon.solvers.terms.likelihood import Likelihood

_STANDS_OUT = 5.0  # standard deviations, among many readings
_DIFFERS = 3.0  # of them, for one pixel


def restored(data: Likelihood, image: Array) -> Array:
    operator = data.operator
    if not isinstance(operator, TransformOperator) or operator.basis == "raster" or not data.noise.is_known:
        return image
    image = _with_gratings(data, operator, image) if operator.is_coarse_first else image
    is_single_ended = operator.basis == "hadamard" and not operator.signed and (operator.signs > 0).all()
    return _with_lone_pixel(data, operator, image) if is_single_ended and data.is_light else image


def _with_gratings(data: Likelihood, operator: TransformOperator, image: Array) -> Array:
    """A faint one may lie in a single pattern, and look like noise in every patch. That reading stands out."""
    noise = data.variance(image)
    misfit = data.detail_of(data.misfit(image) * data.valid) * data.informative(image) * (operator.rows > 0)
    limit = _STANDS_OUT**2 * np.maximum(noise.readings, np.mean(misfit**2, axis=-1, keepdims=True))
    if not (kept := np.where(misfit**2 > limit, misfit, 0)).any():
        return image
    return image + DataStep(data, 8).change(kept, 1e3 * float(limit.max()), noise, data.valid)


def _with_lone_pixel(data: Likelihood, operator: TransformOperator, image: Array) -> Array:
    """One pixel is on in every pattern, so it soaks up any error in the level. Only the all-on reading tells the two apart."""
    image = np.maximum(image, 0)
    lone = np.zeros_like(image)
    lone.reshape(len(image), -1)[:, 0 if operator.positions is None else operator.positions.argmin()] = 1
    scales = data.informative(image) / np.sqrt(data.variance(image).readings + 1e-12, dtype=float)
    columns = np.stack([data.forward(lone) * scales, data.forward(np.ones_like(image)) * scales], axis=2)
    for plane, spot, own, misfit in zip(image, lone, columns, data.misfit(image) * scales, strict=True):
        spread = np.linalg.pinv(own.T @ own, rcond=1e-14)
        light, level = spread @ (own.T @ misfit)
        if light**2 > _DIFFERS**2 * spread[0, 0] and data.valid[:, operator.rows == 0].any():
            plane += light * spot + level
    return image

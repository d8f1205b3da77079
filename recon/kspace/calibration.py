"""One frame of k-space made ready to solve: white noise, few coils, and their maps. All of it comes from the readings."""

from dataclasses import dataclass, replace

import numpy as np

from recon.estimate import Estimate, as_image
from recon.kspace.coil_maps import coil_maps
from recon.kspace.subspace import decay_components
from recon.measurement import CoilNoise, FourierOperator, Frame, Noise
from recon.measurement.basics import Array, InputError

_LEAST_NOISE = 1e-4  # of the readings' size. Cleaner data are limited by the coil maps and by float32
_LEAST_COIL_NOISE = 1e-4  # of the noisiest combination's variance: bounds the gain of whitening
_MOST_COILS = 12  # the strongest combinations of more hold nearly all of their signal
_MANY_ECHOES = 8


@dataclass(frozen=True, eq=False)
class Scan:
    """kspace = operator(image) + noise of variance 1 per real component

    Attributes:
        kspace: [echo, coil, ky, kx], 0 where it wasn't read.
        operator: Of the whitened coils, whose maps have squares that sum to 1.
        scale: [y, x], from this image to the scene's units.
        real_operator: Of the scanner's own coils. `real_noise` is their noise.
    """

    kspace: Array
    operator: FourierOperator
    scale: Array
    real_operator: FourierOperator
    real_noise: Noise

    @classmethod
    def of(cls, frame: Frame, stated: FourierOperator) -> Scan:
        kspace, mask = read_kspace(frame)
        if not mask.any():
            raise InputError("no point of k-space was read by all coils")
        noise = frame.setup.noise
        known = noise.coil_covariance(stated.coils)
        mixing, covariance = _whitening(_noise_covariance(kspace, mask) if known is None else known, kspace, mask)
        if known is None:
            variance = float(np.trace(covariance).real) / stated.coils
            sigma = variance**0.5 if noise.level is None else noise.level
            noise = CoilNoise(sigma, float(noise.background), coupling=covariance / variance)
        white = mixing[:_MOST_COILS].astype(np.complex64) @ kspace.reshape(len(kspace), stated.coils, -1)
        white = white.reshape(len(kspace), -1, *stated.shape.space)
        if stated.is_known:
            coils = stated.maps
            maps = np.tensordot(mixing[:_MOST_COILS], coils, 1)
            size = np.linalg.norm(maps, axis=0)
            scale = np.divide(1, size, out=np.zeros_like(size), where=size > 0)
            maps = maps * scale
        else:
            maps = coil_maps(white, mask)
            coils = np.tensordot(np.linalg.inv(mixing)[:, :_MOST_COILS], maps, 1)
            scale = np.linalg.norm(coils, axis=0)
            coils = coils / scale
        operator = FourierOperator(stated.shape, len(maps), maps.astype(np.complex64), mask)
        real_operator = replace(stated, sensitivities=coils.astype(np.complex64), sampled=mask)
        return cls(white, operator, scale.astype(np.float32), real_operator, noise)

    def estimate(self, images: Array) -> Estimate:
        return Estimate(as_image(images * self.scale), self.real_noise, operator=self.real_operator)


def _whitening(covariance: Array, kspace: Array, mask: Array) -> tuple[Array, Array]:
    """The matrix that mixes the coils into ones with white noise, strongest first; and the covariance with its floor."""
    coils = len(covariance)
    least = (_LEAST_NOISE * np.linalg.norm(kspace)) ** 2 / (coils * mask.sum()) or 1.0
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, max(least, _LEAST_COIL_NOISE * values[-1]))
    mixing = vectors.conj().T / np.sqrt(values)[:, None]
    first = mixing @ kspace[0].reshape(coils, -1)
    strongest = np.linalg.eigh(first @ first.conj().T)[1][:, ::-1]
    return strongest.conj().T @ mixing, (vectors * values) @ vectors.conj().T


def read_kspace(frame: Frame) -> tuple[Array, Array]:
    """The readings with 0 where any coil's is missing, and the mask [echo, ky, kx] of the others."""
    kspace = np.asarray(frame.readings, np.complex64)
    if background := frame.setup.noise.background:
        kspace = kspace - np.float32(background)
    mask = np.asarray(frame.used.all(axis=1))
    return kspace if mask.all() else np.where(mask[:, None], kspace, 0), mask


def _noise_covariance(kspace: Array, mask: Array) -> Array:
    """[coil, coil], per real component, from the outermost readings.

    With many echoes, these lose their signal too: the decay curves that the inner readings show are projected out.
    """
    echoes, coils, height, width = kspace.shape
    radius = np.hypot(*np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij"))
    shared = mask.all(axis=0)
    if echoes >= _MANY_ECHOES and shared.sum() >= 16:
        outer = radius >= np.median(radius[shared])
        weak = decay_components(kspace[..., shared & ~outer])[1][echoes // 2 :]
        noise = np.tensordot(weak.conj().astype(np.complex64), kspace[..., shared & outer], 1).swapaxes(0, 1)
    else:
        radii = np.broadcast_to(radius, mask.shape)
        noise = kspace.swapaxes(0, 1)[:, mask & (radii >= np.quantile(radii[mask], 0.9))]
    noise = noise.reshape(coils, -1)
    return np.asarray(noise @ noise.conj().T / (2 * noise.shape[1]), complex)

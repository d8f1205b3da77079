"""One frame of k-space made ready to solve: white noise, few coils, and their maps. All of it comes from the readings."""

from dataclasses import dataclass, replace

import numpy as np

from recon.kspace.coil_maps import coil_maps
from recon.measurement import FourierOperator, Frame, GaussianNoise, InputError
from recon.measurement.operators import Array, from_kspace
from recon.solvers.estimate import Estimate, as_image

_LEAST_NOISE = 1e-4  # of the readings' size. Cleaner data are limited by the coil maps and by float32
_MOST_COILS = 12  # the strongest combinations of more hold nearly all of their signal
_MANY_ECHOES = 8


@dataclass(frozen=True, eq=False)
class Scan:
    """kspace = mask x Fourier(maps x image) + noise of variance 1 per real component

    Attributes:
        kspace: [echo, coil, ky, kx], 0 where it wasn't read.
        mask: [echo, ky, kx].
        maps: [coil, y, x], with squares that sum to 1.
        scale: [y, x], from this image to the scene's units.
        coils: The maps of the real coils.
        sigma: Of the real coils' noise, on average.
    """

    frame: Frame
    kspace: Array
    mask: Array
    maps: Array
    scale: Array
    coils: Array
    sigma: float

    @classmethod
    def of(cls, frame: Frame) -> "Scan":
        kspace, mask = read_kspace(frame)
        if not mask.any():
            raise InputError("no point of k-space was read by all coils")
        stated = getattr(frame.setup.noise, "sigma", None)
        count = kspace.shape[1]
        covariance = _noise_covariance(kspace, mask) if count > 1 or stated is None else np.array([[stated**2]])
        sigma = float(np.sqrt(np.trace(covariance).real / count))
        least = (_LEAST_NOISE * np.linalg.norm(kspace)) ** 2 / (count * mask.sum()) or 1.0
        values, vectors = np.linalg.eigh(covariance)
        mixing = vectors.conj().T / np.sqrt(np.maximum(values, max(least, 1e-4 * values[-1])))[:, None]
        if count > 1:
            first = mixing @ kspace[0].reshape(count, -1)
            strongest = np.linalg.eigh(first @ first.conj().T)[1][:, ::-1]
            mixing = strongest.conj().T @ mixing
        white = mixing[:_MOST_COILS].astype(np.complex64) @ kspace.reshape(len(kspace), count, -1)
        white = white.reshape(len(kspace), -1, *kspace.shape[2:])
        given = getattr(frame.setup.operator, "sensitivities", None)
        if given is None and count > 1:
            maps = coil_maps(white, mask)
            coils = np.tensordot(np.linalg.inv(mixing)[:, :_MOST_COILS], maps, 1)
            scale = np.linalg.norm(coils, axis=0)
            coils = coils / scale
        else:
            coils = np.ones((1, *kspace.shape[2:])) if given is None else given
            maps = np.tensordot(mixing[:_MOST_COILS], coils, 1)
            size = np.linalg.norm(maps, axis=0)
            scale = np.divide(1, size, out=np.zeros_like(size), where=size > 0)
            maps = maps * scale
        return cls(frame, white, mask, maps.astype(np.complex64), scale.astype(np.float32), coils, sigma)

    def combined(self) -> Array:
        """The zero-filled images [echo, y, x], with the coils combined for the least noise."""
        return np.stack([(self.maps.conj() * from_kspace(echo)).sum(axis=0) for echo in self.kspace])

    def estimate(self, images: Array) -> Estimate:
        operator, noise = self.frame.setup.operator, self.frame.setup.noise
        assert isinstance(operator, FourierOperator)
        return Estimate(
            as_image(images * self.scale),
            noise if getattr(noise, "sigma", None) is not None else GaussianNoise(self.sigma, float(noise.background)),
            operator=replace(operator, sensitivities=self.coils.astype(np.complex64)),
        )


def read_kspace(frame: Frame) -> tuple[Array, Array]:
    """The readings with 0 where any coil's is missing, and the mask [echo, ky, kx] of the others."""
    kspace = np.asarray(frame.readings, np.complex64)
    if background := frame.setup.noise.background:
        kspace = kspace - np.float32(background)
    if frame.valid is None:
        return kspace, np.ones_like(kspace[:, 0], bool)
    mask = np.asarray(frame.valid.all(axis=1))
    return np.where(mask[:, None], kspace, 0), mask


def decay_components(samples: Array) -> tuple[Array, Array]:
    """The energies and the unit vectors [component, echo] of samples [echo, ...], strongest first."""
    flat = samples.reshape(len(samples), -1).astype(np.complex128)
    values, vectors = np.linalg.eigh(flat @ flat.conj().T)
    return values[::-1], vectors.T[::-1]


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

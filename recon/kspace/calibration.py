"""One frame of k-space made ready to solve: white noise, few coils, and their maps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from recon.estimate import Estimate
from recon.kspace.coil_maps import calibration_centre, coil_maps
from recon.kspace.coil_noise import noise_covariance, on_the_scale_of, whitening
from recon.kspace.lines import Lines
from recon.kspace.subspace import central_points
from recon.measurement import CoilNoise, FourierOperator, Frame, Noise
from recon.measurement.basics import Array, InputError, as_users_see, in_threads
from recon.measurement.operators.fourier import VOLUME, across_coils, from_kspace

_MOST_COILS = 12  # the strongest combinations of more hold nearly all of their signal


@dataclass(frozen=True, eq=False)
class Scan:
    """mixing @ k-space = the sampled transform of sum(maps[set] image[set]) + noise of variance 1 per real component

    Attributes:
        mixing: [virtual coil, coil].
        maps: [set, virtual coil, z, y, x]. They are orthonormal in each voxel, where they aren't 0.
        support: [z, y, x]: 1, falling to nearly 0 where the calibration shows only air.
        unmixing: [coil, virtual coil], back to the scanner's own.
        stated: The frame's own operator.
        noise: Of the scanner's own coils.
    """

    lines: Lines
    mixing: Array
    maps: Array
    support: Array
    unmixing: Array
    stated: FourierOperator
    noise: Noise

    @classmethod
    def of(cls, frame: Frame) -> Scan:
        stated = cast(FourierOperator, frame.setup.operator)
        lines = Lines.of(frame)
        if not lines.mask.any():
            raise InputError("no point of k-space was read by all coils")
        noise = frame.setup.noise
        if isinstance(noise, CoilNoise) and noise.samples is not None:
            noise = on_the_scale_of(lines, noise)
        known = noise.coil_covariance(stated.coils)
        mixing, covariance = whitening(noise_covariance(lines) if known is None else known, lines, stated.is_known)
        if known is None:
            variance = float(np.trace(covariance).real) / stated.coils
            sigma = variance**0.5 if noise.level is None else noise.level
            noise = CoilNoise(sigma, float(noise.background), coupling=covariance / variance)
        unmixing = np.linalg.inv(mixing)[:, :_MOST_COILS].astype(np.complex64)
        mixing = mixing[:_MOST_COILS].astype(np.complex64)
        if stated.is_known:
            maps = across_coils(mixing, stated.maps.reshape(1, -1, *lines.sides).astype(np.complex64))
            maps /= np.maximum(np.linalg.norm(maps, axis=1, keepdims=True), np.finfo(np.float32).tiny)
            support = np.ones(lines.sides, np.float32)
        else:
            separate = stated.calibration
            centre = (
                calibration_centre(lines, mixing) if separate is None else across_coils(mixing, _as_volume(separate))
            )
            maps, support = coil_maps(centre, lines.sides)
        return cls(lines, mixing, maps, support, unmixing, stated, noise)

    def central_points(self) -> Array:
        """[echo, virtual coil, point], from which to learn the decay."""
        return np.asarray(self.mixing @ central_points(self.lines))

    def back_projection(self, basis: Array) -> Array:
        """[set, component, z, y, x]: the adjoint applied to the readings, where echoes = basis^T components."""

        def project(weights: Array) -> Array:
            kspace = np.tensordot(self.mixing, self.lines.summed(weights.conj()), 1)
            total = np.zeros_like(self.maps[:, 0])
            for maps, plane in zip(self.maps.swapaxes(0, 1), kspace, strict=True):
                total += maps.conj() * from_kspace(plane, VOLUME)
            return total

        return np.stack(list(in_threads(project, list(basis))), axis=1)

    def estimate(self, components: Array, basis: Array) -> Estimate:
        """From [set, component, z, y, x], in units of the noise, to the scene's own."""
        image = np.empty((*self.lines.sides, basis.shape[1]), np.complex64)
        coils = np.empty((self.stated.coils, *self.lines.sides), np.complex64)

        def fill(z: int) -> None:
            echoes = np.tensordot(basis, components[: len(self.maps), :, z], (0, 1)).swapaxes(0, 1)
            if self.stated.is_known:
                coils[:, z] = self.stated.maps.reshape(coils.shape)[:, z]
                size = np.linalg.norm(np.tensordot(self.mixing, coils[:, z], 1), axis=0)
                echoes = np.divide(echoes[0], size, out=np.zeros_like(echoes[0]), where=size > 0)
            else:
                echoes, coils[:, z] = _as_one_set(echoes, across_coils(self.unmixing, self.maps[:, :, z]))
            image[z] = np.moveaxis(echoes, 0, -1)

        for _ in in_threads(fill, range(len(image))):
            pass
        space = self.stated.shape.space
        operator = replace(self.stated, sensitivities=coils.reshape(-1, *space))
        return Estimate(as_users_see(image.reshape(1, *space, -1)), self.noise, operator=operator)


def _as_one_set(echoes: Array, maps: Array) -> tuple[Array, Array]:
    """From [set, echo, y, x] and [set, coil, y, x]: images with the coils' root sum of squares, and maps of length 1.

    Two places that fold together decay differently, so no one map is exact. It is the one that fits all echoes best.
    """
    size = np.linalg.norm(maps[0], axis=0)
    along, first = echoes[0] * size, maps[0] / size
    if len(maps) == 1:
        return along, first
    overlap = _inner(first, maps[1])
    along += echoes[1] * overlap
    rest = maps[1] - first * overlap
    image = np.hypot(np.abs(along), np.abs(echoes[1]) * np.linalg.norm(rest, axis=0)) * np.exp(1j * np.angle(along))
    energy = _inner(image, image).real + np.finfo(np.float32).tiny
    best = first * (_inner(image, along) / energy + 1e-6) + rest * (_inner(image, echoes[1]) / energy)
    return image, best / np.linalg.norm(best, axis=0)


def _inner(left: Array, right: Array) -> Array:
    return np.asarray(np.sum(left.conj() * right, axis=0))


def joined(stacks: Sequence[Array]) -> Array:
    """Several scans' [set, any, z, y, x] along z. A scan that has fewer sets than another gets zeros."""
    if len(stacks) == 1:
        return stacks[0]
    sets = max(map(len, stacks))
    return np.concatenate([np.pad(each, [(0, sets - len(each)), *[(0, 0)] * 4]) for each in stacks], axis=2)


def _as_volume(centre: Array) -> Array:
    """[1 echo, coil, kz, ky, kx]"""
    return centre.reshape(1, len(centre), -1, *centre.shape[-2:])

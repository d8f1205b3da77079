"""One frame of k-space made ready to solve: white noise, few coils, and their maps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from recon.estimate import Estimate
from recon.kspace.coil_maps import calibration_centre, coil_maps
from recon.kspace.coil_noise import noise_covariance, whitening
from recon.kspace.lines import Lines
from recon.kspace.subspace import central_points
from recon.measurement import CoilNoise, FourierOperator, Frame, Noise
from recon.measurement.basics import Array, InputError, as_users_see
from recon.measurement.compiled import in_threads
from recon.measurement.operators.fourier import VOLUME, from_kspace

_MOST_COILS = 12  # the strongest combinations of more hold nearly all of their signal


@dataclass(frozen=True, eq=False)
class Scan:
    """mixing @ k-space = the sampled transform of sum(maps[set] image[set]) + noise of variance 1 per real component

    Attributes:
        mixing: [virtual coil, coil].
        maps: [set, virtual coil, z, y, x]. They are orthonormal in each voxel, where they aren't 0.
        coils: [set, coil, z, y, x]: the same as the scanner's own coils see them.
        stated: The frame's own operator.
        noise: Of the scanner's own coils.
    """

    lines: Lines
    mixing: Array
    maps: Array
    coils: Array
    stated: FourierOperator
    noise: Noise

    @classmethod
    def of(cls, frame: Frame) -> Scan:
        stated = cast(FourierOperator, frame.setup.operator)
        lines = Lines.of(frame)
        if not lines.mask.any():
            raise InputError("no point of k-space was read by all coils")
        noise = frame.setup.noise
        known = noise.coil_covariance(stated.coils)
        mixing, covariance = whitening(noise_covariance(lines) if known is None else known, lines)
        if known is None:
            variance = float(np.trace(covariance).real) / stated.coils
            sigma = variance**0.5 if noise.level is None else noise.level
            noise = CoilNoise(sigma, float(noise.background), coupling=covariance / variance)
        unmixing = np.linalg.inv(mixing)[:, :_MOST_COILS].astype(np.complex64)
        mixing = mixing[:_MOST_COILS].astype(np.complex64)
        if stated.is_known:
            coils = stated.maps.reshape(1, -1, *lines.sides).astype(np.complex64)
            size = np.linalg.norm(_mixed(mixing, coils), axis=1, keepdims=True)
            coils = np.divide(coils, size, out=np.zeros_like(coils), where=size > 0)
            return cls(lines, mixing, _mixed(mixing, coils), coils, stated, noise)
        centre = calibration_centre(lines) if stated.calibration is None else _as_volume(stated.calibration)
        maps = coil_maps(_mixed(mixing, centre), lines.sides)
        return cls(lines, mixing, maps, _mixed(unmixing, maps), stated, noise)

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
        """From [set, component, z, y, x]. Each voxel has the root sum of squares of what the scanner's coils see there."""
        first, *others = self.coils
        if self.stated.is_known:
            own = np.linalg.norm(self.stated.maps, axis=0).reshape(self.lines.sides)
            sizes, coils = np.linalg.norm(first, axis=0) / np.where(own > 0, own, 1), self.stated.maps
        else:
            sizes = np.linalg.norm(first, axis=0)
            coils = first / sizes
        along = components[0] * sizes
        for second in others:
            overlap = (coils.conj() * second).sum(axis=0)
            along += components[1] * overlap
            rest = second - coils * overlap
            across = components[1] * np.linalg.norm(rest, axis=0)
            # One map for each voxel is all that an operator has, so it gets the mixture that fits all echoes best.
            coils = (
                coils * np.sum(np.abs(along) ** 2, axis=0)
                + rest * np.sum(components[1] * along.conj(), axis=0)
                + 1e-12 * coils
            )
            coils /= np.linalg.norm(coils, axis=0)
        image = np.empty((*self.lines.sides, basis.shape[1]), np.complex64)
        for z, plane in enumerate(image):
            plane[...] = np.tensordot(along[:, z], basis, (0, 0))
            if others:
                size = np.hypot(np.abs(plane), np.abs(np.tensordot(across[:, z], basis, (0, 0))))
                plane[...] = size * np.exp(1j * np.angle(plane))
        space = self.stated.shape.space
        operator = replace(self.stated, sensitivities=coils.reshape(-1, *space).astype(np.complex64, copy=False))
        return Estimate(as_users_see(image.reshape(1, *space, -1)), self.noise, operator=operator)


def joined(stacks: Sequence[Array]) -> Array:
    """Several scans' [set, any, z, y, x] along z. A scan that has fewer sets than another gets zeros."""
    if len(stacks) == 1:
        return stacks[0]
    sets = max(map(len, stacks))
    return np.concatenate([np.pad(each, [(0, sets - len(each)), *[(0, 0)] * 4]) for each in stacks], axis=2)


def _as_volume(centre: Array) -> Array:
    """[1 echo, coil, kz, ky, kx]"""
    return centre.reshape(1, len(centre), -1, *centre.shape[-2:])


def _mixed(matrix: Array, values: Array) -> Array:
    """Along the coils of [any, coil, ...]."""
    return np.asarray(matrix @ values.reshape(*values.shape[:2], -1)).reshape(len(values), -1, *values.shape[2:])

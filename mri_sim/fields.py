"""Fields over the image: the object's texture and phase, the transmit field, and the receive coils."""

import functools

import numpy as np

from recon.measurement.basics import Array

_COARSEST_CYCLES = 4  # across the image; coarser texture is no stronger
_COIL_RADIUS = 1.5  # of the ring of coils, in half widths of the image
_LOOP_RADIUS = 0.9  # smaller loops see less deep, and tell voxels apart better


def _coordinates(shape: tuple[int, ...]) -> tuple[Array, Array]:
    y, x = ((np.arange(side) + 0.5) * 2 / side - 1 for side in shape)
    return y[:, None], x[None]


def bowl(shape: tuple[int, ...]) -> Array:
    """0 in the centre, rising with the square of the distance to 1 in the corners."""
    y, x = _coordinates(shape)
    return np.asarray((y**2 + x**2) / 2)


def rough_fields(shape: tuple[int, ...], count: int, rng: np.random.Generator) -> Array:
    """[count, y, x], of variance 1 and cut off at 3, with the same variance in each octave of detail."""
    cycles = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])) * max(shape)
    spectra = np.fft.rfft2(rng.standard_normal((count, *shape))) * (cycles > 0) / np.hypot(cycles, _COARSEST_CYCLES)
    fields = np.fft.irfft2(spectra, shape)
    return np.asarray(np.clip(fields / (fields.std() or 1), -3, 3), np.float32)


def object_phase(shape: tuple[int, ...], size_rad: float) -> Array:
    """Unit complex numbers: an offset, a tilt and a saddle, such as eddy currents and the transmit field leave."""
    y, x = _coordinates(shape)
    return np.exp(1j * size_rad * (0.4 + 0.6 * x - 0.3 * y + 0.5 * x * y - 0.4 * y**2)).astype(np.complex64)


@functools.lru_cache(maxsize=4)
def sensitivities(shape: tuple[int, ...], coils: int) -> Array:
    """[coil, y, x] of loops on a ring, scaled so that their squares sum to 1. One coil sees all voxels alike.

    The size falls as a loop's field does on its axis, and the phase is the direction from the loop.
    """
    if coils == 1:
        return np.ones((1, *shape), np.complex64)
    y, x = _coordinates(shape)
    centres = _COIL_RADIUS * np.exp(2j * np.pi * (np.arange(coils) + 0.25) / coils)
    away = x + 1j * y - centres[:, None, None]
    fields = (_LOOP_RADIUS**2 + np.abs(away) ** 2) ** -1.5 * away / np.abs(away)
    return np.asarray(fields / np.linalg.norm(fields, axis=0), np.complex64)


def noise_correlation(coils: int, neighbours: float) -> Array:
    """[coil, coil]: that of neighbours, to the power of the number of steps round the ring."""
    steps = np.abs(np.subtract.outer(np.arange(coils), np.arange(coils)))
    return np.asarray(neighbours ** np.minimum(steps, coils - steps), float)

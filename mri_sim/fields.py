"""Fields over the image, [y, x] or [slice, y, x]: the object's texture and phase, the transmit field, and the coils.

A volume's `depth` is its extent along the slices, over the image's longer side.
"""

import functools

import numpy as np

from recon.measurement.basics import Array, Sides

_COARSEST_CYCLES = 4  # across the image; coarser texture is no stronger
_COIL_RADIUS = 1.5  # of the ring of coils, in half widths of the image
_LOOP_RADIUS = 0.9  # smaller loops see less deep, and tell voxels apart better
_COIL_STAGGER = 0.4  # around a volume, loops lie this far above and below the middle in turn


def _coordinates(shape: Sides) -> tuple[Array, Array, Array]:
    """z, y and x, each from -1 to 1. In a single slice z is 0."""
    *z, y, x = np.ix_(*((np.arange(side) + 0.5) * 2 / side - 1 for side in shape))
    return z[0] if z else np.zeros(()), y, x


def bowl(shape: Sides) -> Array:
    """0 in the centre of each slice, rising with the square of the distance to 1 in its corners."""
    _, y, x = _coordinates(shape)
    return np.broadcast_to((y**2 + x**2) / 2, shape)


def rough_fields(shape: Sides, depth: float, count: int, rng: np.random.Generator) -> Array:
    """[count, *shape], of variance 1 and cut off at 3, with the same variance in each octave of detail."""
    cycles = np.hypot(np.fft.fftfreq(shape[-2])[:, None], np.fft.rfftfreq(shape[-1])) * max(shape[-2:])
    if len(shape) == 3:
        cycles = np.hypot(cycles, np.fft.fftfreq(shape[0], depth / shape[0])[:, None, None])
    axes = range(1, len(shape) + 1)
    spectra = np.fft.rfftn(rng.standard_normal((count, *shape)), axes=axes) * (cycles > 0)
    fields = np.fft.irfftn(spectra / np.hypot(cycles, _COARSEST_CYCLES) ** (len(shape) / 2), shape, axes)
    return np.asarray(np.clip(fields / (fields.std() or 1), -3, 3), np.float32)


def object_phase(shape: Sides, size_rad: float) -> Array:
    """Unit complex numbers: an offset, a tilt and a saddle, such as eddy currents and the transmit field leave."""
    z, y, x = _coordinates(shape)
    phase = 0.4 + 0.6 * x - 0.3 * y + 0.5 * x * y - 0.4 * y**2 + z * (0.3 + 0.2 * x)
    return np.exp(1j * size_rad * phase).astype(np.complex64)


@functools.lru_cache(maxsize=2)
def sensitivities(shape: Sides, depth: float, coils: int) -> Array:
    """[coil, *shape] of loops on a ring, scaled so that their squares sum to 1. One coil sees all voxels alike.

    The size falls as a loop's field does on its axis, and the phase is the direction from the loop.
    """
    fields = np.ones((coils, *shape), np.complex64)
    if coils == 1:
        return fields
    z, y, x = _coordinates(shape)
    for coil in range(coils):
        away = x + 1j * y - _COIL_RADIUS * np.exp(2j * np.pi * (coil + 0.25) / coils)
        above = depth * z - (-1) ** coil * _COIL_STAGGER if len(shape) == 3 else 0
        fields[coil] = (_LOOP_RADIUS**2 + np.abs(away) ** 2 + above**2) ** -1.5 * away / np.abs(away)
    return np.asarray(fields / np.linalg.norm(fields, axis=0))


def folded(images: Array, rows: int) -> Array:
    """[..., rows, x]: what lies beyond the middle rows comes in again from the other side, and is added."""
    height = images.shape[-2]
    if rows == height:
        return images
    before = (rows // 2 - height // 2) % rows
    padded = np.pad(images, [*[(0, 0)] * (images.ndim - 2), (before, -(before + height) % rows), (0, 0)])
    return np.asarray(padded.reshape(*images.shape[:-2], -1, rows, images.shape[-1]).sum(axis=-3))


def noise_correlation(coils: int, neighbours: float) -> Array:
    """[coil, coil]: that of neighbours, to the power of the number of steps round the ring."""
    steps = np.abs(np.subtract.outer(np.arange(coils), np.arange(coils)))
    return np.asarray(neighbours ** np.minimum(steps, coils - steps), float)

"""The smooth phase that the channels of a complex stack share. Without it, the signal is nearly real and far simpler."""

import numpy as np

from recon.measurement.basics import Array

_FINE, _COARSE = 3.0, 12.0  # pixels
_FINE_FROM = 3.0  # standard deviations of the smoothed noise; a fainter signal takes the coarse phase


def shared_phase(stack: Array) -> Array:
    """Unit complex numbers, [frame, y, x], for a stack whose noise is 1. A global phase or a ramp passes into them."""
    from scipy.ndimage import gaussian_filter

    pixels = stack.reshape(len(stack), -1)
    sampled = pixels[:, :: max(1, pixels.shape[1] // 2**16)]
    strongest = np.linalg.eigh(sampled @ sampled.conj().T)[1][:, -1]
    largest = strongest[np.abs(strongest).argmax()]
    image = ((strongest.conj() * largest / abs(largest)) @ pixels).reshape(stack.shape[1:])
    height, width = image.shape[1:]
    spectrum = sum(np.abs(np.fft.fft2(frame, (2 * height, 2 * width))) ** 2 for frame in image)
    down, across = np.unravel_index(np.argmax(spectrum), (2 * height, 2 * width))
    half_turns = np.add.outer(down * np.arange(height) / height, across * np.arange(width) / width)
    ramp = np.exp(1j * np.pi * half_turns).astype(np.complex64)
    fine, coarse = (gaussian_filter(image * ramp.conj(), (0, size, size)) for size in (_FINE, _COARSE))
    blend = fine + _FINE_FROM / (2 * np.sqrt(np.pi) * _FINE) * np.exp(1j * np.angle(coarse))
    return np.asarray(ramp * np.exp(1j * np.angle(blend)), np.complex64)

"""Linear demosaicing, on the assumption that colour varies more slowly than brightness."""

import numpy as np
from scipy.ndimage import convolve1d

from recon.measurement.operators import Array

_WIDE, _NARROW = np.array([1, 4, 6, 4, 1], np.float32), np.array([1, 2, 1], np.float32)


def _filled(plane: Array, filters: Array, taps: Array) -> Array:
    """Each colour's samples, spread by a filter that is blind to the mosaic's period."""
    spread = np.stack([filters * plane, filters]).astype(np.float32)
    for axis in (2, 3):
        spread = convolve1d(spread, taps, axis, mode="mirror")
    return np.asarray(spread[0] / np.maximum(spread[1], 1e-6))


def demosaiced(image: Array, filters: Array) -> Array:
    """[3, y, x] that agrees with `image` where the filters pass it, and is interpolated elsewhere."""
    plane = (image * filters).sum(axis=0)
    smooth = _filled(plane, filters, _WIDE)
    brightness = plane - ((smooth - smooth.mean(axis=0)) * filters).sum(axis=0)
    return np.where(filters, image, brightness + _filled(plane - brightness, filters, _NARROW))

"""Arrays as PNG pictures."""

import imagecodecs
import numpy as np

from recon.formats.output import displayable
from recon.measurement.basics import Array


def shown(image: Array, white: float | None = None) -> Array:
    """From 0 to 1. Three channels show as colour, any other number as their mean."""
    levels = displayable(image, white)
    return np.asarray(levels.mean(axis=2)) if levels.ndim == 3 and levels.shape[2] != 3 else levels


def png_of(levels: Array) -> bytes:
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(np.round(255 * levels), np.uint8), level=3))

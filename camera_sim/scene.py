"""The light that falls on a camera."""

from typing import Any

import numpy as np

from recon.measurement import InputError
from recon.measurement.errors import MAX_IMAGE_VALUES, check_size
from recon.measurement.operators import Array
from recon.measurement.record import as_planes


def as_flux(picture: Any) -> Array:
    """A picture of any type as float64 [channel, y, x], if it can be light."""
    planes = as_planes(picture)
    check_size("the scene", planes.shape, MAX_IMAGE_VALUES)
    if planes.dtype.kind == "c":
        raise InputError("the scene is complex; light is real and not negative")
    if not np.isfinite(planes).all():
        raise InputError(
            f"the scene is NaN or infinite at {np.count_nonzero(~np.isfinite(planes))} pixels; replace those"
        )
    if planes.min() < 0:
        raise InputError(f"the scene is negative, down to {planes.min():g}; light is 0 or more, so clip or shift it")
    return np.ascontiguousarray(planes, np.float64)

"""A user's map of regions."""

import numpy as np

from recon.measurement.basics.arrays import Array
from recon.measurement.basics.errors import InputError, check_size

_MOST_REGIONS = 10_000


def whole_labels(labels: Array) -> Array:
    """As integers, with 0 for no region."""
    if (
        labels.dtype.kind not in "biuf"
        or not (np.isfinite(labels) & (labels >= 0) & (labels < 2**53) & (labels % 1 == 0)).all()
    ):
        raise InputError("labels are whole numbers, with 0 outside all regions")
    if not labels.any():
        raise InputError("all labels are 0, which marks no region")
    check_size("the labels", [len(np.unique(labels[labels > 0]))], _MOST_REGIONS, "regions")
    return labels.astype(np.int64)

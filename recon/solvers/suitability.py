"""What each method needs of a measurement. Each function says what is lacking, or returns None."""

import numpy as np

from recon.measurement import BlockOperator, FourierOperator, GaussianNoise, Measurement, PixelOperator, Setup
from recon.measurement.errors import dimensions

WHOLE = "a reading of every pixel, or of all k-space, since it only denoises"
_LARGEST_PATCH = 4096  # pixels x channels; a patch's basis has the square of this


def counted(setup: Setup) -> str | None:
    if getattr(setup.operator, "mosaic", None):
        return "a die for each channel, not a mosaic"
    if getattr(setup.operator, "signed", False):
        return "patterns that are never negative"
    if isinstance(setup.noise, GaussianNoise):
        return "photon counts or a sensor's codes, not readings with Gaussian noise"
    return None


def counted_patches(setup: Setup) -> str | None:
    operator = setup.operator
    if not isinstance(operator, BlockOperator) or operator.grid.size < 2:
        return counted(setup) or "an image measured in several blocks"
    if operator.grid.pixels * operator.shape[0] > _LARGEST_PATCH:
        return counted(setup) or f"blocks of at most {_LARGEST_PATCH} values, all channels counted"
    return counted(setup)


def counted_dyadic_patches(setup: Setup) -> str | None:
    if isinstance(setup.operator, BlockOperator) and any(side & (side - 1) for side in setup.operator.block):
        return (
            counted_patches(setup)
            or f"blocks whose side is a power of two, such as 8, not {dimensions(setup.operator.block)}"
        )
    return counted_patches(setup)


def complete(setup: Setup) -> str | None:
    """Methods that only denoise need an image to start from."""
    operator = setup.operator
    if isinstance(operator, BlockOperator):
        one_each = operator.shared and operator.grid.cover == 1 and operator.reading_shape[2] == operator.grid.pixels
        direct = (
            one_each
            and not operator.mosaic
            and np.count_nonzero(operator.levels(0, slice(None))) == operator.grid.pixels
        )
    else:
        direct = isinstance(operator, PixelOperator | FourierOperator)
    return None if direct else WHOLE


def is_whole(measurement: Measurement) -> bool:
    """Whether no reading is missing."""
    valid = measurement.valid
    return valid is None or all(valid[index].all() for index in range(len(valid)))

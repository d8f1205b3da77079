"""What each method needs of a measurement. Each objection says what is lacking, or returns None."""

from recon.measurement import BlockOperator, Measurement, Setup
from recon.measurement.basics import dimensions

EVERY_PIXEL = "a reading of every pixel, or of all k-space, since it only denoises"
_LARGEST_PATCH = 4096  # pixels x channels; a patch's basis has the square of this


def counted(setup: Setup) -> str | None:
    if setup.operator.filters is not None:
        return "a die for each channel, not a mosaic"
    if setup.operator.signed:
        return "patterns that are never negative"
    if not setup.noise.is_counted:
        return f"photon counts or a sensor's codes, not readings with {setup.noise.kind.capitalize()} noise"
    return None


def counted_patches(setup: Setup, dyadic: bool = False) -> str | None:
    """The Poisson paper's methods are defined on the operator's own blocks."""
    blocks = setup.operator
    if objection := counted(setup):
        return objection
    if not isinstance(blocks, BlockOperator) or blocks.grid.size < 2:
        return "an image measured in several blocks"
    if blocks.grid.pixels * blocks.shape.channels > _LARGEST_PATCH:
        return f"blocks of at most {_LARGEST_PATCH} values, all channels counted"
    if dyadic and any(side & (side - 1) for side in blocks.block):
        return f"blocks whose side is a power of two, such as 8, not {dimensions(blocks.block)}"
    return None


def every_pixel(setup: Setup) -> str | None:
    """Methods that only denoise need an image to start from."""
    return None if setup.operator.is_complete else EVERY_PIXEL


def has_all_readings(measurement: Measurement) -> bool:
    valid = measurement.valid
    return valid is None or all(valid[index].all() for index in range(len(valid)))

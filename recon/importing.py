"""A lab's patterns and readings, as a measurement."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats import ismrmrd
from recon.formats.arrays import read_array
from recon.measurement import BlockOperator, GaussianNoise, InputError, Measurement, Noise, PoissonNoise
from recon.measurement.atomic import PathLike
from recon.measurement.errors import MAX_IMAGE_VALUES, check_size, dimensions, unknown_name
from recon.measurement.grid import Grid
from recon.measurement.operators import Array

_PIECE_VALUES = 2**22  # patterns are converted piece by piece, so that a mapped file is never copied whole


def import_readings(
    readings: PathLike | Array,
    patterns: PathLike | Array | None = None,
    shape: tuple[int, int] | None = None,
    *,
    block: int | None = None,
    noise: str | None = None,
    sigma: float | None = None,
    background: float = 0.0,
    key: str | None = None,
    patterns_key: str | None = None,
) -> Measurement:
    """Make a measurement from files or arrays for which readings = patterns @ pixels + background.

    Args:
        readings: [block, measurement] or [measurement]. Blocks and pixels are in row-major order.
        patterns: [block, measurement, pixel], or [measurement, pixel] for all blocks.
        shape: The image's height and width.
        block: The side of a block. Without it, one pattern covers the image.
        noise: "poisson" or "gaussian". By default Poisson if the readings can be counts and no `sigma` is given.
        sigma: Of Gaussian noise. The solver estimates it if it isn't given.
        key: The variable or column that holds the readings, in a file with several; `patterns_key` likewise.
    """
    if isinstance(readings, str | os.PathLike) and patterns is None and ismrmrd.is_ismrmrd(Path(readings)):
        return ismrmrd.read(Path(readings))
    if patterns is None or shape is None:
        raise InputError("readings need --patterns and --shape; only an ISMRMRD file describes itself")
    if len(shape) != 2 or min(shape) < 1 or (block is not None and block < 1):
        raise InputError(f"the shape ({dimensions(shape)}) must be height x width, and it and the block at least 1")
    check_size("the image", shape, MAX_IMAGE_VALUES)
    values, values_name = _load(readings, "readings", key, "--key")
    matrix, matrix_name = _load(patterns, "patterns", patterns_key, "--patterns-key")
    sides = (block, block) if block else tuple(shape)
    grid = Grid(tuple(shape), sides, sides)
    try:
        matrix = _arranged_patterns(matrix, grid)
        values = _arranged_readings(values, grid, matrix.shape[1])
        levels, gain = _compact(matrix)
        operator = BlockOperator((1, *shape), levels[None], sides, sides, gain)
        return Measurement(values[None, None], operator, _noise_model(noise, sigma, background, values, operator))
    except InputError as error:
        raise InputError(f"{values_name} with {matrix_name}: {error}") from error


def _load(source: Any, what: str, key: str | None, option: str) -> tuple[Array, str]:
    if isinstance(source, str) or hasattr(source, "__fspath__"):
        return read_array(Path(source), key, option), str(source)
    return np.asarray(source), what


def _arranged_patterns(patterns: Array, grid: Grid) -> Array:
    if patterns.dtype.kind not in "biuf":
        raise InputError(f"patterns must be real numbers, not {patterns.dtype}")
    given = patterns.shape
    if patterns.ndim > 2 and given[-2:] == grid.block:  # each pattern kept as a picture
        patterns = patterns.reshape(*given[:-2], grid.pixels)
    if (
        patterns.ndim not in (2, 3)
        or patterns.shape[-1] != grid.pixels
        or patterns.shape[:-2] not in ((), (1,), (grid.size,))
    ):
        per_block = f", or {grid.size} x measurements x {grid.pixels}" if grid.size > 1 else ""
        hint = "transpose them" if given[:1] == (grid.pixels,) else "check --shape and --block"
        raise InputError(
            f"the patterns are {dimensions(given)}, but blocks of {dimensions(grid.block)} pixels need "
            f"measurements x {grid.pixels}{per_block}; {hint}"
        )
    return patterns.reshape(-1, *patterns.shape[-2:])


def _arranged_readings(readings: Array, grid: Grid, measurements: int) -> Array:
    wanted = (grid.size, measurements)
    if readings.shape == wanted or np.squeeze(readings).shape in (
        (grid.size * measurements,),
        () if wanted == (1, 1) else None,
    ):
        readings = readings.reshape(wanted)
        return readings.astype(np.uint8 if readings.dtype == bool else readings.dtype.newbyteorder("="))
    if readings.shape == wanted[::-1]:
        hint = "transpose them"
    elif readings.ndim == 2 and len(readings) == grid.size * measurements:
        hint = "choose the column with --key (numbers with decimal commas need quotes, or decimal points)"
    else:
        hint = "there must be one reading for each pattern" + (" and block" if grid.size > 1 else "")
    raise InputError(
        f"the readings are {dimensions(readings.shape)}, but {measurements} patterns on {grid.size} "
        f"block{'s' * (grid.size > 1)} make {dimensions(wanted[grid.size == 1 :])}; {hint}"
    )


def _compact(patterns: Array) -> tuple[Array, float]:
    """Levels and their gain: 0 and 1 if the patterns are on or off, and otherwise floats no larger than 1."""
    gain = max(abs(float(patterns.min())), abs(float(patterns.max())))
    if not 0 < gain < np.inf:
        raise InputError("the patterns are all zero" if gain == 0 else "the patterns hold NaN or infinity")
    step = max(1, _PIECE_VALUES // patterns[0].size)
    pieces = [slice(start, start + step) for start in range(0, len(patterns), step)]
    binary = all(((patterns[piece] == 0) | (patterns[piece] == gain)).all() for piece in pieces)
    levels = np.empty(patterns.shape, np.uint8 if binary else np.float32)
    for piece in pieces:
        levels[piece] = patterns[piece] != 0 if binary else patterns[piece] / gain
    return levels, gain


def _noise_model(
    name: str | None, sigma: float | None, background: float, readings: Array, operator: BlockOperator
) -> Noise:
    if name is None:
        whole = readings.dtype.kind != "c" and (readings == np.round(readings)).all()
        name = "poisson" if sigma is None and whole and not operator.signed else "gaussian"
    if name.lower() == "gaussian":
        return GaussianNoise(sigma, background)
    if name.lower() != "poisson":
        raise InputError(unknown_name("noise", name, ["poisson", "gaussian"]))
    if sigma is not None:
        raise InputError("Poisson noise has no sigma; leave it out, or use gaussian noise")
    return PoissonNoise(background)

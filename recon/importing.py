"""A lab's patterns and readings, as a measurement."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats import ismrmrd
from recon.formats.arrays import read_array
from recon.lab_patterns import as_operator, first_patterns
from recon.measurement import (
    GaussianNoise,
    InputError,
    MatrixFreeOperator,
    Measurement,
    Noise,
    Operator,
    PoissonNoise,
    TransformOperator,
)
from recon.measurement.atomic import PathLike
from recon.measurement.errors import dimensions, unknown_name
from recon.measurement.operators import Array

_PIXEL_ORDERS = {"row": False, "c": False, "column": True, "f": True}


def import_readings(
    readings: PathLike | Array,
    patterns: Any = None,
    shape: tuple[int, int] | None = None,
    *,
    block: int | None = None,
    pairs: bool = False,
    pixel_order: str = "row",
    channel_axis: int | None = None,
    noise: str | None = None,
    sigma: float | None = None,
    background: float = 0.0,
    dead_share: float = 0.0,
    key: str | None = None,
    patterns_key: str | None = None,
) -> Measurement:
    """Make a measurement from files or arrays for which readings = patterns @ pixels + background.

    Args:
        readings: [block, measurement] or [measurement], with blocks in row-major order. There may be fewer than patterns.
            An ISMRMRD file needs nothing else.
        patterns: [block, measurement, pixel] or [measurement, pixel]; a name, such as "hadamard-natural"; a manifest;
            a folder of images; or a SciPy `LinearOperator`.
        shape: The image's height and width.
        block: The side of a block. Without it, one pattern covers the image.
        pairs: Whether each pattern was followed by its complement.
        pixel_order: Of a flattened pattern: by "row", or by "column" as in MATLAB.
        channel_axis: Of the readings, for a spectrometer's.
        noise: "poisson" or "gaussian". By default Poisson if the readings can be counts and no `sigma` is given.
        sigma: Of Gaussian noise. The solver estimates it if it isn't given.
        dead_share: A counter's dead time over its gate.
        key: The variable or column that holds the readings, in a file with several; `patterns_key` likewise.
    """
    is_file = isinstance(readings, str | os.PathLike)
    if patterns is None:
        if is_file and Path(str(readings)).stat() and ismrmrd.is_ismrmrd(Path(str(readings))):
            return ismrmrd.read(Path(str(readings)))
        raise InputError("readings need --patterns; only an ISMRMRD file describes itself")
    values = read_array(Path(str(readings)), key) if is_file else np.asarray(readings)
    names = [
        str(each) if isinstance(each, str | os.PathLike) else name
        for each, name in ((readings, "readings"), (patterns, "patterns"))
    ]
    try:
        if (by_columns := _PIXEL_ORDERS.get(pixel_order.lower().removesuffix("-major"))) is None:
            raise InputError(unknown_name("pixel order", pixel_order, ["row", "column"]))
        whole_set = as_operator(patterns, shape, block, pairs, by_columns, patterns_key)
        values = _arranged(values, whole_set, pairs, channel_axis)
        operator = first_patterns(whole_set, len(values), values.shape[-1])
        if values.shape[-1] < whole_set.reading_shape[-1]:
            message = "There are %s readings for %s patterns, so they are taken for the first ones."
            logging.getLogger("fewphoton").warning(message, values.shape[-1], whole_set.reading_shape[-1])
        if isinstance(operator, TransformOperator) and _are_differences(values, operator):
            operator = replace(operator, signed=True)
        values = values.reshape(operator.reading_shape)
        return Measurement(values[None], operator, _noise_model(noise, sigma, background, dead_share, values, operator))
    except InputError as error:
        raise InputError(f"{names[0]} with {names[1]}: {error}") from error


def _are_differences(readings: Array, operator: TransformOperator) -> bool:
    """Patterns of light all read about half of the all-on one. Differences of pairs scatter about 0."""
    return operator.basis != "raster" and not operator.is_paired and 0.1 < float(np.mean(readings.real < 0)) < 0.9


def _arranged(readings: Array, operator: Operator, pairs: bool, channel_axis: int | None) -> Array:
    """[channel, block, measurement]"""
    *_, blocks, most = operator.reading_shape
    given = readings.shape
    readings = readings.astype(np.uint8 if readings.dtype == bool else readings.dtype.newbyteorder("="))
    if channel_axis is not None and not -readings.ndim <= channel_axis < readings.ndim:
        raise InputError(f"--channel-axis {channel_axis} is not an axis of {dimensions(given)}")
    readings = (
        np.moveaxis(readings, channel_axis, 0)
        if channel_axis is not None
        else _without_index(readings, blocks, pairs)[None]
    )
    own = np.squeeze(readings[0]).shape
    if own == (blocks * most,) or (isinstance(operator, MatrixFreeOperator) and readings[0].size == most):
        return readings.reshape(len(readings), blocks, most)
    may_stop_early = not isinstance(operator, MatrixFreeOperator)
    if (len(own) < 2 if blocks == 1 else readings.shape[1:-1] == (blocks,)) and readings[
        0
    ].size <= blocks * most * may_stop_early:
        return readings.reshape(len(readings), blocks, -1)
    if blocks > 1 and own == (most, blocks):
        hint = "transpose them"
    elif len(own) == 2 and (blocks == 1 or own[0] == blocks * most):
        hint = "choose the column with --key (numbers with decimal commas need quotes, or decimal points), or give a spectrometer's --channel-axis"
    elif blocks == 1 and not pairs and readings[0].size <= 2 * most and may_stop_early:
        hint = "if each was followed by its complement, give --pairs"
    else:
        hint = "there must be one reading for each pattern" + (" and block" if blocks > 1 else "")
    raise InputError(
        f"the readings are {dimensions(given)}, but {most} patterns on {blocks} "
        f"block{'s' * (blocks > 1)} make {dimensions((blocks, most)[blocks == 1 :])}; {hint}"
    )


def _without_index(table: Array, blocks: int, pairs: bool) -> Array:
    """A log's columns of numbers and times, which only ever rise, are dropped. Two that are left may be a pair's."""
    if blocks > 1 or table.ndim != 2 or len(table) < 16 or table.shape[1] < 2 or np.iscomplexobj(table):
        return table
    table = table[:, ~(table[1:] > table[:-1]).all(axis=0)] if table.shape[1] <= 4 else table
    return table.ravel() if pairs and table.shape[1] == 2 else table


def _noise_model(
    name: str | None, sigma: float | None, background: float, dead_share: float, readings: Array, operator: Operator
) -> Noise:
    if name is None:
        whole = readings.dtype.kind != "c" and (readings == np.round(readings)).all()
        name = "poisson" if sigma is None and whole and not getattr(operator, "signed", False) else "gaussian"
    if name.lower() == "gaussian":
        if dead_share:
            raise InputError("dead time is a photon counter's, and these readings have gaussian noise")
        return GaussianNoise(sigma, background)
    if name.lower() != "poisson":
        raise InputError(unknown_name("noise", name, ["poisson", "gaussian"]))
    if sigma is not None:
        raise InputError("Poisson noise has no sigma; leave it out, or use gaussian noise")
    return PoissonNoise(background, dead_share)

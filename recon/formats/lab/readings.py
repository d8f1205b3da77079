"""A lab's patterns and readings, as a measurement."""

import logging
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats import measurements
from recon.formats.arrays import read_array
from recon.formats.lab.logs import reading as logs
from recon.formats.lab.logs.wanted import TableOptions, Wanted
from recon.formats.lab.patterns import as_operator
from recon.formats.lab.signs import with_signs
from recon.formats.libraries import parsing
from recon.formats.suffixes import is_format
from recon.formats.tables import table as tables
from recon.measurement import GaussianNoise, Measurement, Noise, Operator, PoissonNoise
from recon.measurement.basics import Array, InputError, PathLike, dimensions, naming, unknown_name
from recon.measurement.operators import MatrixFreeOperator
from recon.measurement.operators.blur import Blurred, checked_psf

_PIXEL_ORDERS = {"row": False, "c": False, "column": True, "f": True}
_OVERLOAD = 9.9e37  # and beyond: what SCPI instruments send for infinity, and for no number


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
    decimal: str | None = None,
    skip_lines: int | None = None,
    gaps: str | None = None,
    psf: PathLike | Array | None = None,
    saturation: float | None = None,
    differences: bool | None = None,
) -> Measurement:
    """Make a measurement from files or arrays for which readings = patterns @ pixels + background.

    Args:
        readings: [block, measurement] or [measurement], with blocks in row-major order. There may be fewer than patterns.
            NaN marks one that is missing. An MRI scanner's file or folder needs nothing else.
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
        decimal: Of a text table, "point" or "comma". Like the next two, it is needed only where a message asks for it.
        skip_lines: The lines of a table above its first reading.
        gaps: Whether a table's lines with no number are "missing" readings, or to "skip".
        psf: The picture of a point through the optics, in the image's pixels. `auto` undoes its blur.
        saturation: The value at which the detector clips. Without it, `auto` looks for a pile of readings at the top.
        differences: Whether each reading is a Hadamard or Fourier pattern's less its complement's. By default they
            are if they scatter about 0.
    """
    path = Path(readings) if isinstance(readings, str | os.PathLike) else None
    if patterns is None:
        if path and path.stat() and measurements.is_from_a_scanner(path):
            return measurements.read(path)
        raise InputError(
            "readings need --patterns; only an MRI scanner's files describe themselves: ISMRMRD, Bruker, Siemens, PAR/REC and BART"
        )
    options = TableOptions.checked({"decimal": decimal, "skip_lines": skip_lines, "gaps": gaps})
    source = _read(path, key, options) if path else np.asarray(readings)
    with naming(f"{path or 'readings'} with {patterns if isinstance(patterns, str | os.PathLike) else 'patterns'}"):
        if (by_columns := _PIXEL_ORDERS.get(pixel_order.lower().removesuffix("-major"))) is None:
            raise InputError(unknown_name("pixel order", pixel_order, ["row", "column"]))
        whole_set = as_operator(patterns, shape, block, pairs, by_columns, patterns_key)
        wanted = Wanted(whole_set, pairs, channel_axis)
        if isinstance(source, tables.Table):
            source = logs.from_table(source, key, wanted, options)
        elif not isinstance(whole_set, MatrixFreeOperator):
            source = logs.from_array(source, wanted)
        values, valid = _without_missing(_arranged(source, whole_set, pairs, channel_axis))
        operator = _operator_of(values, whole_set)
        values = values.reshape(operator.reading_shape)
        operator = with_signs(operator, values - background, valid, differences)
        model = _noise_model(noise, sigma, background, dead_share, values, operator)
        model = model if saturation is None else model.saturating(saturation)
        operator = operator if psf is None else Blurred(operator, _read_psf(psf))
        return Measurement(values[None], operator, model, None if valid is None else valid.reshape(1, *values.shape))


def _read(path: Path, key: str | None, options: TableOptions) -> Array | tables.Table:
    if not is_format(path, "table"):
        return read_array(path, key)
    mark = {"point": ".", "comma": ",", None: None}[options.decimal]
    with parsing(path):
        return tables.read(
            path, mark, options.skip_lines, "give --decimal point or --decimal comma for the decimal mark"
        )


def _read_psf(psf: PathLike | Array) -> Array:
    if not isinstance(psf, str | os.PathLike):
        return checked_psf(psf)
    from recon.formats.stacks import read_plain

    picture = read_plain(Path(psf))
    with naming(psf):
        return checked_psf(picture)


def _without_missing(readings: Array) -> tuple[Array, Array | None]:
    """Zeros in the place of readings that are no numbers, and which are valid if not all are."""
    if readings.dtype.kind not in "fc" or (valid := np.abs(readings) < np.float64(0.999 * _OVERLOAD)).all():
        return readings, None
    if not valid.any():
        raise InputError("none of the readings is a number")
    first = np.flatnonzero(~valid.all(axis=0))[0]
    message = f"Missing readings: {np.count_nonzero(~valid):,}, from number {first + 1:,} on. They keep their places, and are left out."
    logging.getLogger("fewphoton").warning(message)
    return np.where(valid, readings, 0), valid


def _operator_of(readings: Array, whole_set: Operator) -> Operator:
    """That of a run which may have stopped early, with all channels behind the same patterns."""
    channels, _, count = readings.shape
    operator = whole_set.first(count)
    operator = operator.with_channels(channels) or operator
    if count < whole_set.reading_shape[-1]:
        message = "There are %s readings for %s patterns, so they are taken for the first ones."
        logging.getLogger("fewphoton").warning(message, count, whole_set.reading_shape[-1])
    return operator


def _arranged(readings: Array, operator: Operator, pairs: bool, channel_axis: int | None) -> Array:
    """[channel, block, measurement]"""
    most = operator.reading_shape[-1]
    blocks = math.prod(operator.reading_shape[1:-1])
    given = readings.shape
    readings = readings.astype(np.uint8 if readings.dtype == bool else readings.dtype.newbyteorder("="))
    if channel_axis is None:
        readings = readings[None]
    elif -readings.ndim <= channel_axis < readings.ndim:
        readings = np.moveaxis(readings, channel_axis, 0)
    else:
        raise InputError(f"--channel-axis {channel_axis} is not an axis of {dimensions(given)}")
    own = np.squeeze(readings[0]).shape
    if isinstance(operator, MatrixFreeOperator) and math.prod(own) == most:  # of any shape, such as a sinogram's
        own = (most,)
    is_by_block = len(own) < 2 if blocks == 1 else readings.shape[1:-1] == (blocks,)
    is_in_a_row = own == (blocks * most,)
    if is_in_a_row or (is_by_block and math.prod(own) <= blocks * most):
        return readings.reshape(len(readings), blocks, -1)
    raise InputError(
        f"the readings are {dimensions(given)}, but {most} patterns on {blocks} block{'s' * (blocks > 1)} "
        f"make {dimensions((blocks, most)[blocks == 1 :])}; {_hint(own, blocks, most, pairs)}"
    )


def _hint(shape: tuple[int, ...], blocks: int, most: int, pairs: bool) -> str:
    """The likeliest mend for one channel's readings of the wrong shape."""
    if blocks > 1 and shape == (most, blocks):
        return "transpose them"
    if len(shape) == 2 and (blocks == 1 or shape[0] == blocks * most):
        return "save them as one row or one column, or give a spectrometer's --channel-axis"
    if 0 < math.prod(shape) - blocks * most < 4:
        return "if the first lines are no readings, give --skip-lines; a total at the end must go"
    if blocks == 1 and not pairs and math.prod(shape) <= 2 * most:
        return "if each was followed by its complement, give --pairs"
    return "there must be one reading for each pattern" + " and block" * (blocks > 1)


def _noise_model(
    name: str | None, sigma: float | None, background: float, dead_share: float, readings: Array, operator: Operator
) -> Noise:
    if name is None:
        whole = readings.dtype.kind != "c" and (readings == np.round(readings)).all()
        name = "poisson" if sigma is None and whole and not operator.signed else "gaussian"
    if name.lower() == "gaussian":
        if dead_share:
            raise InputError("dead time is a photon counter's, and these readings have gaussian noise")
        return GaussianNoise(sigma, background)
    if name.lower() != "poisson":
        raise InputError(unknown_name("noise", name, ["poisson", "gaussian"]))
    if sigma is not None:
        raise InputError("Poisson noise has no sigma; leave it out, or use gaussian noise")
    return PoissonNoise(background, dead_share)

"""From a log to its readings, with NaN for those that are missing."""

import logging
from dataclasses import replace

import numpy as np

from recon.formats.lab.logs import columns as choosing
from recon.formats.lab.logs.rows import GAPS, is_headed_by_numbers, places_of
from recon.formats.lab.logs.wanted import TableOptions, Wanted
from recon.formats.tables.table import Row, Table, counts_up
from recon.measurement.basics import Array, InputError

_LEAST_LABELS = 8  # fewer numbers may be evenly spaced by chance
_FAR_ABOVE = 5


def from_array(values: Array, wanted: Wanted) -> Array:
    """An array of a few long columns is a log too."""
    is_long = values.ndim == 2 and 1 < values.shape[1] < len(values) and values.dtype.kind in "iuf"
    if wanted.blocks > 1 or wanted.channel_axis is not None or not is_long:
        return values
    names = [str(at + 1) for at in range(values.shape[1])]
    columns = choosing.of_one_detector(
        values.astype(float), [""] * len(names), names, wanted, "save the readings alone"
    )
    return values[:, columns].ravel()


def from_table(table: Table, key: str | None, wanted: Wanted, options: TableOptions) -> Array:
    rows = np.flatnonzero(table.kinds == Row.NUMBERS)
    is_by_block = wanted.blocks > 1 and len(table.columns) > 1 and len(rows) <= wanted.blocks + 1
    is_one_row = len(rows) == 1 or (
        len(rows) == 2 and counts_up(table.values[rows[0]]) and len(table.columns) >= _LEAST_LABELS
    )
    if key is None and (is_one_row or is_by_block or wanted.channel_axis in (0, -2)):
        return _along_rows(table, wanted, options)
    if options.skip_lines is None and is_headed_by_numbers(table, rows, wanted):
        kinds = table.kinds.copy()
        kinds[: rows[0] + 1] = Row.COMMENT
        table, rows = replace(table, kinds=kinds), rows[1:]
    values = table.values if len(rows) == len(table.values) else table.values[rows]
    headings = [table.heading(at) for at in range(values.shape[1])]
    names = [f"'{heading}'" if heading else str(at + 1) for heading, at in zip(headings, table.columns, strict=True)]
    if key is not None:
        is_one = any(key.strip().casefold() in map(str.casefold, cells) for cells in table.layout.headings())
        columns = [table.column(each) for each in ([key] if is_one else key.split(","))]
    elif wanted.channel_axis is None:
        could_be_one = table.layout.dialect.could_be_one_column
        choose = "choose with --key" + " (--key A,B for the halves of a pair)" * wanted.is_paired
        choose += ", or give --decimal comma if the commas mark decimals" * could_be_one
        columns = choosing.of_one_detector(values, headings, names, wanted, choose, could_be_one)
    else:
        columns = choosing.of_a_spectrometer(values, headings)
    others = [at for at in range(values.shape[1]) if at not in columns and not np.isnan(values[:, at]).all()]
    if others and np.isnan(values[-1, others]).all() and not np.isnan(values[:-1, others[0]]).any():
        values, rows = values[:-1], rows[:-1]  # a total, under the readings alone
    if len(columns) == 1:
        choosing.check_order(values[:, others], wanted)
    expected = wanted.count // (len(columns) if wanted.channel_axis is None else 1)
    places = places_of(table, rows, values[:, others], expected, options)
    if others and key is None:
        message = f"Passed over as bookkeeping: column {', '.join(names[at] for at in others[:8])}."
        logging.getLogger("fewphoton").warning(message)
    readings = np.full((places[-1] + 1, len(columns)), np.nan)
    readings[places] = values[:, columns]
    return readings.ravel() if wanted.channel_axis is None else readings


def _along_rows(table: Table, wanted: Wanted, options: TableOptions) -> Array:
    """A table with a row for each block or channel, less a row and a column that only number them."""
    values = table.matrix()[0].astype(float)
    is_spare_row = len(values) == wanted.blocks + 1 if wanted.channel_axis is None else values.shape[1] >= _LEAST_LABELS
    if is_spare_row and options.skip_lines is None and (counts_up(values[0]) or counts_up(values[0, 1:])):
        values = values[1:]
    first = values[:, 0]
    if values.shape[1] > 1 and (
        choosing.names_bookkeeping(table.heading(0)) or _starts_with_labels(values, wanted.each)
    ):
        return values[:, 1:]
    is_empty = len(values) > 1 and np.isnan(first).all() and values.shape[1] < wanted.each
    is_word = len(values) == 1 and table.columns[0] > 0 and values.shape[1] + table.columns[0] == wanted.count
    if (is_empty or is_word) and options.gaps is None:
        raise InputError(f"there are too few readings, and {table.line(0)} starts with no number; {GAPS}")
    if is_word and options.gaps == "missing":
        return np.pad(values, [(0, 0), (table.columns[0], 0)], constant_values=np.nan)
    return values[:, 1:] if is_empty and options.gaps == "skip" else values


def _starts_with_labels(values: Array, patterns: int) -> bool:
    """Whether the first column numbers the rows, or gives their wavelengths. A few small counts may only look like that."""
    first = values[:, 0]
    rises = len(values) > 1 and bool((np.diff(first) > 0).all())
    if values.shape[1] > patterns:
        return rises or not np.nan_to_num(first).any()
    if counts_up(first) and np.median(np.nan_to_num(np.abs(values[:, 1:]))) > _FAR_ABOVE * len(first):
        return True
    is_even = rises and len(values) >= _LEAST_LABELS and np.allclose(np.diff(first, 2), 0, atol=1e-3)
    return is_even and values.shape[1] < patterns and not (np.diff(values[:, 1]) > 0).all()

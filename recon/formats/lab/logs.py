"""Finding the readings in a lab's log, which also holds bookkeeping, and may have gaps.

A reading that slips by one place spoils the whole picture, so whatever could shift them is settled or refused.
"""

import logging
import re
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from recon.formats.tables.layout import READINGS_HEADING
from recon.formats.tables.table import Row, Table, counts_up
from recon.measurement.basics import Array, InputError
from recon.measurement.basics.settings import Natural, Settings, one_of, setting

_BOOKKEEPING_HEADING = re.compile(r"time|date|gate|expos|dwell|elaps|durat|temp|humid|wavel|index", re.IGNORECASE)
_LEAST_ROWS = 16  # in a shorter table, a column may rise or repeat by chance
_PAIR_WITHIN = 1.5  # the factor by which the two halves' light may differ from what the patterns predict
_GAPS = "give --gaps missing if readings were lost there, or --gaps skip if none were"


class TableOptions(Settings):
    decimal: Annotated[str, one_of("decimal mark", "point", "comma")] | None = setting(None, "The decimal mark.")
    skip_lines: Natural | None = setting(None, "The lines above the first reading.")
    gaps: Annotated[str, one_of("gaps", "missing", "skip")] | None = setting(None, "What lines with no number are.")


@dataclass(frozen=True)
class Wanted:
    """What the patterns make: `count` readings a channel, in `blocks`. With pairs, each half has its share of the light."""

    count: int
    blocks: int
    pair_light: tuple[float, float] | None
    channel_axis: int | None

    @property
    def is_a_list(self) -> bool:
        return self.blocks == 1 and self.channel_axis is None


def _is_bookkeeping(column: Array, heading: str, may_be_steady: bool) -> bool:
    """Counters, clocks and settings: they only rise, stay the same, or repeat."""
    values = column[~np.isnan(column)]
    steps = np.diff(values)
    if READINGS_HEADING.search(heading):
        return counts_up(values)
    if _BOOKKEEPING_HEADING.search(heading) or (len(values) > 2 and counts_up(values)):
        return True
    if len(values) < (3 if heading else _LEAST_ROWS) or not steps.any():
        return len(values) > 2 and not steps.any() and not may_be_steady
    if (steps > 0).all() or (len(values) >= _LEAST_ROWS and (steps >= 0).all()):
        return True
    is_first = values == values[0]
    periods = np.flatnonzero(is_first[1:] & ~is_first[:-1])[:1] + 1
    return any(2 * each <= len(values) >= _LEAST_ROWS and (values[each:] == values[:-each]).all() for each in periods)


def _chosen(
    values: Array, headings: list[str], names: list[str], wanted: Wanted, choose: str, could_be_one: bool = False
) -> list[int]:
    """The columns of [measurement, column] that are readings. `choose` says how the user can settle a doubt."""
    filled = np.flatnonzero(~np.isnan(values).all(axis=0)).tolist()
    for at in set(range(len(names))) - set(filled):
        if READINGS_HEADING.search(headings[at]):
            raise InputError(f"column {names[at]} is empty; if another holds the readings, {choose}")
    if len(filled) == 1 and not (counts_up(values[:, filled[0]]) and (len(names) > 1 or headings[0])):
        return filled
    kept = [at for at in filled if not _is_bookkeeping(values[:, at], headings[at], False)]
    if not kept:
        listing = ", ".join(names[at] for at in filled[:8])
        raise InputError(f"holds no readings, only columns that rise, repeat or stay the same ({listing}); {choose}")
    trends = [np.sign(np.diff(values[:, at])) for at in filled if len(values) >= _LEAST_ROWS]
    if any((each < 0).all() for each in trends) and not any((each > 0).all() for each in trends):
        raise InputError(f"a column only falls, so the rows may run backwards; sort them, or else {choose}")
    if wanted.pair_light and len(kept) == 2 and 2 * len(values) <= wanted.count + 2:
        first, second = np.abs(np.nanmean(values[:, kept], axis=0)) * wanted.pair_light[::-1]
        is_shuffle = any(counts_up(np.sort(values[:, at])) for at in kept)
        if max(first, second) <= _PAIR_WITHIN * min(first, second) and not is_shuffle:
            return kept
    if len(kept) > 1 or could_be_one:
        listing = ", ".join(names[at] for at in (filled if could_be_one else kept)[:8])
        raise InputError(
            f"columns {listing} could each be the readings; {choose}, or give a spectrometer's --channel-axis"
        )
    return kept


def _leading_bookkeeping(values: Array, headings: list[str]) -> int:
    """How many columns come before a spectrometer's channels. A steady one without a heading may be a dead channel."""
    is_data = (not _is_bookkeeping(column, name, True) for column, name in zip(values.T, headings, strict=True))
    return next((at for at, each in enumerate(is_data) if each), 0)


def from_array(values: Array, wanted: Wanted) -> Array:
    """An array of a few long columns is a log too."""
    if not wanted.is_a_list or values.ndim != 2 or not 1 < values.shape[1] < len(values) or np.iscomplexobj(values):
        return values
    names = [str(at + 1) for at in range(values.shape[1])]
    return values[:, _chosen(values.astype(float), [""] * len(names), names, wanted, "save the readings alone")].ravel()


def from_table(table: Table, key: str | None, wanted: Wanted, options: TableOptions) -> Array:
    """The readings, with NaN for those that are missing."""
    rows = np.flatnonzero(table.kinds == Row.NUMBERS)
    is_by_block = wanted.blocks > 1 and key is None and len(table.columns) > 1 and len(rows) <= wanted.blocks + 1
    if key is None and (len(rows) == 1 or is_by_block or wanted.channel_axis in (0, -2)):
        return _along_rows(table, wanted)
    if options.skip_lines is None and _is_headed_by_numbers(table, rows, wanted):
        kinds = table.kinds.copy()
        kinds[: rows[1]] = Row.COMMENT
        table, rows = replace(table, kinds=kinds), rows[1:]
    values = table.values if len(rows) == len(table.values) else table.values[rows]
    headings = [table.heading(at) for at in range(values.shape[1])]
    names = [f"'{heading}'" if heading else str(at + 1) for heading, at in zip(headings, table.columns, strict=True)]
    if key is not None:
        is_one = any(key.strip().casefold() in map(str.casefold, cells) for cells in table.layout.headings())
        columns = [table.column(each) for each in ([key] if is_one else key.split(","))]
    elif wanted.channel_axis is None:
        could_be_one = table.layout.dialect.could_be_one_column
        choose = "choose with --key" + " (--key A,B for the halves of a pair)" * bool(wanted.pair_light)
        choose += ", or give --decimal comma if the commas mark decimals" * could_be_one
        columns = _chosen(values, headings, names, wanted, choose, could_be_one)
    else:
        last = np.flatnonzero(~np.isnan(values).all(axis=0))[-1]
        after = range(_leading_bookkeeping(values, headings), last + 1)
        columns = [at for at in after if not (_BOOKKEEPING_HEADING.search(headings[at]) and len(after) > 1)]
    others = [at for at in range(values.shape[1]) if at not in columns and not np.isnan(values[:, at]).all()]
    if others and key is None:
        message = f"Passed over as bookkeeping: column {', '.join(names[at] for at in others[:8])}."
        logging.getLogger("fewphoton").warning(message)
    expected = wanted.count // (len(columns) if wanted.channel_axis is None else 1)
    counter = next((values[:, at] for at in others if _is_counter(values[:, at])), None)
    if counter is None:
        places = _places_by_line(table, rows, expected, options)
    else:
        places = _places_by_counter(table, rows, counter, expected, options)
    readings = np.full((places[-1] + 1, len(columns)), np.nan)
    readings[places] = values[:, columns]
    return readings.ravel() if wanted.channel_axis is None else readings


def _along_rows(table: Table, wanted: Wanted) -> Array:
    """A table with a row for each block or channel, less a row and a column that only number them."""
    values, _ = table.matrix()
    each = wanted.count // wanted.blocks
    if len(values) > 1 and values.shape[1] > 2 and (counts_up(values[0]) or counts_up(values[0, 1:])):
        values = values[1:]
    is_labelled = len(values) > 2 and (np.diff(values[:, 0]) > 0).all() and not (np.diff(values[:, 1]) > 0).all()
    is_named = bool(_BOOKKEEPING_HEADING.search(table.heading(0)))
    is_even = is_labelled and np.allclose(np.diff(values[:, 0], 2), 0, atol=1e-3)
    if values.shape[1] > 1 and (is_named or is_even or (is_labelled and values.shape[1] == each + 1)):
        values = values[:, 1:]
    return values.astype(float)


def _is_headed_by_numbers(table: Table, rows: Array, wanted: Wanted) -> bool:
    """pandas heads unnamed columns 0, 1, 2..., and spectrometers head theirs with wavelengths."""
    if len(rows) < 3 or table.layout.headings():
        return False
    top, below = table.values[rows[0]], table.values[rows[1 : _LEAST_ROWS + 1]]
    filled = ~np.isnan(below).all(axis=0)
    top, below = top[filled], below[:, filled]
    is_numbered = np.array_equal(top, np.arange(len(top)))
    rises = len(top) > 2 and (np.diff(top[1:]) > 0).all() and not (np.diff(below[:, 1:]) > 0).all(axis=1).any()
    if not is_numbered and not (rises and wanted.channel_axis is not None):
        return False
    counts = [wanted.count, *[wanted.count // 2] * (len(top) > 1 and wanted.pair_light is not None)]
    if len(rows) - 1 in counts or len(rows) in counts:
        return len(rows) - 1 in counts
    is_dim = np.nanmedian(np.abs(below[:, -1])) < 5
    if counts_up(table.values[rows[:3]][:, filled][:, 0]) or (is_numbered and is_dim) or (rises and len(top) < 8):
        return False
    line = table.layout.start + rows[0]
    raise InputError(
        f"{table.line(rows[0])} could be a heading or a reading; give --skip-lines {line} if it is a heading, "
        f"or --skip-lines {line - 1} if not"
    )


def _is_counter(column: Array) -> bool:
    """Whether it counts the rows, though it may skip or repeat a few."""
    steps = np.diff(column)
    return bool(len(steps) > 2 and (steps == np.round(steps)).all() and np.mean(steps == 1) > 0.75)


def _places_by_counter(table: Table, rows: Array, counter: Array, expected: int, options: TableOptions) -> Array:
    steps = np.diff(counter)
    places = (counter - counter[0]).astype(np.int64)
    if (steps == 1).all() or options.gaps == "skip" or (len(rows) >= expected and (steps > 0).all()):
        return np.arange(len(rows))
    if len(back := np.flatnonzero(steps <= 0)):
        if np.ptp(np.diff([-1, *back])) == 0 and (counter[back + 1] == counter[0]).all():  # a raster's x
            return _places_by_line(table, rows, expected, options)
        line = table.line(rows[back[0] + 1])
        raise InputError(f"the count of rows repeats or goes back at {line}; mend it, or give --gaps skip to take all")
    if places[-1] + 1 == expected or (options.gaps == "missing" and places[-1] < expected):
        return places
    raise InputError(f"the count of rows jumps at {table.line(rows[np.argmax(steps > 1) + 1])}; {_GAPS}")


def _places_by_line(table: Table, rows: Array, expected: int, options: TableOptions) -> Array:
    """Lines with no number are missing readings, or nothing. The number of patterns tells which, or else the user."""
    layout = table.layout
    is_place = table.kinds[: rows[-1] + 1] != Row.COMMENT
    places = np.cumsum(is_place)[rows] - 1
    if options.gaps == "skip" or (len(rows) >= expected and options.gaps is None):
        return np.arange(len(rows))
    if places[-1] + 1 == len(rows):
        number, above = layout.above[-1] if layout.above and options.skip_lines is None else (0, "#")
        is_heading = READINGS_HEADING.search(above) or _BOOKKEEPING_HEADING.search(above) or above[0] in "#%"
        if len(rows) + 1 == expected and not is_heading and table.kinds[0] != Row.COMMENT:
            if options.gaps is None:
                raise InputError(f"one reading is lacking, and line {number} could stand for the first; {_GAPS}")
            return places + 1
        return places
    if options.gaps == "missing" or places[-1] + 1 == expected:
        return places
    gaps = np.flatnonzero(is_place & (table.kinds[: len(is_place)] != Row.NUMBERS))
    if np.ptp(np.diff(places)) == 0 and places[0] == 0 and len(rows) > 2 and (table.kinds[gaps] == Row.BLANK).all():
        return np.arange(len(rows))  # the same spacing throughout
    raise InputError(f"{table.line(gaps[0])} holds no reading, and there are fewer than patterns; {_GAPS}")

"""Which pattern each of a log's rows belongs to."""

import numpy as np

from recon.formats.lab.logs.columns import LEAST_ROWS, names_bookkeeping, period_of
from recon.formats.lab.logs.wanted import TableOptions, Wanted
from recon.formats.tables.dialect import is_blank, is_comment, is_rule
from recon.formats.tables.layout import READINGS_HEADING
from recon.formats.tables.table import Row, Table, counts_up
from recon.measurement.basics import Array, InputError

GAPS = "give --gaps missing if readings were lost there, or --gaps skip if none were"
_DIM = 5  # counts, below which a reading of 0 is no surprise
_MULTIPLEXED = 4  # pixels in a pattern, from which on one dark pixel doesn't make it read 0


def is_headed_by_numbers(table: Table, rows: Array, wanted: Wanted) -> bool:
    """pandas heads unnamed columns 0, 1, 2..., spectrometers head theirs with wavelengths, and some files start with a count."""
    if len(rows) < 3 or any(all(cells) for cells in table.layout.headings()[:1]):
        return False
    below = table.values[rows[1 : LEAST_ROWS + 1]]
    filled = ~np.isnan(below).all(axis=0)
    top, below = table.values[rows[0]][filled], below[:, filled]
    if not len(top):
        return False
    is_numbered = np.array_equal(top, np.arange(len(top))) and not counts_up(np.array([top[0], *below[:2, 0]]))
    is_numbered = is_numbered and "." not in table.text(rows[0])
    is_count = top[0] == len(rows) - 1 and np.isnan(top[1:]).all()
    if not (is_numbered or is_count or (wanted.channel_axis is not None and _is_a_scale(top, below))):
        return False
    counts = [wanted.count, *[wanted.count // 2] * (len(top) > 1 and wanted.is_paired)]
    if len(rows) - 1 in counts:
        return True
    if is_numbered and np.nanmedian(np.abs(below[:, -1])) < _DIM and not np.nan_to_num(below % 1).any():
        return False
    is_complete = len(rows) in counts and rows[-1] - rows[0] < len(rows)
    if is_complete and not (is_numbered and wanted.blocks == 1 and wanted.light[0] >= _MULTIPLEXED):
        return False
    line = table.layout.start + rows[0]
    raise InputError(
        f"{table.line(rows[0])} could be a heading or a reading; give --skip-lines {line} if it is a heading, "
        f"or --skip-lines {line - 1} if not"
    )


def _is_a_scale(top: Array, below: Array) -> bool:
    """Whether a row rises as wavelengths do: evenly, or further than any spectrum below it. It may start with a corner."""
    steps = np.diff(top[len(top) > 3 :])
    is_even = len(steps) > 1 and (np.abs(np.diff(steps)) <= 0.1 * steps[1:]).all()
    is_alone = len(steps) > 5 and not (np.diff(below[:, 1:]) > 0).all(axis=1).any()
    return bool((steps > 0).all() and (is_even or is_alone))


def places_of(table: Table, rows: Array, bookkeeping: Array, expected: int, options: TableOptions) -> Array:
    """Each row's place among the `expected` ones. A column of `bookkeeping` that counts them knows best."""
    if options.gaps == "skip":
        return np.arange(len(rows))
    columns = [each for each in bookkeeping.T if len(each) > 3 and not np.isnan(each).any() and not period_of(each)]
    for column in columns:
        if (steps := _counted(column)) is not None:
            return _by_steps(table, rows, steps, column[0], expected, options)
    for column in columns:
        if len(rows) < expected and (steps := _timed(column)) is not None and (steps > 1).any():
            return _by_steps(table, rows, steps, 0, expected, options)
    return _by_line(table, rows, expected, options)


def _counted(column: Array) -> Array | None:
    """From each row to the next, if this numbers the rows or their pairs. A row that has lost its other half steps by 0."""
    steps = np.diff(column)
    if (steps != np.round(steps)).any():
        return None
    if np.mean(steps == 1) > 0.75:
        return steps
    if len(steps) < LEAST_ROWS or (steps < 0).any() or np.mean(steps[1:] + steps[:-1] == 1) < 0.75:
        return None
    return np.where(np.arange(len(steps)) % 2, np.maximum(2 * steps - 1, 0), steps == 0)


def _timed(column: Array) -> Array | None:
    """The same for a clock that ticks evenly, give or take a little."""
    steps = np.diff(column)
    if len(steps) < LEAST_ROWS or (steps <= 0).any():
        return None
    ticks = steps / np.median(steps)
    is_even = np.mean(np.abs(ticks - 1) < 0.1) > 0.9 and (np.abs(ticks - np.round(ticks)) < 0.2).all()
    return np.round(ticks) if is_even and ticks.min() > 0.5 else None


def _by_steps(table: Table, rows: Array, steps: Array, first: float, expected: int, options: TableOptions) -> Array:
    if len(back := np.flatnonzero(steps <= 0)):
        line = table.line(rows[back[0] + 1])
        raise InputError(
            f"the rows' numbering repeats or breaks off at {line}; mend it, or give --gaps skip to take all"
        )
    if len(rows) >= expected:
        return np.arange(len(rows))
    places = np.cumsum([0, *steps]).astype(np.int64)
    before = expected - 1 - places[-1]  # the rows that may be lost before the first
    texts = np.count_nonzero(table.kinds[: rows[0]] == Row.TEXT)
    if texts and first - texts in (0, 1):
        places += texts
    elif first > 1 and before > 0 and first - before in (0, 1):
        if options.gaps is None:
            raise InputError(f"the rows' numbering starts late, at {table.line(rows[0])}; {GAPS}")
        places += before
    if (steps == 1).all() or places[-1] + 1 == expected or (options.gaps == "missing" and places[-1] < expected):
        return places
    raise InputError(f"the rows' numbering or timing jumps at {table.line(rows[np.argmax(steps > 1) + 1])}; {GAPS}")


def _by_line(table: Table, rows: Array, expected: int, options: TableOptions) -> Array:
    """Lines with no number are missing readings, or nothing. The number of patterns tells which, or else the user."""
    if len(rows) >= expected and options.gaps is None:
        return np.arange(len(rows))
    is_place = table.kinds[: rows[-1] + 1] != Row.COMMENT
    places = np.cumsum(is_place)[rows] - 1
    gaps = np.flatnonzero(is_place & (table.kinds[: len(is_place)] != Row.NUMBERS))
    is_spaced = len(gaps) and len(rows) > 2 and not np.ptp(np.diff(places)) and places[0] == 0
    if is_spaced and options.gaps is None and (table.kinds[gaps] == Row.BLANK).all():
        return np.arange(len(rows))  # empty lines between all rows
    if (
        options.skip_lines is None
        and table.kinds[0] != Row.COMMENT
        and (lead := _lost_above(table, expected - 1 - places[-1]))
    ):
        if options.gaps is None:
            raise InputError(
                f"there are too few readings, and line {table.layout.start - lead} could stand for the first; {GAPS}"
            )
        places += lead
    if not len(gaps) or options.gaps == "missing" or places[-1] + 1 == expected:
        return places
    raise InputError(f"{table.line(gaps[0])} holds no reading, and there are fewer than patterns; {GAPS}")


def _lost_above(table: Table, lacking: int) -> int:
    """How many of the lines just above the numbers could be lost readings: empty ones, or words that head nothing."""
    above = [line for _, line in reversed(table.layout.above)]
    is_heading = [bool(READINGS_HEADING.search(line) or names_bookkeeping(line) or is_comment(line)) for line in above]
    free = [*is_heading, True].index(True)
    blank = [*map(is_blank, above), False].index(False)
    if lacking <= 0:
        return 0
    if lacking <= min(free, blank or 1) and not (is_rule(above[0]) and len(above) > 1 and not blank):
        return lacking
    is_under_a_heading = blank == free < len(above) and not is_comment(above[blank])
    return (
        blank
        if table.layout.width == 1 and lacking > blank and (is_under_a_heading or '""' in "".join(above[:blank]))
        else 0
    )

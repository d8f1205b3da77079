"""A table's numbers, line for line, in memory near their own size."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice
from pathlib import Path

import numpy as np

from recon.formats.tables.dialect import is_blank, is_comment, is_rule
from recon.formats.tables.layout import LONG_LINE, Layout, batches, survey
from recon.measurement.basics import Array, InputError, unknown_name


class Row(IntEnum):
    """What a line holds. TEXT may be a footer, a repeated heading, or an instrument's complaint in place of a reading."""

    NUMBERS = 0
    BLANK = 1
    TEXT = 2
    COMMENT = 3


@dataclass(frozen=True, eq=False)
class Table:
    """`values` has a row for each line from the layout's `start` on, and NaN where there is no number.

    Attributes:
        kinds: Each line's `Row`.
        columns: The place in the file of each column of `values`, from 0.
    """

    path: Path
    layout: Layout
    values: Array
    kinds: Array
    columns: Array

    def text(self, row: int) -> str:
        lines = (line for batch in batches(self.path) for line in batch)
        return next(islice(lines, self.layout.start + int(row) - 1, None)).strip()

    def line(self, row: int) -> str:
        """A row's number in the file, and how it starts, for a message."""
        return f"line {self.layout.start + row} ({repr(text[:40]) if (text := self.text(row)) else 'empty'})"

    def heading(self, column: int) -> str:
        """All that stands above a column of `values`, as far as the nearest two rows."""
        place = self.columns[column]
        rows = reversed(self.layout.headings()[:2])
        return " / ".join(cells[place] for cells in rows if place < len(cells) and cells[place])

    def column(self, key: str) -> int:
        """Of `values`, from a heading or from a number in the file that counts from 1."""
        rows = [[cell.casefold() for cell in cells] for cells in self.layout.headings()]
        name = key.strip().casefold()
        places = next(([at for at, cell in enumerate(cells) if cell == name] for cells in rows if name in cells), None)
        if places is None and not (name.isdecimal() and 1 <= int(name) <= self.columns[-1] + 1):
            names = [cell for cells in rows[:3] for cell in cells[:20] if cell]
            raise InputError(unknown_name("column", key, names or (str(at + 1) for at in self.columns[:20])))
        if places and len(places) > 1:
            raise InputError(f"columns {places[0] + 1} and {places[1] + 1} are both '{key}'; give one's number")
        found = np.flatnonzero(self.columns == (places[0] if places else int(name) - 1))
        if not len(found) or np.isnan(self.values[:, found[0]]).all():
            raise InputError(f"column '{key}' holds no numbers")
        return int(found[0])

    def matrix(self) -> tuple[Array, Array]:
        """The rows of numbers, and which rows those are. Text among them is an error, and so is no part of a footer."""
        rows = np.flatnonzero(self.kinds == Row.NUMBERS)
        if len(texts := np.flatnonzero(self.kinds[: rows[-1]] == Row.TEXT)):
            raise InputError(f"{self.line(texts[0])} is no row of {len(self.columns)} numbers; mend it")
        values = self.values if len(rows) == len(self.values) else self.values[rows]
        filled = np.flatnonzero(~np.isnan(values).all(axis=0))
        return values[:, : filled[-1] + 1], rows


def read(path: Path, decimal: str | None = None, skip_lines: int | None = None, advice: str = "") -> Table:
    """The arguments are those of `survey`."""
    layout = survey(path, decimal, skip_lines, advice)
    parts, kinds = [], []
    number = 1
    for batch in batches(path):
        if lines := batch[max(0, layout.start - number) :]:
            values, its_kinds = _parsed(lines, layout, max(number, layout.start))
            with np.errstate(over="ignore"):
                single = values.astype(np.float32)
            parts.append(single if np.array_equal(single, values, equal_nan=True) else values)
            kinds.append(its_kinds)
        number += len(batch)
    width = max(part.shape[1] for part in parts)
    values = np.concatenate([_padded(part, width) for part in parts])
    if np.isnan(values).all():
        raise InputError(f"holds no numbers from line {layout.start} on")
    columns = np.delete(np.arange(width + len(layout.words)), list(layout.words))
    return Table(path, layout, values, np.concatenate(kinds), columns)


def _padded(values: Array, width: int) -> Array:
    lacking = width - values.shape[1]
    return np.pad(values, [(0, 0), (0, lacking)], constant_values=np.nan) if lacking else values


def _parsed(lines: list[str], layout: Layout, first_number: int) -> tuple[Array, Array]:
    """Plain lines go through NumPy all at once. Any others are read cell by cell."""
    kinds = np.fromiter(map("\n".__eq__, lines), np.uint8, len(lines)) * np.uint8(Row.BLANK)
    filled = np.flatnonzero(kinds == Row.NUMBERS)
    try:
        rows = _plain(lines if len(filled) == len(lines) else [lines[at] for at in filled], layout)
    except ValueError:
        found = [_row(lines[at], layout, first_number + int(at)) for at in filled]
        kinds[filled] = [kind for kind, _ in found]
        rows = np.full((len(found), max([layout.width - len(layout.words), *(len(row) for _, row in found)])), np.nan)
        for target, (_, row) in zip(rows, found, strict=True):
            target[: len(row)] = row
    values = np.full((len(lines), rows.shape[1]), np.nan)
    values[filled] = rows
    return values, kinds


def _plain(lines: list[str], layout: Layout) -> Array:
    text = "".join(lines)
    separator, decimal = layout.dialect.separator, layout.dialect.decimal
    if not lines or max(map(len, lines)) >= LONG_LINE or re.search(r"^\s*[#%/]|^\s*$(?!\Z)", text, re.MULTILINE):
        raise ValueError
    if layout.is_stamped and re.search(r'^[^\d"]', text, re.MULTILINE):
        raise ValueError
    if decimal == ",":
        lines = text.replace(".", "?").replace(",", ".").splitlines()
    cells = len(text.split()) if separator == " " else text.count(separator) + len(lines)
    if cells != len(lines) * layout.width:
        raise ValueError
    is_open = separator != " " and text.count(f"{separator}\n") == len(lines)  # each line ends in a separator
    used = [at for at in range(layout.width - is_open) if at not in layout.words]
    delimiter = None if separator == " " else separator
    values = np.loadtxt(lines, delimiter=delimiter, comments=None, quotechar='"', usecols=used, ndmin=2)
    if len(values) != len(lines):
        raise ValueError
    return _padded(values, layout.width - len(layout.words))


def _pieces(line: str, separator: str) -> Iterator[str]:
    """A long line in parts, since all of its cells at once would take ten times its memory."""
    start = 0
    while '"' not in line and (end := line.find(separator, start + LONG_LINE)) > 0:
        yield line[start:end]
        start = end + 1
    yield line[start:]


def _row(line: str, layout: Layout, number: int) -> tuple[Row, Array]:
    nothing = np.empty(0)
    if is_blank(line):
        return Row.BLANK, nothing
    if is_comment(line):  # one may be a reading that was struck out, or an error in a language that we don't know
        return Row.TEXT if re.fullmatch(
            r"[#%/\s]+[-+\d.,;\s]+|#[^\W\da-z]+([,;\t].*)?", line.strip()
        ) else Row.COMMENT, nothing
    if is_rule(line):
        return Row.TEXT, nothing
    dialect = layout.dialect
    parts = []
    for index, piece in enumerate(_pieces(line, dialect.separator)):
        cells = dialect.cells(piece)
        if index == 0:
            is_short = len(cells) < layout.width and dialect.separator == " "  # there is no telling which cell is lost
            if is_short or (layout.is_stamped and not re.search(r"\d", cells[0])):
                return Row.TEXT, nothing
            cells = [cell for at, cell in enumerate(cells) if at not in layout.words]
        values = list(map(dialect.number, cells))
        if index == 0 and values[:1] == [None] and not layout.is_stamped:
            return Row.TEXT, nothing
        parts.append(np.array(values, float))
    row = np.concatenate(parts)
    width = layout.width - len(layout.words)
    if len(line) >= LONG_LINE:
        return Row.NUMBERS, row
    if not np.isnan(row[width:]).all():
        count = len(layout.words) + np.flatnonzero(~np.isnan(row))[-1] + 1
        raise InputError(f"line {number} has {count} values, where the others have {layout.width}; mend it")
    return Row.NUMBERS, row[:width]


def counts_up(values: Array) -> bool:
    """Whether these are 0, 1, 2... or 1, 2, 3..."""
    return bool(len(values) > 1 and values[0] in (0, 1) and (np.diff(values) == 1).all())


def read_matrix(path: Path, key: str | None = None) -> Array:
    """A table's numbers, [row, column], none of which may be missing; or the column that `key` names."""
    table = read(path)
    values, rows = table.matrix()
    values = values[:, np.isnan(values).all(axis=0).argmin() :]
    if key is not None:
        values = table.values[rows][:, [table.column(key)]]
    elif min(values.shape) > 3:  # the numbers that pandas and R give rows and columns, unless the picture is a ramp
        if counts_up(values[0]) and (np.diff(values[1]) <= 0).any():
            values, rows = values[1:], rows[1:]
        if counts_up(values[:, 0]) and (np.diff(values[:, 1]) <= 0).any():
            values = values[:, 1:]
    if len(holes := np.flatnonzero(np.isnan(values).any(axis=1))):
        raise InputError(f"{table.line(rows[holes[0]])} has an empty cell, or text, where a number should be; mend it")
    return values

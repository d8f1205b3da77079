"""Where a table's numbers are, judged from its first lines."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from recon.formats.tables import dialect as text
from recon.formats.tables.dialect import Dialect, Lines, is_blank, is_comment, is_missing, is_number, is_rule
from recon.measurement.basics import InputError, check_size

MAX_TABLE_BYTES = 2**30
LONG_LINE = 2**16
READINGS_HEADING = re.compile(r"count|cts|cps|photon|reading|signal|intens|value|volt|bucket|adc", re.IGNORECASE)
_BATCH_BYTES = 2**18
_SAMPLE_LINES = 2000
_MOST_SETTINGS = 8  # lines of numbers that may stand above a heading
_SI_UNIT = re.compile(r"[fpnuµμmkMG]?(V|A|W|Hz|cps)")


def batches(path: Path) -> Iterator[list[str]]:
    """A file's lines, a few at a time."""
    check_size("the table", [path.stat().st_size], MAX_TABLE_BYTES, "bytes")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        while batch := file.readlines(_BATCH_BYTES):
            if "\0" in batch[0]:
                raise InputError("is not UTF-8 text; save it as CSV UTF-8")
            yield [line if line.isascii() else _plain(line) for line in batch]


def _plain(line: str) -> str:
    """With ASCII's digits and signs, and an apostrophe for any other mark between thousands."""
    return normalize("NFKC", re.sub(r"(?<=\d)[\xa0\u2009\u202f\u2019\ufffd](?=\d{3})", "'", line)).replace("−", "-")


@dataclass(frozen=True)
class Layout:
    """How to read a table. Columns count from 0, and lines from 1.

    Attributes:
        start: The first line of the numbers.
        above: The lines before that.
        width: Of the first lines' cells. Those of a long line are counted only as far as `LONG_LINE`.
        words: The columns that hold text, such as clock times.
        is_stamped: Whether each row starts with text that has digits, so that a row which doesn't is none of the data.
    """

    dialect: Dialect
    start: int
    above: Lines
    width: int
    words: frozenset[int]
    is_stamped: bool

    def headings(self) -> list[list[str]]:
        """The rows above the numbers that could name their columns, the nearest first."""
        rows = []
        for line in (line for _, line in reversed(self.above) if not is_rule(line)):
            forms = [line.lstrip().lstrip("#%/"), line] if is_comment(line) else [line]
            parted = (text.split(form, mark) for form in forms for mark in (self.dialect.separator, " "))
            fitting = (cells for cells in parted if len(cells) >= self.width and not any(cells[self.width :]))
            rows += [cells[: self.width] for cells in islice(fitting, 1) if any(cells)]
        return rows


def survey(path: Path, decimal: str | None = None, skip_lines: int | None = None, advice: str = "") -> Layout:
    """Find what isn't given. `advice` says how the user can give the `decimal` mark."""
    lines = (line for batch in batches(path) for line in batch)
    head: list[tuple[int, str]] = []
    size = 0
    for number, line in enumerate(lines, 1):
        head.append((number, line if len(line) < LONG_LINE else re.sub(r"[\s,;|]+[^\s,;|]*$", "", line[:LONG_LINE])))
        size += len(head[-1][1]) * (number > (skip_lines or 0))
        if number >= _SAMPLE_LINES + (skip_lines or 0) or size > _BATCH_BYTES:
            break
    candidates = head[skip_lines or 0 :]
    if not (body := text.typical(candidates)):
        raise InputError("holds no numbers")
    dialect = text.find_separator(body, decimal)
    rows = [dialect.cells(line) for _, line in body]
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    words = _words([cells for cells in rows if len(cells) == width])
    words |= _margin(rows, [dialect.cells(line) for _, line in candidates[:100]], width)
    if len(words) == width:
        raise InputError(f"holds no column of numbers; line {body[-1][0]} is '{body[-1][1].strip()[:60]}'")
    is_stamped = 0 in words and all(re.search(r"\d", cells[0]) for cells in rows)
    layout = Layout(dialect, (skip_lines or 0) + 1, (), width, words, is_stamped)
    start = _start(layout, head, body[0][0]) if skip_lines is None else layout.start
    layout = replace(layout, start=start, above=head[: start - 1])
    if decimal is None:
        sample = [*head[start - 1 :], *(() if dialect.separator == "," else _first_marked(path, len(head)))]
        parted = [(number, dialect.cells(line)) for number, line in sample if not is_comment(line)]
        decimal = text.find_decimal(parted, dialect.separator, advice or "save it with no marks between thousands")
    if scale := next((each for each in layout.above if re.fullmatch(r"\s*1\.0e[-+]\d+ \*\s*", each[1])), None):
        raise InputError(f"line {scale[0]} scales the values, as MATLAB's display does; save them with writematrix")
    is_headed = dialect.separator == "," and any(
        "," in line and READINGS_HEADING.search(line) for _, line in layout.above
    )
    could_be_one = dialect.could_be_one_column and not is_headed
    return replace(layout, dialect=Dialect(dialect.separator, decimal, could_be_one))


def _words(rows: list[list[str]]) -> frozenset[int]:
    columns = [set(column) for column in zip(*rows, strict=True)]
    words: set[int] = set()
    for at, column in enumerate(columns):
        filled = [cell for cell in column if not is_missing(cell)]
        # In a table of one row, text among the numbers stands in a reading's place.
        if filled and not any(map(is_number, filled)) and (len(rows) > 1 or len(words) == at):
            words.add(at)
            if len(filled) > 1 and all(map(_SI_UNIT.fullmatch, filled)) and len({each[-1] for each in filled}) == 1:
                raise InputError(f"column {at + 1} mixes the units {' and '.join(sorted(filled))}; save them in one")
    return frozenset(words)


def _margin(body: list[list[str]], first_rows: list[list[str]], width: int) -> set[int]:
    """Columns that are empty in the body, where oscilloscopes write their settings beside the first readings."""
    empty = {at for at in range(width) if not any(cells[at] for cells in body if len(cells) == width)}
    for cells in (cells for cells in first_rows if len(cells) == width):
        is_data = all(is_number(cell) for at, cell in enumerate(cells) if at not in empty)
        if is_data and len(empty) > 1 and not all(_is_value(cells[at]) for at in empty):
            return empty
    return set()


def _start(layout: Layout, head: Lines, first_typical: int) -> int:
    """The first line that has a number, or lacks one, where the body has its first; unless a heading soon follows."""
    first = next(at for at in range(layout.width) if at not in layout.words)
    starts: list[int] = []
    for number, line in head:
        if is_blank(line) or is_comment(line) or is_rule(line):
            continue
        cells = layout.dialect.cells(line)
        values = [cell for at, cell in enumerate(cells) if at not in layout.words]
        has_number = any(map(is_number, values))
        if not has_number and len(cells) == layout.width and any(map(READINGS_HEADING.search, cells)):
            starts = [] if not all(map(is_missing, values)) else starts
        if len(cells) <= first or (layout.is_stamped and not re.search(r"\d", cells[0])):
            continue
        is_corner = (
            not cells[first] and number < first_typical and _is_indexed(layout, head[first_typical - 1 :], first)
        )
        fits = not any(cells[layout.width :]) or number >= first_typical or all(map(is_number, filter(None, cells)))
        is_lacking = is_missing(cells[first]) and not is_corner and (has_number or all(map(is_missing, values)))
        # Text beside a number is a title, as in "20 °C", unless that number starts an index.
        is_title = number < first_typical and cells[first] not in ("0", "1") and not all(map(_is_value, values))
        if fits and not is_title and (is_number(cells[first]) or is_lacking):
            starts.append(number)
        if len(starts) > _MOST_SETTINGS:
            break
    return starts[0] if starts else first_typical


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_missing(cell)


def _is_indexed(layout: Layout, lines: Lines, column: int) -> bool:
    """Whether a column counts the rows, as it does under the empty corner that pandas and R leave."""
    cells = [layout.dialect.cells(line)[column : column + 1] for _, line in lines if not is_blank(line)][:2]
    return cells in ([["0"], ["1"]], [["1"], ["2"]])


def _first_marked(path: Path, after: int) -> Lines:
    """Some later lines with a point or a comma in a number. The first lines may all be too small to have any."""
    marked = re.compile(r"(?<![\d.,:/])\d+[.,]\d+(?![\d.,:/])")
    number = 1
    for batch in batches(path):
        joined = "".join(batch)
        if number + len(batch) > after + 1 and ("." in joined or "," in joined) and marked.search(joined):
            found = ((at, line[:LONG_LINE]) for at, line in enumerate(batch, number) if at > after)
            return list(islice((each for each in found if marked.search(each[1])), _SAMPLE_LINES // 10))
        number += len(batch)
    return []

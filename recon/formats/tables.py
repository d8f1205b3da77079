"""Tables of numbers in text, as instruments, people and spreadsheets save them."""

import csv
import re
from pathlib import Path

import numpy as np

from recon.measurement.basics import Array, InputError, check_size, unknown_name

MAX_TABLE_BYTES = 2**30
_NUMBER = re.compile(r"[-+]?(([\d.,'  ]*\d[.,]?)([eE][-+]?\d+)?|nan|inf)", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """Each line's number and cells, without comments and empty rows."""
    check_size("the table", [path.stat().st_size], MAX_TABLE_BYTES, "bytes")
    text = path.read_text("utf-8-sig", errors="replace").replace("−", "-")
    if "\0" in text:
        raise InputError("is not UTF-8 text; save it as CSV UTF-8")
    filled = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;|"\xa0\x1a')]
    lines = [(number, line) for number, line in filled if line.lstrip()[0] not in "#%"]
    if not lines:
        raise InputError("holds no numbers")
    separator = _separator([line for _, line in lines[len(lines) // 2 :][:5]])
    return [(number, _cells(line, separator)) for number, line in lines]


def read_table(path: Path, column: str | None = None) -> Array:
    """The numbers of a table, [row, column], or one column, chosen by heading or by number from 1.

    Titles, headings, comments and empty rows are passed over, and so are columns that hold no number, such as clock times.
    """
    rows = read_rows(path)
    width = len(rows[-1 if len(rows) < 3 else len(rows) // 2][1])
    start = next((at for at, (_, cells) in enumerate(rows) if _is_data(cells, width, column)), None)
    if start is None:
        raise InputError(
            f"holds no row of numbers alone (line {rows[-1][0]} is '{' '.join(rows[-1][1])[:60]}'); choose a column with --key"
        )
    headings = rows[start - 1][1] if start else []
    rows = rows[start:]
    for number, cells in rows:
        if len(cells) != len(rows[0][1]):
            raise InputError(f"line {number} has {len(cells)} values, but line {rows[0][0]} has {len(rows[0][1])}")
    if column is not None:
        index = _column_index(column, headings, len(rows[0][1]))
        rows = [(number, [cells[index]]) for number, cells in rows]
    used = [at for at in range(len(rows[0][1])) if column or any(_NUMBER.fullmatch(cells[at]) for _, cells in rows)]
    if len(used) < len(rows[0][1]):
        rows = [(number, [cells[index] for index in used]) for number, cells in rows]
    return numbers(rows, ", or choose a column with --key")


def _separator(sample: list[str]) -> str | None:
    """None means runs of spaces."""
    bare = re.sub(r'"[^"]*"', "0", "\n".join(line.strip() for line in sample))
    if re.search(r"\d,\d+ +[-+]?\d+,\d", bare):
        return None
    return next((mark for mark in "\t;|," if mark in bare), None)


def _cells(line: str, separator: str | None) -> list[str]:
    if '"' in line:
        (cells,) = csv.reader([line if separator else line.strip()], delimiter=separator or " ", skipinitialspace=True)
    else:
        cells = line.split(separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_data(cells: list[str], width: int, column: str | None) -> bool:
    """Whether a row above the table's body belongs to it. One that is half numbers does, so a bad cell can't hide it."""
    numeric = [bool(_NUMBER.fullmatch(cell)) for cell in cells if cell]
    if len(cells) == width and any(numeric):
        return column is not None or 2 * sum(numeric) >= len(numeric)
    return bool(numeric) and all(numeric)


def _column_index(column: str, headings: list[str], width: int) -> int:
    names = [heading.lower() for heading in headings] if len(headings) == width else []
    if column.lower() in names:
        return names.index(column.lower())
    if column.isdecimal() and 1 <= int(column) <= width:
        return int(column) - 1
    raise InputError(unknown_name("column", column, names or map(str, range(1, width + 1))))


def numbers(rows: list[tuple[int, list[str]]], advice: str = "") -> Array:
    """Cells as numbers, with either decimal mark."""
    try:
        return np.array([cells for _, cells in rows], float)
    except ValueError:
        pass
    marked = [(number, cell) for number, cells in rows for cell in cells if "," in cell]
    telling = [cell for _, cell in marked if not _GROUPED.fullmatch(cell) or cell.count(",") > 1]
    if marked and not telling:
        number, cell = marked[0]
        raise InputError(f"in '{cell}' on line {number}, the comma could mark decimals or thousands; save without it")
    decimal_comma = any(cell.count(",") == 1 and cell.rfind(",") > cell.rfind(".") for cell in telling)
    cleaning = str.maketrans({"'": "", "\xa0": "", " ": ""} | ({".": "", ",": "."} if decimal_comma else {",": ""}))

    def number_in(line: int, cell: str) -> float:
        try:
            if decimal_comma and re.search(r"\.(?!\d{3}(\D|$))", cell):
                raise ValueError(cell)
            return float(cell.translate(cleaning))
        except ValueError:
            raise InputError(
                f"line {line} has {f'{cell[:40]!r}' if cell else 'an empty cell'} where a number should be; mend it{advice}"
            ) from None

    return np.array([[number_in(line, cell) for cell in cells] for line, cells in rows])

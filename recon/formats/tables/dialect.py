"""How a table is written: what parts its cells, and what marks decimals."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from recon.measurement.basics import InputError

Lines = Sequence[tuple[int, str]]  # each with its number in the file
ONE_COLUMN = "\x1f"  # a separator that no line holds

_GROUP_MARKS = ".,' "
_PLAIN = re.compile(r"[-+]?(\d+(\.\d*|,\d+)?|[.,]\d+)([eEdD][-+]?\d+)?")
_GROUPED = re.compile(rf"[-+]?[1-9]\d{{0,2}}([{_GROUP_MARKS}])\d{{3}}(\1\d{{3}})*(?!\1)(?P<fraction>[.,]\d+)?")
_BRACKETS = re.compile(r"^(\w+\s*=\s*)?[\[({]+\s*|[\])};\s]+$")  # around an array that a program has printed
_UNIT = re.compile(r"[\[(].*[\])]")
_MISSING = re.compile(
    r"|[-–—?*]+|#{2,}|#(na|nv|\w/\w|\S{2,12}[!?])|err(or)?(:\d+)?|[-+]?(nan|inf(inity)?|∞|1\.#\w+)"
    r"|<?n/?a>?|null|none|missing|invalid|time ?out|o\.?l|ovl?d|ovfl?|over ?(load|flow|range)?",
    re.IGNORECASE,
)


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return bool(_PLAIN.fullmatch(cell) or _GROUPED.fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Empty, or what instruments and spreadsheets write where they have no value."""
    return bool(_MISSING.fullmatch(cell))


def is_blank(line: str) -> bool:
    return not line.strip(' \t\r\n,;|"\xa0\x1a')


def is_rule(line: str) -> bool:
    """Dashes alone may underline a heading, or say that it has no unit, as well as stand for a value."""
    return bool(re.fullmatch(r"[-–—=_+\s,;|]+", line))


def is_comment(line: str) -> bool:
    text = line.lstrip()
    return text.startswith(("#", "%", "//")) and not is_missing(re.split(r"[\s,;|]", text, maxsplit=1)[0])


def split(line: str, separator: str) -> list[str]:
    """A space as the separator stands for any run of white space."""
    text = line.strip().replace("\t", " ") if separator == " " else line
    try:
        cells = [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]
    except csv.Error:  # a cell beyond its limit, which is no number
        return [text]
    for at in (0, -1) if cells else ():
        if (bare := _BRACKETS.sub("", cells[at])) != cells[at] and is_number(bare) and not _UNIT.fullmatch(cells[at]):
            cells[at] = bare
    return cells


@dataclass(frozen=True)
class Dialect:
    """`could_be_one_column` says that the separator might instead lie within the numbers, as in 12,5 or 12 500."""

    separator: str
    decimal: str = "."
    could_be_one_column: bool = False

    def cells(self, line: str) -> list[str]:
        return split(line, self.separator)

    def number(self, cell: str) -> float | None:
        """NaN for a missing value, and None for other text."""
        grouped = _GROUPED.fullmatch(cell)
        if grouped and grouped[1] != self.decimal:
            cell = cell.replace(grouped[1], "")
        if _PLAIN.fullmatch(cell) and ("." if self.decimal == "," else ",") not in cell:
            return float(cell.replace(",", ".").lower().replace("d", "e"))
        return math.nan if is_missing(cell) else None


def typical(lines: Lines) -> Lines:
    """Those of the commonest form among the lines that hold digits: the table's body, without titles or flaws."""

    def form(line: str) -> str:
        numbers = re.sub(r"[-+]?[.\d]([\d.,]|[eE][-+]?\d)*", "0", line[:200])
        return re.sub(r"[^\W\d][\w ]*", "a", re.sub(r"\s+", " ", numbers).strip())[:20]

    lines = [each for each in lines if re.search(r"\d", each[1]) and not is_comment(each[1])]
    forms = [form(line) for _, line in lines]
    commonest = Counter(reversed(forms)).most_common(1)
    return [each for each, its in zip(lines, forms, strict=True) if its == commonest[0][0]]


def find_separator(body: Lines, decimal: str | None) -> Dialect:
    """The separator that leaves the most text as numbers."""
    texts = [line.strip() for _, line in body]
    bare = re.sub(r'"[^"]*"', "0", "\n".join(texts))
    marks = [
        mark for mark in "\t;| ," if mark in bare + "\t" * any("\t" in line for _, line in body) and mark != decimal
    ]
    cells = {mark: [cell for text in texts[-20:] for cell in split(text, mark)] for mark in marks}
    scores = {mark: sum(map(len, filter(is_number, each))) for mark, each in cells.items()}
    if " " in scores and not all(map(is_number, cells[" "])) and any(scores[mark] for mark in marks if mark != " "):
        del scores[" "]  # as in a date and its time
    separator = max(scores, key=scores.__getitem__, default=ONE_COLUMN)
    if separator not in (",", " ") or not all(map(is_number, texts)):
        return Dialect(separator)
    parts = [text.split(separator) for text in texts]
    firsts = [float(re.sub(r"[^-\d]", "", each[0]) or 0) for each in parts]
    if len(parts) > 2 and len(parts[0]) > 1 and all(above < below for above, below in pairwise(firsts)):
        return Dialect(separator)  # an index
    has_zeros = [
        any(re.match(r"0\d", part) for each in parts for part in each[at]) for at in (slice(1), slice(1, None))
    ]
    # Spreadsheets drop the zeros that end a fraction, and small numbers have no thousands.
    is_trimmed = all(len(each) == 1 or not each[-1].endswith("0") for each in parts)
    is_grouped = all(len(each) == 1 or _GROUPED.fullmatch(text) for each, text in zip(parts, texts, strict=True))
    if has_zeros == [False, True] or (len({len(each) for each in parts[:-1]}) > 1 and (is_trimmed or is_grouped)):
        return Dialect(ONE_COLUMN)
    return Dialect(separator, could_be_one_column=True)


def find_decimal(rows: Sequence[tuple[int, list[str]]], separator: str, advice: str) -> str:
    """The decimal mark that the cells show. Numbers such as 1,234 show nothing by themselves."""
    votes: Counter[str] = Counter()
    doubtful: dict[str, tuple[int, int, str]] = {}
    whole = set()
    for line, cells in rows:
        for column, cell in enumerate(cells):
            if cell.isdecimal():
                whole.add(column)
            elif is_number(cell) and (marks := re.findall("[.,]", cell)):
                grouped = _GROUPED.fullmatch(cell)
                if not grouped or grouped["fraction"]:
                    votes[marks[-1]] += 1
                elif len(marks) > 1:
                    votes["." if marks[0] == "," else ","] += 1
                else:
                    doubtful.setdefault(f"{marks[0]}{column}", (line, column, cell))
    if votes:
        return votes.most_common(1)[0][0]
    for line, column, cell in doubtful.values():
        # Three decimals after a point are usual, but not beside bare whole numbers, nor between semicolons.
        if "," in cell or (separator != "," and (column in whole or separator == ";")):
            mark = "comma" if "," in cell else "point"
            raise InputError(f"in '{cell}' on line {line}, the {mark} could mark decimals or thousands; {advice}")
    return "."

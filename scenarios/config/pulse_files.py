"""Slice profiles and pulses that a table of settings gives as files."""

import re
from pathlib import Path
from typing import Any

from recon.formats.stacks import read_plain
from recon.formats.suffixes import is_format
from recon.formats.tables.layout import survey
from recon.measurement.basics import Array
from recon.measurement.echoes.pulses import PULSE_FILES

_SWAPPED = re.compile(r"(refoc|180).*(exc|90)", re.IGNORECASE)


def names_a_file(key: str, value: Any) -> bool:
    """A file's name has a suffix, which a shape's, such as sinc, lacks."""
    return key in PULSE_FILES and isinstance(value, str | Path) and bool(Path(value).suffix)


def read_pulse_files(table: dict[str, Any]) -> list[Path]:
    """Put numbers in the place of the files that hold them, and return those."""
    files = {key: Path(value) for key, value in table.items() if names_a_file(key, value)}
    table |= {key: _read(path) for key, path in files.items()}
    return list(files.values())


def _read(path: Path) -> Array:
    """Excitation comes before refocusing, unless the headings say otherwise."""
    values = read_plain(path)
    headings = survey(path).headings() if is_format(path, "table") and values.shape[1] in (2, 3) else []
    if headings and _SWAPPED.search(" ".join(headings[0][-2:])):
        values[:, -2:] = values[:, :-3:-1].copy()
    return values

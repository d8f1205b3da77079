"""Slice profiles and pulses that a table of settings gives as files."""

from pathlib import Path
from typing import Any

from recon.formats.stacks import read_plain
from recon.measurement.echoes.pulses import PULSE_FILES


def names_a_file(key: str, value: Any) -> bool:
    """A file's name has a suffix, which a shape's, such as sinc, lacks."""
    return key in PULSE_FILES and isinstance(value, str | Path) and bool(Path(value).suffix)


def read_pulse_files(table: dict[str, Any]) -> list[Path]:
    """Put numbers in the place of the files that hold them, and return those."""
    files = {key: Path(value) for key, value in table.items() if names_a_file(key, value)}
    table |= {key: read_plain(path) for key, path in files.items()}
    return list(files.values())

"""A Bruker ParaVision scan: its folder, and its files of parameters.

Only brukerapi's parser is used. Its data sets evaluate text that names parameters, and misplace the lines of RARE scans.
"""

from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.libraries import optional, parsing
from recon.measurement.basics import Array, InputError, check_size

RAW_NAMES = ("fid", "rawdata.job0")
_HEADERS = ("acqp", "method")
_MOST_BYTES = 2**26


class Parameters:
    """Those of one or more files, by name."""

    def __init__(self, *files: Path) -> None:
        self._names = " and ".join(file.name for file in files)
        self._all: dict[str, Any] = {}
        for file in files:
            if not file.is_file():
                raise InputError(f"lacks its file '{file.name}'; copy the scan's whole folder")
            with parsing(file):
                check_size("the file", [file.stat().st_size], _MOST_BYTES, "bytes")
                self._all |= optional("brukerapi.jcampdx", "mri").JCAMPDX(file).get_parameters()

    def __contains__(self, name: str) -> bool:
        return name in self._all

    def _parameter(self, name: str) -> Any:
        if name not in self._all:
            raise InputError(f"{name} is missing from {self._names}, which may be cut short")
        return self._all[name]

    def values(self, name: str, default: Any = None) -> Array:
        """In a row."""
        return np.ravel(default if default is not None and name not in self else self._parameter(name).value)

    def one(self, name: str, default: Any = None) -> Any:
        """The first value."""
        return self.values(name, default)[0].item()

    def records(self, name: str) -> list[list[Any]]:
        """Of a list of structures, which may be absent."""
        return list(self._parameter(name).nested) if name in self else []


def raw_file(path: Path) -> Path | None:
    """The raw data that a path stands for: a scan's folder, one of its headers, or that file itself."""
    folder = path.parent if path.name in (*RAW_NAMES, *_HEADERS) else path
    found = [folder / name for name in RAW_NAMES if (folder / name).is_file()] if folder.is_dir() else []
    return path if path in found else next(iter(found), None)


def image_folder(path: Path) -> Path | None:
    """That of the console's images: the path itself, its file's, or the first of a scan's."""
    folder = path.parent if path.name in ("2dseq", "visu_pars", *_HEADERS) else path
    return next((each for each in (folder, folder / "1", folder / "pdata/1") if (each / "2dseq").is_file()), None)


def refuse_other_folders(path: Path) -> None:
    """Explain a scan that has no data, or a whole study."""
    if not path.is_dir():
        return
    if any((path / name).is_file() for name in _HEADERS):
        raise InputError(
            f"{path} is a ParaVision scan without data; it needs {' or '.join(RAW_NAMES)}, or pdata/1/2dseq"
        )
    if scans := sorted((each.parent.name for each in path.glob("*/acqp")), key=lambda name: (len(name), name)):
        raise InputError(f"{path} holds the ParaVision scans {', '.join(scans[:30])}; name one of those folders")


def files_of(path: Path) -> list[Path]:
    """All of the scan's own that are there."""
    raw, images = raw_file(path), image_folder(path)
    files = [raw, *map(raw.with_name, _HEADERS)] if raw else []
    return files + ([images / "2dseq", images / "visu_pars"] if images else [])

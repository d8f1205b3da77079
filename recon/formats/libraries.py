"""Calling other people's libraries, with one message when one is missing or can't parse a file."""

import importlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recon.measurement.basics import InputError


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Name the file in any error. Parsers raise every class there is on damaged input."""
    path.stat()
    try:
        yield
    except PermissionError, IsADirectoryError, MemoryError:
        raise
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from error
    except Exception as error:
        raise InputError(f"{path} can't be read as a {path.suffix.lower() or 'data'} file ({error})") from error


def optional(module: str, extra: str) -> Any:
    """Import a module, or say how to install it."""
    try:
        with warnings.catch_warnings(record=True):  # ismrmrd turns all warnings on, for the whole program
            return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f'this needs {module}; in fewphoton\'s folder, run: pip install ".[{extra}]"') from error


def partner(path: Path, suffix: str) -> Path:
    """The file of the same name with this suffix, in whichever case it is there; or else in lower case."""
    return next(filter(Path.is_file, map(path.with_suffix, (suffix, suffix.upper()))), path.with_suffix(suffix))


def check_present(*files: Path) -> None:
    """Refuse a format's file whose partner is missing."""
    if missing := [file.name for file in files if not file.is_file()]:
        raise InputError(f"needs {missing[0]} beside it")


def check_length(file: Path, wanted: int, contents: str) -> None:
    """Refuse a file of values whose size isn't what its headers describe."""
    if (found := file.stat().st_size) != wanted:
        cause = "it is cut short, the scan was stopped, or" if found < wanted else "it has more than images, or"
        raise InputError(
            f"{file.name} has {found:,} bytes, but its headers describe {wanted:,}: {contents}. So {cause} they are another scan's"
        )

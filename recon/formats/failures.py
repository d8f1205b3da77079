"""One message for any file that a library can't parse."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recon.measurement.basics import InputError


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Name the file in any error. Parsers raise every class there is on damaged input."""
    path.stat()
    try:
        yield
    except (PermissionError, IsADirectoryError, MemoryError):
        raise
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from error
    except Exception as error:
        raise InputError(f"{path} can't be read as a {path.suffix.lower() or 'data'} file ({error})") from error

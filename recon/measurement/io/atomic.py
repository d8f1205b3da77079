"""Outputs appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recon.measurement.basics import InputError, PathLike


def refuse_inputs(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse an output that is one of the inputs, under any name."""
    for source in inputs:
        if os.path.exists(output) and os.path.exists(source) and os.path.samefile(output, source):
            raise InputError(f"{output} is also an input; write the output somewhere else")


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def _scratch(output: Path, parent: Path) -> Iterator[Path]:
    """A name for work in progress, which is gone afterwards, as are any folders made for a failed output."""
    made = [folder for folder in (parent, *parent.parents) if not folder.exists()]
    scratch = parent / f"{output.name[:100]}.{secrets.token_hex(4)}.tmp"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        yield scratch
    except BaseException as error:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        elif scratch.exists():
            scratch.unlink()
        for folder in made:
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()
        if isinstance(error, OSError) and error.errno and (not error.filename or scratch.name in str(error.filename)):
            raise OSError(error.errno, os.strerror(error.errno), str(output)) from error
        raise


@contextmanager
def replacing(path: PathLike, durable: bool = True) -> Iterator[Path]:
    """Yield a `.tmp` sibling to write, and on success sync it and rename it to `path`.

    Only a file that is checked on use and can be made again may go without being `durable` in a power cut.
    """
    path = Path(path).resolve()
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file; name a file to write")
    with _scratch(path, path.parent) as scratch:
        scratch.touch()  # fails now, not after the work, where the folder is read-only
        scratch.unlink()  # ext4 starts writing to disk when a file that was truncated is closed
        yield scratch
        if durable:
            _sync(scratch)
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)


def check_writable(path: PathLike) -> None:
    """Fail now, not after the work, if `replacing` would."""
    with suppress(LookupError), replacing(path):
        raise LookupError  # so that nothing is replaced


@contextmanager
def filling(folder: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a scratch folder, and on success move its files into `folder`. Other files there stay."""
    folder = Path(folder).resolve()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder to write")
    with _scratch(folder, folder) as scratch:
        scratch.mkdir()
        yield scratch
        files = sorted(scratch.iterdir())
        inputs = list(inputs)
        for file in files:
            refuse_inputs(folder / file.name, inputs)
            _sync(file)
        for file in files:
            file.replace(folder / file.name)
        scratch.rmdir()

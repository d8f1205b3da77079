"""A file appears whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from recon.measurement.basics import InputError, PathLike


def real(path: PathLike) -> Path:
    """With links followed. `Path.resolve` would raise on a loop of them."""
    return Path(os.path.realpath(path))


def refuse_inputs(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse an output that is one of the inputs, under any name."""
    if os.path.exists(output) and any(os.path.exists(each) and os.path.samefile(output, each) for each in inputs):
        raise InputError(f"{output} is also an input; write the output somewhere else")


def free_bytes(path: PathLike) -> int:
    """On the disk that holds this path, or would."""
    path = real(path)
    return shutil.disk_usage(next(each for each in (path, *path.parents) if each.exists())).free


def check_room(path: PathLike, size: float) -> None:
    """Refuse to start on an output of this many bytes that the disk can't hold."""
    if size > (free := free_bytes(path)):
        raise InputError(f"{path} needs {size / 1e6:,.0f} MB, but its disk has {free / 1e6:,.0f} MB free")


def sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def scratch_for(output: Path, parent: Path) -> Iterator[Path]:
    """A name in `parent` for work in progress. After a failure it is gone, as are any folders made for it."""
    made = [folder for folder in (parent, *parent.parents) if not folder.exists()]
    scratch = parent / f"{output.name[:50]}.{secrets.token_hex(4)}.tmp"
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
        if isinstance(error, OSError) and (not error.filename or scratch.name in str(error.filename)):
            failed = Path(os.fsdecode(error.filename or ""))
            name = parent / failed.name if failed.parent.name == scratch.name else output
            # NumPy reports a short write with no error number.
            reason = os.strerror(error.errno) if error.errno else f"{error.strerror or error}"
            raise OSError(error.errno, reason, str(name)) from error
        raise


@contextmanager
def replacing(path: PathLike, durable: bool = True) -> Iterator[Path]:
    """Yield a `.tmp` sibling to write, and on success sync it and rename it to `path`.

    Only a file that is checked on use and can be made again may go without being `durable` in a power cut.
    """
    path = real(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file; name a file to write")
    with scratch_for(path, path.parent) as scratch:
        scratch.touch()  # fails now, not after the work, where the folder is read-only
        scratch.unlink()  # ext4 starts writing to disk when a file that was truncated is closed
        yield scratch
        if durable:
            sync(scratch)
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)

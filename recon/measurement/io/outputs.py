"""The one rule for outputs: a command replaces the file that the user names, and its own earlier output of the same kind.

An output of several files keeps a hidden ledger beside them, with each one's name, size and checksum. A file is the
command's own only while it matches that ledger, so one that the user has edited or replaced is the user's.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from recon.measurement.basics import InputError, PathLike
from recon.measurement.io.atomic import real, refuse_inputs, replacing, scratch_for, sync

Names = Iterable[str | re.Pattern[str]]
_Entry = tuple[str, int, str]  # a file's name, size and checksum


def file_crc32(path: Path) -> str:
    from imagecodecs import deflate_crc32  # several times as fast as zlib's

    checksum = 0
    with path.open("rb") as file:
        for piece in iter(partial(file.read, 2**18), b""):
            checksum = deflate_crc32(piece, checksum)
    return f"{checksum:08x}"


def _entry(file: Path) -> _Entry:
    return file.name, file.stat().st_size, file_crc32(file)


class Output:
    """Files that a command is going to write into a folder. Any other file of the same name is refused.

    Args:
        kind: Outputs of one kind replace each other, whole.
        names: Of all files that may be written, as text or as patterns.
        inputs: Files that are read, and so are neither replaced nor removed.
        besides: Other outputs of the same command. Where one has a name among `names`, it takes that file's place.
    """

    def __init__(
        self, folder: PathLike, kind: str, names: Names, inputs: Iterable[PathLike] = (), besides: Iterable[Path] = ()
    ) -> None:
        self.folder = Path(folder)
        self._ledger = self.folder / f".{kind[:200]}.fewphoton"
        self._inputs = list(inputs)
        if os.path.lexists(self.folder) and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file; name a folder to write")
        for path in (besides := list(besides)):
            if real(self.folder).is_relative_to(real(path)):
                raise InputError(f"{path} can't be both a file and a folder; give the outputs different names")
        self._besides = {real(path).name for path in besides if real(path).parent == real(self.folder)}
        names = set(names)
        patterns = [name for name in names if isinstance(name, re.Pattern)]
        present = os.listdir(self.folder) if patterns and self.folder.is_dir() else ()
        matched = {name for name in present if any(pattern.fullmatch(name) for pattern in patterns)}
        self._names = matched | {name for name in names if isinstance(name, str)}
        self._checked: dict[tuple[str, int, int, int], _Entry] = {}

    def check(self) -> None:
        """Refuse, before any work, if a file that may be written is someone else's."""
        self._earlier(self._names)

    def is_whole(self) -> bool:
        """Whether there is an earlier output, with all of its files as they were written."""
        return bool(listed := self._listed()) and listed == set(self._earlier(set()).values())

    def _listed(self) -> set[_Entry]:
        with suppress(FileNotFoundError, ValueError, TypeError):
            return {(str(name), size, checksum) for name, size, checksum in json.loads(self._ledger.read_bytes())}
        return set()

    def _earlier(self, names: set[str]) -> dict[str, _Entry]:
        """The earlier output's files, having made sure that no other has one of these names."""
        listed = self._listed()
        sizes = {entry[:2] for entry in listed}
        own = {}
        for name in sorted((names | {name for name, _ in sizes if Path(name).name == name}) - self._besides):
            if not os.path.lexists(file := self.folder / name):
                continue
            state = file.lstat()
            if file.is_file() and not file.is_symlink() and (name, state.st_size) in sizes:
                version = name, state.st_ino, state.st_size, state.st_ctime_ns
                entry = self._checked[version] = self._checked.get(version) or _entry(file)
                if entry in listed:
                    own[name] = entry
            if name in names and name not in own:
                refuse_inputs(file, self._inputs)
                was_own = any(name == each for each, _ in sizes)
                why = (
                    "has changed since fewphoton wrote it" if was_own else "is no part of this command's earlier output"
                )
                raise InputError(f"{file} is in the way, and {why}; move it, or write the output somewhere else")
        read = {_identity(each) for each in self._inputs if os.path.exists(each)} if own else set()
        for name in own:
            if _identity(self.folder / name) in read:
                refuse_inputs(self.folder / name, self._inputs)
        return own

    def has_ledger(self) -> bool:
        return self._ledger.exists()

    def adopt(self) -> None:
        """Where there is no ledger, start one with the files that are there. The caller has other proof of them."""
        if not self.has_ledger():
            files = [self.folder / name for name in self._names]
            self._write_ledger([_entry(file) for file in files if file.is_file()])

    def _write_ledger(self, entries: Iterable[_Entry]) -> None:
        with replacing(self._ledger) as scratch:
            scratch.write_text(json.dumps(sorted(set(entries))) + "\n")

    @contextmanager
    def filling(self, main: Path | None = None) -> Iterator[Path]:
        """Yield a scratch folder. On success its files take the place of all of the earlier output.

        Args:
            main: The file that the user named. It replaces whatever has its name.
        """
        self.check()
        with scratch_for(main or real(self.folder), self.folder) as scratch, ExitStack() as stack:
            pending = main and stack.enter_context(replacing(main))
            scratch.mkdir()
            yield scratch
            if main and pending:
                shutil.move(scratch / main.name, pending)
            files = [file for file in sorted(scratch.iterdir()) if file.name not in self._besides]
            for file in files:
                sync(file)
            earlier = self._earlier({file.name for file in files})
            entries = list(map(_entry, files))
            if entries:  # it lists both for now, so that a kill from here on leaves no file unaccounted for
                self._write_ledger([*earlier.values(), *entries])
            stack.close()
            for file in files:
                file.replace(self.folder / file.name)
            for name in earlier.keys() - {file.name for file in files}:
                (self.folder / name).unlink()
            if not entries:
                self._ledger.unlink(missing_ok=True)
            elif set(earlier.values()) - set(entries):
                self._write_ledger(entries)
            shutil.rmtree(scratch)


def _identity(path: PathLike) -> tuple[int, int]:
    state = os.stat(path)
    return state.st_dev, state.st_ino


@contextmanager
def with_parts(path: Path, parts: Names = (), inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """For a file that the user names, and others that come with it: yield where to write it, with its parts beside it.

    Parts that came with an earlier file of that name go.
    """
    refuse_inputs(path, inputs := list(inputs))
    with Output(path.parent, path.name, parts, inputs).filling(path) as scratch:
        try:
            yield scratch / path.name
        except InputError as error:
            raise InputError(str(error).replace(str(scratch / path.name), str(path))) from error

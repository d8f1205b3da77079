"""A measurement file that grows in place, and keeps what it has saved whatever happens next.

HDF5 can't recover from a write that fails. So before each save the file is lengthened with zeros by all that the save
can need. A full disk then fails in that harmless write, and HDF5 only ever writes into space that is already its own.
"""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import h5py
import numpy as np

from recon.measurement.basics import Array, InputError, PathLike
from recon.measurement.io import hdf5
from recon.measurement.io.setups import setup_size
from recon.measurement.io.writer import CHUNK_OVERHEAD_BYTES, FORMAT, Recorder, store_scenario
from recon.measurement.record import Frame

_SAVE_EVERY_S = 0.25
_SPARE_BYTES = 2**17  # for HDF5's own structures, the counters, and what `_finish` adds besides the scales
_ZEROS = bytes(2**20)


class _LiveRecorder(Recorder):
    """Leaves a whole file on disk a few times a second."""

    def __init__(self, file: h5py.File, path: PathLike, publish: Callable[[], h5py.File]) -> None:
        super().__init__(file, None)
        self._path = path
        self._publish = publish
        self._saved_at = 0.0
        self.is_published = False

    def append(self, frame: Frame, truth: Array | None = None) -> None:
        super().append(frame, truth)
        if not self.is_published or time.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self._flush()

    def _flush(self) -> None:
        if not self._waiting:
            return
        if self.is_published:
            self._reserve()
        super()._flush()
        if not self.is_published:
            self._file = self._publish()
            self.is_published = True
        self._file.flush()
        self._saved_at = time.monotonic()

    def _reserve(self) -> None:
        """Make room for the waiting frames. If there is none they are dropped, and the error says what is saved."""
        try:
            self.lengthen(self._growth())
        except OSError as error:
            self._count -= len(self._waiting)
            self._waiting, self._truths, self._bytes = [], [], 0
            reason = f"{error.strerror}; it holds the first {self._count:,} frames, which are safe"
            raise OSError(error.errno, reason, os.fspath(self._path)) from error

    def _growth(self) -> int:
        """The most bytes that saving the waiting frames can add."""
        readings = self._file["readings"]
        frame = self._waiting[0]

        def size(count: int, shape: tuple[int, ...], is_masked: bool) -> int:
            chunks = math.prod(-(-side // chunk) for side, chunk in zip(shape, readings.chunks[1:], strict=True))
            values = math.prod(readings.chunks)
            mask = (2 * values + 2 * CHUNK_OVERHEAD_BYTES) * is_masked  # its chunks may be cut otherwise
            return int(count * chunks * (values * readings.dtype.itemsize + 2 * CHUNK_OVERHEAD_BYTES + mask))

        was_masked = "valid" in self._file
        is_masked = was_masked or any(each.valid is not None for each in self._waiting)
        shape = tuple(np.maximum(readings.shape[1:], frame.readings.shape).tolist())
        frames = size(self._count, shape, is_masked) - size(len(readings), readings.shape[1:], was_masked)
        setup = 0 if frame.setup == self._setup else 2 * setup_size(frame.setup)
        return frames + setup + 2 * sum(truth.nbytes for truth in self._truths) + 4 * sum(shape)

    def lengthen(self, extra: int = 0) -> None:
        """Have the disk hold `extra` bytes beyond HDF5's end of the file, and enough to finish it after that."""
        scales = 8 * sum(self._file["readings"].shape[1:])
        wanted = self._file.id.get_filesize() + extra + scales + _SPARE_BYTES
        with open(self._path, "ab", buffering=0) as file:
            while (lacking := wanted - file.tell()) > 0:
                file.write(memoryview(_ZEROS)[:lacking])

    def close(self) -> int:
        """Finish the file. Returns its length without the zeros."""
        self._flush()
        if self.is_published:
            self.lengthen()
        self._finish()
        self._file.flush()
        return int(self._file.id.get_filesize())


@contextmanager
def appending(path: PathLike, scenario: str | None = None) -> Iterator[Recorder]:
    """Like `recording`, but the file appears with the first frame and grows in place. An error keeps what it has."""
    length = 0
    try:
        with ExitStack() as stack:
            file = stack.enter_context(hdf5.creating(path, to_grow=True, format=FORMAT, format_version=1))
            store_scenario(file, scenario)

            def publish() -> h5py.File:
                stack.close()
                return stack.enter_context(hdf5.growing(path))

            recorder = _LiveRecorder(file, path, publish)
            try:
                yield recorder
            except InputError, OSError, KeyboardInterrupt, SystemExit:
                if recorder.is_published:
                    with suppress(OSError):  # it opens without the finishing touches too
                        length = recorder.close()
                raise
            length = recorder.close()
    finally:
        if length:
            os.truncate(path, length)

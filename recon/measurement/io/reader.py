"""Reading measurement files. The truth and the scenario have readers of their own, so no solver meets them."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import h5py

from recon.measurement.basics import Array, InputError, PathLike, as_users_see, check_size
from recon.measurement.basics.errors import MAX_IMAGE_VALUES
from recon.measurement.echoes.tissues import TissueMaps
from recon.measurement.io import hdf5
from recon.measurement.io.setups import load_setup
from recon.measurement.io.writer import FORMAT, FORMAT_VERSION
from recon.measurement.record import Measurement

_READ_AHEAD_BYTES = 2**19  # a call into HDF5 costs as much as a small frame


@dataclass
class _OnDisk:
    """A dataset that is read a frame, or a few small ones, at a time. It names its file when a checksum fails.

    Its readers share a large frame while any of them holds it.
    """

    path: PathLike
    dataset: h5py.Dataset
    _in_use: WeakValueDictionary[int, Array] = field(default_factory=WeakValueDictionary)
    _latest: Array | None = None

    def __post_init__(self) -> None:
        self.shape = self.dataset.shape
        self._run = _READ_AHEAD_BYTES * self.shape[0] // (self.dataset.nbytes or 1) if len(self.shape) > 1 else None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.dataset, name)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, index: Any) -> Array:
        with hdf5.blaming(self.path):
            if not isinstance(index, int) or self._run is None:
                return self.dataset[index]
            number, at = divmod(range(len(self))[index], length := self._run or 1)
            if (frames := self._in_use.get(number)) is None:
                frames = self._in_use[number] = self.dataset[number * length : (number + 1) * length]
                self._latest = frames if self._run else None
            return frames[at]


@contextmanager
def _opening(path: PathLike) -> Iterator[h5py.File]:
    with hdf5.opening(path) as file:
        with hdf5.blaming(path):
            hdf5.check_format(file, FORMAT, FORMAT_VERSION)
        yield file


def _load(path: PathLike, file: h5py.File, lazy: bool) -> Measurement:
    def array(name: str, lazy: bool = False) -> Any:
        if name != "readings" and name not in file:
            return None
        return _OnDisk(path, file[name]) if lazy else hdf5.whole(file[name])

    with hdf5.blaming(path):
        first = setup = load_setup(file)
        changes = {}
        for start in sorted(map(int, file.get("changes", ()))):
            changes[start] = setup = load_setup(file[f"changes/{start}"], setup)
        readings = array("readings", lazy)
        valid = array("valid", lazy)
        timing = array("frame"), array("timestamp_ns")
        return Measurement(readings, first.operator, first.noise, valid, first.settings, changes, *timing)


def read(path: PathLike) -> Measurement:
    """Read a measurement file into memory."""
    with _opening(path) as file:
        return _load(path, file, lazy=False)


@contextmanager
def streaming(path: PathLike) -> Iterator[Measurement]:
    """Open a measurement whose frames are read as they are used, however many there are."""
    with _opening(path) as file:
        yield _load(path, file, lazy=True)


@contextmanager
def streaming_truth(path: PathLike) -> Iterator[Any]:
    """The truth on disk, [frame or 1, y, x, channel], or None if the file has none."""
    with _opening(path) as file:
        if "truth" not in file:
            yield None
            return
        with hdf5.blaming(path):
            channels, *sides = hdf5.attributes(file["operator"])["shape"]
            check_size("/truth", file["truth"].shape[1:], MAX_IMAGE_VALUES)
            if file["truth"].shape[1:] != (*sides, channels) or len(file["truth"]) not in (1, len(file["readings"])):
                raise InputError("/truth should be (frames or 1) x height x width x channel, like the operator's image")
        yield _OnDisk(path, file["truth"])


def read_truth(path: PathLike) -> Array | None:
    """The scene that a simulated file was made from, shaped like its estimate, or None."""
    with streaming_truth(path) as truth, hdf5.blaming(path):
        return None if truth is None else as_users_see(hdf5.whole(truth.dataset))


def read_counters(path: PathLike) -> dict[str, Any]:
    """What a device counted during the acquisition, if one made it."""
    with _opening(path) as file, hdf5.blaming(path):
        return hdf5.attributes(file["counters"]) if "counters" in file else {}


def read_tissues(path: PathLike) -> TissueMaps | None:
    """The tissues of the phantom that a scan was simulated from, or None."""
    with _opening(path) as file, hdf5.blaming(path):
        if "tissues" not in file:
            return None
        names, shares, pools = (hdf5.whole(file["tissues"][name]) for name in ("names", "shares", "pools"))
        texture = hdf5.whole(file["tissues/texture"]) if "texture" in file["tissues"] else None
        return TissueMaps(tuple(json.loads(names.item())), shares, pools, texture)


def read_scenario(path: PathLike) -> str | None:
    """The resolved TOML text that a simulated file was made from, or None."""
    with _opening(path) as file, hdf5.blaming(path):
        if "scenario" not in file:
            return None
        text: bytes = hdf5.whole(file["scenario"]).item()
        if hdf5.attributes(file["scenario"]).get("sha256") not in (None, hashlib.sha256(text).hexdigest()):
            raise InputError("/scenario doesn't match its hash")
        return text.decode()

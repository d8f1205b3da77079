"""Writing measurement files. docs/file-format.md specifies the layout."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np

from recon.measurement.basics import Array, InputError, PathLike
from recon.measurement.basics.arrays import narrowest
from recon.measurement.echoes.tissues import TissueMaps
from recon.measurement.io import hdf5
from recon.measurement.io.setups import store_setup
from recon.measurement.record import Frame, Measurement, Setup, check_alike, filled

FORMAT = "fewphoton measurement"
FORMAT_VERSION = 2  # the newest. A file states the oldest that can hold it, so that earlier releases open what they can
_BATCH_BYTES = 2**22  # frames wait until they amount to this, since a call into HDF5 costs as much as a small frame
_BATCH_FRAMES = 1024
CHUNK_OVERHEAD_BYTES = 100  # its checksum, and its entry in the index


def stored_bytes(frame: Frame) -> int:
    """About what a frame takes in a file."""
    return frame.readings.nbytes + (0 if frame.valid is None else frame.valid.size) + CHUNK_OVERHEAD_BYTES


class Recorder:
    """Appends frames to a new measurement file, in bounded memory. `recording` makes one."""

    def __init__(self, file: h5py.File, dtype: np.dtype[Any] | None) -> None:
        self._file, self.dtype = file, dtype
        self._waiting: list[Frame] = []
        self._truths: list[Array] = []
        self._bytes = self._count = 0
        self._setup: Setup | None = None  # the last that is in the file

    def append(self, frame: Frame, truth: Array | None = None) -> None:
        """Add a frame. Give its truth, [y, x] or [y, x, channel], with every frame, only the first, or none."""
        if self._waiting and frame.setup != self._waiting[0].setup:
            self._flush()
        if self._setup and not self._waiting:
            check_alike([self._setup.operator, frame.setup.operator])
        self._waiting.append(frame)
        self._count += 1
        self._bytes += frame.readings.nbytes
        if truth is not None:
            self._truths.append(frame.stored_truth(truth))
            self._bytes += truth.nbytes
        if self._bytes > _BATCH_BYTES or len(self._waiting) >= _BATCH_FRAMES:
            self._flush()

    def add_tissues(self, tissues: TissueMaps) -> None:
        """Store what a simulated object is made of, for scoring."""
        group = self._file.create_group("tissues")
        group["names"] = hdf5.as_text(json.dumps(tissues.names))
        hdf5.put(group, "shares", tissues.shares)
        hdf5.put(group, "pools", tissues.pools)
        if tissues.texture is not None:
            hdf5.put(group, "texture", tissues.texture)

    def add_counters(self, counters: Mapping[str, Any]) -> None:
        """Store a device's account of the acquisition, such as the frames that it dropped."""
        hdf5.set_attributes(self._file.create_group("counters"), **counters)

    def _flush(self) -> None:
        if not self._waiting:
            return
        frames = self._waiting
        start = self._count - len(self._waiting)
        readings = _stacked([frame.readings for frame in frames])
        dtype = self._file["readings"].dtype if start else self.dtype or readings.dtype
        stored = readings.astype(dtype, copy=False)
        if stored is not readings and not np.array_equal(stored, readings, equal_nan=True):
            raise InputError(f"frames from {start} on hold values that the file's {dtype} readings can't")
        if (setup := frames[0].setup) != self._setup:
            store_setup(self._file.create_group(f"changes/{start}") if start else self._file, setup, self._setup)
            self._setup = setup
            if (version := max(setup.operator.format_version, setup.noise.format_version)) > 1:
                self._file.attrs.modify("format_version", version)
        self._extend("readings", stored, start)
        masked = any(frame.valid is not None for frame in frames)
        if masked and "valid" not in self._file:
            for index in range(start):
                self._extend("valid", np.ones((1, *self._file["readings"].shape[1:]), np.uint8), index)
        if masked or "valid" in self._file:
            valid = np.zeros((len(frames), *self._file["readings"].shape[1:]), np.uint8)
            for mask, frame in zip(valid, frames, strict=True):
                mask[filled(frame.readings.shape)] = 1 if frame.valid is None else frame.valid
            self._extend("valid", valid, start)
        self._extend("frame", np.array([frame.number for frame in frames], np.int64), start)
        self._extend("timestamp_ns", np.array([frame.timestamp_ns for frame in frames], np.int64), start)
        if self._truths:
            self._extend("truth", _stacked(self._truths), len(self._file.get("truth", ())))
        self._waiting, self._truths, self._bytes = [], [], 0

    def _extend(self, name: str, rows: Array, start: int) -> None:
        """Write rows from `start` on, padding them or the earlier ones so that every chunk is written."""
        if name not in self._file:
            chunks = (1, *hdf5.chunks_for(rows.shape[1:], rows.itemsize)) if rows.ndim > 1 else (_BATCH_FRAMES,)
            layout = {"maxshape": (None,) * rows.ndim, "chunks": chunks, "fletcher32": True}
            self._file.create_dataset(name, (0, *rows.shape[1:]), rows.dtype, **layout)
        dataset = self._file[name]
        old = dataset.shape[1:]
        new = tuple(max(sides) for sides in zip(old, rows.shape[1:], strict=True))
        dataset.resize((start + len(rows), *new))
        for index in range(start if new != old else 0):
            dataset[index] = dataset[index]
        if new != rows.shape[1:]:
            rows = np.pad(rows, [(0, 0), *((0, side - have) for side, have in zip(new, rows.shape[1:], strict=True))])
        dataset[start:] = rows

    def _finish(self) -> None:
        """Add units and dimension scales, which let xarray open the file."""
        self._flush()
        if self._setup is None:
            raise InputError("a measurement needs at least one frame")
        file = self._file
        axes = ("frame", *self._setup.operator.reading_axes)
        still = len(file.get("truth", ())) == 1
        if "truth" in file and not still and len(file["truth"]) != self._count:
            raise InputError(f"{len(file['truth'])} of {self._count} frames have a truth; give it for one or for all")
        file["frame"].make_scale("frame")
        units = {"readings": self._setup.noise.units, "timestamp_ns": "ns"}
        truth_axes = ("still" if still else "frame", *self._setup.operator.shape.axes[1:], "channel")
        for name, names in {"readings": axes, "valid": axes, "timestamp_ns": ("frame",), "truth": truth_axes}.items():
            if name in file:
                hdf5.set_attributes(file[name], units=units.get(name, "1"))
                add_scales(file, name, names)


def _stacked(arrays: list[Array]) -> Array:
    """A single array, which may be a whole volume, isn't copied."""
    return arrays[0][None] if len(arrays) == 1 else np.stack(arrays)


def add_scales(file: h5py.File, name: str, axes: tuple[str, ...]) -> None:
    """Name a dataset's axes, as xarray needs."""
    for axis, dimension, side in zip(axes, file[name].dims, file[name].shape, strict=True):
        if axis in file and len(file[axis]) != side:  # under a mosaic, the truth has more channels than the readings
            axis = f"{name}_{axis}"
        if axis not in file:
            hdf5.put(file, axis, np.arange(side, dtype=np.int32)).make_scale(axis)
        dimension.attach_scale(file[axis])


@contextmanager
def recording(path: PathLike, scenario: str | None = None, dtype: np.dtype[Any] | None = None) -> Iterator[Recorder]:
    """Write frames one by one. The file appears at `path` when the block ends without an error.

    Args:
        dtype: Of the stored readings; by default the first frames'. A value that doesn't fit is an error.
    """
    with hdf5.creating(path, format=FORMAT, format_version=1) as file:
        store_scenario(file, scenario)
        recorder = Recorder(file, dtype)
        yield recorder
        recorder._finish()


def store_scenario(file: h5py.File, scenario: str | None) -> None:
    if scenario is not None:
        file["scenario"] = hdf5.as_text(scenario)
        hdf5.set_attributes(file["scenario"], sha256=hashlib.sha256(scenario.encode()).hexdigest())


def write(path: PathLike, measurement: Measurement, truth: Array | None = None, scenario: str | None = None) -> None:
    """Write a measurement file, whole or not at all.

    Args:
        truth: The scene, for scoring only: one picture, or one for each frame.
        scenario: The TOML text that made the measurement.
    """
    readings = measurement.readings
    is_whole = isinstance(readings, np.ndarray) and readings.dtype.kind in "iu"
    dtype = narrowest(np.array([readings.min(), readings.max()])).dtype if is_whole else None
    channels, *sides = measurement.operator.shape
    truths: Any = ()
    if truth is not None:
        truth = np.asarray(truth)
        clip = (len(measurement), *sides)
        moving = truth.shape == (*clip, channels) or (truth.shape == clip and channels == 1)
        truths = truth if moving else [truth]
    with recording(path, scenario, dtype) as recorder:
        for index, frame in enumerate(measurement):
            recorder.append(frame, truths[index] if index < len(truths) else None)

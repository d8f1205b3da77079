"""A data set's shard: an HDF5 file of samples. docs/datasets.md specifies the layout."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, is_dataclass
from operator import eq
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from imagecodecs import deflate_crc32

from recon.measurement import Noise
from recon.measurement.basics import Array, InputError
from recon.measurement.io import hdf5
from recon.measurement.io.atomic import replacing
from recon.measurement.io.setups import load_setup, operator_from, store_setup
from recon.measurement.io.writer import add_scales, store_scenario
from recon.measurement.operators.patterns import RandomPatterns
from recon.measurement.record import Setup

FORMAT, FORMAT_VERSION = "fewphoton shard", 1


@dataclass(frozen=True, eq=False)
class Samples:
    """A run of samples.

    Attributes:
        arrays: "readings", "truth", and any others that each sample has, samples first.
        columns: One value for each sample. Those under operator/, noise/ and settings/ override `setup`.
    """

    arrays: Mapping[str, Array]
    setup: Setup
    columns: Mapping[str, Array]

    def __len__(self) -> int:
        return len(self.arrays["readings"])


def _values(setup: Setup) -> dict[str, Any]:
    parts = {"settings": setup.settings, "operator": setup.operator.stored(), "noise": setup.noise.stored()}
    return {f"{part}/{name}": value for part, values in parts.items() for name, value in values.items()}


def varying(setups: list[Setup]) -> dict[str, Array]:
    """Columns of all that differs between setups. Random patterns are told apart by their key."""
    every = list(map(_values, setups))
    columns = {}
    for name, first in every[0].items():
        column: list[Any] = [each.get(name) for each in every]
        equal: Any = eq if is_dataclass(first) else np.array_equal
        if all(each is first or equal(each, first) for each in column):
            continue
        if all(isinstance(each, RandomPatterns) and each.shape == first.shape for each in column):
            name, column = "operator/patterns_key", [np.uint64(each.key) for each in column]
        if any(np.shape(each) != np.shape(column[0]) or np.asarray(each).dtype.kind not in "biufc" for each in column):
            raise InputError(f"samples differ in the size or kind of {name.replace('/', '.')}, so it can't vary")
        columns[name] = np.array(column)
    return columns


def setup_of(shared: Setup, values: Mapping[str, Any]) -> Setup:
    """One sample's setup, from its values in the columns."""

    def part(prefix: str) -> dict[str, Any]:
        return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}

    operator, noise, settings = map(part, ("operator/", "noise/", "settings/"))
    if "patterns_key" in operator:
        shape = shared.operator.stored()["patterns"].shape
        operator["patterns"] = RandomPatterns(operator.pop("patterns_key"), operator.pop("patterns_bits"), shape)
    operator, noise = shared.operator.stored() | operator, shared.noise.stored() | noise
    return Setup(operator_from(operator), Noise.restored(noise), {**shared.settings, **settings})


def checksum(pieces: Iterable[Any]) -> int:
    """The CRC-32 of a sample's arrays, one after another."""
    crc = 0
    for piece in pieces:
        crc = deflate_crc32(piece, crc)
    return crc


def _reserve(file: h5py.File, name: str, array: Array) -> int:
    """Make room for one chunk a sample, back to back, and return where they begin.

    One write then fills them all. HDF5 would make a system call for each, which costs more than simulating it.
    """
    layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    chunks = (1, *array.shape[1:])
    dataset = file.create_dataset(name, array.shape, array.dtype, chunks=chunks, dcpl=layout, fill_time="never")
    first, last = (dataset.id.get_chunk_info(at).byte_offset for at in (0, len(array) - 1))
    assert last - first == array[1:].nbytes
    return int(first)


def _offsets(dataset: h5py.Dataset) -> Array:
    if dataset.chunks != (1, *dataset.shape[1:]) or dataset.compression or dataset.shuffle:
        raise InputError(f"{dataset.name} should have one uncompressed chunk for each sample")
    offsets: list[int] = []
    dataset.id.chunk_iter(lambda chunk: offsets.append(chunk.byte_offset))
    return np.array(offsets)


def write(path: Path, samples: Samples, scenario: str, **marks: Any) -> None:
    names = sorted(samples.arrays)
    columns = dict(samples.columns)
    arrays = {name: np.ascontiguousarray(samples.arrays[name]) for name in names}
    raw = [arrays[name].reshape(len(samples), -1).view(np.uint8) for name in names]
    columns["crc32"] = np.array(list(map(checksum, zip(*raw, strict=True))), np.uint32)
    if "operator/patterns_key" in columns:
        bits = samples.setup.operator.stored()["patterns"].bits
        columns["operator/patterns_bits"] = np.full(len(samples), bits, np.uint8)
    with replacing(path, durable=False) as scratch:
        with hdf5.creating(scratch, durable=False, format=FORMAT, format_version=FORMAT_VERSION, **marks) as file:
            store_scenario(file, scenario)
            store_setup(file, samples.setup)
            starts = [_reserve(file, name, array) for name, array in arrays.items()]
            for name, column in columns.items():
                hdf5.put(file, f"per_sample/{name}", column)
            hdf5.put(file, "sample", marks["first"] + np.arange(len(samples))).make_scale("sample")
            image, reading = ("sample", "y", "x", "channel"), ("sample", *samples.setup.operator.reading_axes)
            for name in names:
                add_scales(file, name, reading if name in ("readings", "valid") else image[: arrays[name].ndim])
        with scratch.open("rb+") as plain:  # only now, since on Windows HDF5's lock keeps other writers out
            for start, data in zip(starts, raw, strict=True):
                plain.seek(start)
                plain.write(data.data)


class Shard:
    """Where each sample lies in a file. Reading one needs no HDF5 state, so it is safe in any process or thread."""

    def __init__(self, path: Path, **marks: Any) -> None:
        self.path = path
        with hdf5.opening(path) as file, hdf5.blaming(path):
            hdf5.check_format(file, FORMAT, FORMAT_VERSION)
            if any(hdf5.attributes(file).get(name) != value for name, value in marks.items()):
                raise InputError("belongs to another data set, or to another place in this one")
            self.crc32, self.split = (hdf5.whole(file[f"per_sample/{name}"]) for name in ("crc32", "split"))
            nodes = {
                name: node for name, node in sorted(file.items()) if isinstance(node, h5py.Dataset) and node.ndim > 1
            }
            self._layout = [(name, node.dtype, node.shape[1:], _offsets(node)) for name, node in nodes.items()]

    def __len__(self) -> int:
        return len(self.crc32)

    def read(self, at: int) -> dict[str, Array]:
        sample, pieces = {}, []
        with open(self.path, "rb", buffering=0) as file:
            for name, dtype, shape, offsets in self._layout:
                file.seek(offsets[at])
                file.readinto(piece := bytearray(dtype.itemsize * math.prod(shape)))
                sample[name] = np.ndarray(shape, dtype, piece)
                pieces.append(piece)
        if checksum(pieces) != self.crc32[at]:
            raise InputError(f"{self.path} is damaged at its sample {at}; run the dataset command again to mend it")
        return sample

    def described(self, at: int) -> tuple[Setup, dict[str, Any]]:
        """A sample's setup, and its value in every column."""
        values: dict[str, Any] = {}

        def gather(name: str, node: Any) -> None:
            if isinstance(node, h5py.Dataset):
                values[name] = node[at].item() if node.ndim == 1 else node[at]

        with hdf5.opening(self.path) as file, hdf5.blaming(self.path):
            file["per_sample"].visititems(gather)
            return setup_of(load_setup(file), values), values

"""Operators, noise models and settings as HDF5 groups: numbers become attributes, arrays become datasets."""

import math
from dataclasses import fields
from typing import Any, get_args

import h5py
import numpy as np

from recon.measurement import hdf5
from recon.measurement.blocks import BlockOperator
from recon.measurement.errors import InputError, unknown_name
from recon.measurement.noise import Noise
from recon.measurement.operators import Array, FourierOperator, Operator, PixelOperator
from recon.measurement.patterns import RandomPatterns
from recon.measurement.record import Setup
from recon.measurement.transforms import TransformOperator

_STORED_VALUES = 2**24  # larger random pattern sets are stored as their recipe
_RECIPE = "splitmix64-v1"
_KINDS: dict[str, dict[str, Any]] = {
    "operator": {kind.kind: kind for kind in (BlockOperator, PixelOperator, FourierOperator, TransformOperator)},
    "noise": {kind.kind: kind for kind in get_args(Noise)},
}


def store_setup(parent: h5py.Group, setup: Setup, previous: Setup | None = None) -> None:
    """Write the parts of a setup that differ from the one before."""
    for part in _KINDS:
        if previous is None or getattr(setup, part) != getattr(previous, part):
            _store_record(parent, part, getattr(setup, part))
    hdf5.set_attributes(parent.create_group("settings"), **setup.settings)


def load_setup(parent: h5py.Group, previous: Setup | None = None) -> Setup:
    operator, noise = (
        _load_record(parent, part) if previous is None or part in parent else getattr(previous, part) for part in _KINDS
    )
    return Setup(operator, noise, hdf5.attributes(parent["settings"]) if "settings" in parent else {})


def _store_record(parent: h5py.Group, part: str, record: Operator | Noise) -> None:
    if record.kind not in _KINDS[part]:
        raise InputError(f"a {record.kind} {part} is code, which a measurement file can't hold")
    group = parent.create_group(part)
    hdf5.set_attributes(group, kind=record.kind)
    for field in fields(record):
        value = getattr(record, field.name)
        if field.name == "patterns":
            _store_patterns(group, value)
        elif isinstance(value, np.ndarray):
            hdf5.put(group, field.name, value)
        elif value is not None:
            hdf5.set_attributes(group, **{field.name: value})


def _load_record(parent: h5py.Group, part: str) -> Any:
    values = hdf5.attributes(parent[part])
    kind = values.pop("kind")
    if kind not in _KINDS[part]:
        raise InputError(unknown_name(f"kind of {part}", kind, _KINDS[part]))
    for name, node in parent[part].items():
        values[name] = _load_patterns(node) if name == "patterns" else hdf5.whole(node)
    return _KINDS[part][kind](**values)


def _store_patterns(group: h5py.Group, patterns: Array | RandomPatterns) -> None:
    if isinstance(patterns, RandomPatterns):
        if math.prod(patterns.shape) > _STORED_VALUES:
            hdf5.set_attributes(
                group.create_group("patterns"),
                encoding=_RECIPE,
                key=str(patterns.key),
                bits=patterns.bits,
                shape=patterns.shape,
                sha256=patterns.sha256,
            )
            return
        patterns = patterns.levels
    packed = patterns.dtype == np.uint8 and patterns.max() <= 1
    dataset = hdf5.put(group, "patterns", np.packbits(patterns, axis=-1) if packed else patterns)
    hdf5.set_attributes(dataset, encoding="bits" if packed else "plain", shape=patterns.shape)


def _load_patterns(node: h5py.HLObject) -> Array | RandomPatterns:
    found = hdf5.attributes(node)
    if found["encoding"] == "plain":
        return hdf5.whole(node)
    if found["encoding"] == "bits":
        return np.ascontiguousarray(np.unpackbits(hdf5.whole(node), axis=-1)[..., : found["shape"][-1]])
    if found["encoding"] != _RECIPE:
        raise InputError(unknown_name("pattern encoding", found["encoding"], ["plain", "bits", _RECIPE]))
    patterns = RandomPatterns(int(found["key"]), found["bits"], found["shape"])
    if patterns.sha256 != found["sha256"]:
        raise InputError("the patterns drawn from the recipe don't match their hash")
    return patterns

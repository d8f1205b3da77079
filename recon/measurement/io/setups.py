"""Operators, noise models and settings as HDF5 groups: numbers become attributes, arrays become datasets."""

import math
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np

from recon.measurement.basics import Array, InputError, unknown_name
from recon.measurement.io import hdf5
from recon.measurement.noise import Noise
from recon.measurement.operators import Blurred, Mosaic, Operator, RandomPatterns
from recon.measurement.record import Setup

STORED_VALUES = 2**24  # larger random pattern sets are stored as their recipe
_RECIPE = "splitmix64-v1"


def store_setup(parent: h5py.Group, setup: Setup, previous: Setup | None = None) -> None:
    """Write the parts of a setup that differ from the one before."""
    if previous is None or setup.operator != previous.operator:
        _store_values(parent.create_group("operator"), setup.operator.stored())
    if previous is None or setup.noise != previous.noise:
        _store_values(parent.create_group("noise"), setup.noise.stored())
    hdf5.set_attributes(parent.create_group("settings"), **setup.settings)


def setup_size(setup: Setup) -> int:
    """About the bytes that it takes in a file."""
    values = [*setup.settings.values(), *setup.operator.stored().values(), *setup.noise.stored().values()]
    recipes = [each for each in values if isinstance(each, RandomPatterns)]
    arrays = sum(each.nbytes for each in values if isinstance(each, np.ndarray))
    return arrays + sum(min(math.prod(each.shape), STORED_VALUES) * each.bits // 8 for each in recipes)


def load_setup(parent: h5py.Group, previous: Setup | None = None) -> Setup:
    is_same = previous and "operator" not in parent
    operator = previous.operator if previous and is_same else operator_from(_load_values(parent["operator"]))
    noise = previous.noise if previous and "noise" not in parent else Noise.restored(_load_values(parent["noise"]))
    return Setup(operator, noise, hdf5.attributes(parent["settings"]) if "settings" in parent else {})


def operator_from(stored: Mapping[str, Any]) -> Operator:
    """The inverse of `Operator.stored`. A blur and a mosaic are stored as parts of the operator behind them."""
    values = dict(stored)
    if (psf := values.pop("psf", None)) is not None:
        return Blurred(operator_from(values), np.asarray(psf))
    if (mosaic := values.pop("mosaic", None)) is None:
        return Operator.restored(values)
    if values["shape"][0] != 3:
        raise InputError(f"a mosaic needs 3 channels, not {values['shape'][0]}")
    return Mosaic(Operator.restored(values | {"shape": (1, *values["shape"][1:])}), mosaic)


def _store_values(group: h5py.Group, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if name == "patterns":
            _store_patterns(group, value)
        elif isinstance(value, np.ndarray):
            hdf5.put(group, name, value)
        elif value is not None:
            hdf5.set_attributes(group, **{name: value})


def _load_values(group: h5py.Group) -> dict[str, Any]:
    arrays = {name: _load_patterns(node) if name == "patterns" else hdf5.whole(node) for name, node in group.items()}
    return hdf5.attributes(group) | arrays


def _store_patterns(group: h5py.Group, patterns: Array | RandomPatterns) -> None:
    if isinstance(patterns, RandomPatterns):
        if math.prod(patterns.shape) > STORED_VALUES:
            recipe = {"key": str(patterns.key), "bits": patterns.bits, "shape": patterns.shape}
            hdf5.set_attributes(group.create_group("patterns"), encoding=_RECIPE, **recipe, sha256=patterns.sha256)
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

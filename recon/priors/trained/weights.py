"""The network's weights in HDF5: half-precision numbers with checksums, and a record of their training."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from recon.measurement.basics import Array, InputError, PathLike, dimensions
from recon.measurement.io import hdf5
from recon.priors.trained.network import weight_shapes

SHIPPED = Path(__file__).with_name("weights.h5")
_FORMAT, _VERSION = "fewphoton prior", 1


class Weights(NamedTuple):
    """`training` says what they were trained on, and how."""

    layers: dict[str, Array]
    training: dict[str, Any]


def write_weights(path: PathLike, weights: Weights) -> None:
    with hdf5.creating(path, format=_FORMAT, format_version=_VERSION, training=json.dumps(weights.training)) as file:
        put_layers(file, weights.layers, np.float16)


def read_weights(path: PathLike) -> Weights:
    with hdf5.opening(path) as file, hdf5.blaming(path):
        hdf5.check_format(file, _FORMAT, _VERSION)
        return Weights(layers_in(file), json.loads(hdf5.attributes(file)["training"]))


def put_layers(group: h5py.Group, layers: Mapping[str, Array], dtype: type) -> None:
    for name, shape in weight_shapes().items():
        hdf5.put(group, name, layers[name].reshape(shape).astype(dtype))


def layers_in(group: h5py.Group) -> dict[str, Array]:
    """In single precision."""
    layers = {}
    for name, shape in weight_shapes().items():
        stored = group.get(name)
        if not isinstance(stored, h5py.Dataset) or stored.shape != shape or stored.dtype.kind != "f":
            raise InputError(f"holds another network's weights: it needs a layer {name} of {dimensions(shape)} reals")
        layers[name] = stored[()].astype(np.float32)
        if not np.isfinite(layers[name]).all():
            raise InputError(f"its layer {name} has values that aren't finite; train it again")
    return layers

"""Learned dictionaries in HDF5."""

import numpy as np

from recon.measurement.basics import Array, InputError, PathLike
from recon.measurement.io import hdf5

_FORMAT, _VERSION = "fewphoton dictionary", 1


def write_dictionary(path: PathLike, atoms: Array) -> None:
    """Save an estimate's `learning.atoms`, [atom, y, x, channel]."""
    with hdf5.creating(path, format=_FORMAT, format_version=_VERSION) as file:
        hdf5.put(file, "atoms", np.asarray(atoms))


def is_dictionary(path: PathLike) -> bool:
    try:
        read_dictionary(path)
    except InputError:
        return False
    return True


def read_dictionary(path: PathLike) -> Array:
    """The atoms that `write_dictionary` saved."""
    with hdf5.opening(path) as file, hdf5.blaming(path):
        hdf5.check_format(file, _FORMAT, _VERSION)
        return hdf5.whole(file["atoms"])

"""The messages between `serve` and its clients. docs/live.md specifies them."""

import io
import json
import math
from collections.abc import Sequence
from typing import Any

import h5py
import numpy as np

from camera_sim.device.link import Transfer, packet_count
from recon.measurement import InputError, Setup
from recon.measurement.io import hdf5
from recon.measurement.io.setups import load_setup, store_setup

PROTOCOL = 1
MOST_REQUEST_BYTES = 2**26
_TYPES = {name: np.dtype(name).newbyteorder("<") for name in ("uint16", "uint32", "uint64")}


def parse(part: bytes) -> dict[str, Any]:
    try:
        message = json.loads(part)
    except (ValueError, RecursionError) as error:
        raise InputError(f"a message starts with JSON, and this isn't ({error})") from error
    if not isinstance(message, dict):
        raise InputError('a message is a JSON object, such as {"command": "Status"}')
    return message


def pack_frame(transfer: Transfer) -> tuple[dict[str, Any], list[Any]]:
    """A frame's header and its three parts."""
    readings, missing = transfer.readings, transfer.missing
    header: dict[str, Any] = {"number": transfer.number, "timestamp_ns": transfer.timestamp_ns}
    header |= {"shape": readings.shape, "dtype": readings.dtype.name, "settings": dict(transfer.setup.settings)}
    stored = np.ascontiguousarray(readings, _TYPES[readings.dtype.name])
    return header, [stored, transfer.checksums, b"" if missing is None else np.packbits(missing)]


def unpack_frame(header: Any, parts: Sequence[bytes], setup: Setup) -> Transfer:
    shape = setup.operator.reading_shape
    try:
        readings = np.frombuffer(parts[0], _TYPES[header["dtype"]]).reshape(shape)
        sums = np.frombuffer(parts[1], "<u4").reshape(packet_count(readings.size))
        bits = np.unpackbits(np.frombuffer(parts[2], np.uint8))
        missing = bits[: math.prod(shape)].reshape(shape) != 0 if parts[2] else None
        return Transfer(readings, sums, missing, setup, int(header["number"]), int(header["timestamp_ns"]))
    except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"the server sent a frame that doesn't fit its header ({error})") from error


def pack_setup(setup: Setup) -> bytes:
    """The groups of a measurement file, as an HDF5 file in memory."""
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        store_setup(file, setup)
    return buffer.getvalue()


def unpack_setup(part: bytes) -> Setup:
    with hdf5.blaming("the server's setup"), h5py.File(io.BytesIO(part), "r") as file:
        hdf5.check_self_contained(file)
        return load_setup(file)

"""The path from the camera to its host: how it is built, how it fails, and the checksums that show it."""

import zlib
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from recon.measurement import Frame, Setup
from recon.measurement.basics import Array
from recon.measurement.basics.settings import Count, Fraction, Natural, NonNegative, Positive, Settings, one_of, setting

Rate = Annotated[Positive, Field(ge=1e-6, le=1e6)]
PACKET_READINGS = 64


class Interface(Settings):
    """Triggers, buffers and the link."""

    trigger: Annotated[str, one_of("trigger", "free", "software", "timer")] = setting(
        "free", "`free` running, `software`, or a `timer` at `frame_rate_hz`."
    )
    frame_rate_hz: Rate | None = setting(None, "Caps a free-running camera, or sets the timer. By default its fastest.")
    fifo_frames: Count = setting(4, "Frames that the camera holds for the link.", le=2**16)
    link_bits_per_s: Positive | None = setting(None, "By default, twice what the camera can make.", ge=1)
    host_buffers: Count = setting(2048, "Frames that wait for the client.", le=2**20)


class Faults(Settings):
    """Each is drawn from the seed and the frame's number."""

    drop_probability: Fraction = setting(0.0, "That the link loses a frame.")
    bit_error_rate: NonNegative = setting(0.0, "That a bit of the readings is flipped.", le=0.1)
    trigger_jitter_s: NonNegative = setting(0.0, "A trigger comes late by up to this, uniformly.", le=100)
    dead_columns: tuple[Natural, ...] = setting((), "Of a block sensor, whose ADCs give nothing.")
    stall_probability: Fraction = setting(0.0, "That the link stalls before a frame.")
    stall_s: NonNegative = setting(0.05, "How long it then stalls.", le=1e6)


def packet_count(readings: int) -> int:
    """Odd, so that a packet holds a different measurement of each block."""
    return -(-readings // PACKET_READINGS) | 1


def checksums(readings: Array) -> Array:
    """The CRC-32 of each packet. Of P packets, number p holds readings p, p + P, ..., so a bad one costs each block little."""
    flat = readings.astype(readings.dtype.newbyteorder("<"), copy=False).ravel()
    packets = np.zeros((PACKET_READINGS, packet_count(flat.size)), flat.dtype)
    packets.reshape(-1)[: flat.size] = flat
    as_bytes = packets.T.copy().view(f"V{PACKET_READINGS * flat.itemsize}").ravel().tolist()
    return np.fromiter(map(zlib.crc32, as_bytes), "<u4")


def with_bit_errors(readings: Array, rate: float, rng: np.random.Generator) -> Array:
    damaged = readings.copy()
    bits = rng.choice(8 * readings.nbytes, rng.binomial(8 * readings.nbytes, rate), replace=False)
    np.bitwise_xor.at(damaged.reshape(-1).view(np.uint8), bits >> 3, (1 << (bits & 7)).astype(np.uint8))
    return damaged


@dataclass(frozen=True, eq=False)
class Transfer:
    """A frame as it arrives, with the checksums that the camera computed.

    Attributes:
        missing: Marks readings that the camera knows it didn't make. None if there are none.
    """

    readings: Array
    checksums: Array
    missing: Array | None
    setup: Setup
    number: int
    timestamp_ns: int

    def checked(self) -> Frame:
        """The frame, with all that is missing or fails its checksum marked as not valid."""
        valid = None if self.missing is None else ~self.missing
        if not (good := checksums(self.readings) == self.checksums).all():
            intact = np.resize(good, self.readings.shape)
            valid = intact if valid is None else valid & intact
        return Frame(self.readings, self.setup, valid, self.number, self.timestamp_ns)

"""Random streams, each derived from (seed, purpose, sample, frame)."""

import zlib

import numpy as np

from recon.measurement.basics.errors import InputError


def _sequence(seed: int, purpose: str, sample: int, frame: int) -> np.random.SeedSequence:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"the seed must be a whole number, 0 or more, not {seed!r}")
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), sample, frame))


def stream(seed: int, purpose: str, sample: int = 0, frame: int = 0) -> np.random.Generator:
    """A generator that depends on its arguments alone, so no order of work changes what it draws."""
    return np.random.default_rng(_sequence(seed, purpose, sample, frame))


def stream_key(seed: int, purpose: str, sample: int = 0, frame: int = 0) -> int:
    """64 bits that depend on the arguments alone."""
    return int(_sequence(seed, purpose, sample, frame).generate_state(1, np.uint64)[0])

"""Random patterns as a recipe on raw bits, which any language and any NumPy version can follow."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from recon.measurement.basics import InputError, check_size
from recon.measurement.basics.errors import MAX_PATTERN_VALUES
from recon.measurement.basics.threads import for_bands

_KEPT_VALUES = 2**29  # a set up to this size stays in memory; a larger one is drawn again whenever it is used
_PIECE_VALUES = 2**20  # keeps the generator's temporaries in cache


def splitmix64(key: int, start: int, stop: int) -> NDArray[np.uint64]:
    """Words `start` to `stop` of the SplitMix64 sequence whose state begins at `key`."""
    words = np.arange(start + 1, stop + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    return words ^ (words >> np.uint64(31))


@dataclass(frozen=True)
class RandomPatterns:
    """Uniformly random levels, [channel, block, measurement, pixel], of which any run of blocks can be drawn alone.

    Attributes:
        bits: 1 for levels 0 and 1; 8 for levels 0 to 255.
    """

    key: int
    bits: int
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        if self.bits not in (1, 8) or not 0 <= self.key < 2**64 or len(self.shape) != 4 or min(self.shape) < 1:
            raise InputError("a pattern recipe needs a 64-bit key, 1 or 8 bits and four positive sizes")
        check_size("the patterns", self.shape, MAX_PATTERN_VALUES)

    def blocks(self, channel: int, blocks: slice) -> NDArray[np.uint8]:
        """The levels of a run of blocks, [block, measurement, pixel]."""
        if math.prod(self.shape) <= _KEPT_VALUES:
            return self.levels[channel, blocks]
        start, stop, _ = blocks.indices(self.shape[1])
        first = channel * self.shape[1]
        return self._draw(first + start, first + stop)

    @cached_property
    def levels(self) -> NDArray[np.uint8]:
        """The whole set."""
        levels = np.empty((self.shape[0] * self.shape[1], *self.shape[2:]), np.uint8)
        for_bands(lambda run: np.copyto(levels[run], self._draw(run.start, run.stop)), len(levels), levels.size // 8)
        return levels.reshape(self.shape)

    @cached_property
    def sha256(self) -> str:
        """The hash of the generator's words, which shows that a reader has drawn what the writer drew."""
        digest = hashlib.sha256()
        for start, stop in self._pieces():
            digest.update(self._bytes(start, stop).data)
        return digest.hexdigest()

    def _pieces(self) -> list[tuple[int, int]]:
        count = self.shape[0] * self.shape[1]
        step = max(1, _PIECE_VALUES // math.prod(self.shape[2:]))
        return [(start, min(start + step, count)) for start in range(0, count, step)]

    def _bytes(self, start: int, stop: int) -> NDArray[np.uint8]:
        words = math.ceil(math.prod(self.shape[2:]) * self.bits / 64)  # each block starts on a new word
        return splitmix64(self.key, start * words, stop * words).astype("<u8").view(np.uint8).reshape(stop - start, -1)

    def _draw(self, start: int, stop: int) -> NDArray[np.uint8]:
        raw = self._bytes(start, stop)
        levels = np.unpackbits(raw, axis=1) if self.bits == 1 else raw
        return np.ascontiguousarray(levels[:, : math.prod(self.shape[2:])]).reshape(-1, *self.shape[2:])

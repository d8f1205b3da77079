"""The trained network as a prior, for stacks [channel, frame, y, x] whose first channel is the strongest."""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from recon.measurement.basics import Array
from recon.priors.trained.layers import CpuLayers
from recon.priors.trained.network import CELL, FEATURES, features_of, noise_in
from recon.priors.trained.weights import SHIPPED, read_weights

_TILE, _MARGIN = 512, 32  # pixels. Tiles bound the memory, and beyond the margin the network sees next to nothing
_MOST_SIGMAS = 8  # no noise is greater, so no weights may change a pixel by more


@dataclass(frozen=True)
class Trained:
    """Each iteration turns the picture another way, so that the network's errors don't repeat.

    Attributes:
        strength: Multiplies the noise's standard deviation.
    """

    layers: CpuLayers
    strength: float = 1.0

    def __call__(self, noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        return np.stack(
            [self.led(own, variance, guide[0] * np.float32(at > 0), iteration) for at, own in enumerate(noisy)]
        )

    def led(self, noisy: Array, variance: Array, leader: Array, turn: int) -> Array:
        """One channel, [frame, y, x], with the help of a stronger one that is clean already, or of zeros."""
        clean = np.empty_like(noisy)
        for frame, own in enumerate(noisy):
            sigma = self.strength * np.sqrt(variance[frame])
            features = [_turned(each, turn) for each in features_of(own, sigma, leader[frame])]
            noise = _turned_back(_in_tiles(self.layers, features), turn)
            clean[frame] = own - np.clip(noise, -_MOST_SIGMAS * sigma, _MOST_SIGMAS * sigma)
        return clean


def layers_of(path: Path | None) -> CpuLayers:
    """From a file of weights, or by default the one that ships. They stay in memory while the file is unchanged."""
    state = (path := path or SHIPPED).stat()
    return _loaded(path.absolute(), (state.st_ino, state.st_size, state.st_ctime_ns))


@lru_cache(maxsize=2)
def _loaded(path: Path, _version: tuple[int, ...]) -> CpuLayers:
    return CpuLayers(read_weights(path).layers)


def _turned(picture: Array, number: int) -> Array:
    """One of the eight ways to flip and transpose it."""
    return np.flip(picture.T if number & 4 else picture, tuple(axis for axis in (0, 1) if number >> axis & 1))


def _turned_back(picture: Array, number: int) -> Array:
    flipped = _turned(picture, number & 3)
    return flipped.T if number & 4 else flipped


def _spans(side: int) -> list[tuple[slice, slice]]:
    """What each tile is for, and what it sees."""
    step = CELL * math.ceil(side / CELL / math.ceil(side / _TILE))
    starts = range(0, side, step)
    return [(slice(at, at + step), slice(max(0, at - _MARGIN), at + step + _MARGIN)) for at in starts]


def _in_tiles(layers: CpuLayers, features: list[Array]) -> Array:
    noise = np.empty(features[0].shape, np.float32)
    for (rows, seen_rows), (columns, seen_columns) in itertools.product(*map(_spans, noise.shape)):
        height, width = noise[seen_rows, seen_columns].shape
        margins = (0, -height % CELL), (0, -width % CELL)
        maps = np.zeros((height + margins[0][1], width + margins[1][1], FEATURES), np.float32)
        for at, each in enumerate(features):
            maps[..., at] = np.pad(each[seen_rows, seen_columns], margins, "symmetric")
        found = noise_in(layers, maps[None])[0, rows.start - seen_rows.start :, columns.start - seen_columns.start :, 0]
        own = noise[rows, columns]
        own[...] = found[: own.shape[0], : own.shape[1]]
    return noise

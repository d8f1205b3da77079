"""The network's layers in NumPy, for maps [picture, y, x, channel]."""

from collections.abc import Mapping

import numpy as np

from recon.measurement.basics import Array
from recon.priors.trained import winograd


class CpuLayers:
    """`Layers`, with the weights laid out for matrix products. A result takes the place of `plus`."""

    def __init__(self, layers: Mapping[str, Array]) -> None:
        self._matrices = {
            name: winograd.transformed(each) if each.shape[1] == 3 else each.reshape(len(each), -1)
            for name, each in layers.items()
        }

    def convolve(self, name: str, maps: Array, rectify: bool = False, plus: Array | None = None) -> Array:
        return winograd.convolved(maps, self._matrices[name], rectify, plus)

    def halve(self, name: str, maps: Array) -> Array:
        count, height, width, channels = maps.shape
        cells = maps.reshape(-1, 2, width // 2, 2 * channels).swapaxes(1, 2).reshape(-1, 4 * channels)
        return np.reshape(cells @ self._matrices[name].T, (count, height // 2, width // 2, -1))

    def double(self, name: str, maps: Array, plus: Array | None = None) -> Array:
        count, height, width, channels = maps.shape
        cells = (maps.reshape(-1, channels) @ self._matrices[name]).reshape(count * height, width, 2, -1)
        if plus is None:
            return cells.swapaxes(1, 2).reshape(count, 2 * height, 2 * width, -1)
        plus.reshape(count * height, 2, width, -1)[...] += cells.swapaxes(1, 2)
        return plus

"""One manufactured block sensor in one mode: light in, codes out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from camera_sim.sensor.pixels import PixelArray, Pixels
from camera_sim.sensor.sigma_delta import Converter, ConverterBank, Selects
from recon.measurement.basics import Array, Sides
from recon.measurement.operators.grid import Grid


@dataclass(frozen=True, eq=False)
class Chip:
    """Inside, arrays are [pixel of a block, lane], a lane being one block of one channel."""

    grid: Grid
    channels: int
    pixels: PixelArray
    converters: ConverterBank
    selects: Selects
    columns: Array  # of the ADC that makes each reading, [channel, block, measurement]

    @classmethod
    def make(cls, shape: Sides, block: int, pixel: Pixels, adc: Converter, selects: Selects, device_seed: int) -> Self:
        """The flaws depend on the seed and the shape alone, so every mode has the same ones."""
        channels, _, width = shape
        grid = Grid(shape[1:], (block, block), (block, block))
        made = pixel.make(shape, device_seed)
        flaws = (_lanes(grid, each) for each in (made.efficiency, made.dark_current_e_per_s, made.offset_e))
        # A block's measurements go to the ADCs under it in turn.
        first_column = np.add.outer(np.arange(channels) * width, np.arange(grid.size) * block % width).ravel()
        columns = np.add.outer(np.arange(len(selects.pixels)) % block, first_column)
        by_reading = columns.T.reshape(channels, grid.size, -1) % width
        return cls(grid, channels, PixelArray(pixel, *flaws), adc.make(columns, device_seed), selects, by_reading)

    def arranged(self, photons: Array) -> Array:
        """An image [channel, y, x] as `read_out` takes it."""
        return _lanes(self.grid, np.broadcast_to(photons, (self.channels, *self.grid.shape)).astype(np.float32))

    def read_out(self, photons: Array, exposure_s: float, rng: np.random.Generator) -> Array:
        """Expose once, and convert: codes [channel, block, measurement]."""
        signal = self.pixels.expose(photons, exposure_s, rng)
        codes = self.converters.convert(signal, self.pixels.design.volts_per_e, self.selects, rng)
        return np.ascontiguousarray(codes.T).reshape(self.channels, self.grid.size, -1)


def _lanes(grid: Grid, image: Array) -> Array:
    return np.ascontiguousarray(grid.cut(image).reshape(-1, grid.pixels).T)

"""Single-pixel optics: patterns split the light, and a detector counts what each one passes."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from camera_sim.scene import Scene, Still, as_scene
from recon.measurement import (
    BlockOperator,
    Frame,
    InputError,
    Measurement,
    Operator,
    PixelOperator,
    PoissonNoise,
    RandomPatterns,
)
from recon.measurement.grid import Grid
from recon.measurement.operators import Array
from recon.measurement.record import narrowest
from recon.measurement.settings import Count, Fraction, NonNegative, Positive, Settings, Whole, Word
from recon.measurement.streams import stream, stream_key

_PATTERN_BITS = {"bernoulli": 1, "uniform": 8}
_DEFAULT_PHOTONS = 1e4
Photons = Annotated[Positive, Field(le=1e12)]  # keeps the sum over a block within a 64-bit count


class SinglePixelCamera(Settings):
    """A photon counter behind random patterns, block by block. docs/single-pixel.md has the equations."""

    kind: Literal["single_pixel"] = "single_pixel"
    block: Annotated[Whole, Field(ge=1, le=256)] = Field(8, description="Side of a block, in pixels.")
    stride: Count | None = Field(None, description="Pixels between blocks. By default the block, so none overlap.")
    ratio: Annotated[Positive, Field(le=4)] = Field(0.5, description="Measurements of a block / pixels of a block.")
    patterns: Annotated[Literal["bernoulli", "uniform"], Word] = Field(
        "bernoulli", description="Mirrors on or off with equal odds, or 256 equally likely grey levels."
    )
    shared_patterns: bool = Field(False, description="Show every block the same patterns.")
    photons_per_pixel: Photons | None = Field(
        None,
        description="Sent by a full-scale pixel in the whole acquisition, per channel. 10,000 unless `peak` is given.",
    )
    peak: Photons | None = Field(None, description="The same budget, stated as photons in one measurement.")
    efficiency: Annotated[Fraction, Field(gt=0)] = Field(1.0, description="The detector's quantum efficiency.")
    dark_counts: Annotated[NonNegative, Field(le=1e12)] = Field(
        0.0, description="Mean counts in a measurement with no light."
    )
    background_photons: Annotated[NonNegative, Field(le=1e12)] = Field(
        0.0, description="Mean stray photons that reach the detector in a measurement."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.peak is not None and self.photons_per_pixel is not None:
            raise ValueError("peak and photons_per_pixel state the same budget; give only one")
        if (self.stride or 1) > self.block:
            raise ValueError(f"a stride of {self.stride} would skip pixels; use at most the block, {self.block}")
        if self.measurements < 1:
            raise ValueError(
                f"a ratio of {self.ratio:g} leaves a block no measurement; use at least {1 / self.block**2:.3g}"
            )
        return self

    @property
    def measurements(self) -> int:
        """Of one block."""
        return round(self.ratio * self.block**2)

    def operator(self, shape: tuple[int, ...], seed: int, full_scale: float = 1.0) -> BlockOperator:
        """From a scene, [channel, y, x], to mean counts without background."""
        grid = self._grid(shape)
        bits = _PATTERN_BITS[self.patterns]
        size = (shape[0], 1 if self.shared_patterns else grid.size, self.measurements, grid.pixels)
        # Flux splitting: a pixel's photons are divided among all the measurements that can see it.
        peak = self.photons(shape) / (self.measurements * grid.cover)
        gain = self.efficiency * peak / (2**bits - 1) / full_scale
        return BlockOperator(
            shape, RandomPatterns(stream_key(seed, "patterns"), bits, size), grid.block, grid.stride, gain
        )

    def photons(self, shape: tuple[int, ...]) -> float:
        """What a full-scale pixel sends in the whole acquisition, however the budget was stated."""
        if self.peak is not None:
            return self.peak * self.measurements * self._grid(shape).cover
        return self.photons_per_pixel or _DEFAULT_PHOTONS

    def acquire(self, scene: Any, seed: int = 0) -> Measurement:
        """Measure a picture, [y, x] or [y, x, channel]. Its brightest value is full scale, and estimates keep its units."""
        light = _still(scene)
        operator = self.operator(light.shape, seed, light.full_scale)
        background = self.efficiency * self.background_photons + self.dark_counts
        return _count(operator, light.flux, background, stream(seed, "counts"))

    def stream(self, scene: Any, seed: int = 0) -> Iterator[tuple[Frame, Array | None]]:
        """The one frame, with its truth."""
        light = _still(scene)
        frame = self.acquire(light, seed)[0]
        yield replace(frame, readings=narrowest(frame.readings)), np.moveaxis(light.flux, 0, -1)

    def acquire_ordinary(self, scene: Any, seed: int = 0) -> Measurement:
        """What a camera with one such detector at each pixel counts in the same time, the stray light spread over all."""
        light = _still(scene)
        operator = PixelOperator(light.shape, self.efficiency * self.photons(light.shape) / light.full_scale)
        per_pixel = self.measurements * self._grid(light.shape).size / math.prod(light.shape[1:])
        background = self.efficiency * self.background_photons * per_pixel + self.dark_counts
        return _count(operator, light.flux, background, stream(seed, "ordinary counts"))

    def rivals(self, scene: Scene, seed: int = 0) -> dict[str, Measurement]:
        """What a report sets beside this camera."""
        return {"ordinary camera": self.acquire_ordinary(scene, seed)}

    def _grid(self, shape: tuple[int, ...]) -> Grid:
        return Grid(shape[1:], (self.block,) * 2, (self.stride or self.block,) * 2)


def _still(scene: Any) -> Still:
    light = as_scene(scene, frames=1)
    if not isinstance(light, Still):
        raise InputError("the single-pixel camera takes a still scene; for a moving one, use the block sensor")
    return light


def _count(operator: Operator, flux: Array, background: float, rng: np.random.Generator) -> Measurement:
    """counts ~ Poisson(A x + background)"""
    return Measurement(rng.poisson(operator.forward(flux) + background)[None], operator, PoissonNoise(background))

"""Single-pixel optics: patterns split the light, and a detector counts what each one passes."""

import fractions
import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from camera_sim.detectors import Photodiode, count, count_quickly, counter
from camera_sim.gating import gated_readings
from camera_sim.mode import Mode
from camera_sim.scene import Scene, Still, as_scene
from recon.measurement import (
    BlockOperator,
    Frame,
    Measurement,
    PixelOperator,
    PoissonNoise,
    RandomPatterns,
    Setup,
    TransformOperator,
    orders,
)
from recon.measurement.errors import MAX_ARRAY_BYTES, MAX_FRAMES, InputError, check_size
from recon.measurement.grid import Grid
from recon.measurement.operators import Array
from recon.measurement.settings import Count, Fraction, NonNegative, Positive, Real, Settings, Whole, one_of
from recon.measurement.streams import stream, stream_key

_RANDOM_BITS = {"bernoulli": 1, "uniform": 8}
_DEFAULT_PHOTONS, _DEFAULT_BLOCK = 1e4, 8
_DEFAULT_RATIOS = {"raster": 1.0, "binned": 0.25}
_CLOCK_HZ = 10**9
_HEADROOM = 1000  # in the counts' type, for light that may grow
Photons = Annotated[Positive, Field(le=1e12)]
PatternName = Annotated[
    str, one_of("patterns", *_RANDOM_BITS, *orders.NAMES), BeforeValidator(lambda name: orders.folded(str(name)))
]


class SinglePixelCamera(Settings):
    """A detector behind a mirror array, or one for each block. docs/single-pixel.md has the equations."""

    kind: Literal["single_pixel"] = "single_pixel"
    patterns: PatternName = Field(
        "bernoulli",
        description="Random: `bernoulli` (on or off) or `uniform` (256 greys). Or "
        + ", ".join(f"`{name}`" for name in orders.NAMES)
        + ". `hadamard` means cake-cutting.",
    )
    block: Annotated[Whole, Field(ge=1, le=256)] | None = Field(
        None, description="Side of a block. By default 8 for random patterns; the others cover the image."
    )
    stride: Count | None = Field(None, description="Pixels between blocks. By default the block, so none overlap.")
    ratio: Annotated[Positive, Field(le=4)] | None = Field(
        None,
        description="Measurements of a block / pixels of a block. By default 0.5; 1 for `raster`, 1/4 for `binned`.",
    )
    measurements: Count | None = Field(
        None, description="The same, as the number of patterns shown, complements included."
    )
    pairs: bool = Field(False, description="Follow each pattern by its complement. Not for random patterns.")
    shared_patterns: bool = Field(False, description="Show every block the same random patterns.")
    pattern_seed: Annotated[Whole, Field(ge=0)] | None = Field(
        None, description="Decides random patterns. By default `seed`."
    )
    photons_per_pixel: Photons | None = Field(
        None,
        description="Sent by a full-scale pixel in the whole acquisition, per channel. 10,000 unless `peak` is given.",
    )
    peak: Photons | None = Field(None, description="The same budget, stated as photons in one measurement.")
    frames: Annotated[Count, Field(le=MAX_FRAMES)] = Field(1, description="Times that the set of patterns is shown.")
    gate_s: Annotated[Real, Field(ge=1e-9, le=1e4)] = Field(1e-3, description="For which each pattern is counted.")
    dark_phase_s: Annotated[NonNegative, Field(le=1e4)] = Field(
        44e-6, description="While the mirrors change, before each gate."
    )
    contrast: Annotated[Real, Field(gt=1)] | None = Field(
        None, description="Light of a mirror that is on / off. Infinite by default."
    )
    blur_px: Annotated[NonNegative, Field(le=100)] = Field(0.0, description="Sigma of the optics' Gaussian blur.")
    drift: Annotated[Real, Field(gt=-1, le=10)] = Field(
        0.0, description="The source's change over each frame, as a fraction of its start."
    )
    detector: Annotated[str, one_of("detector", "counter", "spectrometer", "photodiode")] = Field(
        "counter",
        description="`counter`; `spectrometer`, which counts all channels behind the same patterns; or `photodiode`.",
    )
    efficiency: Annotated[Fraction, Field(gt=0)] = Field(1.0, description="The detector's quantum efficiency.")
    dark_counts: Annotated[NonNegative, Field(le=1e12)] = Field(
        0.0, description="Mean counts in a measurement with no light."
    )
    background_photons: Annotated[NonNegative, Field(le=1e12)] = Field(
        0.0, description="Mean stray photons that reach the detector in a measurement."
    )
    dead_time_s: NonNegative = Field(0.0, description="For which a counter is blind after each count.")
    photodiode: Photodiode | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.peak is not None and self.photons_per_pixel is not None:
            raise ValueError("peak and photons_per_pixel state the same budget; give only one")
        if self.ratio is not None and self.measurements is not None:
            raise ValueError("ratio and measurements state the same number; give only one")
        if self.stride and self.stride > (self._block or 0):
            raise ValueError(f"a stride of {self.stride} would skip pixels; use at most the block, {self._block}")
        if self._block:
            self._count(self._block**2)
        if self.pairs and self.patterns in _RANDOM_BITS:
            raise ValueError("pairs are for the named patterns; for random ones in pairs, use hadamard-scrambled")
        if self.dead_time_s >= self.gate_s:
            raise ValueError(f"dead_time_s must be shorter than gate_s, {self.gate_s:g}; both are in seconds")
        if self.dead_time_s if self.detector == "photodiode" else self.photodiode:
            raise ValueError("dead_time_s is for a counter, and [instrument.photodiode] for detector = 'photodiode'")
        return self

    @property
    def _block(self) -> int | None:
        return self.block or (_DEFAULT_BLOCK if self.patterns in _RANDOM_BITS else None)

    def _count(self, pixels: int) -> int:
        """Measurements of a block."""
        if not (count := self.measurements or round((self.ratio or _DEFAULT_RATIOS.get(self.patterns, 0.5)) * pixels)):
            raise InputError(f"a ratio of {self.ratio:g} leaves a block no measurement; use at least {1 / pixels:.3g}")
        return count

    def _grid(self, shape: tuple[int, ...]) -> Grid:
        block = (self._block,) * 2 if self._block else shape[1:]
        return Grid(shape[1:], block, (self.stride,) * 2 if self.stride else block)

    def _shares(self, shape: tuple[int, ...]) -> int:
        """Flux splitting: a pixel's photons are divided among all the measurements that can see it."""
        grid = self._grid(shape)
        return self._count(grid.pixels) * (grid.cover if self.stride else 1)

    def _peak(self, shape: tuple[int, ...]) -> float:
        return self.peak or (self.photons_per_pixel or _DEFAULT_PHOTONS) / self._shares(shape)

    def photons(self, shape: tuple[int, ...]) -> float:
        """What a full-scale pixel sends in the whole acquisition, however the budget was stated."""
        return self._peak(shape) * self._shares(shape)

    def pinned(self, shape: tuple[int, ...]) -> Self:
        """The same camera, stated so that another ratio leaves the source as bright as it is."""
        pixels = self._grid(shape).pixels
        return self.model_copy(
            update={
                "peak": self._peak(shape),
                "photons_per_pixel": None,
                "ratio": self._count(pixels) / pixels,
                "measurements": None,
            }
        )

    def operator(self, shape: tuple[int, ...], seed: int, full_scale: float = 1.0) -> BlockOperator | TransformOperator:
        """From a scene, [channel, y, x], to mean counts without background."""
        grid = self._grid(shape)
        channels = 1 if self.detector == "spectrometer" else shape[0]
        size = (channels, 1 if self.shared_patterns else grid.size, self._count(grid.pixels), grid.pixels)
        seed = seed if self.pattern_seed is None else self.pattern_seed
        gain = self.efficiency * self._peak(shape) / full_scale
        return _operator(self.patterns, shape, grid if self._block else None, size, self.pairs, seed, gain)

    def mode(self, light: Scene, seed: int, exposure_s: float | None = None) -> Mode:
        """The camera facing a scene. A gate of another `exposure_s` gathers light and dark counts in proportion."""
        gate, dark = max(1, round((exposure_s or self.gate_s) * _CLOCK_HZ)), round(self.dark_phase_s * _CLOCK_HZ)
        longer = gate / round(self.gate_s * _CLOCK_HZ)
        optics, grid = self.operator(light.shape, seed, light.full_scale / longer), self._grid(light.shape)
        patterns, peak = optics.reading_shape[-1], self.efficiency * self._peak(light.shape) * longer
        period = patterns * (dark + gate)
        light = light.paced(period / _CLOCK_HZ, self.frames)
        background = longer * (self.efficiency * self.background_photons + self.dark_counts)
        is_scanned = self.patterns in ("raster", "binned") and not self.pairs
        white = peak * (
            getattr(optics, "bin", 1) ** 2 + grid.pixels / (self.contrast or math.inf) if is_scanned else grid.pixels
        )

        def signal(flux: Array) -> Array:
            flux = _blurred(flux, self.blur_px)
            rates = optics.forward(flux)
            if self.contrast:
                totals = peak / light.full_scale * grid.cut(flux).sum(axis=2)
                rates += (totals.reshape(*rates.shape[:-1], 1) - rates) / self.contrast
            return rates

        steady = np.maximum(signal(light.flux), 0) + background if isinstance(light, Still) and not self.drift else None
        if self.detector == "photodiode":
            detector = (self.photodiode or Photodiode.checked({})).detector((white + background) / longer, background)
        else:
            most = _HEADROOM * white + background if steady is None else max(white + background, float(steady.max()))
            detector = counter(background, self.dead_time_s * _CLOCK_HZ / gate, most)

        def capture(number: int, start: int) -> tuple[Array, Array]:
            rng = stream(seed, "counts", 0, number)
            if steady is not None:
                return detector.read(steady, rng), light.mean(0, 0)
            opening = start + dark + (dark + gate) * np.arange(patterns, dtype=float)
            rates, flux = gated_readings(signal, light, opening / _CLOCK_HZ, gate / _CLOCK_HZ)
            return detector.read(np.maximum(rates * (1 + self.drift * opening / period), 0) + background, rng), flux

        settings = {
            "exposure_s": gate / _CLOCK_HZ,
            "frame_rate_hz": _CLOCK_HZ / period,
            "ratio": patterns / grid.pixels,
            "patterns": self.patterns,
        }
        operator = optics if detector.gain == 1 else replace(optics, gain=optics.gain * detector.gain)
        setup = Setup(operator, detector.noise, settings)
        return Mode(setup, fractions.Fraction(_CLOCK_HZ), period, 0, detector.dtype, capture, isinstance(light, Still))

    def stream(self, scene: Any, seed: int = 0) -> Iterator[tuple[Frame, Array | None]]:
        """Yield each frame with its truth, in bounded memory. A still scene's truth comes only with the first."""
        return self.mode(as_scene(scene, self.frames), seed).free_running(self.frames)

    def acquire(self, scene: Any, seed: int = 0) -> Measurement:
        """Measure a picture, an array of frames or a `Scene`. Its brightest value is full scale; estimates keep its units."""
        return Measurement.of(
            (frame for frame, _ in self.stream(scene, seed)), np.int64
        )  # so that differences can't wrap

    @property
    def is_ideal(self) -> bool:
        """Whether readings are plain Poisson counts through the stated operator."""
        return self.detector != "photodiode" and not (self.contrast or self.blur_px or self.drift or self.dead_time_s)

    @staticmethod
    def count_many(setup: Setup, pictures: Array, brightness: Array, rng: np.random.Generator) -> Array:
        """An ideal camera's counts for many pictures [picture, y, x, channel] at once, each dimmed by its own factor."""
        operator, planes = setup.operator, np.moveaxis(pictures, 3, 1)
        if isinstance(operator, BlockOperator):
            rates = operator.forward_many(planes)
        else:
            stacked = planes.reshape(-1, *planes.shape[2:])
            rates = replace(operator, shape=stacked.shape).forward(stacked)
        rates = rates.reshape(len(planes), -1)
        rates *= brightness.astype(np.float32)[:, None]
        return count_quickly(rates, float(setup.noise.background), rng).reshape(len(planes), *operator.reading_shape)

    def acquire_ordinary(self, scene: Any, seed: int = 0) -> Measurement:
        """What a camera with an ideal counter at each pixel counts in the same time, the stray light spread over all."""
        light = as_scene(scene, frames=1)
        operator = PixelOperator(light.shape, self.efficiency * self.photons(light.shape) / light.full_scale)
        grid = self._grid(light.shape)
        per_pixel = self._count(grid.pixels) * grid.size / math.prod(light.shape[1:])
        background = self.efficiency * self.background_photons * per_pixel + self.dark_counts
        rates = operator.forward(_blurred(light.mean(0, 0), self.blur_px)) + background
        return Measurement(count(rates, 0, stream(seed, "ordinary counts"))[None], operator, PoissonNoise(background))

    def rivals(self, scene: Scene, seed: int = 0) -> dict[str, Measurement]:
        """What a report sets beside this camera."""
        return {"ordinary camera": self.acquire_ordinary(scene, seed)}


@functools.lru_cache(maxsize=2)  # a data set shows the same patterns to every scene
def _operator(
    name: str, shape: tuple[int, ...], grid: Grid | None, size: tuple[int, ...], pairs: bool, seed: int, gain: float
) -> BlockOperator | TransformOperator:
    key = stream_key(seed, "patterns") if name in (*_RANDOM_BITS, "hadamard-scrambled", "raster") else 0
    if grid is None:
        return replace(orders.named_patterns(name, shape, size[2], pairs, key), gain=gain)
    if bits := _RANDOM_BITS.get(name):
        return BlockOperator(shape, RandomPatterns(key, bits, size), grid.block, grid.stride, gain / (2**bits - 1))
    check_size("a block's patterns", (*size[2:], 32), MAX_ARRAY_BYTES, "bytes")
    patterns = orders.named_patterns(name, (1, *grid.block), size[2], pairs, key).patterns(slice(None))
    levels = np.clip(patterns, 0, 1) if name == "fourier" else patterns > 0.5
    return BlockOperator(shape, levels.reshape(1, 1, *size[2:]), grid.block, grid.stride, gain)


def _blurred(flux: Array, sigma_px: float) -> Array:
    if not sigma_px:
        return flux
    from scipy.ndimage import gaussian_filter

    return np.asarray(gaussian_filter(flux, sigma_px, axes=(1, 2)))

"""Single-pixel optics: patterns split the light, and a detector counts what each one passes."""

import fractions
import functools
import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from camera_sim.camera import Camera, Mode, camera_costs
from camera_sim.scenes.light import Scene, Still, as_scene
from camera_sim.single_pixel.detectors import Detector, Photodiode, count_quickly, counter
from camera_sim.single_pixel.gating import gated_readings
from camera_sim.single_pixel.own_patterns import OwnPatterns, own_operator
from recon.measurement import (
    BlockOperator,
    Measurement,
    Operator,
    PixelOperator,
    PoissonNoise,
    Setup,
    TransformOperator,
)
from recon.measurement.basics import Array, InputError, Sides, check_size, stream, stream_key, unknown_name
from recon.measurement.basics.errors import MAX_ARRAY_BYTES, MAX_FRAMES
from recon.measurement.basics.settings import Count, Fraction, Natural, NonNegative, Positive, Real, one_of, setting
from recon.measurement.instrument import Batches
from recon.measurement.operators import Blurred, RandomPatterns, Shape, orders
from recon.measurement.operators.blur import checked_psf, gaussian_psf
from recon.measurement.operators.grid import Grid

_RANDOM_BITS = {"bernoulli": 1, "uniform": 8}
_DEFAULT_PHOTONS = 1e4
_DEFAULT_BLOCK = 8
_DEFAULT_RATIOS = {"raster": 1.0, "binned": 0.25}
_CLOCK_HZ = 10**9
_HEADROOM = 1000  # in the counts' type, for light that may grow
Photons = Annotated[Positive, Field(le=1e12)]
PATTERN_NAMES = (*_RANDOM_BITS, *orders.NAMES)
Psf = Annotated[tuple[tuple[float, ...], ...], BeforeValidator(lambda picture: checked_psf(picture).tolist())]
_NAMED = ", ".join(f"`{name}`" for name in orders.NAMES)


def _patterns(value: Any) -> str | OwnPatterns:
    if not isinstance(value, str):
        return value if isinstance(value, OwnPatterns) else OwnPatterns.of(value)
    if (name := orders.folded(value)) not in PATTERN_NAMES:
        raise ValueError(
            f"{unknown_name('patterns', value, PATTERN_NAMES)}; or give an array, or in a scenario its file"
        )
    return name


def _name_of(patterns: str | OwnPatterns) -> str:
    return patterns if isinstance(patterns, str) else patterns.name


Patterns = Annotated[Any, PlainValidator(_patterns), PlainSerializer(_name_of, when_used="json")]


class SinglePixelCamera(Camera):
    """A detector behind a mirror array, or one for each block. docs/single-pixel.md has the equations."""

    light_keys = ("photons_per_pixel", "peak")

    kind: Literal["single_pixel"] = "single_pixel"
    patterns: Patterns = setting(
        "bernoulli",
        f"Random: `bernoulli` (on or off) or `uniform` (256 greys). Or {_NAMED}. `hadamard` means cake-cutting. Or [your own](single-pixel.md#your-own-patterns), as an array or its file.",
    )
    block: Count | None = setting(None, "Side of a block. By default 8 for random patterns, or else the image.", le=256)
    stride: Count | None = setting(None, "Pixels between blocks. By default the block, so none overlap.")
    ratio: Positive | None = setting(
        None, "Measurements of a block / pixels of a block. By default 0.5; 1 for `raster`, 1/4 for `binned`.", le=4
    )
    measurements: Count | None = setting(None, "The same, as the number of patterns shown, complements included.")
    pairs: bool = setting(False, "Follow each pattern by its complement. Not for random patterns.")
    shared_patterns: bool = setting(False, "Show every block the same random patterns.")
    pattern_seed: Natural | None = setting(None, "Decides random patterns. By default `seed`.")
    photons_per_pixel: Photons | None = setting(
        None, "Sent by a full-scale pixel in the whole acquisition, per channel. 10,000 unless `peak` is given."
    )
    peak: Photons | None = setting(None, "The same budget, stated as photons in one measurement.")
    frames: Count = setting(1, "Times that the set of patterns is shown.", le=MAX_FRAMES)
    gate_s: Real = setting(1e-3, "For which each pattern is counted.", ge=1e-9, le=1e4)
    dark_phase_s: NonNegative = setting(44e-6, "While the mirrors change, before each gate.", le=1e4)
    contrast: Real | None = setting(None, "Light of a mirror that is on / off. Infinite by default.", gt=1)
    blur_px: NonNegative = setting(0.0, "Sigma of the optics' Gaussian blur.", le=100)
    psf: Psf | None = setting(None, "In place of `blur_px`: a measured point-spread function, [y, x], or its file.")
    psf_known: bool | None = setting(
        None,
        "Whether the lab knows the blur, so that the file states it. By default true of `psf`, and not of `blur_px`.",
    )
    coarse_throughput: Positive = setting(
        1.0,
        "The light of the coarsest Hadamard or Fourier patterns over that of fine ones, which diffract some away.",
        le=10,
    )
    drift: Real = setting(0.0, "The source's change over each frame, as a fraction of its start.", gt=-1, le=10)
    detector: Annotated[str, one_of("detector", "counter", "spectrometer", "photodiode")] = setting(
        "counter", "`counter`; `spectrometer`, which counts all channels behind the same patterns; or `photodiode`."
    )
    efficiency: Fraction = setting(1.0, "The detector's quantum efficiency.", gt=0)
    dark_counts: NonNegative = setting(0.0, "Mean counts in a measurement with no light.", le=1e12)
    background_photons: NonNegative = setting(0.0, "Mean stray photons on the detector in a measurement.", le=1e12)
    dead_time_s: NonNegative = setting(0.0, "For which a counter is blind after each count.")
    photodiode: Photodiode | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.peak is not None and self.photons_per_pixel is not None:
            raise ValueError("peak and photons_per_pixel state the same budget; give only one")
        if self.ratio is not None and self.measurements is not None:
            raise ValueError("ratio and measurements state the same number; give only one")
        if self.stride and self.stride > (self.block_side or 0):
            raise ValueError(f"a stride of {self.stride} would skip pixels; use at most the block, {self.block_side}")
        if self.block_side and not self._is_own:
            self.pattern_count(self.grid((1, self.block_side, self.block_side)))
        if self.pairs and self.patterns in _RANDOM_BITS:
            raise ValueError(
                f"{self.patterns} patterns don't come in pairs; name a family, such as hadamard or hadamard-scrambled"
            )
        if self.psf and self.blur_px:
            raise ValueError("psf and blur_px both state the blur; give only one")
        if self.coarse_throughput != 1 and (self.block_side or self._is_own or self.patterns in _DEFAULT_RATIOS):
            raise ValueError("coarse_throughput is for Hadamard or Fourier patterns that cover the whole image")
        if self.dead_time_s >= self.gate_s:
            raise ValueError(f"dead_time_s must be shorter than gate_s, {self.gate_s:g}; both are in seconds")
        if self.dead_time_s if self.detector == "photodiode" else self.photodiode:
            raise ValueError("dead_time_s is for a counter, and [instrument.photodiode] for detector = 'photodiode'")
        return self

    @property
    def block_side(self) -> int | None:
        """None if one detector sees the whole image."""
        return self.block or (_DEFAULT_BLOCK if self.patterns in _RANDOM_BITS else None)

    @property
    def _is_own(self) -> bool:
        return isinstance(self.patterns, OwnPatterns)

    def behind_optics(self, operator: Operator) -> Operator:
        if not (self.psf or self.blur_px):
            return operator
        return Blurred(operator, np.array(self.psf) if self.psf else gaussian_psf(self.blur_px))

    def _as_stated(self, operator: Operator) -> Operator:
        is_known = bool(self.psf) if self.psf_known is None else self.psf_known
        return self.behind_optics(operator) if is_known else operator

    def _throughput(self, optics: Operator) -> Array | float:
        """Of each pattern. It falls off with the number of edges, where light is diffracted out of the detector's reach."""
        if self.coarse_throughput == 1 or not isinstance(optics, TransformOperator):
            return 1.0
        return np.asarray(1 + (self.coarse_throughput - 1) / np.sqrt(np.where(optics.rows, orders.fineness(optics), 1)))

    def pattern_count(self, grid: Grid) -> int:
        """Measurements of a block."""
        pixels = grid.pixels
        asked = self.measurements or (round(self.ratio * pixels) if self.ratio else None)
        if asked == 0:
            raise InputError(f"a ratio of {self.ratio:g} leaves a block no measurement; use at least {1 / pixels:.3g}")
        if not self._is_own:
            return asked or max(1, round(_DEFAULT_RATIOS.get(self.patterns, 0.5) * pixels))
        count = own_operator(self.patterns, grid, self.pairs).reading_shape[-1]
        if asked not in (None, count):
            key = "measurements" if self.measurements else "ratio"
            raise InputError(
                f"there are {count} own patterns{' with their complements' * self.pairs}, but {key} asks for {asked}; leave it out"
            )
        return count

    def grid(self, shape: tuple[int, ...]) -> Grid:
        """The blocks of a scene, [channel, y, x]. Each has a detector."""
        block = (self.block_side,) * 2 if self.block_side else shape[1:]
        return Grid(shape[1:], block, (self.stride,) * 2 if self.stride else block)

    def _shares(self, shape: tuple[int, ...]) -> int:
        """Flux splitting: a pixel's photons are divided among all the measurements that can see it."""
        grid = self.grid(shape)
        return self.pattern_count(grid) * (grid.cover if self.stride else 1)

    def _peak(self, shape: tuple[int, ...]) -> float:
        return self.peak or (self.photons_per_pixel or _DEFAULT_PHOTONS) / self._shares(shape)

    def photons(self, shape: tuple[int, ...]) -> float:
        """What a full-scale pixel sends in the whole acquisition, however the budget was stated."""
        return self._peak(shape) * self._shares(shape)

    def pinned(self, shape: tuple[int, ...]) -> Self:
        grid = self.grid(shape)
        stated = {"peak": self._peak(shape), "ratio": self.pattern_count(grid) / grid.pixels}
        return self.model_copy(update=stated | {"photons_per_pixel": None, "measurements": None})

    def programmed(self, features: dict[str, Any]) -> Self:
        if features.get("SensorShutterMode") or features.get("SelectionMatrix"):
            raise InputError("a single-pixel camera has no shutter mode or selection matrix")
        values = dict(self)
        if (patterns := features.get("Patterns")) is not None:  # the detectors stay as they are
            values |= {"patterns": patterns, "block": self.block_side}
            if isinstance(patterns, OwnPatterns):
                values["ratio"] = None
            elif patterns in _RANDOM_BITS and not self.block_side:
                raise InputError("random patterns need a camera with instrument.block; use hadamard-scrambled")
        return self.checked(values | {"ratio": features.get("CompressionRatio") or values["ratio"]})

    def features(self) -> dict[str, Any]:
        return {"Patterns": _name_of(self.patterns)}

    def costs(self, scene: Any) -> dict[str, float]:
        """Each channel has its own detector, but a spectrometer counts as one."""
        light = as_scene(scene, self.frames)
        grid = self.grid(light.shape)
        count = self.pattern_count(grid)
        gate, dark = self._ticks()
        white = self.efficiency * self._peak(light.shape) * self._most_pixels_on(grid)
        steady = np.zeros(1) if isinstance(light, Still) and not self.drift else None
        detector = self._detector(white, self._background, steady, gate, 1.0)
        bits = detector.top.bit_length() if self.detector == "photodiode" else 8 * detector.dtype.itemsize
        detectors = grid.size * (1 if self.detector == "spectrometer" else light.shape[0])
        return camera_costs(count * (gate + dark) / _CLOCK_HZ, detectors, light.shape[0] * grid.size * count * bits)

    def _ticks(self) -> tuple[int, int]:
        """Of the gate, and of the dark phase."""
        return round(self.gate_s * _CLOCK_HZ), round(self.dark_phase_s * _CLOCK_HZ)

    @property
    def _background(self) -> float:
        return self.efficiency * self.background_photons + self.dark_counts

    def variances(self, shape: tuple[int, ...]) -> tuple[float, float]:
        """Of a reading, in the scene's units: in the dark, and what each full-scale pixel that is on adds."""
        peak = self.efficiency * self._peak(shape)
        detector = self._detector(peak * self.grid(shape).pixels, self._background, None, self._ticks()[0], 1.0)
        return float(np.mean(detector.noise.variance(np.zeros(1)))) / (detector.gain * peak) ** 2, 1 / peak

    def frame_count(self, scene: Any = None) -> int:
        return self.frames

    def with_fixed_design(self, seed: int) -> Self:
        seed = seed if self.pattern_seed is None else self.pattern_seed
        return self.checked(self.model_dump(exclude_unset=True) | {"pattern_seed": seed})

    def operator(self, shape: tuple[int, ...], seed: int, full_scale: float = 1.0) -> Operator:
        """From a scene, [channel, y, x], to mean counts without background."""
        grid = self.grid(shape)
        gain = self.efficiency * self._peak(shape) / full_scale
        if self._is_own:
            return _own(self.patterns, shape[0], grid, self.pairs, gain)
        channels = 1 if self.detector == "spectrometer" else shape[0]
        size = (channels, 1 if self.shared_patterns else grid.size, self.pattern_count(grid), grid.pixels)
        seed = seed if self.pattern_seed is None else self.pattern_seed
        return _operator(self.patterns, shape, grid if self.block_side else None, size, self.pairs, seed, gain)

    def mode(self, light: Scene, seed: int, exposure_s: float | None = None) -> Mode:
        usual, dark = self._ticks()
        gate = max(1, round(exposure_s * _CLOCK_HZ)) if exposure_s else usual
        longer = gate / usual
        optics = self.operator(light.shape, seed, light.full_scale / longer)
        grid = self.grid(light.shape)
        patterns = optics.reading_shape[-1]
        peak = self.efficiency * self._peak(light.shape) * longer
        period = patterns * (dark + gate)
        light = light.paced(period / _CLOCK_HZ, self.frames)
        background = longer * self._background
        lens = self.behind_optics(optics)
        throughput = self._throughput(optics)

        def signal(flux: Array) -> Array:
            rates = optics.forward(flux := lens.apply(flux) if isinstance(lens, Blurred) else flux)
            if self.contrast:
                totals = peak / light.full_scale * grid.cut(flux).sum(axis=2)
                rates += (totals.reshape(*rates.shape[:-1], 1) - rates) / self.contrast
            return rates * throughput

        steady = np.maximum(signal(light.flux), 0) + background if isinstance(light, Still) and not self.drift else None
        detector = self._detector(
            peak * self._most_pixels_on(grid) * float(np.max(throughput)), background, steady, gate, longer
        )

        def capture(number: int, start: int) -> tuple[Array, Array]:
            rng = stream(seed, "counts", 0, number)
            if steady is not None:
                return detector.read(steady, rng), light.mean(0, 0)
            opening = start + dark + (dark + gate) * np.arange(patterns, dtype=float)
            rates, flux = gated_readings(signal, light, opening / _CLOCK_HZ, gate / _CLOCK_HZ)
            return detector.read(np.maximum(rates * (1 + self.drift * opening / period), 0) + background, rng), flux

        timing = {"exposure_s": gate / _CLOCK_HZ, "frame_rate_hz": _CLOCK_HZ / period}
        settings = {**timing, "ratio": patterns / grid.pixels, "patterns": "own" if self._is_own else self.patterns}
        stated = self._as_stated(optics if detector.gain == 1 else optics.scaled(detector.gain))
        setup = Setup(stated, detector.noise, settings)
        return Mode(setup, fractions.Fraction(_CLOCK_HZ), period, 0, detector.dtype, capture, isinstance(light, Still))

    def _most_pixels_on(self, grid: Grid) -> float:
        """Of any pattern, with what the mirrors that are off leak."""
        if self._is_own:
            on = own_operator(self.patterns, grid, self.pairs).forward(np.ones((1, *grid.shape))).max()
            return float(on + (grid.pixels - on) / (self.contrast or math.inf))
        if self.pairs or self.patterns not in ("raster", "binned"):
            return grid.pixels
        side = 1 if self.patterns == "raster" else orders.bin_side(grid.pixels, self.pattern_count(grid))
        return side**2 + grid.pixels / (self.contrast or math.inf)

    def _detector(self, white: float, background: float, steady: Array | None, gate: int, longer: float) -> Detector:
        """One whose range suits a white scene's rate, or the steady rates if they are known."""
        if self.detector == "photodiode":
            return (self.photodiode or Photodiode.checked({})).detector((white + background) / longer, background)
        most = _HEADROOM * white + background if steady is None else max(white + background, float(steady.max()))
        return counter(background, self.dead_time_s * _CLOCK_HZ / gate, most)

    def acquire(self, scene: Any, seed: int = 0) -> Measurement:
        """Counts are 64-bit, so that their differences can't wrap."""
        return Measurement.of((frame for frame, _ in self.stream(scene, seed)), np.int64)

    def batches(self, shape: tuple[int, ...], seed: int) -> Batches | None:
        """Only for plain Poisson counts through the stated operator."""
        flaws = self.contrast, self.blur_px, self.psf, self.drift, self.dead_time_s, self.coarse_throughput != 1
        if self.detector == "photodiode" or any(flaws):
            return None
        mode = self.mode(Still(np.ones(shape)), seed)
        operator = mode.setup.operator

        def measure(pictures: Array, brightness: Array, rng: np.random.Generator) -> Array:
            rates = operator.forward(np.moveaxis(pictures, 3, 1)).reshape(len(pictures), -1)
            rates *= brightness.astype(np.float32)[:, None]
            return count_quickly(rates, float(mode.setup.noise.background), rng).reshape(-1, *operator.reading_shape)

        return Batches(mode.setup, mode.dtype, measure)

    def acquire_ordinary(self, scene: Any, seed: int = 0) -> Measurement:
        """What a camera with an ideal counter at each pixel counts in the same time, the stray light spread over all."""
        light = as_scene(scene, frames=1)
        operator = PixelOperator(Shape(light.shape), self.efficiency * self.photons(light.shape) / light.full_scale)
        grid = self.grid(light.shape)
        per_pixel = self.pattern_count(grid) * grid.size / operator.shape.pixels
        noise = PoissonNoise(self.efficiency * self.background_photons * per_pixel + self.dark_counts)
        counts = noise.sample(self.behind_optics(operator), light.mean(0, 0), stream(seed, "ordinary counts"))
        return Measurement(counts[None], self._as_stated(operator), noise)

    def baselines(self, picture: Array, seed: int) -> dict[str, Measurement]:
        return {"ordinary camera": self.acquire_ordinary(Still(picture, full_scale=1.0), seed)}


@functools.lru_cache(maxsize=2)  # a data set shows the same patterns to every scene
def _operator(name: str, shape: Sides, grid: Grid | None, size: Sides, pairs: bool, seed: int, gain: float) -> Operator:
    key = stream_key(seed, "patterns") if name in (*_RANDOM_BITS, "hadamard-scrambled", "raster") else 0
    if grid is None:
        return orders.named_patterns(name, shape, size[2], pairs, key).scaled(gain)
    if bits := _RANDOM_BITS.get(name):
        recipe = RandomPatterns(key, bits, size)
        return BlockOperator(Shape(shape), recipe, grid.block, grid.stride, gain / (2**bits - 1))
    check_size("a block's patterns", (*size[2:], 32), MAX_ARRAY_BYTES, "bytes")
    patterns = orders.named_patterns(name, (1, *grid.block), size[2], pairs, key).patterns(slice(None))
    levels = np.clip(patterns, 0, 1) if name == "fourier" else patterns > 0.5
    return BlockOperator(Shape(shape), levels.reshape(1, 1, *size[2:]), grid.block, grid.stride, gain)


@functools.lru_cache(maxsize=2)
def _own(patterns: OwnPatterns, channels: int, grid: Grid, pairs: bool, gain: float) -> Operator:
    operator = own_operator(patterns, grid, pairs).with_channels(channels)
    assert operator is not None
    return operator.scaled(gain)

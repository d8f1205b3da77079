"""A CMOS image sensor that multiplexes blocks of pixels into sigma-delta ADCs."""

import functools
from dataclasses import replace
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from camera_sim.camera import Camera, Mode, camera_costs
from camera_sim.scenes.light import Scene, Still, as_scene
from camera_sim.sensor import multiplexer
from camera_sim.sensor.chip import Chip
from camera_sim.sensor.pixels import Pixels
from camera_sim.sensor.sigma_delta import Converter, Selects
from recon.measurement import BlockOperator, InputError, Measurement, SensorNoise, Setup
from recon.measurement.basics import Array, stream
from recon.measurement.basics.errors import MAX_FRAMES
from recon.measurement.basics.settings import Count, Natural, Positive, Whole, Word, one_of, setting
from recon.measurement.operators import Mosaic, Shape
from recon.measurement.operators.wrappers import MOSAICS, mosaic_mask

RATIOS = {1.0: "1", 1 / 4: "1/4", 1 / 8: "1/8", 1 / 16: "1/16"}
Shutter = Annotated[str, one_of("shutter", "global", "rolling")]
_AsLists = BeforeValidator(lambda rows: rows.tolist() if isinstance(rows, np.ndarray) else rows)
Matrix = Annotated[tuple[tuple[float, ...], ...], _AsLists]


class BlockSensor(Camera):
    """The design of the sensor, and the mode that it runs in. docs/block-sensor.md has the equations."""

    kind: Literal["block_sensor"] = "block_sensor"
    ratio: Positive = setting(0.25, "Measurements of a block / pixels of a block: 1, 1/4, 1/8 or 1/16.")
    block: Whole = setting(16, "Side of a block, which shares that many ADCs.", ge=1, le=64)
    pixels_per_measurement: Count | None = setting(None, "Of a random selection. By default a quarter of the block.")
    selection: Annotated[Literal["random", "binned"], Word] = setting("random", "Random pixels, or plain binning.")
    selection_seed: Natural = setting(0, "Decides a random selection.")
    selection_matrix: Matrix | None = setting(
        None, "In place of `selection`: 0 and 1, [measurement, pixel]. A scenario may name a file that holds it."
    )
    photons_per_pixel: Positive = setting(
        5000, "On a full-scale pixel in one exposure. At the default efficiency, that many electrons.", le=1e12
    )
    frames: Count = setting(1, "Frames to acquire.", le=MAX_FRAMES)
    exposure_s: Positive | None = setting(None, "By default, as long as a frame's readout.", le=1e6)
    shutter: Shutter = setting("global", "`global`, or `rolling` by rows of blocks.")
    mosaic: Annotated[str, one_of("mosaic", *MOSAICS)] | None = setting(
        None, "A Bayer filter, such as `rggb`, over one die. By default each channel has its own die."
    )
    device_seed: Natural = setting(0, "Decides the fixed pattern, the defects and the mismatch.")
    calibration_frames: Natural = setting(32, "Dark and flat frames to average; 0 trusts the design.", le=4096)
    pixel: Pixels = Field(default_factory=Pixels)
    adc: Converter = Field(default_factory=Converter)

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if self.ratio not in RATIOS:
            nearest = sorted(RATIOS, key=lambda ratio: abs(np.log(ratio / self.ratio)))
            raise ValueError(
                f"the multiplexer can't make a ratio of {self.ratio:g}; the nearest are {RATIOS[nearest[0]]} and {RATIOS[nearest[1]]}"
            )
        if self.block % (unit := round(1 / self.ratio)):
            raise ValueError(
                f"a block of {self.block} can't share ratio {RATIOS[self.ratio]} among its ADCs; use {_nearest_multiples(self.block, unit)}"
            )
        if (self.pixels_per_measurement or 1) > self.block**2:
            raise ValueError(f"a block has only {self.block**2} pixels; use pixels_per_measurement of at most that")
        self.selects()
        return self

    @property
    def revision(self) -> int:  # type: ignore[override]
        return 2 if self.adc.is_dithered else 1

    def selects(self) -> Selects:
        """The multiplexer's programme, the same for every block."""
        pixels, measurements = self.block**2, round(self.ratio * self.block**2)
        if self.selection_matrix is not None:
            rows = multiplexer.matrix_rows(np.array(self.selection_matrix), measurements, pixels)
        elif self.selection == "binned" or self.ratio == 1:
            rows = multiplexer.binned_rows(self.block, self.ratio)
        else:
            picked = self.pixels_per_measurement or min(pixels // 4, self.adc.cycles)
            rows = multiplexer.random_rows(measurements, pixels, picked, self.selection_seed)
        return Selects.of(multiplexer.in_turn(rows, self.adc.cycles), pixels, self.adc)

    def in_mode(self, ratio: float, **changes: Any) -> BlockSensor:
        """The same device at another ratio, with a seeded or binned selection."""
        return BlockSensor.checked(dict(self) | {"ratio": ratio, "selection_matrix": None} | changes)

    def readout_ticks(self, height: int) -> int:
        """Each ADC converts `ratio` of its column's pixels."""
        return round(height * self.ratio) * self.adc.conversion_cycles

    def readout_s(self, height: int) -> float:
        return self.readout_ticks(height) / self.adc.clock_hz

    def exposure(self, height: int) -> float:
        """In seconds, as a whole number of clock cycles."""
        return max(1, round((self.exposure_s or self.readout_s(height)) * self.adc.clock_hz)) / self.adc.clock_hz

    def pinned(self, shape: tuple[int, ...]) -> Self:
        return self.model_copy(update={"exposure_s": self.exposure(shape[1])})

    def programmed(self, features: dict[str, Any]) -> Self:
        if features.get("Patterns") is not None:
            raise InputError("a block sensor has no mirrors; set its SelectionMatrix")
        values = dict(self) | {"shutter": features.get("SensorShutterMode") or self.shutter}
        if (ratio := features.get("CompressionRatio")) and ratio != self.ratio:
            values |= {"ratio": ratio, "selection_matrix": None}
        return self.checked(values | {"selection_matrix": features.get("SelectionMatrix", values["selection_matrix"])})

    def features(self) -> dict[str, Any]:
        return {"SensorShutterMode": self.shutter.capitalize()}

    def costs(self, scene: Any) -> dict[str, float]:
        """Its detectors are its pixels."""
        channels, height, width = as_scene(scene, self.frames).shape
        pixels = (1 if self.mosaic else channels) * height * width
        conversions = round(self.ratio * pixels)
        costs = camera_costs(
            max(self.exposure(height), self.readout_s(height)), pixels, conversions * self.adc.code_bits
        )
        return costs | {"adc_energy_uj": 1e-6 * conversions * self.adc.conversion_cycles * self.adc.energy_per_cycle_pj}

    def frame_count(self, scene: Any = None) -> int:
        return self.frames

    def filtered(self, flux: Array) -> Array:
        """What reaches the pixels, [die, y, x]."""
        return (flux * mosaic_mask(self.mosaic, flux.shape)).sum(axis=0, keepdims=True) if self.mosaic else flux

    def chip(self, shape: tuple[int, ...]) -> Chip:
        """The device for scenes [channel, y, x]. Each channel has a die of its own."""
        if any(side % self.block for side in shape[1:]):
            heights, widths = (_nearest_multiples(side, self.block) for side in shape[1:])
            raise InputError(
                f"{shape[1]} x {shape[2]} pixels don't tile into blocks of {self.block}; use a height of {heights} and a width of {widths}"
            )
        if self.mosaic and shape[0] != 3:
            raise InputError(f"a mosaic needs a scene of 3 channels (red, green and blue), not of {shape[0]}")
        return _chip(self._device(), (1, *shape[1:]) if self.mosaic else shape)

    def _device(self) -> Self:
        """Without what doesn't change the hardware or its calibration, as a key to their caches."""
        return self.model_copy(update={"frames": 1, "photons_per_pixel": 1.0, "shutter": "global"})

    def setup(self, shape: tuple[int, ...], full_scale: float = 1.0, longer: float = 1.0) -> Setup:
        """What a real sensor would report: the design's operator and noise, with the calibration of its own exposure.

        Args:
            longer: The exposure over the sensor's own.
        """
        chip = self.chip(shape)
        exposure_s = self.exposure(shape[1])
        codes_per_e = self.pixel.volts_per_e * self.adc.codes_per_v
        electrons = longer * self.pixel.quantum_efficiency * self.photons_per_pixel / full_scale
        dies = Shape(shape).with_channels(1 if self.mosaic else shape[0])
        block = chip.grid.block
        operator = BlockOperator(dies, chip.selects.weights[None, None], block, block, electrons * codes_per_e)
        more_dark_e = self.pixel.dark_current_e_per_s * exposure_s * (longer - 1)
        noise = _calibrated(self._device(), shape)
        dark_e2 = max(0.0, noise.pixel_variance_e2 + more_dark_e)
        background = noise.background + more_dark_e * codes_per_e
        noise = replace(noise, electrons_per_unit=electrons, pixel_variance_e2=dark_e2, background=background)
        period_s = max(longer * exposure_s, self.readout_s(shape[1]))
        settings = {"exposure_s": longer * exposure_s, "frame_rate_hz": 1 / period_s, "ratio": self.ratio}
        return Setup(Mosaic(operator, self.mosaic) if self.mosaic else operator, noise, settings)

    def mode(self, light: Scene, seed: int, exposure_s: float | None = None) -> Mode:
        height = light.shape[1]
        clock_hz = self.adc.clock_hz
        chip = self.chip(light.shape)
        exposure = max(1, round((exposure_s or self.exposure(height)) * clock_hz))
        readout = self.readout_ticks(height)
        longer = exposure / round(self.exposure(height) * clock_hz)
        setup = self.setup(light.shape, light.full_scale, longer)
        light = light.paced(max(exposure, readout) / clock_hz, self.frames)
        per_unit = longer * self.photons_per_pixel / light.full_scale
        steady = chip.arranged(self.filtered(light.flux) * per_unit) if isinstance(light, Still) else None
        # A rolling shutter exposes each row of blocks just before it is converted.
        bands = height // self.block if self.shutter == "rolling" and steady is None else 1

        def capture(number: int, start: int) -> tuple[Array, Array]:
            begins = range(start, start + readout, readout // bands)
            wholes = (light.mean(begin / clock_hz, (begin + exposure) / clock_hz) for begin in begins)
            views = (np.split(whole, bands, axis=1)[band] for band, whole in enumerate(wholes))
            flux = np.concatenate(list(views), axis=1) if bands > 1 else next(views)
            photons = chip.arranged(self.filtered(flux) * per_unit) if steady is None else steady
            return chip.read_out(photons, exposure / clock_hz, stream(seed, "frame", 0, number)), flux

        is_still = steady is not None
        return Mode(setup, Fraction(clock_hz), exposure, readout, self.adc.code_type, capture, is_still, chip.columns)

    def baselines(self, picture: Array, seed: int) -> dict[str, Measurement]:
        """One frame of the same device and light, read out in the conventional ways."""
        scene = Still(picture, full_scale=1.0)
        same = {"frames": 1, "exposure_s": self.exposure(scene.shape[1]), "selection": "binned"}
        modes = {"ordinary camera": 1.0} if self.ratio < 1 or self.selection_matrix else {}
        if self.ratio < 1 and (self.selection != "binned" or self.selection_matrix):
            modes["binned readout"] = self.ratio
        return {name: self.in_mode(ratio, **same).acquire(scene, seed) for name, ratio in modes.items()}


@functools.lru_cache(maxsize=4)
def _chip(sensor: BlockSensor, shape: tuple[int, ...]) -> Chip:
    return Chip.make(shape, sensor.block, sensor.pixel, sensor.adc, sensor.selects(), sensor.device_seed)


@functools.lru_cache(maxsize=4)  # a device is calibrated once, however many scenes it sees
def _calibrated(sensor: BlockSensor, shape: tuple[int, ...]) -> SensorNoise:
    from camera_sim.sensor.calibration import calibrate

    chip = sensor.chip(shape)
    pixel, adc = sensor.pixel, sensor.adc
    exposure_s = sensor.exposure(shape[1])
    codes_per_e = pixel.volts_per_e * adc.codes_per_v
    dark_e = pixel.dark_current_e_per_s * exposure_s
    read_variance = adc.thermal_variance + adc.quantisation_variance()
    background = adc.black_code + dark_e * codes_per_e
    noise = SensorNoise(1.0, dark_e + pixel.read_noise_e**2, read_variance, adc.top_code, background)
    if sensor.calibration_frames:
        plain = chip if sensor.ratio == 1 and sensor.selection_matrix is None else sensor.in_mode(1.0).chip(shape)
        noise = calibrate(chip, plain, noise, exposure_s, sensor.calibration_frames, sensor.device_seed)
    return noise


def _nearest_multiples(value: int, unit: int) -> str:
    return " or ".join(str(unit * count) for count in sorted({value // unit, -(-value // unit)} - {0}))

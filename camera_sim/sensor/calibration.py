"""Dark and flat calibration, from frames that the chip itself delivers."""

from dataclasses import replace
from typing import Any

import numpy as np

from camera_sim.sensor.chip import Chip
from recon.measurement import SensorNoise
from recon.measurement.basics import Array, in_threads, stream

_DEAD_BELOW = 0.2  # of the nominal response; the estimate of such a pixel comes from its neighbours


def calibrate(chip: Chip, plain: Chip, nominal: SensorNoise, exposure_s: float, frames: int, seed: int) -> SensorNoise:
    """Replace the design's dark level and gains by measured ones.

    Flats of the `plain`, uncompressed chip give each pixel's gain times its column's. A column's median separates the two, since in a
    compressed mode a pixel is read by other ADCs. Flats in that mode then give each reading's gain.
    """
    pixel, adc = chip.pixels.design, chip.converters.design
    flat_e = min(pixel.full_well_e, (adc.reference_v - adc.black_level_v) / pixel.volts_per_e) / 2

    def dark_and_response(device: Chip, mode: str) -> tuple[Array, Array]:
        def mean_codes(electrons: float, purpose: str) -> Array:
            photons = device.arranged(np.array(electrons / pixel.quantum_efficiency))
            streams = [stream(seed, purpose, 0, frame) for frame in range(frames)]
            codes = in_threads(lambda rng: device.read_out(photons, exposure_s, rng), streams)
            return sum((each.astype(float) for each in codes), np.zeros(())) / frames

        dark = mean_codes(0, f"{mode} dark")
        return dark, (mean_codes(flat_e, f"{mode} flat") - dark) / (flat_e * pixel.volts_per_e * adc.codes_per_v)

    dark, response = dark_and_response(plain, "uncompressed")
    pixel_gain = chip.grid.paste(response)
    alive = pixel_gain > _DEAD_BELOW
    columns = np.ma.median(np.ma.array(pixel_gain, mask=~alive), axis=1, keepdims=True).filled(1)
    pixel_gain = np.where(alive, pixel_gain / columns, 0)
    if chip is not plain:
        dark, response = dark_and_response(chip, "compressed")
    expected = chip.grid.cut(pixel_gain) @ chip.selects.weights.T
    reading_gain = np.divide(response, expected, out=np.ones_like(response), where=(expected > 0) & (response > 0))
    gains: dict[str, Any] = {"reading_gain": reading_gain.astype("f4"), "pixel_gain": pixel_gain.astype("f4")}
    read_variance = nominal.read_variance * (1 + 1 / frames)
    return replace(nominal, background=dark.astype("f4"), read_variance=read_variance, **gains)

"""Pixels: from photons to the voltage that a column sees."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import model_validator

from recon.measurement.basics import Array, stream
from recon.measurement.basics.settings import Fraction, NonNegative, Positive, Settings, setting


class Pixels(Settings):
    """A four-transistor pixel's design."""

    quantum_efficiency: Fraction = setting(1.0, "Electrons per photon.", gt=0)
    full_well_e: Positive = setting(10_000, "The most charge that a pixel holds.", le=1e7)
    conversion_gain_uv_per_e: Positive = setting(90.0, "The voltage of one electron.")
    dark_current_e_per_s: NonNegative = setting(50.0, "Charge that gathers with no light.", le=1e12)
    read_noise_e: NonNegative = setting(
        0.0, "Noise frozen in a pixel for the frame, which all its readings share. See also `adc.read_noise_uv`."
    )
    prnu: NonNegative = setting(0.01, "Spread of sensitivity between pixels, as a fraction.", le=0.2)
    dsnu_e: NonNegative = setting(3.0, "Spread of the dark level between pixels.")
    dead_fraction: Fraction = setting(0.0, "Pixels that gather nothing.")
    stuck_fraction: Fraction = setting(0.0, "Pixels that are always full.")
    hot_fraction: Fraction = setting(0.0, "Pixels with the dark current below.")
    hot_current_e_per_s: NonNegative = setting(1e5, "A hot pixel's dark current.", le=1e12)

    @model_validator(mode="after")
    def _defects_fit(self) -> Self:
        if self.dead_fraction + self.stuck_fraction + self.hot_fraction > 1:
            raise ValueError("the fractions of dead, stuck and hot pixels must add up to at most 1")
        return self

    @property
    def volts_per_e(self) -> float:
        return 1e-6 * self.conversion_gain_uv_per_e

    def make(self, shape: tuple[int, ...], device_seed: int) -> PixelArray:
        """One device's pixels. Each flaw has its own stream, so changing one leaves the others as they were."""
        response = np.maximum(0, 1 + self.prnu * stream(device_seed, "prnu").standard_normal(shape))
        offset_e = self.dsnu_e * stream(device_seed, "dsnu").standard_normal(shape)
        lot = stream(device_seed, "defects").random(shape)
        defect = np.digitize(lot, np.cumsum([self.dead_fraction, self.stuck_fraction, self.hot_fraction]))
        dead, stuck, hot = (defect == number for number in range(3))
        working = ~(dead | stuck)
        efficiency = self.quantum_efficiency * response * working
        dark_current = np.where(hot, self.hot_current_e_per_s, self.dark_current_e_per_s) * working
        offset_e += self.full_well_e * stuck
        return PixelArray(self, *(each.astype(np.float32) for each in (efficiency, dark_current, offset_e)))


@dataclass(frozen=True, eq=False)
class PixelArray:
    """Pixels with their fixed pattern, which no solver sees."""

    design: Pixels
    efficiency: Array
    dark_current_e_per_s: Array
    offset_e: Array

    def expose(self, photons: Array, exposure_s: float, rng: np.random.Generator) -> Array:
        """The signal in electrons: min(Poisson(efficiency photons + dark current x exposure), full well) + offset + noise."""
        from camera_sim.sensor.kernels import collect, normals

        signal = normals(rng, self.offset_e.shape)
        arrays = photons, self.efficiency, self.dark_current_e_per_s, self.offset_e, signal
        full_well = np.float32(math.floor(self.design.full_well_e))
        collect(*(array.reshape(-1) for array in arrays), np.float32(exposure_s), full_well)
        if self.design.read_noise_e:
            signal += normals(rng, signal.shape, self.design.read_noise_e)
        return signal

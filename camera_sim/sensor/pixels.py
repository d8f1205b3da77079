"""Pixels: from photons to the voltage that a column sees."""

import math
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from recon.measurement.basics import Array, stream
from recon.measurement.basics.settings import Fraction, NonNegative, Positive, Settings


class Pixels(Settings):
    """A four-transistor pixel's design."""

    quantum_efficiency: Annotated[Fraction, Field(gt=0)] = Field(1.0, description="Electrons per photon.")
    full_well_e: Annotated[Positive, Field(le=1e7)] = Field(10_000, description="The most charge that a pixel holds.")
    conversion_gain_uv_per_e: Positive = Field(90.0, description="The voltage of one electron.")
    dark_current_e_per_s: Annotated[NonNegative, Field(le=1e12)] = Field(
        50.0, description="Charge that gathers with no light."
    )
    read_noise_e: NonNegative = Field(
        0.0,
        description="Noise frozen in a pixel for the frame, which all its readings share. See also `adc.read_noise_uv`.",
    )
    prnu: Annotated[NonNegative, Field(le=0.2)] = Field(
        0.01, description="Spread of sensitivity between pixels, as a fraction."
    )
    dsnu_e: NonNegative = Field(3.0, description="Spread of the dark level between pixels.")
    dead_fraction: Fraction = Field(0.0, description="Pixels that gather nothing.")
    stuck_fraction: Fraction = Field(0.0, description="Pixels that are always full.")
    hot_fraction: Fraction = Field(0.0, description="Pixels with the dark current below.")
    hot_current_e_per_s: Annotated[NonNegative, Field(le=1e12)] = Field(1e5, description="A hot pixel's dark current.")

    @model_validator(mode="after")
    def _defects_fit(self) -> Self:
        if self.dead_fraction + self.stuck_fraction + self.hot_fraction > 1:
            raise ValueError("the fractions of dead, stuck and hot pixels must add up to at most 1")
        return self

    def make(self, shape: tuple[int, ...], device_seed: int) -> "PixelArray":
        """One device's pixels. Each flaw has its own stream, so changing one leaves the others as they were."""
        response = np.maximum(0, 1 + self.prnu * stream(device_seed, "prnu").standard_normal(shape))
        offset_e = self.dsnu_e * stream(device_seed, "dsnu").standard_normal(shape)
        lot = stream(device_seed, "defects").random(shape)
        dead, stuck, hot = (
            np.digitize(lot, np.cumsum([self.dead_fraction, self.stuck_fraction, self.hot_fraction])) == kind
            for kind in range(3)
        )
        working = ~(dead | stuck)
        return PixelArray(
            self,
            (self.quantum_efficiency * response * working).astype(np.float32),
            (np.where(hot, self.hot_current_e_per_s, self.dark_current_e_per_s) * working).astype(np.float32),
            (offset_e + self.full_well_e * stuck).astype(np.float32),
        )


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
        collect(
            *(array.reshape(-1) for array in arrays),
            np.float32(exposure_s),
            np.float32(math.floor(self.design.full_well_e)),
        )
        if self.design.read_noise_e:
            signal += np.float32(self.design.read_noise_e) * normals(rng, signal.shape)
        return signal

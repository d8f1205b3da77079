"""The noise of a camera or a photomultiplier, which gives codes for photons."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from recon.measurement.basics import Array
from recon.measurement.basics.errors import check_number
from recon.measurement.noise.base import Noise
from recon.measurement.noise.counting import count


@dataclass(frozen=True)
class DetectorNoise(Noise):
    """readings = background + gain x amplified(Poisson(A x / gain)) + Normal(0, read_noise^2), within 0 and `top_code`

    Attributes:
        gain: The mean reading of one photon.
        background: The offset, which the detector reads in the dark.
        excess: Multiplies the shot noise's variance, since each photon's gain is random: 2 for an EMCCD.
    """

    gain: float
    background: float = 0.0
    read_noise: float = 0.0
    excess: float = 1.0
    top_code: int | None = None

    kind = "detector"
    stored_fields = {"gain": "gain", "background": "background", "read_noise": "read_noise", "excess": "excess"}
    stored_fields |= {"top_code": "top_code"}
    units = "codes"

    def __post_init__(self) -> None:
        check_number("the gain", self.gain, least=1e-300)
        check_number("the offset", self.background, least=-np.inf)
        check_number("the read noise", self.read_noise)
        check_number("the excess", self.excess, least=1)
        self._derive(quantum=self.gain * self.excess)

    def variance(self, mean: Array) -> Array:
        return self.quantum * np.maximum(mean, 0) + self.read_noise**2

    def draw(self, mean: Array, rng: Generator) -> Array:
        photons = count(np.maximum(mean, 0) / self.gain, 0, rng)
        spread = self.excess - 1
        amplified = rng.gamma(photons / spread, spread) if spread else photons
        return self._clipped(rng.normal(self.background + self.gain * amplified, self.read_noise))

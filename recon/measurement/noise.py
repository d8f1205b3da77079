"""How readings scatter about what the operator predicts."""

import math
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np

from recon.measurement.errors import InputError
from recon.measurement.operators import Array


@dataclass(frozen=True)
class PoissonNoise:
    """Photons counted after mixing: readings ~ Poisson(A x + background), each independent.

    Attributes:
        background: Mean counts in a reading with the scene dark.
        dead_share: The counter's dead time over its gate. A rate r then gives the mean count r / (1 + r dead_share).
        dispersion: The variance over that of Poisson counts. If None, the solver looks for signs that it isn't 1.
    """

    background: float = 0.0
    dead_share: float = 0.0
    dispersion: float | None = None

    kind: ClassVar[str] = "poisson"
    units: ClassVar[str] = "counts"

    def __post_init__(self) -> None:
        if not 0 <= self.background < math.inf:
            raise InputError(f"the background must be 0 or more counts, not {self.background}")
        if not (0 <= self.dead_share < 1 and 0 < (1 if self.dispersion is None else self.dispersion) < math.inf):
            raise InputError("the dead time must be shorter than the gate, and the dispersion positive")

    def rates(self, counts: Array) -> Array:
        """What would have been counted without dead time."""
        return counts / np.maximum(1 - self.dead_share * counts, 1e-3) if self.dead_share else counts


@dataclass(frozen=True)
class GaussianNoise:
    """readings ~ Normal(A x + background, sigma^2 + shot_gain A x), each real component independent.

    Attributes:
        sigma: None if unknown. The solver then estimates it, and any background beyond the stated one.
        shot_gain: The reading of one photoelectron, if their shot noise counts.
        top_code: If there is one, a reading of this, or of 0, is saturated.
    """

    sigma: float | None = None
    background: float = 0.0
    shot_gain: float = 0.0
    top_code: int | None = None

    kind: ClassVar[str] = "gaussian"
    units: ClassVar[str] = "1"

    def __post_init__(self) -> None:
        if self.sigma is not None and not 0 <= self.sigma < math.inf:
            raise InputError(f"sigma must be 0 or more, not {self.sigma}")
        if not (math.isfinite(self.background) and 0 <= self.shot_gain < math.inf):
            raise InputError(
                f"the background and the shot gain must be finite, not {self.background} and {self.shot_gain}"
            )


@dataclass(frozen=True, eq=False)
class SensorNoise:
    """Photons counted before mixing, then converted: codes = background + reading_gain A (pixel_gain x + shot) + read.

    A pixel is exposed once and read many times, so readings share its shot noise. The gains and the background are
    the design's, or come from calibration; arrays are shaped like a frame's readings, or like the image.

    Attributes:
        electrons_per_unit: That a pixel gathers where the image is 1.
        pixel_variance_e2: Of a pixel in the dark.
        read_variance: Of a code, quantisation included; independent between readings.
        top_code: A reading of this, or of 0, is saturated: the true value lies somewhere beyond.
    """

    electrons_per_unit: float
    pixel_variance_e2: float
    read_variance: float
    top_code: int
    background: Array | float = 0.0
    reading_gain: Array | float = 1.0
    pixel_gain: Array | float = 1.0

    kind: ClassVar[str] = "sensor"
    units: ClassVar[str] = "codes"

    def __post_init__(self) -> None:
        if not all(np.isfinite(getattr(self, field.name)).all() for field in fields(self)):
            raise InputError("the sensor's noise model holds NaN or infinity")
        if (
            min(self.electrons_per_unit, np.min(self.reading_gain)) <= 0
            or min(self.pixel_variance_e2, self.read_variance, np.min(self.pixel_gain)) < 0
        ):
            raise InputError("the sensor's noise model holds a negative gain or variance")

    def shot_variance(self, image: Array) -> Array:
        """Of each pixel's signal, in the image's units."""
        electrons = self.electrons_per_unit * self.pixel_gain * np.maximum(image, 0)
        return (electrons + self.pixel_variance_e2) / self.electrons_per_unit**2


Noise = PoissonNoise | GaussianNoise | SensorNoise

"""How readings scatter about what the operator predicts."""

import math
from dataclasses import dataclass
from typing import ClassVar

from recon.measurement.errors import InputError


@dataclass(frozen=True)
class PoissonNoise:
    """Photons counted after mixing: readings ~ Poisson(A x + background), each independent.

    Attributes:
        background: Mean counts in a reading with the scene dark.
    """

    background: float = 0.0

    kind: ClassVar[str] = "poisson"
    units: ClassVar[str] = "counts"

    def __post_init__(self) -> None:
        if not 0 <= self.background < math.inf:
            raise InputError(f"the background must be 0 or more counts, not {self.background}")


@dataclass(frozen=True)
class GaussianNoise:
    """readings ~ Normal(A x + background, sigma^2), each real component independent.

    Attributes:
        sigma: None if unknown. The solver then estimates it, and any background beyond the stated one.
    """

    sigma: float | None = None
    background: float = 0.0

    kind: ClassVar[str] = "gaussian"
    units: ClassVar[str] = "1"

    def __post_init__(self) -> None:
        if self.sigma is not None and not 0 <= self.sigma < math.inf:
            raise InputError(f"sigma must be 0 or more, not {self.sigma}")
        if not math.isfinite(self.background):
            raise InputError(f"the background must be finite, not {self.background}")


Noise = PoissonNoise | GaussianNoise

"""What a user may state about a stack's noise. Whatever isn't stated is found from the stack."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from recon.measurement.basics.settings import Count, NonNegative, Positive, Real, Settings, one_of
from recon.measurement.noise.magnitude import MOST_COILS

PHOTONS = ("poisson", "poisson-gaussian", "emccd")
MAGNITUDES = ("rician", "chi")
KINDS = ("gaussian", *PHOTONS, *MAGNITUDES, "curve")
_USERS = {"sigma": ("gaussian", *MAGNITUDES), "coils": MAGNITUDES}
_USERS |= dict.fromkeys(("gain", "offset", "read_noise", "dark", "flat"), PHOTONS[1:])


class NoiseOptions(Settings):
    """`recon.denoise` describes these."""

    noise: Annotated[str, one_of("noise", *KINDS)] | None = None
    sigma: Any = None
    gain: Positive | None = None
    offset: Real | None = None
    read_noise: NonNegative | None = None
    coils: Annotated[Count, Field(le=MOST_COILS)] | None = None
    correlated: bool | None = None
    saturation: Real | None = None
    dark: Any = None
    flat: Any = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if not self.candidates:
            given = [name.replace("_", " ") for name, value in self if name in _USERS and value is not None]
            where = f"{self.noise} noise" if self.noise else "any one kind of noise"
            raise ValueError(
                f"{' and '.join(given)} can't be stated for {where}; docs/denoising.md lists what each has"
            )
        sigma = np.asarray(0 if self.sigma is None else self.sigma)
        if (
            sigma.dtype.kind not in "iuf"
            or sigma.ndim > 1
            or not 0 <= sigma.min(initial=0) <= sigma.max(initial=0) < np.inf
        ):
            raise ValueError("sigma must be 0 or more: one value, or one for each channel")
        if self.flat is not None and self.dark is None and self.offset is None:
            raise ValueError("flat frames need dark frames too, or the offset")
        return self

    @property
    def candidates(self) -> list[str]:
        """The kinds of noise that have all that is stated."""
        kinds = [self.noise] if self.noise else list(KINDS)
        if self.coils:
            kinds = [kind for kind in kinds if (kind == "rician") == (self.coils == 1)]
        return [
            kind
            for kind in kinds
            if all(kind in _USERS[name] for name, value in self if name in _USERS and value is not None)
        ]

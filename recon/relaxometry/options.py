"""What a user may set on a fit."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from recon.measurement.basics.settings import NonNegative, Positive, Real, Whole, one_of, setting
from recon.measurement.echoes.pulses import Pulses

REGULARIZATIONS = ("chi-square", "l-curve", "gcv", "none")
_SPELLINGS = {"chi2": "chi-square", "chisquare": "chi-square", "lcurve": "l-curve"}  # as in DECAES
_MOST_WINDOWS = 8


def _windows(value: Any) -> Any:
    if not isinstance(value, dict) or len(value) > _MOST_WINDOWS:
        raise ValueError(f"should be up to {_MOST_WINDOWS} names, each with two T2s: {{ long = [0.2, 0.8] }}")
    for name in value:
        if name == "myelin":
            raise ValueError("the cut-off sets the myelin window")
        if not re.fullmatch(r"[a-z][a-z0-9]{0,31}", str(name)):
            raise ValueError(f"a window's name goes into file names, so use small letters and digits, not '{name}'")
    return value


Seconds = Annotated[Real, Field(ge=0.0005, le=10)]
Regularization = Annotated[
    str,
    one_of("regularization", *REGULARIZATIONS),
    BeforeValidator(lambda name: _SPELLINGS.get(str(name).lower(), name)),
]


class FitOptions(Pulses):
    """What isn't given comes from the series: the slice profile too."""

    cutoff_s: Real | None = setting(
        None, "Myelin water has a shorter T2. By default midway to the main water, and at most 0.04.", ge=0.005, le=0.5
    )
    windows: Annotated[dict[str, tuple[NonNegative, Positive]], BeforeValidator(_windows)] = setting(
        {}, "More ranges of T2 to map, in seconds: `{ long = [0.2, 0.8] }`."
    )
    refocusing_deg: Real | None = setting(
        None, "In the slice's centre; by default fitted. With a B1 map it is the nominal angle.", ge=30, le=180
    )
    t1_s: Real = setting(1.0, "Assumed, for the stimulated echoes.", ge=0.05, le=10)
    regularization: Regularization = setting("chi-square", "`chi-square`, `l-curve`, `gcv` or `none`.")
    misfit_factor: Real = setting(
        1.001, "`chi-square` raises the squared misfit by this. Higher smooths, and lowers the fraction.", ge=1, le=2
    )
    shortest_t2_s: Seconds | None = setting(None, "Of the spectrum. By default just below the myelin water's.")
    longest_t2_s: Seconds | None = setting(None, "By default 2, or four times the last echo's time.")
    t2_points: Whole = setting(40, "Of the spectrum.", ge=10, le=200)
    coils: Whole | None = setting(
        None, "Summed in the magnitudes; 0 if they have no noise floor. By default found in air, else 1.", ge=0, le=64
    )
    noise_sigma: Positive | None = setting(None, "Per real component and coil, in the image's units.")
    use_first_echo: bool | None = setting(None, "By default true, unless it lies far off the train of the others.")

    @model_validator(mode="after")
    def _ranges_rise(self) -> Self:
        for name, (low, high) in self.windows.items():
            if low >= high:
                raise ValueError(f"window {name} should run from a shorter T2 to a longer one")
            if high < 0.003 or low >= (self.longest_t2_s or 2):
                raise ValueError(f"window {name} lies outside the spectrum; --window takes ms, and the key seconds")
        shortest, longest = self.shortest_t2_s or 0, self.longest_t2_s or 2
        if not shortest < (self.cutoff_s or 0.04) < longest:
            raise ValueError("the cut-off must lie between shortest_t2_s and longest_t2_s, all in seconds")
        return self

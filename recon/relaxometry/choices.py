"""What a fit took the scan to be: each choice, and whether it was given or found."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.echoes.pulses import Pulses
from recon.relaxometry.floor import Floor
from recon.relaxometry.options import FitOptions
from recon.relaxometry.pools import MAIN_BELOW_S, Pools
from recon.relaxometry.slice_profile import is_open

_SOURCES = {
    "given": "as given",
    "air": "found in air",
    "tissue": "found in the late echoes",
    "assumed": "assumed, as nothing shows it",
}


@dataclass(frozen=True, eq=False)
class Choices:
    """`options` are as given. `echo_times_s` are those that were fitted, and `first_left_out` says if one more came before.

    Attributes:
        pulses: The slice profile. If it `was_searched`, nothing was given about it.
        profile_doubt: What doubt about it adds to the fraction's standard deviation.
        floor: The noise's `sigma`, and the number of `coils` summed.
        pools: The typical T2s of myelin water and main water.
        first_echo_excess: In fluid, as a share, if it is large enough to count.
    """

    options: FitOptions
    echo_times_s: Array
    first_left_out: bool
    pulses: Pulses
    was_searched: bool
    profile_doubt: float
    has_b1_map: bool
    floor: Floor
    pools: Pools
    cutoff_s: float
    spectrum_t2_s: Array
    first_echo_excess: float = 0.0

    @property
    def nominal_deg(self) -> float:
        return self.options.refocusing_deg or 180.0

    @property
    def windows(self) -> dict[str, tuple[float, float]]:
        """Ranges of T2, in seconds."""
        main_below = MAIN_BELOW_S if self.cutoff_s < MAIN_BELOW_S else np.inf
        return {"myelin": (0.0, self.cutoff_s), "main": (self.cutoff_s, main_below)} | self.options.windows

    def repeat(self) -> dict[str, Any]:
        """The options that make these choices again, as for the other subjects of a study."""
        found = {"cutoff_s": self.cutoff_s, "use_first_echo": not self.first_left_out}
        found |= {"shortest_t2_s": float(self.spectrum_t2_s[0]), "longest_t2_s": float(self.spectrum_t2_s[-1])}
        return (
            self.options.model_dump(mode="json", exclude_none=True)
            | self.pulses.model_dump(mode="json", exclude_none=True)
            | found
        )

    def stored(self) -> dict[str, Any]:
        noise = {"sigma": self.floor.sigma, "coils": self.floor.coils, "source": self.floor.source}
        return {
            "choices": dict(self.lines()),
            "options": self.repeat(),
            "noise": noise,
            "echo_times_s": self.echo_times_s.tolist(),
            "spectrum_t2_s": self.spectrum_t2_s.tolist(),
            "windows_s": {
                name: [low, min(high, 2 * self.spectrum_t2_s[-1])] for name, (low, high) in self.windows.items()
            },
        }

    def lines(self) -> list[tuple[str, str]]:
        """A name and a sentence for each choice."""
        times, t2 = 1e3 * self.echo_times_s, 1e3 * self.spectrum_t2_s
        echoes = (
            f"{len(times)}, from {times[0]:.4g} to {times[-1]:.4g} ms" + "; the first is left out" * self.first_left_out
        )
        how = self.options.regularization
        how += f" x {self.options.misfit_factor:g}" * (how == "chi-square")
        spectrum = f"{len(t2)} T2s from {t2[0]:.3g} to {t2[-1]:.4g} ms; regularization {how}"
        named = {"echoes": echoes, "pulses": self._pulses(), "angle": self._angle(), "noise": self._noise()}
        return [*named.items(), ("cut-off", self._cutoff()), ("spectrum", spectrum)]

    def _pulses(self) -> str:
        pulses = self.pulses
        if pulses.slice_profile == "ideal":
            return "ideal: one angle through the slice" + ", which fits as well as any profile" * self.was_searched
        if isinstance(pulses.slice_profile, tuple):
            return "the table that was given"
        shape = "as given"
        if pulses.slice_profile:
            shape = f"like {pulses.slice_profile} pulses of time-bandwidth {pulses.time_bandwidth:g}"
        found = f"; found from the echoes, which adds {self.profile_doubt:.3f} to the fraction's deviation"
        return f"slice-selective, {shape}, refocusing {pulses.slice_ratio:.3g} slices" + found * is_open(self.options)

    def _angle(self) -> str:
        if self.has_b1_map:
            return f"the B1 map x {self.nominal_deg:g} degrees"
        return f"{self.nominal_deg:g} degrees, as given" if self.options.refocusing_deg else "fitted"

    def _noise(self) -> str:
        floor = self.floor
        if not floor.sigma:
            return "none was found, so there is no floor"
        if not floor.coils:
            return f"sigma {floor.sigma:.3g}, with no floor"
        sigma = f"sigma {floor.sigma:.3g}" + ", as given" * bool(self.options.noise_sigma)
        return f"{sigma}, with the floor of {floor.coils} coil{'s' * (floor.coils > 1)}, {_SOURCES[floor.source]}"

    def _cutoff(self) -> str:
        main = f"main water at {1e3 * self.pools.main_s:.0f} ms"
        why = (
            f"between myelin water at {1e3 * self.pools.myelin_s:.0f} ms and {main}"
            if self.pools.myelin_s
            else f"below {main}"
        )
        return f"{1e3 * self.cutoff_s:.3g} ms, {'as given' if self.options.cutoff_s else why}"

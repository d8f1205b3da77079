"""What a fit returns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recon.measurement.basics import Array
from recon.relaxometry.bases import Trains
from recon.relaxometry.choices import Choices
from recon.relaxometry.options import FitOptions


class Window(NamedTuple):
    """Maps of a range of T2s: its share of the water, and their geometric mean in seconds, NaN where it is empty."""

    fraction: Array
    t2: Array


@dataclass(frozen=True, eq=False, repr=False)
class Maps:
    """Fitted maps, shaped like one echo's image, and 0 outside `mask`.

    Attributes:
        t2, t2_sd: Of the single train that fits best, and its standard deviation, in seconds.
        mwf, mwf_sd: The myelin-water fraction, 0 to 1, and its standard deviation. NaN where the echoes don't determine it.
        reason: Why the fraction is NaN, as a key of `reasons`; elsewhere 0.
        t2_geometric: The geometric mean of the whole spectrum, in seconds.
        windows: By name: "myelin", "main" and any that were asked for.
        angle: The refocusing angle in the slice's centre, in degrees.
        residual: The root mean square of what the spectrum leaves, in the image's units.
        density: The spectrum's sum: the signal at time 0.
        spectra: [voxel of the mask, T2], at the times `spectrum_t2_s`. Negative only where nearby fluid rings.
        choices: What the fit took the scan to be. `choices.lines()` states it.
        warnings: A sentence for each thing that puts the maps in doubt.
    """

    t2: Array
    t2_sd: Array
    mwf: Array
    mwf_sd: Array
    reason: Array
    t2_geometric: Array
    windows: dict[str, Window]
    angle: Array
    residual: Array
    density: Array
    mask: Array
    spectra: Array
    choices: Choices
    reasons: dict[int, str]
    warnings: list[str]

    @property
    def spectrum_t2_s(self) -> Array:
        return self.choices.spectrum_t2_s

    @property
    def echo_times_s(self) -> Array:
        return self.choices.echo_times_s

    @property
    def options(self) -> FitOptions:
        """As given, with the cut-off that was used."""
        return self.choices.options.model_copy(update={"cutoff_s": self.choices.cutoff_s})

    def curve(self, voxel: int) -> Array:
        """The fitted echoes of one voxel of the mask, with no noise floor."""
        angle = self.angle[self.mask][[voxel]].astype(float)
        trains = Trains(self.echo_times_s, self.spectrum_t2_s, self.options.t1_s, self.choices.nominal_deg, angle)
        basis = trains.under(self.choices.pulses.profile())
        return np.asarray(self.spectra[voxel] @ basis.trains[0])

    def __repr__(self) -> str:
        return f"<Maps of {self.mask.sum():,} voxels; " + "; ".join(map(": ".join, self.choices.lines())) + ">"

"""What screening looks at, and the faults that it may find."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from recon.measurement import Frame, GaussianNoise, Noise
from recon.measurement.basics import Array


class Readings(NamedTuple):
    """A frame's signal, which of it counts, and its stated variance if there is one."""

    signal: Array
    valid: Array
    variance: Array | None


class Throughput(NamedTuple):
    """[measurement]: each pattern's light over the usual. `foreseen` follows from its fineness; `own` also heeds its pair's sum."""

    foreseen: Array
    own: Array
    scatter: float  # the variance of the truth about what is foreseen


@dataclass(frozen=True, eq=False)
class Findings:
    """A set of faults, each of which has its mend.

    Attributes:
        wild: Marks readings that are to be left out.
        drift: [measurement], the source over its value at the start.
        background: In each reading, beyond the stated one.
        dispersion: The noise's variance over the stated one, if they differ. Where none is stated, over 1.
        analogue_sigma: If the readings are no counts at all: the most that their noise can be.
        saturation: The value at which the readings stop, if the file doesn't state it.
    """

    wild: Array | None = None
    drift: Array | None = None
    throughput: Throughput | None = None
    background: float | None = None
    dispersion: float | None = None
    analogue_sigma: float | None = None
    saturation: float | None = None

    @property
    def mends(self) -> tuple[str, ...]:
        """The names of the faults that are there."""
        return tuple(name for name, value in vars(self).items() if value is not None)

    def without(self, name: str) -> Findings:
        return replace(self, **{name: None})

    def of_the_readings(self) -> Findings:
        """Without those that a revised noise model already holds."""
        return Findings(self.wild, self.drift, self.throughput)

    @property
    def levels(self) -> Array | None:
        """[measurement]: what multiplies the light."""
        if self.throughput is None:
            return self.drift
        return self.throughput.own * (1 if self.drift is None else self.drift)

    def noise(self, stated: Noise) -> Noise:
        stated = stated if self.saturation is None else stated.saturating(self.saturation)
        if self.analogue_sigma is None:
            return stated.revised(self.background or 0.0, self.dispersion)
        background = float(stated.background) + (self.background or 0.0)
        return GaussianNoise(self.analogue_sigma, background, saturation=stated.saturation)

    def tamed(self, frame: Frame) -> Frame:
        """The frame without its wild readings, and with its saturated ones known."""
        setup = replace(frame.setup, noise=Findings(saturation=self.saturation).noise(frame.setup.noise))
        return replace(frame, setup=setup, valid=frame.valid if self.wild is None else frame.used & ~self.wild)

"""What screening looks at, and what it finds."""

from dataclasses import dataclass
from typing import NamedTuple

from recon.measurement.basics import Array


class Readings(NamedTuple):
    """A frame's signal, which of it counts, and its stated variance if there is one."""

    signal: Array
    valid: Array
    variance: Array | None


@dataclass(frozen=True, eq=False)
class Findings:
    """What `screen` found.

    Attributes:
        wild: Marks readings that are to be left out.
        levels: [measurement], the source over its value at the start.
        background: In each reading, beyond the stated one.
        dispersion: The noise's variance over the stated one, if they differ. Where none is stated, over 1.
        from_pairs: Whether the dispersion comes from the sums of pairs, which hold none of the scene's detail.
        needs_trial: Whether an even texture would give the same dispersion, so that only a solve can tell.
    """

    wild: Array | None = None
    levels: Array | None = None
    background: float = 0.0
    dispersion: float | None = None
    from_pairs: bool = False
    needs_trial: bool = False

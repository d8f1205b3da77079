"""What is known of a log before it is read: from its patterns, and from the user."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Annotated

import numpy as np

from recon.measurement import Operator, TransformOperator
from recon.measurement.basics import Array
from recon.measurement.basics.settings import Natural, Settings, one_of, setting


class TableOptions(Settings):
    decimal: Annotated[str, one_of("decimal mark", "point", "comma")] | None = setting(None, "The decimal mark.")
    skip_lines: Natural | None = setting(None, "The lines above the first reading.")
    gaps: Annotated[str, one_of("gaps", "missing", "skip")] | None = setting(None, "What lines with no number are.")


@dataclass(frozen=True)
class Wanted:
    """The readings that a whole set of patterns makes. A log may stop early."""

    operator: Operator
    pairs: bool
    channel_axis: int | None

    @property
    def blocks(self) -> int:
        return prod(self.operator.reading_shape[1:-1])

    @property
    def each(self) -> int:
        """Readings of one block in one channel."""
        return self.operator.reading_shape[-1]

    @property
    def count(self) -> int:
        return self.blocks * self.each

    @property
    def is_paired(self) -> bool:
        is_stated = isinstance(self.operator, TransformOperator) and self.operator.is_paired
        return self.blocks == 1 and (self.pairs or is_stated)

    @cached_property
    def light(self) -> Array:
        """How many pixels' light each pattern passes."""
        return np.abs(self.operator.forward(np.ones(self.operator.shape))).ravel() / self.operator.peak

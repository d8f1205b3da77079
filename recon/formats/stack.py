"""A stack as it came from its file, with all that should survive in the output."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recon.measurement.basics import Array


@dataclass(frozen=True, eq=False)
class Stack:
    """`header` is the format's own record of the rest of the file, which a writer of the same `kind` carries over.

    Attributes:
        files: All that were read.
        channel_axis: If the file says. One past the last axis says that it has no channels.
    """

    array: Array
    kind: str
    files: list[Path]
    header: Any = None
    channel_axis: int | None = None
    no_data: float | None = None
    sigma: float | None = None
    bad_bands: list[int] = field(default_factory=list)
    wavelengths: list[float] | None = None
    wavelength_units: str | None = None

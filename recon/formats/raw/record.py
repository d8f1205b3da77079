"""A scanner's raw data, in the terms that all formats share. Sizes and directions are in the order slice, phase, readout."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recon.measurement.basics import Array, InputError, Sides

_COUNTERS = ("repetition", "slice", "echo", "kz", "ky", "samples", "centre", "before", "after")
_FLAGS = ("is_image", "is_calibration", "is_reversed")
_LINE = np.dtype([*((name, np.int32) for name in _COUNTERS), *((name, bool) for name in _FLAGS)])


def line_table(count: int, **columns: Array | int | bool) -> Array:
    """One row for each line. What isn't given is 0.

    Args:
        columns: `repetition`, `slice` and `echo` count as the file does, and `kz` and `ky` from the centre of k-space.
            Of the line's `samples`, number `centre` is the echo's peak, and some `before` and `after` are to be discarded.
            `is_image` and `is_calibration` say what it is for; with `is_reversed`, kx falls along it.
    """
    table = np.zeros(count, _LINE)
    for name, values in columns.items():
        table[name] = values
    return table


class Space(NamedTuple):
    matrix: Sides
    field_mm: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Raw:
    """The lines of a scan, with what its header says of them.

    Attributes:
        lines: A `line_table`.
        read: Gives the samples [coil, sample] of some lines, by their rising indices.
        encoded: What the lines encode. In a 2-D scan, the first side is 1.
        wanted: The picture that the protocol asks for.
        centres_mm: [line, 3]: the middle of its slice or slab, towards left, posterior and head.
        directions: [line, 3, 3]: the unit vectors along which the image's indices rise. They are 0 if unknown.
        is_transposed: For each line, whether the console shows its slice with the readout downwards.
        noise: A noise scan's lines, each [coil, sample], on the scale of one reading.
        echo_times_s: By the file's count of the echo.
    """

    lines: Array
    read: Callable[[Array], Iterable[Array]]
    coils: int
    encoded: Space
    wanted: Space
    centres_mm: Array
    directions: Array
    is_transposed: Array | None = None
    noise: Iterable[Array] = ()
    echo_times_s: Array | None = None
    repetition_s: float | None = None
    is_gradient_echo: bool = False


def unsupported(kind: str) -> InputError:
    return InputError(
        f"holds {kind} data, and only Cartesian scans with one line for each readout can be reconstructed"
    )

"""The one error that bad input raises, and the limits on size."""

import difflib
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

PathLike = str | os.PathLike[str]

MAX_IMAGE_VALUES = 2**28  # pixels x channels of one frame: 1000 x 1000 x 268
MAX_FRAME_READINGS = 2**29
MAX_PATTERN_VALUES = 2**33  # drawn from a recipe; stored patterns fall under MAX_ARRAY_BYTES
MAX_ARRAY_BYTES = 2**33  # any one array that is read whole
MAX_FRAMES = 10**8


class InputError(ValueError):
    """Input that can't be used. The message says why, and what would be right."""


@contextmanager
def naming(what: object) -> Iterator[None]:
    """Begin any `InputError` with the name of the file, or the key, that it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{what}: {error}") from error


def check_size(what: str, shape: Sequence[int], limit: int, unit: str = "values") -> None:
    """Refuse a declared size before anything is allocated for it."""
    size = math.prod(int(side) for side in shape)
    if size > limit:
        raise InputError(f"{what} would hold {size:,} {unit}; the limit is {limit:,}")


def check_number(name: str, value: Any, least: float = 0.0, most: float = math.inf) -> None:
    if value is not None and not (isinstance(value, Real) and least <= float(value) <= most and math.isfinite(value)):
        raise InputError(f"{name} must be a finite number from {least:g} to {most:g}, not {value!r}")


def check_version(found: int, known: int) -> None:
    if found > known:
        raise InputError(f"format version {found} is newer than this fewphoton reads ({known}); upgrade it")


def unknown_name(what: str, name: str, known: Iterable[str]) -> str:
    """A message for a name that isn't among `known`, with the nearest that is."""
    known = list(known)
    nearest = difflib.get_close_matches(name, known, n=1, cutoff=0.5)
    hint = f"did you mean '{nearest[0]}'? " if nearest else ""
    return f"unknown {what} '{name}'; {hint}{'The' if hint else 'the'} choices are {', '.join(known)}"


def dimensions(shape: Iterable[int]) -> str:
    """A shape as people write it: 4 x 8."""
    return " x ".join(map(str, shape)) or "a single number"

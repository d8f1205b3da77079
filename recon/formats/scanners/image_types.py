"""What DICOM's attributes say of an image. dcm2niix copies them into a sidecar."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

_NOT_MAGNITUDE = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY"}
_MAP = re.compile(r"MAP|^[TR][12].*UNSPECIFIED|LOCALIZER|PROJECTION|^MIP|SCREEN SAVE")


def _words(kinds: Iterable[str] | str) -> list[str]:
    return [str(each).strip().upper() for each in (kinds.split("\\") if isinstance(kinds, str) else kinds)]


def is_magnitude(kinds: Iterable[str] | str) -> bool:
    return not _NOT_MAGNITUDE & set(_words(kinds))


def is_map(kinds: Iterable[str] | str) -> bool:
    """Or any other picture that the console keeps with the echoes. An original magnitude is none, whatever else it is called."""
    words = _words(kinds)
    return any(map(_MAP.search, words)) and not (words[0] == "ORIGINAL" and "M" in words and "LOCALIZER" not in words)


def is_derived(kinds: Iterable[str] | str) -> bool:
    return _words(kinds)[:1] == ["DERIVED"]


def differences(first: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """The attributes that both have, and that differ by more than rounding."""

    def is_same(one: Any, another: Any) -> bool:
        is_number = isinstance(one, int | float) and isinstance(another, int | float)
        return math.isclose(one, another, rel_tol=0.01) if is_number else bool(one == another)

    return [name for name in first if name in other and not is_same(first[name], other[name])]

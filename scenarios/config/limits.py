"""What a sweep or a design can measure of a setting, and limits on that."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator

from recon.measurement.basics import InputError, unknown_name
from recon.measurement.basics.settings import Real, Settings, flattened, setting


class Quality(NamedTuple):
    """`sign` is 1 if higher is better, and -1 if nearer to 0 is. A value within `near` of the best is nearly as good."""

    label: str
    sign: int
    near: float


QUALITIES = {
    "psnr_db": Quality("PSNR, dB", 1, 1.0),
    "ssim": Quality("SSIM", 1, 0.01),
    "light_bias": Quality("Size of the bias in light", -1, 0.005),
    "resolution_px": Quality("Finest period recovered, pixels", -1, 0.25),
    "mwf_rms_error": Quality("RMS error of the myelin-water fraction", -1, 0.005),
    "t2_rms_error_s": Quality("RMS error of T2, s", -1, 0.001),
}
BY_TISSUE = ("mwf_rms_error", "t2_rms_error_s")
PICTURE_QUALITIES = [name for name in QUALITIES if name not in BY_TISSUE]


def of_tissue(quality: str, tissue: str) -> str:
    """The column of one tissue's error, such as mwf_rms_error_white_matter."""
    return f"{quality}_{re.sub(r'\W+', '_', tissue.lower()).strip('_')}"


def quality_named(name: str) -> Quality | None:
    for each in BY_TISSUE:
        if name.startswith(f"{each}_"):
            tissue = name.removeprefix(f"{each}_").replace("_", " ")
            return QUALITIES[each]._replace(label=f"{QUALITIES[each].label}, {tissue}")
    return QUALITIES.get(name)


def _flat(table: Any) -> Any:
    return flattened(table) if isinstance(table, Mapping) else table


Bounds = Annotated[dict[str, Real], BeforeValidator(_flat)]


class Limit(NamedTuple):
    """`sign` is 1 for a ceiling, and -1 for a floor."""

    name: str
    sign: int
    bound: float

    def __str__(self) -> str:
        return f"{'at_most' if self.sign > 0 else 'at_least'}.{self.name} = {self.bound:g}"

    def allows(self, values: Mapping[str, Any]) -> bool:
        """With room for rounding. A value that is missing, or no number, isn't allowed."""
        value = values.get(self.name)
        return isinstance(value, int | float) and self.sign * (value - self.bound) <= 1e-9 * abs(self.bound)


class Limited(Settings):
    """A table with constraints."""

    at_most: Bounds = setting({}, "Ceilings, by [name](design.md#costs-and-qualities): `{ scan_time_s = 600 }`.")
    at_least: Bounds = setting({}, "Floors, likewise: `{ frame_rate_hz = 30 }`.")

    @property
    def limits(self) -> list[Limit]:
        tables = {1: self.at_most, -1: self.at_least}
        return [Limit(name, sign, bound) for sign, table in tables.items() for name, bound in table.items()]

    def check_names(self, known: Iterable[str]) -> None:
        known = list(known)
        for limit in self.limits:
            if limit.name not in known:
                raise InputError(f"{limit}: {unknown_name('name', limit.name, known)}")


def why_none_fits(limits: Sequence[Limit], options: Sequence[Mapping[str, Any]]) -> str | None:
    """Name the limit that binds: the first that no option meets, among those that meet the limits before it."""
    alone = [limit for limit in limits if not any(map(limit.allows, options))]
    held: list[Limit] = []
    for limit in alone or limits:
        if not (allowed := list(filter(limit.allows, options))):
            others = f" together with {' and '.join(map(str, held))}" * bool(held)
            values = [each[limit.name] for each in options if isinstance(each.get(limit.name), int | float)]
            if not values:
                return f"{limit} can't be met, since nothing has such a value"
            return f"{limit} can't be met{others}; the nearest is {(min if limit.sign > 0 else max)(values):.4g}"
        options = allowed
        held.append(limit)
    return None

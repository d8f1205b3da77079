"""What a sweep's points cost, and the front of best trade-offs between cost and quality."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from recon.measurement.basics import Metrics
from recon.measurement.instrument import COSTS
from scenarios.config.batch import SweepSettings
from scenarios.config.limits import Quality, why_none_fits
from scenarios.report.page import Figure, Section, plot

MOST_ROWS = 200
FRONT_NAMES = ("front.png", *(f"front-{name}.png" for name in COSTS))
_TIMES = ("time_s", "scan_time_s")


@dataclass(frozen=True)
class Point:
    """One setting and method: the mean quality of its repeats with half of a 95 % interval, or why it failed.

    Attributes:
        values: Of the swept keys.
        measures: Those, and the means of its costs and qualities.
    """

    values: dict[str, Any]
    measures: dict[str, Any]
    mean: float
    margin: float
    error: str

    def cost(self, factors: Sequence[str]) -> float:
        def factor(name: str) -> float:
            value = self.measures[name.removeprefix("1/")]
            return float(1 / (value or 1e-300) if name.startswith("1/") or name == "frame_rate_hz" else value)

        return float(f"{math.prod(map(factor, factors)):.12g}")  # so that rounding breaks no tie


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def word(value: Any) -> str:
    return f"{value:g}" if is_number(value) else str(value)


def _varies(points: Sequence[Point], name: str) -> bool:
    return len({word(point.measures.get(name)) for point in points}) > 1


def _usual_costs(points: Sequence[Point], numeric: list[str]) -> list[list[str]]:
    """In order of precedence: detectors, if they vary; then the first key of numbers, or the time if that key moves it."""
    rest = defaultdict(list)
    for point in points:
        rest[repr([value for key, value in point.values.items() if key not in numeric[:1]])].append(point)
    groups = rest.values() if numeric else [list(points)]
    moved = [name for name in ("detectors", *_TIMES) if any(_varies(group, name) for group in groups)]
    names = ["detectors"] * _varies(points, "detectors") + (moved or numeric[:1])
    return [[name] for name in dict.fromkeys(names)] or [[]]


def front(points: Sequence[Point], factors: Sequence[str], sign: int) -> list[Point]:
    """Those that no other point matches in quality for less, or beats for the same."""
    kept: list[Point] = []
    for point in sorted(points, key=lambda point: (point.cost(factors), -sign * point.mean)):
        if not kept or sign * point.mean > sign * kept[-1].mean:
            kept.append(point)
    return kept


def trade_offs(
    points: Sequence[Point], settings: SweepSettings, name: str, quality: Quality, numeric: list[str]
) -> tuple[list[Section], Metrics]:
    """The cheapest setting that is good enough, the best one, and the front, all within the limits."""
    label, sign, near = quality
    metrics: Metrics = {"quality": name, "target": settings.target, "cheapest": None, "best": None, "front": []}
    if not (good := [point for point in points if not point.error]):
        return [Section(text=f"Every point failed; the first because {points[0].error}.")], metrics
    if reason := why_none_fits(settings.limits, [point.measures for point in good]):
        return [Section(text=f"No setting is allowed: {reason}.")], metrics | {"unmet": reason}
    allowed = [point for point in good if all(limit.allows(point.measures) for limit in settings.limits)]
    costs = [settings.cost] if settings.cost else _usual_costs(good, numeric)
    varying = [cost for cost in COSTS if _varies(good, cost)]

    def facts(point: Point) -> Metrics:
        return point.values | {key: point.measures[key] for key in COSTS if key in point.measures} | {name: point.mean}

    def table(rows: Sequence[Point]) -> dict[str, Any]:
        cells = [
            [*map(word, each.values.values()), *(f"{each.measures[cost]:.4g}" for cost in varying)] for each in rows
        ]
        scores = [f"{each.mean:.4g}" + f" ± {each.margin:.2g}" * bool(each.margin) for each in rows]
        columns = [*(key.removeprefix("instrument.") for key in rows[0].values), *map(COSTS.get, varying), label]
        return {"columns": columns, "rows": [[*row, score] for row, score in zip(cells, scores, strict=True)]}

    best = max(allowed, key=lambda point: sign * point.mean)
    target = best.mean - sign * near if settings.target is None else settings.target
    enough = [point for point in allowed if sign * point.mean >= sign * target]
    chosen = min(enough, key=lambda point: (*map(point.cost, costs), -sign * point.mean), default=None)
    wanted = f"a mean {name} of {target:.4g} or {'more' if sign > 0 else 'less'}"
    within = f" within {' and '.join(map(str, settings.limits))}" * bool(settings.limits)
    by = ", then ".join(" x ".join(factors) for factors in costs) or "quality alone"
    sections = [Section(text=f"The best setting{within}:", **table([best]))]
    if chosen:
        sections.append(Section(text=f"The cheapest setting{within}, by {by}, with {wanted}:", **table([chosen])))
    else:
        sections.append(Section(text=f"No setting{within} has {wanted}."))
    edge = front(allowed, costs[0], sign)
    if costs[0]:
        figures = [_drawn("front", good, allowed, costs[0], quality)]
        shown = [cost for cost in varying if [cost] != costs[0] and (cost != "frame_rate_hz")]
        figures += [_drawn(f"front-{cost}", good, allowed, [cost], quality) for cost in shown]
        text = f"By {' x '.join(costs[0])}. No other setting{within} is as good for less."
        sections.append(Section("The front of best trade-offs", text, **table(edge[:MOST_ROWS]), figures=figures))
    found = {"cheapest": chosen and facts(chosen), "best": facts(best), "front": list(map(facts, edge))}
    return sections, metrics | found | {"target": target, "cost": by}


def _drawn(
    name: str, points: Sequence[Point], allowed: Sequence[Point], factors: Sequence[str], quality: Quality
) -> Figure:
    def places(some: Sequence[Point]) -> tuple[list[float], list[float]]:
        return [point.cost(factors) for point in some], [point.mean for point in some]

    def draw(axes: Any) -> None:
        axes.plot(*places(allowed), ".", color="grey", label="other settings")
        if outside := [point for point in points if id(point) not in is_allowed]:
            axes.plot(*places(outside), "o", color="firebrick", fillstyle="none", label="outside the limits")
        axes.plot(*places(front(allowed, factors, quality.sign)), "o-", drawstyle="steps-post", label="front")
        if 0 < 15 * min(places(points)[0]) < max(places(points)[0]):
            axes.set_xscale("log")

    is_allowed = set(map(id, allowed))
    across = " x ".join("1 / frames/s" if each == "frame_rate_hz" else COSTS.get(each, each) for each in factors)
    return plot(name, f"{quality.label}, against {across}", across, quality.label, draw)

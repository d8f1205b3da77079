"""A sweep's table and page."""

import csv
import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from recon.measurement.basics import Metrics
from scenarios.config.batch import SweepSettings
from scenarios.report.page import PAGE_NAMES, Figure, Section, plot, write_page

_QUALITIES = {
    "psnr_db": ("PSNR, dB", 1, 1.0),
    "ssim": ("SSIM", 1, 0.01),
    "mwf_rms_error": ("RMS error of the myelin-water fraction", -1, 0.005),
}  # label, sign, near the best
_MOST_FIGURES, _MOST_ROWS = 24, 200
SWEEP_NAMES = (*PAGE_NAMES, "results.csv", *(f"curves-{at}.png" for at in range(1, _MOST_FIGURES + 1)))


@dataclass(frozen=True)
class _Point:
    """One setting and method: the mean of its repeats with half of a 95 % interval, or why it failed."""

    values: dict[str, Any]
    mean: float
    margin: float
    error: str


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _word(value: Any) -> str:
    return f"{value:g}" if _is_number(value) else str(value)


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run gets an apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def write_sweep_report(folder: Path, settings: SweepSettings, rows: list[Metrics], scenario: str) -> Metrics:
    """Write results.csv, with one row for each run and method, and the page. Returns the metrics."""
    keys = [*settings.values, "method"]
    scored = [name for name in (*_QUALITIES, "solver_seconds") if any(name in row for row in rows)]
    with (folder / "results.csv").open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.DictWriter(file, [*keys, "repeat", *scored, "error"])
        writer.writeheader()
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    quality = settings.quality or ("mwf_rms_error" if "mwf_rms_error" in scored else "psnr_db")
    points = _points(rows, keys, quality)
    numeric = [key for key in settings.values if all(_is_number(point.values[key]) for point in points)]
    costs = [key for key in settings.cost or numeric[:1] if key.removeprefix("1/") in numeric]
    sections, metrics = _verdict(points, quality, settings.target, costs)
    bands = ", with 95 % confidence bands" if settings.repeats > 1 else ""
    text = f"Means of {settings.repeats} repeats{bands}. Crosses are points that failed."
    figures = _curves(points, list(dict.fromkeys([*numeric[:1], *keys])), quality, metrics["target"])
    sections.append(Section("Curves", text, figures=figures))
    if failed := [point for point in points if point.error]:
        table = [[point.error, *map(_word, point.values.values())] for point in failed[:_MOST_ROWS]]
        sections.append(Section("Failed points", f"{len(failed)} of {len(points)}.", ["Reason", *keys], table))
    metrics |= {"points": len(points), "failed_points": len(failed)}
    return write_page(folder, "Sweep", [*sections, Section("The scenario", code=scenario)], metrics)


def _points(rows: list[dict[str, Any]], keys: list[str], quality: str) -> list[_Point]:
    groups = defaultdict(list)
    for row in rows:
        groups[repr([row[key] for key in keys])].append(row)
    points = []
    for group in groups.values():
        scores = np.array([row.get(quality) for row in group], float)
        unscored = "" if np.isfinite(scores).all() else f"it has no finite {quality}"
        error = next((row["error"] for row in group if row["error"]), unscored)
        count = len(group)
        margin = 0.0 if error or count < 2 else stdtrit(count - 1, 0.975) * scores.std(ddof=1) / math.sqrt(count)
        values = {key: group[0][key] for key in keys}
        points.append(_Point(values, math.nan if error else float(scores.mean()), float(margin), error))
    return points


def _verdict(points: list[_Point], quality: str, target: Any, costs: list[str]) -> tuple[list[Section], Metrics]:
    label, sign, near = _QUALITIES[quality]
    if not (good := [point for point in points if not point.error]):
        return [Section(text="Every point failed.")], {"quality": quality, "target": target, "cheapest": None}

    def cost(point: _Point) -> float:
        values = point.values
        return math.prod(1 / (values[key[2:]] or 1e-300) if key.startswith("1/") else values[key] for key in costs)

    best = max(good, key=lambda point: sign * point.mean)
    target = best.mean - sign * near if target is None else target
    enough = [point for point in good if sign * point.mean >= sign * target]
    chosen = min(enough, key=lambda point: (cost(point), -sign * point.mean), default=best)
    wanted = f"{quality} of {target:.4g} or {'more' if sign > 0 else 'less'}"
    cheapest = f"The cheapest setting, by {' x '.join(costs) or 'quality alone'}, with a mean {wanted}:"
    text = cheapest if enough else f"No setting has a mean {wanted}. The best:"
    table = [[key, _word(value)] for key, value in chosen.values.items()]
    table.append([label, f"{chosen.mean:.4g} ± {chosen.margin:.2g}"])
    found = chosen.values | {quality: chosen.mean} if enough else None
    return [Section(text=text, rows=table)], {"quality": quality, "target": target, "cheapest": found}


def _curves(points: list[_Point], keys: list[str], quality: str, target: float | None) -> list[Figure]:
    """The first key runs along the axis, the next that varies makes the lines, and the rest make further graphs."""
    across = keys[0]
    others = [key for key in keys[1:] if len({_word(point.values[key]) for point in points}) > 1]
    graphs: dict[str, dict[str, list[_Point]]] = defaultdict(lambda: defaultdict(list))
    for point in points:
        names = [f"{key.rpartition('.')[2]} = {_word(point.values[key])}" for key in others]
        graphs[", ".join(names[1:])][", ".join(names[:1])].append(point)
    is_numeric = all(_is_number(point.values[across]) for point in points)

    def draw(lines: dict[str, list[_Point]], axes: Any) -> None:
        for index, (name, line) in enumerate(lines.items()):
            line = sorted(line, key=lambda point: point.values[across]) if is_numeric else line
            values = [point.values[across] for point in line]
            x = np.array(values if is_numeric else [_word(value) for value in values])
            mean, margin = np.array([(point.mean, point.margin) for point in line]).T
            colour = axes.plot(x, mean, "o-", markersize=4, label=name)[0].get_color()
            axes.fill_between(x, mean - margin, mean + margin, color=colour, alpha=0.2, linewidth=0)
            failed = x[np.isnan(mean)]
            heights = [0.03 + 0.04 * index] * len(failed)
            axes.plot(failed, heights, "x", color=colour, transform=axes.get_xaxis_transform())
            if is_numeric and x.min() > 0 and x.max() > 15 * x.min():
                axes.set_xscale("log")
                axes.set_xticks(x[:: 1 + len(x) // 9], list(map(_word, x[:: 1 + len(x) // 9].tolist())))
                axes.minorticks_off()
        if target is not None:
            axes.axhline(target, color="k", linestyle="--", linewidth=1, label="target")

    label = _QUALITIES[quality][0]
    shown = enumerate(itertools.islice(graphs.items(), _MOST_FIGURES), 1)
    return [plot(f"curves-{at}", name or label, across, label, partial(draw, lines)) for at, (name, lines) in shown]

"""A sweep's table and page."""

import csv
import itertools
import math
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recon.measurement.basics import Metrics
from recon.measurement.instrument import COSTS
from scenarios.config.batch import SweepSettings
from scenarios.config.limits import QUALITIES, quality_named
from scenarios.report.page import PAGE_NAMES, Figure, Section, margin_of, plot, write_page
from scenarios.report.trade_offs import FRONT_NAMES, MOST_ROWS, Point, is_number, trade_offs, word

_MOST_FIGURES = 24
_CURVE_NAMES = [f"curves-{at}.png" for at in range(1, _MOST_FIGURES + 1)]
SWEEP_NAMES = (*PAGE_NAMES, "results.csv", *FRONT_NAMES, *_CURVE_NAMES)


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run gets an apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def write_sweep_report(folder: Path, settings: SweepSettings, rows: list[Metrics], scenario: str) -> Metrics:
    """Write results.csv, with one row for each run and method, and the page. Returns the metrics."""
    keys = [*settings.values, "method"]
    present = dict.fromkeys(name for row in rows for name in row)
    by_tissue = sorted(name for name in present if name not in QUALITIES and quality_named(name))
    scored = [name for name in (*QUALITIES, *by_tissue, *COSTS, "solver_seconds") if name in present]
    with (folder / "results.csv").open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.DictWriter(file, [*keys, "repeat", *scored, "error"])
        writer.writeheader()
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    name = settings.quality or ("mwf_rms_error" if "mwf_rms_error" in scored else "psnr_db")
    points = _points(rows, keys, scored, name)
    numeric = [key for key in settings.values if all(is_number(point.values[key]) for point in points)]
    quality = quality_named(name) or QUALITIES["psnr_db"]
    sections, metrics = trade_offs(points, settings, name, quality, numeric)
    bands = ", with 95 % confidence bands" if settings.repeats > 1 else ""
    text = f"Means of {settings.repeats} repeats{bands}. Crosses are points that failed."
    figures = _curves(points, list(dict.fromkeys([*numeric[:1], *keys])), quality.label, metrics["target"])
    sections.append(Section("Curves", text, figures=figures))
    if failed := [point for point in points if point.error]:
        table = [[point.error, *map(word, point.values.values())] for point in failed[:MOST_ROWS]]
        sections.append(Section("Failed points", f"{len(failed)} of {len(points)}.", ["Reason", *keys], table))
    metrics |= {"points": len(points), "failed_points": len(failed)}
    return write_page(folder, "Sweep", [*sections, Section("The scenario", code=scenario)], metrics)


def _points(rows: list[dict[str, Any]], keys: list[str], scored: list[str], quality: str) -> list[Point]:
    groups = defaultdict(list)
    for row in rows:
        groups[repr([row[key] for key in keys])].append(row)
    points = []
    for group in groups.values():
        columns = {name: np.array([row.get(name) for row in group], float) for name in (*scored, quality)}
        columns |= {name: np.abs(each) for name, each in columns.items() if name == "light_bias"}
        scores = columns[quality]
        unscored = "" if np.isfinite(scores).all() else f"it has no finite {quality}; results.csv names the qualities"
        error = next((row["error"] for row in group if row["error"]), unscored)
        margin = 0.0 if error else margin_of(scores) or 0.0
        values = {key: group[0][key] for key in keys}
        measures = values | {name: float(each.mean()) for name, each in columns.items() if np.isfinite(each).all()}
        points.append(Point(values, measures, math.nan if error else float(scores.mean()), margin, error))
    return points


def _curves(points: list[Point], keys: list[str], label: str, target: float | None) -> list[Figure]:
    """The first key runs along the axis, the next that varies makes the lines, and the rest make further graphs."""
    across = keys[0]
    others = [key for key in keys[1:] if len({word(point.values[key]) for point in points}) > 1]
    graphs: dict[str, dict[str, list[Point]]] = defaultdict(lambda: defaultdict(list))
    for point in points:
        names = [f"{key.rpartition('.')[2]} = {word(point.values[key])}" for key in others]
        graphs[", ".join(names[1:])][", ".join(names[:1])].append(point)
    is_numeric = all(is_number(point.values[across]) for point in points)

    def draw(lines: dict[str, list[Point]], axes: Any) -> None:
        for index, (name, line) in enumerate(lines.items()):
            line = sorted(line, key=lambda point: point.values[across]) if is_numeric else line
            values = [point.values[across] for point in line]
            x = np.array(values if is_numeric else [word(value) for value in values])
            mean, margin = np.array([(point.mean, point.margin) for point in line]).T
            colour = axes.plot(x, mean, "o-", markersize=4, label=name)[0].get_color()
            axes.fill_between(x, mean - margin, mean + margin, color=colour, alpha=0.2, linewidth=0)
            failed = x[np.isnan(mean)]
            heights = [0.03 + 0.04 * index] * len(failed)
            axes.plot(failed, heights, "x", color=colour, transform=axes.get_xaxis_transform())
            if is_numeric and x.min() > 0 and x.max() > 15 * x.min():
                axes.set_xscale("log")
                axes.set_xticks(x[:: 1 + len(x) // 9], list(map(word, x[:: 1 + len(x) // 9].tolist())))
                axes.minorticks_off()
        if target is not None:
            axes.axhline(target, color="k", linestyle="--", linewidth=1, label="target")

    shown = enumerate(itertools.islice(graphs.items(), _MOST_FIGURES), 1)
    return [plot(f"curves-{at}", name or label, across, label, partial(draw, lines)) for at, (name, lines) in shown]

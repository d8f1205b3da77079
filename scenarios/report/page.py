"""The frame of every report: one page that needs no other file, with its PNGs and metrics.json beside it."""

import base64
import io
import json
import math
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from recon.measurement.basics import Array
from scenarios.report.pictures import png_of, shown

_LONGEST_LABEL = 60
PAGE_NAMES = ("report.html", "metrics.json")
_SMALL_SIDE = 160  # pictures up to this wide show their pixels as squares; larger ones would only alias


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    png: bytes
    is_picture: bool = False
    is_small: bool = False

    @property
    def encoded(self) -> str:
        return base64.b64encode(self.png).decode()


@dataclass(frozen=True)
class Section:
    heading: str = ""
    text: str = ""
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    figures: Sequence[Figure] = ()
    code: str = ""


def picture(name: str, caption: str, image: Array, white: float | None = None) -> Figure:
    """An image, pixel for pixel."""
    return Figure(name, caption, png_of(shown(image, white)), is_picture=True, is_small=image.shape[1] <= _SMALL_SIDE)


def difference(name: str, caption: str, error: Array, limit: float) -> Figure:
    """A signed error, from blue at -limit through white to red at +limit."""
    error = np.atleast_3d(error)
    worst = np.take_along_axis(error, np.abs(error).argmax(axis=2)[..., None], axis=2) / (limit or 1)
    worst = np.clip(worst, -1, 1)
    ends = np.where(worst > 0, [0.70, 0.09, 0.17], [0.13, 0.40, 0.67])
    return picture(name, f"{caption}: blue is -{limit:.2g}, red is +{limit:.2g}", 1 + np.abs(worst) * (ends - 1), 1.0)


def colour_map(name: str, caption: str, values: Array, inside: Array, low: float, high: float) -> Figure:
    """A map in colour, white outside, above a bar that runs from `low` to `high`."""
    from matplotlib import colormaps

    height, width = values.shape
    bar = np.full((max(2, height // 20), width), np.nan)
    bar[len(bar) // 3 + 1 :] = np.linspace(0, 1, width)
    levels = np.concatenate([np.where(inside, (values - low) / (high - low or 1), np.nan), bar])
    colours = colormaps["viridis"].with_extremes(bad="white")(levels)[..., :3]
    return picture(name, f"{caption}: the bar runs from {low:.3g} to {high:.3g}", colours, 1.0)


def plot(name: str, caption: str, x_label: str, y_label: str, draw: Callable[[Any], object]) -> Figure:
    """A graph, which `draw` puts on the matplotlib axes that it is given. Labels are never read as mathematics."""
    from matplotlib.category import StrCategoryFormatter
    from matplotlib.figure import Figure as Canvas

    canvas = Canvas(figsize=(5.6, 3.5), layout="constrained")
    axes = canvas.subplots()
    draw(axes)
    axes.set_xlabel(_printable(x_label), parse_math=False)
    axes.set_ylabel(_printable(y_label), parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    # By itself, the legend would leave out any name that starts with _, as Matplotlib's own "_child0" does.
    drawn: list[Any] = [*axes.lines, *axes.patches, *axes.collections, *axes.containers]
    named = [each for each in drawn if not re.fullmatch(r"|_(child|container)\d+|_nolegend_", each.get_label() or "")]
    if named:
        legend = axes.legend(named, ["x"] * len(named), fontsize="small")
        for text, each in zip(legend.get_texts(), named, strict=True):
            text.set(text=_printable(each.get_label()), parse_math=False)
    if isinstance(axes.xaxis.get_major_formatter(), StrCategoryFormatter):
        words = [_printable(text.get_text()) for text in axes.get_xticklabels()]
        axes.set_xticks(axes.get_xticks(), words, parse_math=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        canvas.savefig(buffer := io.BytesIO(), format="png", dpi=150)
    return Figure(name, caption, buffer.getvalue())


def _printable(label: str) -> str:
    """On one line, and short enough to leave the graph its room."""
    text = "".join(letter if letter.isprintable() else " " for letter in label)
    return text if len(text) <= _LONGEST_LABEL else f"…{text[-_LONGEST_LABEL:]}"


def write_page(folder: Path, title: str, sections: Sequence[Section], metrics: dict[str, Any]) -> dict[str, Any]:
    """Write report.html, its figures and metrics.json. Returns the metrics as stored: null for what isn't finite."""
    source = Path(__file__).with_name("page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True)
    (folder / "report.html").write_text(template.render(title=title, sections=sections), "utf-8", errors="replace")
    for section in sections:
        for figure in section.figures:
            (folder / f"{figure.name}.png").write_bytes(figure.png)
    stored: dict[str, Any] = json.loads(json.dumps(metrics), parse_constant=lambda _: None)
    (folder / "metrics.json").write_text(json.dumps(stored, indent=2) + "\n")
    return stored


def margin_of(values: Array) -> float | None:
    """Half of the 95 % interval of their mean, by Student's t. None for a single value."""
    from scipy.special import stdtrit

    count = len(values)
    return float(stdtrit(count - 1, 0.975) * values.std(ddof=1) / math.sqrt(count)) if count > 1 else None


def number(value: float | None, digits: int = 2) -> str:
    """A table's cell."""
    return "–" if value is None or math.isnan(value) else f"{value:,.{digits}f}"

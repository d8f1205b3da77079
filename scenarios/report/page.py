"""The frame of every report: one page that needs no other file, with its PNGs and metrics.json beside it."""

import base64
import io
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from recon.measurement.basics import Array
from scenarios.report.pictures import png_of, shown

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
    """A graph, which `draw` puts on the matplotlib axes that it is given."""
    from matplotlib.figure import Figure as Canvas

    canvas = Canvas(figsize=(5.6, 3.5), layout="constrained")
    axes = canvas.subplots()
    draw(axes)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, fontsize="small")
    canvas.savefig(buffer := io.BytesIO(), format="png", dpi=150)
    return Figure(name, caption, buffer.getvalue())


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


def number(value: float | None, digits: int = 2) -> str:
    """A table's cell."""
    return "–" if value is None or math.isnan(value) else f"{value:,.{digits}f}"

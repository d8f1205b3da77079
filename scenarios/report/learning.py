"""What the published methods show of their work: the atoms, and the objective by iteration."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from recon.estimate import Learning
from recon.measurement.basics import Array
from scenarios.report.page import Section, picture, plot


def learning_names(methods: Sequence[str]) -> list[str]:
    return [f"{figure}-{method}.png" for figure in ("atoms", "objective") for method in methods]


def learning(results: Mapping[str, Learning]) -> list[Section]:
    """The sections for those of the results, by method, that have anything to show."""
    sheets, curves = [], []
    for method, each in results.items():
        if each.atoms is not None:
            caption = f"{method}: {len(each.atoms)} atoms, each stretched to full contrast"
            sheets.append(picture(f"atoms-{method}", caption, _sheet(each.atoms), 1.0))
        if each.objective is not None:
            caption = f"{method}, with lambda = {each.chosen['penalty']:.3g}"
            curves.append(plot(f"objective-{method}", caption, "iteration", "objective", partial(_draw, each)))
    sections = [Section("Learned atoms", figures=sheets), Section("Objective by iteration", figures=curves)]
    return [section for section in sections if section.figures]


def _draw(result: Learning, axes: Any) -> None:
    objective = np.asarray(result.objective)
    kept = result.chosen["iterations"]
    axes.plot(objective)
    if 0 < 10 * objective.min() < objective.max():
        axes.set_yscale("log")
    if kept < len(objective) - 1:
        axes.axvline(kept, color="k", linestyle="--", linewidth=1, label="kept: best on held-out counts")


def _sheet(atoms: Array) -> Array:
    """The atoms in a square, with white lines between them."""
    atoms = atoms.real if atoms.shape[3] == 3 else atoms.real[..., :1]
    low, spread = atoms.min(axis=(1, 2, 3), keepdims=True), np.ptp(atoms, axis=(1, 2, 3), keepdims=True)
    atoms = np.divide(atoms - low, spread, out=np.full_like(atoms, 0.5), where=spread > 1e-6)
    across = math.ceil(math.sqrt(len(atoms)))
    tiles = np.pad(atoms, [(0, -len(atoms) % across), (0, 1), (0, 1), (0, 0)], constant_values=1)
    _, height, width, channels = tiles.shape
    return tiles.reshape(-1, across, height, width, channels).swapaxes(1, 2).reshape(-1, across * width, channels)

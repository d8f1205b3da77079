"""The part of a report that shows a stack's noise, and whether what was removed looks like it."""

from typing import Any

import numpy as np

from recon.measurement.basics import Array
from recon.stacks.denoising import Denoised
from recon.stacks.noise.blocks import frequencies
from recon.stacks.noise.check import SURE
from recon.stacks.noise.model import NoiseModel
from scenarios.report.page import Section, plot


def noise_sections(result: Denoised) -> list[Section]:
    model, check = result.model, result.check
    if model is None:
        return []
    figures = []
    if any(len(points.means) for points in model.points):
        caption = "Dots are measured in flat blocks, and lines are the model"
        figures.append(plot("variance", caption, "mean", "variance", lambda axes: _laws(model, axes)))
    if check is None:
        return [Section("The noise", f"{model}.", figures=figures)]

    def spectra(axes: Any) -> None:
        power = np.ones_like(check.spectrum) if model.spectra is None else model.spectra.sum(axis=0)
        axes.plot(*_rings(power / power.mean()), "k--", linewidth=1, label="the model")
        axes.plot(*_rings(check.spectrum), "o-", markersize=4, label="what was removed")
        axes.set_ylim(bottom=0)

    figures.append(plot("noise-spectrum", "The noise's spectrum", "cycles per pixel", "relative power", spectra))
    verdict = " ".join(result.warnings) or "It looks like that noise; some always stays where there is detail."
    text = f"{model}. What was removed has {check.variance:.2f} times the model's variance. {verdict}"
    return [Section("The noise", text, figures=figures)]


def _laws(model: NoiseModel, axes: Any) -> None:
    """Where channels have their own sigmas but were measured together, the middle one stands for them."""
    laws = model.laws
    if len(laws) > len(model.points) and model.sigmas is not None:
        laws = [laws[np.argsort(model.sigmas)[len(laws) // 2]]]
    for number, (law, points) in enumerate(zip(laws, model.points, strict=True)):
        if len(points.means):
            label = f"channel {number}" if len(laws) > 1 else "measured"
            points = points.where_flat(SURE * points.flat.max())
            (dots,) = axes.plot(points.means, points.variances, "o", markersize=4, label=label)
            means = np.linspace(points.means.min(), points.means.max(), 200)
            axes.plot(
                means,
                law.variance(means),
                color=dots.get_color(),
                linewidth=1,
                label=None if len(laws) > 1 else "the model",
            )
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])


def _rings(power: Array) -> tuple[Array, Array]:
    """A block's spectrum, averaged over rings of frequency."""
    rings = np.rint(len(power) * np.hypot(*frequencies(len(power)))).astype(int)
    counts = np.bincount(rings)
    return (np.arange(len(counts)) / len(power) / 2)[1:], (np.bincount(rings, power.ravel()) / np.maximum(counts, 1))[
        1:
    ]

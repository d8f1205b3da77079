"""The report on a denoised stack."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.stack import Stack
from recon.measurement.basics import Array, Metrics, dimensions
from recon.measurement.io.outputs import Names
from recon.stacks.denoising import Denoised
from scenarios.report.learning import learning, learning_names
from scenarios.report.noise import noise_sections
from scenarios.report.page import PAGE_NAMES, Figure, Section, difference, picture, plot, write_page

_SPECTRA = (0.3, 0.6, 0.95)  # quantiles of brightness at which pixels are picked


def denoising_names(method: str) -> Names:
    """Of the files that the report may have."""
    pictures = re.compile(r"(noisy|denoised|difference)-(colour|channel-[0-9]+)\.png")
    graphs = (f"{name}.png" for name in ("spectra", "noise", "variance", "noise-spectrum"))
    return [*PAGE_NAMES, pictures, *graphs, *learning_names([method])]


def write_denoising_report(folder: Path, stack: Stack, result: Denoised, method: str) -> dict[str, Any]:
    """Show the middle frame, by magnitude if it is complex. Returns the metrics."""
    noisy, clean = (result.layout.stacked(each) for each in (stack.array, result.image))
    middle = noisy.shape[1] // 2
    noisy, clean = (np.abs(each[:, middle]) if np.iscomplexobj(each) else each[:, middle] for each in (noisy, clean))
    bands = np.flatnonzero(np.isfinite(result.sigmas))
    text = f"{dimensions(result.image.shape)}, by {method}. {len(bands)} of {len(clean)} channels were denoised."
    sections = [Section(text=text)]
    if len(bands):
        touched = np.isfinite(clean[bands[0]]) & (clean[bands[0]] != noisy[bands[0]].astype(np.float32))
        touched = touched if touched.any() else np.isfinite(clean[bands[0]])
        sections += noise_sections(result)
        sections += _pictures(noisy, clean, touched, bands, result.sigmas)
        if len(bands) > 3:
            sections.append(Section("By channel", figures=_curves(stack, noisy, clean, touched, result.sigmas)))
    metrics: Metrics = {
        "method": method,
        "noise": result.noise,
        "sigmas": result.sigmas.tolist(),
        **result.learning.chosen,
    }
    if result.model:
        metrics |= {"noise_model": str(result.model), "noise_parameters": result.model.parameters()}
        metrics |= {"neighbour_correlation": result.model.correlation, "warnings": result.warnings}
        metrics["removed_variance_ratio"] = result.check and result.check.variance
    return write_page(folder, "Denoising", sections + learning({method: result.learning}), metrics)


def _pictures(noisy: Array, clean: Array, touched: Array, bands: Array, sigmas: Array) -> list[Section]:
    """Colour if there are three channels; otherwise the first, middle and last."""
    picks = {f"channel {band}": [band] for band in bands[[0, len(bands) // 2, -1]]}
    picks = {"colour": list(bands)} if len(clean) == len(bands) == 3 else picks
    sections = []
    for label, chosen in picks.items():
        masked = (np.where(touched, each[chosen], 0).astype(np.float32) for each in (noisy, clean))
        before, after = (np.nan_to_num(np.moveaxis(each, 0, -1)) for each in masked)
        white = float(np.quantile(after, 0.999))
        name = label.replace(" ", "-")
        figures = [
            picture(f"noisy-{name}", "Noisy", before, white),
            picture(f"denoised-{name}", "Denoised", after, white),
            difference(f"difference-{name}", "What was removed", before - after, 3 * float(sigmas[chosen].max())),
        ]
        sections.append(Section(label.capitalize(), figures=figures))
    return sections


def _curves(stack: Stack, noisy: Array, clean: Array, touched: Array, sigmas: Array) -> list[Figure]:
    named = stack.wavelengths is not None and len(stack.wavelengths) == len(clean)
    positions = np.array(stack.wavelengths) if named else np.arange(len(clean))
    label = f"wavelength, {stack.wavelength_units or 'as in the file'}" if named else "channel"
    used = np.isfinite(sigmas)
    order = np.argsort(clean[np.flatnonzero(used)[used.sum() // 2]][touched])
    pixels = np.argwhere(touched)[[order[int(quantile * len(order))] for quantile in _SPECTRA]]

    def spectra(axes: Any) -> None:
        for y, x in pixels:
            (line,) = axes.plot(positions, np.where(used, clean[:, y, x], np.nan), label=f"pixel {y}, {x}")
            axes.plot(positions, np.where(used, noisy[:, y, x], np.nan), ".", color=line.get_color(), ms=3, alpha=0.6)

    def noise(axes: Any) -> None:
        axes.plot(positions, sigmas, ".-", linewidth=0.8, markersize=3)
        axes.set_ylim(0, 1.1 * np.nanmax(sigmas) or 1)

    return [
        plot("spectra", "Three pixels: dots are noisy, lines denoised", label, "value", spectra),
        plot("noise", "The noise in each channel", label, "sigma", noise),
    ]

"""The part of a report that shows fitted T2 and myelin-water maps."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.echoes.tissues import TissueMaps
from recon.relaxometry.maps import Maps
from recon.relaxometry.scoring import map_metrics, true_fraction
from recon.relaxometry.series import real_signals
from scenarios.report.map_files import file_names
from scenarios.report.page import Figure, Section, colour_map, number, plot

_MOST_CURVES = 6


def map_names(methods: Sequence[str] = (), windows: Sequence[str] = ()) -> list[str]:
    """Of the files that the maps and their figures may make."""
    figures = ["t2", "mwf", "mwf-truth", "mwf-sd", "angle", "residual", "decays", "t2-spectra"]
    figures += [f"{name}-{method}" for name in ("t2", "mwf") for method in methods]
    return [*file_names(windows), *(f"{name}.png" for name in figures)]


def map_sections(
    fitted: Mapping[str, Maps], images: Array, times_s: Array, tissues: TissueMaps | None
) -> list[Section]:
    """`fitted` holds each method's maps, and `images` the first one's echoes, at `times_s`."""
    first = next(iter(fitted.values()))
    longest = 1.4e3 * _quantile(first.t2, first.mask & (first.t2 < 0.3), 0.9)
    most = min(1.0, max(0.2, 1.3 * _quantile(first.mwf, first.mask & (first.mwf < 0.6), 0.95)))
    figures = []
    for method, maps in fitted.items():
        tag, title = (f"-{method}", f", {method}") if len(fitted) > 1 else ("", "")
        figures.append(_map(f"t2{tag}", f"Single T2{title}, ms", 1e3 * maps.t2, maps.mask, 0, longest))
        if (is_known := maps.mask & np.isfinite(maps.mwf)).any():
            figures.append(_map(f"mwf{tag}", f"Myelin-water fraction{title}", maps.mwf, is_known, 0, most))
    if tissues is not None:
        figures.append(_map("mwf-truth", "True fraction", true_fraction(first, tissues), first.mask, 0, most))
    if (has_sd := first.mask & np.isfinite(first.mwf_sd)).any():
        widest = 2 * _quantile(first.mwf_sd, has_sd, 0.5)
        figures.append(_map("mwf-sd", "The fraction's standard deviation", first.mwf_sd, has_sd, 0, widest))
    widest = max(180.0, _quantile(first.angle, first.mask, 0.98))
    figures.append(_map("angle", "Refocusing angle, degrees", first.angle, first.mask, 90, widest))
    figures.append(
        _map("residual", "Residual", first.residual, first.mask, 0, _quantile(first.residual, first.mask, 0.98))
    )
    text = f"{first.mask.sum():,} voxels were fitted. The others are white, as are those whose fraction can't be known."
    sections = [Section(text=warning) for warning in first.warnings]
    sections.append(Section("Maps", text, figures=figures))
    sections.append(Section("What the fit took the scan to be", rows=first.choices.lines()))
    sections.append(Section("Decay curves", figures=_curves(first, images, times_s, tissues)))
    return sections if tissues is None else [*sections, _by_tissue(fitted, tissues)]


def _quantile(values: Array, where: Array, level: float) -> float:
    return float(np.quantile(values[where], level)) if where.any() else 1.0


def _map(name: str, caption: str, values: Array, mask: Array, low: float, high: float) -> Figure:
    return colour_map(name, caption, _middle_slice(values), _middle_slice(mask), low, high)


def _middle_slice(volume: Array) -> Array:
    volume = np.atleast_2d(volume)
    return volume.reshape(*volume.shape[:2], -1)[:, :, volume[0, 0].size // 2]


def _curves(maps: Maps, images: Array, times_s: Array, tissues: TissueMaps | None) -> list[Figure]:
    """One voxel of each tissue, with its median T2; without tissues, voxels across the range of T2."""
    t2 = maps.t2[maps.mask]
    if tissues is None:
        order = np.argsort(t2)
        picks = {f"T2 {1e3 * t2[at]:.0f} ms": at for at in order[(np.array([0.2, 0.5, 0.9]) * len(order)).astype(int)]}
    else:
        labels = tissues.labels().reshape(maps.mask.shape)[maps.mask]
        members = {name: np.flatnonzero(labels == index) for index, name in enumerate(tissues.names)}
        picks = {name: each[np.argsort(t2[each])[len(each) // 2]] for name, each in members.items() if len(each)}
    picks = dict(list(picks.items())[-_MOST_CURVES:])
    places = np.flatnonzero(maps.mask)

    def decays(axes: Any) -> None:
        for name, voxel in picks.items():
            (line,) = axes.plot(1e3 * maps.echo_times_s, maps.curve(voxel), linewidth=1, label=name)
            signal = images[np.unravel_index(places[voxel], maps.mask.shape)]
            values, _ = real_signals(signal[None])
            axes.plot(1e3 * np.asarray(times_s), values[0], ".", color=line.get_color(), markersize=4)

    def spectra(axes: Any) -> None:
        for name, voxel in picks.items():
            axes.semilogx(1e3 * maps.spectrum_t2_s, maps.spectra[voxel], label=name)
        axes.axvline(1e3 * maps.choices.cutoff_s, color="k", linestyle="--", linewidth=1)

    return [
        plot(
            "decays",
            "Single voxels: dots are echoes, lines the fit without the noise floor",
            "echo time, ms",
            "signal",
            decays,
        ),
        plot("t2-spectra", "Their spectra, and the cut-off", "T2, ms", "signal", spectra),
    ]


def _by_tissue(fitted: Mapping[str, Maps], tissues: TissueMaps) -> Section:
    scores = {method: map_metrics(maps, tissues)["tissues"] for method, maps in fitted.items()}
    rows = []
    for name, method in itertools.product(dict.fromkeys(tissues.names), fitted):
        if each := scores[method].get(name):
            fractions = [
                number(each[key] if each["is_nervous"] else None, 3) for key in ("true_mwf", "mwf_bias", "mwf_spread")
            ]
            fractions.append(number(each.get("mwf_coverage") if each["is_nervous"] else None))
            times = [number(1e3 * each[key], 1) for key in ("true_t2_s", "t2_bias_s", "t2_spread_s")]
            rows.append([name, method, f"{each['voxels']:,}", *fractions, *times])
    text = (
        "Over the voxels that one tissue fills. Fractions are scored in nervous tissue. Spread is the error's standard deviation, and covered "
        "the share of 90 % intervals that hold the truth. The true T2 is the geometric mean "
        "of the pools', and a single fitted T2 lies above it where there are several."
    )
    columns = [
        "Tissue",
        "Method",
        "Voxels",
        "True fraction",
        "Bias",
        "Spread",
        "Covered",
        "True T2, ms",
        "Bias",
        "Spread",
    ]
    return Section("Bias and spread by tissue", text, columns, rows)

"""The report on a design."""

from pathlib import Path
from typing import Any

import numpy as np

from mri_sim.protocols import KEYS
from recon.measurement.basics import Metrics
from recon.measurement.instrument import COSTS
from scenarios.config.limits import QUALITIES, quality_named
from scenarios.designers.plan import DESIGNED, Design, means
from scenarios.report.page import Figure, Section, colour_map, margin_of, picture, write_page


def design_metrics(design: Design) -> Metrics:
    """Each choice's qualities and costs, and the design's gain on the best of the others."""
    scene = design.scenario.light()
    instruments = {DESIGNED: design.scenario.instrument, **design.standards}
    choices = {name: means(trials) | instruments[name].costs(scene) for name, trials in design.trials.items()}
    metrics: Metrics = {"quality": design.quality, "choices": choices, "outside_the_limits": list(design.barred)}
    sign = QUALITIES[design.quality].sign
    if others := [
        name for name in choices if name not in (DESIGNED, *design.barred) and design.quality in choices[name]
    ]:
        best = max(others, key=lambda name: sign * choices[name][design.quality])
        ours, theirs = (
            np.array([each.scores[design.quality] for each in design.trials[name]], float) for name in (DESIGNED, best)
        )
        gains = (ours - theirs if sign > 0 else 100 * (theirs - ours) / np.nanmean(theirs))[np.isfinite(ours - theirs)]
        metrics |= {"best_standard": best, "gain": float(gains.mean()), "gain_margin": margin_of(gains)}
    return metrics


def verdict(metrics: Metrics) -> str:
    """With half of the gain's 95 % interval over the scenes, if there are several."""
    if "gain" not in metrics:
        return "no standard choice meets the limits"
    gain, margin = metrics["gain"], metrics["gain_margin"]
    is_psnr = QUALITIES[metrics["quality"]].sign > 0
    size = " ± ".join(f"{abs(each):.{2 * is_psnr}f}" for each in (gain, margin) if each is not None)
    side = ("dB below", "dB above") if is_psnr else ("% more error than", "% less error than")
    doubt = "; these scenes prove no gain" * (margin is None or gain <= margin)
    return f"{size} {side[gain >= 0]} the best standard choice ({metrics['best_standard']}){doubt}"


def write_design_report(folder: Path, design: Design, metrics: Metrics, scenario: str) -> Metrics:
    choices = metrics["choices"]
    columns = ["", *(name + " (outside the limits)" * (name in design.barred) for name in choices)]
    names = dict.fromkeys(name for each in choices.values() for name in each)

    def table(labels: dict[str, str]) -> dict[str, Any]:
        rows = [
            [label, *(f"{each[name]:.4g}" if name in each else "–" for each in choices.values())]
            for name, label in labels.items()
            if name in names
        ]
        return {"columns": columns, "rows": rows}

    text = f"The result: {verdict(metrics)}." + " The interval is for 95 %." * (metrics.get("gain_margin") is not None)
    qualities = {name: each.label for name, each in QUALITIES.items()} | {"light_bias": "Bias in light"}
    sections = [Section(text=f"{text} {design.method}", **table(qualities | COSTS))]
    instruments = {DESIGNED: design.scenario.instrument, **design.standards}
    if rows := [
        [key, *(f"{getattr(instruments[name], key):.4g}" for name in choices)]
        for key in KEYS
        if hasattr(instruments[DESIGNED], key)
    ]:
        sections.append(Section("The protocols", columns=columns, rows=rows))
    image, caption = design.drawing
    sections.append(Section("The design", figures=[picture("design", caption, image.astype(float), 1.0)]))
    sections.append(Section("One of the scenes that it was scored on", figures=_figures(design)))
    by_tissue = {
        name: found.label for name in names if name.startswith(f"{design.quality}_") and (found := quality_named(name))
    }
    if by_tissue:
        sections.append(Section("Each tissue", **table(by_tissue)))
    return write_page(folder, "Design", [*sections, Section("The scenario", code=scenario)], metrics)


def _figures(design: Design) -> list[Figure]:
    results = {name: trials[0].result for name, trials in design.trials.items()}
    if isinstance(design.truth, np.ndarray):
        images = {"truth": design.truth, **results}
        return [
            picture(f"scene-{at}", name.capitalize(), image, float(design.truth.max()))
            for at, (name, image) in enumerate(images.items())
        ]
    tissues = design.truth
    is_t2 = design.quality.startswith("t2")
    maps = {"truth": tissues.t2_s() if is_t2 else tissues.myelin_fraction(design.scenario.fit.cutoff_s)}
    maps |= {name: each.t2 if is_t2 else each.mwf for name, each in results.items() if hasattr(each, "mwf")}
    inside = np.isin(tissues.shares.argmax(axis=0), tissues.nervous()) & tissues.filled()
    top = 1.2 * float(np.quantile(maps["truth"][inside], 0.99))
    middle = (len(inside) // 2,) * (inside.ndim == 3)
    what = "T2 in seconds" if is_t2 else "myelin-water fraction"
    return [
        colour_map(f"scene-{at}", f"{name.capitalize()}, {what}", values[middle], inside[middle], 0, top)
        for at, (name, values) in enumerate(maps.items())
    ]

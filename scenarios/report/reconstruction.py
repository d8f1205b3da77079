"""The report on a reconstruction."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.diagnosis.information import lack_of
from recon.measurement import FourierOperator, Measurement
from recon.measurement.basics import Array, Metrics, Progress
from recon.measurement.instrument import COSTS
from recon.measurement.io.outputs import Names
from recon.metrics import score
from recon.misfit import MISFIT_CAUSES
from recon.relaxometry.options import FitOptions
from recon.relaxometry.series import LEAST_ECHOES
from recon.solve import LEARNERS, check_fit
from recon.solvers.options import Options
from scenarios.commands.summary import inspect, worded
from scenarios.report.learning import learning, learning_names
from scenarios.report.maps import map_names
from scenarios.report.page import PAGE_NAMES, Section, difference, number, picture, plot, write_page
from scenarios.report.scoring import Outcome, try_method

_SCAN_CAUSES = "lost detail, motion, fold-over, or coil maps from too few calibration lines"
_MEANINGS = {
    "consistent with the noise": "A little under 1 is expected, since an estimate follows some of the noise.",
    "larger than the noise": "The readings hold something that the estimate lacks: {causes}.",
    "smaller than the noise": "The estimate follows the readings closely. That is usual when they are few and precise, "
    "and then the residuals can't test the noise model; otherwise the noise is overstated.",
}


def report_names(methods: Sequence[str], is_scan: bool, has_truth: bool, is_fitted: bool = False) -> Names:
    """Of the files that `write_report` may write."""
    tag = f"(-({'|'.join(methods)}))?"
    shown = f"estimate{tag}|truth|error{tag}" if has_truth else f"estimate{tag}"
    figures = f"({shown})(-echo-[0-9]+)?|k-space|sampling" if is_scan else shown
    yield from (*PAGE_NAMES, "residuals.png", re.compile(rf"({figures})\.png|estimate{tag}\.npy"))
    yield from learning_names(methods)
    if set(methods) & set(LEARNERS):
        yield re.compile(rf"dictionary{tag}\.h5")
    if is_scan and is_fitted:
        yield from map_names(methods)


def write_report(
    path: Path,
    folder: Path,
    methods: Sequence[str],
    options: Options,
    progress: Progress | None,
    baselines: Mapping[str, Measurement] | None = None,
    fit: FitOptions | None = None,
    more: Sequence[Section] = (),
    costs: Mapping[str, float] | None = None,
) -> dict[str, Any]:
    """Reconstruct a file by each method, and write the estimates and the report. Returns the metrics.

    Args:
        baselines: Other cameras' measurements of the middle frame's scene, by name.
        fit: How to fit a scan's estimates, if they are to be.
        costs: The instrument's, if it was simulated.
    """
    with recon.streaming(path) as measurement:
        for method in methods:
            check_fit(method, measurement)
    facts = inspect(path)
    outputs = {method: folder / f"estimate{_tag(index, method)}.npy" for index, method in enumerate(methods)}
    outcomes = [try_method(path, outputs[each], each, options, progress, each != methods[0]) for each in outputs]
    first = outcomes[0]
    if not measurement.noise.is_known and (noise := first.estimate.noise).is_known:
        facts |= {"estimated_sigma": noise.describe().get("sigma"), "estimated_background": noise.background}
    by_method = {outcome.method: outcome.metrics() for outcome in outcomes}
    sections = [_scores(outcomes, facts)]
    sections += [Section(text=warning) for warning in facts.get("warnings", ())]
    if not (first.method == "auto" and options.mend) and any("auto" in each for each in facts.get("warnings", ())):
        sections.append(Section(text="This estimate mends none of that. Only auto does, unless mend is false."))
    if isinstance(measurement.operator, FourierOperator):
        from scenarios.report.mri import fit_outcomes, scan_sections

        can_fit = measurement.operator.shape.channels >= LEAST_ECHOES
        shown, fitted = fit_outcomes(path, folder, outputs, fit, progress) if fit and can_fit else ([], {})
        sections += scan_sections(path, outcomes) + shown
        by_method = {name: each | fitted.get(name, {}) for name, each in by_method.items()}
    else:
        sections.append(_pictures(outcomes))
    metrics = {"method": first.method, "effort": options.effort, **by_method[first.method], **facts}
    metrics["methods"] = by_method
    baselines = {name: each for name, each in (baselines or {}).items() if not lack_of(each[0])}
    if baselines and first.truth is not None and first.frame == len(measurement) // 2:
        solve = partial(recon.reconstruct, effort=options.effort, progress=progress, weights=options.weights)
        images = {name: solve(baseline).image for name, baseline in baselines.items()}
        scores = {name: score(image, first.truth) for name, image in images.items()}
        metrics |= {name.replace(" ", "_"): each for name, each in scores.items()}
        sections.append(_baselines(first, first.truth, images, scores))
    learned = [each for each in outcomes if each.estimate.learning.atoms is not None]
    for index, each in enumerate(learned):
        atoms = np.asarray(each.estimate.learning.atoms)
        recon.write_dictionary(folder / f"dictionary{_tag(index, each.method)}.h5", atoms)
    sections += learning({each.method: each.estimate.learning for each in outcomes})
    if first.residuals.size:
        sections.append(_residuals(outcomes, _SCAN_CAUSES if "coils" in facts else MISFIT_CAUSES))
    if costs:
        metrics["costs"] = dict(costs)
        sections.append(Section("Costs", rows=[[COSTS[name], f"{value:,.6g}"] for name, value in costs.items()]))
    sections += [*more, Section("The measurement", rows=worded(facts))]
    if scenario := recon.read_scenario(path):
        sections.append(Section("The scenario", code=scenario))
    return write_page(folder, "Reconstruction", sections, metrics)


def _tag(index: int, method: str) -> str:
    """The first method's files are plain estimate.npy and estimate.png."""
    return f"-{method}" if index else ""


def _quality(scores: Metrics) -> list[str]:
    return [number(scores.get("psnr_db")), number(scores.get("ssim"), 3)]


def _scores(outcomes: Sequence[Outcome], facts: dict[str, Any]) -> Section:
    slices = f" in {facts['slices']} slices" if "slices" in facts else ""
    text = f"{facts['height']} x {facts['width']} pixels{slices}, from {facts['measurements_per_pixel']:#.3g} measurements per pixel"
    if "detected_photons_per_pixel" in facts:
        text += f" and {dict(worded(facts))['detected photons per pixel']} detected photons per pixel"
    if "scan_time_s" in facts:
        text += ", in a scan of {:.0f} min {:02.0f} s".format(*divmod(facts["scan_time_s"], 60))
    if facts["frames"] > 1:
        text += f". Scores average {facts['frames']:,} frames; the pictures show the middle one"
    rows = [[each.method, *_quality(each.scores), number(each.seconds), each.fit] for each in outcomes]
    return Section(text=f"{text}.", columns=["Method", "PSNR, dB", "SSIM", "Seconds", "Residuals"], rows=rows)


def _pictures(outcomes: Sequence[Outcome]) -> Section:
    truth = outcomes[0].truth
    white = None if truth is None else float(np.abs(truth).max())
    figures = [] if truth is None else [picture("truth", "Truth", truth, white)]
    for index, each in enumerate(outcomes):
        name = f"estimate{_tag(index, each.method)}"
        figures.append(picture(name, f"Estimate, {each.method}", each.estimate.image, white))
    if truth is not None:
        compared: Any = np.abs if np.iscomplexobj(truth) else np.real
        errors = [compared(each.estimate.image) - compared(truth) for each in outcomes]
        limit = float(np.quantile(np.abs(errors[0]), 0.995))
        for index, (each, error) in enumerate(zip(outcomes, errors, strict=True)):
            figures.append(difference(f"error{_tag(index, each.method)}", f"Error, {each.method}", error, limit))
    return Section(figures=figures)


def _baselines(ours: Outcome, truth: Array, images: Mapping[str, Array], scores: Mapping[str, Metrics]) -> Section:
    own = score(ours.estimate.image, truth)
    leads = {name: each["psnr_db"] - own["psnr_db"] for name, each in scores.items()}
    sides = {name: "better" if lead > 0 else "worse" for name, lead in leads.items() if np.isfinite(lead)}
    verdicts = [f"The {name} is {abs(leads[name]):.1f} dB {side} than this camera." for name, side in sides.items()]
    rows = [[name, *_quality(each)] for name, each in {"this camera": own, **scores}.items()]
    white = float(truth.max())
    figures = [picture(name.replace(" ", "-"), name.capitalize(), image, white) for name, image in images.items()]
    text = " ".join(["One frame of the same scene, with the same light and the same prior.", *verdicts])
    return Section("With the same light", text, ["Camera", "PSNR, dB", "SSIM"], rows, figures)


def _residuals(outcomes: Sequence[Outcome], causes: str) -> Section:
    def draw(axes: Any) -> None:
        edges = np.linspace(-6.25, 6.25, 51)
        for each in outcomes:
            if each.residuals.size:
                density = np.histogram(np.clip(each.residuals, -6.1, 6.1), edges, density=True)[0]
                axes.stairs(density, edges, label=each.method)
        line = np.linspace(-6, 6, 241)
        axes.plot(line, np.exp(-(line**2) / 2) / np.sqrt(2 * np.pi), "k--", linewidth=1, label="noise model")
        axes.set_ylim(0, min(1.0, axes.get_ylim()[1]))

    first = outcomes[0]
    text = f"The residuals of {first.method} are {first.fit}: their mean square is {first.chi_square:.2f} times its variance. "
    caption = "Readings minus what the estimate predicts. The outermost bars hold all beyond them"
    figure = plot("residuals", caption, "residual, in standard deviations", "density", draw)
    return Section(
        "Do the residuals fit the noise?", text + _MEANINGS[first.fit].format(causes=causes), figures=[figure]
    )

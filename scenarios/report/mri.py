"""The part of a report that shows a scan: its echoes, its k-space, and the maps that follow from each estimate."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.kspace.calibration import read_kspace
from recon.measurement.basics import Progress
from recon.measurement.io.reader import read_tissues
from recon.relaxometry.fitting import fit_quietly
from recon.relaxometry.options import FitOptions
from recon.relaxometry.scoring import map_metrics
from scenarios.commands.echo_series import scanned
from scenarios.report.map_files import write_maps
from scenarios.report.maps import map_sections
from scenarios.report.page import Section, difference, picture
from scenarios.report.scoring import Outcome

_KSPACE_DECADES = 4


def scan_sections(path: Path, outcomes: Sequence[Outcome]) -> list[Section]:
    with recon.streaming(path) as measurement:
        kspace, mask = read_kspace(measurement[outcomes[0].frame])
        times = np.atleast_1d(measurement.settings.get("echo_times_s", ()))
    truth = None if outcomes[0].truth is None else np.abs(np.atleast_3d(outcomes[0].truth))
    estimates = {each.method: np.abs(np.atleast_3d(each.estimate.image)) for each in outcomes}
    sections = []
    for echo in sorted({0, len(kspace) // 3}):
        tag = f"-echo-{echo + 1}" if echo else ""
        white = float((next(iter(estimates.values())) if truth is None else truth)[..., echo].max())
        figures = [] if truth is None else [picture(f"truth{tag}", "Truth", truth[..., echo], white)]
        for index, (method, image) in enumerate(estimates.items()):
            name = f"estimate-{method}{tag}" if index else f"estimate{tag}"
            figures.append(picture(name, f"Estimate, {method}", image[..., echo], white))
        if truth is not None:
            errors = {method: (image - truth)[..., echo] for method, image in estimates.items()}
            limit = max(float(np.quantile(np.abs(error), 0.99)) for error in errors.values())
            for name, error in errors.items():
                figures.append(difference(f"error-{name}{tag}", f"Difference, {name}", error, limit))
        time = f", at {1e3 * times[echo]:.4g} ms" if len(times) else ""
        sections.append(Section(f"Echo {echo + 1}{time}", figures=figures))
    size = np.linalg.norm(kspace[0], axis=0)
    decades = np.log10(np.maximum(size / (size.max() or 1), 10.0**-_KSPACE_DECADES)) + _KSPACE_DECADES
    figures = [picture("k-space", f"The first echo, over {_KSPACE_DECADES} decades", decades)]
    if not mask.all():
        lines = np.repeat(mask.any(axis=2).T, max(1, mask.shape[2] // len(mask)), axis=1)
        caption = "The lines that were read (white), with echoes from left to right"
        figures.append(picture("sampling", caption, lines.astype(float)))
    return [*sections, Section("k-space", figures=figures)]


def fit_outcomes(
    path: Path, folder: Path, outcomes: Sequence[Outcome], options: FitOptions, progress: Progress | None
) -> tuple[list[Section], dict[str, dict[str, Any]]]:
    """Fit each estimate over the same voxels, and write the first one's maps. Returns the sections, and metrics by method."""
    tissues = read_tissues(path)
    with recon.streaming(path) as measurement:
        times = measurement.settings["echo_times_s"]
        series = {each.method: scanned(each.estimate.image, measurement, []) for each in outcomes}
    mask = None if tissues is None else tissues.filled()
    try:
        fitted = {name: fit_quietly(each.array, times, mask, options, progress) for name, each in series.items()}
    except recon.InputError as error:  # as when noise buries the decay; the images are still worth having
        return [Section("Maps", f"The echoes can't be fitted: {error}.")], {}
    first = series[outcomes[0].method]
    write_maps(folder, fitted[outcomes[0].method], first.header)
    metrics = {name: map_metrics(maps, tissues) for name, maps in fitted.items()}
    return map_sections(fitted, first.array, times, tissues), metrics

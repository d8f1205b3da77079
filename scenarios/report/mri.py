"""The part of a report that shows a scan: its echoes, its k-space, and the maps that follow from each estimate."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.kspace.lines import Lines
from recon.measurement.basics import Array, Progress
from recon.measurement.io.reader import read_tissues
from recon.relaxometry.fitting import fit_quietly
from recon.relaxometry.options import FitOptions
from recon.relaxometry.scoring import map_metrics
from scenarios.commands.echo_series import scanned
from scenarios.report.map_files import write_maps
from scenarios.report.maps import map_sections
from scenarios.report.page import Figure, Section, difference, picture
from scenarios.report.scoring import Outcome

_KSPACE_DECADES = 4


def scan_sections(path: Path, outcomes: Sequence[Outcome]) -> list[Section]:
    with recon.streaming(path) as measurement:
        frame = measurement[outcomes[0].frame]
        lines = Lines.of(frame)
        times = np.atleast_1d(measurement.settings.get("echo_times_s", ()))
    echoes, *_, height, width = frame.setup.operator.shown_shape

    def middle(image: Array) -> Array:
        planes = image.reshape(-1, height, width, echoes)
        return np.abs(planes[len(planes) // 2])

    truth = None if outcomes[0].truth is None else middle(outcomes[0].truth)
    estimates = {each.method: middle(each.estimate.image) for each in outcomes}
    sections = []
    for echo in sorted({0, echoes // 3}):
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
    size = np.linalg.norm(lines.of_echo(0)[:, lines.sides[0] // 2], axis=0)
    decades = np.log10(np.maximum(size / (size.max() or 1), 10.0**-_KSPACE_DECADES)) + _KSPACE_DECADES
    figures = [picture("k-space", f"The first echo, over {_KSPACE_DECADES} decades", decades)]
    if not lines.mask.all():
        figures.append(_sampling(lines))
    return [*sections, Section("k-space", figures=figures)]


def _sampling(lines: Lines) -> Figure:
    mask = lines.mask
    if lines.sides[0] > 1:
        caption, read = "The first echo's lines (white), with ky downwards and kz across", mask[0].any(axis=2).T
    elif len(mask) == 1:
        caption, read = "The points that were read (white)", np.broadcast_to(mask[0, 0], lines.sides[1:])
    else:
        caption = "The lines that were read (white), with echoes from left to right"
        read = np.repeat(mask[:, 0].any(axis=2).T, max(1, lines.sides[2] // len(mask)), axis=1)
    return picture("sampling", caption, read.astype(float))


def fit_outcomes(
    path: Path, folder: Path, estimates: Mapping[str, Path], options: FitOptions, progress: Progress | None
) -> tuple[list[Section], dict[str, dict[str, Any]]]:
    """Fit each method's file of estimates over the same voxels, and write the first one's maps. Returns the sections, and metrics by method."""
    tissues = read_tissues(path)
    tissues = tissues and tissues.slices_last()
    with recon.streaming(path) as measurement:
        times = measurement.settings["echo_times_s"]
        images = {name: np.load(file, mmap_mode="r").reshape(len(measurement), -1) for name, file in estimates.items()}
        series = {name: scanned(measurement, each, []) for name, each in images.items()}
    mask = None if tissues is None else tissues.filled()
    try:
        fitted = {name: fit_quietly(each.array, times, mask, options, progress) for name, each in series.items()}
    except recon.InputError as error:  # as when noise buries the decay; the images are still worth having
        return [Section("Maps", f"The echoes can't be fitted: {error}.")], {}
    first = next(iter(series.values()))
    write_maps(folder, next(iter(fitted.values())), first.header)
    metrics = {name: map_metrics(maps, tissues) for name, maps in fitted.items()}
    return map_sections(fitted, first.array, times, tissues), metrics

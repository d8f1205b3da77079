"""Fitting every series of a BIDS data set, into a folder of derivatives."""

import json
import logging
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.scanners import bids, nifti, sidecars
from recon.measurement.basics import InputError, PathLike, Progress, Tick, part_of, ticker
from recon.measurement.io.outputs import Output
from recon.relaxometry.options import FitOptions
from scenarios.batch.workspace import digest_of
from scenarios.commands.fitting import Job, fit_options, output_names

_LOG = logging.getLogger("fewphoton")
_DESCRIPTION = "dataset_description.json"
_NAMES = {
    "t2": "T2map",
    "t2_sd": "desc-sd_T2map",
    "t2_geometric": "desc-geometric_T2map",
    "mwf": "MWFmap",
    "mwf_sd": "desc-sd_MWFmap",
    "density": "S0map",
    "mask": "desc-fitted_mask",
}
_UNITS = {"T2map": "s", "MWFmap": "%"}
_PULSE_KEYS = ("slice_profile", "time_bandwidth", "slice_ratio")
_UNLIKE = 1.1  # cut-offs that differ by this factor are worth a warning


def is_dataset(path: PathLike) -> bool:
    return Path(path, _DESCRIPTION).is_file() and any(each.is_dir() for each in Path(path).glob("sub-*"))


def fit_dataset(
    root: PathLike,
    folder: PathLike,
    progress: Progress | None = None,
    *,
    echo_spacing_ms: float | None = None,
    first_echo_ms: float | None = None,
    echo_times_ms: Sequence[float] | None = None,
    mask: PathLike | None = None,
    b1_map: PathLike | None = None,
    regions: PathLike | None = None,
    key: str | None = None,
    **options: Any,
) -> dict[str, str]:
    """Fit each MESE series that isn't fitted yet, or whose files or options have changed. Returns what became of each.

    One that fails doesn't stop the others; an `InputError` at the end names it.

    Args:
        mask, b1_map, regions: As for `fit_file`, where {sub} stands for such as sub-01, and {ses} for ses-1.
        key: A part of the names of the series to fit, such as acq-fast or sub-03.
    """
    root, folder = Path(root), Path(folder)
    settings, _ = fit_options(options)
    found = bids.spin_echo_series(root, key)
    templates = mask, b1_map, regions
    if len({name.split("_")[0] for name in found}) > 1 and any(each and "{sub}" not in str(each) for each in templates):
        raise InputError("each subject needs its own mask or map; put {sub} in the path, as in masks/{sub}_mask.nii.gz")
    _describe(folder)
    fates, records = {}, []
    for done, (name, files) in enumerate(found.items()):
        tick = partial(part_of, ticker(progress, name), done, len(found))
        entities = {part.partition("-")[0]: part for part in name.split("_")}
        beside = [
            Path(str(each).replace("{sub}", entities["sub"]).replace("{ses}", entities.get("ses", "")))
            if each
            else None
            for each in templates
        ]
        place = folder / files[0].parent.relative_to(root)
        try:
            fates[name], record = _fit_series(
                name,
                files,
                place,
                (echo_spacing_ms, first_echo_ms, echo_times_ms),
                beside,
                settings,
                partial(_pass_on, tick),
            )
        except (InputError, OSError) as error:
            _LOG.warning(f"{name} failed: {error}")
            continue
        records.append(record)
        for warning in record["warnings"]:
            _LOG.warning(f"{name}: {warning}")
    _compare(records)
    if failed := [name for name in found if name not in fates]:
        raise InputError(
            f"{len(failed)} of {len(found)} series failed, such as {failed[0]}, and the others are fitted; mend them, and run it again"
        )
    return fates


def _pass_on(tick: Tick, _step: str, share: float) -> None:
    tick(share)


def _describe(folder: Path) -> None:
    made = {"Name": "fewphoton", "Version": version("fewphoton")}
    fields = {
        "Name": "T2 and myelin-water maps",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [made],
    }
    with Output(folder, "fit-bids", [_DESCRIPTION]).filling() as scratch:
        (scratch / _DESCRIPTION).write_text(json.dumps(fields, indent=2) + "\n")


def _bids_name(series: str, file: str) -> str:
    """What BIDS has no suffix for keeps its own name. Figures are in the report."""
    stem, _, suffix = file.partition(".")
    return f"{series}_{_NAMES.get(stem, stem.replace('_', ''))}.{suffix}"


def _fit_series(
    name: str,
    files: list[Path],
    place: Path,
    times_ms: tuple[float | None, float | None, Sequence[float] | None],
    beside: list[Path | None],
    options: FitOptions,
    progress: Progress,
) -> tuple[str, dict[str, Any]]:
    """Returns its fate, and what its fit.json holds."""
    inputs = [*files, *(each for file in files for each in sidecars.read(file).files), *filter(None, beside)]
    plan = [
        version("fewphoton"),
        digest_of(inputs),
        times_ms,
        [bool(each) for each in beside],
        options.model_dump(mode="json"),
    ]
    plan = json.loads(json.dumps(plan))
    names = [_bids_name(name, each) for each in output_names(options) if not each.endswith(".png")]
    output = Output(place, f"fit-{name}", names + [f"{name}_{suffix}.json" for suffix in _UNITS], inputs)
    record_name = _bids_name(name, "fit.json")
    if output.is_whole() and (record := json.loads((place / record_name).read_bytes())).get("made_from") == plan:
        return "up to date", record
    job = Job.read(files[0], None, times_ms, *beside)
    with output.filling() as scratch:
        maps = job.fit_into(scratch, options, None, progress)
        for stem in ("mwf", "mwf_sd"):  # BIDS asks for percent
            nifti.write_like(scratch / f"{stem}.nii.gz", np.float32(100) * getattr(maps, stem), job.series.header)
        for file in list(scratch.iterdir()):
            file.unlink() if file.suffix == ".png" else file.rename(scratch / _bids_name(name, file.name))
        record = json.loads((scratch / record_name).read_bytes()) | {"made_from": plan}
        (scratch / record_name).write_text(json.dumps(record, indent=2) + "\n")
        for suffix, units in _UNITS.items():
            fields = {"Units": units, "EchoTime": record["echo_times_s"], "EstimationAlgorithm": f"See {record_name}"}
            (scratch / f"{name}_{suffix}.json").write_text(json.dumps(fields, indent=2) + "\n")
    return "; ".join(
        f"{choice} {text}" for choice, text in maps.choices.lines() if choice in ("pulses", "cut-off")
    ), record


def _compare(records: list[dict[str, Any]]) -> None:
    """Choices that are found anew for each subject would pass for differences between subjects."""
    used = [record["options"] for record in records]
    if len(trains := {tuple(np.round(record["echo_times_s"], 4)) for record in records}) > 1:
        counts = ", ".join(str(len(each)) for each in sorted(trains, key=len))
        _LOG.warning(f"The series differ in their echo times, with {counts} echoes. Check for missing files.")
    cutoffs = [1e3 * each["cutoff_s"] for each in used]
    if cutoffs and max(cutoffs) > _UNLIKE * min(cutoffs):
        _LOG.warning(
            f"The cut-offs run from {min(cutoffs):.3g} to {max(cutoffs):.3g} ms. To compare subjects, give --cutoff-ms."
        )
    if len({json.dumps([each.get(key) for key in _PULSE_KEYS]) for each in used}) > 1:
        _LOG.warning(
            "The slice profiles that were found differ. To compare subjects, set slice_profile, time_bandwidth and "
            "slice_ratio as one fit.json has them."
        )

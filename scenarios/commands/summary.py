"""What a measurement file holds."""

import math
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.diagnosis.information import lack_of
from recon.diagnosis.saturation import unstated_saturation
from recon.diagnosis.screening import checks_for
from recon.formats import measurements
from recon.measurement.basics import PathLike, dimensions
from recon.measurement.io.reader import read_counters, streaming_truth


def inspect(path: PathLike) -> dict[str, Any]:
    """Describe a measurement file, an MRI scanner's, or a data set's folder. Every byte is read, so the checksums are verified too."""
    if measurements.is_from_a_scanner(path := Path(path)):
        return _facts(measurements.read(path))
    if path.is_dir():
        from scenarios.batch.reader import Dataset

        return Dataset(path).verify()
    with streaming_truth(path) as truth:
        has_truth = truth is not None
        for index in range(len(truth) if has_truth else 0):
            truth[index]
    with recon.streaming(path) as measurement:
        facts = _facts(measurement)
        noise = measurement.noise
        diagnosis = _diagnosis(measurement)
        produced = max(measurement[-1].number + 1, len(measurement))
    counters = read_counters(path)
    facts |= {"lost_frames": counters.get("produced", produced) - facts["frames"], **counters}
    if noise.quantum:
        light = max(0.0, facts.get("mean_reading", 0) - noise.background) / noise.quantum
        facts["detected_photons_per_pixel"] = light * facts["measurements_per_pixel"]
    return facts | {"has_truth": has_truth, "has_scenario": recon.read_scenario(path) is not None} | diagnosis


def _facts(measurement: recon.Measurement) -> dict[str, Any]:
    channels, *slices, height, width = measurement.operator.shown_shape
    noise = measurement.noise
    tally = _tally(measurement)
    facts: dict[str, Any] = {"frames": len(measurement), "height": height, "width": width, "channels": channels}
    facts |= {"slices": slices[0]} if slices else {}
    facts |= measurement.operator.describe(tally["readings"] / len(measurement)) | noise.describe()
    facts |= {**measurement.settings, "setup_changes": len(measurement.changes), **tally}
    return facts


def _diagnosis(measurement: recon.Measurement) -> dict[str, Any]:
    """The faults of the first frame, and a warning of any frames that say little or nothing."""
    from recon.solvers.auto.mending import diagnose

    lacks = ((index, each) for index, each in enumerate(map(lack_of, measurement)) if each)
    index, lack = next(lacks, (None, None))
    is_blank = index == 0 and lack and lack.is_total
    can_show = checks_for(measurement[0]) or unstated_saturation(measurement[0]) is not None
    diagnosis = diagnose(measurement[0]) if can_show and not is_blank else {}
    if lack:
        others = sum(1 for _ in lacks)
        warning = f"In frame {index}, {lack.reason}." + f" So it is, or nearly, in {others:,} more." * bool(others)
        diagnosis["warnings"] = [warning, *diagnosis.get("warnings", ())]
    return diagnosis


def _tally(measurement: recon.Measurement) -> dict[str, Any]:
    """The number of valid readings and of others, and the valid ones' least, mean and greatest."""
    count = invalid = 0
    total = 0.0
    least, most = math.inf, -math.inf
    for frame in measurement:
        used = frame.used_readings
        count += used.size
        invalid += frame.readings.size - used.size
        if used.size:
            used = np.abs(used) if np.iscomplexobj(used) else used
            total += float(used.sum(dtype=float))
            least, most = min(least, used.min().item()), max(most, used.max().item())
    sizes = {"least_reading": least, "mean_reading": total / count, "greatest_reading": most} if count else {}
    return {"readings": count, "invalid_readings": invalid, **sizes}


def worded(facts: dict[str, Any]) -> list[tuple[str, str]]:
    """Names and values for people to read."""

    def word(value: Any) -> str:
        if isinstance(value, bool) or value is None:
            return {True: "yes", False: "no", None: "unknown"}[value]
        if isinstance(value, tuple):
            return ", ".join(map(word, value) if len(value) <= 16 else [*map(word, value[:2]), "...", word(value[-1])])
        if isinstance(value, float):
            return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
        if isinstance(value, list):
            return dimensions(value)
        return f"{value:,}" if isinstance(value, int) else str(value)

    return [(name.replace("_", " "), word(value)) for name, value in facts.items() if name != "warnings"]

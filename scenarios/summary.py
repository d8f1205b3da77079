"""What a measurement file holds."""

import math
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.diagnosis.screening import can_screen
from recon.diagnosis.verdicts import diagnose
from recon.measurement import BlockOperator, FourierOperator, PoissonNoise
from recon.measurement.atomic import PathLike
from recon.measurement.reader import read_counters, streaming_truth


def inspect(path: PathLike) -> dict[str, Any]:
    """Describe a measurement file or a data set's folder. Every byte is read, so the checksums are verified too."""
    if Path(path).is_dir():
        from scenarios.many.reader import Dataset

        return Dataset(path).verify()
    with streaming_truth(path) as truth:
        has_truth = truth is not None
        for index in range(len(truth) if has_truth else 0):
            truth[index]
    with recon.streaming(path) as measurement:
        operator, noise = measurement.operator, measurement.noise
        count = invalid = 0
        total, least, most = 0.0, math.inf, -math.inf
        for frame in measurement:
            used = frame.readings if frame.valid is None else frame.readings[frame.valid]
            count, invalid = count + used.size, invalid + frame.readings.size - used.size
            if used.size:
                used = np.abs(used) if np.iscomplexobj(used) else used
                total, least, most = (
                    total + float(used.sum(dtype=float)),
                    min(least, used.min().item()),
                    max(most, used.max().item()),
                )
        diagnosis = diagnose(measurement[0]) if can_screen(measurement[0]) else {}
        last = max(frame.number, len(measurement) - 1)
        channels, height, width = operator.shape
        pixels = len(measurement) * channels * height * width
        facts: dict[str, Any] = {"frames": len(measurement), "height": height, "width": width, "channels": channels}
        facts["operator"] = operator.kind
        if isinstance(operator, BlockOperator):
            facts |= {
                "block": list(operator.block),
                "stride": list(operator.stride),
                "measurements_per_block": operator.reading_shape[2],
                "shared_patterns": operator.shared,
            }
        if isinstance(operator, FourierOperator):
            pixels *= operator.coils
            facts |= {"coils": operator.coils, "acceleration": pixels / max(1, count)}
        facts["noise"] = noise.kind
        facts |= {
            field.name: value
            for field in fields(noise)
            if not isinstance(value := getattr(noise, field.name), np.ndarray)
        }
        facts |= {
            **measurement.settings,
            "setup_changes": len(measurement.changes),
            "readings": count,
            "invalid_readings": invalid,
        }
    if count:
        facts |= {"least_reading": least, "mean_reading": total / count, "greatest_reading": most}
    counters = read_counters(path)
    facts |= {"lost_frames": counters.get("produced", last + 1) - facts["frames"], **counters}
    facts["measurements_per_pixel"] = count / pixels
    if isinstance(noise, PoissonNoise):
        facts["detected_photons_per_pixel"] = max(0.0, total - noise.background * count) / pixels
    return facts | {"has_truth": has_truth, "has_scenario": recon.read_scenario(path) is not None} | diagnosis


def worded(facts: dict[str, Any]) -> list[tuple[str, str]]:
    """Names and values for people to read."""

    def word(value: Any) -> str:
        if isinstance(value, bool) or value is None:
            return {True: "yes", False: "no", None: "unknown"}[value]
        if isinstance(value, tuple):
            return ", ".join(map(word, value) if len(value) <= 16 else [*map(word, value[:2]), "...", word(value[-1])])
        if isinstance(value, float):
            return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
        return (
            " x ".join(map(str, value))
            if isinstance(value, list)
            else f"{value:,}"
            if isinstance(value, int)
            else str(value)
        )

    return [(name.replace("_", " "), word(value)) for name, value in facts.items() if name != "warnings"]

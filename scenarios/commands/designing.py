"""From a scenario to a designed one, with its report."""

import os
import re
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from threadpoolctl import threadpool_limits

from recon.measurement.basics import Array, InputError, Metrics, PathLike, Progress
from recon.measurement.io.atomic import real
from recon.measurement.io.outputs import Names, Output
from scenarios.config.design import DesignSettings
from scenarios.config.limits import quality_named, why_none_fits
from scenarios.config.loading import Given, Overrides, locate, path_in, resolved
from scenarios.config.schema import Scenario
from scenarios.designers.examples import sources
from scenarios.designers.plan import DESIGNED, Design
from scenarios.report.design import design_metrics, verdict, write_design_report
from scenarios.report.page import PAGE_NAMES

_DESIGNERS = {"single_pixel": "optics", "block_sensor": "sensor", "cpmg": "scans"}  # modules of scenarios.designers
_OWN_KEYS = {"signed": "single_pixel", "map": "cpmg"}
_SCENARIO = "scenario.toml"
_ARRAYS = re.compile(r"(patterns|signed|masks|psf|b1_map)\.npy|selection_matrix\.csv")


def design(scenario: Given, folder: PathLike, overrides: Overrides = None, progress: Progress | None = None) -> Metrics:
    """Design a scenario's patterns, selection or protocol, and write scenario.toml and a report. Returns what metrics.json holds."""
    home = Path() if isinstance(scenario, Scenario) else locate(scenario).parent
    scenario, inputs = resolved(scenario, overrides, "design")
    settings = scenario.design or DesignSettings()
    kind = scenario.instrument.kind
    for key, owner in _OWN_KEYS.items():
        if getattr(settings, key) and kind != owner:
            raise InputError(f"design.{key} is for instrument.kind = '{owner}', not '{kind}'")
    inputs += [source.path for source in sources(settings.scenes or ()) if source.path]
    names: Names = [*PAGE_NAMES, _SCENARIO, _ARRAYS, re.compile(r"(design|scene-\d+)\.png")]
    with Output(folder, "design", names, inputs).filling() as scratch:
        with threadpool_limits(1, "blas"):  # so that the design doesn't depend on the number of cores
            found: Design = import_module(f"scenarios.designers.{_DESIGNERS[kind]}").design(
                scenario, settings, progress
            )
        metrics = design_metrics(found)
        reached = metrics["choices"][DESIGNED]
        reached = reached | {"light_bias": abs(reached.get("light_bias", np.nan))}
        if reason := why_none_fits([limit for limit in settings.limits if quality_named(limit.name)], [reached]):
            raise InputError(f"design: {reason}")
        text = _saved(found, scratch, real(Path(folder)), home)
        return write_design_report(scratch, found, metrics | {"verdict": verdict(metrics)}, text)


def _saved(found: Design, scratch: Path, folder: Path, home: Path) -> str:
    """Write the scenario with only the keys that were set, and its arrays. Other paths lead from `folder` to where they did."""

    def rebased(path: PathLike) -> str:
        return Path(os.path.relpath(real(Path(path)), folder)).as_posix()

    scenario = found.scenario
    values: dict[str, Any] = scenario.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"design"})
    values["scene"] = {"builtin": scenario.scene.builtin} if scenario.scene.builtin else {}
    values["scene"] |= scenario.scene.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    instrument = values["instrument"] = {"kind": scenario.instrument.kind} | values["instrument"]
    arrays: dict[str, Array] = {key: np.array(instrument[key]) for key in ("psf", "b1_map") if key in instrument}
    for key, array in (arrays | dict(found.arrays)).items():
        if key == "selection_matrix":
            np.savetxt(scratch / (name := f"{key}.csv"), array, "%d", ",")
        else:
            np.save(scratch / (name := f"{key}.npy"), array)
        if key in instrument:
            instrument[key] = name
    for table in ("scene", "solver"):
        for key, value in getattr(scenario, table):
            if isinstance(value, Path):
                values[table][key] = rebased(value)
    if scenario.dataset and (scenes := scenario.dataset.scenes) and sources([scenes])[0].path:
        values["dataset"]["scenes"] = rebased(scenes)
    for key, swept in values.get("sweep", {}).get("values", {}).items():
        swept[:] = [rebased(path) if (path := path_in(key, each, home)) else each for each in swept]
    text = tomli_w.dumps(values)
    (scratch / _SCENARIO).write_text(text, "utf-8")
    return text

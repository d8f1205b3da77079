"""The qualities of one simulated measurement, as sweeps and designs compare them."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

import recon
from recon.measurement.echoes.tissues import TissueMaps
from recon.metrics import score
from recon.relaxometry.series import LEAST_ECHOES
from recon.solve import solve_frames
from scenarios.config.limits import BY_TISSUE, of_tissue
from scenarios.config.schema import Scenario


def scored(
    scenario: Scenario, tissues: TissueMaps | None, measurement: recon.Measurement, truths: Sequence[Any], method: str
) -> tuple[dict[str, Any], Any]:
    """Reconstruct with the scenario's options, and fit if there are tissues. Also returns the first picture, or the maps."""
    start = time.perf_counter()
    images = [each.image for each in solve_frames(measurement, method, scenario.solver, None, quiet=True)]
    seconds = time.perf_counter() - start
    truths = tuple(truths[0] if truth is None else truth for truth in truths)
    pairs = zip(images, truths, strict=True)
    scores = [score(image, truth.reshape(image.shape)) for image, truth in pairs if not np.isnan(image).all()]
    row = {name: float(np.mean([each[name] for each in scores])) for name in scores[0]}
    result: Any = images[0]
    if tissues and len(times := measurement.settings["echo_times_s"]) >= LEAST_ECHOES:
        from recon.relaxometry.fitting import fit_quietly
        from recon.relaxometry.scoring import map_metrics

        result = fit_quietly(np.squeeze(images), times, tissues.filled(), scenario.fit)
        metrics = map_metrics(result, tissues)
        for name in BY_TISSUE:
            row[name] = metrics[name]
            row |= {of_tissue(name, tissue): each[name] for tissue, each in metrics["tissues"].items()}
    return row | {"solver_seconds": seconds}, result

"""Running a method on a file, and keeping what a report needs of it."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.estimate import Estimate
from recon.formats.output import write_frames
from recon.measurement.basics import Array, Progress
from recon.measurement.io.reader import streaming_truth
from recon.metrics import score
from recon.misfit import residuals_of
from recon.solve import solve_frames
from recon.solvers.options import Options

TOO_LARGE = "larger than the noise"
_EXCESS = 1.15  # of the mean squared residual: what a good estimate's smoothing of detail can add
_SHORTFALL = 0.5  # below this the estimate has absorbed most of the noise, so the residuals say little


@dataclass(frozen=True)
class Outcome:
    """One method's result. The estimate, truth and residuals are those of one `frame`; scores average all.

    That frame is the middle one, or the nearest that holds any information.
    """

    method: str
    frame: int
    estimate: Estimate
    truth: Array | None
    residuals: Array
    seconds: float
    scores: dict[str, float]

    @property
    def chi_square(self) -> float:
        return float(np.mean(self.residuals**2)) if self.residuals.size else math.nan

    @property
    def fit(self) -> str:
        """Whether the residuals fit the noise model."""
        return verdict_on(self.residuals)

    def metrics(self) -> dict[str, Any]:
        facts = {"reduced_chi_square": self.chi_square, "residuals": self.fit, "solver_seconds": self.seconds}
        return {**self.scores, **facts, "mends": list(self.estimate.findings.mends), **self.estimate.learning.chosen}


def verdict_on(residuals: Array) -> str:
    if not residuals.size:
        return "not tested"
    chance = 4 * math.sqrt(2 / residuals.size)
    if (chi_square := np.mean(residuals**2)) > _EXCESS + chance:
        return TOO_LARGE
    return "smaller than the noise" if chi_square < _SHORTFALL - chance else "consistent with the noise"


def try_method(
    path: Path, output: Path, method: str, options: Options, progress: Progress | None, quiet: bool
) -> Outcome:
    """Reconstruct a file into `output`, scoring each frame as it passes."""
    scores: list[dict[str, float]] = []
    shown: list[tuple[int, Estimate, Array | None]] = []
    seconds = 0.0
    with recon.streaming(path) as measurement, streaming_truth(path) as truths:
        middle = len(measurement) // 2

        def images() -> Iterator[Array]:
            nonlocal seconds
            start = time.perf_counter()
            for index, estimate in enumerate(solve_frames(measurement, method, options, progress, quiet=quiet)):
                seconds += time.perf_counter() - start
                truth = None if truths is None else truths[index % len(truths)].reshape(estimate.image.shape)
                is_known = not np.isnan(estimate.image).all()
                if is_known and truth is not None:
                    scores.append(score(estimate.image, truth))
                if is_known and (not shown or abs(index - middle) < abs(shown[0][0] - middle)):
                    shown[:] = [(index, estimate, truth)]
                yield estimate.image
                start = time.perf_counter()

        write_frames(output, images(), len(measurement))
        index, estimate, truth = shown[0]
        residuals = residuals_of(measurement[index], estimate)
    means = {name: float(np.mean([each[name] for each in scores])) for name in (scores[0] if scores else ())}
    return Outcome(method, index, estimate, truth, residuals, seconds, means)

"""How long jobs report their progress, and their results."""

from collections.abc import Callable
from typing import Any

Progress = Callable[[str, float], None]  # told the step's name, and the share of it that is done
Tick = Callable[[float], None]  # a solver's side of it: told how many frames are done, with fractions
Metrics = dict[str, Any]  # what a report's metrics.json holds


def unreported(done: float) -> None:
    """A `Tick` that tells nobody."""


def ticker(progress: Progress | None, step: str, total: float = 1) -> Tick:
    """Report a step's progress towards a total, if anybody listens."""
    return (lambda done: progress(step, done / total)) if progress else unreported


def part_of(tick: Tick, done: float, parts: float, share: float) -> None:
    """Report progress within one of several equal parts."""
    tick((done + share) / parts)

"""How long jobs report their progress."""

from collections.abc import Callable

Progress = Callable[[str, float], None]  # told the step's name, and the share of it that is done
Tick = Callable[[float], None]  # a solver's side of it: told how many frames are done, with fractions


def part_of(tick: Tick, done: float, parts: float, share: float) -> None:
    """Report progress within one of several equal parts."""
    tick((done + share) / parts)

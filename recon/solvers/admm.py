"""The one loop: plug-and-play ADMM between a data term and a prior, on stacks [channel, frame, y, x]."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from recon.measurement.basics import Array, in_bands
from recon.priors.base import Prior

RELAXATION = 1.8


class DataTerm(Protocol):
    def step(self, guess: Array, variance: Array, estimate: Array) -> Array:
        """argmin_x  -2 log likelihood(x) + sum(|x - guess|^2 / variance), with the noise that `estimate` would give."""


class Stage(NamedTuple):
    """One iteration of a schedule.

    Attributes:
        variance: Of the noise that the prior is to assume; broadcasts to [frame, y, x], as `step_size` does.
        step_size: The data step's variance over the prior's. Higher follows the readings more.
        relaxation: Above 1, each data step overshoots, which speeds ADMM. Past 2 it diverges.
    """

    variance: Array
    step_size: Array | float
    relaxation: float = RELAXATION


class State(NamedTuple):
    """After an iteration: `estimate` is what the prior made of `noisy` and `guide`."""

    iteration: int
    estimate: Array
    noisy: Array
    guide: Array


def admm(term: DataTerm, prior: Prior, schedule: Iterable[Stage], estimate: Array, first: int = 0) -> Iterator[State]:
    """Improve an estimate, yielding after each stage, and counting iterations from `first`."""
    dual = np.zeros_like(estimate)
    for iteration, stage in enumerate(schedule, first):
        guide = estimate
        fitted = term.step(in_bands(np.subtract, guide, dual), stage.step_size * stage.variance, guide)
        noisy = in_bands(_relaxed, guide, fitted, dual, stage.relaxation)
        estimate = prior(noisy, np.broadcast_to(stage.variance, noisy.shape[1:]), guide, iteration)
        dual = in_bands(np.subtract, noisy, estimate)
        yield State(iteration, estimate, noisy, guide)


def _relaxed(estimate: Array, fitted: Array, dual: Array, relaxation: float) -> Array:
    return estimate + relaxation * (fitted - estimate) + dual


def last_of(states: Iterator[State]) -> Array:
    """The first frame's final estimate."""
    return deque(states, maxlen=1)[0].estimate[:, 0]


def geometric(first: float, last: float, iterations: int, step_size: float) -> list[Stage]:
    """A schedule whose variance is the same everywhere, and falls by the same factor each time."""
    return [Stage(np.array(each), step_size) for each in np.geomspace(first, last, iterations, dtype=np.float32)]

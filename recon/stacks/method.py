"""What a denoising method offers, and how it is run on white noise."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from recon.estimate import Learning
from recon.measurement.basics import Array, Tick
from recon.stacks.phase import shared_phase

# Denoises real channels with noise of variance 1, in place. It is told if they are 2 parts, real then imaginary.
Run = Callable[[Array, int, Tick], Learning | None]


class Method(NamedTuple):
    """`auto` also has a `quick` form, and can `iterate` from a start with a data term that it is given."""

    run: Run
    quick: Run | None = None
    iterate: Callable[[Any, Array, Tick], Array] | None = None


def in_units(stack: Array, sigmas: Array, run: Run, tick: Tick) -> Learning | None:
    """Run a method in units of the noise. Real and imaginary parts, less the shared phase, are channels side by side."""
    scales = sigmas.astype(np.float32)[:, None, None, None]
    stack /= scales
    if np.iscomplexobj(stack):
        phase = shared_phase(stack)
        stack *= phase.conj()
        parts = np.concatenate([stack.real, stack.imag])
        learning = run(parts, 2, tick)
        stack.real, stack.imag = parts[: len(stack)], parts[len(stack) :]
        stack *= phase
    else:
        learning = run(stack, 1, tick)
    stack *= scales
    return learning

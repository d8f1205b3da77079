"""Which scenes the weights that ship are used for.

They gain on some test targets and lose several decibels on others, where `normal` is nearly exact. It has priors of its
own for objects on black, and its groups of like patches are at their best on a pattern that repeats.
"""

import functools
import logging
from pathlib import Path

import numpy as np

from recon.measurement.basics import Array
from recon.priors.nonlocal_filter.matching import PATCH
from recon.solvers.auto.black import has_black

_REPEATS = 0.5  # the correlation of a picture's edges with themselves, a patch or more away
_MOST_SIDE = 512  # pixels that are looked at for it, about the centre


def suits_the_network(estimate: Array, weights: Path | None) -> bool:
    """Of `normal`'s result, [..., y, x]. A lab's own weights have seen its scenes, and so are always used."""
    if weights is None and (has_black(estimate) or _repetition(estimate) > _REPEATS):
        leave_to_normal("a scene on black, or a pattern that repeats")
        return False
    return True


@functools.cache  # so that a video or a sweep says it once
def leave_to_normal(what: str) -> None:
    logging.getLogger("fewphoton").warning(f"On {what}, effort best gives the result of normal, with no trained prior.")


def _repetition(estimate: Array) -> float:
    rows, columns = (slice(max(0, (side - _MOST_SIDE) // 2), (side + _MOST_SIDE) // 2) for side in estimate.shape[-2:])
    picture = estimate[..., rows, columns].real.astype(float)
    picture = picture.reshape(-1, *picture.shape[-2:]).mean(axis=0)
    repeated = total = 0.0
    for lines in (picture, picture.T):  # across each edge only, since one long edge repeats itself along its length
        power = np.abs(np.fft.rfft(np.diff(lines, prepend=lines[:, :1]))) ** 2
        correlation = np.abs(np.fft.irfft(power.sum(axis=0), lines.shape[1]))
        repeated += correlation[PATCH : len(correlation) // 2 + 1].max(initial=0)
        total += correlation[0]
    return repeated / (total or 1)

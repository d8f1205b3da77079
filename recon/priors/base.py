"""The prior seam: a denoiser of white Gaussian noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from recon.measurement.basics import Array, in_threads


class Prior(Protocol):
    def __call__(self, noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        """Return the clean stack. It may change none of its arguments.

        Args:
            noisy: [channel, frame, y, x], in single precision.
            variance: Of the noise, [frame, y, x], the same in every channel. It is positive.
            guide: The last estimate, like `noisy`.
            iteration: Lets a prior vary from pass to pass, so that it leaves no pattern of its own.
        """


@dataclass(frozen=True)
class Blend:
    """Two priors' results, with this share of the second. Priors that err differently gain from it.

    Attributes:
        parts: Rows and columns outside which the share is 0. They don't overlap. The second prior sees only these,
            and `margin` pixels around them.
    """

    first: Prior
    second: Prior
    share: Array | float
    parts: Sequence[tuple[slice, slice]] = ((slice(None), slice(None)),)
    margin: int = 0

    def __call__(self, noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        clean = np.array(self.first(noisy, variance, guide, iteration))
        shares = np.broadcast_to(self.share, noisy.shape[2:])

        def blend(part: tuple[slice, slice]) -> None:
            spans = [range(side)[each] for each, side in zip(part, noisy.shape[2:], strict=True)]
            seen: Any = ..., *(slice(max(0, span.start - self.margin), span.stop + self.margin) for span in spans)
            within: Any = ..., *(slice(first := min(span.start, self.margin), first + len(span)) for span in spans)
            second = self.second(noisy[seen], variance[seen], guide[seen], iteration)[within]
            clean[..., *part] += shares[part] * (second - clean[..., *part])

        list(in_threads(blend, self.parts))
        return clean

"""The prior seam: a denoiser of white Gaussian noise."""

from dataclasses import dataclass
from typing import Protocol

from recon.measurement.basics import Array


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
    """Two priors' results, with this share of the second. Priors that err differently gain from it."""

    first: Prior
    second: Prior
    share: Array | float

    def __call__(self, noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        first = self.first(noisy, variance, guide, iteration)
        return first + self.share * (self.second(noisy, variance, guide, iteration) - first)

"""Where, and how far, the trained prior takes the place of the non-local one."""

from dataclasses import dataclass

import numpy as np

from recon.measurement.basics import Array, smoothed
from recon.priors.base import Prior
from recon.priors.trained.prior import Trained

_WINDOW = 9  # pixels; what varies within it counts as detail
_FLAT = 0.01  # the detail's variance over the noise's. Below this, the non-local prior averages over far more pixels
_SHARP = 2000.0  # above this, the network's own error is greater than the noise that it removes
_IDLE = 0.02  # a channel with less trust than this, on average, is not worth a pass of the network
_TURNS = (0, 7)  # no two of a picture's eight orientations are less alike


def _trust(clean: Array, variance: Array) -> Array:
    """From 0 to 1. Nothing is drawn where the non-local prior sees nothing, so the network invents no detail there."""
    detail = smoothed((clean - smoothed(clean, _WINDOW)) ** 2, _WINDOW).clip(0) / variance
    sharpness = np.minimum(smoothed(detail, _WINDOW) / _SHARP, 1e6)
    return np.asarray(detail / (detail + _FLAT) / (1 + sharpness**2))


@dataclass(frozen=True)
class WithTrained:
    """A prior for a loop. The two err differently, so their blend beats both.

    Attributes:
        channels: The leading ones, that the network is spent on.
    """

    untrained: Prior
    trained: Trained
    share: float
    channels: int

    def __call__(self, noisy: Array, variance: Array, guide: Array, iteration: int) -> Array:
        clean = np.array(self.untrained(noisy, variance, guide, iteration))
        leading = clean[: self.channels]
        other = self.trained(noisy[: self.channels], variance, guide, iteration)
        leading += self.share * _trust(leading, variance) * (other - leading)
        return clean


def blend_in(clean: Array, noisy: Array, trained: Trained, share: float) -> None:
    """Improve finished channels in place, from the same with noise of variance 1. The first then leads the others."""
    variance = np.ones(noisy.shape[1:], np.float32)
    for at, own in enumerate(clean):
        if (trust := _trust(own, variance)).mean() < _IDLE:
            continue
        leader = clean[0] * np.float32(at > 0)
        other = np.mean([trained.led(noisy[at], variance, leader, turn) for turn in _TURNS], axis=0)
        own += share * trust * (other - own)

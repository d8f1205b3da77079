"""The light that falls on a camera."""

import math
import operator
from abc import ABC, abstractmethod
from collections import Counter
from typing import Any

import numpy as np

from recon.measurement import InputError
from recon.measurement.basics import Array, as_planes, check_size, dimensions
from recon.measurement.basics.errors import MAX_IMAGE_VALUES, check_number

_STEPS_PER_PIXEL, _MOST_STEPS = 8, 1024  # samples of a moving picture's path within one exposure
_SLACK = 1e-6  # of a picture's time: rounding must not mix in its neighbour
_MOST_COLOURS = 4


def as_flux(picture: Any) -> Array:
    """A picture of any type as float64 [channel, y, x], if it can be light."""
    planes = as_planes(picture)
    check_size("the scene", planes.shape, MAX_IMAGE_VALUES)
    if planes.dtype.kind == "c":
        raise InputError("the scene is complex; light is real and not negative")
    if not np.isfinite(planes).all():
        raise InputError(f"the scene is NaN or infinite at {np.sum(~np.isfinite(planes))} pixels; replace those")
    if planes.min() < 0:
        raise InputError(f"the scene is negative, down to {planes.min():g}; light is 0 or more, so clip or shift it")
    return np.ascontiguousarray(planes, np.float64)


class Scene(ABC):
    """A flux, which each pixel integrates over its exposure.

    Attributes:
        shape: Channels, height and width.
        full_scale: The flux for which a photon budget is stated.
    """

    shape: tuple[int, ...]
    full_scale: float

    @abstractmethod
    def mean(self, start_s: float, stop_s: float) -> Array:
        """The mean flux over an interval, [channel, y, x]."""

    def paced(self, period_s: float, frames: int) -> Scene:
        """The scene as a camera with this frame period will see it."""
        return self


class Still(Scene):
    """A picture, [y, x] or [y, x, channel]. Full scale is by default its brightest value."""

    def __init__(self, picture: Any, full_scale: float | None = None) -> None:
        check_number("full_scale", full_scale)
        self.flux = as_flux(picture)
        self.shape = self.flux.shape
        self.full_scale = full_scale or float(self.flux.max()) or 1.0

    def mean(self, start_s: float, stop_s: float) -> Array:
        return self.flux


class Pan(Scene):
    """A picture that slides at a velocity, down and across, and is mirrored beyond its edges."""

    def __init__(self, picture: Any, velocity_px_per_s: tuple[float, float]) -> None:
        if np.shape(velocity_px_per_s) != (2,):
            raise InputError(f"velocity_px_per_s is two numbers, down and across, not {velocity_px_per_s!r}")
        for speed in velocity_px_per_s:
            check_number("a velocity", speed, -math.inf)
        still = Still(picture)
        self.shape, self.full_scale = still.shape, still.full_scale
        self.velocity_px_per_s = velocity_px_per_s
        self._flux = still.flux.astype(np.float32)

    def mean(self, start_s: float, stop_s: float) -> Array:
        # Pixels are squares, so a shift by a fraction mixes four whole shifts. The path gives each its share of the time.
        travel = max(map(abs, self.velocity_px_per_s)) * (stop_s - start_s)
        steps = min(_MOST_STEPS, math.ceil(_STEPS_PER_PIXEL * travel) + 1)
        shares: Counter[tuple[int, int]] = Counter()
        for time in start_s + (stop_s - start_s) * (np.arange(steps) + 0.5) / steps:
            (y, down), (x, across) = (divmod(speed * time, 1) for speed in self.velocity_px_per_s)
            for dy, dx in np.ndindex(2, 2):
                shares[int(y) + dy, int(x) + dx] += (down if dy else 1 - down) * (across if dx else 1 - across) / steps
        flux = np.zeros_like(self._flux)
        for (y, x), share in shares.items():
            if share:
                shifted = self._flux[:, _mirrored(self.shape[1], y)].take(_mirrored(self.shape[2], x), axis=2)
                flux += np.float32(share) * shifted
        return flux


def _mirrored(side: int, shift: int) -> Array:
    folded = (np.arange(side) - shift % (2 * side)) % (2 * side)
    return np.minimum(folded, 2 * side - 1 - folded)


class Clip(Scene):
    """Pictures shown one after another, read only when they are needed.

    Args:
        pictures: Anything with a length that gives a picture for an index.
        rate_hz: Pictures per second. By default, one for each frame of the camera.
        full_scale: By default the brightest value of all, which takes one pass to find.
    """

    def __init__(self, pictures: Any, rate_hz: float | None = None, full_scale: float | None = None) -> None:
        check_number("rate_hz", rate_hz)
        check_number("full_scale", full_scale)
        if not operator.length_hint(pictures):
            raise InputError("a clip needs a sequence of at least one picture")
        self.pictures = pictures
        self.rate_hz = rate_hz
        self.shape = as_flux(self.pictures[0]).shape
        self.full_scale = full_scale or max(float(self._picture(index).max()) for index in range(len(pictures))) or 1.0

    def paced(self, period_s: float, frames: int) -> Clip:
        rate_hz = self.rate_hz or 1 / period_s
        most = math.floor(len(self.pictures) / (rate_hz * period_s) + _SLACK)
        if frames > most:
            raise InputError(f"the scene's pictures last for {most} frames, not {frames}; use frames = {most} or fewer")
        return Clip(self.pictures, rate_hz, self.full_scale)

    def mean(self, start_s: float, stop_s: float) -> Array:
        start, stop = start_s * (self.rate_hz or 1), stop_s * (self.rate_hz or 1)
        first = min(math.floor(start + _SLACK), len(self.pictures) - 1)
        shown = range(first, max(first + 1, min(math.ceil(stop - _SLACK), len(self.pictures))))
        if len(shown) == 1:
            return self._picture(first)
        times = np.diff([start, *shown[1:], stop]) / (stop - start)
        return sum((time * self._picture(index) for index, time in zip(shown, times, strict=True)), np.zeros(()))

    def _picture(self, index: int) -> Array:
        flux = as_flux(self.pictures[index])
        if flux.shape[1:] != self.shape[1:] or len(flux) not in (1, self.shape[0]):
            raise InputError(
                f"picture {index + 1} is {dimensions(flux.shape)} (channels x height x width), but the first is {dimensions(self.shape)}"
            )
        return np.broadcast_to(flux, self.shape)


class Flicker(Scene):
    """A scene under a lamp whose light swings as a cosine, from full down by `depth` and back."""

    def __init__(self, scene: Any, rate_hz: float, depth: float = 1.0) -> None:
        check_number("rate_hz", rate_hz)
        check_number("depth", depth, most=1)
        self.scene = as_scene(scene, 1)
        self.rate_hz, self.depth = rate_hz, depth
        self.shape, self.full_scale = self.scene.shape, self.scene.full_scale

    def level(self, start_s: Any, stop_s: Any) -> Any:
        """The lamp's mean over intervals."""
        swing = np.cos(np.pi * self.rate_hz * (start_s + stop_s)) * np.sinc(self.rate_hz * (stop_s - start_s))
        return 1 - self.depth * (1 - swing) / 2

    def mean(self, start_s: float, stop_s: float) -> Array:
        return np.asarray(self.scene.mean(start_s, stop_s) * self.level(start_s, stop_s))

    def paced(self, period_s: float, frames: int) -> Flicker:
        return Flicker(self.scene.paced(period_s, frames), self.rate_hz, self.depth)


def is_clip(shape: tuple[int, ...], frames: int) -> bool:
    """Whether an array of this shape holds frames, first, for a camera that takes `frames` of them."""
    return len(shape) == 4 or (len(shape) == 3 and frames > 1 and shape[2] > _MOST_COLOURS)


def as_scene(scene: Any, frames: int) -> Scene:
    if isinstance(scene, Scene):
        return scene
    return Clip(scene) if is_clip(np.shape(scene), frames) else Still(scene)

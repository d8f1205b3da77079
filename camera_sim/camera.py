"""What all cameras share: the instrument's side, and the `Mode` that the timing model and the physics both need."""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np

from camera_sim.scenes.light import Scene, as_scene
from recon.measurement import Frame, Setup
from recon.measurement.basics import Array, in_threads
from recon.measurement.instrument import Instrument, Scenes

_JOB_PIXELS = 2**19  # frames go to a thread in runs of about this many pixels


@dataclass(frozen=True, eq=False)
class Mode:
    """Durations are whole ticks of the camera's clock, so no sum of them can drift.

    Attributes:
        exposure: For which a frame holds the pixels, or the mirrors.
        readout: Of the conversion that follows, during which the next frame may be exposed.
        capture: From a frame's number and first tick to its readings, and the mean flux that it saw.
        columns: The ADC that makes each reading, if there is one for each column.
    """

    setup: Setup
    clock_hz: Fraction
    exposure: int
    readout: int
    dtype: np.dtype[Any]
    capture: Callable[[int, int], tuple[Array, Array]]
    is_still: bool
    columns: Array | None = None

    @property
    def period(self) -> int:
        """The shortest."""
        return max(self.exposure, self.readout)

    @functools.cached_property
    def frame_bits(self) -> int:
        return 8 * self.dtype.itemsize * math.prod(self.setup.operator.reading_shape)

    def nanoseconds(self, ticks: int) -> int:
        return round(ticks * 10**9 / self.clock_hz)

    def free_running(self, frames: int) -> Iterator[tuple[Frame, Array | None]]:
        """Frames at the full rate, each with its truth, in bounded memory. A still scene's comes only with the first."""

        def acquire(number: int) -> tuple[Frame, Array | None]:
            readings, flux = self.capture(number, number * self.period)
            frame = Frame(readings, self.setup, None, number, self.nanoseconds(number * self.period))
            return frame, None if self.is_still and number else flux.transpose(1, 2, 0)

        run = max(1, _JOB_PIXELS // math.prod(self.setup.operator.shape))
        numbers = range(frames)
        for batch in in_threads(lambda start: list(map(acquire, numbers[start : start + run])), numbers[::run]):
            yield from batch


def camera_costs(frame_s: float, detectors: int, frame_bits: int) -> dict[str, float]:
    """The costs that every camera has, at its top rate."""
    rates = {"frame_rate_hz": 1 / frame_s, "data_rate_mbit_per_s": 1e-6 * frame_bits / frame_s}
    return {"time_s": frame_s, "detectors": detectors, **rates}


class Camera(Instrument):
    """It takes a picture, an array of frames or a `Scene`, whose brightest value is full scale. It can run as a `Device`."""

    tables = ("device", "faults")

    @abstractmethod
    def mode(self, light: Scene, seed: int, exposure_s: float | None = None) -> Mode:
        """The camera facing a scene. Another `exposure_s` gathers light in proportion."""

    @abstractmethod
    def pinned(self, shape: tuple[int, ...]) -> Self:
        """The same camera, stated so that another ratio leaves the exposure and the light as they are."""

    @abstractmethod
    def programmed(self, features: dict[str, Any]) -> Self:
        """The camera after a host has written these of a device's features."""

    def features(self) -> dict[str, Any]:
        """A device's features that only this kind of camera has."""
        return {}

    def scene_from(self, scenes: Scenes) -> Any:
        return scenes.light(self.frame_count())

    def truth(self, scene: Any) -> Array:
        return as_scene(scene, 1).mean(0, 0)

    def stream(self, scene: Any, seed: int = 0) -> Iterator[tuple[Frame, Array | None]]:
        return self.mode(as_scene(scene, self.frame_count()), seed).free_running(self.frame_count())

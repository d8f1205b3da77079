"""The instrument seam: all that `run`, `dataset`, `sweep` and the reports know of a camera or a scanner."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.basics.settings import Settings
from recon.measurement.echoes.tissues import TissueMaps
from recon.measurement.record import Frame, Measurement, Setup

# What an instrument may cost, with each one's label. All but the frame rate are the cheaper the lower.
COSTS = {
    "time_s": "Time of a frame, s",
    "scan_time_s": "Scan time, s",
    "detectors": "Detectors",
    "frame_rate_hz": "Frames/s",
    "data_rate_mbit_per_s": "Data rate, Mbit/s",
    "adc_energy_uj": "ADC energy of a frame, µJ",
}


class Scenes(Protocol):
    """Something to look at, which can take the form that an instrument asks for."""

    @property
    def light(self) -> Callable[[int], Any]:
        """As a `Scene`, for a camera that takes this many frames."""

    @property
    def specimen(self) -> Callable[[], Any]:
        """As a `Phantom` or as echo images, for a scanner."""


class Batches(NamedTuple):
    """`measure(pictures, brightness, rng)` reads many pictures [picture, y, x, channel], each dimmed by its own factor."""

    setup: Setup
    dtype: np.dtype[Any]
    measure: Callable[[Array, Array, np.random.Generator], Array]


class Instrument(Settings):
    """A pydantic model of settings, with a `kind: Literal["name"] = "name"`, which turns a scene into frames.

    Its class states:
        tables: Those of a scenario's optional tables that apply to it: "device", "faults" or "fit".
        scene_keys: Keys of the scene that a data set may vary.
        light_keys: Its own keys that do nothing but scale the light.
        revision: Rises whenever the same settings give other readings, so that no data set mixes the two.
    """

    tables: ClassVar[tuple[str, ...]] = ()
    scene_keys: ClassVar[tuple[str, ...]] = ()
    light_keys: ClassVar[tuple[str, ...]] = ()
    revision: ClassVar[int] = 1

    kind: str

    @abstractmethod
    def scene_from(self, scenes: Scenes) -> Any:
        """The form of scene that it takes."""

    @abstractmethod
    def truth(self, scene: Any) -> Array:
        """What a perfect estimate of a still scene would be, [channel, y, x]."""

    @abstractmethod
    def stream(self, scene: Any, seed: int = 0) -> Iterator[tuple[Frame, Array | None]]:
        """Yield each frame with its truth, [y, x, channel], in bounded memory. A still scene's truth comes only with the first."""

    def acquire(self, scene: Any, seed: int = 0) -> Measurement:
        """Measure a scene, in any form that `stream` takes. Estimates keep its units."""
        return Measurement.of(frame for frame, _ in self.stream(scene, seed))

    def frame_count(self, scene: Any = None) -> int:
        """That `stream` yields. Only a scanner's depends on the scene, which may have several slices."""
        return 1

    def costs(self, scene: Any) -> dict[str, float]:
        """What it takes to measure this scene: those of `COSTS` that apply."""
        return {}

    def tissues(self, scene: Any) -> TissueMaps | None:
        """What the scene is made of, if fitted maps can be scored against that."""
        return None

    def baselines(self, picture: Array, seed: int) -> dict[str, Measurement]:
        """Conventional instruments' measurements of a truth, [y, x, channel], by name, for a report to set beside its own."""
        return {}

    def sample_arrays(self, frame: Frame, truth: Array) -> dict[str, Array]:
        """What a data set stores of one frame."""
        return {"readings": frame.readings, "truth": frame.stored_truth(truth)}

    def with_fixed_design(self, seed: int) -> Self:
        """The same instrument, with what it would draw from `stream`'s seed drawn from this one, but for the noise."""
        return self

    def batches(self, shape: tuple[int, ...], seed: int) -> Batches | None:
        """A faster way to measure many pictures of this shape, [y, x, channel], with a full scale of 1, if there is one."""
        return None

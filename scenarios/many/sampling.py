"""Making samples. Each depends on the scenario and its own index, and on nothing about how the work is shared."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from camera_sim import SinglePixelCamera, Still
from mri_sim import CpmgScanner, Phantom
from recon.measurement.errors import InputError, dimensions
from recon.measurement.operators import Array
from recon.measurement.patterns import splitmix64
from recon.measurement.shards import Samples, varying
from recon.measurement.streams import stream, stream_key
from scenarios.loading import changed
from scenarios.many.settings import DatasetSettings
from scenarios.many.sources import Source, picture_of
from scenarios.pictures import GENERATED, generated
from scenarios.scenes import SceneSettings
from scenarios.schema import Scenario

_BATCH_VALUES = 2**17  # of the scenes that share a stream of noise; fixed, since samples depend on it
_LIGHT_KEYS = ("instrument.photons_per_pixel", "instrument.peak")


@dataclass(frozen=True)
class Sampler:
    """Sample i shows source i modulo their number.

    Attributes:
        splits: Of each source. A generated scene is its own source, and is given a split by chance.
        shape: Of the truth, [y, x, channel].
    """

    scenario: Scenario
    settings: DatasetSettings
    sources: tuple[Source, ...]
    splits: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def batch(self) -> int:
        return max(1, _BATCH_VALUES // int(np.prod(self.shape)))

    def samples(self, start: int, stop: int) -> Samples:
        camera, keys = self.scenario.instrument, list(self.settings.vary)
        if (
            isinstance(camera, SinglePixelCamera)
            and camera.is_ideal
            and all(key in _LIGHT_KEYS for key in keys)
            and len(keys) < 2
        ):
            samples = self._in_batches(camera, start, stop)
        else:
            samples = self._one_by_one(start, stop)
        sources = np.arange(start, stop) % len(self.sources)
        shares = np.cumsum(list(self.settings.splits.values()))
        by_chance = np.searchsorted(shares / shares[-1], self._shares("split", start, stop))
        split = by_chance if self.sources[0].is_generated else np.array(self.splits)[sources]
        drawn = {f"drawn/{key}": values for key, values in self._drawn(start, stop).items()}
        return Samples(
            samples.arrays,
            samples.setup,
            {**samples.columns, **drawn, "source": sources, "split": split.astype(np.uint8)},
        )

    def _words(self, purpose: str, start: int, stop: int) -> Array:
        return splitmix64(stream_key(self.scenario.seed, purpose), start, stop)

    def _shares(self, purpose: str, start: int, stop: int) -> Array:
        return (self._words(purpose, start, stop) >> np.uint64(11)) / 2**53

    def _drawn(self, start: int, stop: int) -> dict[str, Array]:
        return {key: draw.at(self._shares(key, start, stop)) for key, draw in self.settings.vary.items()}

    def _pictures(self, scene: SceneSettings, start: int, stop: int) -> Array:
        """[sample, y, x, channel]"""
        pictures = np.empty((stop - start, *self.shape), np.float32)
        height, width, _ = self.shape
        places = zip(*(self._shares(purpose, start, stop).tolist() for purpose in ("top", "left", "turn")), strict=True)
        variants, last = self._words("variant", start, stop).tolist(), (-1, pictures[0])
        by_source = sorted(
            zip((np.arange(start, stop) % len(self.sources)).tolist(), range(stop - start), places, strict=True)
        )
        for number, at, (top, left, turn) in by_source:
            if (source := self.sources[number]).builtin in GENERATED:
                whole = generated(str(source.builtin), scene.size or max(height, width), variants[at])
                whole = scene.prepared(whole) if scene.grey else np.atleast_3d(whole)
                whole = whole / whole.max()
            else:
                whole = last[1] if last[0] == number else picture_of(source.settings(scene))
                last = number, whole
            y, x = int(top * (len(whole) - height + 1)), int(left * (whole.shape[1] - width + 1))
            part, flips = whole[y : y + height, x : x + width], int(8 * turn) * self.settings.augment
            part = part[:: 1 - (flips & 2), :: 1 - 2 * (flips & 1)]
            pictures[at] = part.swapaxes(0, 1) if flips & 4 and height == width else part
        return pictures

    def _in_batches(self, camera: SinglePixelCamera, start: int, stop: int) -> Samples:
        """Whole batches are always simulated, wherever a shard begins and ends."""
        seed, first, last = self.scenario.seed, start // self.batch * self.batch, -(-stop // self.batch) * self.batch
        truths, brightness = self._pictures(self.scenario.scene, first, last), np.ones(last - first)
        for key, values in self._drawn(first, last).items():
            brightest = float(self.settings.vary[key].at(np.linspace(0, 1 - 1e-12, 1025)).max())
            instrument = changed(self.scenario, {key: brightest}).instrument
            assert isinstance(instrument, SinglePixelCamera)
            camera, brightness = instrument, values / brightest
        mode = camera.mode(Still(truths[0], full_scale=1.0), seed)
        readings = np.empty((last - first, *mode.setup.operator.reading_shape), mode.dtype)
        for at in range(0, last - first, self.batch):
            batch = slice(at, at + self.batch)
            readings[batch] = camera.count_many(
                mode.setup, truths[batch], brightness[batch], stream(seed, "batch", first + at)
            )
        kept = slice(start - first, stop - first)
        columns = {"operator/gain": vars(mode.setup.operator)["gain"] * brightness[kept]} if self.settings.vary else {}
        return Samples({"readings": readings[kept], "truth": truths[kept]}, mode.setup, columns)

    def _one_by_one(self, start: int, stop: int) -> Samples:
        base, drawn = self.scenario, self._drawn(start, stop)
        if isinstance(base.instrument, SinglePixelCamera) and base.instrument.pattern_seed is None:
            base = changed(base, {"instrument.pattern_seed": base.seed})
        seeds, variants = (self._words(purpose, start, stop).tolist() for purpose in ("sample", "variant"))
        pictures = None if isinstance(base.instrument, CpmgScanner) else self._pictures(base.scene, start, stop)
        samples: list[dict[str, Any]] = []
        setups = []
        for at in range(stop - start):
            scenario = changed(base, {key: values[at].item() for key, values in drawn.items()})
            source = self.sources[(start + at) % len(self.sources)]
            scene = (
                source.settings(scenario.scene, variants[at]).subject()
                if pictures is None
                else Still(pictures[at], 1.0)
            )
            ((frame, truth),) = scenario.instrument.stream(scene, seeds[at])
            samples.append({"readings": frame.readings, "truth": truth if pictures is None else pictures[at]})
            setups.append(frame.setup)
            if pictures is None:
                samples[-1]["valid"] = (
                    np.ones(frame.readings.shape, np.uint8) if frame.valid is None else frame.valid.astype(np.uint8)
                )
            if isinstance(scene, Phantom):
                maps = {"mwf": scene.maps.myelin_fraction(scenario.fit.cutoff_s), "t2_s": scene.maps.t2_s()}
                samples[-1] |= {name: (each * scene.maps.filled()).astype(np.float32) for name, each in maps.items()}
        for name, first in samples[0].items():
            if other := next((each[name].shape for each in samples if each[name].shape != first.shape), None):
                raise InputError(
                    f"dataset.vary makes {name} of {dimensions(first.shape)} and of {dimensions(other)}; samples need one shape"
                )
        return Samples(
            {name: np.stack([each[name] for each in samples]) for name in samples[0]}, setups[0], varying(setups)
        )

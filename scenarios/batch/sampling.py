"""Making samples. Each depends on the scenario and its own index, and on nothing about how the work is shared."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from camera_sim import Still
from recon.measurement import Setup
from recon.measurement.basics import Array, InputError, slices, stream, stream_key
from recon.measurement.operators.patterns import splitmix64
from scenarios.batch.shards import Samples, varying
from scenarios.batch.sources import Source, picture_of
from scenarios.config.batch import DatasetSettings
from scenarios.config.loading import changed
from scenarios.config.scenes import SceneSettings
from scenarios.config.schema import Scenario
from scenarios.pictures import GENERATED, generated

_BATCH_VALUES = 2**17  # of the scenes that share a stream of noise; fixed, since samples depend on it


class _Sample(NamedTuple):
    """One sample's scene. Only the form that the instrument asks for is made."""

    light: Callable[[int], Any]
    specimen: Callable[[], Any]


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
        samples = self._in_batches(start, stop) or self._one_by_one(start, stop)
        sources = np.arange(start, stop) % len(self.sources)
        shares = np.cumsum(list(self.settings.splits.values()))
        by_chance = np.searchsorted(shares / shares[-1], self._shares("split", start, stop))
        split = by_chance if self.sources[0].is_generated else np.array(self.splits)[sources]
        drawn = {f"drawn/{key}": values for key, values in self._drawn(start, stop).items()}
        columns = {**samples.columns, **drawn, "source": sources, "split": split.astype(np.uint8)}
        return Samples(samples.arrays, samples.setup, columns)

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
        variants = self._words("variant", start, stop).tolist()
        last = (-1, pictures[0])
        numbers = (np.arange(start, stop) % len(self.sources)).tolist()
        by_source = sorted(zip(numbers, range(stop - start), places, strict=True))
        for number, at, (top, left, pose) in by_source:
            if (source := self.sources[number]).builtin in GENERATED:
                whole = generated(str(source.builtin), scene.size or max(height, width), variants[at])
                whole = scene.prepared(whole) if scene.grey else np.atleast_3d(whole)
                whole = whole / whole.max()
            else:
                whole = last[1] if last[0] == number else picture_of(source.settings(scene))
                last = number, whole
            y, x = int(top * (len(whole) - height + 1)), int(left * (whole.shape[1] - width + 1))
            part = whole[y : y + height, x : x + width]
            flips = int(8 * pose) * self.settings.augment
            part = part[:: 1 - (flips & 2), :: 1 - 2 * (flips & 1)]
            pictures[at] = part.swapaxes(0, 1) if flips & 4 and height == width else part
        return pictures

    def _in_batches(self, start: int, stop: int) -> Samples | None:
        """If the instrument can, and only the light varies. Whole batches are simulated, wherever a shard begins and ends."""
        vary = self.settings.vary
        if len(vary) > 1 or vary.keys() - {f"instrument.{key}" for key in self.scenario.instrument.light_keys}:
            return None
        brightest = {key: float(draw.at(np.linspace(0, 1 - 1e-12, 1025)).max()) for key, draw in vary.items()}
        if not (batches := changed(self.scenario, brightest).instrument.batches(self.shape, self.scenario.seed)):
            return None
        first = start // self.batch * self.batch
        last = -(-stop // self.batch) * self.batch
        truths = self._pictures(self.scenario.scene, first, last)
        shares = [values / brightest[key] for key, values in self._drawn(first, last).items()]
        brightness = shares[0] if shares else np.ones(last - first)
        readings = np.empty((last - first, *batches.setup.operator.reading_shape), batches.dtype)
        for batch in slices(last - first, self.batch):
            rng = stream(self.scenario.seed, "batch", first + batch.start)
            readings[batch] = batches.measure(truths[batch], brightness[batch], rng)
        kept = slice(start - first, stop - first)
        columns = {"operator/gain": batches.setup.operator.stored()["gain"] * brightness[kept]} if vary else {}
        return Samples({"readings": readings[kept], "truth": truths[kept]}, batches.setup, columns)

    def _one_by_one(self, start: int, stop: int) -> Samples:
        fixed = self.scenario.instrument.with_fixed_design(self.scenario.seed)
        base = self.scenario.model_copy(update={"instrument": fixed})
        drawn = self._drawn(start, stop)
        seeds, variants = (self._words(purpose, start, stop).tolist() for purpose in ("sample", "variant"))
        pictures = functools.cache(lambda: self._pictures(base.scene, start, stop))

        def sample(at: int) -> tuple[dict[str, Array], Setup]:
            scenario = changed(base, {key: values[at].item() for key, values in drawn.items()})
            instrument = scenario.instrument
            settings = self.sources[(start + at) % len(self.sources)].settings(scenario.scene, variants[at])
            scene = instrument.scene_from(_Sample(lambda _: Still(pictures()[at], 1.0), settings.specimen))
            frame, truth = next(instrument.stream(scene, seeds[at]))
            if instrument.frame_count(scene) > 1 or frame.setup.operator.is_volume:
                raise InputError("a sample is one slice; leave out scene.slices, or give the slices as separate scenes")
            arrays = instrument.sample_arrays(frame, np.asarray(truth))
            if tissues := instrument.tissues(scene):
                maps = {"mwf": tissues.myelin_fraction(scenario.fit.cutoff_s), "t2_s": tissues.t2_s()}
                arrays |= {name: (each * tissues.filled()).astype(np.float32) for name, each in maps.items()}
            return arrays, frame.setup

        samples, setups = zip(*map(sample, range(stop - start)), strict=True)
        for name, first in samples[0].items():
            if other := next((each[name].shape for each in samples if each[name].shape != first.shape), None):
                raise InputError(f"dataset.vary makes {name} of {first.shape} and of {other}; samples need one shape")
        arrays = {name: np.stack([each[name] for each in samples]) for name in samples[0]}
        return Samples(arrays, setups[0], varying(list(setups)))

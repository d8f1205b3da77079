"""Where a data set's scenes come from, and which split each belongs to."""

import glob
import hashlib
import os
import threading
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from camera_sim import Still
from mri_sim.anatomy import PHANTOMS
from recon.formats.pictures import pictures_in
from recon.formats.stacks import files_of
from recon.measurement.basics import Array, InputError, dimensions
from recon.measurement.io.atomic import real
from scenarios.batch.workspace import digest_of
from scenarios.config.scenes import BUILTINS, SceneSettings
from scenarios.config.schema import Scenario
from scenarios.pictures import GENERATED

ALL_PHANTOMS = "phantoms"
_VARIED = [*GENERATED, ALL_PHANTOMS, *PHANTOMS]
_SYSTEM_FILES = ("thumbs.db", "desktop.ini")
_CACHE_BYTES = 2**28
_cache: OrderedDict[Any, Array] = OrderedDict()
_cache_lock = threading.Lock()


@dataclass(frozen=True)
class Source:
    """A file, or a built-in scene. One that is generated gives another scene for each sample."""

    path: Path | None = None
    builtin: str | None = None

    @property
    def is_generated(self) -> bool:
        return self.builtin in GENERATED or self.builtin in PHANTOMS

    def settings(self, scene: SceneSettings, variant: int = 0) -> SceneSettings:
        return scene.model_copy(update={"path": self.path, "builtin": self.builtin, "variant": variant})


def find_sources(scenario: Scenario, own: Path | None = None) -> dict[str, Source]:
    """By a name that doesn't depend on where the folder lies. The data set's `own` picture is none."""
    scenes, scene = scenario.dataset and scenario.dataset.scenes, scenario.scene
    if not scenes and scene.path is None:
        scenes = scene.builtin
    return sources_of(scenes or str(scene.path), "dataset.scenes", own)


def sources_of(scenes: str, key: str, own: Path | None = None) -> dict[str, Source]:
    """Those that a folder, a glob or a built-in name stands for, as the value of this `key`."""
    if (name := scenes.lower()) == ALL_PHANTOMS or name in BUILTINS:
        return {each: Source(builtin=each) for each in (PHANTOMS if name == ALL_PHANTOMS else [name])}
    pattern = Path(os.path.expanduser(scenes))
    if pattern.is_dir():
        files = pictures_in(pattern)
    else:
        found = [pattern] if pattern.is_file() else map(Path, glob.glob(str(pattern), recursive=True))
        files = sorted(file for file in found if file.is_file() and file.name.lower() not in _SYSTEM_FILES)
    files = [file for file in files if not (own and file.name == own.name and real(file) == real(own))]
    if not files:
        raise InputError(f"{key}: no file matches {scenes}, and it is none of {', '.join(_VARIED)}")
    files = [file.absolute() for file in files]
    root = next(folder for folder in files[0].parents if all(file.is_relative_to(folder) for file in files))
    return {file.relative_to(root).as_posix(): Source(file) for file in files}


def picture_of(settings: SceneSettings) -> Array:
    """[y, x, channel] with the brightest value at 1. Files stay in memory for as long as there is room."""
    key = settings, settings.path and settings.path.stat().st_mtime_ns
    with _cache_lock:
        if key in _cache:
            return _cache[key]
    picture = np.ascontiguousarray(settings.load(), np.float32)
    with _cache_lock:
        _cache[key] = picture
        while sum(each.nbytes for each in _cache.values()) > _CACHE_BYTES or len(_cache) > 4096:
            _cache.popitem()  # pictures come round in turn, so the first ones are worth more than the latest
    return picture


@dataclass(frozen=True)
class _Whole:
    """A source, before anything is cut from it."""

    settings: SceneSettings
    source: Source
    crop: int | None
    augment: bool

    def light(self, frames: int) -> Still:
        size = self.settings.size or (self.crop if self.source.is_generated else None)
        return Still(picture_of(self.settings.model_copy(update={"size": size})))

    def specimen(self) -> Any:
        if self.crop or self.augment:
            raise InputError("crop and augment are for cameras; a built-in phantom varies by itself")
        return self.settings.specimen()


class Examined(NamedTuple):
    """A source's digests: of what it shows, at 8 bits, which tells copies; and of its files, which tells any change."""

    shows: str
    files: str
    shape: tuple[int, ...]


def examined(scenario: Scenario, source: Source) -> Examined:
    """Read a source through."""
    settings = source.settings(scenario.scene)
    crop = scenario.dataset and scenario.dataset.crop
    scenes = _Whole(settings, source, crop or None, bool(scenario.dataset and scenario.dataset.augment))
    image = np.moveaxis(scenario.instrument.truth(scenario.instrument.scene_from(scenes)), 0, -1)
    if crop and min(image.shape[:2]) < crop:
        raise InputError(f"{source.path or source.builtin} is {dimensions(image.shape[:2])}, too small to crop {crop}")
    levels = np.round(255 * np.abs(image).astype(np.float32)).astype(np.uint8)
    digest = source.builtin or hashlib.sha256(levels.tobytes()).hexdigest()[:32]
    files = [*(files_of(source.path) if source.path else ()), *filter(None, [settings.tissues])]
    return Examined(digest, digest_of(files), (*((crop, crop) if crop else image.shape[:2]), image.shape[2]))


def assign_splits(digests: list[str], shares: list[float], seed: int) -> list[int]:
    """Each source's split. Copies of a picture stay together, and every split gets at least one picture."""
    unique = sorted(set(digests), key=lambda digest: hashlib.sha256(f"{seed} {digest}".encode()).digest())
    if len(unique) < len(shares):
        raise InputError(f"{len(shares)} splits need as many different source pictures, and there are {len(unique)}")
    counts = np.ones(len(shares), int)
    for _ in unique[len(shares) :]:
        counts[np.argmax(np.array(shares) / (counts + 0.5))] += 1
    splits = dict(zip(unique, np.repeat(np.arange(len(shares)), counts).tolist(), strict=True))
    return [splits[digest] for digest in digests]

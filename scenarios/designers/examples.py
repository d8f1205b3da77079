"""The scenes that a design is made on, and the others on which it is then scored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from camera_sim import Still
from mri_sim.anatomy import PHANTOMS
from recon.measurement.basics import Array, InputError, Sides, dimensions, stream
from scenarios import pictures
from scenarios.batch.sources import Source, sources_of
from scenarios.config.scenes import SceneSettings

_GENERATED, _MOST_FILES = 24, 48
_HELD_OUT = 3  # one scene in this many
_SIDE = 256
_CROP_TRIES = 4


class Examples(NamedTuple):
    """`made_on` and `held_out` say in words what the two sets are. The latter may have {} for how many are used."""

    training: list[Array]
    testing: list[Array]
    made_on: str
    held_out: str


def sources(names: Sequence[str]) -> list[Source]:
    """Of a long list of files, an even sample."""
    found = list(dict.fromkeys(each for name in names for each in sources_of(name, "design.scenes").values()))
    return [found[at * len(found) // _MOST_FILES] for at in range(_MOST_FILES)] if len(found) > _MOST_FILES else found


def variants(seed: int, count: int) -> list[int]:
    """Far from the small numbers that people choose, so that their scenes are new ones."""
    return stream(seed, "design variants").integers(2**20, 2**31, count).tolist()


def example_pictures(
    names: Sequence[str] | None, scene: SceneSettings, least: Sides, is_grey: bool, seed: int
) -> Examples:
    """[y, x, channel], of at least this size, and resampled to `scene.size` if it is given."""
    size = scene.size or max(_SIDE, *least)
    plain = SceneSettings.checked({"builtin": "camera", "size": scene.size, "key": scene.key, "grey": is_grey})

    def load(source: Source, variant: int = 0) -> Array:
        if source.builtin in PHANTOMS:
            raise InputError(f"design.scenes: {source.builtin} is a phantom for instrument.kind = 'cpmg'")
        settings = source.settings(plain, variant).model_copy(update={"size": size} if source.builtin else {})
        picture = settings.load()
        if np.less(picture.shape[:2], least).any():
            name = source.path or source.builtin
            raise InputError(
                f"design.scenes: {name} is {dimensions(picture.shape[:2])}, and the patterns need {dimensions(least)}"
            )
        return picture if is_grey or picture.shape[2] == 3 else np.repeat(picture.mean(axis=2, keepdims=True), 3, 2)

    if not names:
        from camera_sim.scenes.leaves import like_a_photograph

        training = [
            like_a_photograph(size, 1 if is_grey else 3, stream(each, "scene")) for each in variants(seed, _GENERATED)
        ]
        testing = [load(Source(builtin=name)) for name in pictures.PHOTOGRAPHS]
        return Examples(training, testing, "generated scenes", "{} of scikit-image's photographs")
    found = sources(names)
    numbers = iter(variants(seed, _GENERATED * len(found)))
    rounds = -(-_GENERATED // len(found))
    loaded = [load(each, next(numbers)) for at in range(rounds) for each in found if each.is_generated or not at]
    unique = list({each.tobytes(): each for each in loaded if np.ptp(each)}.values())
    if not unique:
        raise InputError("design.scenes: every scene is flat, so there is nothing to design for")
    if len(unique) == 1:
        halves = np.array_split(unique[0], 2, axis=int(np.argmax(unique[0].shape[:2])))
        if np.less(halves[1].shape[:2], least).any() or not all(map(np.ptp, halves)):
            raise InputError(
                "design.scenes holds one picture, not counting copies, and it is too small to cut in two; add another"
            )
        return Examples(halves[:1], halves[1:], "one half of the example", "the other half")
    order = stream(seed, "design split").permutation(len(unique))
    testing, training = ([unique[at] for at in each] for each in np.split(order, [-(-len(unique) // _HELD_OUT)]))
    return Examples(training, testing, f"{len(training)} of the examples", "{} of the others")


def crops(examples: Sequence[Array], sides: Sides, unit: int, count: int, rng: Generator) -> list[Still]:
    """Parts with some detail, of up to these sides, in whole blocks of `unit`. They keep their pictures' full scale."""
    parts = []
    for picture in examples[:count]:
        height, width = np.minimum(sides, np.array(picture.shape[:2]) // unit * unit)
        corners = rng.integers(0, np.array(picture.shape[:2]) - (height, width) + 1, (_CROP_TRIES, 2))
        parts.append(max((picture[y : y + height, x : x + width] for y, x in corners), key=np.var))
    return [Still(part, 1.0) for part in parts]

"""`train`: from a folder of pictures to a file of weights for `--effort best`."""

import json
import logging
import math
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from recon.formats.libraries import optional
from recon.measurement.basics import Array, InputError, Metrics, PathLike, Progress, stream, ticker
from recon.measurement.basics.settings import Count, Natural, Settings, setting
from recon.measurement.io import hdf5
from recon.measurement.io.atomic import refuse_inputs
from recon.measurement.io.outputs import file_crc32
from recon.priors.trained.weights import SHIPPED, Weights, layers_in, put_layers, read_weights, write_weights
from scenarios.batch.sources import sources_of
from scenarios.batch.workspace import digest_of
from scenarios.training import views

_STATE_FORMAT, _STATE_VERSION = "fewphoton unfinished training", 1
_SAVE_EVERY_S = 20.0
_HELD_OUT = 12  # one picture in this many
_MOST_VIEWS, _TEST_VIEWS = 5120, 64
_GENERATED = 0.25  # of the views
_LEAST_SIDE = 32
_LOG = logging.getLogger("fewphoton")


class _Options(Settings):
    steps: Count = setting(300, "Of the optimiser.", le=10**7)
    batch: Count = setting(8, "Scenes in each step.", le=1024)
    seed: Natural = setting(0, "Of all randomness.")
    from_scratch: bool = setting(False, "Whether to start from random weights.")


class _State(NamedTuple):
    layers: dict[str, Array]
    momenta: dict[str, Array] | None
    record: dict[str, Any]


@threadpool_limits.wrap(limits=1, user_api="blas")
def train(
    pictures: PathLike,
    output: PathLike,
    progress: Progress | None = None,
    *,
    start: PathLike | None = None,
    **options: Any,
) -> Metrics:
    """Fine-tune the trained prior on clean pictures, or train a new one. Call it again to finish a run that was stopped.

    Args:
        pictures: A folder, or a glob.
        output: The .h5 file to write, for the solver's `weights` option.
        start: The weights to start from; by default those that ship.
        options: `steps`, `batch`, `seed` and `from_scratch`; docs/training.md describes them.

    Returns:
        The record that the file keeps: the settings, the time, and scores on held-out pictures before and after.
    """
    settings, output = _Options.checked(options), Path(output)
    if start and settings.from_scratch:
        raise InputError("a network starts either from scratch or from weights; give only one of the two")
    start = None if settings.from_scratch else Path(start or SHIPPED)
    paths = [each.path for each in sources_of(str(pictures), "pictures").values() if each.path]
    _check_output(output, [*paths, *filter(None, [start])])
    first = read_weights(start).layers if start else None
    sizes = _sizes(paths, progress)
    optional("torch", "train")
    from scenarios.training.model import first_weights
    from scenarios.training.trainer import Trainer, best_device

    recipe = settings.model_dump() | {"pictures_digest": digest_of(paths), "start": start and file_crc32(start)}
    unfinished = output.with_name(f"{output.name}.unfinished")
    fresh = _State(first or first_weights(settings.seed), None, {"recipe": recipe, "steps_done": 0, "seconds": 0.0})
    state = _resumed(unfinished, recipe) if unfinished.exists() else fresh
    trainer, record = Trainer(state.layers, state.momenta, best_device()), state.record
    learned, tested = map(trainer.placed, _views(sizes, settings, record))
    if not record["steps_done"]:
        record |= {"device": best_device().type, "before_db": trainer.score(tested)}
    else:
        _LOG.warning(f"Going on from step {record['steps_done']:,} of {settings.steps:,}.")
    tick, saved = ticker(progress, "training", settings.steps), time.monotonic()
    for step in range(record["steps_done"], settings.steps):
        trainer.step(learned, settings.batch, settings.seed, step, settings.steps, settings.from_scratch)
        if (elapsed := time.monotonic() - saved) > _SAVE_EVERY_S or step in (0, settings.steps - 1):
            record |= {"steps_done": step + 1, "seconds": round(record["seconds"] + elapsed, 1)}
            _save(unfinished, _State(trainer.layers(), trainer.momenta(), record))
            saved = time.monotonic()
        tick(step + 1)
    record["after_db"] = trainer.score(tested)
    shipped_db = record["before_db"]
    if start != SHIPPED:
        shipped_db = Trainer(read_weights(SHIPPED).layers, None, best_device()).score(tested)
    if record["after_db"] < shipped_db:
        _LOG.warning(
            f"The weights that ship do better on these pictures, with {shipped_db:.2f} dB. Keep to them, or train for longer."
        )
    write_weights(output, Weights(trainer.layers(), record))
    unfinished.unlink()
    return record


def _check_output(output: Path, inputs: list[Path]) -> None:
    if output.suffix.lower() not in (".h5", ".hdf5"):
        raise InputError(f"{output}: weights are an HDF5 file; name it .h5")
    if output.is_dir():
        raise InputError(f"{output} is a folder; name a file to write")
    refuse_inputs(output, inputs)
    if output.exists():
        try:
            read_weights(output)
        except InputError:
            raise InputError(f"{output} is in the way, and holds no weights; move it, or choose another name") from None


def _sizes(paths: list[Path], progress: Progress | None) -> dict[Path, float]:
    """Each picture's side, or that of a square as large. Flat ones and copies are left out."""
    sizes: dict[int, tuple[Path, float]] = {}
    tick = ticker(progress, "reading", len(paths))
    for done, path in enumerate(paths, 1):
        planes = views.planes_of(path)
        if min(planes.shape[1:]) < _LEAST_SIDE:
            raise InputError(f"{path} is too small to learn from; a picture needs {_LEAST_SIDE} pixels on each side")
        if np.ptp(planes):
            sizes.setdefault(hash(planes.tobytes()), (path, math.sqrt(planes[0].size)))
        tick(done)
    if len(sizes) < 2:
        raise InputError(
            "training needs two or more different pictures that aren't flat, each in its own file, since one is kept for scoring"
        )
    return dict(sizes.values())


def _views(sizes: dict[Path, float], settings: _Options, record: dict[str, Any]) -> tuple[Array, Array]:
    """To learn from, and to score on. The record is told which pictures are which."""
    paths = list(sizes)
    chosen = stream(settings.seed, "training split").permutation(len(paths))[: math.ceil(len(paths) / _HELD_OUT)]
    held_out = [paths[at] for at in sorted(chosen)]
    learned = [path for path in paths if path not in held_out]
    record |= {"pictures": len(learned), "held_out": [path.name for path in held_out]}
    count = min(_MOST_VIEWS, max(4, settings.steps * settings.batch))
    generated = views.generated_views(round(_GENERATED * count), settings.seed)
    own = views.views_of(learned, [sizes[path] for path in learned], count - len(generated), settings.seed)
    tested = views.views_of(held_out, [sizes[path] for path in held_out], _TEST_VIEWS, 0)
    return np.concatenate([own, generated]), tested


def _save(path: Path, state: _State) -> None:
    assert state.momenta
    with hdf5.creating(
        path, format=_STATE_FORMAT, format_version=_STATE_VERSION, training=json.dumps(state.record)
    ) as file:
        put_layers(file.create_group("layers"), state.layers, np.float32)
        put_layers(file.create_group("momenta"), state.momenta, np.float32)


def _resumed(path: Path, recipe: dict[str, Any]) -> _State:
    with hdf5.opening(path) as file, hdf5.blaming(path):
        hdf5.check_format(file, _STATE_FORMAT, _STATE_VERSION)
        record = json.loads(hdf5.attributes(file)["training"])
        if changed := [key.removesuffix("_digest") for key in recipe if recipe[key] != record["recipe"][key]]:
            former = ", ".join(f"{key} {record['recipe'][key]}" for key in _Options.model_fields)
            raise InputError(
                f"is from a run with other {' and '.join(changed)} ({former}); repeat that run, or delete this file"
            )
        return _State(layers_in(file["layers"]), layers_in(file["momenta"]), record)

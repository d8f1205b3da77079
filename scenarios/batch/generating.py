"""`dataset`: check everything, then write the shards that are missing."""

import hashlib
import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from recon.measurement.basics import InputError, PathLike, Progress, check_size, dimensions, ticker
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io.atomic import check_room
from recon.measurement.io.outputs import Output, file_crc32
from recon.measurement.io.setups import setup_size
from scenarios.batch import shards, workspace
from scenarios.batch.reader import FORMAT, Dataset, shard_name
from scenarios.batch.sampling import Sampler
from scenarios.batch.sources import Examined, Source, assign_splits, examined, find_sources
from scenarios.batch.workers import Workers, started
from scenarios.config.loading import Given, Overrides, changed, resolved
from scenarios.config.schema import Scenario

_CONTACT_SHEET = "contact-sheet.png"
_SHARD_BYTES = 2**25
_LEAST_SHARDS = 8  # so that a small set, too, is shared among workers and can resume
_LEAST_EXAMINED = 32
_SAMPLE_OVERHEAD_BYTES, _SHARD_OVERHEAD_BYTES = 100, 2**16


@dataclass(frozen=True)
class _Plan:
    """All that a worker needs."""

    sampler: Sampler
    folder: Path
    scenario: str
    fingerprint: str
    shard_samples: int

    def make(self, number: int) -> dict[str, Any]:
        """Write a shard, unless a sound one is there. Returns its entry in the manifest."""
        if not (self.folder / workspace.MANIFEST).exists():
            raise InputError(f"a worker can't see {self.folder}; on a cluster, it must lie on a shared file system")
        path = self.folder / shard_name(number)
        first = number * self.shard_samples
        marks = {"fingerprint": self.fingerprint, "first": first}
        splits = None
        with suppress(InputError, FileNotFoundError):
            shard = shards.Shard(path, **marks)
            for at in range(len(shard)):
                shard.read(at)
            listed = _listed_crc32(self.folder, (self.folder / workspace.MANIFEST).stat().st_mtime_ns)
            if not listed or listed[number] == file_crc32(path):
                splits = shard.split
        if splits is None:
            samples = self.sampler.samples(first, min(first + self.shard_samples, self.sampler.settings.count))
            shards.write(path, samples, self.scenario, **marks, splits=json.dumps(list(self.sampler.settings.splits)))
            splits = samples.columns["split"]
        counts = np.bincount(splits, minlength=len(self.sampler.settings.splits)).tolist()
        return {"file": path.name, "samples": counts, "bytes": path.stat().st_size, "crc32": file_crc32(path)}


@lru_cache(maxsize=1)
def _listed_crc32(folder: Path, _modified_ns: int) -> list[str]:
    """A finished data set's manifest knows each shard's checksum, which covers its metadata too."""
    return [entry["crc32"] for entry in workspace.read_manifest(folder, FORMAT).get("shards", ())]


def _examine(scenario: Scenario, sources: list[Source], together: int, job: int) -> list[Examined | str]:
    """For each source, what `examined` finds, or why it can't be used."""
    found: list[Examined | str] = []
    for source in sources[job * together : (job + 1) * together]:
        try:
            found.append(examined(scenario, source))
        except (InputError, OSError) as error:
            found.append(str(error))
    return found


def _sampler(
    scenario: Scenario, own: Path, pool: Workers, progress: Progress | None
) -> tuple[Sampler, dict[str, Examined]]:
    """Read every source through. Returns the sampler, and what was found of each source."""
    settings = scenario.dataset
    sources = find_sources(scenario, own)
    assert settings is not None
    together = max(_LEAST_EXAMINED, len(sources) // 100)  # every job carries the whole list
    jobs = range(-(-len(sources) // together))
    batches = {}
    work = partial(_examine, scenario, list(sources.values()), together)
    for job, found in (pool if len(jobs) > 1 else Workers()).map(work, jobs):
        batches[job] = found
        ticker(progress, "check pictures", len(jobs))(len(batches))
    found = [each for job in jobs for each in batches[job]]
    if bad := [each for each in found if isinstance(each, str)]:
        raise InputError("; ".join(bad[:10]) + f"; and {len(bad) - 10} more" * (len(bad) > 10))
    digests, _, shapes = zip(*found, strict=True)
    shape = max(shapes, key=lambda each: each[2])
    for name, other in zip(sources, shapes, strict=True):
        if other[:2] != shape[:2] or other[2] not in (1, shape[2]):
            raise InputError(f"{name} is {dimensions(other)}, not {dimensions(shape)}; set dataset.crop or scene.size")
    is_generated = next(iter(sources.values())).is_generated
    splits = [] if is_generated else assign_splits(list(digests), list(settings.splits.values()), scenario.seed)
    sampler = Sampler(scenario, settings, tuple(sources.values()), tuple(splits), shape)
    return sampler, dict(zip(sources, found, strict=True))


def _sizes(sampler: Sampler, _: int) -> tuple[int, int]:
    """The bytes of a sample, and of a shard's other parts. A trial also shows whether the samples can be made at all."""
    trial = sampler.samples(0, 4)
    sample_bytes = sum(each.nbytes for each in (*trial.arrays.values(), *trial.columns.values())) // 4
    return sample_bytes + _SAMPLE_OVERHEAD_BYTES, setup_size(trial.setup) + _SHARD_OVERHEAD_BYTES


def _check(scenario: Scenario) -> None:
    if scenario.dataset is None:
        raise InputError("the scenario needs a [dataset] table, with at least a count")
    is_moving = scenario.scene.velocity_px_per_s or scenario.scene.flicker_hz
    if is_moving or scenario.instrument.frame_count() > 1 or scenario.device or scenario.faults:
        raise InputError("a sample is one still frame; leave out frames, motion, flicker, [device] and [faults]")
    for key, draw in scenario.dataset.vary.items():
        if key.startswith("scene.") and key.removeprefix("scene.") not in scenario.instrument.scene_keys:
            raise InputError(f"dataset.vary: of a scene, only a phantom's t2_scale and myelin_scale vary, not {key}")
        for value in draw.choice or draw.at(np.array([0, 0.37, 1 - 1e-12])).tolist():
            changed(scenario, {key: value})


def dataset(
    scenario: Given,
    folder: PathLike,
    overrides: Overrides = None,
    progress: Progress | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Dataset:
    """Write the data set that a scenario's `[dataset]` table describes, or finish or mend it.

    Args:
        workers: Local processes; by default one for each core.
        scheduler: The address of a Dask cluster, whose workers see the same files.
    """
    from scenarios.report.contact_sheet import contact_sheet

    scenario, inputs = resolved(scenario, overrides)
    scenario = scenario.anchored()
    folder = Path(folder).absolute()
    _check(scenario)
    manifest = workspace.new_plan(FORMAT, scenario, folder)
    output = Output(folder, "dataset", [_CONTACT_SHEET], inputs)
    workspace.check_resumable(output, manifest)
    with started(workers, scheduler) as pool:
        sampler, found = _sampler(scenario, folder / _CONTACT_SHEET, pool, progress)
        manifest["sources"] = {name: each.shows for name, each in found.items()}
        manifest["files"] = {name: each.files for name, each in found.items()}
        count = sampler.settings.count
        size = _shard_samples(sampler, pool, folder)
        numbers = range(-(-count // size))
        fingerprint = hashlib.sha256(json.dumps([manifest["scenario"], manifest["sources"]]).encode()).hexdigest()[:32]
        manifest |= {"fingerprint": fingerprint, "samples": count, "shard_samples": size}
        manifest["splits"] = list(sampler.settings.splits)
        plan = _Plan(sampler, folder, manifest["scenario"], fingerprint, size)
        entries = {}
        _refuse_other_shards(folder, fingerprint)
        with workspace.claimed(output, manifest):
            for number, entry in pool.map(plan.make, numbers):
                entries[number] = entry
                ticker(progress, "dataset", len(numbers))(len(entries))
            workspace.write_manifest(folder, manifest | {"shards": [entries[number] for number in numbers]})
            with output.filling() as scratch:
                (scratch / _CONTACT_SHEET).write_bytes(contact_sheet(Dataset(folder)))
    return Dataset(folder)


def _shard_samples(sampler: Sampler, pool: Workers, folder: Path) -> int:
    """How many samples go into a shard, if the disk has room for all. Every worker makes a trial, and so warms up."""
    sample_bytes, setup_bytes = dict(pool.map(partial(_sizes, sampler), range(pool.count)))[0]
    count = sampler.settings.count
    size = max(1, min(_SHARD_BYTES // sample_bytes, max(16, -(-count // _LEAST_SHARDS))))
    size = sampler.settings.shard_samples or (size // sampler.batch * sampler.batch or size)
    check_size("a shard", (size, sample_bytes), MAX_ARRAY_BYTES // 4, "bytes")
    total = count * sample_bytes + -(-count // size) * setup_bytes
    check_room(folder, total - sum(file.stat().st_size for file in folder.glob("shard-*")))
    logging.getLogger("fewphoton").warning(f"{count:,} samples take about {total / 1e6:,.1f} MB on disk.")
    return int(size)


def _refuse_other_shards(folder: Path, fingerprint: str) -> None:
    """With no manifest to vouch for them, shards must show that they are this data set's."""
    if (folder / workspace.MANIFEST).exists():
        return
    for path in folder.glob(f"shard-{'[0-9]' * 6}*.h5"):
        try:
            shards.Shard(path, fingerprint=fingerprint)
        except InputError:
            raise InputError(f"{path} is in the way, and is no part of this data set; choose another folder") from None

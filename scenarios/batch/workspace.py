"""A folder that one command at a time fills, and that the same command can come back to."""

import hashlib
import json
import shutil
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from recon.formats.libraries import parsing
from recon.measurement.basics import InputError
from recon.measurement.basics.errors import check_version
from recon.measurement.basics.settings import flattened
from recon.measurement.io.atomic import real, replacing
from recon.measurement.io.outputs import Output
from scenarios.config.schema import Scenario

MANIFEST = "manifest.json"
FORMAT_VERSION = 1


def read_manifest(folder: Path, format_name: str) -> dict[str, Any]:
    if not (path := folder / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}, so it isn't a {format_name}")
    with parsing(path):
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        if manifest["format"] != format_name:
            raise InputError(f"describes a {manifest['format']}, not a {format_name}")
        check_version(manifest["format_version"], FORMAT_VERSION)
    return manifest


def write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    with replacing(folder / MANIFEST) as scratch:
        scratch.write_text(json.dumps(manifest, indent=1) + "\n")


def digest_of(files: Iterable[Path]) -> str:
    """Of the files' contents, in order. One that can't be read counts as that."""
    digest = hashlib.sha256()
    for path in files:
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError:
            digest.update(b"unreadable")
    return digest.hexdigest()[:32]


def check_resumable(output: Output, plan: Mapping[str, Any]) -> None:
    """Refuse a folder that holds other work, naming the difference."""
    folder = output.folder
    if not (folder / MANIFEST).exists():
        output.check()
        return
    old = read_manifest(folder, plan["format"])
    if old.get("revision", 1) != plan["revision"]:
        raise InputError(
            f"{folder} was made by a release that simulates this instrument differently. Choose another folder"
        )
    with parsing(folder / MANIFEST):
        before, now = (flattened(tomllib.loads(each["scenario"])) for each in (old, plan))
    keys = [key for key in before | now if before.get(key) != now.get(key)]
    changes = [f"{key} was {before.get(key, 'unset')} and is now {now.get(key, 'unset')}" for key in keys]
    for table in ("sources", "files"):
        if not changes and table in plan and table in old:
            before, now = old[table], plan[table]
            keys = [name for name in before | now if before.get(name) != now.get(name)]
            fates = ["is new" if key not in before else "has changed" if key in now else "is gone" for key in keys]
            changes = [f"{key} {fate}" for key, fate in zip(keys, fates, strict=True)]
    if changes:
        raise InputError(f"{folder} was made from another scenario: {'; '.join(changes[:5])}. Choose another folder")
    if output.has_ledger():  # without one, the manifest vouches for the folder's files
        output.check()


@contextmanager
def claimed(output: Output, plan: Mapping[str, Any]) -> Iterator[None]:
    """Hold the folder. The system frees the lock when its holder dies, however it dies."""
    folder = output.folder
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".fewphoton.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another command is writing to {folder}; wait until it has finished") from None
    with lock:
        check_resumable(output, plan)
        output.adopt()
        if not (folder / MANIFEST).exists():
            write_manifest(folder, plan)
        for scratch in folder.glob(f"*.{'[0-9a-f]' * 8}.tmp"):  # what a killed command left half written
            if scratch.name.startswith(("shard-", MANIFEST, real(folder).name[:50])):
                shutil.rmtree(scratch) if scratch.is_dir() else scratch.unlink()
        yield


def new_plan(format_name: str, scenario: Scenario, folder: Path) -> dict[str, Any]:
    from importlib.metadata import version

    versions = {name: version(name) for name in ("fewphoton", "numpy", "h5py")}
    plan = {"format": format_name, "format_version": FORMAT_VERSION, "versions": versions}
    return plan | {"revision": scenario.instrument.revision, "scenario": _text_of(scenario, folder, format_name)}


def _text_of(scenario: Scenario, folder: Path, format_name: str) -> str:
    """The folder's own text, if that only lacks newer keys which are at their defaults. Its shards hold that text."""
    text = scenario.toml()
    if not (folder / MANIFEST).exists():
        return text
    manifest = read_manifest(folder, format_name)
    with parsing(folder / MANIFEST):
        before = flattened(tomllib.loads(manifest["scenario"]))
    chosen = flattened(scenario.model_dump(mode="json", exclude_defaults=True))
    now = {key: value for key, value in flattened(tomllib.loads(text)).items() if key in before or key in chosen}
    return str(manifest["scenario"]) if now == before else text

"""The JSON files that describe a NIfTI image, by the names and the inheritance principle of BIDS."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recon.formats.arrays import TIMES_NAME
from recon.formats.libraries import parsing
from recon.formats.suffixes import suffix_of
from recon.measurement.basics import Array, InputError, check_size

_MOST_BYTES = 2**24
_ROOT_MARK = "dataset_description.json"
_MOST_LEVELS = 4  # the root, a subject, a session and anat


class Sidecar(NamedTuple):
    fields: dict[str, Any]
    files: list[Path]
    echo_times_s: Array | None


def stem(path: Path) -> str:
    return path.name[: -len(suffix_of(path))]


def _applies(sidecar: Path, image: Path) -> bool:
    """It has the image's suffix, such as MESE, and no entity, such as echo-1, that the image lacks."""
    *own, own_suffix = sidecar.stem.split("_")
    *entities, suffix = stem(image).split("_")
    return own_suffix == suffix and set(own) <= set(entities) and all("-" in each for each in own)


def _files(image: Path) -> list[Path]:
    """From the data set's root down, and from general to particular, so that later ones override."""
    folders = image.absolute().parents[:_MOST_LEVELS]
    depth = next((at for at, folder in enumerate(folders) if (folder / _ROOT_MARK).is_file()), 0)
    found = []
    if image.name.startswith("sub-"):
        for folder in folders[depth::-1]:
            inherited = (file for file in folder.glob("*.json") if _applies(file, image))
            found += sorted(inherited, key=lambda file: file.name.count("_"))
    own = (folders[0] / f"{stem(image)}{suffix}" for suffix in (".json", ".JSON"))
    return list(dict.fromkeys([*found, *filter(Path.is_file, own)]))


def read(image: Path) -> Sidecar:
    fields: dict[str, Any] = {}
    times = None
    for file in (files := _files(image)):
        with parsing(file):
            check_size("the sidecar", [file.stat().st_size], _MOST_BYTES, "bytes")
            if not isinstance(own := json.loads(file.read_bytes()), dict):
                raise InputError("should hold a JSON object")
            fields |= own
            for name, value in own.items():  # BIDS gives EchoTime in seconds
                if (found := TIMES_NAME.fullmatch(name)) and value not in (None, "n/a"):
                    times = np.array(value, float).ravel() / (1e3 if (found[2] or "").lower() == "ms" else 1)
                    break
    return Sidecar(fields, files, times)

"""Fitted maps on disk."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.scanners import nifti
from recon.measurement.basics import Array, in_threads
from recon.relaxometry.maps import Maps
from recon.relaxometry.regions import fit_by_region

REGIONS_NAME = "regions.csv"
_MAPS = ("t2", "t2_sd", "t2_geometric", "mwf", "mwf_sd", "reason", "angle", "residual", "density", "mask")


def _window_maps(windows: Iterable[str]) -> dict[str, tuple[str, str]]:
    """By the name of a file: the window, and which of its maps. The myelin window's fraction is `mwf`."""
    parts = {f"{name}_{part}": (name, part) for name in ("myelin", "main", *windows) for part in ("fraction", "t2")}
    del parts["myelin_fraction"]
    return parts


def file_names(windows: Iterable[str]) -> list[str]:
    return ["fit.json", *(f"{name}.nii.gz" for name in ("spectrum", *_MAPS, *_window_maps(windows)))]


def write_maps(folder: Path, maps: Maps, like: Any) -> None:
    images = {name: getattr(maps, name) for name in _MAPS} | {"mask": maps.mask.astype(np.uint8)}
    images |= {file: getattr(maps.windows[name], part) for file, (name, part) in _window_maps(maps.windows).items()}

    def volumes() -> Iterator[Array]:
        volume = np.zeros(maps.mask.shape, np.float32)
        for amounts in maps.spectra.T:
            volume[maps.mask] = amounts
            yield np.atleast_3d(volume)

    shape = (*np.atleast_3d(maps.mask).shape, len(maps.spectrum_t2_s))
    jobs: list[Callable[[], None]] = [partial(nifti.write_volumes, folder / "spectrum.nii.gz", volumes(), shape, like)]
    jobs += [
        partial(nifti.write_like, folder / f"{name}.nii.gz", np.atleast_3d(each), like) for name, each in images.items()
    ]
    list(in_threads(lambda job: job(), jobs))
    stored = maps.choices.stored() | {"reasons": maps.reasons, "warnings": maps.warnings}
    (folder / "fit.json").write_text(json.dumps(stored, indent=2) + "\n")


def write_regions(folder: Path, maps: Maps, labels: Array) -> None:
    rows = fit_by_region(maps, labels)
    with (folder / REGIONS_NAME).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(
            {name: f"{value:.6g}" if isinstance(value, float) else value for name, value in row.items()} for row in rows
        )

"""The table of `reconstruct --regions`."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

import recon
from recon.formats.libraries import parsing
from recon.measurement.io.atomic import replacing
from scenarios.commands.estimates import tagged


def regions_path(output: Path) -> Path:
    return tagged(output, "regions", ".csv")


class RegionTable:
    """A row for each region; and for each frame and channel, with a column for those, if there are several."""

    def __init__(self, labels: Path, measurement: recon.Measurement) -> None:
        from recon.photometry import checked_labels
        from scenarios.config.tissue_tables import read_labels

        self._measurement = measurement
        self._rows: list[dict[str, Any]] = []
        with parsing(labels):
            self._labels = checked_labels(
                read_labels(labels, None, "a file that holds the labels alone"), measurement[0]
            )

    def add(self, index: int, estimate: recon.Estimate) -> None:
        found = recon.region_sums(self._measurement[index], estimate, self._labels)
        for at in np.ndindex(found.sum.shape):
            row: dict[str, Any] = {
                "label": found.label[at[0]],
                "pixels": found.pixels[at[0]],
                "sum": found.sum[at],
                "sigma": found.sigma[at],
            }
            row |= {"frame": index} if len(self._measurement) > 1 else {}
            self._rows.append(row | ({"channel": at[1]} if len(at) > 1 else {}))

    def write(self, path: Path) -> None:
        with replacing(path) as scratch, scratch.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(self._rows[0]))
            writer.writeheader()
            writer.writerows(self._rows)

"""Fitted maps, summed up by region."""

import math
from typing import Any

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.basics.labels import whole_labels
from recon.relaxometry.maps import Maps
from recon.relaxometry.series import on_grid


def fit_by_region(maps: Maps, labels: Any) -> list[dict[str, float]]:
    """A row for each label, over its fitted voxels: the mean of each fraction, and the median of each T2 and the angle.

    `mwf_spread` and `t2_spread_s` are standard deviations among the voxels. `mwf_voxels` counts those with a fraction.

    Args:
        labels: Whole numbers, shaped like the maps, with 0 for no region.
    """
    labels = whole_labels(on_grid(labels, maps.mask.shape, "label map"))
    fitted = labels[maps.mask]
    order = np.argsort(fitted, kind="stable")
    names = np.unique(labels[labels > 0])
    starts, ends = (np.searchsorted(fitted[order], names, side) for side in ("left", "right"))
    columns: dict[str, tuple[Array, Any]] = {
        "mwf": (maps.mwf, np.mean),
        "mwf_spread": (maps.mwf, np.std),
        "t2_s": (maps.t2, np.median),
        "t2_spread_s": (maps.t2, np.std),
        "t2_geometric_s": (maps.t2_geometric, np.median),
    }
    for name, window in maps.windows.items():
        columns |= {} if name == "myelin" else {f"{name}_fraction": (window.fraction, np.mean)}
        columns[f"{name}_t2_s"] = window.t2, np.median
    columns["angle_deg"] = maps.angle, np.median
    rows: list[dict[str, float]] = [
        {"label": int(name), "voxels": int(count)} for name, count in zip(names, ends - starts, strict=True)
    ]
    for column, (image, summary) in columns.items():
        values = image[maps.mask][order]
        for row, start, end in zip(rows, starts, ends, strict=True):
            known = values[start:end][np.isfinite(values[start:end])].astype(float)
            row |= {"mwf_voxels": len(known)} if column == "mwf" else {}
            row[column] = float(summary(known)) if len(known) else math.nan
    return rows

"""Fitted maps in numbers, and against a phantom's tissues."""

from typing import Any

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.echoes.tissues import TissueMaps
from recon.relaxometry.fitting import Maps


def map_metrics(maps: Maps, tissues: TissueMaps | None) -> dict[str, Any]:
    metrics: dict[str, Any] = {"fitted_voxels": int(maps.mask.sum()), "cutoff_s": maps.options.cutoff_s}
    for name, key in (("t2", "median_t2_s"), ("mwf", "median_mwf"), ("angle", "median_angle_deg")):
        metrics[key] = float(np.median(getattr(maps, name)[maps.mask]))
    if tissues is None:
        return metrics
    labels = np.where(middle_slice(maps.mask), tissues.labels(), -1)
    mwf, t2 = tissues.myelin_fraction(maps.options.cutoff_s), tissues.t2_s()
    metrics["tissues"] = {}
    for index, name in enumerate(tissues.names):
        if (inside := labels == index).any():
            errors, t2_errors = (middle_slice(maps.mwf) - mwf)[inside], (middle_slice(maps.t2) - t2)[inside]
            found = {"true_mwf": mwf[inside].mean(), "mwf_bias": errors.mean(), "mwf_spread": errors.std()}
            found |= {"true_t2_s": t2[inside].mean(), "t2_bias_s": t2_errors.mean(), "t2_spread_s": t2_errors.std()}
            metrics["tissues"][name] = {"voxels": int(inside.sum())} | {key: float(each) for key, each in found.items()}
    errors = (middle_slice(maps.mwf) - mwf)[labels >= 0]
    return metrics | {"mwf_rms_error": float(np.sqrt(np.mean(errors**2))) if errors.size else None}


def middle_slice(volume: Array) -> Array:
    volume = np.atleast_2d(volume)
    return volume.reshape(*volume.shape[:2], -1)[:, :, volume[0, 0].size // 2]

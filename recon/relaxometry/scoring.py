"""Fitted maps in numbers, and against a phantom's tissues."""

from typing import Any

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.echoes.tissues import TissueMaps
from recon.relaxometry.maps import Maps
from recon.relaxometry.pools import share_below
from recon.relaxometry.precision import NORMAL_90, fraction_of


def map_metrics(maps: Maps, tissues: TissueMaps | None) -> dict[str, Any]:
    """Where the fraction is NaN, the spectrum's own share is scored, so that a protocol gains nothing by being too poor."""
    metrics: dict[str, Any] = {"fitted_voxels": int(maps.mask.sum()), "cutoff_s": maps.choices.cutoff_s}
    for name, key in (("t2", "median_t2_s"), ("mwf", "median_mwf"), ("angle", "median_angle_deg")):
        known = (values := getattr(maps, name)[maps.mask])[np.isfinite(values)]
        metrics[key] = float(np.median(known)) if len(known) else None
    if tissues is None:
        return metrics
    labels = np.where(maps.mask, tissues.labels().reshape(maps.mask.shape), -1)
    mwf, t2 = true_fraction(maps, tissues), tissues.t2_s().reshape(maps.mask.shape)
    shares = np.zeros(maps.mask.shape)
    shares[maps.mask] = fraction_of(maps.spectra, share_below(maps.spectrum_t2_s, maps.choices.cutoff_s))
    errors, t2_errors = shares - mwf, maps.t2 - t2
    sd = maps.mwf_sd

    def rms_errors(inside: Array) -> dict[str, Any]:
        both = {"mwf_rms_error": errors[inside], "t2_rms_error_s": t2_errors[inside]}
        return {name: float(np.sqrt(np.mean(each**2))) if each.size else None for name, each in both.items()}

    metrics["tissues"] = {}
    for index, name in enumerate(tissues.names):
        if (inside := labels == index).any():
            found = {
                "true_t2_s": t2[inside].mean(),
                "t2_bias_s": t2_errors[inside].mean(),
                "t2_spread_s": t2_errors[inside].std(),
            }
            found |= {
                "true_mwf": mwf[inside].mean(),
                "mwf_bias": errors[inside].mean(),
                "mwf_spread": errors[inside].std(),
            }
            found |= rms_errors(inside)
            if (has_sd := inside & np.isfinite(sd)).any():
                found["mwf_coverage"] = np.mean(np.abs(errors[has_sd]) < NORMAL_90 * sd[has_sd])
            facts = {"voxels": int(inside.sum()), "is_nervous": index in tissues.nervous()}
            metrics["tissues"][name] = facts | {key: float(each) for key, each in found.items()}
    return metrics | rms_errors(np.isin(labels, tissues.nervous()))


def true_fraction(maps: Maps, tissues: TissueMaps) -> Array:
    """A cut-off that the fit chose is part of what is scored, so only one that was given defines the truth."""
    return tissues.myelin_fraction(maps.choices.options.cutoff_s).reshape(maps.mask.shape)

"""From echo images to maps. docs/fitting.md describes the method."""

import logging
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from recon.measurement.basics import Array, Progress, in_threads, ticker
from recon.relaxometry.maps import Maps, Window
from recon.relaxometry.options import FitOptions
from recon.relaxometry.pools import MAIN_BELOW_S, geometric_mean, share_below
from recon.relaxometry.precision import fraction_of, fraction_sd
from recon.relaxometry.preparing import prepared
from recon.relaxometry.regularization import Regularizer
from recon.relaxometry.survey import survey
from recon.relaxometry.verdicts import cut_off_values, undetermined, warnings_about
from recon.relaxometry.voxel_series import Series

_SPENT = 3.0  # degrees of freedom that a spectrum typically takes from the residual


def fit(
    images: Any, echo_times_s: Any, mask: Any = None, progress: Progress | None = None, b1: Any = None, **options: Any
) -> Maps:
    """Fit a single T2 and a non-negative T2 spectrum in each voxel. What puts the maps in doubt is logged.

    Args:
        images: Magnitudes or complex values, with the echoes last and in any order.
        mask: Nonzero where to fit. By default, wherever the first echoes rise above the air.
        b1: A measured map of flip angles over nominal, shaped like one echo's image. By default they are fitted.
        options: The keys of a scenario's `[fit]` table, such as `cutoff_s`.
    """
    maps = fit_quietly(images, echo_times_s, mask, FitOptions.checked(options), progress, b1)
    for warning in maps.warnings:
        logging.getLogger("fewphoton").warning(warning)
    return maps


@threadpool_limits.wrap(1, "blas")  # its threads would spin against ours
def fit_quietly(
    images: Any, echo_times_s: Any, mask: Any, options: FitOptions, progress: Progress | None = None, b1: Any = None
) -> Maps:
    series, inside = prepared(images, echo_times_s, mask, b1, options)
    surveyed = survey(series, has_b1_map=b1 is not None)
    series, choices = surveyed.series, surveyed.choices
    t2_s = choices.spectrum_t2_s
    fitter = series.fitter(choices.pulses.profile(), t2_s)
    regularizer = Regularizer(fitter.basis, options)
    windows = {name: share_below(t2_s, high) - share_below(t2_s, low) for name, (low, high) in choices.windows.items()}
    means = windows | {"all": np.ones_like(t2_s), "tissue": share_below(t2_s, MAIN_BELOW_S)}
    count, echoes = series.signals.shape
    spectra = np.empty((count, len(t2_s)), np.float32)
    single, leverage, angle, misfit, freedom, density = np.empty((6, count), np.float32)
    fractions = {name: np.empty(count, np.float32) for name in windows}
    mean_t2s = np.empty((len(means), count), np.float32)

    def work(voxels: Array) -> None:
        fitted = fitter(voxels)
        found, misfit[voxels] = regularizer(fitted)
        spectra[voxels] = found
        single[voxels] = fitted.single.t2_s
        leverage[voxels] = fitted.single.leverage
        angle[voxels] = fitter.basis.angles_deg[fitted.angles]
        freedom[voxels] = series.floor.relative_variance(fitted.single.curves).sum(axis=1) - _SPENT
        water = np.maximum(found, 0)
        density[voxels] = water.sum(axis=1)
        for name, window in windows.items():
            fractions[name][voxels] = fraction_of(water, window)
        mean_t2s[:, voxels] = [geometric_mean(water, t2_s, window) for window in means.values()]

    jobs = series.neighbourhoods.batches
    for done, _ in enumerate(in_threads(work, jobs), 1):
        ticker(progress, "fit", len(jobs))(done)

    sigma = _local_sigma(series, misfit, freedom)
    mwf_sd = np.full(count, np.nan, np.float32)
    if series.floor.sigma:
        noise = sigma / (density + 1e-30)
        around = series.neighbourhoods.means(fractions["myelin"])
        mwf_sd[:] = fraction_sd(surveyed, fitter, regularizer, windows["myelin"], single, around, noise)
        mwf_sd = np.hypot(mwf_sd, np.float32(choices.profile_doubt))
    reason, reasons = undetermined(choices, mwf_sd, single, mean_t2s[-1], fractions["myelin"])
    mwf_sd[reason > 0] = mean_t2s[0, reason > 0] = np.nan
    for name, (low, _) in choices.windows.items():
        if low <= choices.cutoff_s:  # its share depends on the myelin water's
            fractions[name][reason > 0] = np.nan
    residual = np.sqrt(misfit / echoes)
    warnings = cut_off_values(series.signals, series.floor.sigma)
    warnings += warnings_about(choices, reason, reasons, residual, density)

    def spread(values: Array) -> Array:
        image = np.zeros(inside.shape, values.dtype)
        image[inside] = values
        return image

    by_window = {name: Window(spread(fractions[name]), spread(mean_t2s[at])) for at, name in enumerate(windows)}
    return Maps(
        t2=spread(single),
        t2_sd=spread(single * sigma / (leverage + 1e-30)),
        mwf=by_window["myelin"].fraction,
        mwf_sd=spread(mwf_sd),
        reason=spread(reason),
        t2_geometric=spread(mean_t2s[-2]),
        windows=by_window,
        angle=spread(angle),
        residual=spread(residual),
        density=spread(density),
        mask=inside,
        spectra=spectra,
        choices=choices,
        reasons=reasons,
        warnings=warnings,
    )


def _local_sigma(series: Series, misfit: Array, freedom: Array) -> Array:
    """From the residuals around each voxel, since parallel imaging makes the noise uneven. NaN if the series shows none."""
    sigma = np.full(len(misfit), series.floor.sigma or np.nan, np.float32)
    if series.floor.sigma and not series.options.noise_sigma and freedom.mean() > _SPENT:
        freedom = np.maximum(freedom, 1)
        logs = np.log(misfit / freedom + 1e-30) + 1 / freedom  # of a chi-square value, the logarithm runs this much low
        # By logarithms, so that one voxel that fits badly doesn't pass for noise in its neighbours.
        sigma[:] = np.exp(series.neighbourhoods.means(logs) / 2)
    return sigma

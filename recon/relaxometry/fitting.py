"""From echo images to maps. docs/mri.md describes the method."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from recon.measurement.basics import Array, InputError, Progress, dimensions, slices, ticker
from recon.measurement.echoes.trains import train_positions, trains_at
from recon.relaxometry.options import FitOptions
from recon.relaxometry.series import check_decay, checked_times, real_signals, visible

_SPECTRUM_POINTS = 40
_LONGEST_S = 2.0
_SINGLE_T2_S = np.geomspace(0.002, 5.0, 240)
_TISSUE_BELOW_S, _FLUID_ABOVE_S = 0.13, 0.4  # with no gap, pools of either sign would cancel
_ANGLES_DEG = np.arange(60.0, 181.0)
_JOB_VOXELS = 512
MAP_NAMES = ("t2", "mwf", "angle", "residual", "density", "mask")


@dataclass(frozen=True, eq=False)
class Maps:
    """Fitted maps, shaped like one echo's image, and 0 outside `mask`.

    Attributes:
        t2: Of the single train that fits best, in seconds.
        mwf: The myelin-water fraction, 0 to 1.
        angle: The refocusing angle of the spectrum's fit, in degrees.
        residual: Its root mean square, in the image's units.
        density: The spectrum's sum: the signal at time 0.
        spectra: [voxel of the mask, T2], at the times `spectrum_t2_s`. Negative only where nearby fluid rings.
    """

    t2: Array
    mwf: Array
    angle: Array
    residual: Array
    density: Array
    mask: Array
    spectra: Array
    spectrum_t2_s: Array
    echo_times_s: Array
    options: FitOptions

    def curve(self, voxel: int) -> Array:
        """The fitted echoes of one voxel of the mask."""
        b1 = self.angle[self.mask][voxel] / 180
        return np.asarray(self.spectra[voxel] @ trains_at(self.echo_times_s, self.options.t1_s, self.spectrum_t2_s, b1))


def spectrum_times(first_echo_s: float) -> Array:
    """Far below the first echo's time, a pool would only magnify that echo's noise."""
    return np.geomspace(max(first_echo_s / 2.5, min(0.008, 1.2 * first_echo_s)), _LONGEST_S, _SPECTRUM_POINTS)


def fit(images: Any, echo_times_s: Any, mask: Any = None, progress: Progress | None = None, **options: Any) -> Maps:
    """Fit a single T2, and a regularised non-negative T2 spectrum, with the refocusing angle, in each voxel.

    Args:
        images: Magnitudes or complex values, with the echoes last and in any order.
        mask: Nonzero where to fit. By default, wherever the first echoes rise above the noise.
        options: The keys of a scenario's `[fit]` table, such as `cutoff_s`.
    """
    from recon.measurement.compiled import in_threads
    from recon.relaxometry.kernels import fit_single, fit_spectra

    settings = FitOptions.checked(options)
    images = np.asarray(images)
    times = checked_times(echo_times_s, images.shape)
    order = np.argsort(times)
    times = times[order]
    if train_positions(times) is None and settings.refocusing_deg != 180:
        raise InputError(
            "the echoes aren't evenly spaced, so stimulated echoes can't be modelled; to fit plain exponentials, "
            "set the refocusing angle to 180"
        )
    signals = real_signals(images if (np.diff(order) > 0).all() else images[..., order])
    inside = _inside(signals, mask)
    signals = signals[inside]
    check_decay(signals)

    angles = _ANGLES_DEG if settings.refocusing_deg is None else np.array([settings.refocusing_deg])
    t2_s = spectrum_times(times[0])
    # Gibbs ringing brings a negative share of fluid into the tissue beside it, which a second set of bases allows.
    signs = np.stack([np.ones_like(t2_s), 1.0 * (t2_s < _TISSUE_BELOW_S) - (t2_s > _FLUID_ABOVE_S)])
    bases = np.ascontiguousarray(signs[:, None, :, None] * trains_at(times, settings.t1_s, t2_s, angles[:, None] / 180))
    singles = trains_at(times, settings.t1_s, _SINGLE_T2_S, angles[:, None] / 180)
    if signals.min() >= 0:
        singles = np.abs(singles)
    singles = np.ascontiguousarray(singles / np.linalg.norm(singles, axis=2, keepdims=True))
    grams = bases @ bases.swapaxes(2, 3)
    count = len(signals)
    spectra = np.empty((count, len(t2_s)), np.float32)
    found = np.empty((count, 3))
    positions = np.empty(count)

    def work(job: slice) -> None:
        unit = signals[job].astype(float, order="C")
        norms = np.linalg.norm(unit, axis=1, keepdims=True)
        unit /= norms
        fit_spectra(unit, bases, grams, settings.misfit_factor, shapes := np.empty(spectra[job].shape), found[job])
        fit_single(unit, singles, positions[job])
        spectra[job] = shapes * norms * signs[found[job, 2].astype(int)]
        found[job, 1] = np.sqrt(found[job, 1] / len(times)) * norms[:, 0]

    jobs = slices(count, _JOB_VOXELS)
    for done, _ in enumerate(in_threads(work, jobs), 1):
        ticker(progress, "fit", len(jobs))(done)

    def spread(values: Array) -> Array:
        image = np.zeros(inside.shape, np.float32)
        image[inside] = values
        return image

    # A point of the spectrum stands for a band of T2s, so the cut-off divides the band that it falls in.
    below = np.clip(0.5 + np.log(settings.cutoff_s / t2_s) / math.log(t2_s[1] / t2_s[0]), 0, 1)
    density = np.maximum(spectra, 0).sum(axis=1)
    single_t2_s = np.exp(np.interp(positions, np.arange(len(_SINGLE_T2_S)), np.log(_SINGLE_T2_S)))
    fraction = np.minimum(1, spectra @ below / np.maximum(density, 1e-30))
    t2, mwf, angle, residual = map(spread, (single_t2_s, fraction, angles[found[:, 0].astype(int)], found[:, 1]))
    return Maps(t2, mwf, angle, residual, spread(density), inside, spectra, t2_s, times, settings)


def _inside(signals: Array, mask: Any) -> Array:
    usable = np.asarray(np.isfinite(signals).all(axis=-1) & signals.any(axis=-1))
    if mask is None:
        return usable & visible(signals, usable)
    mask = np.asarray(mask)
    if np.squeeze(mask).shape != np.squeeze(usable).shape:
        raise InputError(f"the mask is {dimensions(mask.shape)}, but an echo's image is {dimensions(usable.shape)}")
    return np.asarray(usable & (np.nan_to_num(mask).reshape(usable.shape) != 0))

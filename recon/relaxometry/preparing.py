"""From what a user passes to the voxels that are fitted: their times, noise, mask and known angles."""

from typing import Any

import numpy as np

from recon.measurement.basics import Array, InputError
from recon.measurement.echoes.trains import train_positions
from recon.relaxometry.floor import brightness, find_floor, sampled, visible
from recon.relaxometry.neighbourhoods import Neighbourhoods
from recon.relaxometry.options import FitOptions
from recon.relaxometry.series import LEAST_ECHOES, check_decay, checked_times, on_grid, real_signals
from recon.relaxometry.voxel_series import Series

_USUAL_B1 = (0.4, 1.6)  # of a map's median
_B1_LIMITS = (0.2, 1.7)


def prepared(images: Any, echo_times_s: Any, mask: Any, b1: Any, options: FitOptions) -> tuple[Series, Array]:
    """The series, and the mask whose voxels it holds."""
    images = np.asarray(images)
    times = checked_times(echo_times_s, images.shape)
    order = np.argsort(times)
    times = times[order]
    if train_positions(times) is None and (options.refocusing_deg != 180 or b1 is not None):
        raise InputError(
            "the echoes aren't evenly spaced, so stimulated echoes can't be modelled; to fit plain exponentials, "
            "set the refocusing angle to 180"
        )
    if options.use_first_echo is False and len(times) <= LEAST_ECHOES:
        raise InputError(f"a fit needs at least {LEAST_ECHOES} echoes, so the first can't be left out")
    values, is_signed = real_signals(images if (np.diff(order) > 0).all() else images[..., order])
    usable = np.asarray(np.isfinite(values.sum(axis=-1, dtype=float)) & values.any(axis=-1))
    early = np.where(usable, np.nan_to_num(values[..., :2]).mean(axis=-1), 0)
    wanted = usable if mask is None else usable & (np.nan_to_num(on_grid(mask, usable.shape, "mask")) != 0)
    if not wanted.any():
        raise InputError("no voxel has a signal to fit; check the series and the mask")

    def rows(where: Array) -> Array:
        return np.asarray(values[np.unravel_index(sampled(where), usable.shape)])

    bright = brightness(early[wanted])
    tissue = rows(wanted & (np.abs(early) >= bright / 2))
    floor = find_floor(tissue, rows(usable), 0 if is_signed else options.coils, options.noise_sigma)
    inside = wanted if mask is not None else wanted & visible(early, floor, bright)
    known = None if options.refocusing_deg is None else np.full(inside.sum(), options.refocusing_deg)
    if b1 is not None:
        b1 = _as_fractions(on_grid(b1, usable.shape, "B1 map"), inside)
        inside = inside & (b1 > 0)
        known = np.rint((options.refocusing_deg or 180) * np.clip(b1[inside], *_B1_LIMITS), dtype=float)
    signals = np.ascontiguousarray(values[inside])
    check_decay(signals)
    return Series(signals, times, Neighbourhoods(inside), floor, known, options), inside


def _as_fractions(b1: Array, inside: Array) -> Array:
    """BIDS keeps B1 in percent. Where a map is 0 or NaN it knows nothing, and those voxels aren't fitted."""
    b1 = np.nan_to_num(b1.astype(np.float32), posinf=0, neginf=0)
    known = b1[inside & (b1 > 0)]
    if 2 * len(known) < inside.sum() or not len(known):
        raise InputError(
            "the B1 map is 0 or NaN in most of the object; fit without it, or give a mask of what it covers"
        )
    for unit in (1, 100):
        if _USUAL_B1[0] <= np.median(known) / unit <= _USUAL_B1[1]:
            return np.asarray(b1 / unit)
    raise InputError(
        f"the B1 map's median is {np.median(known):.3g}; it should hold flip angles over nominal, near 1, or percent"
    )

"""Checking an echo series before it is fitted. A mistake here would give maps that look right."""

from typing import Any

import numpy as np

from recon.measurement.basics import Array, InputError, check_size, dimensions

LEAST_ECHOES = 3
MOST_ECHOES = 1024
_FIRST_ECHO_S = (0.0006, 0.5)  # less than a factor of 1,000 apart, so no other unit can pass
_MOST_SAMPLES = 2**16
_MOST_LOST = 0.002  # of the brightest echo, by dropping any echo's imaginary part


def is_plausible(times_s: Array) -> bool:
    return bool(_FIRST_ECHO_S[0] <= times_s.min() <= _FIRST_ECHO_S[1] and times_s.max() < 20)  # false for NaN


def checked_times(echo_times_s: Any, shape: tuple[int, ...]) -> Array:
    times = np.asarray(echo_times_s, float).ravel()
    if len(shape) < 2:
        raise InputError("a series needs an axis of voxels before its echoes; give one curve as [1, echo]")
    if len(times) != shape[-1]:
        raise InputError(
            f"there are {len(times)} echo times, but the series is {dimensions(shape)}, with the echoes last; give one time for each"
        )
    if len(times) < LEAST_ECHOES:
        raise InputError(f"a fit needs at least {LEAST_ECHOES} echoes, not {len(times)}")
    check_size("the series", [len(times)], MOST_ECHOES, "echoes")
    steps = np.diff(np.sort(times))
    if not is_plausible(times) or 0 < steps.min() < _FIRST_ECHO_S[0] or steps.min() > _FIRST_ECHO_S[1]:
        raise InputError(
            f"the echoes would run from {1e3 * times.min():g} to {1e3 * times.max():g} ms, which no scan does; check the "
            "unit: options that end in -ms take milliseconds, while sidecars and Python take seconds"
        )
    if not steps.min():
        raise InputError(f"two echoes come at {1e3 * np.sort(times)[steps.argmin()]:g} ms; fit one series at a time")
    check_size("the echo train", [round(times.max() / steps.min())], 4 * MOST_ECHOES, "echoes")
    return times


def real_signals(images: Array) -> tuple[Array, bool]:
    """Complex echoes lose their shared phase, which leaves noise with no floor. If the phase drifts, magnitudes serve.

    Also returns whether a phase was taken out.
    """
    if images.dtype.kind not in "iufc":
        raise InputError(f"a series must be numbers, not {images.dtype}")
    if not np.iscomplexobj(images):
        return np.asarray(images, np.float32), False
    images = np.nan_to_num(images)
    if np.vdot(images[..., :-1], images[..., 1:]).real < 0:  # some sequences invert every other echo
        images[..., 1::2] *= -1
    turned = images * np.exp(-1j * np.angle((images * np.abs(images)).sum(axis=-1, keepdims=True)))
    first = np.abs(turned[..., 0])
    bright = turned[first >= np.quantile(first, 0.9)]
    strays, sizes = np.mean(bright.imag**2, axis=0, dtype=float), np.abs(bright).mean(axis=0, dtype=float)
    noise = strays.min() * (1 + 10 * np.sqrt(2 / len(bright)))
    is_shared = np.all(strays - noise <= 2 * _MOST_LOST * sizes * sizes.max())
    return np.asarray(turned.real if is_shared else np.abs(images), np.float32), bool(is_shared)


def check_decay(signals: Array) -> None:
    """Refuse [voxel, echo] whose mean doesn't fall, as when the echoes lie on another axis or in another order."""
    if not len(signals):
        raise InputError("no voxel has a signal to fit; check the series and the mask")
    mean = signals.mean(axis=0, dtype=float)
    pairs = (mean[1:] + mean[:-1])[1:] / 2  # imperfect pulses make echoes alternate, and the first one low
    chance = 4 * float(np.std(np.diff(signals[:_MOST_SAMPLES, -3:], 2))) / np.sqrt(6 * len(signals))
    rise = float(np.max(pairs - np.minimum.accumulate(pairs)))
    if rise > 0.1 * mean.max() + chance or mean[-1] >= mean[:-1].max():
        raise InputError("the signal doesn't decay along the last axis; put the echoes last, in the order of time")


def on_grid(image: Any, shape: tuple[int, ...], what: str) -> Array:
    image = np.asarray(image)
    if image.dtype.kind not in "biuf":
        raise InputError(f"the {what} must be real numbers, not {image.dtype}")
    if np.squeeze(image).shape != tuple(side for side in shape if side != 1):
        raise InputError(f"the {what} is {dimensions(image.shape)}, but an echo's image is {dimensions(shape)}")
    return np.asarray(image.reshape(shape))

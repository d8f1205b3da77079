"""Dark and flat frames, which give each pixel of a sensor its own offset, gain and read noise."""

import numpy as np

from recon.measurement.basics import Array, InputError, dimensions, smoothed
from recon.stacks.layout import Layout
from recon.stacks.noise.options import NoiseOptions

_SHADING_WINDOW = 33  # pixels; what a flat frame shows beyond this size is taken for its lighting
_DEAD_BELOW = 0.2  # of the response of the pixels around
_NOISY_FROM = 2.0  # times the variance of the others; such a pixel leans on its neighbours


def calibrated(stack: Array, layout: Layout, bands: list[int], options: NoiseOptions) -> NoiseOptions:
    """Make a stack, in place, what a sensor of like pixels would have given. Returns the options with what was learned."""
    if options.dark is None and options.flat is None:
        return options
    if np.iscomplexobj(stack):
        raise InputError("dark and flat frames are a camera's, and this stack is complex")
    dark = None if options.dark is None else _frames("dark", options.dark, layout, bands)
    offsets = np.asarray(options.offset) if dark is None else _steady(dark)
    read = None if dark is None or len(dark) < 2 else dark.var(axis=0, ddof=1)
    found = {"offset": float(offsets.mean()), "read_noise": None if read is None else float(read.mean()) ** 0.5}
    response = np.ones(())
    if options.flat is not None:
        flat = _frames("flat", options.flat, layout, bands) - offsets
        if not flat.mean() > 3 * (found["read_noise"] or 0):
            raise InputError(
                "the flat frames are hardly brighter than the dark; light the sensor evenly, to half its range"
            )
        response = _steady(flat / np.maximum(smoothed(flat.mean(axis=0), _SHADING_WINDOW), 1e-3 * flat.mean()))
        if len(flat) > 1 and read is not None:
            flicker = flat.mean(axis=(1, 2, 3, 4), keepdims=True) / flat.mean()
            shot = float((flat / flicker).var(axis=0, ddof=1).mean() - read.mean()) / float(flat.mean())
            found["gain"] = shot / (1 + (options.noise == "emccd")) if shot > 0 else None
    stack -= offsets
    stack /= np.maximum(response, _DEAD_BELOW)
    _mend(stack, response < _DEAD_BELOW, read, options.gain or found.get("gain") or 0.0)
    stack += np.float32(found["offset"] if options.offset is None else options.offset)
    return options.model_copy(update={name: value for name, value in found.items() if dict(options)[name] is None})


def _frames(name: str, frames: Array, layout: Layout, bands: list[int]) -> Array:
    """[exposure, channel or 1, 1, y, x]. Exposures lie along the first or the last axis."""
    frames = np.asarray(frames)
    sides = tuple(layout.shape[axis] for axis in layout.order[2:] if axis < len(layout.shape))
    if frames.dtype.kind not in "iuf" or not np.isfinite(frames).all():
        raise InputError(f"the {name} frames must be finite real numbers")
    if frames.ndim == 3 and frames.shape[1:] != sides:
        frames = np.moveaxis(frames, 2, 0) if frames.shape[:2] == sides else frames
    if frames.shape[-2:] != sides or frames.ndim > 3:
        raise InputError(
            f"the {name} frames are {dimensions(frames.shape)}, but the stack's pictures are {dimensions(sides)}; give one frame or a series of that size, from the same part of the sensor"
        )
    return frames.reshape(-1, 1, 1, *sides).astype(np.float32)


def _steady(frames: Array) -> Array:
    """Each pixel's mean, drawn towards the overall one by as much as the frames' own noise explains the differences."""
    means = frames.mean(axis=0)
    if len(frames) < 2:
        return np.asarray(means)
    noise = float(frames.var(axis=0, ddof=1).mean()) / len(frames)
    differences = means - means.mean()
    is_odd = differences**2 > 25 * noise
    spread = float(np.mean(differences[~is_odd] ** 2)) if not is_odd.all() else 0.0
    return np.asarray(means.mean() + differences * np.where(is_odd, 1, max(0.0, 1 - noise / (spread or 1))))


def _mend(stack: Array, is_dead: Array, read: Array | None, gain: float) -> None:
    """Draw dead and noisy pixels towards their neighbours, until they have no more noise than those."""
    usual = 1.0 if read is None else float(read.mean())
    extra = np.where(is_dead, np.inf, 0 if read is None else np.where(read > _NOISY_FROM * usual, read - usual, 0))
    if not extra.any():
        return
    is_good = np.broadcast_to(extra == 0, stack[:1].shape)[0].astype(np.float32)
    for plane in stack:
        around = smoothed(plane * is_good, 3) / np.maximum(smoothed(is_good, 3), 1e-3)
        variance = usual + gain * np.maximum(around, 0) + 1e-30
        plane[...] = around + (plane - around) * np.sqrt(
            variance / (variance + np.broadcast_to(extra, stack[:1].shape)[0])
        )

"""What every denoising method shares: holes, finding the noise, keeping the light, and checking the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recon.estimate import Learning
from recon.measurement import Noise
from recon.measurement.basics import Array, InputError, Tick
from recon.priors.light import light_ratio
from recon.stacks.holes import Holes
from recon.stacks.layout import Layout
from recon.stacks.method import Method, in_units
from recon.stacks.noise.check import Check
from recon.stacks.noise.finding import find_noise, white_noise
from recon.stacks.noise.frames import calibrated
from recon.stacks.noise.laws import Law
from recon.stacks.noise.levels import LEAST_NOISE, sample
from recon.stacks.noise.model import FEW_CHANNELS, NoiseModel
from recon.stacks.noise.options import MAGNITUDES, NoiseOptions
from recon.stacks.removing import remove

_CLEAN_BELOW = 10 * LEAST_NOISE


@dataclass(frozen=True, eq=False)
class Denoised:
    """A denoised stack. NumPy functions take it as its image.

    Attributes:
        image: In the input's shape and units.
        sigmas: Each channel's noise, per real component: its root mean square, or for magnitudes the sigma before they
            were taken. NaN for a channel that was passed through.
        model: The noise. `str(model)` states it, and `model.parameters()` gives its numbers. None if nothing varies.
        check: Whether what was removed looks like that noise. None if the stack is too small, or clean.
    """

    image: Array
    sigmas: Array
    model: NoiseModel | None
    check: Check | None
    learning: Learning
    layout: Layout

    @property
    def noise(self) -> str:
        """Its kind, as the `noise` option names it."""
        return self.model.kind if self.model else "gaussian"

    @property
    def warnings(self) -> list[str]:
        """A sentence for each way in which what was removed doesn't look like the noise."""
        return self.check.warnings if self.check else []

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.image, dtype, copy=copy)


def denoise_array(
    array: Array,
    method: Method,
    tick: Tick,
    options: NoiseOptions,
    channel_axis: int | None = None,
    mask: Array | None = None,
    no_data: float | None = None,
    bad_bands: Sequence[int] = (),
    is_white: bool = False,
) -> Denoised:
    """Noise that `is_white` and Gaussian by its physics is neither looked for nor checked."""
    if array.dtype.kind not in "biufc":
        raise InputError(f"a stack must be numbers, not {array.dtype}")
    layout = Layout.of(array.shape, channel_axis)
    source = layout.stacked(array)
    if np.shape(options.sigma) not in ((), (len(source),)):
        raise InputError(f"sigma must be one value, or one for each of the {len(source)} channels")
    if any(not 0 <= band < len(source) for band in bad_bands):
        raise InputError(f"bad bands are counted from 0 to {len(source) - 1}, so {list(bad_bands)} can't be")
    inside = None if mask is None else layout.stacked_mask(np.asarray(mask))
    holes, whole = Holes.gather(source, inside, no_data, bad_bands)
    stack = whole[: len(holes.bands)]
    sigmas, model, check, learning = np.empty(0), None, None, None
    if len(stack):
        complete = holes.complete if holes.complete.any() else ~holes.blank
        options = calibrated(stack, layout, holes.bands, options)
        stated = (
            None if options.sigma is None else np.broadcast_to(options.sigma, len(source))[holes.bands].astype(float)
        )
        if is_white:
            model, learning = _denoise(stack, complete, white_noise(stack, complete, stated), method, tick)
        else:
            model, before = find_noise(stack, complete, options, stated), Check.blocks(stack, complete)
            model, learning = _denoise(stack, complete, model, method, tick)
            check = Check.of(before, Check.blocks(stack, complete), model) if learning is not None else None
        sigmas = _sigmas(stack, complete, model)
        for plane, law in zip(stack, model.laws_for(len(stack)), strict=True):
            plane[...] = law.noise.corrected(plane)
    holes.restore(whole)
    return Denoised(layout.restored(whole), holes.by_band(sigmas), model, check, learning or Learning(), layout)


def without(noise: Noise, readings: Array, method: Method, tick: Tick) -> Array:
    """[channel, frame, y, x] without noise whose model, spectrum included, is known."""
    stack = np.array(readings, np.float32)
    spectra = None if noise.spectrum is None else noise.spectrum[None]
    model = NoiseModel(
        [Law("curve", noise)],
        [],
        (float(stack.min()), float(stack.max())),
        spectra is not None,
        np.ones(len(stack)),
        spectra,
    )
    remove(stack, np.ones(stack.shape[1:], bool), model, method, tick)
    return stack


def _denoise(
    stack: Array, complete: Array, model: NoiseModel, method: Method, tick: Tick
) -> tuple[NoiseModel, Learning | None]:
    """In place. There is no learning if the stack is clean, and so was left alone."""
    if model.is_plain and model.sigmas is not None:
        sizes = np.sqrt(np.mean(np.abs(sample(stack, complete)).astype(float) ** 2, axis=1))
        if (model.sigmas <= _CLEAN_BELOW * sizes).all():
            return model, None
        least = _CLEAN_BELOW * np.maximum(sizes, 1e-6 * sizes.max())
        learning = in_units(stack, np.maximum(model.sigmas, least), method.run, tick)
        if model.values[0] >= 0:  # complex values have no least
            np.maximum(stack, 0, out=stack)
    else:
        groups = [slice(None)] if len(stack) > FEW_CHANNELS else [slice(at, at + 1) for at in range(len(stack))]
        measured = [stack[group].mean(axis=0) for group in groups]
        model, learning = remove(stack, complete, model, method, tick)
        for group, light, law in zip(groups, measured, model.laws, strict=False):
            _keep_light(stack[group], light, complete, model, law)
    return model, learning or Learning()


def _keep_light(planes: Array, measured: Array, complete: Array, model: NoiseModel, law: Law) -> None:
    """Give each region of some channels, in place, the sum that it had. Light is counted from the least value that it can have."""
    if np.iscomplexobj(planes) or law.kind in MAGNITUDES:
        return
    dark = np.float32(
        max(model.values[0], min(float(planes.min()), float(law.noise.background)))
        if law.noise.quantum
        else model.values[0]
    )
    np.clip(planes, dark, model.values[1], out=planes)
    planes -= dark
    predicted = planes.mean(axis=0) * complete
    variance = float(np.mean(law.variance(sample(planes, complete).astype(float) + dark))) or 1.0
    photons = len(planes) * float(predicted.mean()) ** 2 / variance
    planes *= light_ratio((measured - dark) * complete, predicted, photons)
    planes += dark
    np.minimum(planes, model.values[1], out=planes)


def _sigmas(stack: Array, complete: Array, model: NoiseModel) -> Array:
    if model.sigmas is not None:
        return model.sigmas
    laws = model.laws_for(len(stack))
    means = sample(stack, complete).real.astype(float)
    each = [
        law.noise.stored()["sigma"] ** 2 if law.kind in MAGNITUDES else law.variance(row).mean()
        for law, row in zip(laws, means, strict=True)
    ]
    return np.sqrt(each)

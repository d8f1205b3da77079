"""What every denoising method shares: holes, the noise level, whitening, phase, and Rician bias."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recon.estimate import Learning
from recon.measurement.basics import Array, InputError, Tick, unknown_name
from recon.stacks import rician
from recon.stacks.holes import Holes
from recon.stacks.layout import Layout
from recon.stacks.noise_level import LEAST_NOISE, estimate_sigmas

# Denoises real channels with noise of variance 1, in place. It is told if they are 2 parts, real then imaginary.
Method = Callable[[Array, int, Tick], Learning | None]
_NOISES = ("gaussian", "rician")
_CLEAN_BELOW = 10 * LEAST_NOISE


@dataclass(frozen=True, eq=False)
class Denoised:
    """A denoised stack. NumPy functions take it as its image.

    Attributes:
        image: In the input's shape and units.
        sigmas: The noise in each channel, per real component. NaN for one that was passed through.
        noise: "gaussian" or "rician".
    """

    image: Array
    sigmas: Array
    noise: str
    learning: Learning
    layout: Layout

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.image, dtype, copy=copy)


def denoise_array(
    array: Array,
    method: Method,
    tick: Tick,
    sigma: float | Sequence[float] | None = None,
    channel_axis: int | None = None,
    mask: Array | None = None,
    no_data: float | None = None,
    bad_bands: Sequence[int] = (),
    noise: str | None = None,
) -> Denoised:
    if array.dtype.kind not in "biufc":
        raise InputError(f"a stack must be numbers, not {array.dtype}")
    layout = Layout.of(array.shape, channel_axis)
    source = layout.stacked(array)
    noise = _checked(source, sigma, bad_bands, noise)
    inside = None if mask is None else layout.stacked_mask(np.asarray(mask))
    holes, whole = Holes.gather(source, inside, no_data, bad_bands)
    stack, sigmas, learning = whole[: len(holes.bands)], np.empty(0), None
    if len(stack):
        complete = holes.complete if holes.complete.any() else ~holes.blank
        values = rician.sample(stack, complete)
        stated = None if sigma is None else np.broadcast_to(np.asarray(sigma, float), len(source))[holes.bands]
        sigmas = estimate_sigmas(stack, complete) if stated is None else stated
        noise = noise or ("rician" if stack.dtype.kind == "f" and rician.looks_rician(values, sigmas) else "gaussian")
        sizes = np.sqrt(np.mean(np.abs(values).astype(float) ** 2, axis=1))
        if (sigmas > _CLEAN_BELOW * sizes).any():
            if noise == "rician" and sigma is None:
                sigmas = np.full(len(stack), rician.sigma_from_spread(stack, complete, sigmas))
            least = _CLEAN_BELOW * np.maximum(sizes, 1e-6 * sizes.max())
            learning = _whitened(stack, np.maximum(sigmas, least), method, tick)
            if noise == "rician":
                if sigma is None:
                    sigmas[:] = rician.likeliest_sigma(values, rician.sample(stack, complete), sigmas[0])
                for plane, level in zip(stack, sigmas, strict=True):
                    plane[...] = rician.signal_of(plane, level) if level else plane
    holes.restore(whole)
    return Denoised(layout.restored(whole), holes.by_band(sigmas), noise or "gaussian", learning or Learning(), layout)


def _checked(source: Array, sigma: Any, bad_bands: Sequence[int], noise: str | None) -> str | None:
    channels = len(source)
    if sigma is not None and (
        np.shape(sigma) not in ((), (channels,)) or not 0 <= np.min(sigma) <= np.max(sigma) < np.inf
    ):
        raise InputError(f"sigma must be 0 or more: one value, or one for each of the {channels} channels")
    if any(not 0 <= band < channels for band in bad_bands):
        raise InputError(f"bad bands are counted from 0 to {channels - 1}, so {list(bad_bands)} can't be")
    if noise is not None and noise.lower() not in _NOISES:
        raise InputError(unknown_name("noise", noise, _NOISES))
    if noise and noise.lower() == "rician" and np.iscomplexobj(source):
        raise InputError("Rician noise is that of magnitudes; a complex stack's is gaussian")
    return noise and noise.lower()


def _whitened(stack: Array, sigmas: Array, method: Method, tick: Tick) -> Learning | None:
    """Run a method in units of the noise. Real and imaginary parts, less the shared phase, are channels side by side."""
    scales = sigmas.astype(np.float32)[:, None, None, None]
    stack /= scales
    if np.iscomplexobj(stack):
        from recon.stacks.phase import shared_phase

        phase = shared_phase(stack)
        stack *= phase.conj()
        parts = np.concatenate([stack.real, stack.imag])
        learning = method(parts, 2, tick)
        stack.real, stack.imag = parts[: len(stack)], parts[len(stack) :]
        stack *= phase
    else:
        learning = method(stack, 1, tick)
    stack *= scales
    return learning

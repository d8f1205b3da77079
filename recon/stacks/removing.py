"""Removing any noise with a method for white noise of variance 1: make the noise that, and undo it afterwards."""

import math
from dataclasses import replace

import numpy as np

from recon.estimate import Learning
from recon.measurement.basics import Array, Tick
from recon.measurement.noise.tabulated import filtered, spread_over
from recon.priors.transforms import dct_matrix
from recon.stacks.method import Method, Run, in_units
from recon.stacks.noise.blocks import SIDE, Blocks, cube_blocks, floor_of, levelled, points_of, textured
from recon.stacks.noise.levels import estimate_sigmas
from recon.stacks.noise.model import FEW_CHANNELS, NoiseModel
from recon.stacks.shot_noise import FEW_PHOTONS, photons_in, remove_shot_noise
from recon.stacks.stabilising import stabilisers_of

_ANSCOMBE = 3 / 8  # photons; the floor at which f itself evens the variance best
_WEAKEST = 0.03  # of the spectrum's peak: bounds how far whitening sharpens
_STRENGTH = 1.5  # whitened noise lacks its weakest frequencies, so the prior takes the rest for less than it is
_TEXTURE = 3.0  # the logarithm of what texture adds to a spectrum, if no block is flat


def remove(
    stack: Array, complete: Array, model: NoiseModel, method: Method, tick: Tick
) -> tuple[NoiseModel, Learning | None]:
    """Denoise [channel, frame, y, x] in place, leaving each value's mean. Returns the model with its spectra."""
    if all(law.noise.quantum for law in model.laws) and not model.is_correlated and method.iterate:
        photons = photons_in(stack, model)
        if len(stack) <= FEW_CHANNELS or np.quantile(photons, 0.1) < FEW_PHOTONS * len(stack):
            remove_shot_noise(stack, photons, model, method, tick)
            return model, None
    if np.iscomplexobj(stack):
        return _correlated(stack, complete, model, method.run, tick)
    stabilisers = stabilisers_of(model, len(stack), _ANSCOMBE)
    for plane, stabiliser in zip(stack, stabilisers, strict=True):
        plane[...] = stabiliser.forward(plane)
    if model.is_correlated:
        model, learning = _correlated(stack, complete, model, method.run, tick)
    else:
        learning = in_units(stack, _relative_levels(stack, complete, model), method.run, tick)
    for plane, stabiliser in zip(stack, stabilisers, strict=True):
        plane[...] = stabiliser.unbiased(plane)
    return model, learning


def _relative_levels(stack: Array, complete: Array, model: NoiseModel) -> Array:
    """A cube's bands share one law, but may each have a gain of their own."""
    if len(stack) <= FEW_CHANNELS or model.sigmas is not None or model.kind == "poisson":
        return np.ones(len(stack))
    sigmas = estimate_sigmas(stack, complete)
    return np.maximum(sigmas / (np.median(sigmas) or 1), 1e-2)


def _correlated(
    stack: Array, complete: Array, model: NoiseModel, run: Run, tick: Tick
) -> tuple[NoiseModel, Learning | None]:
    """Divide each spatial frequency by the noise's amplitude there. Colours are taken as brightness and its opposites."""
    stated = model.sigmas if np.iscomplexobj(stack) else None  # real values are in its units already
    levels = _relative_levels(stack, complete, model) if stated is None else np.where(stated > 0, stated, 1)
    levels = levels.astype(np.float32)[:, None, None, None]
    stack /= levels
    side = SIDE if min(stack.shape[2:]) >= SIDE else SIDE // 2
    is_colour = len(stack) <= FEW_CHANNELS and model.spectra is None
    if model.spectra is not None:
        spectra = list(model.spectra)
    elif not is_colour:
        spectra = [_spectrum(cube_blocks(stack.real, complete, side))]
    else:
        rotation = dct_matrix(len(stack)).astype(np.float32)
        by_brightness = stack.real.mean(axis=0)
        stack[...] = np.tensordot(rotation, stack, 1)
        blocks = [Blocks.of(each.real[None], complete, side, guide=by_brightness) for each in stack]
        spectra = [_spectrum(each, is_textured=not number) for number, each in enumerate(blocks)]
    if model.sigmas is not None:  # what was stated holds
        spectra = list(np.array(spectra) / np.mean([spread_over(each, stack.shape[2:]) for each in spectra]))
    gains = [
        np.sqrt(_STRENGTH * spread_over(np.maximum(each, _WEAKEST * each.max()), stack.shape[2:])) for each in spectra
    ]
    gains *= len(stack) // len(gains)
    for plane, gain in zip(stack, gains, strict=True):
        plane[...] = filtered(plane, 1 / gain)
    learning = in_units(stack, np.ones(len(stack)), run, tick)
    for plane, gain in zip(stack, gains, strict=True):
        plane[...] = filtered(plane, gain)
    if is_colour:
        stack[...] = np.tensordot(rotation.T, stack, 1)
    stack *= levels
    return replace(model, spectra=np.array(spectra)), learning


def _spectrum(blocks: Blocks, is_textured: bool = False) -> Array:
    """[n, n], at the noise's own variance. Texture is mostly in brightness, and cameras spread colour noise far."""
    if (floor := floor_of(blocks)) is None or not len((points := points_of(blocks, floor.spectrum)).means):
        return np.full((blocks.side,) * 2, 1e-6)
    spectrum = levelled(floor.spectrum) if is_textured else floor.spectrum
    texture = math.exp(_TEXTURE * textured(np.average(points.flat, weights=points.samples)))
    return points.typical / texture * spectrum.reshape(blocks.side, -1)

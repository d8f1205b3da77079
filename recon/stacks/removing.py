"""Removing any noise with a method for white noise of variance 1: make the noise that, and undo it afterwards."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from recon.estimate import Learning
from recon.measurement.basics import Array, Tick, part_of, smoothed
from recon.measurement.noise.tabulated import filtered, spread_over
from recon.priors.transforms import dct_matrix
from recon.stacks.noise.blocks import SIDE, Blocks, cube_blocks, floor_of, levelled, points_of, textured
from recon.stacks.noise.levels import estimate_sigmas
from recon.stacks.noise.model import FEW_CHANNELS, NoiseModel
from recon.stacks.phase import shared_phase
from recon.stacks.stabilising import Likelihood, Stabiliser

_ANSCOMBE = 3 / 8  # photons; the floor at which f itself evens the variance best
_FLOOR = 0.1  # photons, or this share of three times the mean count if that is less; bounds the weight of the dark
_BIN_PHOTONS = 1.6  # pixels are binned until a typical photon's bin holds about this many
_OTHERS = (0.7, 1.4)  # times those bins' side, for two more grids
_FEW_PHOTONS = 20.0  # in a cube's darker values; with more, f itself does as well as its tangent
_LEAST_GUESS = 0.3  # of a cube's first guess; a photon where the second has none would count without bound
_WEAKEST = 0.03  # of the spectrum's peak: bounds how far whitening sharpens
_STRENGTH = (
    1.5  # whitened noise lacks its weakest frequencies, and the prior takes the rest for a little less than it is
)
_TEXTURE = 3.0  # the logarithm of what texture adds to a spectrum, if no block is flat
_START_WINDOW, _START_SIGMAS = 5, 4.0
_RETURNED = 0.2  # of what the prior removed, blurred; it holds faint texture, which no group of patches shows
_RETURNED_PX, _LEAST_RETURNED_BINS = 2.0, 0.7  # that blur's width

# Denoises real channels with noise of variance 1, in place. It is told if they are 2 parts, real then imaginary.
Run = Callable[[Array, int, Tick], Learning | None]


class Method(NamedTuple):
    """`auto` also has a `quick` form, and can `iterate` from a start with a data term that it is given."""

    run: Run
    quick: Run | None = None
    iterate: Callable[[Any, Array, Tick], Array] | None = None


def remove(
    stack: Array, complete: Array, model: NoiseModel, method: Method, tick: Tick
) -> tuple[NoiseModel, Learning | None]:
    """Denoise [channel, frame, y, x] in place, leaving each value's mean. Returns the model with its spectra."""
    laws = model.laws * (len(stack) // len(model.laws))
    if all(law.noise.quantum for law in laws) and not model.is_correlated and method.iterate:
        photons = _photons(stack, model)
        if len(stack) <= FEW_CHANNELS or np.quantile(photons, 0.1) < _FEW_PHOTONS * len(stack):
            _count_photons(stack, photons, model, method, tick)
            return model, None
    if np.iscomplexobj(stack):
        return _correlated(stack, complete, model, method.run, tick)
    stabilisers = _stabilisers(model, len(stack), _ANSCOMBE)
    for plane, stabiliser in zip(stack, stabilisers, strict=True):
        plane[...] = stabiliser.forward(plane)
    if model.is_correlated:
        model, learning = _correlated(stack, complete, model, method.run, tick)
    else:
        learning = in_units(stack, _relative_levels(stack, complete, model), method.run, tick)
    for plane, stabiliser in zip(stack, stabilisers, strict=True):
        plane[...] = stabiliser.unbiased(plane)
    return model, learning


def in_units(stack: Array, sigmas: Array, run: Run, tick: Tick) -> Learning | None:
    """Run a method in units of the noise. Real and imaginary parts, less the shared phase, are channels side by side."""
    scales = sigmas.astype(np.float32)[:, None, None, None]
    stack /= scales
    if np.iscomplexobj(stack):
        phase = shared_phase(stack)
        stack *= phase.conj()
        parts = np.concatenate([stack.real, stack.imag])
        learning = run(parts, 2, tick)
        stack.real, stack.imag = parts[: len(stack)], parts[len(stack) :]
        stack *= phase
    else:
        learning = run(stack, 1, tick)
    stack *= scales
    return learning


def _stabilisers(model: NoiseModel, channels: int, floor: float, averaged: int = 1) -> list[Stabiliser]:
    return [Stabiliser.of(law, model.values, floor, averaged) for law in model.laws] * (channels // len(model.laws))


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


def _photons(stack: Array, model: NoiseModel) -> Array:
    """[frame, y, x], smoothed: a pixel's variance in all channels, in photons. That decides how nearly Gaussian it is."""
    if len(model.laws) == 1:
        means = [smoothed(stack.mean(axis=0), _START_WINDOW)]
    else:
        means = [smoothed(plane, _START_WINDOW) for plane in stack]
    each = [
        law.noise.variance(mean.astype(float) - law.noise.background) / law.noise.quantum**2
        for law, mean in zip(model.laws, means, strict=True)
    ]
    return np.asarray(len(stack) * np.array(each).mean(axis=0))


def _count_photons(stack: Array, photons: Array, model: NoiseModel, method: Method, tick: Tick) -> None:
    """Where photons are scarce, solve for bins of pixels. Bins on several grids then leave no pattern."""
    mean = float(photons.mean(dtype=float)) or 1e-9
    own = 1 / _START_WINDOW**2  # what a photon adds to its own surroundings
    typical = max(mean, float(np.mean(np.square(photons), dtype=float)) / mean - own)
    side = max(1, min(round(math.sqrt(_BIN_PHOTONS / typical)), min(stack.shape[2:]) // 4))
    grids = [(side, 0, 0)]
    if side > 1:
        smaller, larger = (max(2, round(each * side)) for each in _OTHERS)
        grids += [(side, side // 2, side // 2), (smaller, 0, smaller // 2), (larger, larger // 2, 0)]
    total = np.zeros_like(stack) if len(grids) > 1 else stack
    for done, (side, down, across) in enumerate(grids):
        bins = _binned(stack, side, down, across)
        floor = _FLOOR * min(1.0, 3 * mean * side**2 / len(stack))
        stabilisers = _stabilisers(model, len(stack), floor, side**2)
        solve = partial(_by_likelihood, side=side) if len(stack) <= FEW_CHANNELS else _by_tangents
        solve(bins, stabilisers, method, partial(part_of, tick, done, len(grids)))
        if len(grids) > 1:
            for plane, coarse in zip(total, bins, strict=True):
                fine = scipy.ndimage.zoom(coarse, (1, side, side), order=3, mode="reflect", grid_mode=True)
                plane += fine[:, down:, across:][:, : plane.shape[1], : plane.shape[2]] / len(grids)
    stack[...] = total


def _binned(stack: Array, side: int, down: int, across: int) -> Array:
    """Means of squares, whose grid starts this far before the stack."""
    if side == 1:
        return stack
    margins = [(lead, -(lead + length) % side) for lead, length in zip((down, across), stack.shape[2:], strict=True)]
    padded = np.pad(stack, [(0, 0), (0, 0), *margins], "symmetric")
    return np.asarray(padded.reshape(*padded.shape[:2], -1, side, padded.shape[3] // side, side).mean(axis=(3, 5)))


def _by_likelihood(stack: Array, stabilisers: list[Stabiliser], method: Method, tick: Tick, side: int) -> None:
    assert method.iterate
    start = np.stack([_start(plane, each) for each, plane in zip(stabilisers, stack, strict=True)])
    places = method.iterate(partial(_frames_term, stack, stabilisers), start, tick)
    width = max(_LEAST_RETURNED_BINS, _RETURNED_PX / side)
    for plane, each, own in zip(stack, stabilisers, places, strict=True):
        means = each.at(own)[0]
        plane[...] = means + _RETURNED * scipy.ndimage.gaussian_filter(plane - means, (0, width, width))


def _start(plane: Array, stabiliser: Stabiliser) -> Array:
    """A local mean, except where that blurs an edge by more than noise could."""
    own = stabiliser.forward(plane)
    return np.clip(stabiliser.forward(smoothed(plane, _START_WINDOW)), own - _START_SIGMAS, own + _START_SIGMAS)


def _frames_term(stack: Array, stabilisers: list[Stabiliser], frames: slice) -> Likelihood:
    return Likelihood(stack[:, frames], stabilisers)


def _by_tangents(stack: Array, stabilisers: list[Stabiliser], method: Method, tick: Tick) -> None:
    """A cube is denoised twice, through the tangents to f at a guess. They are straight, so they bias no mean.

    The first guess is one spectrum times one picture.
    """
    zero = np.float32(stabilisers[0].means[0])
    picture = smoothed(stack.mean(axis=0) - zero, _START_WINDOW)
    picture += 0.1 * picture.mean()
    spectrum = stack.mean(axis=(1, 2, 3)) - zero
    spectrum += 0.1 * spectrum.mean()
    picture /= picture.mean() or 1
    guess = np.multiply.outer(spectrum, picture) + zero
    for done, run in enumerate((method.quick or method.run, method.run)):
        observed = np.empty_like(stack)
        for values, near, plane, height, stabiliser in zip(stack, guess, observed, spectrum, stabilisers, strict=True):
            near[...] = stabiliser.forward(np.maximum(near, _LEAST_GUESS * height * picture + zero))
            means, sigmas = stabiliser.at(near)
            plane[...] = (values - means) / sigmas
        # A channel of a few photons may scatter far more than expected, and would pass for a component of its own.
        levels = np.array([max(1.0, float(plane.std())) if done else 1.0 for plane in observed])
        observed += guess
        in_units(observed, levels, run, partial(part_of, tick, done, 2))
        for near, plane, stabiliser in zip(guess, observed, stabilisers, strict=True):
            means, sigmas = stabiliser.at(near)
            near[...] = means + sigmas * (plane - near)
    stack[...] = guess

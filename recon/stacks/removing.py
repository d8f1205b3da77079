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
from recon.stacks.noise.blocks import SIDE, Blocks, floor_of, points_of
from recon.stacks.noise.levels import estimate_sigmas
from recon.stacks.noise.model import FEW_CHANNELS, NoiseModel
from recon.stacks.phase import shared_phase
from recon.stacks.stabilising import Likelihood, Stabiliser

_ANSCOMBE = 3 / 8  # photons; the floor at which f itself evens the variance best
_FLOOR = 0.1  # photons, or this share of three times the mean count if that is less; bounds the weight of the dark
_BIN_PHOTONS = 1.6  # pixels are binned until a typical photon's bin holds about this many
_FEW_PHOTONS = 20.0  # in a cube's darker values; with more, f itself does as well as its tangent
_WEAKEST = 0.03  # of the spectrum's peak: bounds how far whitening sharpens
_STRENGTH = 1.1  # correlated noise is measured in the flattest blocks, which have a little less than the rest
_START_WINDOW = 5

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
    levels = _relative_levels(stack, complete, model).astype(np.float32)[:, None, None, None]
    stack /= levels
    is_cube = len(stack) > FEW_CHANNELS
    side = SIDE if min(stack.shape[2:]) >= SIDE else SIDE // 2
    if is_cube:
        spectra = [_spectrum(Blocks.of(stack.real, complete, side, True))]
    else:
        rotation = dct_matrix(len(stack)).astype(np.float32)
        by_brightness = stack.real.mean(axis=0)
        stack[...] = np.tensordot(rotation, stack, 1)
        spectra = [_spectrum(Blocks.of(each.real[None], complete, side, guide=by_brightness)) for each in stack]
    gains = [
        np.sqrt(_STRENGTH * spread_over(np.maximum(each, _WEAKEST * each.max()), stack.shape[2:])) for each in spectra
    ]
    gains *= len(stack) // len(gains)
    for plane, gain in zip(stack, gains, strict=True):
        plane[...] = filtered(plane, 1 / gain)
    learning = in_units(stack, np.ones(len(stack)), run, tick)
    for plane, gain in zip(stack, gains, strict=True):
        plane[...] = filtered(plane, gain)
    if not is_cube:
        stack[...] = np.tensordot(rotation.T, stack, 1)
    stack *= levels
    return replace(model, spectra=np.array(spectra)), learning


def _spectrum(blocks: Blocks) -> Array:
    """[n, n], at the noise's own variance."""
    if (floor := floor_of(blocks)) is None or not len((points := points_of(blocks, floor.spectrum)).means):
        return np.full((blocks.side,) * 2, 1e-6)
    return points.typical * floor.spectrum.reshape(blocks.side, -1)


def _photons(stack: Array, model: NoiseModel) -> Array:
    """[frame, y, x], smoothed: a pixel's variance in all channels, in photons. That decides how nearly Gaussian it is."""
    if len(model.laws) == 1:
        means = [smoothed(stack.mean(axis=0), _START_WINDOW)]
    else:
        means = [smoothed(plane, _START_WINDOW) for plane in stack]
    each = [
        law.noise.variance(mean - law.noise.background) / law.noise.quantum**2
        for law, mean in zip(model.laws, means, strict=True)
    ]
    return np.asarray(len(stack) * np.array(each).mean(axis=0))


def _count_photons(stack: Array, photons: Array, model: NoiseModel, method: Method, tick: Tick) -> None:
    """Where photons are scarce, solve for bins of pixels. Bins on several grids then leave no pattern."""
    mean = float(photons.mean(dtype=float)) or 1e-9
    own = 1 / _START_WINDOW**2  # what a photon adds to its own surroundings
    typical = max(mean, float(np.mean(np.square(photons), dtype=float)) / mean - own)
    side = max(1, min(round(math.sqrt(_BIN_PHOTONS / typical)), min(stack.shape[2:]) // 4))
    grids = (
        [(1, 0, 0)]
        if side == 1
        else [(side, 0, 0), (side, side // 2, side // 2), (side + 1, 0, side // 2), (2 * side, side, 0)]
    )
    total = np.zeros_like(stack) if len(grids) > 1 else stack
    for done, (side, down, across) in enumerate(grids):
        bins = _binned(stack, side, down, across)
        floor = _FLOOR * min(1.0, 3 * mean * side**2 / len(stack))
        stabilisers = _stabilisers(model, len(stack), floor, side**2)
        solve = _by_likelihood if len(stack) <= FEW_CHANNELS else _by_tangents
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


def _by_likelihood(stack: Array, stabilisers: list[Stabiliser], method: Method, tick: Tick) -> None:
    assert method.iterate
    start = np.stack(
        [each.forward(smoothed(plane, _START_WINDOW)) for each, plane in zip(stabilisers, stack, strict=True)]
    )
    places = method.iterate(partial(_frames_term, stack, stabilisers), start, tick)
    stack[...] = [each.at(plane)[0] for each, plane in zip(stabilisers, places, strict=True)]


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
    guess = np.multiply.outer(spectrum / np.float32(1.21 * picture.mean() / 1.1 or 1), picture) + zero
    for done, run in enumerate((method.quick or method.run, method.run)):
        observed = np.empty_like(stack)
        for values, near, plane, stabiliser in zip(stack, guess, observed, stabilisers, strict=True):
            near[...] = stabiliser.forward(near)
            means, sigmas = stabiliser.at(near)
            plane[...] = near + (values - means) / sigmas
        run(observed, 1, partial(part_of, tick, done, 2))
        for near, plane, stabiliser in zip(guess, observed, stabilisers, strict=True):
            means, sigmas = stabiliser.at(near)
            near[...] = means + sigmas * (plane - near)
    stack[...] = guess

"""Removing white photon noise by its likelihood, which holds down to far less than a photon a pixel."""

import math
from functools import partial

import numpy as np
import scipy

from recon.measurement.basics import Array, Tick, part_of, smoothed
from recon.stacks.method import Method, in_units
from recon.stacks.noise.model import FEW_CHANNELS, NoiseModel
from recon.stacks.stabilising import Stabiliser, Tangents, stabilisers_of

_FLOOR = 0.1  # photons, or this share of three times the mean count if that is less; bounds the weight of the dark
_BIN_PHOTONS = 1.6  # pixels are binned until a typical photon's bin holds about this many
_OTHERS = (0.7, 1.4)  # times those bins' side, for two more grids
FEW_PHOTONS = 20.0  # in a cube's darker values; with more, f itself does as well as its tangent
_LEAST_GUESS = 0.3  # of a cube's first guess; a photon where the second has none would count without bound
_START_WINDOW, _START_SIGMAS = 5, 4.0
_RETURNED = 0.2  # of what the prior removed, blurred; it holds faint texture, which no group of patches shows
_RETURNED_PX, _LEAST_RETURNED_BINS = 2.0, 0.7  # that blur's width


def photons_in(stack: Array, model: NoiseModel) -> Array:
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


def remove_shot_noise(stack: Array, photons: Array, model: NoiseModel, method: Method, tick: Tick) -> None:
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
        stabilisers = stabilisers_of(model, len(stack), floor, side**2)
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


def _frames_term(stack: Array, stabilisers: list[Stabiliser], frames: slice) -> Tangents:
    return Tangents(stack[:, frames], stabilisers)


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

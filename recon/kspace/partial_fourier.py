"""Filling the side of k-space that a scan left out. Without its smooth phase an image is real, and its k-space symmetric."""

import functools
from collections.abc import Sequence

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.operators.fourier import VOLUME, from_kspace, to_kspace

_ROUNDS = 6  # each halves what is left to fill
_LOPSIDED_FROM = 0.02  # of an axis
_HELD_OUT = 0.25  # of the short side, on which the symmetry is tried

Span = tuple[int, int] | None  # the lowest and the highest step that were read along an axis, if they aren't symmetric


def completed(components: Array, basis: Array, mask: Array) -> Array:
    """Images [component, z, y, x], with the side that `mask` lacks filled in."""
    spans = [_span(mask, axis, side) for axis, side in enumerate(components.shape[1:])]
    if not any(spans):
        return components
    if not np.iscomplexobj(basis):
        return _as_far_as_symmetric(components, spans)
    total = np.zeros_like(components)
    for weights in basis.T:  # each echo has a phase of its own
        echo = np.tensordot(weights, components, 1)[None]
        total += weights.conj()[:, None, None, None] * _as_far_as_symmetric(echo, spans)
    return total


def _span(mask: Array, axis: int, side: int) -> Span:
    is_read = mask.any(axis=tuple(each for each in range(4) if each != axis + 1))
    low, high = (np.flatnonzero(np.broadcast_to(is_read, side))[[0, -1]] - side // 2).tolist()
    return (low, high) if abs(low + high) > max(2, _LOPSIDED_FROM * side) and low < 0 < high else None


def _as_far_as_symmetric(images: Array, spans: Sequence[Span]) -> Array:
    """Fine phase, or decay along an echo train, breaks the symmetry. So it counts as far as it predicts lines that were read."""
    kspace = to_kspace(images, VOLUME)
    fewer = [span and _shortened(*span) for span in spans]
    is_known, is_shown = (_inside(each, kspace.shape[1:]) for each in (spans, fewer))
    predicted, read = (each[0, is_known & ~is_shown] for each in (_pocs(kspace[:1], fewer), kspace))
    # The square allows for the lines further out, which are less symmetric still.
    share = np.clip(np.vdot(predicted, read).real / (np.vdot(predicted, predicted).real or 1), 0, 1)
    return from_kspace(np.where(is_known, kspace, share**2 * _pocs(kspace, spans)), VOLUME)


def _shortened(low: int, high: int) -> tuple[int, int]:
    fewer = max(1, round(_HELD_OUT * min(-low, high)))
    return (low + fewer, high) if -low < high else (low, high - fewer)


def _inside(spans: Sequence[Span], sides: Sequence[int]) -> Array:
    steps = [np.arange(side) - side // 2 for side in sides]
    return functools.reduce(
        np.multiply.outer,
        [(own >= span[0]) & (own <= span[1]) if span else own == own for own, span in zip(steps, spans, strict=True)],
    )


def _pocs(kspace: Array, spans: Sequence[Span]) -> Array:
    """Impose in turn the phase of the first image's symmetric centre, and what was read."""
    sides = kspace.shape[1:]
    reaches = [min(-span[0], span[1]) + 1 if span else side for span, side in zip(spans, sides, strict=True)]
    windows = [
        np.cos(np.pi / 2 * np.minimum(np.abs(np.arange(side) - side // 2) / reach, 1)) ** 2
        for side, reach in zip(sides, reaches, strict=True)
    ]
    window = functools.reduce(np.multiply.outer, windows).astype(np.float32)
    phase = np.exp(1j * np.angle(from_kspace(kspace[0] * window, VOLUME)))
    is_known = _inside(spans, sides)
    filled = kspace * is_known
    for _ in range(_ROUNDS):
        filled = np.where(
            is_known, kspace, to_kspace((from_kspace(filled, VOLUME) * phase.conj()).real * phase, VOLUME)
        )
    return filled

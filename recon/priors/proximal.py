"""Proximal steps. The constrained ones iterate on a dual variable, which the caller keeps to start the next from."""

import numpy as np

from recon.measurement.operators import Array

_DUAL_STEPS = 10


def sparse_non_negative(points: Array, thresholds: Array, basis: Array, dual: Array) -> Array:
    """For each row p: argmin_{x >= 0} |x - p|^2 / 2 + threshold |(basis x)[1:]|_1, for an orthonormal basis.

    Alternates between the multipliers of the two terms, as Harmany, Marcia and Willett do. `dual` holds those of the
    bound. Rows that the bound doesn't touch are exact after one step.
    """
    result, rows = points, np.arange(0)
    for step in range(_DUAL_STEPS):
        active = rows if step else slice(None)
        lifted = points[active] + dual[active]
        removed = np.clip(lifted @ basis.T, -thresholds[active], thresholds[active])
        removed[:, 0] = 0
        free = points[active] - removed @ basis
        bound = np.maximum(-free, 0)
        moved = (bound != dual[active]).any(axis=1)
        dual[active] = bound
        if step:
            result[rows], rows = free + bound, rows[moved]
        else:
            result, rows = free + bound, np.flatnonzero(moved)
        if not len(rows):
            break
    return result


def gradient(image: Array) -> Array:
    """Forward differences of [channel, y, x], down and across; 0 at the far edges."""
    slopes = np.zeros((2, *image.shape), image.dtype)
    np.subtract(image[:, 1:], image[:, :-1], out=slopes[0, :, :-1])
    np.subtract(image[:, :, 1:], image[:, :, :-1], out=slopes[1, :, :, :-1])
    return slopes


def _divergence(slopes: Array) -> Array:
    image = slopes[0] + slopes[1]
    image[:, 1:] -= slopes[0, :, :-1]
    image[:, :, 1:] -= slopes[1, :, :, :-1]
    return image


def _lengths(slopes: Array) -> Array:
    return np.sqrt(np.einsum("dcyx,dcyx->yx", slopes, slopes))


def total_variation(image: Array) -> float:
    """Isotropic, and joint over the channels."""
    return float(_lengths(gradient(image)).sum(dtype=float))


def flat_non_negative(image: Array, weight: float, dual: Array, steps: int) -> Array:
    """argmin_{x >= 0} |x - image|^2 / 2 + weight TV(x), by Beck and Teboulle's fast gradient projection."""
    ahead, pace = dual.copy(), 1.0
    for _ in range(steps if weight > 0 else 0):
        moved = ahead + gradient(np.maximum(image + weight * _divergence(ahead), 0)) / (8 * weight)
        moved /= np.maximum(_lengths(moved), 1)
        last, pace = pace, (1 + (1 + 4 * pace**2) ** 0.5) / 2
        ahead = moved + (last - 1) / pace * (moved - dual)
        dual[...] = moved
    return np.maximum(image + weight * _divergence(dual), 0)

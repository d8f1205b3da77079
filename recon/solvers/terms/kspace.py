"""The data term of scans, whose noise has been made white. Each slab of each scan is a least-squares problem of its own."""

import math
from collections.abc import Sequence

import numpy as np

from recon.kspace.sense import Sampling, Slab
from recon.measurement.basics import Array, in_threads
from recon.solvers.terms.data_steps import conjugate_gradients

_CLOSE_ENOUGH = 0.1  # the squared error that a step may leave, over the prior's variance. Lower costs more transforms
_MOST_VARIANCE = 1e3  # readings bind at this already. More would blow rounding errors up where nothing was read
_LEAST_GAIN = 0.3  # a step always brings its residual down this far


class KspaceTerm:
    """On stacks [set x component, slice, y, x], in which the scans' slices follow each other.

    Args:
        maps: [set, coil, slice, y, x], of all scans.
        back_projection: [set, component, slice, y, x].
        masks: Each scan's, [echo, kz, ky, kx or 1].
    """

    def __init__(self, maps: Array, back_projection: Array, masks: Sequence[Array], basis: Array, steps: int) -> None:
        self._shape, self._steps = back_projection.shape, steps
        self._pieces = []
        depth = masks[0].shape[1]
        for at, mask in enumerate(masks):
            own = slice(at * depth, (at + 1) * depth)
            slabs = Slab.all_of(maps[:, :, own], Sampling.of(mask, basis))
            self._pieces += [_Piece(own, slab, slab.taken(back_projection[:, :, own])) for slab in slabs]

    def step(self, guess: Array, variance: Array, estimate: Array) -> Array:
        """The variance is one number."""
        guess, estimate = guess.reshape(self._shape), estimate.reshape(self._shape)
        fitted = np.empty_like(guess)

        def work(piece: _Piece) -> None:
            own = np.s_[:, :, piece.slices]
            piece.slab.put(
                piece.step(guess[own], min(float(variance), _MOST_VARIANCE), estimate[own], self._steps), fitted[own]
            )

        for _ in in_threads(work, self._pieces):
            pass
        return fitted.reshape(-1, *self._shape[2:])


class _Piece:
    """It goes on from its last answer x, and keeps A^H (y - A x) of that, which saves one transform in each step."""

    def __init__(self, slices: slice, slab: Slab, back_projection: Array) -> None:
        self.slices, self.slab = slices, slab
        self._pull = back_projection
        self._last: Array | None = None

    def step(self, guess: Array, variance: float, estimate: Array, steps: int) -> Array:
        if self._last is None:
            self._last = self.slab.taken(estimate)
            self._pull = self._pull - self.slab.normal(self._last) if self._last.any() else self._pull
        guess = self.slab.taken(guess)
        residual = self._pull + (guess - self._last) / variance
        # What is left of the residual can move the answer by up to `variance` times as much.
        tolerance = min(
            _LEAST_GAIN, math.sqrt(_CLOSE_ENOUGH * residual.size / variance) / (float(np.linalg.norm(residual)) or 1)
        )
        conjugate_gradients(lambda x: self.slab.normal(x) + x / variance, self._last, residual, 1.0, steps, tolerance)
        self._pull = residual - (guess - self._last) / variance
        return self._last

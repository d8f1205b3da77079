"""What is left of random patterns' readings once each block's smooth part is fitted. Detail looks like white noise there."""

import functools
from dataclasses import dataclass

import numpy as np

from recon.measurement import BlockOperator
from recon.measurement.basics import Array, slices

_MOST_FUNCTIONS = 256
_PIECE_VALUES = 2**17  # stays in the cache


@functools.lru_cache(maxsize=4)
def _cosines(block: tuple[int, ...], count: int) -> Array:
    """[pixel, function], the lowest frequencies."""
    ky, kx = np.indices(block).reshape(2, -1)
    lowest = np.argsort(np.hypot(ky / block[0], kx / block[1]), kind="stable")[:count]
    down = np.cos(np.pi * np.outer((np.arange(block[0]) + 0.5) / block[0], ky[lowest]))
    across = np.cos(np.pi * np.outer((np.arange(block[1]) + 0.5) / block[1], kx[lowest]))
    return np.asarray((down[:, None] * across).reshape(-1, count), np.float32)


@dataclass(frozen=True, eq=False)
class SmoothFit:
    """Least squares in a run of blocks. `responses` [block or 1, measurement, function] is orthonormal, the flat one first."""

    responses: Array

    @staticmethod
    def functions(operator: BlockOperator) -> int:
        return min(operator.reading_shape[2] // 4, operator.grid.pixels // 4, _MOST_FUNCTIONS)

    @classmethod
    def of(cls, operator: BlockOperator, channel: int, blocks: slice) -> SmoothFit:
        levels = operator.levels(channel, blocks)
        basis = _cosines(tuple(operator.block), cls.functions(operator))
        rows = levels.reshape(-1, levels.shape[2])
        step = max(1, _PIECE_VALUES // levels.shape[2])
        seen = np.concatenate([rows[piece].astype(np.float32) @ basis for piece in slices(len(rows), step)])
        return cls(np.linalg.qr(seen.reshape(*levels.shape[:2], -1).astype(float))[0])

    @classmethod
    def suits(cls, operator: BlockOperator) -> bool:
        """Whether the patterns mix the pixels at random. Structured ones put real detail into single readings."""
        if cls.functions(operator) < 2 or operator.reading_shape[2] * _MOST_FUNCTIONS > 2**25:
            return False
        first = operator.levels(0, slice(1))[0, :64].astype(float)
        first = first[np.ptp(first, axis=1) > 0]
        if not len(first) or np.count_nonzero(first) < 0.15 * first.size:
            return False
        centred = (first - first.mean(axis=1, keepdims=True)).reshape(-1, *operator.block)
        power = np.abs(np.fft.fft2(centred)).reshape(len(first), -1) ** 2
        return bool(np.median(np.median(power, axis=1) / power.mean(axis=1)) > 0.3)  # 0.69 for white noise

    @functools.cached_property
    def leverage(self) -> Array:
        return np.asarray(np.sum(self.responses**2, axis=2))

    def rest(self, values: Array) -> Array:
        """Of [block, measurement, column]."""
        return np.asarray(values - self.responses @ (self.responses.swapaxes(1, 2) @ values))

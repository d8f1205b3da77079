"""A block camera's data step for a Gaussian error, C A^T (A C A^T + noise)^-1, worked out once for its patterns.

In the eigenvectors of A C A^T the inverse is a division. So each block can have its own noise and its own scale of C,
and a change of light or of exposure needs no new work.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import helper, kernel
from recon.measurement.operators.grid import Grid
from recon.solvers.live.products import Product, rows_of

_LEAST_NOISE = 1e-7  # of the largest eigenvalue: single precision's own
# Standard deviations of the noise's energy: what a misfit must exceed to show a usual contrast, and to show any more.
_LIKELY, _SURE = 1.5, 5.0
_USUAL = 0.2  # of a block's last error
_COLOUR = 0.12  # behind a mosaic, the variance of each colour's own part, over that of the brightness


class Doubt(NamedTuple):
    """What is wrong with the image before a step: an error whose correlation falls by e over `length_px`.

    Attributes:
        constant: The variance of an error in the whole block's level, over that of the other.
        from_misfit: A block's variance is this share of what its misfit shows, and `from_last` of its last error.
    """

    length_px: float
    constant: float
    from_misfit: float
    from_last: float


@dataclass(frozen=True)
class WienerStep:
    """Arrays start [channel or 1, block or 1].

    Attributes:
        rotation: From readings to components, by the eigenvectors.
        images: From components to the image, by C A^T of each.
        misfits: From the image to minus its components, if that is quicker than going by way of the readings.
        spectra: [3, component]: their eigenvalues, the noise that they get from the pixels, and their images' mean squares.
    """

    doubt: Doubt
    rotation: Product
    images: Product
    misfits: Product | None
    spectra: Array

    @classmethod
    def of(cls, patterns: Array, grid: Grid, is_mosaic: bool, doubt: Doubt) -> Self:
        """`patterns` is [channel or 1, block or 1, measurement, pixel]. Behind a mosaic, the channels' readings add up."""
        y, x = np.indices(grid.block, np.float32).reshape(2, -1)
        covariance = np.exp(np.hypot(y[:, None] - y, x[:, None] - x) / -doubt.length_px) + doubt.constant
        spread = np.tensordot(patterns, covariance / (1 + doubt.constant), 1)
        if is_mosaic:
            spread = (spread.sum(axis=0) + _COLOUR * spread) / (1 + _COLOUR)
        summed = (0,) if is_mosaic else ()
        values, vectors = np.linalg.eigh(np.sum(spread.astype(float) @ patterns.mT, summed, keepdims=True))
        rotation = vectors.astype(np.float32)
        images = rotation.mT @ spread
        rotated = rotation.mT @ patterns
        passed = np.sum(rotated**2, (*summed, 3), keepdims=True)
        squares = np.mean(images**2, (*summed, 3), keepdims=True)
        values = np.maximum(values, 0) + _LEAST_NOISE * values[..., -1:] + 1e-12
        spectra = np.stack([values, passed[..., 0], squares[..., 0]], axis=2, dtype=np.float32)
        rows = rows_of(grid.size, patterns.shape[2])
        misfits = Product(-rotated.mT, grid, rows)
        shortcut = misfits if misfits.is_in_place and not is_mosaic else None
        return cls(doubt, Product(rotation, rows, rows), Product(images, rows, grid), shortcut, spectra)

    def weighted(self, misfit: Array, missing: Array | None, noise: Array, error: Array, factor: float) -> Array:
        """The components of the step, times `factor`. `images` turns them into its picture.

        Args:
            misfit: [channel, block, component], of a misfit that is 0 at any readings that are `missing`.
            noise: [2, channel, block], the variance of a reading and that of a pixel.
            error: [channel, block], the image's mean squared error. It is updated.
        """
        gains = np.empty_like(misfit)
        _find_gains(misfit, self.spectra, noise, self.doubt.from_misfit, self.doubt.from_last, factor, error, gains)
        if missing is not None:
            self._leave_out(missing, misfit, gains)
        gains *= misfit
        return gains

    def _leave_out(self, missing: Array, components: Array, gains: Array) -> None:
        """Give those readings the misfit that the others predict, which is the same as never having had them."""
        blocks = np.nonzero(missing.any(axis=2))
        missing = missing[blocks]
        rows = np.argsort(~missing, axis=1, kind="stable")[:, : missing.sum(axis=1).max()]
        rotation = np.broadcast_to(self.rotation.matrices, (*components.shape, components.shape[2]))
        own = rotation[*(each[:, None] for each in blocks), rows] * np.take_along_axis(missing, rows, 1)[..., None]
        weighted = own.astype(float) * gains[blocks][:, None]
        filled = np.linalg.solve(
            weighted @ own.mT + 1e-30 * np.eye(rows.shape[1]), weighted @ components[blocks][..., None]
        )
        components[blocks] -= (filled.mT @ own)[:, 0]


@helper
def _block_gains(
    seen: Array,
    spectra: Array,
    noise: Array,
    from_misfit: float,
    from_last: float,
    last: float,
    factor: float,
    gains: Array,
) -> float:
    """Returns the error that is left. The last component is mostly the block's level, and says little of its detail."""
    values, passed, squares, count = spectra[0], spectra[1], spectra[2], len(seen)
    of_reading, of_pixel = noise[0], noise[1]
    excess = scatter = expected = explained = np.float32(0)
    for at in range(count):
        is_detail = np.float32(np.int32(at) < np.int32(count - 1))
        own_noise = is_detail * (of_reading + of_pixel * passed[at])
        excess += is_detail * seen[at] * seen[at] - own_noise
        scatter += own_noise * own_noise
        expected += is_detail * values[at]
    chance = np.sqrt(2 * scatter)
    expected += np.float32(1e-3) * values[count - 1] / count
    likely = min((excess - _LIKELY * chance) / expected, _USUAL * last)
    shown = max(likely, (excess - _SURE * chance) / expected, 0)
    variance = np.float32(from_misfit * shown + from_last * last + 1e-12)
    for at in range(count):
        gain = variance / (variance * values[at] + of_reading + of_pixel * passed[at])
        explained += gain * squares[at]
        gains[at] = gain * np.float32(factor)
    return float(variance * (1 - explained) * (explained < 1))


@kernel
def _find_gains(
    misfit: Array,
    spectra: Array,
    noise: Array,
    from_misfit: float,
    from_last: float,
    factor: float,
    error: Array,
    gains: Array,
) -> None:
    """factor variance / (variance eigenvalue + noise)"""
    for channel in range(len(misfit)):
        for block in range(misfit.shape[1]):
            own = spectra[min(channel, len(spectra) - 1), min(block, spectra.shape[1] - 1)]
            at = channel, block
            error[at] = _block_gains(
                misfit[at], own, noise[:, channel, block], from_misfit, from_last, error[at], factor, gains[at]
            )

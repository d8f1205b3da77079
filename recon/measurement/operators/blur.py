"""The optics before the patterns: a point-spread function."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recon.measurement.basics import Array, InputError, dimensions
from recon.measurement.operators.base import Operator
from recon.measurement.operators.wrappers import Wrapper

_MOST_SIDE = 1025
_GAUSSIAN_REACH = 4  # standard deviations


def gaussian_psf(sigma_px: float) -> Array:
    reach = int(_GAUSSIAN_REACH * sigma_px + 0.5)
    line = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (sigma_px or 1)) ** 2)
    return np.outer(line, line) / line.sum() ** 2


def checked_psf(picture: Any) -> Array:
    """A measured picture of a point, scaled to pass all of the light."""
    psf = np.asarray(picture)
    if psf.ndim != 2 or psf.dtype.kind not in "biuf" or not 0 < min(psf.shape) <= max(psf.shape) <= _MOST_SIDE:
        raise InputError(f"a psf is one grey picture of up to {_MOST_SIDE} pixels a side, not {dimensions(psf.shape)}")
    psf = psf.astype(float)
    if not 0.25 * np.abs(psf).sum() < psf.sum() < np.inf:
        raise InputError("a psf holds a point's light, so it is finite, and positive but for its noise")
    edge = np.median(np.concatenate([psf[0], psf[-1], psf[:, 0], psf[:, -1]]))
    if min(psf.shape) > 5 and psf.max() > 3 * edge and edge * psf.size > psf.sum() / 2:
        raise InputError(f"most of the psf's light is a background of {edge:.4g}; subtract that")
    return np.asarray(psf / psf.sum())


@dataclass(frozen=True, eq=False)
class Blurred(Wrapper):
    """The image is convolved with `psf`, whose centre is at half of each side, rounded down. It is mirrored at its edges."""

    psf: Array

    kind = "blurred"

    def _check(self) -> None:
        if np.ndim(self.psf) != 2 or max(self.psf.shape) > 2 * _MOST_SIDE or not np.isfinite(self.psf).all():
            raise InputError("a psf is one picture of finite values")
        self._derive(peak=self.inner.peak)

    @property
    def unblurred(self) -> Operator:
        return self.inner.unblurred

    @cached_property
    def _sources(self) -> list[Array]:
        """Along each axis, the pixel that each place of the mirrored image shows."""
        pairs = zip(self.shape[-2:], self.psf.shape, strict=True)
        return [np.pad(np.arange(side), ((width - 1) // 2, width // 2), "symmetric") for side, width in pairs]

    @cached_property
    def _transfer(self) -> tuple[Array, list[int]]:
        from scipy import fft

        sides = [fft.next_fast_len(len(each), real=True) for each in self._sources]
        padded = np.pad(self.psf, [(0, side - width) for side, width in zip(sides, self.psf.shape, strict=True)])
        return fft.rfft2(np.roll(padded, [1 - width for width in self.psf.shape], (0, 1))), sides

    def _filtered(self, image: Array, transfer: Array) -> Array:
        from scipy import fft

        if np.iscomplexobj(image):
            return self._filtered(image.real, transfer) + 1j * self._filtered(image.imag, transfer)
        spectrum = fft.rfft2(image, self._transfer[1])
        return np.asarray(fft.irfft2(spectrum * transfer.astype(spectrum.dtype), self._transfer[1]))

    def apply(self, image: Array) -> Array:
        rows, columns = self._sources
        mirrored = image.take(rows, axis=-2).take(columns, axis=-1)
        return self._filtered(mirrored, self._transfer[0])[..., : self.shape[-2], : self.shape[-1]]

    def apply_adjoint(self, image: Array) -> Array:
        spread = self._filtered(image, self._transfer[0].conj())
        for sources, side, width in zip(self._sources[::-1], self.shape[:-3:-1], self.psf.shape[::-1], strict=True):
            start = (width - 1) // 2
            folded = spread[..., start : start + side].copy()
            for at in (*range(start), *range(start + side, len(sources))):
                folded[..., sources[at]] += spread[..., at]
            spread = folded.swapaxes(-1, -2)
        return spread

    def row_energy(self) -> Array:
        return self.inner.row_energy()  # an upper bound, which keeps the solver's units those of the patterns

    def with_channels(self, channels: int) -> Operator | None:
        inner = self.inner.with_channels(channels)
        return inner and replace(self, inner=inner)

    def describe(self, readings: float) -> dict[str, Any]:
        return self.inner.describe(readings) | {"psf": list(self.psf.shape)}

    def stored(self) -> dict[str, Any]:
        if "psf" in (values := self.inner.stored()):
            raise InputError("a file holds one psf; convolve the two")
        return values | {"psf": self.psf}

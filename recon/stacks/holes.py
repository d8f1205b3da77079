"""Values that take no part: masked pixels, no-data, and bands that are flagged, constant or copies of another."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from recon.measurement.basics import Array, InputError

_PIECE_VALUES = 2**20  # copied at a time, so that moving the channel axis stays in the cache
_BLANK_FROM = 4  # channels; a pixel that is exactly 0 in this many was blanked, not measured
_SCARCE = 0.01  # unless, for each such pixel, this many have a single photon


@dataclass(frozen=True, eq=False)
class Holes:
    """What a stack lacks.

    Attributes:
        bands: Those to denoise. `twins` maps each copy to its place among them.
        complete: [frame, y, x], the pixels that have a value in all of those.
    """

    source: Array
    mask: Array | None
    no_data: float | None
    blank: Array
    bands: list[int]
    twins: dict[int, int]
    complete: Array

    @classmethod
    def gather(cls, source: Array, mask: Array | None, no_data: float | None, bad: Sequence[int]) -> tuple[Self, Array]:
        """The holes, and a working copy whose leading channels are the bands to denoise, their holes filled in."""
        stack = np.empty(source.shape, np.complex64 if np.iscomplexobj(source) else np.float32)
        step = max(1, _PIECE_VALUES // source[:, 0, 0].size)
        with np.errstate(over="ignore"):
            for frame, top in np.ndindex(source.shape[1], -(-source.shape[2] // step)):
                rows = slice(top * step, (top + 1) * step)
                stack[:, frame, rows] = source[:, frame, rows]
        good = [band for band in range(len(stack)) if band not in bad]
        lit = sum((stack[band] != 0 for band in good), np.zeros(stack.shape[1:], np.uint16))
        is_chance = np.count_nonzero(lit == 1) > _SCARCE * np.count_nonzero(lit == 0)
        blank = (lit == 0) & (len(good) >= _BLANK_FROM and not is_chance)
        holes = cls(source, mask, no_data, blank, [], {}, ~blank)
        seen: dict[bytes, int] = {}
        filler = _Filler()
        for band in good:
            plane, missing = stack[band], holes.missing(band)
            values = plane[~missing]
            if not np.isfinite(values).all():
                raise InputError(
                    f"channel {band} has {np.count_nonzero(~np.isfinite(values))} NaN or infinite values that no mask excludes; "
                    "give a --mask that is 0 there, or --no-data nan"
                )
            if (values == values[:1]).all():
                continue
            place = seen.setdefault(hashlib.sha1(values.data, usedforsecurity=False).digest(), len(holes.bands))
            if place < len(holes.bands):
                holes.twins[band] = place
                continue
            stack[place] = filler.filled(plane, missing)
            holes.bands.append(band)
            holes.complete[missing] = False
        return holes, stack

    def missing(self, band: int) -> Array:
        missing = self.blank if self.mask is None else self.blank | ~self.mask[band % len(self.mask)]
        if self.no_data is not None:
            plane = self.source[band]
            with np.errstate(over="ignore"):
                missing = missing | (np.isnan(plane) if np.isnan(self.no_data) else plane == self.no_data)
        return missing

    def restore(self, stack: Array) -> None:
        """Move each band back to its place, and put back all that took no part, as it was."""
        places = {band: place for place, band in enumerate(self.bands)} | self.twins
        with np.errstate(over="ignore"):
            for band in reversed(range(len(stack))):  # no band's place is after its own
                if band in places:
                    stack[band] = stack[places[band]]
                    np.copyto(stack[band], self.source[band], "unsafe", where=self.missing(band))
                else:
                    stack[band] = self.source[band]

    def by_band(self, values: Array) -> Array:
        """A value for each band that was denoised, as one for every band: NaN for the others."""
        spread = np.full(len(self.source), np.nan)
        spread[self.bands] = values
        spread[list(self.twins)] = values[list(self.twins.values())]
        return spread


class _Filler:
    """Fills holes with the local mean at the nearest value, so that patches on their rims see no false edge."""

    def __init__(self) -> None:
        self._missing: Array | None = None

    def filled(self, plane: Array, missing: Array) -> Array:
        if not missing.any():
            return plane
        if self._missing is None or not np.array_equal(missing, self._missing):
            self._missing = missing
            nearest = scipy.ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True)
            self._nearest = tuple(axis[missing] for axis in nearest)
            self._share = scipy.ndimage.uniform_filter((~missing).astype(np.float32), (1, 3, 3))[self._nearest]
        plane[missing] = 0
        plane[missing] = scipy.ndimage.uniform_filter(plane, (1, 3, 3))[self._nearest] / self._share
        return plane

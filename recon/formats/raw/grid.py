"""The grid of k-space that a scan's lines are put on, and the way from its image to the picture that was asked for."""

import math
from dataclasses import dataclass

import numpy as np

from recon.formats.raw.record import Raw
from recon.measurement.basics import Array, InputError, Sides, dimensions
from recon.measurement.operators.fourier import centred, from_kspace, to_kspace

_PADDED_BELOW = 0.85  # of the stated matrix: lines that span less were padded with zeros by the scanner


@dataclass(frozen=True, eq=False)
class Grid:
    """All sizes are in the order slice, phase, readout.

    Attributes:
        lines: The raw table, in which each `centre` counts along rising kx, from the first sample that is kept.
        sides: Of k-space, with the readout's oversampling.
        width: Of kx without it.
        gain: Keeps the image's scale, where `sides` isn't the stated matrix.
        interpolated, cropped: As for `FourierOperator`, but with a side for the slices in any case.
        voxel_mm: Of the picture.
    """

    raw: Raw
    lines: Array
    sides: Sides
    width: int
    gain: float
    interpolated: Sides
    cropped: Sides
    voxel_mm: Array

    @classmethod
    def of(cls, raw: Raw) -> Grid:
        stated, field_mm = raw.encoded.matrix, np.array(raw.encoded.field_mm, float)
        if min(stated) < 1 or not (field_mm[1:] > 0).all():
            raise InputError(
                f"its header gives a matrix of {dimensions(stated)} over {dimensions(field_mm.tolist())} mm"
            )
        field_mm[0] = field_mm[0] or 1
        lines = _along_rising_kx(raw)
        sides = _sides(lines[lines["is_image"]], stated)
        gain = math.sqrt(math.prod(sides) / math.prod(stated))
        matrix, wanted_mm = np.array(raw.wanted.matrix), np.array(raw.wanted.field_mm, float)
        is_open = (matrix < 1) | ~(wanted_mm > 0) | np.array([stated[0] == 1, False, False])
        matrix, wanted_mm = np.where(is_open, stated, matrix), np.where(is_open, field_mm, wanted_mm)
        width = min(sides[2], max(1, round(sides[2] * wanted_mm[2] / field_mm[2])))
        field_mm[2] *= width / sides[2]
        interpolated = np.maximum(1, np.round(matrix * field_mm / wanted_mm)).astype(int)
        return cls(
            raw,
            lines,
            sides,
            width,
            gain,
            tuple(interpolated.tolist()),
            tuple(matrix.tolist()),
            field_mm / interpolated,
        )

    @property
    def space(self) -> Sides:
        """The image's sides. A 2-D scan has two."""
        depth, height, _ = self.sides
        return (depth, height, self.width) if depth > 1 else (height, self.width)

    def placed(self, indices: Array) -> tuple[Array, Array]:
        """These lines on the grid, [line, coil, kx], and which of their points were read, [line, kx]."""
        side = self.sides[2]
        values = np.zeros((len(indices), self.raw.coils, side), np.complex64)
        is_read = np.zeros((len(indices), side), bool)
        firsts = (side // 2 - self.lines["centre"][indices]).tolist()
        for at, (first, samples) in enumerate(zip(firsts, _samples(self.raw, indices), strict=True)):
            start, stop = max(0, first), min(side, first + samples.shape[1])
            values[at, :, start:stop] = samples[:, start - first : stop - first]
            is_read[at, start:stop] = True
        if self.width < side:
            values = to_kspace(centred(from_kspace(values, (-1,)), (self.width,)), (-1,))
            nearest = side // 2 + np.round((np.arange(self.width) - self.width // 2) * side / self.width)
            is_read = is_read[:, np.clip(nearest, 0, side - 1).astype(int)]
            values *= is_read[:, None]
        return values * np.float32(self.gain) if self.gain != 1 else values, is_read

    def noise(self) -> Array | None:
        """[coil, sample] of the noise scan, in the band that the image keeps. A receiver's filter weakens the rest."""
        kept = self.width / self.sides[2]
        lines = [centred(from_kspace(each, (-1,)), (max(1, round(kept * each.shape[1])),)) for each in self.raw.noise]
        return self.gain * np.concatenate(lines, axis=1) if lines else None


def _sides(lines: Array, stated: Sides) -> Sides:
    """The stated matrix, unless the least one that is symmetric about the centre and holds all lines is much smaller, or larger."""
    lows = [lines["kz"].min(), lines["ky"].min(), -lines["centre"].max()]
    highs = [lines["kz"].max(), lines["ky"].max(), (lines["samples"] - lines["centre"]).max() - 1]
    counts = [highs[0] - lows[0] + 1, highs[1] - lows[1] + 1, lines["samples"].max()]
    sides = []
    for name, low, high, count, side in zip(("kz", "ky", "kx"), lows, highs, counts, stated, strict=True):
        misses_centre = low > side // 8 or high < -side // 8
        if count > side or misses_centre:
            raise InputError(
                f"its lines run from {name} = {low} to {high} about the centre, which doesn't fit the header's matrix "
                f"of {dimensions(stated)}; the data are cut short, or the header is another scan's"
            )
        least = int(2 * max(-low, high + 1)) - (side % 2 if high >= -low else 0)
        sides.append(side if _PADDED_BELOW * side <= least <= side else least)
    return tuple(sides)


def _samples(raw: Raw, indices: Array) -> list[Array]:
    """Along rising kx, without those that are to be discarded."""
    facts = raw.lines[indices][["before", "after", "is_reversed"]].tolist()
    return [
        samples[:, before : samples.shape[1] - after][:, :: -1 if is_reversed else 1]
        for (before, after, is_reversed), samples in zip(facts, raw.read(indices), strict=True)
    ]


def _along_rising_kx(raw: Raw) -> Array:
    """Writers differ in whether a reversed line's centre counts in time or along kx, so the echo's peak decides."""
    lines = raw.lines.copy()
    is_unset = lines["centre"] == 0
    lines["samples"] -= lines["before"] + lines["after"]
    if lines["samples"].min() < 1:
        raise InputError("holds lines without samples")
    lines["centre"] -= lines["before"]
    is_whole = lines["samples"] == raw.encoded.matrix[2]
    is_centred = is_unset | (is_whole & (np.abs(lines["centre"] - lines["samples"] // 2) <= 1))
    lines["centre"][is_centred] = lines["samples"][is_centred] // 2
    if len(lopsided := np.flatnonzero(lines["is_reversed"] & ~is_centred)):
        distances = np.hypot(lines["kz"][lopsided], lines["ky"][lopsided])
        inner = lopsided[distances == distances.min()]
        inner = inner[lines["samples"][inner] == lines["samples"][inner[0]]][:64]
        peak = np.sum(np.abs(_samples(raw, inner)) ** 2, axis=(0, 1)).argmax()
        mirrored = lines["samples"] - 1 - lines["centre"]
        if abs(mirrored[inner[0]] - peak) <= abs(lines["centre"][inner[0]] - peak):
            lines["centre"][lopsided] = mirrored[lopsided]
    return lines

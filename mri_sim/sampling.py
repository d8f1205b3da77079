"""Which lines of k-space each echo reads."""

import math

import numpy as np

from recon.measurement.basics import Array, InputError, Sides

USUAL_CENTRE = 24
LEAST_CENTRE = 4
_CENTRE_SHARE = {1: 0.4, 2: 0.15}  # of an echo's lines, by the number of phase directions
USUAL_DENSITY_WIDTH = 0.35


def sampled_lines(
    echoes: int,
    sides: Sides,
    acceleration: float,
    partial_fourier: float,
    centre: int | None,
    rng: np.random.Generator,
    density_width: float = USUAL_DENSITY_WIDTH,
) -> Array:
    """[echo, ky] or [echo, kz, ky], true where read.

    All echoes share the centre, and take the other lines in turn, the inner ones more often.

    Args:
        centre: Its side, in each phase direction.
        density_width: How far out, of the way to the edge of k-space, lines are read half as often.
    """
    places = np.indices(sides).reshape(len(sides), -1)
    is_allowed = places[-1] >= round((1 - partial_fourier) * sides[-1])
    total = round(echoes * is_allowed.sum() / acceleration)
    counts = total // echoes + (np.arange(echoes) < total % echoes)
    fewest = int(counts.min())
    if centre is None:
        usual = round((_CENTRE_SHARE[len(sides)] * fewest) ** (1 / len(sides)))
        centre = min(USUAL_CENTRE, max(usual, min(LEAST_CENTRE, math.floor(fewest ** (1 / len(sides))))))
    offsets = np.abs(places - np.array(sides)[:, None] // 2 + 0.25)
    is_central = (offsets < centre / 2).all(axis=0) & is_allowed
    if fewest < max(1, is_central.sum()) or centre > max(sides):
        raise InputError(
            f"acceleration {acceleration:g} leaves an echo {fewest} of {places.shape[1]} lines, fewer than the "
            f"{' x '.join([str(centre)] * len(sides))} calibration_lines; lower one of the two"
        )
    density = 1 / (1 + np.sum((offsets / (density_width * np.array(sides)[:, None] / 2)) ** 2, axis=0))
    masks = np.tile(is_central, (echoes, 1))
    uses = rng.random(len(density))
    for echo, (mask, count) in enumerate(zip(masks, counts, strict=True)):
        jitter = min(0.5, echo / 16) * rng.random(
            len(density)
        )  # grows slowly, so that the first echoes get outer lines
        due = np.where(mask | ~is_allowed, np.inf, (uses + jitter) / density)
        mask[np.argsort(due)[: count - is_central.sum()]] = True
        uses += mask
    return masks.reshape(echoes, *sides)

"""Which lines of k-space each echo reads."""

import numpy as np

from recon.measurement.basics import Array, InputError

_USUAL_CENTRE = 24
_HALF_DENSITY_AT = 0.35  # of the way to the edge of k-space


def sampled_lines(echoes: int, lines: int, acceleration: float, centre: int | None, rng: np.random.Generator) -> Array:
    """[echo, ky], true where read. All echoes share the centre, and take the other lines in turn, the inner ones more often."""
    total = round(echoes * lines / acceleration)
    counts = total // echoes + (np.arange(echoes) < total % echoes)
    fewest = int(counts.min())
    centre = min(_USUAL_CENTRE, max(round(0.4 * fewest), min(4, fewest))) if centre is None else centre
    if not fewest >= max(1, centre):
        raise InputError(
            f"acceleration {acceleration:g} leaves an echo {fewest} of {lines} lines, fewer than the "
            f"{centre} calibration_lines; lower one of the two"
        )
    distance = np.abs(np.arange(lines) - lines // 2 + 0.25)
    density = 1 / (1 + (distance / (_HALF_DENSITY_AT * lines / 2)) ** 2)
    masks = np.zeros((echoes, lines), bool)
    masks[:, np.argsort(distance)[:centre]] = True
    uses = rng.random(lines)
    for echo, (mask, count) in enumerate(zip(masks, counts, strict=True)):
        jitter = min(0.5, echo / 16) * rng.random(lines)  # grows slowly, so that the first echoes get outer lines too
        due = np.where(mask, np.inf, (uses + jitter) / density)
        mask[np.argsort(due)[: count - centre]] = True
        uses += mask
    return masks

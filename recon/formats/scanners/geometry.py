"""Where a scan's slices lie. Positions are in millimetres."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from recon.measurement.basics import Array, InputError, Sides

LPS_TO_RAS = np.diag(
    [-1.0, -1, 1, 1]
)  # scanners count towards left, posterior and head; NIfTI the first two the other way
_SAME_WITHIN_MM = 0.05
_MOST_PLACES_PER_SLICE = 8  # of a grid that holds uneven slices
_MOST_STEPS_IN_A_GAP = 4  # the least one; on a finer grid any slices would fit


class Place(NamedTuple):
    """A slice's or a slab's middle; the rows of `directions` lie along its slices, y and x, and are 0 if unknown."""

    centre: Array
    directions: Array
    is_transposed: bool = False


def in_stacks(places: Sequence[Place]) -> list[list[int]]:
    """The indices of slices that are parallel, in the order of their positions."""
    stacks: list[list[int]] = []
    for at, place in enumerate(places):
        alike = (each for each in stacks if np.allclose(places[each[0]].directions, place.directions, atol=1e-3))
        if stack := next(alike, None):
            stack.append(at)
        else:
            stacks.append([at])
    return [sorted(each, key=lambda at: places[at].centre @ places[each[0]].directions[0]) for each in stacks]


def frame_settings(places: Sequence[Place], frames: int, sides: Sides, voxel_mm: Array) -> Iterator[dict[str, Any]]:
    """What a measurement says of where each frame lies. Frames run through `places`, in stacks, for each repetition.

    Args:
        sides: Of a frame's picture, [slice, y, x]; `voxel_mm` likewise.
    """
    for first in range(0, frames, len(places)):
        for stack in in_stacks(places):
            centres = np.array([places[at].centre for at in stack])
            _, directions, is_transposed = places[stack[0]]
            step = (centres[-1] - centres[0]) / max(1, len(stack) - 1)
            misses = centres - centres[0] - np.arange(len(stack))[:, None] * step
            is_even = sides[0] == 1 and step.any() and np.abs(misses).max() <= 0.01 * np.linalg.norm(step)
            is_known = abs(np.linalg.det(directions)) > 0.5 and (len(stack) == 1 or step.any())
            order = [2, 1, 0] if is_transposed else [1, 2, 0]
            for number, at in enumerate(stack):
                settings: dict[str, Any] = {"voxel_size_m": tuple((voxel_mm[order] / 1e3).tolist())}
                settings |= {"repetition": first // len(places)} if frames > len(places) else {}
                axes, middle = directions * voxel_mm[:, None], np.array(sides) // 2
                anchor = 0 if is_even else number  # an even stack's frames share one affine
                if is_even:
                    axes[0] = step
                if sides[0] == 1:
                    middle[0] = first + at - (number - anchor)
                affine = np.eye(4)
                affine[:3] = np.column_stack([*axes[order], centres[anchor] - middle @ axes])
                yield settings | ({"affine": tuple((LPS_TO_RAS @ affine).ravel().tolist())} if is_known else {})


def even_grid(positions: Array, normal: Array, thickness: float, quiet: bool = False) -> tuple[Array, Array, Array]:
    """Each image's place on the coarsest even grid that has one for all; that grid's origin; and its step."""
    depths = positions @ normal
    ordered = np.sort(depths)
    levels = ordered[np.diff(ordered, prepend=-np.inf) > _SAME_WITHIN_MM]
    origin, span = positions[depths.argmin()], positions[depths.argmax()] - positions[depths.argmin()]
    shares = (depths - levels[0]) / (levels[-1] - levels[0]) if len(levels) > 1 else 0 * depths
    for steps in range(len(levels) - 1, _MOST_PLACES_PER_SLICE * len(levels)):
        places = np.round(shares * steps).astype(int)
        step = span / steps if steps else normal * thickness
        if steps and _MOST_STEPS_IN_A_GAP * (step @ normal + _SAME_WITHIN_MM) < np.diff(levels).min(initial=np.inf):
            break
        tolerance = max(2 * _SAME_WITHIN_MM, 0.01 * float(step @ normal))
        if np.abs(origin + places[:, None] * step - positions).max() <= tolerance:
            if (empty := steps + 1 - len(levels)) and not quiet:
                message = f"The slices are unevenly spaced, so {empty} empty ones lie among them, on a grid of {step @ normal:.4g} mm."
                logging.getLogger("fewphoton").warning(message)
            return places, origin, step
    gaps = ", ".join(f"{gap:g}" for gap in np.unique(np.diff(levels).round(2))[:6])
    cause = f"are unevenly spaced, {gaps} mm apart, or shifted" if len(levels) > 1 else "are shifted"
    raise InputError(
        f"its images {cause} within their planes, and no even grid holds them; put one stack in the folder"
    )

"""From a scanner's lines to a measurement: a frame for each slice or slab of each repetition, with averages averaged."""

import logging
import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from recon.formats.raw.grid import Grid
from recon.formats.raw.record import Raw
from recon.formats.scanners.geometry import Place, frame_settings, in_stacks
from recon.measurement import (
    CoilNoise,
    FourierOperator,
    GaussianNoise,
    InputError,
    Measurement,
    Noise,
    Operator,
    Setup,
    VolumeOperator,
)
from recon.measurement.basics import Array, check_size, slices
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.operators import Shape
from recon.measurement.operators.fourier import centred

_BLOCK_VALUES = 2**21  # read at a time
_MOST_CALIBRATION = 32  # points along each axis


def assembled(raw: Raw) -> Measurement:
    if not raw.lines["is_image"].any():
        raise InputError("holds no lines of an image")
    grid = Grid.of(raw)
    slice_of, places = _slices(raw, grid)
    indices = np.flatnonzero(raw.lines["is_image"])
    lines = raw.lines[indices]
    _, repetition_of = np.unique(lines["repetition"], return_inverse=True)
    echoes, echo_of = np.unique(lines["echo"], return_inverse=True)
    frame_of = repetition_of * len(places) + slice_of[indices]
    frames = (int(repetition_of.max()) + 1) * len(places)
    shape = Shape((len(echoes), *grid.space))
    points = np.stack([echo_of, lines["kz"] + grid.sides[0] // 2, lines["ky"] + grid.sides[1] // 2], axis=1)
    _check_complete(frame_of, echo_of, frames, len(echoes))
    operators, spots = _operators(shape, raw.coils, frame_of, points)
    readings, valid, averages = _averaged(grid, indices, operators, spots)
    noise = _noise(grid.noise(), averages)
    calibrations = _calibrations(grid, slice_of, len(places))
    facts = _facts(raw, echoes)
    setups: list[Setup] = []
    for frame, settings in enumerate(frame_settings(places, frames, grid.cropped, grid.voxel_mm)):
        at = frame % len(places)
        own: dict[str, Any] = {"calibration": calibrations[at], "transposed": places[at].is_transposed or None}
        operator = replace(operators[frame], **_picture(grid) | own)
        if setups and _are_alike(operator, setups[-1].operator):  # so that a file stores it once
            operator = cast(FourierOperator, setups[-1].operator)
        setups.append(Setup(operator, noise, facts | settings))
    changes = {at: setup for at, setup in enumerate(setups) if at and setup != setups[at - 1]}
    return Measurement(readings, setups[0].operator, noise, valid, setups[0].settings, changes)


def _are_alike(one: Operator, other: Operator) -> bool:
    return all(np.array_equal(value, other.stored()[name]) for name, value in one.stored().items())


def _slices(raw: Raw, grid: Grid) -> tuple[Array, list[Place]]:
    """Each line's slice, counted in the order of their positions, and those slices. A line of no image's slice has -1."""
    is_image = raw.lines["is_image"]
    names = raw.lines["slice"]
    depths = np.sum(raw.centres_mm * raw.directions[:, 0], axis=1)
    has_one_name = len(np.unique(names[is_image])) == 1
    if has_one_name and np.ptp(depths[is_image]) > raw.encoded.field_mm[0] / 2:  # only the positions tell them apart
        names = np.unique(depths.round(2), return_inverse=True)[1]
    known, first = np.unique(names[is_image], return_index=True)
    first = np.flatnonzero(is_image)[first]
    is_transposed = np.zeros(len(first), bool) if raw.is_transposed is None else raw.is_transposed[first]
    would_differ = is_transposed.any() != is_transposed.all() and grid.cropped[1] != grid.cropped[2]
    if grid.sides[0] > 1 or would_differ:  # all frames need one shape
        is_transposed[:] = False
    places = list(map(Place, raw.centres_mm[first], raw.directions[first], is_transposed.tolist(), strict=True))
    order = [at for stack in in_stacks(places) for at in stack]
    ranks = np.argsort(order)[np.searchsorted(known, names).clip(max=len(known) - 1)]
    return np.where(np.isin(names, known), ranks, -1), [places[at] for at in order]


def _check_complete(frame_of: Array, echo_of: Array, frames: int, echoes: int) -> None:
    check_size("the scan", (frames, echoes), MAX_ARRAY_BYTES // 64, "images")
    counts = np.bincount(frame_of * echoes + echo_of, minlength=frames * echoes).reshape(frames, echoes)
    if not counts.all():
        raise InputError(
            f"has no lines for {np.count_nonzero(counts == 0)} of its {counts.size} images, counting slices, echoes "
            "and repetitions; the scan was stopped, or the file is cut short"
        )
    totals = counts.sum(axis=1)
    if totals.min() < 0.8 * np.median(totals):
        message = f"Frame {totals.argmin()} has {totals.min()} lines, where most have {np.median(totals):.0f}. The scan may have been stopped."
        logging.getLogger("fewphoton").warning(message)


def _operators(shape: Shape, coils: int, frame_of: Array, points: Array) -> tuple[list[FourierOperator], Array]:
    """Each frame's, and where each line goes: [line, 3], with its frame, and its places before and after the coils' axis."""
    frames = int(frame_of.max()) + 1
    if len(shape) == 3:
        return [FourierOperator(shape, coils)] * frames, np.stack([frame_of, points[:, 0], points[:, 2]], axis=1)
    operators: list[FourierOperator] = []
    spots = np.stack([frame_of, 0 * frame_of, 0 * frame_of], axis=1)
    for frame in range(frames):
        lines, spots[frame_of == frame, 1] = np.unique(points[frame_of == frame], axis=0, return_inverse=True)
        operators.append(VolumeOperator(shape, coils, lines=lines.astype(np.int32)))
    return operators, spots


def _averaged(
    grid: Grid, indices: Array, operators: list[FourierOperator], spots: Array
) -> tuple[Array, Array | None, float]:
    """The readings, which of them are valid, and the usual number of averages."""
    shape = (len(operators), *max(each.reading_shape for each in operators))
    check_size("the scan", (*shape, 8), MAX_ARRAY_BYTES * 4, "bytes")
    readings = np.zeros(shape, np.complex64)
    sums = readings.reshape(*shape[:3], -1, grid.width)
    counts = np.zeros((*shape[:2], 1, *sums.shape[3:]), np.uint16)
    for block in slices(len(indices), max(1, _BLOCK_VALUES // (grid.raw.coils * grid.sides[2]))):
        for (frame, line, row), values, is_read in zip(
            spots[block].tolist(), *grid.placed(indices[block]), strict=True
        ):
            sums[frame, line, :, row] += values
            counts[frame, line, 0, row] += is_read
    if counts.max() > 1:
        np.divide(sums, counts, out=sums, where=counts > 1)
    valid = None if counts.all() else np.broadcast_to((counts > 0).reshape(*shape[:2], 1, *shape[3:]), shape)
    return readings, valid, float(np.median(counts[spots[:, 0], spots[:, 1], 0, spots[:, 2]].max(axis=1)))


def _noise(samples: Array | None, averages: float) -> Noise:
    if samples is None or samples.shape[1] < 4 * len(samples) or not np.isfinite(samples).all() or not samples.any():
        return GaussianNoise()
    return CoilNoise.of_scan(samples / math.sqrt(averages))


def _calibrations(grid: Grid, slice_of: Array, count: int) -> list[Array | None]:
    """For each slice, the part about the centre that its calibration lines fill, from their first echo."""
    lines = grid.lines
    sides = np.minimum([*grid.sides[:2], grid.width], _MOST_CALIBRATION)
    places = np.stack([lines["kz"], lines["ky"]], axis=1) + sides[:2] // 2
    is_central = lines["is_calibration"] & ((places >= 0) & (places < sides[:2])).all(axis=1)
    calibrations: list[Array | None] = [None] * count
    for at in np.unique(slice_of[is_central & (slice_of >= 0)]):
        own = np.flatnonzero(is_central & (slice_of == at))
        own = own[lines["echo"][own] == lines["echo"][own].min()]
        sums, counts = np.zeros((*sides[:2], grid.raw.coils, sides[2]), np.complex64), np.zeros(sides, np.float32)
        for total, each in zip((sums, counts), grid.placed(own), strict=True):
            np.add.at(total, tuple(places[own].T), centred(each, (sides[2],)))
        kept = sides.copy()
        while kept.all() and not (is_read := centred(counts, tuple(kept)) > 0).all():  # trim the face with most gaps
            gaps = [(~is_read).take([0, -1], axis).mean() * (kept[axis] > 1) for axis in range(3)]
            kept[np.argmax(gaps) if max(gaps) else np.argmax(kept)] -= 1
        if (kept >= np.minimum(sides, 4)).all():
            box = centred(np.moveaxis(sums, 2, 0) / np.maximum(counts, 1), tuple(kept))
            calibrations[at] = np.ascontiguousarray(box if grid.sides[0] > 1 else box[:, 0])
    return calibrations


def _picture(grid: Grid) -> dict[str, Any]:
    interpolated, cropped = (sides[-len(grid.space) :] for sides in (grid.interpolated, grid.cropped))
    return {
        "interpolated": None if interpolated == grid.space else interpolated,
        "cropped": None if cropped == interpolated else cropped,
    }


def _facts(raw: Raw, echoes: Array) -> dict[str, Any]:
    facts: dict[str, Any] = {"gradient_echo": True} if raw.is_gradient_echo else {}
    if raw.echo_times_s is not None and len(raw.echo_times_s) > echoes[-1]:
        facts["echo_times_s"] = tuple(raw.echo_times_s[echoes].tolist())
    return facts | ({"repetition_s": raw.repetition_s} if raw.repetition_s else {})

"""A scan's images on a grid in space, and the way there from a measurement's frames, and back."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recon.formats.scanners import nifti
from recon.formats.scanners.geometry import Place, even_grid, in_stacks
from recon.formats.stack import Stack
from recon.measurement import Frame, GaussianNoise, InputError, Measurement, PixelOperator, Setup
from recon.measurement.basics import Array, check_size
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.operators import Shape


@dataclass(frozen=True, eq=False)
class Series:
    """One stack of parallel slices.

    Attributes:
        array: [y, x, slice, echo, repetition].
        affine: From the first three axes to RAS millimetres.
        is_nominal: Whether it only gives the voxels' size, as a simulated scan's does.
    """

    array: Array
    affine: Array
    echo_times_s: Array | None = None
    is_nominal: bool = False
    is_gradient_echo: bool = False

    def stack(self, files: list[Path], keeps_echoes: bool = False) -> Stack:
        """Without the last two axes where they have length 1."""
        echoes, repetitions = self.array.shape[3:]
        array = self.array.squeeze((3,) * (echoes == 1 and not keeps_echoes) + (4,) * (repetitions == 1))
        header = nifti.placed(self.affine)
        header.extra["sidecar"] = {"ScanningSequence": "GR"} if self.is_gradient_echo else {}
        times = self.echo_times_s if echoes > 1 or repetitions == 1 else None
        return Stack(array, "nifti", files, header, 3, echo_times_s=times, is_nominal=self.is_nominal)

    def averaged(self) -> Series:
        """Over the repetitions. Complex ones are first turned to the phase of the first, voxel by voxel."""
        first, *others = np.moveaxis(self.array, 4, 0)
        if not others:
            return self
        total = first.copy()
        for each in others:
            total += each * np.exp(1j * np.angle(np.vecdot(each, first)))[..., None] if np.iscomplexobj(each) else each
        logging.getLogger("fewphoton").warning(f"The scan's {len(others) + 1} repetitions are averaged.")
        return replace(self, array=total[..., None] / (len(others) + 1))


def one_of(stacks: Sequence[Series], key: str | None) -> Series:
    """The only stack, or that which `key` counts from 1."""
    if key is None and len(stacks) == 1:
        return stacks[0]
    if key not in [str(number + 1) for number in range(len(stacks))]:
        count = f"{len(stacks)} stacks of slices, which aren't parallel" if len(stacks) > 1 else "one stack of slices"
        raise InputError(
            f"holds {count}; " + (f"choose one by --key 1 to {len(stacks)}" if stacks[1:] else "leave out --key")
        )
    return stacks[int(str(key)) - 1]


class Piece(NamedTuple):
    """Some neighbouring slices, [slice, y, x, echo], and the affine from their y, x and slice."""

    images: Array
    affine: Array
    repetition: int


def gathered(pieces: Sequence[Piece], quiet: bool = False, **facts: Any) -> list[Series]:
    """A series for each orientation. Where its slices are uneven, empty ones lie among them."""
    places = [
        Place(each.affine[:3, 3], (each.affine[:3, :3] / np.linalg.norm(each.affine[:3, :3], axis=0)).T[[2, 0, 1]])
        for each in pieces
    ]
    return [_joined([pieces[at] for at in stack], quiet, facts) for stack in in_stacks(places)]


def _joined(pieces: Sequence[Piece], quiet: bool, facts: dict[str, Any]) -> Series:
    images, affine, _ = pieces[0]
    if len(pieces) == 1:
        return Series(np.moveaxis(images, 0, 2)[..., None], affine, **facts)
    origins = np.concatenate(
        [each.affine[:3, 3] + np.arange(len(each.images))[:, None] * each.affine[:3, 2] for each in pieces]
    )
    normal = np.cross(affine[:3, 0], affine[:3, 1])
    normal *= np.sign(normal @ affine[:3, 2]) / np.linalg.norm(normal)
    slice_of, origin, step = even_grid(origins, normal, float(normal @ affine[:3, 2]), quiet)
    _, repetition_of = np.unique([each.repetition for each in pieces for _ in each.images], return_inverse=True)
    if len(set(zip(slice_of, repetition_of, strict=True))) < len(origins):
        raise InputError("several slices lie in one place, as when slabs overlap")
    shape = (*images.shape[1:3], int(slice_of.max()) + 1, images.shape[3], int(repetition_of.max()) + 1)
    check_size("the series", (*shape, images.itemsize), MAX_ARRAY_BYTES, "bytes")
    array = np.zeros(shape, images.dtype)
    for image, depth, repetition in zip(
        (image for each in pieces for image in each.images), slice_of, repetition_of, strict=True
    ):
        array[:, :, depth, :, repetition] = image
    affine = affine.copy()
    affine[:3, 2:] = np.stack([step, origin], axis=1)
    return Series(array, affine, **facts)


def series_of(measurement: Measurement, images: Sequence[Array] | Array | None = None) -> list[Series]:
    """A scan's estimates, one for each frame, placed as the scan says. Without them, the series hold zeros."""
    pieces: list[Piece] = []
    since = 0  # the frame at which this repetition began
    for index, setup in enumerate(measurement.setups()):
        settings = setup.settings
        echoes, *_, height, width = shape = setup.operator.shown_shape
        image = np.broadcast_to(np.float32(0), math.prod(shape)) if images is None else images[index]
        image = image.reshape(-1, height, width, echoes)
        repetition = settings.get("repetition", 0)
        since = index if pieces and repetition != pieces[-1].repetition else since
        if "affine" in settings:
            affine = np.array(settings["affine"], float).reshape(4, 4)
            first_slice = 0 if setup.operator.is_volume else index
        else:
            affine = np.diag([*(1e3 * np.array(settings.get("voxel_size_m", (1e-3,) * 3))), 1])
            first_slice = (index - since) * len(image)
        affine[:, 3] += first_slice * affine[:, 2]
        pieces.append(Piece(image, affine, repetition))
    settings = measurement.settings
    times = np.atleast_1d(settings["echo_times_s"]) if "echo_times_s" in settings else None
    return gathered(
        pieces,
        quiet=images is None,
        echo_times_s=times,
        is_nominal="affine" not in settings,
        is_gradient_echo=bool(settings.get("gradient_echo")),
    )


def as_measurement(stacks: Sequence[Series]) -> Measurement:
    """A console's images as readings of each pixel, with a frame for each slice of each repetition."""
    if len({(*each.array.shape[:2], *each.array.shape[3:]) for each in stacks}) > 1:
        raise InputError("holds stacks of slices that differ in size; give one to fit or denoise, by --key")
    height, width, _, echoes, repetitions = stacks[0].array.shape
    operator, noise = PixelOperator(Shape((echoes, height, width))), GaussianNoise()
    frames: list[Frame] = []
    for repetition in range(repetitions):
        for series in stacks:
            affine = series.affine.copy()
            affine[:, 3] -= len(frames) * affine[:, 2]
            settings: dict[str, Any] = {"affine": tuple(affine.ravel().tolist())}
            settings["voxel_size_m"] = tuple((np.linalg.norm(affine[:3, :3], axis=0) / 1e3).tolist())
            settings |= {} if series.echo_times_s is None else {"echo_times_s": tuple(series.echo_times_s.tolist())}
            settings |= {"repetition": repetition} if repetitions > 1 else {}
            settings |= {"gradient_echo": True} if series.is_gradient_echo else {}
            for planes in series.array[..., repetition].transpose(2, 3, 0, 1):
                frames.append(Frame(planes, Setup(operator, noise, settings), number=len(frames)))
    return Measurement.of(frames)

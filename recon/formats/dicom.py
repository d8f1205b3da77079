"""A multi-echo DICOM series: one file for each image, or enhanced files of many."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.libraries import optional, parsing
from recon.measurement.basics import Array, InputError, check_size
from recon.measurement.basics.errors import MAX_ARRAY_BYTES

_PREAMBLE = 128
_NOT_MAGNITUDE = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY"}


@dataclass(frozen=True, eq=False)
class _Image:
    echo_time_ms: float
    position: Array
    orientation: Array
    spacing: Array
    pixels: Array


def is_dicom(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(_PREAMBLE + 4)[_PREAMBLE:] == b"DICM"


def read(files: list[Path]) -> tuple[Array, Array, Array]:
    """The magnitudes [row, column, slice, echo], the echo times in seconds, and the affine to RAS millimetres."""
    images = [image for file in files for image in _images(file)]
    if not images:
        raise InputError("holds no magnitude images")
    first = images[0]
    is_parallel = np.allclose([each.orientation for each in images], first.orientation, atol=1e-3)
    if not is_parallel or len({each.pixels.shape for each in images}) > 1:
        raise InputError("holds images of several sizes or orientations; put one series in the folder")
    across, down = first.orientation.reshape(2, 3)
    normal = np.cross(across, down)
    depths, slice_of = np.unique(np.round([each.position @ normal for each in images], 2), return_inverse=True)
    times, echo_of = np.unique([each.echo_time_ms for each in images], return_inverse=True)
    if len(set(zip(slice_of, echo_of, strict=True))) != len(images) or len(images) != len(depths) * len(times):
        raise InputError(
            f"holds {len(images)} images of {len(depths)} slices and {len(times)} echo times, where each slice needs "
            "each echo once; look for missing files or a second series"
        )
    array = np.empty((*first.pixels.shape, len(depths), len(times)), np.float32)
    for image, depth, echo in zip(images, slice_of, echo_of, strict=True):
        array[:, :, depth, echo] = image.pixels
    bottom, top = (images[int(pick(slice_of))].position for pick in (np.argmin, np.argmax))
    through = (top - bottom) / (len(depths) - 1) if len(depths) > 1 else normal * first.spacing[2]
    affine = np.eye(4)
    affine[:3] = np.stack([down * first.spacing[0], across * first.spacing[1], through, bottom], axis=1)
    return array, times / 1e3, np.diag([-1.0, -1, 1, 1]) @ affine


def _images(path: Path) -> Iterator[_Image]:
    with parsing(path):
        data = optional("pydicom", "mri").dcmread(path)
        if "PixelData" not in data:
            return
        count = data.get("NumberOfFrames") or 1
        check_size("the images", (count, data.Rows, data.Columns, 4), MAX_ARRAY_BYTES, "bytes")
        frames = data.pixel_array.reshape(-1, data.Rows, data.Columns)
        groups = data.get("PerFrameFunctionalGroupsSequence") or [None] * len(frames)
        shared = {element.keyword: element.value for element in data}
        shared |= _macros(*data.get("SharedFunctionalGroupsSequence", ()))
        for pixels, group in zip(frames, groups, strict=True):
            tags = shared | _macros(group)
            if _NOT_MAGNITUDE & {*list(tags.get("ImageType", ()))[2:], tags.get("ComplexImageComponent")}:
                continue
            if not (time := tags.get("EffectiveEchoTime") or tags.get("EchoTime")):
                raise InputError("has no EchoTime, so its place in the series is unknown")
            position = np.array(tags.get("ImagePositionPatient") or (0, 0, tags.get("SliceLocation") or 0), float)
            orientation = np.array(tags.get("ImageOrientationPatient") or (1, 0, 0, 0, 1, 0), float)
            spacing = np.array([*(tags.get("PixelSpacing") or (1, 1)), tags.get("SliceThickness") or 1], float)
            values = pixels * np.float32(tags.get("RescaleSlope") or 1) + np.float32(tags.get("RescaleIntercept") or 0)
            yield _Image(float(time), position, orientation, spacing, values)


def _macros(group: Any = None) -> dict[str, Any]:
    """The attributes that an enhanced file keeps one level down, in a functional group's sequences."""
    macros = [element.value[0] for element in group or () if element.VR == "SQ" and element.value]
    return {element.keyword: element.value for macro in macros for element in macro}

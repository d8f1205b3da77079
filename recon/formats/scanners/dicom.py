"""A multi-echo DICOM series, from its images' echo times and positions."""

import logging
from collections import defaultdict
from pathlib import Path

import numpy as np

from recon.formats.scanners import nifti
from recon.formats.scanners.dicom_images import Image, images_in
from recon.formats.scanners.geometry import LPS_TO_RAS, even_grid
from recon.formats.scanners.image_types import differences
from recon.formats.stack import Stack
from recon.formats.suffixes import is_format
from recon.measurement.basics import InputError, check_size
from recon.measurement.basics.errors import MAX_ARRAY_BYTES

_PREAMBLE = 128


def is_dicom(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(_PREAMBLE + 4)[_PREAMBLE:] == b"DICM" or is_format(path, "dicom")


def read_file(path: Path) -> Stack:
    return read([path])


def read(files: list[Path], key: str | None = None) -> Stack:
    """The magnitudes [row, column, slice, echo], with an affine to RAS millimetres. `key` is a series' number or description."""
    images: list[Image] = []
    size = 0
    for file in files:
        images += (own := [each for each in images_in(file) if key is None or key in each.series])
        size += sum(each.pixels.nbytes for each in own)
        check_size("the series", [size], MAX_ARRAY_BYTES, "bytes")
    if key is not None and not images:
        raise InputError(f"holds no series with the number or description '{key}'")
    images = _echoes(images)
    first = images[0]
    across, down = first.orientation.reshape(2, 3)
    normal = np.cross(across, down)
    slice_of, origin, through = even_grid(np.array([each.position for each in images]), normal, first.spacing[2])
    times, echo_of = np.unique(np.round([each.echo_time_ms or 0 for each in images], 3), return_inverse=True)
    count = len(set(slice_of.tolist()))
    if len(set(zip(slice_of, echo_of, strict=True))) != len(images) or len(images) != count * len(times):
        raise InputError(
            f"holds {len(images)} images of {count} slices and {len(times)} echo times, where each slice needs "
            "each echo once; look for missing files or a second series"
        )
    shape = (*first.pixels.shape, slice_of.max() + 1, len(times))
    check_size("the series", (*shape, 4), MAX_ARRAY_BYTES, "bytes")
    array = np.zeros(shape, np.float32)
    for image, depth, echo in zip(images, slice_of, echo_of, strict=True):
        array[:, :, depth, echo] = image.pixels
    affine = np.eye(4)
    affine[:3] = np.stack([down * first.spacing[0], across * first.spacing[1], through, origin], axis=1)
    header = nifti.placed(LPS_TO_RAS @ affine)
    header.extra["sidecar"] = {"ScanningSequence": str(first.scan.get("ScanningSequence", ""))}
    return Stack(array, "nifti", files, header, channel_axis=3, echo_times_s=times / 1e3)


def _echoes(images: list[Image]) -> list[Image]:
    """Without what the console made of them, and checked to be alike in all but their slice and echo time."""
    images = [each for each in images if each.echo_time_ms != 0]
    images = [each for each in images if not each.is_derived] or [each for each in images if each.echo_time_ms]
    if not images:
        raise InputError("holds no magnitude images with an echo time")
    first = images[0]
    for each in images:
        if each.echo_time_ms is None:
            raise InputError(f"{each.name} has no EchoTime, so its place in the series is unknown")
        is_parallel = np.allclose(each.orientation, first.orientation, atol=1e-3)
        unlike = {
            "sizes or orientations": each.pixels.shape != first.pixels.shape or not is_parallel,
            "pixel spacings": not np.allclose(each.spacing[:2], first.spacing[:2], rtol=1e-3),
            "scales, since only some have Philips' scale slope": each.is_scaled != first.is_scaled,
        }
        for what in [
            *filter(unlike.get, unlike),
            *(f"values of {name}" for name in differences(first.scan, each.scan)),
        ]:
            raise InputError(f"holds images of several {what} ({first.name}, {each.name}); {_one_of(images)}")
    _check_one_decay(images)
    return images


def _one_of(images: list[Image]) -> str:
    names = sorted({" ".join(each.series).strip() for each in images})
    return "put one series in the folder" + f", or choose by --key and a number: {', '.join(names[:12])}" * (
        len(names) > 1
    )


def _check_one_decay(images: list[Image]) -> None:
    """Separate scans may make up one decay. But one that stands beside a whole train, under another name, is no part of it."""
    times = defaultdict(set)
    for each in images:
        times[each.series].add(each.echo_time_ms)
    if len({description for _, description in times}) > 1 and max(map(len, times.values())) > 2:
        raise InputError(f"holds a multi-echo series and other scans; {_one_of(images)}")
    if len(times) > 1:
        numbers = ", ".join(number for number, _ in times)
        logging.getLogger("fewphoton").warning(f"The echoes come from the series {numbers}, which must share one gain.")

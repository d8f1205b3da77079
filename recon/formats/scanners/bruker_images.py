"""The images that a ParaVision console made: 2dseq, as its visu_pars describes it."""

import math
from pathlib import Path

import numpy as np

from recon.formats.libraries import check_length
from recon.formats.scanners.geometry import LPS_TO_RAS
from recon.formats.scanners.paravision import Parameters
from recon.formats.scanners.series import Piece, Series, gathered
from recon.measurement.basics import InputError, check_size, dimensions, unknown_name
from recon.measurement.basics.errors import MAX_ARRAY_BYTES

_WORDS = {"_8BIT_UNSGN_INT": "u1", "_16BIT_SGN_INT": "i2", "_32BIT_SGN_INT": "i4", "_32BIT_FLOAT": "f4"}
_GROUPS = ("FG_SLICE", "FG_ECHO", "FG_CYCLE")


def read(folder: Path) -> list[Series]:
    visu = Parameters(folder / "visu_pars")
    sides, count = visu.values("VisuCoreSize").tolist(), visu.one("VisuCoreFrameCount")
    groups = {name: length for length, name, *_ in visu.records("VisuFGOrderDesc") if length > 1}
    kinds = {*visu.values("VisuCoreDimDesc"), *visu.values("VisuCoreFrameType", "MAGNITUDE_IMAGE"), *groups}
    if len(sides) < 2 or (others := kinds - {"spatial", "MAGNITUDE_IMAGE", *_GROUPS}):
        raise InputError(
            f"holds {', '.join(sorted(others)) if len(sides) > 1 else 'spectra'}, where magnitude images of slices and echoes are needed"
        )
    if (word := visu.one("VisuCoreWordType")) not in _WORDS:
        raise InputError(unknown_name("VisuCoreWordType", word, _WORDS))
    if math.prod(groups.values()) != count:
        raise InputError(f"visu_pars counts {count} images, but groups {dimensions(groups.values())} of them")
    dtype = np.dtype((">" if visu.one("VisuCoreByteOrder") == "bigEndian" else "<") + _WORDS[word])
    check_size("the images", (count, *sides, 4), MAX_ARRAY_BYTES, "bytes")
    check_length(folder / "2dseq", count * math.prod(sides) * dtype.itemsize, f"{count} images of {dimensions(sides)}")
    frames = np.fromfile(folder / "2dseq", dtype).reshape(count, -1).astype(np.float32)
    frames *= visu.values("VisuCoreDataSlope", 1)[:, None]
    frames += visu.values("VisuCoreDataOffs", 0)[:, None]
    # The first group changes fastest.
    numbers = np.arange(count).reshape([*groups.values()][::-1] + [1] * (3 - len(groups)))
    names = [*groups][::-1] + [name for name in _GROUPS if name not in groups]
    numbers = numbers.transpose([names.index(name) for name in _GROUPS])
    positions = visu.values("VisuCorePosition").reshape(-1, 3)
    orientations = visu.values("VisuCoreOrientation").reshape(-1, 3, 3)
    transpositions = visu.values("VisuCoreTransposition", 0)
    voxel_mm = [*(visu.values("VisuCoreExtent") / sides), visu.one("VisuCoreFrameThickness", 1)][:3]
    is_reversed = len(sides) == 3 and visu.one("VisuCoreDiskSliceOrder", "") == "disk_reverse_slice_order"
    pieces = []
    for at, repetition in np.ndindex(len(numbers), numbers.shape[2]):
        own = numbers[at, :, repetition]

        def of_slice(values: np.ndarray, at: int = at, frame: int = own[0]) -> np.ndarray:
            return np.asarray(values[frame if len(values) == count else at * len(values) // len(numbers)])

        order = [1, 0, 2] if of_slice(transpositions) == 1 else [0, 1, 2]
        width, height, depth = np.array([*sides, 1])[order]
        affine = np.eye(4)
        affine[:3] = np.column_stack(
            [*(of_slice(orientations) * np.array(voxel_mm)[order, None])[[1, 0, 2]], of_slice(positions)]
        )
        if len(sides) == 2 and len(positions) > 1:  # slices keep the order that they are stored in
            is_alike = np.isclose(orientations, of_slice(orientations), atol=1e-3).all(axis=(1, 2))
            first, last = positions[np.broadcast_to(is_alike, len(positions))][[0, -1]]
            affine[:3, 2] *= np.sign((last - first) @ affine[:3, 2]) or 1
        images = np.moveaxis(frames[own].reshape(-1, depth, height, width), 0, -1)
        pieces.append(Piece(images[::-1] if is_reversed else images, LPS_TO_RAS @ affine, repetition))
    times = visu.values("VisuAcqEchoTime", ()) / 1e3
    is_gradient_echo = visu.one("VisuAcqEchoSequenceType", "") == "GradientEcho"
    return gathered(
        pieces, echo_times_s=times if len(times) == numbers.shape[1] else None, is_gradient_echo=is_gradient_echo
    )

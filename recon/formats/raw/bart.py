"""BART's pair of files: a .hdr of sizes, and a .cfl of complex floats with the first axis fastest. What wasn't read is 0."""

import math
from pathlib import Path
from typing import cast

import numpy as np

from recon.formats.libraries import check_length, check_present, partner
from recon.measurement import FourierOperator, Frame, GaussianNoise, InputError, Measurement, Setup, VolumeOperator
from recon.measurement.basics import Array, check_size, dimensions
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io.atomic import replacing
from recon.measurement.operators import Shape
from recon.measurement.operators.fourier import from_kspace

_COIL, _ECHO, _TIME, _SLICE = 3, 5, 10, 13  # BART's axes, after kx, ky and kz
_AXES = 16
_MARK = "# Dimensions"


def other_part(path: Path) -> Path:
    return partner(path, ".cfl" if path.suffix.lower() == ".hdr" else ".hdr")


def files_of(path: Path) -> list[Path]:
    """The header, and the data."""
    return [path, other_part(path)][:: 1 if path.suffix.lower() == ".hdr" else -1]


def is_bart(path: Path) -> bool:
    """ENVI's headers have the same suffix."""
    return path.suffix.lower() == ".cfl" or (path.suffix.lower() == ".hdr" and other_part(path).is_file())


def read(path: Path) -> Measurement:
    """A volume that is one voxel thick along any axis is a plane."""
    header, data = files_of(path)
    check_present(header, data)
    sizes = _sizes(header)
    check_length(data, wanted := 8 * math.prod(sizes), f"{math.prod(sizes):,} complex values")
    check_size("the scan", [wanted], 4 * MAX_ARRAY_BYTES, "bytes")
    space = [side for side in sizes[2::-1] if side > 1]
    if len(space) < 2:
        raise InputError(f"holds {dimensions(sizes[:3])} points of k-space, where a plane or a volume is needed")
    shape, coils = Shape((sizes[_ECHO], *space)), sizes[_COIL]
    stored = np.memmap(data, "<c8", "r").reshape(sizes[_SLICE], sizes[_TIME], shape.channels, coils, *space)
    _refuse_images(stored[len(stored) // 2, 0, 0, 0])
    frames = []
    plane = FourierOperator(shape, coils) if len(space) == 2 else None
    for number, (repetition, at) in enumerate(np.ndindex(sizes[_TIME], sizes[_SLICE])):
        kspace = stored[at, repetition]
        if not (operator := plane):
            lines = np.argwhere([each.any(axis=(0, 3)) for each in kspace]).astype(np.int32)
            operator = VolumeOperator(shape, coils, lines=lines)
            kspace = kspace[lines[:, 0], :, lines[:, 1], lines[:, 2]]
        setup = Setup(operator, GaussianNoise(), {"repetition": repetition} if sizes[_TIME] > 1 else {})
        frames.append(
            Frame(np.asarray(kspace), setup, np.broadcast_to(kspace.any(axis=1, keepdims=True), kspace.shape), number)
        )
    return Measurement.of(frames)


def _sizes(header: Path) -> list[int]:
    check_size(header.name, [header.stat().st_size], 2**20, "bytes")
    lines = [line.strip() for line in header.read_text("utf-8-sig").splitlines() if line.strip()]
    words = lines[lines.index(_MARK) + 1].split() if _MARK in lines[:-1] else []
    if not words or not all(word.isdecimal() and int(word) for word in words):
        raise InputError(f"{header.name} needs the line '{_MARK}', and the sizes below it")
    sizes = [*map(int, words), *[1] * _AXES]
    if others := [
        axis for axis, side in enumerate(sizes) if side > 1 and axis not in (0, 1, 2, _COIL, _ECHO, _TIME, _SLICE)
    ]:
        raise InputError(
            f"has {sizes[others[0]]} entries along BART's axis {others[0]}. K-space has coils along {_COIL}, echoes along "
            f"{_ECHO}, repetitions along {_TIME} and slices along {_SLICE}; move it there with bart transpose"
        )
    return sizes


def _refuse_images(values: Array) -> None:
    """The file doesn't say what it holds. But k-space has its energy in a few points, and an image doesn't."""

    def crowding(each: Array) -> float:
        energy = np.abs(each.astype(complex)) ** 2
        return float(np.sum(energy**2) / (np.sum(energy) ** 2 or 1))

    if crowding(from_kspace(values, tuple(range(values.ndim)))) > 4 * crowding(values):
        raise InputError("looks like images, where centred k-space is needed; transform it with bart fft -u")


def write(path: Path, measurement: Measurement) -> None:
    """With the readout along axis 0. Frames of one slice follow each other along the axis of time."""
    operator = cast(FourierOperator, measurement.operator)
    repetitions = max(setup.settings.get("repetition", 0) for setup in measurement.setups()) + 1
    sizes = [*(*operator.shape.space[::-1], 1)[:3], *[1] * (_AXES - 3)]
    sizes[_COIL], sizes[_ECHO] = operator.coils, operator.shape.channels
    sizes[_TIME], sizes[_SLICE] = repetitions, len(measurement) // repetitions
    header_path, data_path = files_of(path)
    with replacing(header_path) as header, replacing(data_path) as data, data.open("wb") as file:
        header.write_text(f"{_MARK}\n{' '.join(map(str, sizes))}\n", newline="\n")
        for number in np.arange(len(measurement)).reshape(repetitions, -1).T.ravel().tolist():
            frame = measurement[number]
            lines, places = cast(FourierOperator, frame.setup.operator).as_lines(
                np.where(frame.used, frame.readings, 0)
            )
            for echo in range(sizes[_ECHO]):
                kspace = np.zeros((operator.coils, *sizes[2::-1]), "<c8")
                own = places[:, 0] == echo
                kspace[:, *places[own, 1:].T] = lines[own].swapaxes(0, 1)
                file.write(kspace.data)

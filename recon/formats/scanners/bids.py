"""A series in several NIfTI files, named as BIDS or dcm2niix names them."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from recon.formats.libraries import parsing
from recon.formats.scanners import nifti, sidecars
from recon.formats.scanners.image_types import differences, is_magnitude, is_map
from recon.formats.stack import Stack
from recon.formats.suffixes import is_format
from recon.measurement.basics import InputError, check_size
from recon.measurement.basics.errors import MAX_ARRAY_BYTES

_ECHO = re.compile(r"_(echo-?|e)\d+(?=_|$)", re.IGNORECASE)
_NO_ECHO = re.compile(r"part-(phase|real|imag)|_(ph|real|imaginary)$|(mask|map|_dseg|_probseg)$", re.IGNORECASE)
_OF_THE_SCAN = ("RepetitionTime", "RepetitionTimeExcitation", "InversionTime", "ScanningSequence")


def _series_of(file: Path) -> str:
    """What the files of one series have in common."""
    return str(file.with_name(_ECHO.sub("", sidecars.stem(file))))


def _is_echo(file: Path) -> bool:
    sidecar = sidecars.read(file)
    if _NO_ECHO.search(sidecars.stem(file)) or ("mask" in file.name.lower() and sidecar.echo_times_s is None):
        return False
    kinds = sidecar.fields.get("ImageType") or ()
    return is_magnitude(kinds) and not is_map(kinds)


def beside(file: Path) -> list[Path]:
    """All echoes of the series that this file is one echo of; or the file alone."""
    others = (each for each in sorted(file.parent.iterdir()) if is_format(each, "nifti") and each.name[0] != ".")
    return (
        [each for each in others if _series_of(each) == _series_of(file)]
        if _ECHO.search(sidecars.stem(file))
        else [file]
    )


def series_among(files: list[Path], key: str | None) -> list[Path]:
    """The echoes among images whose names hold `key`. Where names number the echoes, other scans are passed over."""
    files = [file for file in files if _has_key(file, key) and _is_echo(file)]
    if not files:
        raise InputError("holds no magnitude images" + f" with '{key}' as a part of their names" * bool(key))
    groups = defaultdict(list)
    for file in files:
        groups[_series_of(file)].append(file)
    numbered = {name: each for name, each in groups.items() if len(each) > 1 and _ECHO.search(sidecars.stem(each[-1]))}
    named = {name: each for name, each in groups.items() if name.endswith("_MESE")}
    if len(found := named or numbered) > 1:
        listing = ", ".join(each[0].name for each in list(found.values())[:4])
        raise InputError(f"holds {len(found)} series; choose by --key and a part of its name, such as run-2: {listing}")
    return next(iter(found.values()), files)


def spin_echo_series(root: Path, key: str | None) -> dict[str, list[Path]]:
    """The magnitude files of each MESE series in a data set, by the start of their names, such as sub-01_run-2."""
    found = defaultdict(list)
    for file in sorted([*root.glob("sub-*/anat/sub-*_MESE.*"), *root.glob("sub-*/ses-*/anat/sub-*_MESE.*")]):
        if is_format(file, "nifti") and _has_key(file, key) and not _NO_ECHO.search(sidecars.stem(file)):
            found[Path(_series_of(file)).name.removesuffix("_MESE").replace("_part-mag", "")].append(file)
    if not found:
        raise InputError(f"{root} holds no anat/*_MESE.nii.gz" + f" with '{key}' as a part of its name" * bool(key))
    return dict(found)


def _has_key(file: Path, key: str | None) -> bool:
    return not key or f"_{key}_" in f"_{sidecars.stem(file)}_"


def read(files: list[Path]) -> Stack:
    """[x, y, z, echo], in the order of time."""
    stacks = []
    for file in files:
        with parsing(file):
            stacks.append(nifti.read(file))
        check_size("the series", (len(files), stacks[0].array.nbytes), MAX_ARRAY_BYTES, "bytes")
    first = stacks[0]
    if len(stacks) == 1:
        return first
    volumes, times = [], []
    for file, stack in zip(files, stacks, strict=True):
        if stack.echo_times_s is None:
            raise InputError(
                f"{file.name} needs a JSON sidecar with its EchoTime in seconds; echoes are never ordered by name"
            )
        volumes.append(np.atleast_3d(stack.array)[..., None] if stack.array.ndim < 4 else stack.array)
        times += stack.echo_times_s.tolist()
        for name in set(differences(first.header.extra["sidecar"], stack.header.extra["sidecar"])) & set(_OF_THE_SCAN):
            raise InputError(f"{file.name} has another {name} than {files[0].name}, so they are not of one decay")
        if volumes[-1].shape[3] != len(stack.echo_times_s):
            raise InputError(
                f"{file.name} holds {volumes[-1].shape[3]} echoes, but its sidecar {len(stack.echo_times_s)} times"
            )
        if volumes[-1].shape[:3] != volumes[0].shape[:3] or not np.allclose(
            stack.header.affine, first.header.affine, atol=1e-2
        ):
            raise InputError(f"{file.name} differs in size or position from the first; put one series in the folder")
    echoes = [echo for volume in volumes for echo in np.moveaxis(volume, 3, 0)]
    array = np.stack([echoes[at] for at in np.argsort(times, kind="stable")], axis=3)
    read_files = [file for stack in stacks for file in stack.files]
    return replace(first, array=array, files=read_files, channel_axis=3, echo_times_s=np.sort(times))

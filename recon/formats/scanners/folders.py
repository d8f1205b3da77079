"""Finding a scanner's series in a folder, or in those below it."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from recon.formats.scanners import bids, dicom, sidecars
from recon.formats.stack import Stack
from recon.formats.suffixes import PICTURES, is_format
from recon.measurement.basics import check_size

_MOST_FILES = 10**6
_NOT_SCANS = ("derivatives", "sourcedata", "code", "__MACOSX")


def _below(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_SCANS)
        if ".fit.fewphoton" not in names:  # our own maps
            yield from (Path(parent, name) for name in sorted(names) if name[0] != ".")


def read_folder(folder: Path, key: str | None) -> Stack | None:
    """None if the folder holds no scanner's images, or holds more pictures than those."""
    top = sorted(file for file in folder.iterdir() if file.name[0] != "." and file.is_file())
    if 2 * sum(is_format(file, *PICTURES) for file in top) > len(top) and not any(map(dicom.is_dicom, top)):
        return None
    if stack := _read(top, key):
        return stack
    files = list(islice(_below(folder), _MOST_FILES + 1))
    check_size("the folder", [len(files)], _MOST_FILES, "files")
    return _read(files, key)


def _read(files: list[Path], key: str | None) -> Stack | None:
    """NIfTI files with echo times are DICOM that was converted, and so come first."""
    volumes = [file for file in files if is_format(file, "nifti")]
    is_converted = any(sidecars.read(file).echo_times_s is not None for file in volumes)
    if not is_converted and (scans := [file for file in files if file.name != "DICOMDIR" and dicom.is_dicom(file)]):
        return dicom.read(scans, key)
    return bids.read(bids.series_among(volumes, key)) if volumes else None

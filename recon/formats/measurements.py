"""Files that describe their own readings: ours, a scanner's raw data, and a console's images."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from recon.formats.libraries import parsing
from recon.formats.suffixes import is_format
from recon.measurement import Measurement
from recon.measurement.io import hdf5, reader
from recon.measurement.io.writer import FORMAT


def _is_ours(path: Path) -> bool:
    """Asked first, so that our own files wait for no scanner's reader to be imported."""
    if not (path.is_file() and h5py.is_hdf5(path)):
        return False
    with hdf5.opening(path, is_foreign=True) as file, hdf5.blaming(path):
        return np.asarray(file.attrs.get("format")).tolist() in (FORMAT, FORMAT.encode())


def is_raw(path: Path) -> bool:
    """Whether a path leads to k-space in someone else's format."""
    from recon.formats.raw import bart, ismrmrd, siemens
    from recon.formats.scanners import paravision

    if paravision.raw_file(path) or bart.is_bart(path):
        return True
    if not path.is_file():
        return False
    if is_format(path, "siemens") and siemens.is_twix(path):
        return True
    if not h5py.is_hdf5(path):
        return is_format(path, "ismrmrd")
    with hdf5.opening(path, is_foreign=True) as file:
        return bool(ismrmrd.groups_in(file))


def is_from_a_scanner(path: Path) -> bool:
    if _is_ours(path):
        return False
    from recon.formats.scanners import consoles, paravision

    if not (is_known := is_raw(path) or consoles.holds_images(path)):
        paravision.refuse_other_folders(path)
    return is_known


def holds_measurement(path: Path, key: str | None) -> bool:
    """Whether a file is to be read as ours or as raw data, and not as images or plain arrays."""
    if not is_format(path, "ours"):
        return is_format(path, "ismrmrd") or is_raw(path)
    with hdf5.opening(path, is_foreign=True) as file, parsing(path):
        is_ours = {"readings", "operator", "noise"} <= set(file)
    return (is_ours and key is None) or is_raw(path)


def files_of(path: Path) -> list[Path]:
    """Those that are read with it."""
    if _is_ours(path):
        return [path]
    from recon.formats.raw import bart
    from recon.formats.scanners import paravision, parrec

    if bart.is_bart(path):
        return bart.files_of(path)
    return parrec.files_of(path) if is_format(path, "parrec") else paravision.files_of(path) or [path]


def read(path: Path) -> Measurement:
    """Into memory. Of a folder that has both, the raw data are read and not the images."""
    if not is_from_a_scanner(path):
        return reader.read(path)
    from recon.formats.raw import bart, bruker, ismrmrd, siemens
    from recon.formats.raw.assembly import assembled
    from recon.formats.scanners import consoles, paravision
    from recon.formats.scanners.series import as_measurement

    with parsing(path):
        if file := paravision.raw_file(path):
            return assembled(bruker.read(file))
        if consoles.holds_images(path):
            return as_measurement(consoles.read(path)[0])
        if bart.is_bart(path):
            return bart.read(path)
        if is_format(path, "siemens"):
            return assembled(siemens.read(path))
        with hdf5.opening(path) as opened:
            return assembled(ismrmrd.read(opened))


@contextmanager
def streaming(path: Path) -> Iterator[Measurement]:
    """Like `read`, but our own files stay on disk."""
    if is_from_a_scanner(path):
        yield read(path)
    else:
        with reader.streaming(path) as measurement:
            yield measurement

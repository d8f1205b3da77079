"""Images in a console's own format, as opposed to DICOM: Bruker's and Philips'."""

from pathlib import Path

from recon.formats.libraries import parsing
from recon.formats.scanners import paravision
from recon.formats.scanners.series import Series
from recon.formats.suffixes import is_format


def holds_images(path: Path) -> bool:
    return is_format(path, "parrec") or paravision.image_folder(path) is not None


def read(path: Path) -> tuple[list[Series], list[Path]]:
    """A series for each stack of parallel slices, and the files that were read."""
    from recon.formats.scanners import bruker_images, parrec

    with parsing(path):
        if folder := paravision.image_folder(path):
            return bruker_images.read(folder), paravision.files_of(path)
        return parrec.read(path), parrec.files_of(path)

"""Pictures in sequence, read one at a time: a folder of them, or a TIFF stack."""

import threading
import weakref
from pathlib import Path

from recon.formats.libraries import parsing
from recon.formats.pictures import pictures_in, read_picture, read_tiff_page
from recon.formats.suffixes import is_format
from recon.measurement.basics import Array, InputError


class FolderOfPictures:
    def __init__(self, folder: Path) -> None:
        self.files = pictures_in(folder)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Array:
        return read_picture(self.files[index])


class TiffStack:
    """The pages of a TIFF file. It stays open, since finding a page means walking all those before it."""

    def __init__(self, path: Path) -> None:
        import tifffile

        self._path = path
        self._lock = threading.Lock()
        self._file = tifffile.TiffFile(path)
        weakref.finalize(self, self._file.close)
        if len(set(self._file.series[0].axes) - set("YXS")) > 1:
            raise InputError("is a hyperstack; save one channel and one depth of it, with time as the only other axis")

    def __len__(self) -> int:
        return len(self._file.pages)

    def __getitem__(self, index: int) -> Array:
        with self._lock, parsing(self._path):
            return read_tiff_page(self._file.pages[index].aspage())


def open_sequence(path: Path) -> FolderOfPictures | TiffStack | None:
    """The pictures at `path`, or None if it is a single picture or no picture at all."""
    if path.is_dir():
        return FolderOfPictures(path)
    if not is_format(path, "tiff"):
        return None
    with parsing(path):
        stack = TiffStack(path)
        return stack if len(stack) > 1 else None

"""A camera's scene in a picture's file: one picture, or pictures in sequence that are read one at a time."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from recon.formats.libraries import parsing
from recon.formats.pictures import as_picture, pictures_in, read_picture
from recon.formats.stack import Stack
from recon.formats.suffixes import is_format
from recon.measurement.basics import Array, InputError


class FolderOfPictures:
    def __init__(self, folder: Path) -> None:
        self.files = pictures_in(folder)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Array:
        return read_picture(self.files[index])


class TiffFrames:
    """A stack whose one axis besides the channels is taken for time."""

    def __init__(self, stack: Stack, time_axis: int) -> None:
        self._stack = stack
        self._axis = time_axis

    def __len__(self) -> int:
        return int(self._stack.array.shape[self._axis])

    def __getitem__(self, index: int) -> Array:
        stack = self._stack
        alpha = None if stack.alpha is None else stack.alpha.take(index, self._axis)
        is_planar = stack.array.ndim == 4 and stack.channel_axis in (0, 1)
        return as_picture(
            replace(
                stack,
                array=np.moveaxis(stack.array, self._axis, 0)[index],
                alpha=alpha,
                channel_axis=0 if is_planar else None,
            )
        )


def open_pictures(path: Path) -> FolderOfPictures | TiffFrames | Array:
    """A folder's pictures, a TIFF file's frames, or a file's single picture."""
    if path.is_dir():
        return FolderOfPictures(path)
    if not is_format(path, "tiff"):
        return read_picture(path)
    from recon.formats.tiff.reading import read

    with parsing(path):
        stack = read(path, lazily=True)
        if stack.time_axis is None and stack.array.ndim < 4:
            return as_picture(stack)
        axes = stack.header["axes"]
        if stack.time_axis is None or len(axes) > 4 or (len(axes) == 4 and set(axes) >= set("TZ")):
            raise InputError(f"has the axes {axes}; save one depth of it, with only time and channels besides")
        return TiffFrames(stack, stack.time_axis)

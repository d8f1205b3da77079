"""The files that `reconstruct` writes its pictures to."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import recon
from recon.formats.output import check_output, write_frames
from recon.formats.suffixes import is_format, suffix_of
from recon.measurement.basics import Array, InputError, PathLike


def tagged(path: Path, tag: str, suffix: str | None = None) -> Path:
    """picture.nii.gz becomes picture-TAG.nii.gz."""
    stem = path.name[: len(path.name) - len(suffix_of(path))]
    return path.with_name(f"{stem}-{tag}{suffix or path.name[len(stem) :]}")


def sigma_path(output: PathLike) -> Path:
    """picture.npy has picture-sigma.npy beside it. A PNG has no units, so it gets a TIFF."""
    output = Path(output)
    return tagged(output, "sigma", ".tif" if is_format(output, "png") else None)


@dataclass(frozen=True)
class Pictures:
    """NIfTI holds magnitudes in the scanner's frame, with a file for each stack of parallel slices. Others hold the frames."""

    measurement: recon.Measurement

    def check(self, path: Path, copies: int) -> list[Path]:
        """Refuse, before any work, what can't be written. Returns the other files that come with it."""
        shape = self.measurement.operator.shown_shape
        check_output(
            path, len(self.measurement) * (shape.pixels // (shape[-2] * shape[-1])), (shape[0], *shape[-2:]), copies
        )
        if not is_format(path, "nifti"):
            return []
        from recon.formats.scanners.nifti import sidecar_for
        from recon.formats.scanners.series import series_of

        try:
            stacks = [each.stack([]) for each in series_of(self.measurement)]
        except InputError as error:
            raise InputError(
                f"{path} needs one grid, but the scan doesn't fit any: {error}. A .npy file holds any frames"
            ) from error
        paths = _stack_paths(path, len(stacks))
        return paths[1:] + [sidecar for pair in zip(paths, stacks, strict=True) for sidecar in sidecar_for(*pair)]

    def write(self, path: Path, images: Iterable[Array]) -> None:
        if not is_format(path, "nifti"):
            write_frames(path, images, len(self.measurement))
            return
        from recon.formats.scanners import nifti
        from recon.formats.scanners.series import series_of

        stacks = series_of(self.measurement, [np.abs(each) if np.iscomplexobj(each) else each for each in images])
        for own, series in zip(_stack_paths(path, len(stacks)), stacks, strict=True):
            stack = series.stack([])
            nifti.write(own, stack.array, 3, stack)


def _stack_paths(path: Path, count: int) -> list[Path]:
    return [path, *(tagged(path, f"stack-{number}") for number in range(2, count + 1))]

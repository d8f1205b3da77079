"""A single-pixel camera's own patterns, where a scenario gives them as a file."""

from pathlib import Path
from typing import Any

import numpy as np

from camera_sim.single_pixel.optics import PATTERN_NAMES
from camera_sim.single_pixel.own_patterns import MOST_VALUES, OwnPatterns
from recon.formats.stacks import read_stack
from recon.formats.suffixes import PICTURES, can, is_format
from recon.measurement.basics import InputError, check_size, naming
from recon.measurement.operators import orders


def patterns_path(value: Any, path: Path) -> Path | None:
    """`path`, where the text `value` leads, unless that is the name of a set or a misspelling of one."""
    if isinstance(value, str) and orders.folded(value) in PATTERN_NAMES:
        return None
    return path if path.suffix or path.is_dir() else None


def read_patterns(path: Path, instrument: dict[str, Any]) -> list[Path]:
    """Put the patterns into the instrument's table, in any form that `import` takes. Returns the files that hold them."""
    from recon.formats.arrays import read_array
    from recon.formats.lab import dmd

    if can("array", path):
        levels = read_array(path, None, "a file that holds the patterns alone", least_axes=2)
        if is_format(path, "mat") and levels.ndim == 3 and len(set(levels.shape)) == 1:
            raise InputError(
                f"{path}: all three axes are as long, so the patterns' can't be told; save them as [measurement, pixel]"
            )
    elif is_format(path, *PICTURES):
        stack = read_stack(path, None, "")
        levels = stack.array if stack.channel_axis is None else np.moveaxis(stack.array, stack.channel_axis, 0)
        levels = levels.reshape(-1, *levels.shape[-2:])
        levels = (
            levels / np.iinfo(levels.dtype).max if levels.dtype.kind == "u" and len(np.unique(levels)) > 2 else levels
        )
    elif isinstance(found := dmd.read(path, None), tuple):
        levels, block = found
        if block and tuple(block) != levels.shape[1:]:
            instrument.setdefault("block", block[0])
    else:
        check_size(f"{path}: the patterns", (len(found.rows), found.shape.pixels), MOST_VALUES)
        levels = np.clip(found.patterns(slice(None)), 0, 1).reshape(-1, *found.shape.space)
    with naming(path):
        instrument["patterns"] = OwnPatterns.of(levels)
    return dmd.files_of(path)

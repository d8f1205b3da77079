"""BART's pair of files: a .hdr of sizes, and a .cfl of complex floats with the first axis fastest."""

from pathlib import Path

import numpy as np

from recon.measurement import Measurement
from recon.measurement.io.atomic import replacing


def other_part(path: Path) -> Path:
    return path.with_suffix(".cfl" if path.suffix.lower() == ".hdr" else ".hdr")


def write(path: Path, measurement: Measurement) -> None:
    """Write k-space on BART's axes: read 0, phase 1, coil 3, echo 5 and slice 13. What wasn't read is 0."""
    echoes, coils, height, width = measurement.operator.reading_shape
    sizes = [width, height, 1, coils, 1, echoes, *[1] * 7, len(measurement), 1, 1]
    header_path, data_path = (path, other_part(path))[:: 1 if path.suffix.lower() == ".hdr" else -1]
    with replacing(header_path) as header, replacing(data_path) as data, data.open("wb") as file:
        header.write_text(f"# Dimensions\n{' '.join(map(str, sizes))}\n", newline="\n")
        for frame in measurement:
            kspace = np.where(frame.used, frame.readings, 0)
            file.write(np.ascontiguousarray(kspace, "<c8").data)

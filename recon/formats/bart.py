"""BART's pair of files: a .hdr of sizes, and a .cfl of complex floats with the first axis fastest."""

from pathlib import Path

import numpy as np

from recon.measurement import Measurement
from recon.measurement.io.atomic import replacing


def write(path: Path, measurement: Measurement) -> None:
    """Write k-space on BART's axes: read 0, phase 1, coil 3, echo 5 and slice 13. What wasn't read is 0."""
    echoes, coils, height, width = measurement.operator.reading_shape
    sizes = [width, height, 1, coils, 1, echoes, *[1] * 7, len(measurement), 1, 1]
    with replacing(path.with_suffix(".hdr")) as header, replacing(path.with_suffix(".cfl")) as data:
        header.write_text(f"# Dimensions\n{' '.join(map(str, sizes))}\n", newline="\n")
        with data.open("wb") as file:
            for frame in measurement:
                kspace = np.where(frame.used, frame.readings, 0)
                file.write(np.ascontiguousarray(kspace, "<c8").data)

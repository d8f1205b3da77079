"""A measurement in other tools' formats."""

from pathlib import Path

import recon
from recon.formats.lab import dmd
from recon.formats.suffixes import can, function_for
from recon.measurement.basics import PathLike
from recon.measurement.io.atomic import refuse_inputs
from recon.solvers.needs import scan_of


def export(path: PathLike, output: PathLike, scale: int | None = None, mirrors: tuple[int, int] | None = None) -> None:
    """Write a scan as ISMRMRD (.h5 or .mrd) or for BART (.cfl), or a camera's patterns as a folder of 1-bit images.

    Args:
        scale: Mirrors along a pixel's side. By default the most that fit `mirrors`; or 1, and 16 for grey patterns.
        mirrors: The mirror array's height and width. By default the patterns' own.
    """
    output = Path(output)
    refuse_inputs(output, [path])
    with recon.streaming(path) as measurement:
        if scan_of(measurement.operator):
            function_for("export", output)(output, measurement)
        elif can("export", output):
            raise recon.InputError(
                f"{path} is a camera's measurement, whose patterns go into a folder; only scans go into {output.suffix}"
            )
        else:
            dmd.write(output, measurement.operator, scale, mirrors)

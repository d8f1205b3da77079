"""A measurement in other tools' formats."""

from pathlib import Path

import recon
from recon.formats import bart, dmd, ismrmrd
from recon.measurement import FourierOperator
from recon.measurement.atomic import PathLike, refuse_inputs
from recon.measurement.errors import unknown_name

_ISMRMRD, _BART = (".h5", ".mrd", ".ismrmrd"), (".cfl", ".hdr")


def export(path: PathLike, output: PathLike, scale: int | None = None, mirrors: tuple[int, int] | None = None) -> None:
    """Write a scan as ISMRMRD (.h5 or .mrd) or for BART (.cfl), or a camera's patterns as a folder of 1-bit images.

    Args:
        scale: Mirrors along a pixel's side. By default the most that fit `mirrors`; or 1, and 16 for grey patterns.
        mirrors: The mirror array's height and width. By default the patterns' own.
    """
    output = Path(output)
    suffix = output.suffix.lower()
    refuse_inputs(output, [path])
    with recon.streaming(path) as measurement:
        if not isinstance(measurement.operator, FourierOperator):
            if suffix in _ISMRMRD + _BART:
                raise recon.InputError(
                    f"{path} is a camera's measurement, whose patterns go into a folder; only scans go into {suffix}"
                )
            dmd.write(output, measurement.operator, scale, mirrors)
        elif suffix in _ISMRMRD + _BART:
            (bart if suffix in _BART else ismrmrd).write(output, measurement)
        else:
            raise recon.InputError(f"{output}: {unknown_name('format for a scan', suffix, _ISMRMRD + _BART)}")

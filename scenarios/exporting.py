"""A measurement in other tools' formats."""

from pathlib import Path

import recon
from recon.formats import bart, ismrmrd
from recon.measurement import FourierOperator
from recon.measurement.atomic import PathLike, refuse_inputs
from recon.measurement.errors import unknown_name

_ISMRMRD, _BART = (".h5", ".mrd", ".ismrmrd"), (".cfl", ".hdr")


def export(path: PathLike, output: PathLike) -> None:
    """Write a scan as ISMRMRD (.h5 or .mrd) or for BART (.cfl)."""
    output = Path(output)
    suffix = output.suffix.lower()
    refuse_inputs(output, [path])
    with recon.streaming(path) as measurement:
        if not isinstance(measurement.operator, FourierOperator):
            raise recon.InputError(f"{path} is not a scan")
        if suffix not in _ISMRMRD + _BART:
            raise recon.InputError(f"{output}: {unknown_name('format for a scan', suffix, _ISMRMRD + _BART)}")
        (bart if suffix in _BART else ismrmrd).write(output, measurement)

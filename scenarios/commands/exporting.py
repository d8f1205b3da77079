"""`export`: scans for other tools, sequences for scanners, and patterns for mirrors."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import recon
from recon.formats import measurements
from recon.formats.libraries import optional
from recon.formats.suffixes import can, function_for, is_format, suffix_of
from recon.measurement import FourierOperator, SensorNoise
from recon.measurement.basics import PathLike, naming
from recon.measurement.io.atomic import check_room, refuse_inputs
from recon.measurement.io.outputs import with_parts

if TYPE_CHECKING:
    from scenarios.config.loading import Given, Overrides

_PULSEQ = ".seq"


def export(
    path: Given,
    output: PathLike,
    scale: int | None = None,
    mirrors: tuple[int, int] | None = None,
    format: str = "png",
    overrides: Overrides = None,
) -> None:
    """Write a scan as ISMRMRD (.h5 or .mrd) or for BART (.cfl), its sequence for Pulseq (.seq), or a camera's patterns as 1-bit images.

    Args:
        path: A measurement, a scanner's data or a scenario. Only a scenario has a sequence.
        scale: Mirrors along a pixel's side. By default the most that fit `mirrors`; or 1, and 16 for grey patterns.
        mirrors: The mirror array's height and width. By default the patterns' own.
        format: Of the images, "png" or "bmp".
        overrides: Of a scenario's keys.
    """
    from recon.formats.lab import dmd
    from recon.formats.raw import bart

    output = Path(output)
    name = path if isinstance(path, str | os.PathLike) else "the scenario"
    if suffix_of(output) == _PULSEQ and (_is_scenario(path) or Path(name).is_dir()):
        _write_sequence(path, output, overrides)
        return
    if not _is_scenario(path) and (overrides or suffix_of(output) == _PULSEQ):
        raise recon.InputError(f"{name} is no scenario; a {_PULSEQ} file and --set need one, as a .toml file")
    with _measured(path, overrides) as (measurement, inputs):
        refuse_inputs(output, inputs)
        if isinstance(measurement.operator, FourierOperator):
            write = function_for("export", output)
            check_room(output, 8 * math.prod(measurement.readings.shape))
            with with_parts(output, [bart.other_part(output).name] * is_format(output, "bart"), inputs) as pending:
                write(pending, measurement)
        elif measurement.is_placed:
            raise recon.InputError(f"{name} holds a console's images, and no k-space to export")
        elif isinstance(measurement.noise, SensorNoise):
            raise recon.InputError(
                f"{name} is a block sensor's, which has no mirrors; fewphoton vectors writes its selection"
            )
        elif can("export", output):
            raise recon.InputError(
                f"{name} is a camera's, whose patterns go into a folder; {output.suffix} is for scans"
            )
        else:
            dmd.write(output, measurement.operator.unblurred, scale, mirrors, format, inputs)


def _is_scenario(given: Given) -> bool:
    """A TOML file, or a word that names no file, and so may name an example."""
    if not isinstance(given, str | os.PathLike):
        return True
    path = Path(given)
    return suffix_of(path) == ".toml" or (str(path) == path.stem and not measurements.files_of(path)[0].exists())


@contextmanager
def _measured(given: Given, overrides: Overrides) -> Iterator[tuple[recon.Measurement, list[Path]]]:
    """With the files that it comes from."""
    if _is_scenario(given):
        from scenarios.config.loading import resolved

        scenario, inputs = resolved(given, overrides)
        scene = scenario.light()
        is_camera = "device" in scenario.instrument.tables  # whose frames all show the same patterns
        instrument = scenario.instrument.model_copy(update={"frames": 1}) if is_camera else scenario.instrument
        yield instrument.acquire(scene, scenario.seed), inputs
    else:
        with measurements.streaming(path := Path(str(given))) as measurement:
            yield measurement, measurements.files_of(path)


def _write_sequence(given: Given, output: Path, overrides: Overrides) -> None:
    from mri_sim import CpmgScanner
    from mri_sim.pulseq_system import PulseqSystem
    from scenarios.config.loading import resolved

    scenario, inputs = resolved(given, overrides)
    if not isinstance(scanner := scenario.instrument, CpmgScanner):
        raise recon.InputError(f"a {_PULSEQ} file is for instrument.kind = 'cpmg', not '{scanner.kind}'")
    optional("pypulseq", "mri")
    from mri_sim.pulseq import pulseq_sequence

    with with_parts(output, inputs=inputs) as pending, naming(output):
        sequence = pulseq_sequence(scanner, scenario.light(), scenario.seed, scenario.pulseq or PulseqSystem())
        # Version 1.4 is what most scanners' interpreters read. pypulseq adds .seq to a name in another letter case.
        sequence.write(str(written := pending.with_suffix(_PULSEQ)), check_timing=False, v141_compat=True)
        written.replace(pending)

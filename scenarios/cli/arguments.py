"""Arguments that several commands take, and how their text is read."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

Source = Annotated[str, Argument(metavar="SCENARIO", help="A TOML file, or the name of a shipped example.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key: instrument.ratio=0.25.")
]
MeasurementFile = Annotated[Path, Argument(metavar="FILE.h5", help="A measurement file.")]
NewMeasurement = Annotated[Path, Option("--output", "-o", metavar="FILE.h5", help="The measurement file to write.")]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
Report = Annotated[Path | None, Option(metavar="DIR", help="Also write a report to this folder.")]
SolverOptions = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A key of [solver]: penalty=1.")]
Workers = Annotated[int | None, Option(metavar="N", min=1, help="Local processes. By default one for each core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Of a Dask cluster, to use instead.")]
DENOISERS = "joint-dl, ksvd, kronecker or joint-wavelet"
METHODS = f"auto, linear, poisson-dl, spiral-dct, spiral-haar, spiral-tv, {DENOISERS}"
EFFORTS = "fast|normal|best"


def overridden(texts: list[str] | None) -> dict[str, Any]:
    if not texts:
        return {}
    from scenarios.config.loading import parse_override

    return dict(map(parse_override, texts))


def solver_options(texts: list[str] | None) -> dict[str, Any]:
    from recon import InputError
    from recon.measurement.basics import unknown_name
    from recon.solvers.options import Options

    options = {key.strip().lower().removeprefix("solver."): value for key, value in overridden(texts).items()}
    for key in options.keys() - (known := [name for name in Options.model_fields if name != "effort"]):
        raise InputError(f"--set: {unknown_name('key', key, known)}")
    return options


def sides_of(shape: str | None) -> tuple[int, int] | None:
    if shape is None:
        return None
    if not (sides := re.fullmatch(r"\s*(\d+)\s*[xX×,*]\s*(\d+)\s*", shape)):
        raise typer.BadParameter(f"'{shape}' should be height x width, such as 64x64")
    return int(sides[1]), int(sides[2])

"""How options are declared, and how their text is read."""

import re
from typing import Any

import typer
from typer import Option


def option(default: Any, metavar: str, help: str, **limits: Any) -> Any:
    return Option(default, metavar=metavar, help=help, **limits)


def out(help: str) -> Any:
    return Option("--output", "-o", metavar="OUT", help=help)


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

"""How options are declared, and how their text is read."""

import re
from pathlib import Path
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


def _keys_of(table: str, texts: list[str] | None, known: list[str]) -> dict[str, Any]:
    from recon import InputError
    from recon.measurement.basics import unknown_name

    options = {key.strip().lower().removeprefix(f"{table}."): value for key, value in overridden(texts).items()}
    for key in options.keys() - known:
        raise InputError(f"--set: {unknown_name('key', key, known)}")
    return options


def solver_options(texts: list[str] | None, weights: Path | None) -> dict[str, Any]:
    from recon.solvers.options import Options

    keys = _keys_of("solver", texts, [name for name in Options.model_fields if name != "effort"])
    return keys | {"weights": weights} if weights else keys


def fit_keys(texts: list[str] | None) -> dict[str, Any]:
    from recon.relaxometry.options import FitOptions

    return _keys_of("fit", texts, list(FitOptions.model_fields))


def windows_of(texts: list[str] | None) -> dict[str, tuple[float, float]] | None:
    """From milliseconds to seconds."""
    windows = {}
    for text in texts or ():
        if not (parts := re.fullmatch(r"\s*(\w+)\s*=\s*(\d+\.?\d*)\s*[-:,]\s*(\d+\.?\d*)\s*", text)):
            raise typer.BadParameter(
                f"'{text}' should be a name and two T2s in ms: long=200:800", param_hint="--window"
            )
        if parts[1].lower() in windows:
            raise typer.BadParameter(f"two windows are named {parts[1].lower()}", param_hint="--window")
        windows[parts[1].lower()] = float(parts[2]) / 1e3, float(parts[3]) / 1e3
    return windows or None


def sides_of(shape: str | None) -> tuple[int, int] | None:
    if shape is None:
        return None
    if not (sides := re.fullmatch(r"\s*(\d+)\s*[xX×,*]\s*(\d+)\s*", shape)):
        raise typer.BadParameter(f"'{shape}' should be height x width, such as 64x64")
    return int(sides[1]), int(sides[2])

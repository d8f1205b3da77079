"""Scenarios from TOML files, shipped examples and overrides."""

import glob
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recon.formats.scanners.placing import turned_like
from recon.formats.stacks import files_of, read_plain, read_stack
from recon.formats.suffixes import is_format
from recon.measurement.basics import Array, InputError, PathLike, check_size, naming, unknown_name
from recon.measurement.basics.settings import Settings
from scenarios.config.pattern_files import patterns_path, read_patterns
from scenarios.config.pulse_files import names_a_file, read_pulse_files
from scenarios.config.scenes import BUILTINS
from scenarios.config.schema import Scenario

Given = Scenario | PathLike  # a scenario, its file, or the name of a shipped example
Overrides = Mapping[str, Any] | None  # values by dotted key
_PATH_HINT = "write paths with / or in 'single quotes'"
_VALUE_HINT = 'write key = 0.5 or key = "text", in straight quotes'
EXAMPLES = Path(__file__).parents[1] / "examples"
MAX_SCENARIO_BYTES = 2**20
_ARRAYS = ("selection_matrix", "b1_map", "psf")  # keys of the instrument that may name a file
_PATHS = [("solver", "dictionary"), ("solver", "weights"), ("scene", "path"), ("scene", "tissues")]
_PATHS += [("instrument", key) for key in _ARRAYS]
_ONE_OF = [{"scene.path", "scene.builtin"}, {"instrument.peak", "instrument.photons_per_pixel"}]
_ONE_OF += [{"instrument.ratio", "instrument.measurements"}, {"instrument.snr", "instrument.noise_sigma"}]


def locate(source: PathLike) -> Path:
    """The file of a scenario, or of the shipped example with that name."""
    if Path(source).is_file():
        return Path(source)
    examples = {file.stem: file for file in sorted(EXAMPLES.glob("*.toml"))}
    name = str(source).lower().replace("_", "-")
    if name not in examples:
        raise InputError(f"{source} is not a file, and an {unknown_name('example', name, examples)}")
    return examples[name]


def load(source: PathLike, overrides: Overrides = None) -> Scenario:
    """Read a scenario.

    Args:
        source: A TOML file, or the name of a shipped example.
        overrides: Values by dotted key, such as {"instrument.ratio": 0.25}. A path here is relative to the working folder.
    """
    return _load_with_inputs(source, overrides)[0]


def _load_with_inputs(
    source: PathLike, overrides: Overrides = None, implied: str | None = None
) -> tuple[Scenario, list[Path]]:
    """The scenario, and the files that were read to make it."""
    inputs = [path := locate(source)]
    try:
        check_size("the scenario", [path.stat().st_size], MAX_SCENARIO_BYTES, "bytes")
        values = _folded(_parsed(path.read_text("utf-8-sig")))
        for name, key in _PATHS:
            if isinstance(values.get(name), dict) and isinstance(text := values[name].get(key), str):
                values[name][key] = _beside(path.parent, text)
        if isinstance(table := values.get("instrument"), dict):
            table |= {key: file for key in table if (file := _patterns_file(key, table[key], path.parent))}
        for keys in _pulse_tables(values):
            keys |= {key: _beside(path.parent, text) for key, text in keys.items() if names_a_file(key, text)}
        for name in ("dataset", "design"):
            if isinstance(table := values.get(name), dict) and "scenes" in table:
                table["scenes"] = _scenes_beside(path.parent, table["scenes"])
        if implied:
            values.setdefault(implied, {})
        for key, value in (overrides or {}).items():
            _override(values, _fold(key), value)
        inputs += _read_arrays(values)
        return Scenario.checked(values), inputs
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not UTF-8 text; save it as UTF-8") from error
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def _beside(folder: Path, text: str) -> Path:
    return folder / os.path.expanduser(text.replace("\\", "/"))


def _scenes_beside(folder: Path, scenes: Any) -> Any:
    if isinstance(scenes, list):
        return [_scenes_beside(folder, each) for each in scenes]
    if not isinstance(scenes, str) or scenes.lower() in (*BUILTINS, "phantoms"):
        return scenes
    is_pattern = not _beside(folder, scenes).exists()
    return str(_beside(Path(glob.escape(str(folder))) if is_pattern else folder, scenes))


def _patterns_file(key: str, value: Any, folder: Path) -> Path | None:
    is_text = key == "patterns" and isinstance(value, str | Path)
    return patterns_path(value, value if isinstance(value, Path) else _beside(folder, value)) if is_text else None


def _pulse_tables(values: dict[str, Any]) -> list[dict[str, Any]]:
    return [table for name in ("instrument", "fit") if isinstance(table := values.get(name), dict)]


def _read_arrays(values: dict[str, Any]) -> list[Path]:
    """Put arrays in the place of the files that hold them, and return those."""
    files = [file for table in _pulse_tables(values) for file in read_pulse_files(table)]
    for key in _ARRAYS:
        if isinstance(table := values.get("instrument"), dict) and isinstance(table.get(key), str | Path):
            files.append(Path(table[key]))
            table[key] = _on_the_scenes_grid(files[-1], values.get("scene"))
    if isinstance(table, dict) and (path := _patterns_file("patterns", table.get("patterns"), Path())):
        files += read_patterns(path, table)
    return files


def _on_the_scenes_grid(path: Path, scene: Any) -> Array:
    """A NIfTI map of a NIfTI scene is turned to lie as that does."""
    home = dict(scene).get("path") if isinstance(scene, dict | Settings) else None
    if not (isinstance(home, str | Path) and is_format(path, "nifti") and is_format(Path(home), "nifti")):
        return read_plain(path)
    with naming(path):
        return turned_like(read_stack(path), read_stack(Path(home)))


def changed(scenario: Scenario, overrides: Mapping[str, Any], folder: Path = Path()) -> Scenario:
    """A scenario with some dotted keys set, whose paths are relative to `folder`. Only their tables are checked again."""
    if not overrides:
        return scenario
    values = dict(scenario)
    for table in {key.partition(".")[0] for key in overrides}:
        if isinstance(values.get(table), Settings):
            kind = {"kind": scenario.instrument.kind} if table == "instrument" else {}
            values[table] = values[table].model_dump(exclude_unset=True) | kind
    for key, value in overrides.items():
        _override(values, key, path_in(key, value, folder) or value)
    _read_arrays(values)
    return Scenario.checked(values)


def path_in(key: str, value: Any, folder: Path) -> Path | None:
    """The file that a dotted key's value names, if it names one."""
    is_path = tuple(key.split(".")) in _PATHS or names_a_file(key.rpartition(".")[2], value)
    if isinstance(value, str) and is_path:
        return _beside(folder, value)
    return _patterns_file(key.removeprefix("instrument."), value, folder)


def resolved(source: Given, overrides: Overrides, implied: str | None = None) -> tuple[Scenario, list[Path]]:
    """The scenario, and the files that it reads. A file is taken to have the `implied` table, if only an empty one."""
    if isinstance(source, Scenario) and overrides:
        raise InputError("overrides apply to a scenario's file; pass them to scenarios.load")
    scenario, inputs = (source, []) if isinstance(source, Scenario) else _load_with_inputs(source, overrides, implied)
    if path := scenario.scene.path:
        inputs += files_of(path)
    inputs += filter(None, [scenario.scene.tissues])
    return scenario, inputs + scenario.solver.files()


def parse_override(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is TOML or else plain text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text} should be KEY=VALUE, such as instrument.ratio=0.25")
    if key.strip().endswith(tuple(name for _, name in _PATHS)):
        return key, value.strip()
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value.strip()


def _parsed(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        found = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
        hint = _PATH_HINT if "\\" in line else _VALUE_HINT
        raise InputError(f"{error} in `{line.strip()[:80]}`; {hint}") from error


def _fold(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _folded(table: dict[str, Any]) -> dict[str, Any]:
    """Keys, and the instrument's kind, in any letter case and with - for _."""
    folded: dict[str, Any] = {}
    for key, value in table.items():
        if _fold(key) in folded:
            raise InputError(f"{_fold(key)} is given twice")
        value = _fold(str(value)) if _fold(key) == "kind" and not isinstance(value, dict) else value
        folded[_fold(key)] = _folded(value) if isinstance(value, dict) else value
    return folded


def _override(values: dict[str, Any], key: str, value: Any) -> None:
    *tables, name = key.split(".")
    for at, table in enumerate(tables):
        if (rest := ".".join([*tables[at:], name])) in values:  # a swept or varied key that was written in quotes
            name = rest
            break
        values[table] = {} if values.get(table) is None else values[table]
        values = values[table]
        if not isinstance(values, dict):
            raise InputError(f"{key} can't be set, since {table} is not a table")
    for alternative in next((keys for keys in _ONE_OF if key in keys), ()):
        values.pop(alternative.split(".")[-1], None)
    values[name] = value

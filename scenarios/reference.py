"""The scenario reference, from the schema: python -m scenarios.reference > docs/scenarios.md"""

import json

from camera_sim import Converter, Faults, Interface, Photodiode, Pixels
from mri_sim.pulseq_system import PulseqSystem
from recon.measurement.basics.settings import Settings
from recon.relaxometry.options import FitOptions
from scenarios.config.batch import DatasetSettings, SweepSettings
from scenarios.config.design import DesignSettings
from scenarios.config.loading import EXAMPLES
from scenarios.config.scenes import SceneSettings
from scenarios.config.schema import KINDS, Scenario
from scenarios.config.solver import SolverSettings

_TABLES: dict[str, type[Settings]] = {"At the top": Scenario, "`[scene]`": SceneSettings}
_TABLES |= {f'`[instrument]` with `kind = "{kind}"`': table for kind, table in KINDS.items()}
_TABLES |= {"`[instrument.pixel]`": Pixels, "`[instrument.adc]`": Converter, "`[instrument.photodiode]`": Photodiode}
_TABLES |= {"`[device]`": Interface, "`[faults]`": Faults, "`[solver]`": SolverSettings, "`[fit]`": FitOptions}
_TABLES |= {"`[dataset]`": DatasetSettings, "`[sweep]`": SweepSettings, "`[design]`": DesignSettings}
_TABLES |= {"`[pulseq]`": PulseqSystem}
_INTRODUCTION = """# Scenarios

A scenario is a TOML file, or the name of a shipped example: {examples}.
`--set instrument.ratio=1/4` overrides a key. Paths are relative to the file, or with `--set` to the working folder.
The scene's brightest value is full scale, 1. Keys may be in any letter case, and an unknown one is an error.

```toml
{example}```

In Python, `scenarios.run`, `scenarios.simulate` and `scenarios.characterize` take the same, and `scenarios.load` reads one.
`python -m scenarios.reference` writes this page.
"""


def reference() -> str:
    examples = ", ".join(f"`{file.stem}`" for file in sorted(EXAMPLES.glob("*.toml")))
    lines = [_INTRODUCTION.format(examples=examples, example=(EXAMPLES / "single-pixel.toml").read_text("utf-8"))]
    for heading, table in _TABLES.items():
        lines += [f"## {heading}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        for name, field in table.model_fields.items():
            if field.description:
                default = "" if field.default is None or field.is_required() else f"`{json.dumps(field.default)}`"
                lines.append(f"| `{name}` | {default} | {field.description} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference(), end="")

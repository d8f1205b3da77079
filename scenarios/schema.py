"""What a scenario holds."""

from pathlib import Path
from typing import Annotated, Any, Self, get_args

import tomli_w
from pydantic import BeforeValidator, Field, model_validator

from camera_sim import BlockSensor, SinglePixelCamera
from mri_sim import CpmgScanner
from recon.measurement.settings import Settings, Whole
from recon.relaxometry.options import FitOptions
from recon.solve import check_method, check_options
from recon.solvers.options import Options
from scenarios.scenes import SceneSettings

Instrument = SinglePixelCamera | BlockSensor | CpmgScanner
KINDS = {each.model_fields["kind"].default: each for each in get_args(Instrument)}


def _methods(value: str | list[str]) -> list[str]:
    names = value if isinstance(value, list | tuple) else str(value).split(",")
    return list(dict.fromkeys(check_method(str(name)) for name in names))


class SolverSettings(Options):
    method: Annotated[list[str], BeforeValidator(_methods), Field(min_length=1)] = Field(
        ["auto"], description="A method, or a list to show side by side."
    )

    @model_validator(mode="after")
    def _options_are_heeded(self) -> Self:
        check_options(self.method, {name: getattr(self, name) for name in Options.model_fields})
        return self


class Scenario(Settings):
    """A scene, an instrument and a solver. `load` reads one from TOML."""

    seed: Annotated[Whole, Field(ge=0)] = Field(0, description="Decides every random draw.")
    scene: SceneSettings
    instrument: Instrument = Field(discriminator="kind")
    solver: SolverSettings = Field(default_factory=lambda: SolverSettings.model_validate({}))
    fit: FitOptions = Field(default_factory=lambda: FitOptions.model_validate({}))

    def light(self) -> Any:
        """The scene, as the instrument is to see it."""
        if isinstance(self.instrument, CpmgScanner):
            return self.scene.subject()
        return self.scene.open(getattr(self.instrument, "frames", 1))

    def toml(self) -> str:
        """The scenario with every default filled in. It names files without the folders above them."""
        values = self.model_dump(mode="json", exclude_none=True)
        values["scene"] |= {name: value.name for name, value in self.scene if isinstance(value, Path)}
        if not isinstance(self.instrument, CpmgScanner):
            del values["fit"]
        if self.solver.dictionary is not None:
            values["solver"]["dictionary"] = Path(self.solver.dictionary).name
        return tomli_w.dumps(values)

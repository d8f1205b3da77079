"""What a scenario holds."""

from pathlib import Path
from typing import Annotated, Self

import tomli_w
from pydantic import BeforeValidator, Field, model_validator

from camera_sim import BlockSensor, Scene, SinglePixelCamera
from recon.measurement.settings import Settings, Whole
from recon.solve import check_method, check_options
from recon.solvers.options import Options
from scenarios.scenes import SceneSettings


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
    instrument: SinglePixelCamera | BlockSensor = Field(discriminator="kind")
    solver: SolverSettings = Field(default_factory=lambda: SolverSettings.model_validate({}))

    def light(self) -> Scene:
        """The scene, as the instrument is to see it."""
        return self.scene.open(getattr(self.instrument, "frames", 1))

    def toml(self) -> str:
        """The scenario with every default filled in. It names files without the folders above them."""
        values = self.model_dump(mode="json", exclude_none=True)
        if self.scene.path:
            values["scene"]["path"] = self.scene.path.name
        if self.solver.dictionary is not None:
            values["solver"]["dictionary"] = Path(self.solver.dictionary).name
        return tomli_w.dumps(values)

"""What a scenario holds."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, get_args

import tomli_w
from pydantic import Field, model_validator

from camera_sim import BlockSensor, Faults, Interface, SinglePixelCamera
from mri_sim import CpmgScanner
from recon.measurement import Frame
from recon.measurement.errors import InputError
from recon.measurement.operators import Array
from recon.measurement.settings import Settings, Whole
from recon.relaxometry.options import FitOptions
from scenarios.many.settings import DatasetSettings, SweepSettings
from scenarios.scenes import BUILTINS, SceneSettings
from scenarios.solver_settings import SolverSettings

if TYPE_CHECKING:
    from camera_sim import Device

Instrument = SinglePixelCamera | BlockSensor | CpmgScanner
KINDS = {each.model_fields["kind"].default: each for each in get_args(Instrument)}


class Scenario(Settings):
    """A scene, an instrument and a solver. `load` reads one from TOML."""

    seed: Annotated[Whole, Field(ge=0)] = Field(0, description="Decides every random draw.")
    scene: SceneSettings
    instrument: Instrument = Field(discriminator="kind")
    solver: SolverSettings = Field(default_factory=lambda: SolverSettings.model_validate({}))
    fit: FitOptions = Field(default_factory=lambda: FitOptions.model_validate({}))
    device: Interface | None = None
    faults: Faults | None = None
    dataset: DatasetSettings | None = None
    sweep: SweepSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_data_set_may_bring_the_scenes(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(table := values.get("dataset"), dict) and table.get("scenes"):
            scene, name = values.get("scene", {}), str(table["scenes"]).lower()
            if isinstance(scene, dict) and not scene.keys() & {"path", "builtin"}:
                return values | {
                    "scene": scene
                    | {"builtin": name if name in BUILTINS else "cord" if name == "phantoms" else "camera"}
                }
        return values

    @model_validator(mode="after")
    def _only_cameras_are_devices(self) -> Self:
        if isinstance(self.instrument, CpmgScanner) and (self.device or self.faults):
            raise ValueError("[device] and [faults] are for the cameras, not for cpmg")
        return self

    def live_device(self, paced: bool = False) -> "Device":
        from camera_sim import Device

        if isinstance(self.instrument, CpmgScanner):
            raise InputError("only the cameras run as live devices, not cpmg")
        return Device(self.instrument, self.light(), self.seed, self.device, self.faults, paced)

    def simulation(self) -> tuple[Any, Iterator[tuple[Frame, Array | None]]]:
        """The scene, or the device that faces it if there is one; and the frames, each with its truth."""
        if self.device or self.faults:
            return (device := self.live_device()), device.stream(getattr(self.instrument, "frames", 1))
        return (scene := self.light()), self.instrument.stream(scene, self.seed)

    def light(self) -> Any:
        """The scene, as the instrument is to see it."""
        if isinstance(self.instrument, CpmgScanner):
            return self.scene.subject()
        return self.scene.open(getattr(self.instrument, "frames", 1))

    def toml(self) -> str:
        """The scenario with every default filled in. It names files without the folders above them."""
        values = self.model_dump(mode="json", exclude_none=True)
        values["scene"] |= {name: value.name for name, value in self.scene if isinstance(value, Path)}
        if self.dataset and self.dataset.scenes:
            values["dataset"]["scenes"] = Path(self.dataset.scenes).name
        if not isinstance(self.instrument, CpmgScanner):
            del values["fit"]
        if self.solver.dictionary is not None:
            values["solver"]["dictionary"] = Path(self.solver.dictionary).name
        return tomli_w.dumps(values)

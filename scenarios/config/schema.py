"""What a scenario holds."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast, get_args

import tomli_w
from pydantic import Field, model_validator

from camera_sim import BlockSensor, Faults, Interface, SinglePixelCamera
from camera_sim.camera import Camera
from mri_sim import CpmgScanner
from recon.measurement import Frame
from recon.measurement.basics import Array
from recon.measurement.basics.settings import Natural, Settings, setting
from recon.measurement.echoes.tissues import TissueMaps
from recon.relaxometry.options import FitOptions
from scenarios.config.batch import DatasetSettings, SweepSettings
from scenarios.config.scenes import BUILTINS, SceneSettings
from scenarios.config.solver import SolverSettings

if TYPE_CHECKING:
    from camera_sim import Device

Instruments = SinglePixelCamera | BlockSensor | CpmgScanner  # a new instrument is added here
KINDS = {each.model_fields["kind"].default: each for each in get_args(Instruments)}


class Simulation(NamedTuple):
    """The frames, each with its truth; their number; what the scene is made of, if that is known; and the device, if one runs."""

    frames: Iterator[tuple[Frame, Array | None]]
    length: int
    tissues: TissueMaps | None = None
    device: Device | None = None


class Scenario(Settings):
    """A scene, an instrument and a solver. `load` reads one from TOML."""

    kinds = tuple(KINDS)

    seed: Natural = setting(0, "Decides every random draw.")
    scene: SceneSettings
    instrument: Instruments = Field(discriminator="kind")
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
            scene = values.get("scene", {})
            name = str(table["scenes"]).lower()
            if isinstance(scene, dict) and not scene.keys() & {"path", "builtin"}:
                builtin = name if name in BUILTINS else "cord" if name == "phantoms" else "camera"
                return values | {"scene": scene | {"builtin": builtin}}
        return values

    @model_validator(mode="after")
    def _only_cameras_are_devices(self) -> Self:
        if (self.device or self.faults) and "device" not in self.instrument.tables:
            raise ValueError(f"[device] and [faults] are for the cameras, not for {self.instrument.kind}")
        return self

    def live_device(self, paced: bool = False) -> Device:
        from camera_sim import Device

        return Device(cast(Camera, self.instrument), self.light(), self.seed, self.device, self.faults, paced)

    def simulation(self) -> Simulation:
        if self.device or self.faults:
            device = self.live_device()
            return Simulation(device.stream(count := self.instrument.frame_count()), count, device=device)
        scene = self.light()
        frames = self.instrument.stream(scene, self.seed)
        return Simulation(frames, self.instrument.frame_count(scene), self.instrument.tissues(scene))

    def costs(self) -> dict[str, float]:
        return self.instrument.costs(self.light())

    def light(self) -> Any:
        """The scene, as the instrument is to see it."""
        return self.instrument.scene_from(self.scene)

    def toml(self) -> str:
        """The scenario with every default filled in. It names files without the folders above them."""
        values = self.model_dump(mode="json", exclude_none=True)
        values["scene"] |= {name: value.name for name, value in self.scene if isinstance(value, Path)}
        if self.dataset and self.dataset.scenes:
            values["dataset"]["scenes"] = Path(self.dataset.scenes).name
        if "fit" not in self.instrument.tables:
            del values["fit"]
        if self.solver.dictionary is not None:
            values["solver"]["dictionary"] = Path(self.solver.dictionary).name
        return tomli_w.dumps(values).encode(errors="replace").decode()  # a file's name need not be valid text

    def anchored(self) -> Self:
        """The same with absolute paths, for workers that run in another folder."""

        def anchor(table: Settings) -> Settings:
            return table.model_copy(update={key: each.absolute() for key, each in table if isinstance(each, Path)})

        return self.model_copy(update={"scene": anchor(self.scene), "solver": anchor(self.solver)})

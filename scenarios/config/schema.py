"""What a scenario holds."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast, get_args

import tomli_w
from pydantic import Field, model_validator

from camera_sim import BlockSensor, Faults, Interface, SinglePixelCamera
from camera_sim.camera import Camera
from mri_sim import CpmgScanner
from mri_sim.pulseq_system import PulseqSystem
from recon.measurement import Frame
from recon.measurement.basics import Array, InputError
from recon.measurement.basics.settings import Natural, Settings, setting
from recon.measurement.echoes.tissues import TissueMaps
from recon.relaxometry.options import FitOptions
from scenarios.config.batch import DatasetSettings, SweepSettings
from scenarios.config.design import DesignSettings
from scenarios.config.scenes import BUILTINS, SceneSettings
from scenarios.config.solver import SolverSettings

if TYPE_CHECKING:
    from camera_sim import Device

Instruments = SinglePixelCamera | BlockSensor | CpmgScanner  # a new instrument is added here
KINDS = {each.model_fields["kind"].default: each for each in get_args(Instruments)}


class Simulation(NamedTuple):
    """The frames, each with its truth; their number; the scene; what it is made of, if that is known; and the device, if one runs."""

    frames: Iterator[tuple[Frame, Array | None]]
    length: int
    scene: Any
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
    design: DesignSettings | None = None
    pulseq: PulseqSystem | None = None

    @model_validator(mode="before")
    @classmethod
    def _other_tables_may_bring_the_scenes(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not isinstance(scene := values.get("scene", {}), dict):
            return values
        tables = (
            dict(each) if isinstance(each := values.get(key), dict | Settings) else {} for key in ("dataset", "design")
        )
        named = [table.get("scenes") for table in tables]
        if scene.keys() & {"path", "builtin"} or not (named[0] or values.get("design") is not None):
            return values
        name = str(first[0] if isinstance(first := named[0] or named[1], list) and first else first).lower()
        instrument = values.get("instrument")
        is_scan = isinstance(instrument, CpmgScanner) or (
            isinstance(instrument, dict) and instrument.get("kind") == "cpmg"
        )
        builtin = name if name in BUILTINS else "cord" if is_scan else "camera"
        try:
            stand_in = SceneSettings.checked(scene | {"builtin": builtin})
        except InputError as error:
            raise InputError(f"scene: {error}") from error
        stand_in.model_fields_set.discard("builtin")  # a design tells by this that no scene was chosen
        return values | {"scene": stand_in}

    @model_validator(mode="after")
    def _only_cameras_are_devices(self) -> Self:
        if (self.device or self.faults) and "device" not in self.instrument.tables:
            raise ValueError(f"[device] and [faults] are for the cameras, not for {self.instrument.kind}")
        return self

    def live_device(self, paced: bool = False) -> Device:
        return self._device(self.light(), paced)

    def _device(self, scene: Any, paced: bool) -> Device:
        from camera_sim import Device

        return Device(cast(Camera, self.instrument), scene, self.seed, self.device, self.faults, paced)

    def simulation(self) -> Simulation:
        scene = self.light()
        count = self.instrument.frame_count(scene)
        if self.device or self.faults:
            device = self._device(scene, paced=False)
            return Simulation(device.stream(count), count, scene, device=device)
        return Simulation(self.instrument.stream(scene, self.seed), count, scene, self.instrument.tissues(scene))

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
        if self.design and self.design.scenes:
            values["design"]["scenes"] = [Path(each).name for each in self.design.scenes]
        if "fit" not in self.instrument.tables:
            del values["fit"]
        values["solver"] |= {name: value.name for name, value in self.solver if isinstance(value, Path)}
        return tomli_w.dumps(values).encode(errors="replace").decode()  # a file's name need not be valid text

    def anchored(self) -> Self:
        """The same with absolute paths, for workers that run in another folder."""

        def anchor(table: Settings) -> Settings:
            return table.model_copy(update={key: each.absolute() for key, each in table if isinstance(each, Path)})

        return self.model_copy(update={"scene": anchor(self.scene), "solver": anchor(self.solver)})

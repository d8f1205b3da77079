"""A device's settings, under the names of GenICam's Standard Features Naming Convention."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from camera_sim.camera import Camera, Mode
from camera_sim.device.link import Interface
from camera_sim.sensor.block_sensor import Matrix
from camera_sim.single_pixel.optics import Patterns as PatternSet
from recon.measurement.basics.settings import Positive, Real, Settings

_SOURCES = {"Software": "software", "Timer0End": "timer"}


class _Writable(Settings):
    ExposureTime: Annotated[Real, Field(ge=0.1, le=1e9)] | None = None
    AcquisitionFrameRate: Positive | None = None
    TriggerMode: Literal["On", "Off"] | None = None
    TriggerSource: Literal["Software", "Timer0End"] | None = None
    SensorShutterMode: Literal["Global", "Rolling"] | None = None
    CompressionRatio: Positive | None = None
    SelectionMatrix: Matrix | None = None
    Patterns: PatternSet | None = None


@dataclass(frozen=True)
class Features:
    """`exposure_s` is None until it is set; the camera's own is the one for which its light is stated."""

    camera: Camera
    interface: Interface
    exposure_s: float | None = None
    source: str = "Software"

    def changed(self, values: Mapping[str, Any]) -> Features:
        """All of the changes, or an error."""
        new = _Writable.checked(dict(values))
        interface = dict(self.interface)
        camera = self.camera.programmed({name: getattr(new, name) for name in new.model_fields_set})
        if "AcquisitionFrameRate" in values:
            interface["frame_rate_hz"] = new.AcquisitionFrameRate
        source = new.TriggerSource or self._source
        is_on = new.TriggerMode == "On" if new.TriggerMode else self.interface.trigger != "free"
        camera = self.camera if dict(camera) == dict(self.camera) else camera
        interface["trigger"] = _SOURCES[source] if is_on else "free"
        exposure_s = new.ExposureTime / 1e6 if new.ExposureTime else self.exposure_s
        return Features(camera, Interface.checked(interface), exposure_s, source)

    @property
    def _source(self) -> str:
        return next((name for name, kind in _SOURCES.items() if kind == self.interface.trigger), self.source)

    def named(self, mode: Mode) -> dict[str, Any]:
        """The values in force, which the clock may have rounded."""
        settings = mode.setup.settings
        _, height, width = mode.setup.operator.shape
        fastest, wanted = settings["frame_rate_hz"], self.interface.frame_rate_hz
        is_paced = wanted and (wanted < fastest or self.interface.trigger == "timer")
        named = {"DeviceModelName": self.camera.kind, "Width": width, "Height": height}
        named |= {"ExposureTime": 1e6 * settings["exposure_s"], "AcquisitionFrameRate": wanted if is_paced else fastest}
        named |= {"TriggerMode": "Off" if self.interface.trigger == "free" else "On", "TriggerSource": self._source}
        return named | {"CompressionRatio": settings["ratio"]} | self.camera.features()

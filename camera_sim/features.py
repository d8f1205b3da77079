"""A device's settings, under the names of GenICam's Standard Features Naming Convention."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from camera_sim.block_sensor import BlockSensor, Matrix
from camera_sim.link import Interface
from camera_sim.mode import Mode
from camera_sim.optics import SinglePixelCamera
from recon.measurement.errors import InputError
from recon.measurement.settings import Positive, Real, Settings

Camera = BlockSensor | SinglePixelCamera
_SOURCES = {"Software": "software", "Timer0End": "timer"}


class _Writable(Settings):
    ExposureTime: Annotated[Real, Field(ge=0.1, le=1e9)] | None = None
    AcquisitionFrameRate: Positive | None = None
    TriggerMode: Literal["On", "Off"] | None = None
    TriggerSource: Literal["Software", "Timer0End"] | None = None
    SensorShutterMode: Literal["Global", "Rolling"] | None = None
    CompressionRatio: Positive | None = None
    SelectionMatrix: Matrix | None = None


@dataclass(frozen=True)
class Features:
    """`exposure_s` is None until it is set; the camera's own is the one for which its light is stated."""

    camera: Camera
    interface: Interface
    exposure_s: float | None = None
    source: str = "Software"

    def changed(self, values: Mapping[str, Any]) -> "Features":
        """All of the changes, or an error."""
        new, camera, interface = _Writable.checked(dict(values)), dict(self.camera), dict(self.interface)
        if isinstance(self.camera, SinglePixelCamera) and (new.SensorShutterMode or new.SelectionMatrix):
            raise InputError("a single-pixel camera has no shutter mode or selection matrix")
        if new.CompressionRatio and new.CompressionRatio != camera["ratio"]:
            camera |= {"ratio": new.CompressionRatio} | (
                {"selection_matrix": None} if "selection_matrix" in camera else {}
            )
        if "SelectionMatrix" in values and "selection_matrix" in camera:
            camera["selection_matrix"] = new.SelectionMatrix
        if new.SensorShutterMode:
            camera["shutter"] = new.SensorShutterMode
        if "AcquisitionFrameRate" in values:
            interface["frame_rate_hz"] = new.AcquisitionFrameRate
        source = new.TriggerSource or self._source
        is_on = new.TriggerMode == "On" if new.TriggerMode else self.interface.trigger != "free"
        return replace(
            self,
            camera=self.camera if camera == dict(self.camera) else self.camera.checked(camera),
            interface=Interface.checked(interface | {"trigger": _SOURCES[source] if is_on else "free"}),
            exposure_s=new.ExposureTime / 1e6 if new.ExposureTime else self.exposure_s,
            source=source,
        )

    @property
    def _source(self) -> str:
        return next((name for name, kind in _SOURCES.items() if kind == self.interface.trigger), self.source)

    def named(self, mode: Mode) -> dict[str, Any]:
        """The values in force, which the clock may have rounded."""
        settings, (_, height, width) = mode.setup.settings, mode.setup.operator.shape
        fastest, wanted = settings["frame_rate_hz"], self.interface.frame_rate_hz
        values = {
            "DeviceModelName": self.camera.kind,
            "Width": width,
            "Height": height,
            "ExposureTime": 1e6 * settings["exposure_s"],
            "AcquisitionFrameRate": wanted
            if wanted and (wanted < fastest or self.interface.trigger == "timer")
            else fastest,
            "TriggerMode": "Off" if self.interface.trigger == "free" else "On",
            "TriggerSource": self._source,
            "CompressionRatio": settings["ratio"],
        }
        if isinstance(self.camera, BlockSensor):
            values["SensorShutterMode"] = self.camera.shutter.capitalize()
        return values

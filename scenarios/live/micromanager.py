"""A camera for pymmcore-plus, so that Micro-Manager scripts run on the simulator."""

from typing import Any

import numpy as np

import recon
from camera_sim.device.device import Controls
from recon.diagnosis.information import lack_of
from recon.estimate import as_image
from recon.formats.libraries import optional
from recon.measurement.basics import Array
from recon.solve import solve_frames
from recon.solvers.options import Options
from scenarios.config.loading import Given, Overrides, resolved
from scenarios.live.client import RemoteCamera

_ATTEMPTS = 100
_FULL_SCALE = 2**14  # leaves room for four times the scenario's exposure
_Base: Any = optional("pymmcore_plus.experimental.unicore", "micromanager").SimpleCameraDevice


class MicroManagerCamera(_Base):
    """Each image is one triggered frame, reconstructed. Full scale at the first exposure time is 16,384.

    Args:
        source: A scenario, or the address of a served camera.
    """

    def __init__(self, source: Given, overrides: Overrides = None) -> None:
        super().__init__()
        is_served = str(source).startswith("tcp://")
        self.camera: Controls = RemoteCamera(str(source)) if is_served else resolved(source, overrides)[0].live_device()
        self._features = self.camera.set(TriggerMode="On", TriggerSource="Software")
        self._first_exposure_s = self._features["ExposureTime"] / 1e6
        self.camera.start()
        self._shape = as_image(np.empty(self._measurement().operator.shape)).shape
        self.register_property("Effort", default_value="fast", allowed_values=["linear", "fast", "normal", "best"])
        self.register_property(
            "CompressionRatio",
            property_type=float,
            getter=lambda _: self._features["CompressionRatio"],
            setter=lambda _, ratio: self._features.update(self.camera.set(CompressionRatio=ratio)),
        )

    def load_into(self, core: Any, label: str = "Camera") -> None:
        """Become a `UniMMCore`'s camera. If it has no shutter, it is told so, since single exposures would try to close one."""
        core.loadPyDevice(label, self)
        core.initializeDevice(label)
        core.setCameraDevice(label)
        core.setAutoShutter(bool(core.getShutterDevice()))

    def get_exposure(self) -> float:
        return float(self._features["ExposureTime"] / 1e3)

    def set_exposure(self, exposure: float) -> None:
        self._features = self.camera.set(ExposureTime=1e3 * exposure)

    def sensor_shape(self) -> tuple[int, ...]:
        return self._shape

    def dtype(self) -> type[np.uint16]:
        return np.uint16

    def snap(self, buffer: Array) -> dict[str, Any]:
        measurement = self._measurement()
        effort = self.get_property_value("Effort")
        facts = {"FrameID": str(measurement[0].number), "Timestamp": str(measurement[0].timestamp_ns)}
        if lack := lack_of(frame := measurement[0]):
            facts["Warning"] = lack.reason
            if lack.is_total:  # a camera must go on, and an exposure loop needs to see white
                buffer[:] = (2**16 - 1) * np.any(frame.used & (frame.setup.noise.bounds(frame.readings) > 0))
                return facts
        method, options = ("linear", Options()) if effort == "linear" else ("auto", Options(effort=effort))
        image = next(solve_frames(measurement, method, options, None, quiet=True)).image
        scale = _FULL_SCALE * measurement.settings["exposure_s"] / self._first_exposure_s
        buffer[:] = np.clip(np.rint(scale * image), 0, 2**16 - 1)
        return facts

    def shutdown(self) -> None:
        self.camera.stop()

    def _measurement(self) -> recon.Measurement:
        """A frame that the link loses is taken again."""
        for _ in range(_ATTEMPTS):
            if frame := self.camera.snap():
                return recon.Measurement.of([frame])
        raise recon.InputError(f"the camera lost {_ATTEMPTS} frames in a row")

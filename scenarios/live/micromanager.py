"""A camera for pymmcore-plus, so that Micro-Manager scripts run on the simulator."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import recon
from camera_sim.device.device import Controls
from recon.diagnosis.information import lack_of
from recon.estimate import as_image
from recon.formats.libraries import optional
from recon.measurement import Frame
from recon.measurement.basics import Array
from recon.solve import solve_frames
from recon.solvers.options import Options
from scenarios.config.loading import Given, Overrides, resolved
from scenarios.live.client import RemoteCamera

_ATTEMPTS = 100
_EFFORTS = ["linear", "live", "fast", "normal", "best"]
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
        self._shape = as_image(np.empty(self._frame().setup.operator.shape)).shape
        self._stream: Iterator[recon.Estimate] = iter(())
        self._waiting: deque[Frame] = deque()
        for name, effort in (("Effort", "fast"), ("StreamEffort", "live")):
            self.register_property(name, default_value=effort, allowed_values=_EFFORTS)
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

    def start_sequence(self, n: int | None, get_buffer: Any) -> Iterator[Mapping[str, Any]]:
        """Micro-Manager asks for a single image as a sequence of one."""
        effort = self.get_property_value("Effort" if n == 1 else "StreamEffort")
        method, options = ("linear", Options()) if effort == "linear" else ("auto", Options(effort=effort))
        self._stream = solve_frames(iter(self._waiting.popleft, None), method, options, None, quiet=True)
        yield from super().start_sequence(n, get_buffer)

    def snap(self, buffer: Array) -> dict[str, Any]:
        frame = self._frame()
        facts = {"FrameID": str(frame.number), "Timestamp": str(frame.timestamp_ns)}
        if lack := lack_of(frame):
            facts["Warning"] = lack.reason
            if lack.is_total:  # a camera must go on, and an exposure loop needs to see white
                buffer[:] = (2**16 - 1) * np.any(frame.used & (frame.setup.noise.bounds(frame.readings) > 0))
                return facts
        self._waiting.append(frame)
        scale = _FULL_SCALE * frame.setup.settings["exposure_s"] / self._first_exposure_s
        buffer[:] = np.clip(np.rint(scale * next(self._stream).image), 0, 2**16 - 1)
        return facts

    def shutdown(self) -> None:
        self.camera.stop()

    def _frame(self) -> Frame:
        """A frame that the link loses is taken again."""
        for _ in range(_ATTEMPTS):
            if frame := self.camera.snap():
                return frame
        raise recon.InputError(f"the camera lost {_ATTEMPTS} frames in a row")

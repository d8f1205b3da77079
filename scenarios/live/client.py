"""A served camera, with the controls of a local one."""

import json
from collections import deque
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

import recon
from camera_sim.device.device import Controls
from recon.formats.libraries import optional
from recon.measurement import Frame, InputError, Setup
from scenarios.live import wire

_BATCH_FRAMES = 256


class RemoteCamera(Controls):
    """Connect to `fewphoton serve`, at an address such as tcp://127.0.0.1:5555.

    Args:
        patience_s: How long to wait for a reply before giving up.
    """

    def __init__(self, address: str, patience_s: float = 5.0) -> None:
        zmq = optional("zmq", "live")
        self.address = address if "://" in address else f"tcp://{address}"
        self.patience_s = patience_s
        self._socket = zmq.Context.instance().socket(zmq.REQ)
        self._socket.linger = 0
        self._frames: deque[Frame] = deque()
        self._setup: Setup | None = None
        self._setup_number, self._run = -1, None
        try:
            self._socket.connect(self.address)
        except zmq.ZMQError as error:
            self.close()
            raise InputError(f"'{address}' should be an address such as tcp://127.0.0.1:5555") from error
        described = self._ask("Describe")[0]
        if described.get("protocol") != wire.PROTOCOL:
            self.close()
            raise InputError(
                f"{address} speaks protocol {described.get('protocol')}, not {wire.PROTOCOL}; use the same fewphoton at both ends"
            )
        self.scenario = str(described["scenario"])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def get(self) -> dict[str, Any]:
        return dict(self._ask("Describe")[0]["features"])

    def set(self, /, **features: Any) -> dict[str, Any]:
        return dict(self._ask("Set", features=features)[0]["features"])

    def arm(self) -> None:
        self._ask("AcquisitionArm")

    def start(self, frames: int | None = None) -> None:
        self._run = self._ask("AcquisitionStart", frames=frames)[0]["run"]
        self._frames.clear()

    def stop(self) -> dict[str, Any]:
        self._ask("AcquisitionStop")
        return self.status()

    def trigger(self, at_ns: int | None = None) -> None:
        self._ask("TriggerSoftware", at_ns=at_ns)

    def status(self) -> dict[str, Any]:
        status = dict(self._ask("Status")[0]["status"])
        return status | {"waiting": status["waiting"] + len(self._frames)}

    def grab(self, timeout_s: float = 1.0) -> Frame | None:
        if not self._frames:
            known = {"run": self._run, "setup": self._setup_number}
            reply, parts = self._ask("GetFrames", most=_BATCH_FRAMES, timeout_s=timeout_s, **known)
            if len(parts) % 3:
                self._setup, self._setup_number = wire.unpack_setup(parts.pop()), reply["setup"]
            for index, header in enumerate(reply["frames"]):
                if self._setup is None:
                    raise InputError(f"{self.address} sent frames without their setup")
                self._frames.append(wire.unpack_frame(header, parts[3 * index : 3 * index + 3], self._setup).checked())
        return self._frames.popleft() if self._frames else None

    def pictures(self, count: int, effort: str = "live") -> Iterator[recon.Estimate]:
        """Run an acquisition, and yield a picture from each frame that arrives."""
        return recon.reconstruct_frames(self.frames(count), effort=effort)

    def _ask(self, command: str, **keys: Any) -> tuple[dict[str, Any], list[bytes]]:
        if self._socket.closed:
            raise InputError(f"the connection to {self.address} is closed")
        request = json.dumps({"command": command, **keys}, default=lambda value: np.asarray(value).tolist())
        self._socket.send(request.encode())
        try:
            if not self._socket.poll(1000 * (self.patience_s + keys.get("timeout_s", 0))):
                raise InputError(f"no camera answers at {self.address} in {self.patience_s:g} s; run fewphoton serve")
            head, *parts = self._socket.recv_multipart()
        except BaseException:
            self.close()  # a reply that is still due would be taken for the next one's
            raise
        if not (reply := wire.parse(head)).get("ok"):
            raise InputError(f"{self.address}: {reply.get('error')}")
        return reply, parts

"""`serve`: one thread that keeps the camera's clock and answers requests. It never waits for a client."""

import json
import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from camera_sim import Device
from recon.formats.libraries import optional
from recon.measurement import InputError, Setup
from recon.measurement.basics import check_size, unknown_name
from recon.measurement.basics.settings import Count, NonNegative, Settings, Whole
from scenarios.config.loading import Given, Overrides, resolved
from scenarios.live import wire

_IDLE_S = 0.05  # the longest sleep, which bounds how long a shutdown takes
_BATCH_S = 0.02  # the longest spent on one reply, beyond its first frame
_MOST_WAITING = 64
_DISCONNECT_BYTES = 2**28  # ZeroMQ holds a message whole, so a larger one can only be refused by hanging up


class _GetFrames(Settings):
    most: Annotated[Count, Field(le=1024)] = 1
    timeout_s: Annotated[NonNegative, Field(le=10)] = 1.0
    run: Whole | None = None
    setup: Whole | None = None


@dataclass(frozen=True)
class _Waiting:
    envelope: list[bytes]
    request: _GetFrames
    deadline: float
    last_tick: int


class _Server:
    def __init__(self, device: Device, scenario: str, socket: Any) -> None:
        self.device, self.socket = device, socket
        self.waiting: list[_Waiting] = []
        self.run = self.setup_number = 0
        self.setup: Setup | None = None
        self.commands: dict[str, tuple[tuple[str, ...], Callable[..., Any]]] = {
            "Describe": ((), lambda: {"protocol": wire.PROTOCOL, "scenario": scenario, "features": device.get()}),
            "Set": (("features",), self._set),
            "AcquisitionArm": ((), device.arm),
            "AcquisitionStart": (("frames",), self._start),
            "AcquisitionStop": ((), lambda: {"status": device.stop()}),
            "TriggerSoftware": (("at_ns",), device.trigger),
            "Status": ((), lambda: {"status": device.status()}),
        }

    def step(self) -> None:
        idle_s = self.device.catch_up()
        if self.waiting and self._answer(self.waiting[0]):
            del self.waiting[0]
            idle_s = 0
        if (self.waiting and not self.device.paced) or self.device.develop_ahead():  # while the client is busy
            idle_s = 0
        if 0 < idle_s < 0.001:  # a poll counts whole milliseconds
            time.sleep(idle_s)
        if self.socket.poll(math.floor(1000 * min(idle_s, _IDLE_S))):
            self._handle(self.socket.recv_multipart())

    def _handle(self, parts: list[bytes]) -> None:
        start = 2 if len(parts) > 2 and not parts[1] else 1  # a REQ socket adds an empty part
        envelope, body = parts[:start], parts[start:]
        try:
            check_size("the request", [sum(map(len, body))], wire.MOST_REQUEST_BYTES, "bytes")
            if len(body) != 1:
                raise InputError(f"a request has one part, not {len(body)}")
            request = wire.parse(body[0])
            if (name := str(request.pop("command", ""))[:80]) == "GetFrames":
                self._enqueue(envelope, _GetFrames.checked(request))
                return
            if name not in self.commands:
                raise InputError(unknown_name("command", name, [*self.commands, "GetFrames"]))
            keys, action = self.commands[name]
            for key in request.keys() - set(keys):
                raise InputError(unknown_name("key", key[:80], ["command", *keys]))
            self._reply(envelope, {"ok": True, **(action(**request) or {})})
        except Exception as error:
            if not isinstance(error, InputError):  # a fault of ours, but no reason to stop serving the others
                logging.getLogger("fewphoton").exception("A request failed.")
            self._reply(envelope, {"ok": False, "error": str(error)[:1000] or type(error).__name__})

    def _set(self, features: Any = None) -> dict[str, Any]:
        if not isinstance(features, dict):
            raise InputError('Set needs features, such as {"ExposureTime": 1000}')
        return {"features": self.device.set(**features)}

    def _start(self, frames: Any = None) -> dict[str, Any]:
        self.device.start(frames)
        self.run += 1
        for waiting in self.waiting:
            self._reply(waiting.envelope, {"ok": False, "error": "another client has started the camera again"})
        self.waiting.clear()
        return {"run": self.run}

    def _enqueue(self, envelope: list[bytes], request: _GetFrames) -> None:
        if request.run not in (None, self.run):
            raise InputError("another client has started the camera again")
        if len(self.waiting) >= _MOST_WAITING:
            raise InputError(f"{_MOST_WAITING} requests for frames are waiting already")
        timeline = self.device.timeline
        last_tick = timeline.now + timeline.ticks(request.timeout_s)
        self.waiting.append(_Waiting(envelope, request, time.monotonic() + request.timeout_s, last_tick))

    def _answer(self, waiting: _Waiting) -> bool:
        """Reply if there are frames, or will be none in time. All frames of a reply share one setup."""
        device, timeline = self.device, self.device.timeline
        is_due = device.advance(waiting.last_tick, for_a_frame=True) if not device.paced else timeline.is_over
        if not (timeline.arrived or is_due or time.monotonic() >= waiting.deadline):
            return False
        headers, parts = [], []
        until = time.monotonic() + _BATCH_S
        if timeline.arrived and timeline.arrived[0].mode.setup is not self.setup:
            self.setup = timeline.arrived[0].mode.setup
            self.setup_number = self.setup_number + 1
        while timeline.arrived and timeline.arrived[0].mode.setup is self.setup and (received := device.receive(0)):
            header, own = wire.pack_frame(received)
            headers.append(header)
            parts += own
            if len(headers) == waiting.request.most or time.monotonic() > until:
                break
        if headers and self.setup and waiting.request.setup not in (None, self.setup_number):
            parts.append(wire.pack_setup(self.setup))
        self._reply(waiting.envelope, {"ok": True, "setup": self.setup_number, "frames": headers}, parts)
        return True

    def _reply(self, envelope: list[bytes], message: dict[str, Any], parts: list[Any] | None = None) -> None:
        """A router discards what a client that is gone, or isn't reading, can't take."""
        self.socket.send_multipart([*envelope, json.dumps(message).encode(), *(parts or ())])


def serve(
    scenario: Given,
    port: int = 0,
    overrides: Overrides = None,
    *,
    host: str = "127.0.0.1",
    paced: bool = True,
    ready: Callable[[str], object] | None = None,
    until: threading.Event | None = None,
) -> None:
    """Serve a scenario's camera until `until` is set, or for ever.

    Args:
        port: 0 picks a free one.
        paced: Follow the wall clock. Otherwise time passes only while a client waits for frames.
        ready: Told the address, once clients are answered.
    """
    zmq = optional("zmq", "live")
    scenario, _ = resolved(scenario, overrides)
    device = scenario.live_device(paced)
    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.linger, socket.sndhwm, socket.rcvhwm, socket.maxmsgsize = 0, 16, 16, _DISCONNECT_BYTES
        try:
            socket.bind(f"tcp://{'127.0.0.1' if host == 'localhost' else host}:{port or '*'}")
        except zmq.ZMQError as error:
            raise InputError(f"can't listen on {host}:{port} ({error}); choose another --port or --host") from error
        device.arm()
        device.stop()
        server = _Server(device, scenario.toml(), socket)
        if ready:
            ready(socket.last_endpoint.decode())
        while not (until and until.is_set()):
            server.step()

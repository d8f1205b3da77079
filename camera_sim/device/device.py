"""A simulated camera that behaves like a real one: it runs on its own clock, and what it loses is counted."""

import bisect
import math
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any, Protocol

import numpy as np

from camera_sim.camera import Camera
from camera_sim.device.features import Features
from camera_sim.device.link import Faults, Interface, Transfer, checksums, with_bit_errors
from camera_sim.device.timing import DELIVERED, LOSSES, Shot, Timeline
from camera_sim.scenes.light import as_scene
from recon.measurement import Frame, InputError
from recon.measurement.basics import Array, stream
from recon.measurement.basics.errors import MAX_FRAMES

_PATIENCE_S = 0.2  # the longest that one call simulates, so that a slow model can still be stopped
_MOST_BYTES_AHEAD = 2**25  # of the scenes of frames that are developed before they are taken
_LATENESS_MS = np.geomspace(1e-3, 1e7, 501).tolist()  # a histogram's edges, 5 % apart


def counters_of(status: dict[str, Any]) -> dict[str, Any]:
    """The part of a status that still means something once the acquisition is over."""
    return {name: value for name, value in status.items() if name not in ("state", "pending", "waiting")}


class Controls(Protocol):
    """What a program can do with a camera, here or across the wire."""

    def get(self) -> dict[str, Any]:
        """The features in force."""

    def set(self, /, **features: Any) -> dict[str, Any]:
        """Change features, from the next exposure on. Returns those in force."""

    def arm(self) -> None:
        """Prepare, so that the first frame after `start` is on time."""

    def start(self, frames: int | None = None) -> None:
        """Begin an acquisition of this many frames, or an endless one. Time, numbers and counters start at 0."""

    def stop(self) -> dict[str, Any]:
        """End it at once, and return the status. Frames that have arrived can still be grabbed."""

    def trigger(self, at_ns: int | None = None) -> None:
        """A software trigger, now or at a time on the camera's clock."""

    def grab(self, timeout_s: float = 1.0) -> Frame | None:
        """The next frame, or None if none comes in this time on the camera's clock."""

    def status(self) -> dict[str, Any]:
        """The state and the counters. produced = delivered + dropped + pending."""

    def snap(self) -> Frame | None:
        """Trigger one frame and wait for it. None if it is lost."""
        before = self.status()
        self.trigger()
        while not (frame := self.grab(0.1)):
            status = self.status()
            if status["state"] != "running" or any(status[key] > before[key] for key in ("dropped", "missed_triggers")):
                return self.grab(0)
        return frame

    def frames(self, count: int) -> Generator[Frame]:
        """Run an acquisition, and yield the frames that arrive. A camera that waits for software triggers gets them."""
        features = self.get()
        by_hand = (features["TriggerMode"], features["TriggerSource"]) == ("On", "Software")
        self.start(count)
        try:
            while True:
                if frame := self.snap() if by_hand and self.status()["state"] == "running" else self.grab():
                    yield frame
                elif (status := self.status())["state"] != "running" and not status["waiting"]:
                    return
        except GeneratorExit:
            with suppress(InputError):
                self.stop()
            raise


class Device(Controls):
    """A camera facing a scene. It runs in virtual time, which passes only in `grab` and `wait`, unless it is `paced`.

    Args:
        paced: Follow the wall clock, and keep count of how late frames are handed over.
    """

    def __init__(
        self,
        camera: Camera,
        scene: Any,
        seed: int = 0,
        interface: Interface | None = None,
        faults: Faults | None = None,
        paced: bool = False,
    ) -> None:
        if not isinstance(camera, Camera):
            raise InputError("only the cameras run as live devices")
        light = as_scene(scene, max(2, camera.frame_count()))
        self.seed, self.paced = seed, paced
        self.faults = faults or Faults.checked({})
        self._features = Features(camera.pinned(light.shape), interface or Interface.checked({}))
        self.mode = self._features.camera.mode(light, seed)
        self._light = light.paced(float(self.mode.period / self.mode.clock_hz), camera.frame_count())
        columns = 0 if self.mode.columns is None else light.shape[2]
        if max(self.faults.dead_columns, default=-1) >= columns:
            raise InputError(f"faults.dead_columns counts from 0, and this camera has {columns} column ADCs")
        self.timeline = Timeline(self.mode, self._features.interface, self.faults, seed, 0)
        self._flux: Array = np.zeros(light.shape)
        self._developed: deque[tuple[Transfer, Array]] = deque()  # the first of the frames that have arrived
        self._armed = False
        self._began_ns = 0
        self._lateness = [0] * (len(_LATENESS_MS) + 1)

    def get(self) -> dict[str, Any]:
        return self._features.named(self.mode)

    def set(self, /, **features: Any) -> dict[str, Any]:
        old, new = self._features, self._features.changed(features)
        mode = self.mode
        if (new.camera, new.exposure_s) != (old.camera, old.exposure_s):
            mode = new.camera.model_copy(update={"frames": 1}).mode(self._light, self.seed, new.exposure_s)
        self.catch_up()
        self._features, self.mode = new, mode
        self.timeline.reconfigure(mode, new.interface)
        return self.get()

    def arm(self) -> None:
        if not self._armed:
            self.mode.capture(0, 0)  # loads the kernels
        self._armed = True

    def start(self, frames: int | None = None) -> None:
        if frames is not None and (type(frames) is not int or not 1 <= frames <= MAX_FRAMES):
            raise InputError(f"the number of frames is a whole number from 1 to {MAX_FRAMES:,}")
        self.arm()
        self.timeline = Timeline(self.mode, self._features.interface, self.faults, self.seed, frames)
        self._developed.clear()
        self._began_ns = time.monotonic_ns()
        self._lateness = [0] * len(self._lateness)

    def stop(self) -> dict[str, Any]:
        self.catch_up()
        self.timeline.abort()
        self._armed = False
        return self.status()

    def trigger(self, at_ns: int | None = None) -> None:
        self.catch_up()
        if self.timeline.is_over or self._features.interface.trigger != "software":
            raise InputError("a software trigger needs a running camera with TriggerMode On and TriggerSource Software")
        if at_ns is not None and (type(at_ns) is not int or not 0 <= at_ns < 2**63):
            raise InputError("a trigger's time is a whole number of nanoseconds")
        self.timeline.trigger(self.timeline.now if at_ns is None else round(at_ns * self.mode.clock_hz / 10**9))

    def wait(self, seconds: float) -> None:
        """Let time pass without taking frames."""
        self._run(seconds, for_a_frame=False)

    def grab(self, timeout_s: float = 1.0) -> Frame | None:
        return received.checked() if (received := self.receive(timeout_s)) else None

    def stream(self, count: int) -> Iterator[tuple[Frame, Array | None]]:
        """`frames`, each with its truth, as a camera's own `stream` gives them."""
        for index, frame in enumerate(self.frames(count)):
            yield frame, None if index and self.mode.is_still else np.moveaxis(self._flux, 0, -1)
        if not self.status()["delivered"]:
            raise InputError(f"the faults lose all of the {count} frames; take more, or lower their rates")

    def receive(self, timeout_s: float) -> Transfer | None:
        """The next frame as the link delivers it, before its checksums are checked."""
        self._run(timeout_s, for_a_frame=True)
        if not self.timeline.arrived:
            return None
        shot = self.timeline.arrived.popleft()
        received, self._flux = self._developed.popleft() if self._developed else self._develop(shot)
        if self.paced:
            late_ns = time.monotonic_ns() - self._began_ns - self.mode.nanoseconds(shot.ended or 0)
            self._lateness[bisect.bisect(_LATENESS_MS, late_ns / 1e6)] += 1
        return received

    def develop_ahead(self) -> bool:
        """Work out one more of the frames that wait, so that taking it is quick. Returns whether there was one."""
        arrived, done = self.timeline.arrived, len(self._developed)
        if done == len(arrived) or done * self._flux.nbytes > _MOST_BYTES_AHEAD:
            return False
        self._developed.append(self._develop(arrived[done]))
        return True

    def status(self) -> dict[str, Any]:
        self.catch_up()
        timeline, counts = self.timeline, self.timeline.counts
        dropped = sum(counts[name] for name in LOSSES)
        at_rest = "armed" if self._armed and not counts["produced"] else "idle"
        status: dict[str, Any] = {"state": at_rest if timeline.is_over else "running"}
        status["time_ns"] = self.mode.nanoseconds(timeline.now)
        status |= {"produced": counts["produced"], "delivered": counts[DELIVERED], "dropped": dropped}
        status |= {"pending": counts["produced"] - counts[DELIVERED] - dropped, "waiting": len(timeline.arrived)}
        status |= {name: counts[name] for name in (*LOSSES, "missed_triggers")}
        if any(self._lateness):
            shares = np.cumsum(self._lateness) / sum(self._lateness)
            for name, share in (("median", 0.5), ("p99", 0.99), ("p999", 0.999), ("max", 1.0)):
                status[f"lateness_{name}_ms"] = _LATENESS_MS[int(np.searchsorted(shares[:-2], share))]
        return status

    def catch_up(self) -> float:
        """Bring a paced camera up to the wall clock. Returns the seconds until it next has something to do."""
        if not self.paced or self.timeline.is_over:
            return math.inf
        clock_hz = self.mode.clock_hz
        now = (time.monotonic_ns() - self._began_ns) * clock_hz.numerator // (clock_hz.denominator * 10**9)
        self.advance(now)
        return max(0.0, (self.timeline.env.peek() - now) / float(clock_hz))

    def advance(self, tick: float, for_a_frame: bool = False) -> bool:
        """Simulate up to a tick, or until a frame waits, but not for long. Returns whether it got there."""
        timeline, env = self.timeline, self.timeline.env
        deadline = time.monotonic() + _PATIENCE_S
        while time.monotonic() < deadline:
            for _ in range(100):
                if timeline.is_over or (for_a_frame and timeline.arrived):
                    return True
                if env.peek() > tick or env.peek() == math.inf:
                    if env.now < tick < math.inf:
                        env.timeout(tick - env.now)
                        env.step()
                    return True
                env.step()
        return False

    def _run(self, seconds: float, for_a_frame: bool) -> None:
        timeline = self.timeline
        if not self.paced:
            tick = timeline.now + timeline.ticks(seconds)
            while not self.advance(tick, for_a_frame):
                pass
            return
        deadline = time.monotonic() + seconds
        while True:
            idle_s = self.catch_up()
            left_s = deadline - time.monotonic()
            if left_s <= 0 or (for_a_frame and (timeline.arrived or timeline.is_over)):
                return
            time.sleep(min(idle_s, left_s))

    def _develop(self, shot: Shot) -> tuple[Transfer, Array]:
        """A frame, and the flux that it saw, are a function of its shot alone. So lost ones cost no physics."""
        mode = shot.mode
        readings, flux = mode.capture(shot.number, shot.start)
        missing = None
        if self.faults.dead_columns and mode.columns is not None:
            missing = np.isin(mode.columns, self.faults.dead_columns)
            readings = readings * ~missing
        sums = checksums(readings)
        if rate := self.faults.bit_error_rate:
            readings = with_bit_errors(readings, rate, stream(self.seed, "bit errors", 0, shot.number))
        return Transfer(readings, sums, missing, mode.setup, shot.number, mode.nanoseconds(shot.start)), flux

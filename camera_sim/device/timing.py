"""When things happen in one acquisition: triggers, exposure, conversion, the FIFO and the link, in whole ticks.

SimPy schedules frames. Within one, the rows' conversions and the patterns' gates follow by arithmetic.
"""

import functools
import itertools
import math
from collections import Counter, deque
from collections.abc import Generator
from dataclasses import dataclass
from fractions import Fraction

import simpy

from camera_sim.camera import Mode
from camera_sim.device.link import Faults, Interface
from recon.measurement.basics import stream

Process = Generator[simpy.Event, object]
DELIVERED = "delivered"
LOSSES = ("fifo_overflows", "link_losses", "buffer_overflows", "aborted")
_REMEMBERED = 2000  # the first frames and missed triggers, for a report
_DRAWS = 1024


@dataclass(slots=True)
class Shot:
    """One frame's passage, in ticks. `fill` is the FIFO's, once the frame has reached it."""

    number: int
    mode: Mode
    start: int
    fill: int = 0
    sent: int | None = None
    ended: int | None = None
    fate: str | None = None

    @property
    def converted(self) -> int:
        return self.start + self.mode.exposure + self.mode.readout


@functools.lru_cache(maxsize=16)
def _draws(seed: int, purpose: str, run: int) -> list[float]:
    return list(stream(seed, purpose, 0, run).random(_DRAWS).tolist())


class Timeline:
    """`mode` and `interface` may be replaced at any time; a frame keeps those that were in force when it began."""

    def __init__(self, mode: Mode, interface: Interface, faults: Faults, seed: int, frames: int | None = None) -> None:
        self.mode, self.interface, self.faults, self.seed, self.frames = mode, interface, faults, seed, frames
        self.env = simpy.Environment()
        self.counts: Counter[str] = Counter()
        self.arrived: deque[Shot] = deque()
        self.history: list[Shot] = []
        self.missed: list[int] = []
        self._under_way: dict[int, Shot] = {}
        self._fifo: deque[Shot] = deque()
        self._exposed = self._converted = 0
        self._bits_per_tick = 0.0
        self._fit_link()
        self._source = self.env.process(self._triggers())

    @property
    def now(self) -> int:
        return int(self.env.now)

    @property
    def is_over(self) -> bool:
        return self._has_all and not self._under_way

    @property
    def _has_all(self) -> bool:
        return self.frames is not None and self.counts["produced"] >= self.frames

    def ticks(self, seconds: float) -> int:
        return round(Fraction(seconds) * self.mode.clock_hz)

    def reconfigure(self, mode: Mode, interface: Interface) -> None:
        retimed = (interface.trigger, interface.frame_rate_hz) != (self.interface.trigger, self.interface.frame_rate_hz)
        self.mode, self.interface = mode, interface
        self._fit_link()
        if retimed and self._source.is_alive:
            self._source.interrupt()

    def trigger(self, at: int) -> None:
        """A trigger is missed if it comes while the pixels are in use, or would end an exposure during a conversion."""
        jitter_s = self.faults.trigger_jitter_s
        late = jitter_s and self.ticks(jitter_s * self._chance("jitter", self.counts["triggers"]))
        self.counts["triggers"] += 1
        self.env.timeout(max(0, at - self.now) + int(late)).callbacks.append(self._triggered)

    def abort(self) -> None:
        """End it now. What hasn't arrived counts as lost."""
        self.frames = self.counts["produced"]
        for shot in list(self._under_way.values()):
            self._end(shot, "aborted")

    def _chance(self, purpose: str, number: int) -> float:
        return _draws(self.seed, purpose, number // _DRAWS)[number % _DRAWS]

    def _fit_link(self) -> None:
        if self.interface.link_bits_per_s:
            self._bits_per_tick = self.interface.link_bits_per_s / float(self.mode.clock_hz)
        else:
            made_per_tick = self.mode.frame_bits / (self.mode.readout or self.mode.exposure)
            self._bits_per_tick = max(self._bits_per_tick, 2 * made_per_tick)

    def _ready(self) -> int:
        return max(self._exposed, self._converted - self.mode.exposure)

    def _triggers(self) -> Process:
        while not self._has_all:
            try:
                yield from self._paced()
            except simpy.Interrupt:
                continue

    def _paced(self) -> Process:
        """Beats are multiples of the exact period, each rounded by itself."""
        env, origin = self.env, self.now
        rate_hz, kind = self.interface.frame_rate_hz, self.interface.trigger
        if kind == "software":
            yield env.event()
        shortest = Fraction(self.mode.period * (kind == "timer"))
        period = self.mode.clock_hz / Fraction(str(rate_hz)) if rate_hz else shortest
        above, below = period.as_integer_ratio()
        for beat in itertools.count():
            due = origin + beat * above // below
            while (wait := (due if kind == "timer" else max(due, self._ready())) - self.now) > 0:
                yield env.timeout(wait)
            if self._has_all:
                return
            if kind == "timer":
                self.trigger(due)
                yield env.timeout(0)
            else:
                origin += self.now - due  # a camera that fell behind its rate doesn't race to catch up
                self._expose()

    def _triggered(self, _: simpy.Event) -> None:
        if self._has_all:
            return
        if self.now >= self._ready():
            self._expose()
            return
        self.counts["missed_triggers"] += 1
        if len(self.missed) < _REMEMBERED:
            self.missed.append(self.now)

    def _expose(self) -> None:
        shot = Shot(self.counts["produced"], self.mode, self.now)
        self.counts["produced"] += 1
        self._under_way[shot.number] = shot
        if len(self.history) < _REMEMBERED:
            self.history.append(shot)
        self._exposed, self._converted = shot.start + self.mode.exposure, shot.converted
        self.env.timeout(self._converted - shot.start, shot).callbacks.append(self._queue)

    def _queue(self, event: simpy.Event) -> None:
        shot = event.value
        fits = len(self._fifo) < self.interface.fifo_frames
        assert isinstance(shot, Shot)
        shot.fill = len(self._fifo) + fits
        if not fits:
            self._end(shot, "fifo_overflows")
            return
        self._fifo.append(shot)
        if len(self._fifo) == 1:
            self._send()

    def _send(self) -> None:
        shot, faults = self._fifo[0], self.faults
        stalled = faults.stall_probability and self._chance("stall", shot.number) < faults.stall_probability
        stall = self.ticks(faults.stall_s) if stalled else 0
        shot.sent = self.now + stall
        self.env.timeout(stall + math.ceil(shot.mode.frame_bits / self._bits_per_tick)).callbacks.append(self._arrive)

    def _arrive(self, _: simpy.Event) -> None:
        shot = self._fifo.popleft()
        drops = self.faults.drop_probability
        if drops and self._chance("drop", shot.number) < drops:
            self._end(shot, "link_losses")
        elif len(self.arrived) >= self.interface.host_buffers:
            self._end(shot, "buffer_overflows")
        else:
            self._end(shot, DELIVERED)
        if self._fifo:
            self._send()

    def _end(self, shot: Shot, fate: str) -> None:
        if self._under_way.pop(shot.number, None):
            shot.ended, shot.fate = self.now, fate
            self.counts[fate] += 1
            if fate == DELIVERED:
                self.arrived.append(shot)

"""Protocols that fill a scan time: the space in which a design looks for the best one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recon.measurement.basics import Array

KEYS = ("echo_spacing_s", "echoes", "repetition_s", "averages", "acceleration")  # that can be limited
LEAST_ECHOES = 8
# The ranges that are searched, each evenly in its logarithm. Their centres are a good protocol for most tissue.
_READOUT_S = (0.0015, 0.009)
_TRAIN_T2S = {"mwf": (2.5, 9.0), "t2": (0.8, 6.0)}  # the train's length, by the map that is wanted
_RECOVERY_T1S = (0.7, 2.8)  # from the last echo to the next excitation
_DENSITY_WIDTH = (0.15, 1.0)
_ACCELERATION = {1: (1.0, 4.0), 2: (1.0, 8.0)}  # by the number of phase directions
_FORCED = 2.0  # times the top of that range, where time is short
_LEAST_LINES = 6  # of an echo
_LEAST_RECOVERY_T1S = 0.2
_MOST_ECHOES = 128
_REPETITION_STEP_S = 1e-3
DIMENSIONS = 5


@dataclass(frozen=True)
class Protocols:
    """
    Attributes:
        lines: That may be read, in all phase directions.
        directions: The number of those.
        time_s: To fill, with `extra_shots` that read nothing.
        slices: That share each repetition.
        t1_s, t2_s: Typical of the tissue that matters.
        least, most: Limits on `KEYS`.
    """

    map: str
    lines: int
    directions: int
    time_s: float
    extra_shots: int
    slices: int
    overhead_s: float
    least_lines: int
    t1_s: float
    t2_s: float
    least: Mapping[str, float]
    most: Mapping[str, float]

    def _ranges(self) -> Array:
        trains, recoveries = np.multiply(_TRAIN_T2S[self.map], self.t2_s), np.multiply(_RECOVERY_T1S, self.t1_s)
        return np.log(np.array([_READOUT_S, trains, recoveries, _ACCELERATION[self.directions], _DENSITY_WIDTH]))

    def _held(self, key: str, value: float) -> float:
        return max(self.least.get(key, -math.inf), min(self.most.get(key, math.inf), value))

    def at(self, point: Array) -> dict[str, Any]:
        """The scanner's keys near a point of the unit cube, and the scan's time. If nothing there fits, that is too long."""
        low, high = self._ranges().T
        readout_s, train_s, recovery_s, acceleration, width = np.exp(low + point * (high - low)).tolist()
        spacing_s = self._held("echo_spacing_s", round(self.overhead_s + readout_s, 4))
        shortest_wait_s = _LEAST_RECOVERY_T1S * self.t1_s
        room_s = (self.most.get("repetition_s", math.inf) - shortest_wait_s) / self.slices - 2 * spacing_s
        echoes = int(self._held("echoes", np.clip(min(train_s, room_s) / spacing_s, LEAST_ECHOES, _MOST_ECHOES)))
        busy_s = max(self.slices * (echoes + 2) * spacing_s, echoes * spacing_s + shortest_wait_s)
        least_s = max(busy_s, self.least.get("repetition_s", 0))
        wanted_s = max(least_s, self._held("repetition_s", echoes * spacing_s + recovery_s))
        fastest = self.most.get("acceleration", _FORCED * _ACCELERATION[self.directions][1])
        most = max(1, math.floor(self.lines / max(1, self.least.get("acceleration", 1))))
        fewest = min(self.lines, max(math.ceil(self.lines / max(1, fastest)), self.least_lines, _LEAST_LINES))
        shots = math.floor(self.time_s / wanted_s) - self.extra_shots
        averages = int(self._held("averages", np.clip(round(shots * acceleration / self.lines), 1, 10**4)))
        lines = max(fewest, min(most, shots // max(1, averages)))
        filling_s = _REPETITION_STEP_S * math.floor(
            self.time_s / (averages * lines + self.extra_shots) / _REPETITION_STEP_S
        )
        longest_s = min(100, self.most.get("repetition_s", math.inf))
        repetition_s = round(
            max(_REPETITION_STEP_S * math.ceil(least_s / _REPETITION_STEP_S - 1e-9), min(longest_s, filling_s)), 6
        )
        keys = {"echo_spacing_s": spacing_s, "echoes": echoes, "repetition_s": repetition_s, "averages": averages}
        keys |= {"acceleration": self.lines / lines, "density_width": round(width, 2)}
        return keys | {"scan_time_s": repetition_s * (averages * lines + self.extra_shots)}

    def point_of(self, keys: Mapping[str, Any]) -> Array:
        """Where a protocol really lies, since whole numbers and limits move it. It may be outside the cube."""
        train_s = keys["echoes"] * keys["echo_spacing_s"]
        values = [keys["echo_spacing_s"] - self.overhead_s, train_s, keys["repetition_s"] - train_s]
        low, high = self._ranges().T
        point = (np.log([*values, keys["acceleration"], keys["density_width"]]) - low) / (high - low)
        point[-1] = 0.5 + (point[-1] - 0.5) * (1 - 1 / keys["acceleration"])  # with all lines read, it does nothing
        return np.asarray(point)

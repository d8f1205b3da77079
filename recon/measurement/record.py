"""The measurement: readings, with the operator that made them and their noise."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from recon.measurement.basics import Array, InputError, Sides, check_size, dimensions
from recon.measurement.basics.errors import MAX_FRAMES
from recon.measurement.noise.base import Noise
from recon.measurement.operators.base import Operator


@dataclass(frozen=True)
class Setup:
    """The instrument's state for a run of frames. `settings` is what it reports of itself, such as its exposure."""

    operator: Operator
    noise: Noise
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if "slice" in self.operator.shape.axes and not self.operator.is_volume:
            raise InputError("a frame holds one slice; give a volume's slices as frames")
        self.noise.check_operator(self.operator)


@dataclass(frozen=True, eq=False)
class Frame:
    """One exposure's readings, in the operator's `reading_shape`. Those where `valid` is false may hold anything."""

    readings: Array
    setup: Setup
    valid: Array | None = None
    number: int = 0
    timestamp_ns: int = 0

    def __post_init__(self) -> None:
        operator = self.setup.operator
        if self.readings.dtype.kind not in "iufc":
            raise InputError(f"readings must be numbers, not {self.readings.dtype}")
        for name, array in (("readings", self.readings), ("valid", self.valid)):
            if array is not None:
                _check_shape(name, array.shape, operator.reading_shape, operator)
        used = self.readings if self.valid is None else self.readings[self.valid]
        if used.dtype.kind in "fc" and not np.isfinite(used).all():
            raise InputError(f"{np.count_nonzero(~np.isfinite(used))} of the readings are NaN or infinite")
        self.setup.noise.check_readings(used, operator)

    def stored_truth(self, truth: Array) -> Array:
        """A picture of the scene as files hold it: [y, x, channel] or [slice, y, x, channel], in single precision."""
        channels, *sides = self.setup.operator.shape
        if truth.shape != (*sides, channels) and (truth.shape, channels) != (tuple(sides), 1):
            raise InputError(f"the truth is {dimensions(truth.shape)}, the image {dimensions([*sides, channels])}")
        return truth.reshape(*sides, channels).astype(np.complex64 if np.iscomplexobj(truth) else np.float32)

    @property
    def used(self) -> Array:
        """Marks the readings that count: those that are valid, and that the operator takes."""
        valid = np.ones(self.readings.shape, bool) if self.valid is None else self.valid
        return self.setup.operator.taken(valid)

    @property
    def used_readings(self) -> Array:
        """Those readings in a row, without a copy if they are all."""
        return self.readings.reshape(-1) if (used := self.used).all() else self.readings[used]

    def thinned(self, readings: int, rng: np.random.Generator) -> Frame:
        """With only about this many readings, where its operator then has less work."""
        operator, kept = self.setup.operator.thinned(readings, rng)
        valid = None if self.valid is None else self.valid[kept]
        return replace(self, readings=self.readings[kept], setup=replace(self.setup, operator=operator), valid=valid)


@dataclass(frozen=True, eq=False)
class Measurement:
    """Frames of readings that describe themselves. It has a length, and indexing gives a `Frame`.

    Attributes:
        readings: [frame, *operator.reading_shape]. Frames with fewer readings than others are padded at the end.
        valid: Like `readings`; false where one is missing or spoilt. None if all are good.
        changes: The setup in force from each of these frames on.
        numbers: The camera's count of each frame. Gaps are frames that were lost.
    """

    readings: Array
    operator: Operator
    noise: Noise
    valid: Array | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    changes: Mapping[int, Setup] = field(default_factory=dict)
    numbers: Array | None = None
    timestamps_ns: Array | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.operator, Operator) or not isinstance(self.noise, Noise):
            raise InputError("a measurement takes readings, an operator and a noise model, in that order")
        if isinstance(self.readings, list | tuple):
            raise InputError("the readings must be a NumPy array")
        axes = ("frame", *self.operator.reading_axes)
        if self.readings.ndim != len(axes) or not len(self):
            raise InputError(f"readings are {dimensions(self.readings.shape)}, but should be {' x '.join(axes)}")
        check_size("the measurement", [len(self)], MAX_FRAMES, "frames")
        operators = [self.operator, *(setup.operator for setup in self.changes.values())]
        check_alike(operators)
        largest = tuple(map(max, zip(*(operator.reading_shape for operator in operators), strict=True)))
        _check_shape("readings", self.readings.shape[1:], largest, self.operator)
        if self.valid is not None and self.valid.shape != self.readings.shape:
            raise InputError(f"valid is {dimensions(self.valid.shape)}, readings {dimensions(self.readings.shape)}")
        if any(values is not None and values.shape != (len(self),) for values in (self.numbers, self.timestamps_ns)):
            raise InputError(f"there must be one number and one timestamp for each of the {len(self)} frames")
        if isinstance(self.readings, np.ndarray):  # frames still on disk are checked as they are read
            for _ in self:
                pass

    def __len__(self) -> int:
        return len(self.readings)

    def __getitem__(self, index: int) -> Frame:
        index = range(len(self))[index]
        since = max((start for start in self.changes if start <= index), default=None)
        return self._frame(index, self._first_setup if since is None else self.changes[since])

    def __iter__(self) -> Iterator[Frame]:
        return (self._frame(index, setup) for index, setup in enumerate(self.setups()))

    def setups(self) -> Iterator[Setup]:
        """Each frame's, without reading it."""
        setup = self._first_setup
        for index in range(len(self)):
            setup = self.changes.get(index, setup)
            yield setup

    @property
    def is_placed(self) -> bool:
        """Whether it says where in a scanner its frames lie."""
        return "affine" in self.settings

    def unblurred(self) -> Measurement:
        """The same readings, as those of the blurred scene."""
        changes = {at: replace(setup, operator=setup.operator.unblurred) for at, setup in self.changes.items()}
        return (
            self
            if self.operator.unblurred is self.operator
            else replace(self, operator=self.operator.unblurred, changes=changes)
        )

    @property
    def _first_setup(self) -> Setup:
        return Setup(self.operator, self.noise, self.settings)

    def _frame(self, index: int, setup: Setup) -> Frame:
        used = filled(setup.operator.reading_shape)
        valid = None if self.valid is None else np.asarray(self.valid[index][used], bool)
        number = index if self.numbers is None else int(self.numbers[index])
        timestamp_ns = 0 if self.timestamps_ns is None else int(self.timestamps_ns[index])
        return Frame(self.readings[index][used], setup, valid, number, timestamp_ns)

    @classmethod
    def of(cls, frames: Iterable[Frame], dtype: Any = None) -> Measurement:
        """Gather frames in memory."""
        frames = list(frames)
        shape = (len(frames), *map(max, zip(*(frame.readings.shape for frame in frames), strict=True)))
        readings = np.zeros(shape, dtype or np.result_type(*{frame.readings.dtype for frame in frames}))
        valid = np.zeros(shape, bool)
        for index, frame in enumerate(frames):
            readings[index][filled(frame.readings.shape)] = frame.readings
            valid[index][filled(frame.readings.shape)] = True if frame.valid is None else frame.valid
        first = frames[0].setup
        changes = {at: new.setup for at, (old, new) in enumerate(pairwise(frames), 1) if new.setup != old.setup}
        timing = np.array([frame.number for frame in frames]), np.array([frame.timestamp_ns for frame in frames])
        mask = None if valid.all() else valid
        return cls(readings, first.operator, first.noise, mask, first.settings, changes, *timing)


def filled(shape: tuple[int, ...]) -> tuple[slice, ...]:
    """The corner of a padded frame that readings of this shape fill."""
    return tuple(slice(side) for side in shape)


def check_alike(operators: list[Operator]) -> None:
    if len({(each.shape, each.kind) for each in operators}) > 1:
        raise InputError("the image's shape and the kind of operator can't change between frames")


def _check_shape(name: str, found: Sides, wanted: Sides, operator: Operator) -> None:
    if found != wanted:
        made = f"{dimensions(wanted)} ({' x '.join(operator.reading_axes)})"
        raise InputError(f"{name} are {dimensions(found)} a frame, but the operator makes {made}")

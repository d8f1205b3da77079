"""CPMG echo trains by extended phase graphs, for the simulator and the fit alike."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from recon.measurement.basics import Array, in_threads, slices
from recon.measurement.echoes.pulses import SliceProfile

_JOB_VOXELS = 8192
_SCALES = np.arange(361) / 180  # of the nominal refocusing angle
_ON_GRID = 0.05  # of a spacing: how far rounding in a header may move an echo


def echo_trains(
    t1_s: Any, t2_s: Any, b1: Any = 1.0, *, echoes: int, echo_spacing_s: float, refocusing_deg: Any = 180.0
) -> Array:
    """Signed echoes, [..., echo], of unit transverse magnetisation. No state that reaches an echo is dropped.

    Args:
        b1: Multiplies every refocusing angle. It broadcasts with `t1_s` and `t2_s`.
        refocusing_deg: One angle, or one for each echo.
    """
    from recon.measurement.echoes.phase_graphs import phase_graphs

    t1, t2, scale = np.broadcast_arrays(*(np.asarray(each, float) for each in (t1_s, t2_s, b1)))
    angles = np.radians(np.broadcast_to(refocusing_deg, echoes), dtype=float)
    voxels = np.stack([np.exp(-echo_spacing_s / t1), np.exp(-echo_spacing_s / 2 / t2), scale], -1).reshape(-1, 3)
    trains = np.empty((len(voxels), echoes))
    list(in_threads(lambda job: phase_graphs(voxels[job], angles, trains[job]), slices(len(voxels), _JOB_VOXELS)))
    return trains.reshape(*t1.shape, echoes)


def train_positions(echo_times_s: Array) -> tuple[Array, float] | None:
    """Each echo's number in an evenly spaced train, from 1, and that train's spacing. None if there is no such train.

    A first echo that comes after several whole spacings means that the earlier ones were left out.
    """
    steps = np.diff(echo_times_s)
    if not len(steps):
        return np.array([1]), float(echo_times_s[0])
    numbers = np.concatenate([[0], np.cumsum(np.round(steps / steps.min()))]).astype(int)
    spacing = float(echo_times_s[-1] - echo_times_s[0]) / numbers[-1]
    if np.abs(echo_times_s - echo_times_s[0] - numbers * spacing).max() > _ON_GRID * spacing:
        return None
    first = float(echo_times_s[0]) / spacing
    return numbers + (max(1, round(first)) if abs(first - round(first)) < 2 * _ON_GRID else 1), spacing


def trains_at(echo_times_s: Array, t1_s: Any, t2_s: Any, b1: Any = 1.0, refocusing_deg: Any = 180.0) -> Array:
    """`echo_trains` at these times. What they differ by from the even train counts as relaxation alone.

    Times that lie on no even train can only be modelled with perfect pulses, as exp(-t / T2).
    """
    t2 = np.asarray(t2_s, float)[..., None]
    if (positions := train_positions(echo_times_s)) is None:
        return np.exp(-echo_times_s / t2) * np.ones((*np.shape(b1), 1))
    numbers, spacing = positions
    angles = np.atleast_1d(refocusing_deg)
    angles = np.pad(angles, (0, max(0, numbers[-1] - len(angles))), "edge")[: numbers[-1]]
    trains = echo_trains(t1_s, t2_s, b1, echoes=numbers[-1], echo_spacing_s=spacing, refocusing_deg=angles)
    return np.asarray(trains[..., numbers - 1] * np.exp((numbers * spacing - echo_times_s) / t2))


class SliceTrains:
    """The echoes of whole slices. A slice is a mixture of refocusing angles, so one table of trains serves every profile.

    Args:
        t1_s, t2_s: They broadcast to [pool].
        refocusing_deg: Nominal. Where it is a list, all angles share the profile of the last.
    """

    def __init__(self, echo_times_s: Array, t1_s: Any, t2_s: Any, refocusing_deg: Any = 180.0) -> None:
        self._steady_deg = float(np.ravel(refocusing_deg)[-1])
        self._trains = partial(trains_at, echo_times_s, t1_s, t2_s, refocusing_deg=refocusing_deg)

    @cached_property
    def _table(self) -> Array:
        return self._trains(_SCALES[:, None])

    def of(self, profile: SliceProfile, b1: Array) -> tuple[Array, Array]:
        """The echoes [b1, pool, echo] of unit magnetisation at rest, and the share [b1] of it that is excited."""
        weights, scales = profile.across(b1, self._steady_deg)
        if scales.size <= len(_SCALES):
            return np.einsum("bz,bzpe->bpe", weights, self._trains(scales[..., None])), weights.sum(axis=1)
        from scipy.sparse import coo_array

        indices, shares = map(np.array, zip(*neighbours(np.abs(scales), _SCALES), strict=True))
        rows = np.broadcast_to(np.arange(len(b1))[:, None], indices.shape)
        mixtures = coo_array(((shares * weights).ravel(), (rows.ravel(), indices.ravel())), (len(b1), len(_SCALES)))
        trains = mixtures.tocsr() @ self._table.reshape(len(_SCALES), -1)
        return trains.reshape(len(b1), *self._table.shape[1:]), weights.sum(axis=1)


def neighbours(values: Array, grid: Array) -> list[tuple[Array, Array]]:
    """For linear interpolation on a rising grid: the index below each value and the one above, each with its share."""
    position = np.interp(values, grid, np.arange(len(grid)))
    below = position.astype(int)
    return [(below, 1 + below - position), (below + 1 - (below + 1 == len(grid)), position - below)][: len(grid)]

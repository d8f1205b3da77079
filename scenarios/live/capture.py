"""`capture`: from a served camera to a measurement file that grows in place."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

import recon
from camera_sim.device.device import counters_of
from recon.measurement import Frame, InputError
from recon.measurement.basics import Array, PathLike, Progress, Tick, ticker
from recon.measurement.io.atomic import free_bytes, real
from recon.measurement.io.growing import appending
from recon.measurement.io.writer import Recorder, stored_bytes
from scenarios.live.client import RemoteCamera


def capture(
    address: str,
    output: PathLike,
    frames: int,
    progress: Progress | None = None,
    *,
    pictures: PathLike | None = None,
    effort: str = "live",
) -> dict[str, Any]:
    """Have the camera take this many frames, and record those that arrive. Returns its counters, and `recorded`.

    Args:
        pictures: A file that gets a picture for each of the frames, made at this `effort`. A lost frame's is NaN.
    """
    if pictures and real(pictures) == real(output):
        raise InputError(f"{output} can't hold both the readings and the pictures; give each its own name")
    if not pictures and effort != "live":
        raise InputError("effort is that of the pictures; name a file for them")
    with RemoteCamera(address) as camera, appending(output, camera.scenario) as recorder:
        counters: dict[str, Any] = {}
        arriving = _recorded(camera, recorder, output, frames, ticker(progress, "capture", frames), counters)
        if pictures:
            _write_pictures(Path(pictures), camera, arriving, frames, effort)
        deque(arriving, maxlen=0)
    return counters


def _recorded(
    camera: RemoteCamera, recorder: Recorder, output: PathLike, count: int, tick: Tick, counters: dict[str, Any]
) -> Iterator[Frame]:
    """Yield each frame once the recorder has it. At the end, fill in the `counters`."""
    recorded = 0
    for frame in camera.frames(count):
        if frame.setup.noise.top_code is None:  # a longer gate may come, with larger counts
            recorder.dtype = np.promote_types(frame.readings.dtype, np.uint32)
        if not recorded and (room := free_bytes(output) // stored_bytes(frame)) < count:
            logging.getLogger("fewphoton").warning(f"The disk has room for only about {room:,} of these frames.")
        recorder.append(frame)
        recorded += 1
        tick(frame.number + 1)
        yield frame
    status = camera.status()
    if not recorded:
        raise InputError(f"none of the {status['produced']} frames arrived from {camera.address}")
    recorder.add_counters(counters_of(status))
    counters |= counters_of(status) | {"recorded": recorded}


def _write_pictures(path: Path, camera: RemoteCamera, frames: Iterator[Frame], count: int, effort: str) -> None:
    from recon.formats.output import check_output, write_frames
    from recon.formats.suffixes import function_for
    from recon.solve import LIVE_BATCH, check_options, solve_frames

    function_for("frames", path)
    estimates = solve_frames(frames, "auto", check_options(["auto"], {"effort": effort}), None, together=LIVE_BATCH)
    with closing(camera.frames(count)) as trials:
        trial = next(trials, None)
    if trial:  # so that the setup's work is done, and the disk checked, before the real run
        check_output(path, count, trial.setup.operator.shown_shape)
        next(recon.reconstruct_frames([trial], effort=effort, mend=False))

    def images() -> Iterator[Array]:
        done = 0
        for estimate in estimates:
            yield from _lost(estimate.image, estimate.number - done)
            yield estimate.image
            done = estimate.number + 1
        yield from _lost(estimate.image, count - done)

    write_frames(path, images(), count)


def _lost(like: Array, count: int) -> Iterator[Array]:
    return (np.full_like(like, np.nan) for _ in range(count))

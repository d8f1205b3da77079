"""`capture`: from a served camera to a measurement file that grows in place."""

import logging
from typing import Any

import numpy as np

from camera_sim.device.device import counters_of
from recon.measurement import InputError
from recon.measurement.basics import PathLike, Progress, ticker
from recon.measurement.io.atomic import free_bytes
from recon.measurement.io.growing import appending
from recon.measurement.io.writer import stored_bytes
from scenarios.live.client import RemoteCamera


def capture(address: str, output: PathLike, frames: int, progress: Progress | None = None) -> dict[str, Any]:
    """Have the camera take this many frames, and record those that arrive. Returns its counters, and `recorded`."""
    with RemoteCamera(address) as camera, appending(output, camera.scenario) as recorder:
        recorded = 0
        for frame in camera.frames(frames):
            if frame.setup.noise.top_code is None:  # a longer gate may come, with larger counts
                recorder.dtype = np.promote_types(frame.readings.dtype, np.uint32)
            if not recorded and (room := free_bytes(output) // stored_bytes(frame)) < frames:
                logging.getLogger("fewphoton").warning(f"The disk has room for only about {room:,} of these frames.")
            recorder.append(frame)
            recorded += 1
            ticker(progress, "capture", frames)(frame.number + 1)
        status = camera.status()
        if not recorded:
            raise InputError(f"none of the {status['produced']} frames arrived from {address}")
        recorder.add_counters(counters := counters_of(status))
    return counters | {"recorded": recorded}

"""The served sensor against the wall clock, and the timing model alone. Run it on an idle machine.

python benchmarks/live.py [SECONDS]
python benchmarks/live.py pictures PICTURE...
"""

import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from common import header, process, row, timed  # isort: skip

import numpy as np
from PIL import Image

import recon
from camera_sim import BlockSensor, Device, SinglePixelCamera
from camera_sim.sensor.block_sensor import RATIOS
from recon.metrics import psnr

CAMERAS = {f"sensor, {name}": BlockSensor(ratio=ratio) for ratio, name in RATIOS.items()} | {
    "sensor, 1/4, binned": BlockSensor(selection="binned"),
    "8 x 8 blocks, 1e3 photons": SinglePixelCamera(photons_per_pixel=1e3),
    "8 x 8 blocks, 1e5, shared patterns": SinglePixelCamera(photons_per_pixel=1e5, shared_patterns=True),
    "one detector, Hadamard, 1/4": SinglePixelCamera(patterns="hadamard", ratio=0.25, photons_per_pixel=1e7),
}


def served(seconds):
    header("Pictures", "Frames", "Lost", "Lateness, ms: median", "99 %", "99.9 %", "Most", "Recorder, MB", "Server, MB")
    command = [sys.executable, "-c", "import scenarios.cli; scenarios.cli.main()", "serve", "block-sensor", "--port=0"]
    code = "import json, sys, scenarios; address, file, frames, pictures = sys.argv[1:]\n"
    code += "print(json.dumps(scenarios.capture(address, file, int(frames), pictures=pictures or None)))"
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        try:
            address = server.stdout.readline().split()[-1]
            for pictures in ("", Path(folder, "live.npy")):
                printed, _, _, megabytes = process(code, address, Path(folder, "live.h5"), 480 * seconds, pictures)
                status = json.loads(printed)
                lateness = [status[f"lateness_{name}_ms"] for name in ("median", "p99", "p999", "max")]
                peak = int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
                lost = status["produced"] - status["recorded"]
                row("live" if pictures else "none", status["recorded"], lost, *lateness, round(megabytes), peak)
        finally:
            server.terminate()


def pictures(paths):
    """Through Python, on one thread, once the setup's work is done."""
    header("Camera", "Its frames/s", "live, frames/s", "live, dB", "fast, dB")
    scenes = [(each := np.asarray(Image.open(path), float)) / each.max() for path in paths]
    for name, camera in CAMERAS.items():
        measurements = [camera.with_fixed_design(0).acquire(scene, seed) for seed, scene in enumerate(scenes)]
        scores = [
            np.mean(
                [
                    psnr(recon.reconstruct(each, effort=effort), scene)
                    for each, scene in zip(measurements, scenes, strict=True)
                ]
            )
            for effort in ("live", "fast")
        ]
        stream = recon.reconstruct_frames(itertools.repeat(measurements[0][0]), effort="live")
        next(stream)
        cpu = min(timed(list, itertools.islice(stream, 10))[1] for _ in range(5))
        row(name, camera.costs(scenes[0])["frame_rate_hz"], round(10 / cpu), *scores)


def timing_alone():
    header("Frames/s", "Simulated seconds", "Times real time", "Drift, ticks")
    for ratio, seconds in ((1 / 16, 100), (1, 86_400)):
        device = Device(BlockSensor(ratio=ratio), np.ones((256, 256)))
        device.start()
        cpu = 0
        for _ in range(seconds):
            device.timeline.arrived.clear()
            cpu += timed(device.wait, 1)[1]
        last = device.timeline.arrived[-1]
        row(round(120 / ratio), seconds, seconds / cpu, last.start - last.number * round(4_915_200 * ratio / 120))


if __name__ == "__main__":
    if sys.argv[1:2] == ["pictures"]:
        pictures(sys.argv[2:])
    else:
        served(int(sys.argv[1]) if sys.argv[1:] else 60)
        timing_alone()

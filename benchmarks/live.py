"""The served sensor against the wall clock, and the timing model alone. Run it on an idle machine.

python benchmarks/live.py [SECONDS]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from common import header, process, row, timed  # isort: skip

import numpy as np

from camera_sim import BlockSensor, Device


def served(seconds):
    header("Seconds", "Frames", "Lost", "Lateness, ms: median", "99 %", "99.9 %", "Most", "Recorder, MB", "Server, MB")
    command = [sys.executable, "-c", "import scenarios.cli; scenarios.cli.main()", "serve", "block-sensor", "--port=0"]
    code = "import json, sys, scenarios; print(json.dumps(scenarios.capture(*sys.argv[1:3], int(sys.argv[3]))))"
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        try:
            address = server.stdout.readline().split()[-1]
            for length in (seconds // 10, seconds):
                printed, _, _, megabytes = process(code, address, Path(folder, "live.h5"), 480 * length)
                status = json.loads(printed)
                lateness = [status[f"lateness_{name}_ms"] for name in ("median", "p99", "p999", "max")]
                peak = int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
                row(
                    length,
                    status["recorded"],
                    status["produced"] - status["recorded"],
                    *lateness,
                    round(megabytes),
                    peak,
                )
        finally:
            server.terminate()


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
    served(int(sys.argv[1]) if sys.argv[1:] else 60)
    timing_alone()

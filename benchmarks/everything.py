"""Every instrument, method, reader, writer and report, on a small input and on one with about ten times the pixels.

python benchmarks/everything.py [WORD]   only the jobs whose name holds WORD; `start-up` times only that

"Command" is the CPU of a whole process, and "Python" that of the same call once all is loaded. The baseline is the CPU of
compressing the job's image, as float32, with zlib at its default level: a yardstick of work per pixel that any machine has.
"""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
import zlib

from common import fewphoton, header, process, row, timed  # isort: skip

import nibabel
import numpy as np
import scipy.io
import tifffile

import recon
from scenarios.cli.commands import app
from scenarios.pictures import builtin

SIDES = (80, 256)
SCENE = "--set=scene.builtin=leaves --set=scene.variant=77 --set=scene.size={side}"
PHANTOM = "--set=scene.variant=77 --set=scene.size={side}"
JOBS = {  # name: channels, command. Later ones use what earlier ones wrote.
    "simulate: random blocks": (1, f"simulate single-pixel {SCENE} -o blocks.h5"),
    "simulate: Hadamard": (1, f"simulate hadamard {SCENE} -o hadamard.h5"),
    "simulate: sensor": (1, f"simulate block-sensor {SCENE} -o sensor.h5"),
    "simulate: device, 24 frames": (24, f"simulate faulty-link {SCENE} -o device.h5"),
    "simulate: spectrometer": (31, "simulate spectrometer --set=scene.variant=77 --set=scene.size={side} -o cube.h5"),
    "simulate: scan": (64, f"simulate cpmg {PHANTOM} -o scan.h5"),
    "simulate: scan, 8 coils": (512, f"simulate cpmg-accelerated {PHANTOM} -o coils.h5"),
    **{
        f"auto: {name}": (channels, f"reconstruct {name}.h5 -o e.npy")
        for name, channels in {"blocks": 1, "hadamard": 1, "sensor": 1, "cube": 31, "scan": 64, "coils": 512}.items()
    },
    **{
        f"{name}: blocks": (1, f"reconstruct blocks.h5 --method {name} -o e.npy")
        for name in ("linear", "poisson-dl", "spiral-dct", "spiral-haar", "spiral-tv")
    },
    "live: 24 frames": (24, "reconstruct device.h5 --effort live -o e.npy"),
    "fast: 24 frames": (24, "reconstruct device.h5 --effort fast -o e.npy"),
    "best: blocks": (1, "reconstruct blocks.h5 --effort best -o e.npy"),
    "linear: coils": (512, "reconstruct coils.h5 --method linear -o e.npy"),
    "error bars: blocks": (1, "reconstruct blocks.h5 --uncertainty -o e.npy"),
    **{
        f"denoise: {name}": (16, f"denoise cube.npy --method {name} -o d.npy")
        for name in ("auto", "joint-dl", "ksvd", "kronecker", "joint-wavelet")
    },
    "denoise: a camera's codes": (1, "denoise codes.npy -o d.npy"),
    **{
        f"read and write: {suffix}": (16, f"denoise cube.{suffix} --sigma 0 -o d.{suffix}")
        for suffix in ("npy", "mat", "tif", "nii.gz")
    },
    "import: CSV": (1, "import log.csv --patterns hadamard-natural --shape {side}x{side} -o lab.h5"),
    "export: 64 patterns": (64, "export few.h5 -o dmd"),
    "export: ISMRMRD": (512, "export coils.h5 -o raw.mrd"),
    "import: ISMRMRD": (512, "import raw.mrd -o back.h5"),
    "export: BART": (512, "export coils.h5 -o k.cfl"),
    "export: Pulseq": (64, f"export cpmg {PHANTOM} -o scan.seq"),
    "inspect: blocks": (1, "inspect blocks.h5"),
    "inspect: Hadamard": (1, "inspect hadamard.h5"),
    "fit, with its report": (32, "fit echoes.npy --echo-spacing-ms 6.738 -o maps"),
    "run: sensor": (1, f"run block-sensor {SCENE} -o run"),
    "run: scan": (64, f"run cpmg {PHANTOM} -o run"),
    "characterize": (1, f"characterize block-sensor {SCENE} -o datasheet"),
    "vectors": (1, f"vectors block-sensor {SCENE} -o golden"),
    "design: blocks": (1, f"design single-pixel {SCENE} -o design"),
    "dataset: 50 of the sensor": (
        50,
        "dataset dataset-sensor --workers 1 --set=dataset.count=50 --set=dataset.crop={side} -o data{turn}",
    ),
    "sweep: 15 points": (
        15,
        f"sweep study-adc --workers 1 {SCENE} --set=sweep.repeats=1 --set=solver.effort=fast -o sweep{{turn}}",
    ),
}
FIRST_RUNS = ("auto: blocks", "best: blocks", "live: 24 frames", "denoise: auto", "run: sensor", "run: scan")


def call(arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        app(arguments, standalone_mode=False)


def prepare(side):
    rng = np.random.default_rng(0)
    cube = rng.normal(builtin("cube", side, 77)[..., ::2], 0.1).astype(np.float32)
    np.save("cube.npy", cube)
    np.save("codes.npy", np.rint(rng.normal(100 + 2 * rng.poisson(30 * builtin("leaves", side, 77)), 3)))
    scipy.io.savemat("cube.mat", {"cube": cube})
    tifffile.imwrite("cube.tif", np.moveaxis(cube, 2, 0))
    nibabel.save(nibabel.Nifti1Image(cube[:, :, None], np.eye(4)), "cube.nii.gz")
    np.savetxt("log.csv", np.c_[np.arange(side**2), rng.poisson(1e4, side**2)], "%d", ";", header="index;counts")
    call(f"simulate hadamard {SCENE} --set=instrument.measurements=64 -o few.h5".format(side=side).split())
    for _, command in list(JOBS.values())[:7]:
        call(command.format(side=side).split())
    np.save("echoes.npy", np.abs(recon.reconstruct(recon.read("scan.h5"), "linear").image))
    return timed(zlib.compress, cube.tobytes())[1] / cube.shape[2]


def start_up():
    def best(*command):
        return min(
            timed(subprocess.run, [sys.executable, "-c", *command], capture_output=True, clock=time.perf_counter)[1]
            for _ in range(7)
        )

    header("Start-up", "Seconds")
    row("import numpy", best("import numpy"))
    row("fewphoton --help", best("import scenarios.cli; scenarios.cli.main()", "--help"))
    header("First run of", "Compiles for, s")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        prepare(SIDES[0])
        for index, name in enumerate(FIRST_RUNS):
            code = (
                f"import os; os.environ['NUMBA_CACHE_DIR'] = 'cache{index}'; import scenarios.cli; scenarios.cli.main()"
            )
            cold, warm = (process(code, *JOBS[name][1].format(side=SIDES[0]).split())[2] for _ in range(2))
            row(name, cold - warm)


def main(word=""):
    jobs, results = {name: job for name, job in JOBS.items() if word in name}, {}
    for side in SIDES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            baseline = prepare(side)
            for name, (channels, command) in jobs.items():
                arguments = [command.format(side=side, turn=turn).split() for turn in range(3)]
                if side == SIDES[0]:
                    call(arguments[0])
                results[name, side] = (timed(call, arguments[1])[1], *fewphoton(*arguments[2])[1:], baseline * channels)
    header(
        "Job",
        "Python, s: 80 px",
        "256 px",
        "Growth / pixels'",
        "Command, s: 80 px",
        "256 px",
        "Peak MB",
        "Python / baseline",
    )
    for name in jobs:
        (small, small_command, _, _), (large, large_command, megabytes, baseline) = (
            results[name, side] for side in SIDES
        )
        row(
            name,
            f"{small:.3f}",
            large,
            large / small / (SIDES[1] / SIDES[0]) ** 2,
            small_command,
            large_command,
            round(megabytes),
            f"{large / baseline:.3g}",
        )
    if word in "start-up":
        start_up()


if __name__ == "__main__":
    main(*sys.argv[1:])

"""What the benchmarks share. Import it first: it pins every library to one thread unless told otherwise."""

import os
import subprocess
import sys
import time
from pathlib import Path

THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
for variable in THREAD_VARIABLES:
    os.environ.setdefault(variable, "1")


def timed(work, *arguments, clock=time.process_time, **options):
    """The result, and the CPU seconds that it took."""
    start = clock()
    result = work(*arguments, **options)
    return result, clock() - start


def process(code, *arguments, threads=1):
    """Run Python code alone. Returns what it printed, wall seconds, CPU seconds and peak megabytes. Needs Linux."""
    start = time.perf_counter()
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
    peak = "import atexit; atexit.register(lambda: print(__import__('pathlib').Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0]))"
    command = [sys.executable, "-c", f"{peak}\n{code}", *map(str, arguments)]
    before = os.times()
    *printed, kilobytes = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.splitlines()
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    return "\n".join(printed), time.perf_counter() - start, cpu, int(kilobytes) / 1024


def fewphoton(*arguments, threads=1):
    """Run the command. Returns wall seconds, CPU seconds and peak megabytes."""
    return process("import scenarios.cli; scenarios.cli.main()", *arguments, threads=threads)[1:]


def picture(path, grey=True):
    """A picture with its brightest value at 1."""
    from scenarios.config.scenes import SceneSettings

    return SceneSettings(path=Path(path), grey=grey).load().squeeze()


def bm3d(image, sigma):
    import bm3d

    profile = bm3d.BM3DProfile()
    profile.num_threads = 1
    return bm3d.bm3d(image, sigma, profile=profile)


def row(*cells):
    """One row of a Markdown table."""
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))

"""Time and memory against the image's size and the number of threads."""

import argparse
import tempfile

import common

SOLVE = """
import sys, time, recon, camera_sim
recon.reconstruct(camera_sim.SinglePixelCamera().acquire([[1.0] * 16] * 16))
measurement = recon.read(sys.argv[1])
start = time.perf_counter()
recon.reconstruct(measurement)
print(time.perf_counter() - start)
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", nargs="+", type=int, default=[256, 1024, 2048])
    common.header("Side", "simulate, s", "Solver, 1 thread, s", "µs a pixel", "2 threads, s", "Gain", "Peak MB")
    with tempfile.TemporaryDirectory() as folder:
        for side in parser.parse_args().sides:
            simulate = common.fewphoton(
                "simulate", "single-pixel", "--set", f"scene.size={side}", "-o", f"{folder}/m.h5"
            )[0]
            runs = [common.process(SOLVE, f"{folder}/m.h5", threads=threads) for threads in (1, 2)]
            one, two = (float(run[0]) for run in runs)
            common.row(side, simulate, one, 1e6 * one / side**2, two, one / two, round(runs[1][3]))


if __name__ == "__main__":
    main()

"""Data sets: the rate against DeepInverse's generate_dataset, two workers, memory, and random reads. Run it on an idle machine.

python benchmarks/dataset.py [--deepinverse]
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import fewphoton, header, row, timed  # isort: skip

import h5py
import numpy as np
import psutil
from PIL import Image

import scenarios
from scenarios.pictures import builtin

SCENARIO = """
[instrument]
kind = "single_pixel"
patterns = "hadamard"
ratio = 0.5
[dataset]
scenes = "pictures/*.png"
crop = 64
count = 1
"""


def ours(folder, count, *options):
    shutil.rmtree(folder / "out", ignore_errors=True)
    return fewphoton("dataset", folder / "s.toml", "-o", folder / "out", f"--set=dataset.count={count}", *options)


def deepinverse(folder, count=20_000):
    """It gets its crops ready in memory, and neither its start nor a sync to disk is timed."""
    import deepinv
    import torch

    torch.set_num_threads(1)
    crops = torch.from_numpy(np.stack([builtin("leaves", 64, index) for index in range(1000)])[:, None]).repeat(
        count // 1000, 1, 1, 1
    )
    noise = deepinv.physics.PoissonNoise(0.01, clip_positive=True)
    physics = deepinv.physics.SinglePixelCamera(2048, (1, 64, 64), ordering="cake_cutting", noise_model=noise)
    for batch in (4, 64, 256):
        options = {
            "save_dir": str(folder),
            "dataset_filename": f"theirs-{batch}-",
            "batch_size": batch,
            "verbose": False,
        }
        data = deepinv.datasets.TensorDataset(x=crops)
        row(
            f"DeepInverse, batches of {batch}",
            count,
            round(
                count / timed(deepinv.datasets.generate_dataset, data, physics, clock=time.perf_counter, **options)[1]
            ),
            "",
        )


def cluster(folder):
    header("Samples", "The scheduler's memory, MB")
    dask, place = (
        [sys.executable, "-m", "dask"],
        ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
    )
    scheduler = subprocess.Popen([*dask, "scheduler", "--port=18786", *place], stderr=subprocess.DEVNULL)
    workers = [
        subprocess.Popen(
            [*dask, "worker", "127.0.0.1:18786", "--no-nanny", "--nthreads=1", *place], stderr=subprocess.DEVNULL
        )
        for _ in range(2)
    ]
    try:
        for count in (10_000, 100_000):
            ours(folder, count, "--scheduler=127.0.0.1:18786")
            row(count, psutil.Process(scheduler.pid).memory_info().rss // 2**20)
    finally:
        for each in (*workers, scheduler):
            each.kill()


def reads(folder):
    samples, order = scenarios.Dataset(folder / "out"), np.random.default_rng(0).integers(0, 100_000, 50_000).tolist()
    with h5py.File(folder / "raw.h5", "w") as raw:
        for name in ("readings", "truth"):
            for start, path in zip(
                range(0, len(samples), samples.manifest["shard_samples"]),
                sorted(samples.folder.glob("*.h5")),
                strict=True,
            ):
                with h5py.File(path) as shard:
                    stored = raw.require_dataset(name, (len(samples), *shard[name].shape[1:]), shard[name].dtype)
                    stored[start : start + len(shard[name])] = shard[name][:]
    with h5py.File(folder / "raw.h5") as raw:
        readings, truth = raw["readings"], raw["truth"]
        header("Random reads", "Samples/s")
        for name, read in (("raw h5py", lambda at: (readings[at], truth[at])), ("Dataset", samples.__getitem__)):
            row(
                name,
                round(
                    len(order)
                    / min(timed(lambda read=read: sum(read(at) is None for at in order))[1] for _ in range(2))
                ),
            )


def main():
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("s.toml").write_text(SCENARIO)
        (folder / "pictures").mkdir()
        for index in range(100):
            Image.fromarray(np.uint8(200 * builtin("leaves", 256, index).clip(0, 1))).save(
                folder / f"pictures/{index}.png"
            )
        ours(folder, 100, "--workers=1")
        header("Job", "Samples", "Samples/s", "Peak MB")
        if "--deepinverse" in sys.argv:
            deepinverse(folder)
        jobs = {
            "generated scenes": ["--workers=1", "--set=dataset.scenes=leaves"],
            "random blocks": ["--workers=1", "--set=instrument.patterns=bernoulli"],
        }
        runs = [*((job, 100_000, each) for job, each in jobs.items()), ("1 worker", 10_000, ["--workers=1"])]
        runs += [
            (f"{workers} worker{'s' * (workers > 1)}", count, [f"--workers={workers}"])
            for count in (400_000, 100_000)
            for workers in (1, 2)
        ]
        for job, count, options in runs:
            seconds, _, megabytes = ours(folder, count, *options)
            row(job, count, round(count / seconds), round(megabytes))
        reads(folder)
        cluster(folder)


if __name__ == "__main__":
    main()

"""`best` beside `normal`, for each kind of data. DATA is a folder laid out as docs/benchmarks.md says.

python benchmarks/best.py kinds DATA
python benchmarks/best.py lab [COUNT]   lab targets with their cameras, drawn as targets.py draws them
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from common import header, picture, row, timed  # isort: skip

import numpy as np
from targets import covered, drawn, in_groups, score

import recon
from camera_sim import BlockSensor, SinglePixelCamera
from mri_sim import CpmgScanner, phantom
from scenarios.pictures import squared

EFFORTS = ("normal", "best")
SIDE = 160


def photographed(camera, scene):
    return partial(recon.reconstruct, camera.acquire(scene, 1)), scene


def counted(peak, scene):
    return partial(recon.denoise, np.random.default_rng(1).poisson(peak * scene)), peak * scene


def noisy(sigma, scene):
    return partial(recon.denoise, np.random.default_rng(1).normal(scene, sigma)), scene


def scanned(scanner, name):
    ((frame, truth),) = scanner.stream(phantom(name, 128), 1)
    return partial(recon.reconstruct, recon.Measurement.of([frame])), truth


def _compared(make, scene):
    solve, truth = make(scene)
    solve(effort="fast")
    (normal, normal_s), (best, best_s) = (timed(solve, effort=effort) for effort in EFFORTS)
    scores = [score(np.abs(each.image), np.abs(truth)) for each in (normal, best)]
    return scores[0], scores[1] - scores[0], best_s / normal_s


def kinds(data):
    def scenes(*patterns, grey=True):
        paths = [path for pattern in patterns for path in sorted(Path(data).glob(pattern))]
        return [squared(picture(path, grey), SIDE) for path in paths]

    grey, cubes = scenes("survey/*.png"), scenes("spectral/*.mat", grey=False)
    colour = scenes("photos/*_mean.png", "pictures/kodim03.png", grey=False)
    hadamard = partial(SinglePixelCamera, patterns="hadamard", ratio=0.25)
    cases = {
        "Hadamard, 1/4": (partial(photographed, hadamard(photons_per_pixel=1e8)), grey),
        "Hadamard pairs, dim": (partial(photographed, hadamard(pairs=True, ratio=0.5, photons_per_pixel=1e6)), grey),
        "The sensor, 1/4": (partial(photographed, BlockSensor(ratio=1 / 4)), grey),
        "Colour, random blocks": (partial(photographed, SinglePixelCamera(photons_per_pixel=1e4)), colour),
        "Counts, peak 2": (partial(counted, 2), grey),
        "Counts, peak 20": (partial(counted, 20), grey),
        "Grey, sigma 0.1": (partial(noisy, 0.1), grey),
        "Colour, sigma 0.1": (partial(noisy, 0.1), colour),
        "Cubes, sigma 0.1": (partial(noisy, 0.1), cubes),
        "Scans": (partial(scanned, CpmgScanner(echoes=8, coils=4, acceleration=4)), ["brain", "cord"]),
    }
    header("Data", "Cases", "`normal`, dB", "`best` gains", "Least", "Times the CPU")
    with ProcessPoolExecutor() as pool:
        for name, (make, truths) in cases.items():
            normal, gains, times = np.array(list(pool.map(partial(_compared, make), truths))).T
            row(name, len(truths), normal.mean(), gains.mean(), gains.min(), f"{np.median(times):.1f}")


def _on_a_target(seed):
    name, scene, camera = drawn(seed)
    measurement = camera.acquire(scene, seed)
    estimates = [recon.reconstruct(measurement, effort=effort, uncertainty=True) for effort in EFFORTS]
    normal, best = (score(each.image, scene) for each in estimates)
    light = [abs(each.image.sum() / scene.sum() - 1) for each in estimates]
    return name, best - normal, *light, *(covered(each, scene)[1] for each in estimates)


def lab(count=72):
    header("Scene", "Cases", "Mean gain", "Least", "Light off by 1 %: `normal`, `best`", "Objects within 90 % bars")
    for name, values in in_groups(_on_a_target, count):
        off = ", ".join(map(str, np.sum(values[:, 1:3] > 0.01, axis=0)))
        inside = ", ".join(f"{each:.0%}" for each in np.median(values[:, 3:], axis=0))
        row(name, len(values), values[:, 0].mean(), values[:, 0].min(), off, inside)


if __name__ == "__main__":
    {"kinds": kinds, "lab": lab}[sys.argv[1]](*sys.argv[2:])

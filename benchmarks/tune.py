"""Fit the constants of an effort level by CMA-ES, on pictures that no benchmark scores.

python benchmarks/tune.py normal --generations 15
"""

import argparse
import dataclasses
import functools
import multiprocessing
import os

os.environ["NUMBA_NUM_THREADS"] = "1"

import numpy as np
import scipy.linalg
import skimage
from scipy.ndimage import gaussian_filter

import recon
from camera_sim import SinglePixelCamera
from recon.measurement import BlockOperator, GaussianNoise, Measurement
from recon.solvers.auto import cameras as auto
from recon.solvers.auto.efforts import EFFORTS

SIDE = 128
CROPS = [  # name, scale, top, left
    ("astronaut", 0.5, 10, 60),
    ("coffee", 0.5, 30, 80),
    ("chelsea", 0.7, 40, 80),
    ("rocket", 0.5, 70, 100),
    ("astronaut", 0.5, 125, 20),
    ("brick", 1.0, 0, 0),
    ("cell", 0.5, 130, 130),
    ("coins", 0.8, 100, 20),
    ("retina", 0.18, 0, 0),
    ("page", 0.8, 10, 100),
    ("astronaut", 1.0, 0, 330),
    ("coffee", 1.0, 200, 200),
]
FACTORS = {
    "rank_strength": 0.3,
    "wiener_strength": 0.3,
    "coarse_strength": 0.3,
    "start_over_error": 0.5,
    "end_over_error": 0.6,
}
FACTORS |= {
    "end_over_noise": 0.6,
    "peak_share": 0.3,
    "pace": 0.2,
    "step_size": 0.3,
    "last_step_size": 0.4,
    "wiener_share": 0.25,
    "coarse_share": 0.25,
}
FACTORS |= {"relaxation": 0.1, "matched_noise": 0.25}  # each constant's first step, as a logarithm


def pictures():
    for name, scale, top, left in CROPS:
        picture = skimage.img_as_float(getattr(skimage.data, name)())
        picture = skimage.transform.rescale(np.atleast_3d(picture).mean(axis=2), scale, anti_aliasing=True)
        yield picture[top : top + SIDE, left : left + SIDE]
    y, x = np.mgrid[:SIDE, :SIDE]
    radius = np.hypot(y - 90, x - 85) / 70
    yield gaussian_filter(np.sqrt(np.clip(1 - radius**2, 0, 1)) * (1 + 0.15 * np.sin(y / 5 + x / 9 + 3 * radius)), 0.7)


def shared_blocks(scene, patterns, sigma):
    block = (round(patterns.shape[1] ** 0.5),) * 2
    operator = BlockOperator((1, *scene.shape), patterns[None, None], block, block)
    readings = np.random.default_rng(0).normal(operator.forward(scene[None]), sigma)
    return Measurement(readings[None], operator, GaussianNoise(sigma))


@functools.cache
def problems():
    """A third of all pairs of picture and camera, from 15 detected photons a pixel to no noise at all."""
    rng = np.random.default_rng(0)
    averages = (rng.random((64, 256)).argsort(axis=1) < 64) / 64
    orthonormal = scipy.linalg.orth(rng.normal(size=(1024, 128))).T
    cameras = {
        "30 photons": SinglePixelCamera(photons_per_pixel=30).acquire,
        "1e3": SinglePixelCamera(photons_per_pixel=1e3).acquire,
        "1e4": SinglePixelCamera(photons_per_pixel=1e4).acquire,
        "1e5": SinglePixelCamera(photons_per_pixel=1e5, ratio=0.25).acquire,
        "averages": lambda scene: shared_blocks(scene, averages, 5e-4),
        "no noise": lambda scene: shared_blocks(scene, orthonormal, 0),
        "ordinary 30": SinglePixelCamera(photons_per_pixel=30).acquire_ordinary,
        "ordinary 1e3": SinglePixelCamera(photons_per_pixel=1e3).acquire_ordinary,
    }
    return [
        (name, scene / scene.max(), camera(scene / scene.max()))
        for row, scene in enumerate(pictures())
        for column, (name, camera) in enumerate(cameras.items())
        if (row + column) % 3 == 0
    ]


def changed(effort, values):
    of_prior = {name: value for name, value in values.items() if hasattr(effort.prior, name)}
    others = {name: value for name, value in values.items() if name not in of_prior}
    return dataclasses.replace(effort, prior=dataclasses.replace(effort.prior, **of_prior), **others)


def score(effort, index):
    _, scene, measurement = problems()[index]
    return recon.metrics.psnr(next(auto.solve_with(measurement, lambda _: None, effort)).image, scene)


def main():
    import cma

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("effort", choices=["fast", "normal"])
    parser.add_argument("--generations", type=int, default=15)
    options = parser.parse_args()
    effort = EFFORTS[options.effort]
    start = dataclasses.asdict(effort) | dataclasses.asdict(effort.prior)

    def values(point):
        return {
            name: float(f"{start[name] * np.exp(step * at):.3g}")
            for (name, step), at in zip(FACTORS.items(), point, strict=True)
        }

    with multiprocessing.get_context("spawn").Pool() as pool:

        def mean_psnr(point):
            return np.nan_to_num(
                np.mean(pool.map(functools.partial(score, changed(effort, values(point))), range(len(problems())), 1))
            )

        search = cma.CMAEvolutionStrategy(np.zeros(len(FACTORS)), 0.7, {"popsize": 10, "verbose": -9, "seed": 1})
        for generation in range(options.generations):
            if generation % 3 == 0:
                print(f"{mean_psnr(search.mean):.3f} dB", values(search.mean), flush=True)
            points = search.ask()
            search.tell(points, [-mean_psnr(point) for point in points])
        print(f"{mean_psnr(search.mean):.3f} dB", values(search.mean))


if __name__ == "__main__":
    main()

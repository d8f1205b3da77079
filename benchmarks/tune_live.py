"""Fit the constants of effort `live` by least squares, on pictures that no benchmark scores.

python benchmarks/tune_live.py PICTURES [ROUNDS]
"""

import dataclasses
import functools
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from camera_sim import BlockSensor, SinglePixelCamera
from recon.priors.steered import Steered
from recon.solvers.live import blocks
from recon.solvers.live.blocks import RECIPE, BlockSolver, Recipe, blocks_of
from recon.solvers.live.wiener import Doubt

SIDE = 96
NUDGE, DAMPING = 0.01, 5e-4
LEAST_ERROR = 1e-4  # so that nearly empty pictures don't rule
CAMERAS = [BlockSensor()] * 5 + [
    BlockSensor(ratio=1 / 16),
    BlockSensor(selection="binned"),
    BlockSensor(ratio=1, photons_per_pixel=200),
    BlockSensor(photons_per_pixel=200),
    *(SinglePixelCamera(photons_per_pixel=photons, shared_patterns=True) for photons in (1e3, 1e4, 1e5)),
]


def problems(folder):
    for index, path in enumerate(sorted(Path(folder).glob("*.png"))):
        picture = np.asarray(ImageOps.fit(Image.open(path).convert("L"), (256, 256), Image.LANCZOS), float)
        top, left = np.random.default_rng(index).integers(0, 256 - SIDE, 2)
        scene = picture[top : top + SIDE, left : left + SIDE]
        scene = scene / scene.max()
        camera = CAMERAS[index % len(CAMERAS)]
        yield CAMERAS.index(camera), scene, camera.with_fixed_design(0).acquire(scene, seed=index)[0]


def point_of(recipe):
    """Positive constants by their logarithms, and the filters' weights in tenths."""
    limits = [limit for each in recipe.filters for limit in dataclasses.astuple(each)[5:]]
    positive = [*recipe.first, *recipe.later, *recipe.relaxations, *limits]
    return np.concatenate([np.log(positive), 10 * np.ravel([dataclasses.astuple(each)[:5] for each in recipe.filters])])


def recipe_at(point, digits=15):
    count = len(RECIPE.filters)
    positive = [float(f"{each:.{digits}g}") for each in np.exp(point[: 8 + 5 * count])]
    profiles = (point[8 + 5 * count :] / 10).round(digits).reshape(count, 5, -1).tolist()
    limits = np.reshape(positive[8 + count :], (count, 4)).tolist()
    filters = [Steered(*map(tuple, own), *limit) for own, limit in zip(profiles, limits, strict=True)]
    return Recipe(Doubt(*positive[:4]), Doubt(*positive[4:8]), tuple(filters), tuple(positive[8 : 8 + count]))


def main(folder, rounds=8):
    cases = sorted(problems(folder), key=lambda case: case[0])

    def errors(point):
        recipe, solvers = recipe_at(point), {}
        for key, scene, frame in cases:
            operator, noise = frame.setup.operator, frame.setup.noise
            solvers[key] = solvers.get(key) or BlockSolver(operator, blocks_of(operator), noise, recipe)
            yield (solvers[key](frame)[0] - scene)[::2, 1::3].ravel()

    blocks._step = functools.lru_cache(64)(blocks._step.__wrapped__)  # room for every camera
    point = point_of(RECIPE)
    for _ in range(int(rounds)):  # Gauss-Newton, weighted so that the sum of squares follows the mean PSNR
        now = np.array(list(errors(point)))
        sizes = np.sqrt(np.mean(now**2, axis=1, keepdims=True) + LEAST_ERROR)
        print(f"{-20 * np.log10(sizes).mean():.3f} dB", flush=True)
        nudged = (np.array(list(errors(point + NUDGE * each))) for each in np.eye(len(point)))
        slopes = np.array([((each - now) / sizes).ravel() / NUDGE for each in nudged])
        curvature = slopes @ slopes.T / now.size + DAMPING * np.eye(len(point))
        point = point - np.linalg.solve(curvature, slopes @ (now / sizes).ravel() / now.size)
    print(recipe_at(point, 3))


if __name__ == "__main__":
    main(*sys.argv[1:])

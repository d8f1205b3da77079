"""How often nominal 90 % intervals hold the truth.

python benchmarks/uncertainty.py PICTURE...   on pictures that the weights weren't fitted to
python benchmarks/uncertainty.py --fit        fit the weights, on scikit-image's
"""

import sys

from common import header, picture, row  # isort: skip

import numpy as np
from scipy.optimize import minimize

import recon
from camera_sim import BlockSensor, SinglePixelCamera
from recon.uncertainty import bootstrap_terms

CAMERAS = {
    "blocks, 1e3": SinglePixelCamera(photons_per_pixel=1e3),
    "blocks, 1/4, 1e5": SinglePixelCamera(photons_per_pixel=1e5, ratio=0.25),
    "Hadamard, 1e5": SinglePixelCamera(patterns="hadamard", pairs=True, photons_per_pixel=1e5),
    "Hadamard, 1e7": SinglePixelCamera(patterns="hadamard", pairs=True, photons_per_pixel=1e7),
    "sensor": BlockSensor(),
}


def fit():
    from tune import pictures

    cases = []
    for index, scene in enumerate(pictures()):
        for camera in list(CAMERAS.values())[index % 2 :: 2]:
            estimate = recon.reconstruct(measurement := camera.acquire(scene))
            terms = bootstrap_terms(measurement[0], estimate, recon.reconstruct)[:, 0, ::2, ::2]
            cases.append((terms, np.abs(estimate.image - scene)[::2, ::2]))

    def cover(weights):
        return np.array([np.mean(error < 1.645 * np.sqrt(np.tensordot(weights, terms, 1))) for terms, error in cases])

    def loss(logs):
        """The quantile loss, which is least for bars that are right pixel by pixel; and each picture's own cover."""
        excess = [
            (error - 1.645 * np.sqrt(np.tensordot(np.exp(logs), terms, 1))) / error.mean() for terms, error in cases
        ]
        return np.mean([np.maximum(0.9 * each, -0.1 * each).mean() for each in excess]) + 10 * np.mean(
            (cover(np.exp(logs)) - 0.9) ** 2
        )

    weights = np.exp(minimize(loss, np.full(len(cases[0][0]), -1.0), method="Powell", options={"xtol": 0.02}).x)
    print(weights.round(3), cover(weights).round(2))


def check(paths):
    header("Picture", *CAMERAS)
    for path in paths:
        scene = picture(path)[64:192, 64:192]
        estimates = (recon.reconstruct(camera.acquire(scene), uncertainty=True) for camera in CAMERAS.values())
        row(
            path.rpartition("/")[2],
            *(f"{np.mean(np.abs(each.image - scene) < 1.645 * each.sigma):.1%}" for each in estimates),
        )


if __name__ == "__main__":
    fit() if sys.argv[1] == "--fit" else check(sys.argv[1:])

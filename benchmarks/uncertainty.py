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


def fit(coarse_first):
    from tune import pictures

    cases = []
    for scene in pictures():
        for camera in (each for name, each in CAMERAS.items() if name.startswith("Hadamard") == coarse_first):
            estimate = recon.reconstruct(measurement := camera.acquire(scene))
            variance, terms = bootstrap_terms(measurement[0], estimate, recon.reconstruct)
            cases.append((terms[:, 0, ::2, ::2], (np.abs(estimate.image - scene) / np.sqrt(variance[0]))[::2, ::2]))
    terms, errors = (np.array(each) for each in zip(*cases, strict=True))

    def excess(powers):
        return np.log(errors / 1.645 + 1e-9) - np.einsum("t,ctyx->cyx", powers, terms)

    def loss(powers):
        """The quantile loss, which is least for bars that are right pixel by pixel; and each picture's own cover."""
        over = excess(powers)
        cover = np.mean(1 / (1 + np.exp(np.minimum(20 * over, 50))), axis=(1, 2))
        return (
            np.maximum(0.9 * over, -0.1 * over).mean()
            + 10 * np.mean((cover - 0.9) ** 2)
            + 0.004 * powers[1:] @ powers[1:]
        )

    powers = minimize(loss, np.zeros(terms.shape[1])).x
    print(powers.round(2).tolist(), np.mean(excess(powers) < 0, axis=(1, 2)).round(2))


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
    [fit(each) for each in (False, True)] if sys.argv[1] == "--fit" else check(sys.argv[1:])

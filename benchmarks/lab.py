"""The lab's single-pixel camera. Each part prints a table; DATA is a folder laid out as docs/benchmarks.md says.

python benchmarks/lab.py real DATA [FOLDER]   the Rice mug and the Arizona pictures; FOLDER gets the images
python benchmarks/lab.py set11 DATA
python benchmarks/lab.py cube DATA
python benchmarks/lab.py deepinverse PICTURE...   needs deepinv, ptwt and bm3d
python benchmarks/lab.py large
"""

import itertools
import sys
import tempfile
import timeit
from dataclasses import replace
from pathlib import Path

from common import bm3d, fewphoton, header, picture, row, timed  # isort: skip

import numpy as np
from PIL import Image
from scipy import ndimage, optimize
from scipy.sparse.linalg import LinearOperator, cg

import recon
from camera_sim import SinglePixelCamera
from recon.formats.output import write_frames
from recon.formats.stacks import read_stack
from recon.measurement.operators.grid import Grid
from recon.metrics import psnr
from recon.solvers.auto.mending import diagnose
from scenarios.pictures import squared


def grey(path):
    return np.asarray(Image.open(path).convert("L"), float)


def registered(image, truth):
    """PSNR once the image is scaled, turned and shifted onto the truth, and fitted in gain and offset."""
    places = np.indices(truth.shape) - 127.5

    def moved(pose, image=image, order=1):
        matrix = np.array([[pose[0], pose[2]], [-pose[2], pose[1]]]) / 100 + np.eye(2)
        return ndimage.map_coordinates(
            image, np.tensordot(matrix, places, 1) + 127.5 + pose[3:, None, None], order=order, mode="nearest"
        )

    def misfit(image):
        pixels, wanted = image[12:-12, 12:-12].ravel(), truth[12:-12, 12:-12].ravel()
        return np.polyval(np.polyfit(pixels, wanted, 1), pixels) - wanted

    pose = np.array([3.4, 3.4, 0, 4, 4])
    for soft in (ndimage.gaussian_filter(image, 4), image):
        pose = optimize.least_squares(
            lambda pose, soft=soft: misfit(moved(pose, soft)), pose, diff_step=1e-2, max_nfev=15
        ).x
    return 10 * np.log10(255**2 / np.mean(misfit(moved(pose)) ** 2))


def smoothed_least_squares(measurement, weight):
    operator = measurement.operator

    def normal(pixels):
        image = pixels.reshape(operator.shape)
        return (operator.adjoint(operator.forward(image))[0] - weight * ndimage.laplace(image[0])).ravel()

    pull = operator.adjoint(measurement.readings[0]).ravel()
    return cg(LinearOperator((pull.size,) * 2, normal), pull, rtol=1e-4)[0].reshape(operator.shape[1:])


def real(data, folder=None):
    def keep(name, image):
        if folder:
            write_frames(Path(folder, f"{name}.png"), [image - np.quantile(image, 0.005)])

    rice = np.load(Path(data, "single-pixel/rice_mug.npz"))
    patterns, readings = np.unpackbits(rice["phi_packed"], axis=1)[:4170], rice["y"]
    header("Rice mug, readings", "Error in predicting the last 500", "Drift")
    for count in (800, 4170):
        measurement = recon.import_readings(readings[:count], patterns, (64, 64), pixel_order="column")
        keep(f"rice-{count}", (image := recon.reconstruct(measurement).image)[::-1])
        error = np.std(patterns[-500:] @ image.ravel("F") - readings[-500:])
        row(count, f"{error:.5f}" if count < 3670 else "", f"{diagnose(measurement[0]).get('drift', 0):+.2%}")

    arizona = np.load(Path(data, "single-pixel/arizona_blocks.npz"))
    header("Arizona", "Smoothed least squares, tuned", "auto")
    for name in (key[2:] for key in arizona if key.startswith("y_") and key != "y_blk"):
        canvas = np.zeros((24, 36, 109))
        canvas[24 - arizona["y_blk"], arizona["x_blk"] - 1] = arizona[f"y_{name}"]
        blocks = canvas[9:17, 22:30].reshape(64, 109)
        measurement = recon.import_readings(blocks, arizona["phi"], (264, 264), block=33, pixel_order="column")
        truth, image = grey(Path(data, f"set11/{name}.png")), np.rot90(recon.reconstruct(measurement).image)
        keep(f"arizona-{name}", image)
        linear = max(
            registered(np.rot90(smoothed_least_squares(measurement, weight)), truth) for weight in (0.03, 0.1, 0.3)
        )
        row(name, linear, registered(image, truth))


def block_scores(data, matrix, effort, sigma):
    """The mean PSNR on Set11, by its usual protocol, through one matrix on blocks of 33 x 33."""
    scores = []
    for path in sorted(Path(data, "set11").glob("*.png")):
        truth = grey(path)
        padded = np.pad(truth, [(0, -side % 33) for side in truth.shape])
        readings = Grid(padded.shape, (33, 33), (33, 33)).cut(padded[None])[0] @ matrix.T
        measurement = recon.import_readings(readings, matrix, padded.shape, block=33, sigma=sigma)
        image = recon.reconstruct(measurement, effort=effort).image[: len(truth), : truth.shape[1]]
        scores.append(psnr(np.clip(image, 0, 255), truth, 255))
    return float(np.mean(scores))


def set11(data, *efforts):
    matrices = np.load(Path(data, "set11/phi_33x33.npz"))
    header("Ratio", "Effort", "Told that there is no noise")
    for (key, ratio), effort in itertools.product({"phi25": "25 %", "phi10": "10 %"}.items(), efforts or ["best"]):
        row(ratio, effort, block_scores(data, matrices[key], effort, 0))


def cube(data):
    header("Cube, 64 x 64 x 31", "Camera", "Photons", "Band by band", "Jointly")
    cameras = [
        ("counter", "bernoulli", 1e4),
        ("spectrometer", "bernoulli", 1e4),
        ("spectrometer", "hadamard", 1e4),
        ("spectrometer", "hadamard", 1e6),
    ]
    for path, (detector, patterns, photons) in itertools.product(sorted(Path(data, "spectral").glob("*.mat")), cameras):
        truth = squared(read_stack(path).array, 64)
        camera = SinglePixelCamera(detector=detector, patterns=patterns, photons_per_pixel=photons)
        whole = camera.acquire(truth)
        bands = []
        for band in range(31):
            own = {"patterns": whole.operator.levels(band, slice(None))[None]} if patterns == "bernoulli" else {}
            operator = replace(whole.operator, shape=(1, 64, 64), **own)
            bands.append(
                recon.reconstruct(recon.Measurement(whole.readings[:, band : band + 1], operator, whole.noise)).image
            )
        row(
            path.stem,
            f"{detector}, {patterns}",
            f"{photons:g}",
            psnr(np.stack(bands, -1), truth),
            psnr(recon.reconstruct(whole).image, truth),
        )


def deepinverse(*pictures):
    """Both get the same pairs of counts; DeepInverse takes their differences. Its weights are picked against the truth."""
    import deepinv
    import torch

    torch.set_num_threads(1)

    class Bm3d(torch.nn.Module):
        def forward(self, image, sigma):
            return torch.from_numpy(bm3d(image[0, 0].numpy(), float(sigma))).float()[None, None]

    header(
        "Picture",
        "Patterns",
        "Photons",
        "TV",
        "Wavelets",
        "PnP BM3D",
        "Its CPU s",
        "auto",
        "CPU s",
        "Simulation, theirs / ours",
    )
    for path, (patterns, photons) in itertools.product(pictures, (("hadamard", 1e5), ("hadamard", 1e7))):
        truth = squared(picture(path), 128).astype(float)
        truth /= truth.max()
        camera = SinglePixelCamera(patterns=patterns, pairs=True, ratio=0.5, photons_per_pixel=photons)
        measurement = camera.acquire(truth)
        gain, rows, counts = (
            measurement.operator.gain,
            measurement.operator.rows[::2].tolist(),
            measurement.readings.ravel(),
        )
        physics = deepinv.physics.SinglePixelCamera(len(rows), (1, 128, 128))
        physics.mask.zero_().view(-1)[rows] = 1
        y, x = torch.zeros(1, 1, 128, 128), torch.from_numpy(truth).float()[None, None]
        y.view(-1)[rows] = torch.from_numpy((counts[::2] - counts[1::2]) / gain / 128).float()
        sigma = float(np.sqrt(2 * counts.mean()) / gain / 128)
        assert abs((physics.A(x) - y).view(-1)[rows].std() / sigma - 1) < 0.1

        def solve(name, prior, steps, physics=physics, y=y, truth=truth, **parameters):
            model = deepinv.optim.optim_builder(
                name, prior=prior, data_fidelity=deepinv.optim.L2(), max_iter=steps, params_algo=parameters
            )
            image, seconds = timed(model, y, physics)
            return psnr(image[0, 0].numpy().clip(0), truth), seconds

        weights = [{"stepsize": 1.0, "lambda": sigma * each} for each in (0.1, 0.2, 0.4, 0.7, 1.2)]
        tv = max(solve("PGD", deepinv.optim.TVPrior(n_it_max=20), 60, **each) for each in weights)
        wavelets = max(
            solve("PGD", deepinv.optim.WaveletPrior(level=3, wv=["db1", "db4"]), 40, **each) for each in weights
        )
        schedules = [np.geomspace(max(2 * sigma, 0.06), sigma * each, 8).tolist() for each in (0.4, 0.7, 1.2)]
        plugged = max(
            solve(
                "HQS",
                deepinv.optim.PnP(Bm3d()),
                8,
                g_param=levels,
                stepsize=[(level / sigma) ** 2 / trade for level in levels],
            )
            for levels, trade in itertools.product(schedules, (0.25, 1))
        )
        noise = deepinv.physics.PoissonNoise(1 / gain)

        def theirs(physics=physics, noise=noise, x=x, rows=torch.tensor(rows)):  # noqa: B008
            coefficients = 128 * physics.A(x).view(-1)[rows]
            return noise((torch.stack([x.sum() + coefficients, x.sum() - coefficients]) / 2).clamp(min=0))

        simulations = [
            min(timeit.repeat(each, number=20, repeat=10))
            for each in (theirs, lambda camera=camera, truth=truth: camera.acquire(truth))
        ]
        recon.reconstruct(measurement)
        estimate, seconds = timed(recon.reconstruct, measurement)
        row(
            Path(path).stem,
            patterns,
            f"{photons:g}",
            tv[0],
            wavelets[0],
            *plugged,
            psnr(estimate.image, truth),
            seconds,
            simulations[0] / simulations[1],
        )


def large():
    header("1024 x 1024 Hadamard pairs", "CPU s", "Peak MB")
    with tempfile.TemporaryDirectory() as folder:
        row(
            "simulate",
            *fewphoton(
                "simulate",
                "hadamard",
                "--set=scene.size=1024",
                "--set=instrument.photons_per_pixel=1e8",
                "--set=instrument.dead_time_s=0",
                "-o",
                f"{folder}/m.h5",
            )[1:],
        )
        row("reconstruct", *fewphoton("reconstruct", f"{folder}/m.h5", "-o", f"{folder}/e.npy")[1:])
        row("inspect", *fewphoton("inspect", f"{folder}/m.h5")[1:])


if __name__ == "__main__":
    {"real": real, "set11": set11, "cube": cube, "deepinverse": deepinverse, "large": large}[sys.argv[1]](*sys.argv[2:])

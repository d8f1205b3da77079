"""Lab targets and photographs, drawn at random with their cameras. Each part prints a table.

python benchmarks/targets.py sound [COUNT]    false alarms, and `auto` beside three plain methods
python benchmarks/targets.py faults [COUNT]   injected faults that are found
python benchmarks/targets.py bars [COUNT]     how often 90 % intervals hold the truth
python benchmarks/targets.py blur             a known blur, beside Richardson-Lucy
python benchmarks/targets.py fit              the weights in recon/solvers/auto/black.py, on other seeds
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from unittest import mock

from common import header, row, timed  # isort: skip

import numpy as np
from scipy import ndimage, optimize

import recon
from camera_sim import BlockSensor, SinglePixelCamera
from camera_sim.scenes.targets import TARGETS
from mri_sim import CpmgScanner, phantom
from recon.measurement import GaussianNoise, PoissonNoise
from recon.metrics import psnr
from recon.misfit import misfit_warning
from recon.solvers.auto import black
from recon.solvers.auto.mending import diagnose
from recon.solvers.terms.likelihood import Likelihood
from scenarios.pictures import PHOTOGRAPHS, builtin

SCENES = [*TARGETS, "photograph", "photograph"]
HADAMARD = ["hadamard", "hadamard-natural", "hadamard-sequency", "hadamard-scrambled"]
PATTERNS = ["bernoulli", "uniform", *HADAMARD, "fourier", "raster", "binned"]
FAULTS = ["wild", "drift", "background", "excess", "codes", "throughput"]


def photograph(size, rng):
    picture = np.atleast_3d(builtin(str(rng.choice(PHOTOGRAPHS)), int(size * rng.uniform(1, 2)))).mean(axis=2)
    top, left = rng.integers(0, len(picture) - size + 1, 2)
    return picture[top : top + size, left : left + size]


def drawn(seed, photograph=photograph):
    """A scene's name, the scene, and a camera."""
    rng = np.random.default_rng(seed)
    name, patterns = SCENES[seed % len(SCENES)], str(rng.choice(PATTERNS))
    size = int(rng.choice([32, 48, 64, 64, 96, 128]))
    scene = photograph(size, rng) if name == "photograph" else builtin(name, size, seed)
    keys = {"patterns": patterns, "photons_per_pixel": 10 ** rng.uniform(3, 7)}
    if patterns in (*HADAMARD, "fourier"):
        keys["pairs"] = bool(rng.integers(2))
        keys["ratio"] = float(rng.choice([0.25, 0.5, 1])) * (1 + keys["pairs"])
    elif patterns in ("bernoulli", "uniform"):
        keys |= {
            "block": int(rng.choice([8, 8, 16, 32] if size == 32 else [8, 8, 16])),
            "ratio": float(rng.choice([0.25, 0.5])),
        }
    return name, scene / scene.max(), SinglePixelCamera(**keys)


def non_negative_least_squares(measurement, start):
    operator, readings = measurement.operator, measurement.readings[0].astype(float)
    scale = operator.row_energy().mean()

    def misfit(pixels):
        left = operator.forward(pixels.reshape(operator.shape)) - readings
        return np.sum(left**2) / scale, 2 * operator.adjoint(left).ravel() / scale

    limits = {"maxiter": 300, "ftol": 0, "gtol": 0}
    bounds = optimize.Bounds(0, np.inf)
    found = optimize.minimize(misfit, start.clip(0).ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options=limits)
    return found.x.reshape(start.shape)


def peers(measurement, scene):
    linear = recon.reconstruct(measurement, "linear").image
    try:
        spiral = recon.reconstruct(measurement, "spiral-tv").image
    except recon.InputError:  # it refuses to return a black picture
        spiral = 0 * linear
    images = linear, spiral, non_negative_least_squares(measurement, linear)
    return [score(image, scene) for image in images]


def score(image, scene):
    """An exact result counts as 100 dB, where single precision ends."""
    return min(100.0, psnr(image, scene))


def _sound(seed):
    name, scene, camera = drawn(seed)
    measurement = camera.acquire(scene, seed)
    estimate = recon.reconstruct(measurement)
    is_alarmed = bool(
        diagnose(measurement[0], estimate.findings)["warnings"] or misfit_warning(measurement[0], estimate)
    )
    return name, is_alarmed, score(estimate.image, scene), *peers(measurement, scene)


def in_groups(work, count):
    """Each name's results, and then all of them, as arrays [case, value]."""
    with ProcessPoolExecutor() as pool:
        results = [each for each in pool.map(work, range(int(count))) if each]
    for name in [*sorted({each[0] for each in results}), "all"]:
        yield name, np.array([each[1:] for each in results if name in (each[0], "all")], float)


def sound(count=500):
    header(
        "Scene",
        "Cases",
        "Alarms",
        "0.3 dB under linear",
        "Worst, dB",
        "Within 0.5 dB of the best",
        "Median over it, dB",
    )
    for name, values in in_groups(_sound, count):
        over_linear, over_best = values[:, 1] - values[:, 2], values[:, 1] - values[:, 2:].max(axis=1)
        under = int(np.sum(over_linear < -0.3))
        row(
            name,
            len(values),
            int(values[:, 0].sum()),
            under,
            over_linear.min(),
            f"{np.mean(over_best > -0.5):.1%}",
            np.median(over_best),
        )


def spoilt(fault, scene, camera, seed):
    """A measurement with this fault, as a lab would import it; the scene in its units; and the noise that it could state."""
    rng = np.random.default_rng([seed, 1])
    size = 10 ** rng.uniform(-1, 0)
    flaws = {"drift": {"drift": rng.choice([-0.2, 0.2]) * size}, "throughput": {"coarse_throughput": 1 + 1.3 * size}}
    measurement = camera.model_copy(update=flaws.get(fault, {})).acquire(scene, seed)
    readings, gain, stated = measurement.readings, 1, None
    if fault == "wild":
        places = rng.choice(readings.size, rng.integers(1, 6), replace=False)
        readings.flat[places] = rng.choice([0, 2, 5], len(places)) * readings.max()
    elif fault == "background":
        readings = readings + rng.poisson(
            (stated := PoissonNoise(0.5 * size * readings.mean())).background, readings.shape
        )
    elif fault == "excess":
        readings = (gain := round(30 * size)) * readings
    elif fault == "codes":
        readings = rng.binomial(1, (scaled := (gain := 0.1 * size) * readings) % 1) + scaled.astype(int)
        stated = GaussianNoise()
    return replace(measurement, readings=readings, noise=PoissonNoise()), gain * scene, stated


def _fault(seed):
    """Only a fault that costs 1 dB counts: against the same camera without it, or with it stated in the file."""
    fault = FAULTS[seed // len(SCENES) % len(FAULTS)]
    _, scene, camera = drawn(seed)
    if fault == "throughput" and camera.patterns not in (*HADAMARD, "fourier"):
        return None
    measurement, truth, stated = spoilt(fault, scene, camera, seed)
    sound, reference = (replace(measurement, noise=stated), truth) if stated else (camera.acquire(scene, seed), scene)
    clean = score(recon.reconstruct(sound, mend=False).image, reference)
    unmended = score(recon.reconstruct(measurement, mend=False).image, truth)
    if clean - unmended < 1:
        return None
    estimate = recon.reconstruct(measurement)
    family = "rasters" if camera.patterns in ("raster", "binned") else "pairs" if camera.pairs else "others"
    return f"{fault}, {family}", bool(estimate.findings.mends), clean - unmended, clean - score(estimate.image, truth)


def faults(count=500):
    header("Fault", "Cases that cost 1 dB", "Found", "Median cost, dB", "After mending")
    for name, values in in_groups(_fault, count):
        row(name, len(values), f"{values[:, 0].mean():.0%}", *np.median(values[:, 1:], axis=0))


def covered(estimate, scene):
    """The share within 90 % intervals, of the picture and of its objects; and of those, the share 5 sigma out."""
    error, is_object = np.abs(np.abs(estimate.image) - np.abs(scene)), np.abs(scene) > 0.05 * np.abs(scene).max()
    inside = error <= 1.645 * estimate.sigma
    return inside.mean(), inside[is_object].mean(), np.mean((error > 5 * estimate.sigma)[is_object])


def _bars(seed):
    name, scene, camera = drawn(seed)
    if seed % 10 == 0:
        name, camera = "sensor", BlockSensor(photons_per_pixel=camera.photons_per_pixel**0.6)
        scene = scene[: len(scene) // 16 * 16, : len(scene) // 16 * 16]
    if seed % 25 == 1:
        name, scanner = "scan", CpmgScanner(echoes=8, coils=4, acceleration=1 + seed % 4, snr=20 + seed % 80)
        ((frame, scene),) = scanner.stream(phantom(["brain", "cord"][seed % 2], 64, seed), seed)
    measurement = recon.Measurement.of([frame]) if name == "scan" else camera.acquire(scene, seed)
    seconds = min(timed(recon.reconstruct, measurement)[1] for _ in range(2))
    estimate, with_bars = timed(recon.reconstruct, measurement, uncertainty=True)
    return name, *covered(estimate, scene), with_bars / seconds


def bars(count=250):
    header(
        "Scene",
        "Cases",
        "Picture: median",
        "85 to 95 %",
        "Objects: median",
        "85 to 95 %",
        "Over 1 % at 5 sigma",
        "Time",
    )
    for name, values in in_groups(_bars, count):
        shares = [(np.median(each), np.mean(np.abs(each - 0.9) <= 0.05)) for each in values.T[:2]]
        cells = [f"{each:.0%}" for each in (*shares[0], *shares[1], np.mean(values[:, 2] > 0.01))]
        row(name, len(values), *cells, f"{np.median(values[:, 3]):.1f}x")


def richardson_lucy(image, scene):
    """The best of 500 iterates, picked against the truth."""
    image = image.clip(1e-9).astype(float)
    estimate, best = image, -np.inf
    for _ in range(500):
        estimate = estimate * ndimage.gaussian_filter(image / (ndimage.gaussian_filter(estimate, 1.5) + 1e-12), 1.5)
        best = max(best, psnr(estimate, scene))
    return best


def blur():
    cameras = {"Hadamard pairs": {"patterns": "hadamard", "pairs": True, "ratio": 2}, "Raster": {"patterns": "raster"}}
    cameras["Random blocks"] = {"ratio": 0.5}
    header("Over Richardson-Lucy, dB", *cameras)
    for name in (*TARGETS, "camera", "coins", "moon"):
        scene = builtin(name, 64, 1).astype(float)
        scene /= scene.max()
        gains = []
        for keys in cameras.values():
            measurement = SinglePixelCamera(**keys, photons_per_pixel=1e8, blur_px=1.5, psf_known=True).acquire(scene)
            theirs = richardson_lucy(recon.reconstruct(measurement, "linear").image, scene)
            gains.append(psnr(recon.reconstruct(measurement).image, scene) - theirs)
        row(name, *gains)


def _rivals(seed):
    def leaves_on_black(size, rng):
        return np.maximum(builtin("leaves", size, seed) - rng.uniform(0.1, 0.4), 1e-3 * np.eye(size))

    _, scene, camera = drawn(seed, leaves_on_black)
    measurement = camera.acquire(scene, seed)
    with mock.patch.object(black, "blended", wraps=black.blended) as watched:
        recon.reconstruct(measurement, mend=False)
    return watched.called and (watched.call_args.args, scene / Likelihood(measurement[0]).unit)


def fit():
    with ProcessPoolExecutor() as pool:
        cases = list(filter(None, pool.map(_rivals, range(20_000, 20_720))))

    def loss(weights):
        """A loss against the non-local estimate counts half as much again, since nobody expects one."""
        errors = np.array(
            [
                [np.mean((image - scene) ** 2) for image in (black.blended(*each, tuple(weights)), each[0])]
                for each, scene in cases
            ]
        )
        change_db = 10 * np.log10(errors[:, 0] / errors[:, 1])
        return np.mean(change_db + change_db.clip(0) / 2) + 1e-4 * weights @ weights

    start = black.POINTS_WEIGHTS + black.PATCHES_WEIGHTS
    print(len(cases), "cases:", optimize.minimize(loss, start, method="Powell", options={"ftol": 1e-3}).x.round(1))


if __name__ == "__main__":
    {"sound": sound, "faults": faults, "bars": bars, "blur": blur, "fit": fit}[sys.argv[1]](*sys.argv[2:])

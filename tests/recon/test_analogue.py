"""A lab's analogue detector: its noise isn't stated, and its readings may clip or fall below 0."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import hadamard

import recon
from camera_sim import SinglePixelCamera
from recon.measurement import GaussianNoise
from recon.metrics import psnr
from scenarios.pictures import builtin


def noisy(scene, rng, sigma, **camera):
    """`sigma` is that of a pixel of the least-squares picture, roughly."""
    operator = SinglePixelCamera(**camera).acquire(scene).operator
    sigma *= np.sqrt(operator.row_energy().mean())
    readings = rng.normal(operator.forward(scene[None]), sigma)
    return recon.Measurement(readings[None], operator, GaussianNoise(sigma))


@pytest.mark.parametrize("name", ["moon", "beads"])
@pytest.mark.parametrize(
    ("patterns", "ratio"),
    [("raster", 1), ("binned", 0.25), ("hadamard", 1), ("fourier", 1), ("hadamard-scrambled", 0.8)],
)
def test_unknown_noise_is_found_where_the_picture_could_absorb_it(rng, name, patterns, ratio):
    scene = builtin(name, 64, 2).astype(float)
    told = noisy(scene, rng, 0.15 * scene.max(), patterns=patterns, ratio=ratio)
    found = recon.reconstruct(replace(told, noise=GaussianNoise()))
    assert found.noise.sigma == pytest.approx(told.noise.sigma, rel=0.3)
    assert psnr(found.image, scene) > psnr(recon.reconstruct(told).image, scene) - 2


@pytest.mark.parametrize("patterns", ["hadamard-natural", (hadamard(256) + 1) // 2], ids=["named", "matrix"])
def test_a_dim_scenes_negative_readings_are_noise_and_differences_are_not(rng, caplog, patterns):
    pinhole = np.zeros((16, 16))
    pinhole[5, 6] = 1
    signs, noise = hadamard(256) @ pinhole.ravel(), rng.normal(0, 0.02, 256)

    def light(readings, **options):
        return recon.reconstruct(recon.import_readings(readings, patterns, (16, 16), **options), "linear").image[5, 6]

    assert light((signs + 1) / 2 + noise) == pytest.approx(1, abs=0.02)
    assert light(signs / 2 + noise, differences=False, background=-0.5) == pytest.approx(1, abs=0.02)
    assert light(signs + noise, differences=True) == pytest.approx(1, abs=0.02)
    assert not caplog.text
    assert light(signs + noise) == pytest.approx(1, abs=0.02)
    assert "less its complement's" in caplog.text


def test_an_inverting_amplifier_gets_a_warning(scene, caplog):
    recon.import_readings(-scene.ravel(), "raster", scene.shape)
    assert "Negate them" in caplog.text


@pytest.mark.parametrize("camera", [{"block": 16, "ratio": 0.5}, {"patterns": "fourier", "pairs": True, "ratio": 1}])
@pytest.mark.parametrize("is_counted", [False, True])
def test_clipped_readings_are_found_and_taken_as_bounds(scene, rng, caplog, camera, is_counted):
    sound = SinglePixelCamera(**camera, photons_per_pixel=1e6).acquire(scene)
    sound = sound if is_counted else replace(noisy(scene, rng, 0.02 * scene.max(), **camera), noise=GaussianNoise())
    top = np.quantile(sound.readings, 0.9, method="lower")
    clipped = replace(sound, readings=np.minimum(sound.readings, top))
    found, plain = (recon.reconstruct(clipped, effort="fast", mend=mend) for mend in (True, False))
    assert found.findings.saturation == top
    assert "The detector saturates: 10." in caplog.text
    assert psnr(found.image, scene) > psnr(plain.image, scene)
    assert recon.reconstruct(sound, effort="fast").findings.saturation is None


def test_a_stated_saturation_is_stored_and_widens_a_regions_error(fewphoton, rng):
    scene = builtin("beads", 32).astype(float)
    scene /= scene.max()
    np.save("volts.npy", np.minimum(rng.normal(scene.ravel(), 0.01), 0.5))
    options = ["--patterns", "raster", "--shape", "32x32", "--sigma", "0.01", "--saturation", "0.5"]
    fewphoton("import", "volts.npy", *options, "-o", "m.h5")
    measurement = recon.read("m.h5")
    assert measurement.noise.saturation == 0.5
    found = recon.region_sums(measurement[0], recon.reconstruct(measurement), scene > 0.1)
    assert abs(found.sum[0] - scene[scene > 0.1].sum()) < 3 * found.sigma[0]

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import recon
from camera_sim import SinglePixelCamera
from recon.diagnosis.findings import Findings
from recon.diagnosis.trial import Trial
from recon.measurement import PoissonNoise
from recon.metrics import psnr
from recon.solvers.auto.mending import diagnose
from scenarios.pictures import builtin

CAMERAS = {
    "pairs": {"patterns": "hadamard", "pairs": True, "ratio": 1},
    "single": {"patterns": "hadamard"},
    "natural": {"patterns": "hadamard-natural", "ratio": 1},
    "fourier": {"patterns": "fourier"},
    "blocks": {"block": 8},
    "random": {"block": 64, "ratio": 0.3},
}


def measured(scene, name, photons=1e6, **flaws):
    """As a lab would import it, with nothing known of the noise."""
    measurement = SinglePixelCamera(**CAMERAS[name], photons_per_pixel=photons, **flaws).acquire(scene, 1)
    return replace(measurement, noise=PoissonNoise())


def score(measurement, scene):
    return psnr(recon.reconstruct(measurement, effort="fast").image, scene)


@pytest.mark.parametrize("name", CAMERAS)
@pytest.mark.parametrize("photons", [1e2, 1e5, 1e9])
@pytest.mark.parametrize("picture", ["coins", "star", "leaves", "flat"])
def test_a_sound_instrument_gets_no_warning(name, photons, picture):
    measurement = SinglePixelCamera(**CAMERAS[name], photons_per_pixel=photons).acquire(builtin(picture, 64), 1)
    assert diagnose(measurement[0])["warnings"] == []


@pytest.mark.parametrize("name", CAMERAS)
def test_drift_is_reported_and_corrected(scene, name):
    drifting = measured(scene, name, drift=0.05)
    assert diagnose(drifting[0])["drift"] == pytest.approx(0.05, abs=0.01)
    assert score(drifting, scene) > score(measured(scene, name), scene) - 1


@pytest.mark.parametrize("name", CAMERAS)
def test_a_background_is_found_and_removed(scene, name):
    plain = measured(scene, name)
    stray = replace(plain, readings=plain.readings + (level := int(0.2 * plain.readings.mean())))
    assert diagnose(stray[0])["unstated_background"] == pytest.approx(level, rel=0.15)
    assert score(stray, scene) > score(plain, scene) - 1.5


@pytest.mark.parametrize("name", CAMERAS)
def test_a_few_wild_readings_cost_little(scene, name):
    plain = measured(scene, name)
    readings = plain.readings.copy()
    is_lit = readings.flat[301] > np.median(readings) / 2  # a 0 can be true in a dark block
    readings.flat[[301, 702, 1100]] = [0, 3 * readings.max(), 5 * readings.max()]
    if name not in ("blocks", "random"):
        readings.flat[0] *= 0.65
    wild = replace(plain, readings=readings)
    assert diagnose(wild[0])["wild_readings"] >= 2 + is_lit + (name not in ("blocks", "random"))
    assert score(wild, scene) > score(plain, scene) - 1


@pytest.mark.parametrize(("name", "photons"), [("pairs", 1e4), ("single", 1e4), ("blocks", 300)])
def test_counts_that_are_not_poisson_are_reported(scene, name, photons):
    plain = measured(scene, name, photons)
    amplified = replace(plain, readings=20 * plain.readings)
    assert diagnose(amplified[0])["dispersion"] == pytest.approx(20, rel=0.35)
    assert score(amplified, 20 * scene) > score(plain, scene) - 0.5


@pytest.mark.parametrize("camera", [{"patterns": "hadamard", "ratio": 0.1}, {}, {"shared_patterns": True}])
def test_detail_is_not_taken_for_a_fault(scene, camera):
    for picture in (scene, 1.0 * (np.indices((64, 64)).sum(axis=0) // 4 % 2)):
        stated = SinglePixelCamera(**camera, photons_per_pixel=1e8).acquire(picture)
        assert score(replace(stated, noise=PoissonNoise()), picture) > score(stated, picture) - 0.01


@pytest.mark.parametrize("name", ["pairs", "natural", "random"])
def test_a_dropped_trigger_is_located(scene, name):
    plain = measured(scene, name, 1e7)
    readings = plain.readings.copy()
    readings[..., 601:-1] = plain.readings[..., 602:]
    (warning,) = diagnose(replace(plain, readings=readings)[0])["warnings"]
    assert "a trigger was dropped" in warning
    assert name == "natural" or int(warning.split("reading ")[1].split(",")[0]) == pytest.approx(602, abs=25)


@pytest.mark.parametrize(
    ("shown", "pairs", "message"),
    [("hadamard-sequency", False, "order hadamard-sequency"), ("hadamard-natural", True, "--pairs")],
)
def test_the_wrong_named_patterns_are_named(scene, shown, pairs, message):
    readings = (
        SinglePixelCamera(patterns=shown, pairs=pairs, ratio=1, photons_per_pixel=1e7).acquire(scene).readings.ravel()
    )
    assert message in diagnose(recon.import_readings(readings, "hadamard-natural", (64, 64))[0])["warnings"][0]


@pytest.mark.parametrize("name", ["blocks", "random"])
def test_shuffled_readings_do_not_fit(scene, rng, name):
    plain = measured(scene, name)
    assert diagnose(replace(plain, readings=rng.permutation(plain.readings, axis=-1))[0])["fits_patterns"] is False


@pytest.mark.parametrize("name", ["pairs", "blocks"])
def test_intervals_of_90_percent_cover_about_that(scene, name):
    estimate = recon.reconstruct(measured(scene, name, 1e5), uncertainty=True)
    assert 0.85 < np.mean(np.abs(estimate.image - scene) < 1.645 * estimate.sigma) < 0.95


def test_a_spectrometers_bands_gain_from_each_other():
    cube = builtin("cube", 32)
    whole = SinglePixelCamera(patterns="hadamard", detector="spectrometer", photons_per_pixel=3e3).acquire(cube)
    single = replace(whole.operator, shape=(1, 32, 32))
    bands = [
        recon.reconstruct(recon.Measurement(whole.readings[:, [band]], single, whole.noise)).image
        for band in range(0, 31, 6)
    ]
    assert (
        psnr(recon.reconstruct(whole).image[..., ::6], cube[..., ::6]) > psnr(np.stack(bands, -1), cube[..., ::6]) + 4
    )


def test_the_tomography_example_beats_the_best_iterate_of_mlem():
    operator, activity, counts = runpy.run_path(str(Path(__file__).parents[2] / "examples/tomography.py"))["scan"](
        48, 40, 3e4
    )
    image, best = np.ones(activity.size), 0
    for _ in range(50):
        image *= operator.rmatvec(counts / (operator.matvec(image) + 1e-9)) / operator.rmatvec(np.ones(len(counts)))
        best = max(best, psnr(image.reshape(activity.shape), activity))
    assert psnr(recon.reconstruct(recon.import_readings(counts, operator, activity.shape)).image, activity) > best + 1


def jump(time):
    return 0.05 * (time > 0.4)


def warming(time):
    return -0.1 * np.expm1(-12 * time)


@pytest.mark.parametrize(
    ("name", "course"),
    [(name, jump) for name in CAMERAS] + [("pairs", warming), ("random", warming)],
)
def test_a_source_that_jumps_or_warms_up_is_followed(scene, name, course):
    plain = measured(scene, name, 1e7)
    levels = 1 + course(np.linspace(0, 1, plain.readings.shape[-1]))
    found = recon.reconstruct(replace(plain, readings=np.round(plain.readings * levels)), effort="fast")
    assert np.count_nonzero(np.abs(found.source_levels - levels) > 0.015) <= 1  # a jump may fall within a pair


def test_a_picture_that_cannot_explain_its_readings_says_so(scene, caplog):
    sharp = SinglePixelCamera(patterns="raster", photons_per_pixel=1e7).acquire(scene)
    recon.reconstruct(sharp, effort="fast")
    assert not caplog.text
    recon.reconstruct(
        recon.import_readings(sharp.readings.ravel(), "raster", scene.shape, psf=np.ones((7, 7))), effort="fast"
    )
    assert "point-spread function" in caplog.text


@pytest.mark.parametrize(("errors", "is_accepted"), [([1, 30, 30], False), ([1, 1, 1], True)])
def test_one_lucky_fold_of_coarse_first_readings_proves_no_drift(scene, errors, is_accepted):
    """A quick solve's error is shared by all the readings that it predicts."""
    frame = measured(scene, "single")[0]
    mean = frame.setup.operator.forward(scene[None])
    with_drift = iter(errors)

    def predict(_, faults):
        return mean + np.sqrt(mean.mean()) * (10 if faults.drift is None else next(with_drift))

    assert Trial(frame, predict).prefers(Findings(drift=np.ones(mean.shape[-1])), Findings()) == is_accepted

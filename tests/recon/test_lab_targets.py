"""`auto` on what labs look at: it does no harm, its sums are unbiased, and its error bars hold on the objects."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import recon
from camera_sim import BlockSensor, SinglePixelCamera
from camera_sim.scenes.targets import TARGETS
from mri_sim import CpmgScanner, phantom
from recon.diagnosis.findings import Findings
from recon.diagnosis.trial import Trial
from recon.measurement import GaussianNoise, PoissonNoise
from recon.metrics import psnr
from recon.solvers.auto.mending import diagnose, predicted
from scenarios.pictures import builtin

Y, X = np.indices((32, 32))
PAIRS = {"patterns": "hadamard", "pairs": True}


def scores(measurement, scene, **options):
    return [psnr(recon.reconstruct(measurement, method, **options).image, scene) for method in ("auto", "linear")]


@pytest.mark.parametrize("name", TARGETS)
def test_each_target_varies_and_is_recovered_without_an_alarm(name):
    scene = builtin(name, 32, 3)
    assert (scene.min(), scene.max()) == (0, 1)
    assert any((builtin(name, 32, variant) != scene).any() for variant in range(3))
    measurement = SinglePixelCamera(patterns="hadamard", photons_per_pixel=1e5).acquire(scene)
    auto, linear = scores(measurement, scene)
    assert auto > linear
    assert not diagnose(measurement[0])["warnings"]


@pytest.mark.parametrize("patterns", ["hadamard-natural", "fourier"])
@pytest.mark.parametrize("photons", [3e3, 1e6])
@pytest.mark.parametrize(
    "scene", [(Y // 2 + X // 2) % 2, X % 2 * (1 + Y / 64), (Y % 4 == 1) & (X % 4 == 2), (Y + X) % 2, Y == 0]
)
def test_a_periodic_target_keeps_its_few_large_readings(patterns, photons, scene):
    measurement = SinglePixelCamera(patterns=patterns, ratio=1, photons_per_pixel=photons).acquire(scene := 1.0 * scene)
    auto, linear = scores(measurement, scene)
    assert auto > linear - 0.3


@pytest.mark.parametrize(
    "camera", [{"patterns": "fourier", "ratio": 0.25}, {"ratio": 0.25}, {"patterns": "hadamard-scrambled"}]
)
def test_a_few_points_are_recovered_almost_exactly(camera):
    scene = builtin("emitters", 32, 5)
    assert scores(SinglePixelCamera(**camera, photons_per_pixel=1e6).acquire(scene), scene)[0] > 50


def test_a_mend_passes_its_trial_only_where_its_fault_is(scene):
    ramp = 1 + 0.05 * np.linspace(0, 1, 512)
    for drift in (0, 0.05):
        frame = SinglePixelCamera(patterns="hadamard", drift=drift, photons_per_pixel=1e6).acquire(scene[:32, :32])[0]
        kept = Trial(frame, predicted).pruned(Findings(drift=ramp, background=1e4))
        assert kept.mends == ("drift",) * bool(drift)


def test_a_photodiodes_readings_are_predicted_without_an_offset_that_would_hide_a_drift(rng):
    patterns = (rng.random((500, 1024)) < 0.5).astype(np.uint8)
    readings = patterns @ builtin("text", 32).ravel() + rng.normal(0, 0.2, 500)
    errors = readings - predicted(recon.import_readings(readings, patterns, (32, 32))[0], Findings()).ravel()
    assert abs(errors.mean()) < 0.05 * errors.std()


@pytest.mark.parametrize("scatter", [0, 0.05])
def test_throughput_is_evened_out_and_is_taken_neither_for_noise_nor_for_a_slip(scene, rng, scatter):
    camera = SinglePixelCamera(**PAIRS, ratio=1, photons_per_pixel=1e5)
    sound = camera.acquire(scene := scene[:32, :32])
    rates = (
        camera.model_copy(update={"coarse_throughput": 2.0, "photons_per_pixel": 1e11}).acquire(scene).readings / 1e6
    )
    uneven = replace(sound, readings=rng.poisson(rates * rng.normal(1, scatter, 512).repeat(2)))
    assert diagnose(uneven[0]).keys() == {"throughput", "warnings"}
    image = recon.reconstruct(uneven).image
    assert psnr(image * scene.mean() / image.mean(), scene) > scores(sound, scene)[0] - 0.5


@pytest.mark.parametrize("camera", [{"block": 32}, {"patterns": "raster"}, {"patterns": "hadamard"}])
def test_a_converters_codes_are_solved_as_if_they_were_declared(scene, rng, camera):
    operator = SinglePixelCamera(**camera).operator((1, 32, 32), 0)
    scene = ndimage.gaussian_filter(
        scene[:32, :32], 2 * (camera.get("patterns") == "raster")
    )  # or detail hides the noise
    scene = scene * 1500 / operator.forward(scene[None]).mean()
    codes = np.round(rng.normal(operator.forward(scene[None]), 2)).astype(int)[None]
    found, told = (
        recon.reconstruct(recon.Measurement(codes, operator, noise)) for noise in (PoissonNoise(), GaussianNoise())
    )
    assert found.findings.mends
    assert psnr(found.image, scene) > psnr(told.image, scene) - 0.5


def test_pairs_give_an_unknown_noise_without_calling_it_a_fault(scene, rng):
    operator = SinglePixelCamera(**PAIRS).operator((1, 64, 64), 0)
    readings = rng.normal(operator.forward(scene[None]), 3)[None]
    estimate = recon.reconstruct(recon.Measurement(readings, operator, GaussianNoise()), effort="fast")
    assert (estimate.noise.sigma, estimate.findings.mends) == (pytest.approx(3, rel=0.07), ())


@pytest.mark.parametrize("patterns", ["hadamard-natural", "raster"])
def test_a_scenes_large_readings_are_not_taken_for_an_unknown_noise(rng, patterns):
    scene = 100 + 600 * (np.hypot(Y - 12, X - 18) < 7)
    operator = SinglePixelCamera(patterns=patterns, ratio=1, peak=1).operator((1, 32, 32), 0)
    measurement = recon.Measurement(rng.normal(operator.forward(1.0 * scene[None]), 5)[None], operator, GaussianNoise())
    assert recon.reconstruct(measurement).noise.sigma < 8
    auto, linear = scores(measurement, scene)
    assert auto > linear - 0.3


def test_one_channels_background_is_not_taken_from_the_others(scene):
    measurement = SinglePixelCamera(**PAIRS, detector="spectrometer", photons_per_pixel=1e6).acquire(
        np.dstack([scene] * 2)
    )
    measurement.readings[0, 0] += 30_000
    assert "unstated_background" not in diagnose(measurement[0])


def test_sigma_allows_for_a_saturated_all_on_reading_that_passes_for_a_background(scene):
    measurement = SinglePixelCamera(patterns="hadamard", ratio=1, photons_per_pixel=1e6).acquire(
        scene := 1 + scene[:32, :32], 1
    )
    measurement.readings[..., 0] = 0.95 * measurement.readings[..., 0]
    found = recon.region_sums(measurement[0], recon.reconstruct(measurement), labels := 1 + Y // 16)
    assert (np.abs(found.sum - ndimage.sum_labels(scene, labels, [1, 2])) < 3 * found.sigma).all()


def test_reconstruct_says_what_it_mends_unless_that_is_turned_off(fewphoton, caplog):
    fewphoton(
        "simulate",
        "hadamard",
        "--set",
        "scene.size=32",
        "--set",
        "instrument.drift=0.1",
        "--set",
        "instrument.contrast=1e9",
        "-o",
        "m.h5",
    )
    assert fewphoton("reconstruct", "m.h5", "-o", "off.npy", "--set", "mend=false").split() == ["mended", "nothing"]
    assert not caplog.text
    assert fewphoton("reconstruct", "m.h5", "-o", "on.npy").split() == ["mended", "drift"]
    assert "The source drifts" in caplog.text
    assert np.load("off.npy").mean() / np.load("on.npy").mean() == pytest.approx(1.05, abs=0.01)


@pytest.mark.parametrize(
    "camera",
    [
        SinglePixelCamera(patterns="hadamard", ratio=1, photons_per_pixel=3e3),
        SinglePixelCamera(patterns="raster", photons_per_pixel=3e4),
        SinglePixelCamera(**PAIRS, ratio=2, photons_per_pixel=1e5, blur_px=0.8, psf_known=True),
        BlockSensor(ratio=1, photons_per_pixel=100),
    ],
)
def test_the_sums_of_dim_regions_are_unbiased_and_their_sigmas_true(camera):
    labels = 1 + Y // 8 * 4 + X // 8
    scene = np.exp(-((Y % 8 - 3.6) ** 2 + (X % 8 - 3.2) ** 2) / 2) * np.where(labels == 1, 1, 0.15)
    deviations = []
    for seed in range(6):
        measurement = camera.acquire(scene, seed)
        found = recon.region_sums(measurement[0], recon.reconstruct(measurement, effort="fast"), labels)
        deviations += list((found.sum - ndimage.sum_labels(scene, labels, found.label)) / found.sigma)
    assert abs(np.mean(deviations)) < 3.5 / np.sqrt(96)
    assert np.std(deviations) == pytest.approx(1, abs=3.5 / np.sqrt(2 * 96))


def test_a_region_that_the_patterns_dont_determine_has_a_sigma_that_says_so(scene):
    scene = scene[:32, :32]
    measurement = SinglePixelCamera(patterns="raster", photons_per_pixel=1e8).acquire(scene)
    measurement = replace(measurement, valid=(measurement.operator.rows < 512)[None, None])
    found = recon.region_sums(measurement[0], recon.reconstruct(measurement), labels := 1 + Y // 16)
    assert found.sigma[1] > 100 * found.sigma[0]
    assert (np.abs(found.sum - ndimage.sum_labels(scene, labels, [1, 2])) < 3 * found.sigma).all()


def test_the_table_of_regions_has_a_row_for_each_frame_and_goes_with_its_picture(fewphoton, tmp_path):
    fewphoton("simulate", "hadamard", "--set", "scene.size=32", "--set", "instrument.frames=2", "-o", "m.h5")
    np.save("labels.npy", 7 * (Y < 4))
    fewphoton("reconstruct", "m.h5", "--method", "linear", "-o", "e.tif", "--regions", "labels.npy")
    rows = list(csv.DictReader((tmp_path / "e-regions.csv").read_text().splitlines()))
    assert [(row["label"], row["pixels"], row["frame"]) for row in rows] == [("7", "128", "0"), ("7", "128", "1")]
    fewphoton("reconstruct", "m.h5", "--method", "linear", "-o", "e.tif")
    assert not (tmp_path / "e-regions.csv").exists()
    for labels, message in [(Y[1:], "31 x 32"), (Y / 2, "whole numbers"), (0 * Y, "no region")]:
        np.save("labels.npy", labels)
        assert message in fewphoton("reconstruct", "m.h5", "-o", "e.tif", "--regions", "labels.npy", status=2)


def test_error_bars_hold_on_beads_that_the_prior_fades():
    deviations = []
    for seed in range(3):
        scene = builtin("beads", 64, seed)
        estimate = recon.reconstruct(SinglePixelCamera(**PAIRS, ratio=1).acquire(scene, seed), uncertainty=True)
        deviations += list((np.abs(estimate.image - scene) / estimate.sigma)[scene > 0.05])
    assert 0.8 < np.mean(np.array(deviations) < 1.645) < 0.97
    assert np.mean(np.array(deviations) > 5) < 0.01


def test_the_plain_inverses_error_bars_are_its_noise(scene):
    measurement = SinglePixelCamera(**PAIRS, ratio=2, photons_per_pixel=1e6).acquire(scene[:32])
    estimate = recon.reconstruct(measurement, "linear", uncertainty=True)
    assert np.median(estimate.sigma) == pytest.approx(np.std(estimate.image - scene[:32]), rel=0.2)


@pytest.mark.parametrize(("method", "acceleration"), [("kronecker", 1), ("auto", 2)])
def test_a_scan_has_error_bars_too(method, acceleration):
    scanner = CpmgScanner(echoes=4, coils=2, acceleration=acceleration, snr=30)
    ((frame, truth),) = scanner.stream(phantom("brain", 48), 0)
    estimate = recon.reconstruct(recon.Measurement.of([frame]), method, uncertainty=True)
    inside = np.abs(np.abs(estimate.image) - np.abs(truth)) < 1.645 * estimate.sigma
    assert 0.8 < inside[np.abs(truth) > 0.2].mean() < 0.995


def test_a_known_blur_is_scipys_and_is_stored_and_undone(fewphoton, rng):
    psf = np.outer([1, 3, 5, 2], [1, 4, 6, 4, 2])
    scene = builtin("bars", 32)
    np.save("psf.npy", psf)
    camera = SinglePixelCamera(patterns="raster", photons_per_pixel=1e9, psf=psf)
    recon.write("m.h5", measurement := camera.acquire(scene))
    blurred = ndimage.convolve(scene, psf / psf.sum(), mode="reflect")
    np.testing.assert_allclose(recon.reconstruct(recon.read("m.h5"), "linear").image, blurred, atol=0.01)
    assert scores(recon.read("m.h5"), scene)[0] > psnr(blurred, scene) + 8
    unknown = camera.model_copy(update={"psf_known": False}).acquire(scene)
    assert unknown.operator.unblurred is unknown.operator
    np.save("counts.npy", measurement.readings.ravel()[np.argsort(unknown.operator.rows)])
    fewphoton("import", "counts.npy", "--patterns", "raster", "--shape", "32x32", "--psf", "psf.npy", "-o", "lab.h5")
    assert scores(recon.read("lab.h5"), scene * unknown.operator.gain)[0] > psnr(blurred, scene) + 8
    np.save("psf.npy", np.pad(psf, 8) + 5)
    options = "--patterns", "raster", "--shape", "32x32", "--psf", "psf.npy"
    assert "background of 5" in fewphoton("import", "counts.npy", *options, "-o", "lab.h5", status=2)

import numpy as np
import pytest

import recon
from camera_sim import SinglePixelCamera


@pytest.mark.parametrize("patterns", ["bernoulli", "uniform"])
def test_counts_have_variance_equal_to_their_mean(scene, patterns):
    camera = SinglePixelCamera(patterns=patterns, photons_per_pixel=20, efficiency=0.6, dark_counts=2)
    measurement = camera.acquire(np.tile(scene, (4, 4)), seed=3)
    rates = measurement.operator.forward(np.tile(scene, (1, 4, 4))) + 2
    residuals = (measurement.readings[0] - rates) / np.sqrt(rates)
    assert abs(residuals.mean()) < 4 / np.sqrt(residuals.size)
    assert abs(residuals.var() - 1) < 4 * np.sqrt(2.5 / residuals.size)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u1", 100), ("u2", 65535), ("f4", 1), ("f8", 3e-7)])
@pytest.mark.parametrize("patterns", ["bernoulli", "uniform"])
def test_counts_match_the_budget_for_any_type_of_scene(dtype, white, patterns):
    scene = np.full((128, 128), white, dtype)
    measurement = SinglePixelCamera(patterns=patterns, photons_per_pixel=500, efficiency=0.8).acquire(scene)
    # Either kind of pattern passes half of the light; 2^19 mirrors fix that half to 0.14 %.
    assert measurement.readings.sum() / scene.size == pytest.approx(500 * 0.8 / 2, rel=0.006)
    assert recon.reconstruct(measurement, "linear").image.mean() == pytest.approx(white, rel=0.01)


@pytest.mark.parametrize("stride", [1, 3, 7])
@pytest.mark.parametrize("patterns", ["bernoulli", "uniform"])
def test_no_pixel_gives_more_light_than_it_receives(stride, patterns):
    camera = SinglePixelCamera(block=7, stride=stride, ratio=0.04, patterns=patterns, photons_per_pixel=1)
    operator = camera.operator((1, 40, 45), seed=0)
    column_sums = operator.adjoint(np.ones(operator.reading_shape))
    assert column_sums.min() >= 0
    assert 0.5 < column_sums.max() <= 1 + 1e-12


def test_peak_is_the_same_budget_stated_per_measurement(scene):
    options = {"block": 7, "stride": 1, "patterns": "uniform"}
    by_peak = SinglePixelCamera(peak=10, **options).acquire(scene[:20, :20])
    in_all = SinglePixelCamera(photons_per_pixel=10 * 24 * 49, **options).acquire(scene[:20, :20])
    np.testing.assert_array_equal(by_peak.readings, in_all.readings)


def test_a_dark_scene_counts_dark_counts_and_detected_background():
    camera = SinglePixelCamera(efficiency=0.5, dark_counts=3, background_photons=10)
    measurement = camera.acquire(np.zeros((128, 128)))
    assert measurement.noise.background == 8
    assert abs(measurement.readings.mean() - 8) < 4 * np.sqrt(8 / measurement.readings.size)


def test_the_ordinary_camera_gets_all_the_light(scene):
    measurement = SinglePixelCamera(photons_per_pixel=300, efficiency=0.5).acquire_ordinary(scene)
    assert abs(measurement.readings.sum() - 150 * scene.sum()) < 4 * np.sqrt(150 * scene.sum())


def test_patterns_differ_by_block_channel_and_seed_unless_shared():
    levels = SinglePixelCamera().operator((2, 16, 16), 0).patterns.levels
    assert len({block.tobytes() for channel in levels for block in channel}) == 8
    assert (levels != SinglePixelCamera().operator((2, 16, 16), 1).patterns.levels).any()
    assert SinglePixelCamera(shared_patterns=True).operator((1, 16, 16), 0).patterns.shape == (1, 1, 32, 64)


@pytest.mark.parametrize(("value", "word"), [(-0.1, "negative"), (np.nan, "NaN"), (np.inf, "infinite")])
def test_a_scene_that_is_not_light_is_refused(scene, value, word):
    scene = scene.copy()
    scene[3, 3] = value
    with pytest.raises(recon.InputError, match=word):
        SinglePixelCamera().acquire(scene)

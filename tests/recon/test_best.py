"""What `effort="best"` does for pictures."""

import numpy as np
import pytest

import recon
from camera_sim import BlockSensor, SinglePixelCamera
from mri_sim import CpmgScanner, phantom
from recon.measurement import GaussianNoise, Measurement
from recon.metrics import psnr
from recon.priors.trained.weights import SHIPPED
from recon.solvers.auto import refining
from recon.solvers.auto.suitability import leave_to_normal
from scenarios.pictures import builtin

COLOUR = builtin("astronaut", 200)[10:74, 56:120] / 255
GREY = COLOUR.mean(axis=2)
EFFORTS = "normal", "best"


def noisy(truth, sigma=0.08):
    return np.random.default_rng(0).normal(truth, sigma)


def solved(data, effort, **options):
    return (recon.reconstruct if isinstance(data, Measurement) else recon.denoise)(data, effort=effort, **options).image


SPECTRA = np.exp(-((np.linspace(0, 1, 12) - np.linspace(0, 1, 3)[:, None]) ** 2) / 0.1)
KINDS = {
    "Hadamard": (GREY, SinglePixelCamera(patterns="hadamard", ratio=0.3, photons_per_pixel=1e7).acquire),
    "sensor": (GREY, BlockSensor().acquire),
    "counts": (30 * GREY, lambda truth: np.random.default_rng(0).poisson(truth)),
    "colour": (COLOUR, noisy),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_beats_normal_and_keeps_the_light(kind):
    truth, measure = KINDS[kind]
    data = measure(truth)
    normal, best = (solved(data, effort) for effort in EFFORTS)
    assert psnr(best, truth) > psnr(normal, truth) + 0.15
    assert best.sum() == pytest.approx(truth.sum(), rel=0.01)


def test_a_thousand_times_the_input_gives_a_thousand_times_the_output():
    operator = SinglePixelCamera(peak=1).operator((1, 32, 32), seed=0)
    readings = noisy(operator.forward(GREY[None, 16:48, 16:48]))[None]
    small, large = (solved(Measurement(k * readings, operator, GaussianNoise(0.08 * k)), "best") / k for k in (1, 1000))
    assert np.std(large - small) < 0.1 * np.std(small - GREY[16:48, 16:48])
    small, large = (solved(k * noisy(COLOUR), "best") / k for k in (1, 1000))
    assert np.std(large - small) < 0.02 * np.std(small - COLOUR)


@pytest.mark.parametrize("level", [0, 1])
def test_pure_noise_and_a_flat_field_come_back_flat_even_where_the_network_is_used(level):
    assert np.std(solved(noisy(np.full((64, 64), level)), "best", weights=SHIPPED)) < 0.03 * 0.08
    if level:
        measurement = SinglePixelCamera(photons_per_pixel=1e3).acquire(np.ones((48, 48)))
        assert np.std(solved(measurement, "best", weights=SHIPPED)) < 1.1 * np.std(solved(measurement, "normal"))


def test_a_picture_with_next_to_no_noise_takes_no_error_from_the_network():
    truth = 0.2 + builtin("mask", 64)
    normal, best = (solved(noisy(truth, 1e-4), effort, sigma=1e-4) for effort in EFFORTS)
    assert psnr(best, truth) > psnr(normal, truth) - 0.2


LEFT_TO_NORMAL = {
    "beads": lambda: SinglePixelCamera(photons_per_pixel=1e5).acquire(builtin("beads", 32)),
    "a checkerboard on grey": lambda: noisy(0.5 + builtin("checkerboard", 48)),
    "counts of text": lambda: np.random.default_rng(0).poisson(30 * builtin("text", 48)),
    "a cube": lambda: noisy(COLOUR[:32, :32] @ SPECTRA),
    "a series": lambda: noisy(np.stack([GREY[:32, :32, None]] * 3)),
    "a scan": lambda: CpmgScanner(echoes=4, acceleration=2).acquire(phantom("cord", 32)),
}


@pytest.mark.parametrize("name", LEFT_TO_NORMAL)
def test_where_the_network_is_unreliable_it_does_what_normal_does_and_says_so(name, caplog):
    leave_to_normal.cache_clear()
    data = LEFT_TO_NORMAL[name]()
    np.testing.assert_array_equal(*(solved(data, effort) for effort in EFFORTS))
    assert caplog.text.count("gives the result of normal") == 1


def test_fine_stripes_keep_the_untrained_result_where_a_second_run_has_lost_them():
    stripes = np.float32(0.1 * np.sin(1.8 * np.arange(64)) * (np.arange(64) < 24)[:, None])
    scene = np.float32(np.hypot(*np.indices((64, 64)) - 64) < 20)[None, None]
    kept = refining._kept(scene + stripes, scene)[0]
    assert kept[:20].min() == 1
    assert kept[46:, 46:].max() < 0.3


def test_one_long_edge_is_no_pattern_that_repeats():
    data = noisy(np.pad(0.3 + GREY / 4, [(0, 4), (0, 0)], constant_values=3))
    assert np.std(solved(data, "best") - solved(data, "normal")) > 1e-3


def test_a_labs_own_weights_are_used_on_black_too():
    data = LEFT_TO_NORMAL["counts of text"]()
    assert np.std(solved(data, "best", weights=SHIPPED) - solved(data, "normal")) > 0.05


def test_a_labs_own_weights_are_used_on_cubes_too():
    data = noisy(truth := COLOUR @ SPECTRA)
    assert psnr(solved(data, "best", weights=SHIPPED), truth) > psnr(solved(data, "normal"), truth) + 0.15


def test_it_needs_no_pytorch(python):
    code = "import sys, recon, skimage; sys.modules['torch'] = None; recon.denoise(skimage.data.coins()[:32, :32], effort='best')"
    run = python(code + "; print('recon.priors.trained.winograd' in sys.modules)")
    assert run.stdout.strip() == "True", run.stderr

import os
from dataclasses import replace

import h5py
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import aslinearoperator
from skimage.restoration import denoise_tv_chambolle

import recon
from camera_sim import SinglePixelCamera
from recon.measurement import FourierOperator, GaussianNoise, Measurement
from recon.measurement.operators import MatrixFreeOperator
from recon.metrics import psnr
from recon.solvers.terms.data_steps import DataStep
from recon.solvers.terms.likelihood import Likelihood
from recon.solvers.terms.weighted import Variances
from scenarios.pictures import builtin


def analogue(scene, sigma, stated, offset=0.0, block=16):
    rng = np.random.default_rng(0)
    operator = SinglePixelCamera(block=block, ratio=0.4, peak=1).operator((1, *scene.shape), 0)
    readings = rng.normal(operator.forward(scene[None]) + offset, sigma)
    return Measurement(readings[None], operator, GaussianNoise(stated))


@pytest.mark.parametrize(("block", "stride", "shared"), [(4, 4, False), (5, 5, True), (4, 2, False)])
def test_the_data_step_solves_its_least_squares_problem(scene, rng, block, stride, shared):
    camera = SinglePixelCamera(block=block, stride=stride, shared_patterns=shared, photons_per_pixel=30)
    data = Likelihood(camera.acquire(scene[20:31, 20:33])[0])
    guess, used = rng.random((1, 11, 13), np.float32), rng.random(data.target.shape) < 0.8
    noise = rng.uniform(1, 3, used.shape).astype(np.float32)
    matrix = np.stack(
        [data.forward(unit.reshape(guess.shape)).ravel() for unit in np.eye(guess.size, dtype="f4")], axis=1
    )
    weighted = matrix.T * (used / noise).ravel()
    expected = np.linalg.solve(weighted @ matrix + np.eye(guess.size), weighted @ data.target.ravel() + guess.ravel())
    step = DataStep(data, 50)
    for _ in range(2):  # the second call goes on where the first stopped
        fitted = guess + step.change(data.misfit(guess), 1.0, Variances(noise), used, guess)
    np.testing.assert_allclose(fitted.ravel(), expected, atol=3e-3)


def test_the_weights_give_the_gradient_of_the_poisson_likelihood(scene):
    frame = SinglePixelCamera(photons_per_pixel=1, dark_counts=0.1).acquire(scene)[0]
    assert np.mean(frame.readings == 0) > 0.5
    data, operator = Likelihood(frame), frame.setup.operator
    image = (scene[None] / data.unit).astype(np.float32)
    exact = operator.adjoint(frame.readings / (operator.forward(scene[None]) + 0.1) - 1)
    np.testing.assert_allclose(
        data.adjoint(data.misfit(image) / data.variance(image).readings) / data.unit, exact, atol=1e-4
    )


@pytest.mark.parametrize("photons", [1, 30, 1e3, 1e6])
def test_a_flat_scene_comes_back_unbiased(photons):
    measurement = SinglePixelCamera(photons_per_pixel=photons).acquire(np.full((96, 96), 0.5))
    image = recon.reconstruct(measurement).image / 0.5
    assert abs(image.mean() - 1) < 4 / np.sqrt(measurement.readings.sum())
    assert image.std() < 1 / np.sqrt(photons / 2 * 64)  # no worse than each block's own mean


@pytest.mark.parametrize("stated", [0.05, None])
def test_readings_times_1000_give_the_estimate_times_1000(scene, stated):
    small = analogue(scene, 0.05, stated)
    large = replace(small, readings=1000 * small.readings, noise=GaussianNoise(stated and 1000 * stated))
    np.testing.assert_allclose(recon.reconstruct(large).image / 1000, recon.reconstruct(small).image, atol=1e-5)


@pytest.mark.parametrize("method", ["auto", "linear"])
def test_all_zero_counts_give_a_black_picture(method):
    assert not recon.reconstruct(SinglePixelCamera().acquire(np.zeros((20, 20))), method).image.any()


def test_a_mostly_black_scene_keeps_its_spot_and_its_black():
    scene = np.zeros((64, 64))
    scene[29:35, 20:26] = 1
    image = recon.reconstruct(SinglePixelCamera(photons_per_pixel=1e3).acquire(scene)).image
    assert image[29:35, 20:26].mean() == pytest.approx(1, abs=0.1)
    assert image.min() >= 0
    assert image[:, 44:].max() < 0.005


def test_deleting_the_truth_changes_nothing(tmp_path, scene):
    recon.write(tmp_path / "m.h5", SinglePixelCamera().acquire(scene), scene, "seed = 0")
    before = recon.reconstruct(recon.read(tmp_path / "m.h5")).image
    with h5py.File(tmp_path / "m.h5", "r+") as file:
        del file["truth"], file["scenario"]
    np.testing.assert_array_equal(recon.reconstruct(recon.read(tmp_path / "m.h5")).image, before)


def test_threads_change_neither_readings_nor_estimate(python):
    code = """
import hashlib, numpy, recon, camera_sim
measurement = camera_sim.SinglePixelCamera().acquire(numpy.random.default_rng(0).random((200, 200)), 5)
print(hashlib.sha256(measurement.readings.tobytes() + recon.reconstruct(measurement, effort="fast").image.tobytes()).hexdigest())
"""
    runs = [python(code, env=os.environ | {"NUMBA_NUM_THREADS": count, "OMP_NUM_THREADS": count}) for count in "13"]
    assert len(runs[0].stdout) == 65, runs[0].stderr
    assert runs[0].stdout == runs[1].stdout


def test_every_effort_beats_the_baseline_and_fast_gives_up_a_little():
    scene = builtin("astronaut", 128).mean(axis=2)
    measurement = SinglePixelCamera(ratio=0.25, photons_per_pixel=1e5).acquire(scene)
    scores = [psnr(recon.reconstruct(measurement, effort=effort), scene) for effort in ("fast", "normal", "best")]
    assert psnr(recon.reconstruct(measurement, "linear"), scene) + 4 < scores[0] < min(scores[1:])


def test_blocks_leave_no_seams(scene):
    error = recon.reconstruct(SinglePixelCamera().acquire(scene)).image - scene
    jumps = np.concatenate([np.diff(error, axis=1), np.diff(error, axis=0).T]) ** 2
    assert jumps[:, 7::8].mean() < 1.3 * jumps.mean()


@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (37, 61)])
@pytest.mark.parametrize("stride", [8, 5])
def test_any_size_of_image_works(scene, shape, stride):
    part = scene[: shape[0], : shape[1]]
    image = recon.reconstruct(SinglePixelCamera(stride=stride, photons_per_pixel=1e5).acquire(part)).image
    assert image.shape == shape
    assert psnr(image, part) > 28


def test_unknown_noise_and_background_are_estimated(scene):
    part = gaussian_filter(scene, 1.5)  # detail that the readings can't resolve would count as noise
    known = recon.reconstruct(analogue(part, 2, 2, block=64))
    blind = recon.reconstruct(analogue(part, 2, None, offset=200, block=64))
    assert blind.noise.sigma == pytest.approx(2, rel=0.25)
    assert blind.noise.background == pytest.approx(200, abs=4 * 2 / (np.sqrt(1638) * 32 / 2048))  # row sums: 2048 ± 32
    assert psnr(blind, part) > psnr(known, part) - 1


def test_no_background_is_invented(scene):
    assert recon.reconstruct(analogue(scene, 0.3, None)).noise.background == 0


def test_invalid_readings_are_left_out(scene, rng):
    clean = analogue(scene, 0.05, 0.05)
    valid = rng.random(clean.readings.shape) < 0.9
    images = [
        recon.reconstruct(replace(clean, readings=np.where(valid, clean.readings, junk), valid=valid))
        for junk in (np.nan, 1e9)
    ]
    np.testing.assert_array_equal(*images)
    assert psnr(images[0], scene) > psnr(recon.reconstruct(clean), scene) - 2


def test_a_matrix_free_operator_is_solved_by_conjugate_gradients(scene, rng):
    part, matrix = scene[16:48, 16:48], rng.normal(size=(400, 1024))
    operator = MatrixFreeOperator((1, 32, 32), aslinearoperator(matrix))
    measurement = Measurement((matrix @ part.ravel())[None, None], operator, GaussianNoise(0))
    linear = recon.reconstruct(measurement, "linear").image
    np.testing.assert_allclose(matrix @ linear.ravel(), matrix @ part.ravel(), atol=1e-3)
    assert psnr(recon.reconstruct(measurement), part) > psnr(linear, part) + 8


def test_undersampled_k_space_gives_a_complex_image(scene, rng):
    truth, operator = scene * np.exp(0.7j), FourierOperator((1, 64, 64))
    k_space = operator.forward(truth[None])[None]
    np.testing.assert_allclose(
        recon.reconstruct(Measurement(k_space, operator, GaussianNoise(0)), "linear"), truth, atol=1e-5
    )
    sampled = rng.random(k_space.shape) < 0.35
    sampled[..., 26:38, 26:38] = True
    measurement = Measurement(k_space, operator, GaussianNoise(0), sampled)
    errors = [np.linalg.norm(recon.reconstruct(measurement, method).image - truth) for method in ("auto", "linear")]
    assert errors[0] < errors[1] / 2


def test_the_ordinary_camera_is_denoised_better_than_by_tuned_total_variation(scene):
    measurement = SinglePixelCamera(photons_per_pixel=100).acquire_ordinary(scene)
    noisy = measurement.readings[0, 0] / 100
    tuned = max(psnr(denoise_tv_chambolle(noisy, weight), scene) for weight in np.geomspace(0.01, 0.2, 12))
    assert psnr(recon.reconstruct(measurement), scene) > tuned

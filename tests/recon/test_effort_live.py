import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import maximum_filter, uniform_filter
from skimage.data import astronaut

import recon
from camera_sim import BlockSensor, Device, Faults, Pan, SinglePixelCamera
from recon.measurement import BlockOperator, GaussianNoise, Measurement
from recon.measurement.basics import smoothed
from recon.measurement.basics.arrays import over_windows
from recon.measurement.operators.grid import Grid
from recon.metrics import psnr
from recon.priors.steered import Steered
from recon.solvers.live import blocks
from recon.solvers.live.products import Product, rows_of
from recon.solvers.live.wiener import Doubt, WienerStep


def live(measurement):
    return recon.reconstruct(measurement, effort="live").image


def slowly_steered(image, steered, errors, block):
    """The filter from its definition, with every neighbour's weight at every pixel."""
    height, width = image.shape
    padded = np.pad(image, 8, "edge").astype(float)
    down, across = (2 * each for each in np.gradient(padded))
    result = image.astype(float)
    rings = {1: 0, 2: 1, 4: 2, 5: 3, 8: 4, 9: 4}  # by the squared distance
    profiles = np.array([steered.flat, steered.busy, steered.coherent, steered.twofold, steered.fourfold])
    for y, x in np.ndindex(height, width):
        top = y // 4 * 4
        window = np.s_[top + 6 : top + 14, x + 6 : x + 11]
        slopes = across[window] + 1j * down[window]
        energy = np.mean(np.abs(slopes) ** 2)
        threshold = steered.own_error * errors[top // block[0], x // block[1]] + steered.mean_error * errors.mean()
        busy, direction = np.array([energy, np.mean(slopes**2)]) / (energy + threshold)
        for dy, dx in itertools.product(range(-3, 4), repeat=2):
            difference = padded[y + 8 + dy, x + 8 + dx] - image[y, x]
            if (squared := dy**2 + dx**2) in rings:
                turn = direction * complex(dx, -dy) ** 2 / squared
                result[y, x] += (
                    difference * (profiles[:, rings[squared]] @ [1, busy, abs(turn) ** 2, turn, turn**2]).real
                )
            if squared == 1:
                result[y, x] += steered.pull * np.clip(difference, *steered.limit * threshold**0.5 * np.array([-1, 1]))
    return result


@pytest.mark.parametrize(("shape", "block"), [((1, 1), (1, 1)), ((8, 16), (4, 8)), ((13, 11), (6, 3))])
def test_the_steered_filter_follows_its_definition(rng, shape, block):
    steered = Steered(*map(tuple, rng.normal(0, 0.1, (5, 5))), own_error=2.0, mean_error=0.5, limit=0.7, pull=0.1)
    images = rng.random((2, *shape), np.float32)
    errors = 0.1 * rng.random(Grid(shape, block, block).counts, np.float32)
    expected = [slowly_steered(each, steered, errors, block) for each in images]
    np.testing.assert_allclose(steered(images, errors[None], block), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "block"), [((8, 8), (8, 8)), ((9, 56), (3, 8)), ((32, 48), (16, 24)), ((9, 12), (4, 8))]
)
@pytest.mark.parametrize("channels", [(1, 1), (1, 3), (3, 1)])
def test_blocks_are_multiplied_where_they_lie(rng, shape, block, channels):
    grid = Grid(shape, block, block)
    rows = rows_of(grid.size, 24)
    for source, target in (grid, rows), (rows, grid):
        matrices = rng.standard_normal((channels[0], 1, source.pixels, target.pixels), np.float32)
        ours = rng.standard_normal((channels[1], *source.shape), np.float32)
        theirs = rng.standard_normal((max(channels), *target.shape), np.float32)
        expected = theirs + target.paste(source.cut(ours) @ matrices[:, 0].astype(float))
        product = Product(matrices, source, target)
        assert product.is_in_place == (shape != (9, 12))
        np.testing.assert_allclose(product(ours, theirs, out=theirs), expected, atol=1e-3)


@pytest.mark.parametrize("lost", [0, 1, 5, 8])
def test_the_data_step_is_the_posterior_mean_of_the_readings_that_are_there(rng, lost):
    patterns, misfit = rng.random((1, 2, 8, 16), np.float32), rng.standard_normal((1, 2, 8), np.float32)
    missing = np.zeros(misfit.shape, bool)
    missing[0, 1, :lost] = True
    grid = Grid((4, 8), (4, 4), (4, 4))
    step = WienerStep.of(patterns, grid, False, Doubt(2.0, 0.0, 0.0, 1.0))
    noise = np.array([[[0.1, 0.3]], [[0, 0]]], np.float32)
    components, error = step.rotation(misfit * ~missing), np.full((1, 2), 2, np.float32)
    found = step.images(step.weighted(components, missing if lost else None, noise, error, 1.0))
    places = np.indices((4, 4)).reshape(2, -1).T
    covariance = 2 * np.exp(-np.linalg.norm(places[:, None] - places, axis=2) / 2)
    for block, kept in enumerate(~missing[0]):
        rows = patterns[0, block, kept]
        gram = rows @ covariance @ rows.T + noise[0, 0, block] * np.eye(len(rows))
        expected = covariance @ rows.T @ np.linalg.solve(gram, misfit[0, block, kept])
        np.testing.assert_allclose(grid.cut(found)[0, block], expected, atol=1e-3)


@pytest.mark.parametrize("window", [2, 3, 8, 9, 41])
def test_windows_match_scipys(rng, window):
    image = rng.random((2, 13, 17))
    np.testing.assert_allclose(smoothed(image, window), uniform_filter(image, window, axes=(1, 2)))
    np.testing.assert_array_equal(over_windows(np.maximum, image, window), maximum_filter(image, window, axes=(1, 2)))


CAMERAS = {
    "sensor": BlockSensor(),
    "every pixel": BlockSensor(ratio=1, photons_per_pixel=100),
    "1/16": BlockSensor(ratio=1 / 16),
    "binned": BlockSensor(ratio=1 / 8, selection="binned"),
    "defects": BlockSensor(pixel={"dead_fraction": 0.003, "stuck_fraction": 0.003}),
    "dim": SinglePixelCamera(photons_per_pixel=100),
    "overhanging blocks": SinglePixelCamera(block=6, photons_per_pixel=1e5, shared_patterns=True),
    "pairs": SinglePixelCamera(patterns="hadamard", block=8, pairs=True, dark_counts=30),
}


@pytest.mark.parametrize("name", CAMERAS)
def test_live_is_near_fast_and_keeps_the_light(scene, name):
    measurement = CAMERAS[name].acquire(scene)
    picture = live(measurement)
    assert psnr(picture, scene) > psnr(recon.reconstruct(measurement, effort="fast"), scene) - 2.5
    assert psnr(picture, scene) > psnr(recon.reconstruct(measurement, "linear"), scene) + 1
    assert picture.mean() == pytest.approx(scene.mean(), rel=0.01)


@pytest.mark.parametrize("camera", [BlockSensor, SinglePixelCamera])
def test_in_hardly_any_light_it_takes_no_noise_for_detail(scene, camera):
    picture = live(measurement := camera(photons_per_pixel=3).acquire(scene))
    assert psnr(picture, scene) > psnr(np.full_like(scene, scene.mean()), scene)
    assert picture.mean() == pytest.approx(recon.reconstruct(measurement, effort="fast").image.mean(), rel=0.05)


@pytest.mark.parametrize("mosaic", [None, "grbg"])
def test_colour(mosaic):
    scene = astronaut()[40:168:2, 160:288:2] / 255
    measurement = BlockSensor(mosaic=mosaic).acquire(scene)
    assert psnr(live(measurement), scene) > psnr(recon.reconstruct(measurement, effort="fast"), scene) - 2


@pytest.mark.parametrize("photons", [100, 5000])
def test_behind_a_mosaic_more_effort_is_not_worse(photons):
    scene = astronaut()[300:364, 100:164] / 255
    measurement = BlockSensor(mosaic="rggb", ratio=1, photons_per_pixel=photons).acquire(scene)
    least = psnr(live(measurement), scene) - 0.5
    assert min(psnr(recon.reconstruct(measurement, effort=each), scene) for each in ("fast", "normal")) > least


def signed(scene, rng, scale=1.0, sigma=0.02):
    operator = BlockOperator((1, *scene.shape), rng.choice([-1.0, 1.0], (1, 1, 32, 64)), (8, 8), (8, 8))
    readings = scale * rng.normal(operator.forward(scene[None]), 0.02)
    return Measurement(readings[None], operator, GaussianNoise(sigma and sigma * scale))


@pytest.mark.parametrize("scale", [1e-20, 1e3, 1e20])
def test_it_has_no_scale_of_its_own(scene, scale):
    plain, scaled = (live(signed(scene, np.random.default_rng(0), each)) for each in (1.0, scale))
    np.testing.assert_allclose(scaled / scale, plain, atol=1e-3)


def test_unknown_noise_is_found_from_the_first_frame(scene):
    told, untold = (live(signed(scene, np.random.default_rng(0), sigma=sigma)) for sigma in (0.02, None))
    assert psnr(untold, scene) > psnr(told, scene) - 0.7


def test_readings_that_are_lost_are_left_out(scene):
    (whole,) = Device(BlockSensor(), scene).frames(1)
    (frame,) = Device(BlockSensor(), scene, faults=Faults(dead_columns=(3, 20), bit_error_rate=1e-4)).frames(1)
    assert 0.8 < frame.valid.mean() < 0.97
    garbled = replace(frame, readings=np.where(frame.valid, frame.readings, 4000))
    best, first, second = recon.reconstruct_frames([whole, frame, garbled], effort="live")
    np.testing.assert_array_equal(first, second)
    assert psnr(first, scene) > psnr(best, scene) - 2


def test_a_picture_comes_before_the_next_frame_is_asked_for_and_a_new_exposure_repeats_no_work(scene):
    device = Device(BlockSensor(), scene)
    exposure = device.get()["ExposureTime"]
    blocks._step.cache_clear()
    estimates = []
    for estimate in recon.reconstruct_frames(device.frames(6), effort="live"):
        device.set(ExposureTime=exposure * 0.8 ** len(estimates))
        estimates.append(estimate)
    assert [each.number for each in estimates] == list(range(6))
    assert estimates[-1].noise.electrons_per_unit < estimates[0].noise.electrons_per_unit / 1.5
    assert estimates[-1].image.mean() == pytest.approx(scene.mean(), rel=0.01)
    assert blocks._step.cache_info().misses == 2


def test_frames_shared_among_threads_get_the_pictures_that_they_get_alone(scene, threads):
    device = Device(BlockSensor(), Pan(scene, (900, 0)))
    frames = list(device.frames(5))
    device.set(CompressionRatio=1 / 16)
    frames += device.frames(6)
    alone = [estimate.image for estimate in recon.reconstruct_frames(frames, effort="live")]
    np.testing.assert_array_equal(live(Measurement.of(frames)), alone)


def test_what_it_cannot_take_gets_fasts_result(scene, caplog):
    hadamard = SinglePixelCamera(patterns="hadamard", ratio=0.25, photons_per_pixel=1e6, frames=2).acquire(scene)
    sound = SinglePixelCamera().acquire(scene)
    drifting = replace(sound, readings=np.rint(sound.readings * np.linspace(1, 0.7, sound.readings.shape[-1])))
    for measurement in (hadamard, drifting):
        np.testing.assert_array_equal(live(measurement), recon.reconstruct(measurement, effort="fast").image)
    assert "faults to mend" in caplog.text
    np.testing.assert_array_equal(*(recon.denoise(scene, effort=each, sigma=0.1).image for each in ("live", "fast")))


def test_other_efforts_take_frames_as_they_arrive(scene):
    measurement = BlockSensor().acquire(scene)
    (estimate,) = recon.reconstruct_frames(iter(measurement), effort="fast")
    np.testing.assert_array_equal(estimate, recon.reconstruct(measurement, effort="fast"))
    with pytest.raises(recon.InputError, match="a camera's frames, not ndarray"):
        next(recon.reconstruct_frames(measurement.readings))


def test_a_solve_from_cached_kernels_imports_neither_scipy_nor_a_scanners_reader(scene, python, tmp_path):
    recon.write(tmp_path / "m.h5", SinglePixelCamera().acquire(scene))
    code = "import sys, scenarios; scenarios.reconstruct_file('m.h5', 'x.npy')\n"
    code += "print(sorted({'scipy.linalg', 'scipy.ndimage', 'scipy.special', 'recon.formats.raw'} & set(sys.modules)))"
    recon.reconstruct(recon.read(tmp_path / "m.h5"))
    assert python(code).stdout == "[]\n"

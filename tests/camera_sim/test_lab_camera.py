import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage

import recon
from camera_sim import BlockSensor, Pan, Photodiode, SinglePixelCamera
from camera_sim.single_pixel.detectors import count
from recon.measurement.operators.orders import NAMES, named_patterns


def matrix(name, sides, count=None, pairs=False):
    return named_patterns(name, (1, *sides), count or sides[0] * sides[1], pairs).patterns(slice(None))


def test_natural_order_is_sylvesters():
    np.testing.assert_array_equal(
        2 * matrix("hadamard-natural", (8, 16)).reshape(128, 128) - 1, scipy.linalg.hadamard(128)
    )


def test_sign_changes_ascend_in_sequency_order():
    rows = matrix("hadamard-sequency", (8, 16)).reshape(128, 128)
    np.testing.assert_array_equal(np.count_nonzero(np.diff(rows), axis=1), np.arange(128))


def test_pieces_ascend_in_cake_cutting_order():
    pieces = [scipy.ndimage.label(each)[1] + scipy.ndimage.label(1 - each)[1] for each in matrix("hadamard", (8, 16))]
    assert pieces == sorted(pieces)


@pytest.mark.parametrize("name", ["hadamard-scrambled", "fourier", "raster"])
def test_a_whole_set_measures_everything(name):
    assert np.linalg.matrix_rank(matrix(name, (4, 8)).reshape(32, 32)) == 32


@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("name", [name for name in NAMES if name != "binned"])
def test_exactly_the_requested_patterns_are_shown_and_the_transform_is_their_matrix(rng, name, pairs):
    operator = SinglePixelCamera(patterns=name, measurements=37, pairs=pairs, peak=3).operator((2, 6, 11), 0)
    patterns, image, readings = operator.patterns(slice(None)), rng.random((2, 6, 11)), rng.random((2, 37))
    assert patterns.shape == (37, 6, 11)
    assert -1e-6 < patterns.min() < patterns.max() < 1 + 1e-6
    np.testing.assert_allclose(operator.forward(image), 3 * np.einsum("myx,cyx->cm", patterns, image), atol=1e-4)
    np.testing.assert_allclose(operator.adjoint(readings), 3 * np.einsum("myx,cm->cyx", patterns, readings), atol=1e-4)
    if pairs:
        np.testing.assert_allclose(patterns[:36:2] + patterns[1:36:2], 1, atol=1e-6)


def test_the_variance_of_a_pairs_difference_is_the_mean_of_its_sum(scene):
    counts = (
        SinglePixelCamera(patterns="hadamard", pairs=True, measurements=200, frames=200).acquire(scene).readings[:, 0]
    )
    ratio = np.var(counts[:, ::2] - counts[:, 1::2], axis=0, ddof=1).mean() / np.mean(counts[:, ::2] + counts[:, 1::2])
    assert ratio == pytest.approx(1, abs=4 * np.sqrt(2 / 200 / 100))


@pytest.mark.parametrize(("rate", "dead_share"), [(2000, 1e-4), (1e6, 2e-6), (500, 1e-9)])
def test_dead_time_follows_its_formula(rng, rate, dead_share):
    counts, load = count(np.full(20_000, float(rate)), dead_share, rng), 1 + rate * dead_share
    assert counts.mean() == pytest.approx(rate / load, abs=4 * counts.std() / np.sqrt(len(counts)) + 0.5)
    assert counts.var() == pytest.approx(rate / load**3, rel=0.05)


def test_contrast_blur_and_drift_change_the_light_as_stated(scene):
    def counts(**flaws):
        return (
            SinglePixelCamera(patterns="raster", peak=1e11, **flaws).acquire(scene).readings.reshape(scene.shape) / 1e11
        )

    np.testing.assert_allclose(counts(contrast=1e4), scene + (scene.sum() - scene) / 1e4, atol=1e-4)
    np.testing.assert_allclose(counts(blur_px=1.5), scipy.ndimage.gaussian_filter(scene, 1.5), atol=1e-4)
    np.testing.assert_allclose(
        counts(drift=0.1), scene * np.linspace(1, 1.1, scene.size).reshape(scene.shape), atol=1e-4
    )


def test_a_photodiode_has_its_gain_offset_noise_and_range():
    diode = Photodiode(gain_codes_per_e=0.1, offset_codes=50, read_noise_e=60, bits=10)
    scene = np.repeat([[0.25, 1]], 5000, axis=0)
    codes = (
        SinglePixelCamera(patterns="raster", peak=2e4, detector="photodiode", photodiode=diode)
        .acquire(scene)
        .readings.reshape(-1, 2)
    )
    assert codes[:, 0].mean() == pytest.approx(550, abs=0.6)
    assert codes[:, 0].var() == pytest.approx(0.01 * (5000 + 60**2), rel=0.08)
    assert (codes[:, 1] == 1023).all()


def test_a_moving_scene_is_solved_frame_by_frame_with_the_joint_prior(scene):
    frames, truths = zip(
        *SinglePixelCamera(frames=4, ratio=0.25, photons_per_pixel=1e4).stream(Pan(scene, (0, 40))), strict=True
    )
    together, alone = (
        recon.reconstruct(recon.Measurement.of(frames)).image[2],
        recon.reconstruct(recon.Measurement.of(frames[2:3])).image,
    )
    assert recon.metrics.psnr(together, truths[2][..., 0]) > recon.metrics.psnr(alone, truths[2][..., 0]) + 0.5


def test_a_mosaic_is_demosaiced_inside_the_solve(tmp_path):
    from scenarios.pictures import builtin

    scene = builtin("coffee", 64)
    recon.write(tmp_path / "m.h5", BlockSensor(mosaic="grbg", ratio=1).acquire(scene), scene)
    measurement = recon.read(tmp_path / "m.h5")
    blocks = measurement.operator.inner
    raw = blocks.grid.paste(measurement.readings[0] - measurement.noise.background)[0] / blocks.gain
    assert raw[::2, 1::2].mean() == pytest.approx(scene[::2, 1::2, 0].mean(), rel=0.01)
    assert recon.metrics.psnr(recon.reconstruct(measurement).image, scene) > 28

import numpy as np
import pytest

import recon
from camera_sim import BlockSensor, Device, SinglePixelCamera
from recon.metrics import psnr


def counts(camera, scene):
    """In units of one pattern's light, with noise far below the tests' tolerance."""
    bright = SinglePixelCamera(**camera, peak=1e10)
    return bright.acquire(scene).readings.squeeze() * scene.max() / 1e10


def test_each_layout_reads_what_its_mirrors_pass(rng):
    scene = rng.random((8, 12))
    pictures = rng.random((5, 8, 12))
    whole = np.tensordot(pictures, scene)
    np.testing.assert_allclose(counts(dict(patterns=pictures), scene), whole, rtol=1e-4)
    np.testing.assert_allclose(counts(dict(patterns=pictures.reshape(5, -1)), scene), whole, rtol=1e-4)
    by_block = (pictures * scene).reshape(5, 2, 4, 3, 4).sum(axis=(2, 4)).reshape(5, 6).T
    np.testing.assert_allclose(counts(dict(patterns=pictures, block=4), scene), by_block, rtol=1e-4)
    matrices = pictures.reshape(5, 2, 4, 3, 4).transpose(1, 3, 0, 2, 4).reshape(6, 5, 16)
    np.testing.assert_allclose(counts(dict(patterns=matrices, block=4), scene), by_block, rtol=1e-4)
    shared = counts(dict(patterns=pictures[:, :4, :4], block=4), scene)
    np.testing.assert_allclose(shared[4], np.tensordot(pictures[:, :4, :4], scene[4:, 4:8]), rtol=1e-4)
    paired = counts(dict(patterns=pictures, pairs=True), scene)
    np.testing.assert_allclose(paired, np.stack([whole, scene.sum() - whole], axis=1).ravel(), rtol=1e-4)


@pytest.mark.parametrize("on", [True, 1.0, np.uint8(255)])
def test_a_familys_patterns_given_as_numbers_read_the_same(scene, on):
    named = SinglePixelCamera(patterns="hadamard", ratio=1 / 4, contrast=100, detector="photodiode")
    patterns = (named.operator((1, 16, 16), 0).patterns(slice(None)) > 0.5) * on
    own = SinglePixelCamera(patterns=patterns, contrast=100, detector="photodiode")
    np.testing.assert_array_equal(*(each.acquire(scene[:16, :16], 3).readings for each in (named, own)))
    assert own.costs(scene[:16, :16]) == named.costs(scene[:16, :16])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (dict(patterns=np.eye(256) - 0.5), "negative"),
        (dict(patterns=np.zeros((4, 256))), "all zero"),
        (dict(patterns=np.full((4, 256), np.nan)), "NaN"),
        (dict(patterns=np.arange(512).reshape(2, 256)), "from 0 to 1"),
        (dict(patterns=np.ones(256)), "real numbers as"),
        (dict(patterns=[[1, 0], [1]]), "differ in size"),
        (dict(patterns=np.ones((4, 8, 8))), "the image is 16 x 16.*set block"),
        (dict(patterns=np.ones((4, 60)), block=8), "measurements x 64"),
        (dict(patterns=np.ones((64, 4)), block=8), "transpose"),
        (dict(patterns=np.ones((4, 64)), block=8, ratio=0.5), "4 own patterns, but ratio asks for 32"),
    ],
)
def test_patterns_that_cant_be_shown_are_refused(keys, message):
    with pytest.raises(recon.InputError, match=message):
        SinglePixelCamera(**keys).acquire(np.ones((16, 16)))


def test_a_later_change_to_the_array_doesnt_reach_the_camera():
    camera = SinglePixelCamera(patterns=(patterns := np.eye(4, dtype=np.uint8)), peak=1e9)
    patterns[...] = 1
    np.testing.assert_allclose(camera.acquire(np.ones((2, 2))).readings, 1e9, rtol=1e-3)


def test_a_device_changes_its_patterns_between_frames_and_keeps_the_light_of_a_gate():
    device = Device(SinglePixelCamera(peak=1e8), np.ones((16, 16)))
    device.set(TriggerMode="On")
    device.start()
    device.set(Patterns=np.tri(3, 64))
    np.testing.assert_allclose(device.snap().readings[0], np.tile([1e8, 2e8, 3e8], (4, 1)), rtol=1e-3)
    with pytest.raises(recon.InputError, match="negative"):
        device.set(Patterns=-np.eye(64))
    assert device.snap().readings.shape == (1, 4, 3)
    assert device.set(Patterns="hadamard", CompressionRatio=0.25)["Patterns"] == "hadamard-cake-cutting"
    assert device.snap().readings.shape == (1, 4, 16)
    with pytest.raises(recon.InputError, match="SelectionMatrix"):
        Device(BlockSensor(), np.ones((16, 16))).set(Patterns=np.eye(64))


def test_large_patterns_that_are_never_negative_solve_as_well_as_their_differences(scene, rng):
    signs = rng.choice([-1.0, 1.0], (160, 1024))
    signs[0] = 1
    blocks = scene.reshape(2, 32, 2, 32).swapaxes(1, 2).reshape(4, -1)
    scores = [
        psnr(recon.reconstruct(recon.import_readings(blocks @ each.T, each, (64, 64), block=32, sigma=0)).image, scene)
        for each in (signs, (1 + signs) / 2)
    ]
    assert scores[1] > scores[0] - 0.5


def test_small_spots_for_one_detector_solve_as_well_as_they_do_in_blocks(scene):
    """Their mean is no larger an eigenvalue than the others, so it mustn't be held back."""
    spots = np.kron(np.eye(256).reshape(256, 16, 16), np.ones((2, 2)))
    in_a_block = np.kron(np.eye(16).reshape(16, 4, 4), np.ones((2, 2)))
    cameras = SinglePixelCamera(patterns=spots, peak=1e3), SinglePixelCamera(patterns=in_a_block, block=8, peak=1e3)
    whole, blocks = (psnr(recon.reconstruct(each.acquire(scene[:32, :32])).image, scene[:32, :32]) for each in cameras)
    assert whole > blocks - 0.7

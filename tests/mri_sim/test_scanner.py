import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import j1

import recon
from mri_sim import CpmgScanner, Phantom, Pool, Tissue, echo_trains, phantom
from mri_sim.fields import folded
from recon.measurement.echoes.trains import trains_at
from recon.measurement.operators.fourier import from_kspace, to_kspace

WATER = {1: Tissue("water", (Pool(1.0, 1.0, 0.05),))}


def bloch(t1_s, t2_s, angles_deg, spacing_s):
    """Isochromats spread evenly over a whole turn give the phase graph's answer exactly."""
    count = 4 * len(angles_deg) + 1
    dephase = Rotation.from_rotvec(np.outer(2 * np.pi * np.arange(count) / count, [0, 0, 1]))
    decay = np.exp(-spacing_s / 2 / np.array([t2_s, t2_s, t1_s]))
    spins, echoes = np.tile([1.0, 0, 0], (count, 1)), []

    def wait(spins):
        return dephase.apply(spins) * decay + [0, 0, 1 - decay[2]]

    for angle in angles_deg:
        spins = wait(Rotation.from_euler("x", angle, degrees=True).apply(wait(spins)))
        echoes.append(spins[:, 0].mean())
    return echoes


@pytest.mark.parametrize("angles", [np.full(32, 90.0), np.full(7, 150.0), np.linspace(170, 40, 20)])
@pytest.mark.parametrize("t2_s", [0.008, 0.3])
def test_trains_match_the_bloch_equations(angles, t2_s):
    train = echo_trains(0.7, t2_s, 0.9, echoes=len(angles), echo_spacing_s=0.007, refocusing_deg=angles)
    np.testing.assert_allclose(train, bloch(0.7, t2_s, 0.9 * angles, 0.007), atol=1e-12)


def test_perfect_pulses_give_exponentials_at_the_papers_times():
    times, t2_s = CpmgScanner().echo_times_s, np.linspace(0.01, 0.2, 150)
    assert times[:2] == pytest.approx([0.006728, 0.013466])
    np.testing.assert_allclose(trains_at(times, 1.0, t2_s), np.exp(-times / t2_s[:, None]), atol=1e-13)


def test_a_late_first_echo_leaves_out_the_start_of_the_same_train():
    whole = trains_at(0.01 * np.arange(1, 9), 1.0, 0.05, 0.7)
    np.testing.assert_allclose(trains_at(0.01 * np.arange(2, 9), 1.0, 0.05, 0.7), whole[1:])


def test_a_disc_has_its_analytic_k_space():
    line = (np.arange(1024) + 0.5) / 1024 - 0.5
    shares = Phantom(np.hypot(line[:, None], line) < 0.3, WATER, 33).maps.shares[0]
    radius = np.hypot(*np.mgrid[-16:17, -16:17]) + 1e-9
    np.testing.assert_allclose(to_kspace(shares) / 33, 0.3 * j1(2 * np.pi * 0.3 * radius) / radius, atol=5e-5)
    assert shares.max() > 1.05


def test_b1_and_the_slice_profile_scale_every_pulse():
    maps, b1 = Phantom(np.ones((2, 3)), WATER).maps, np.linspace(0.6, 1.1, 6).reshape(2, 3)
    scanner = CpmgScanner(echoes=6, echo_spacing_s=0.01, b1_map=b1, slice_profile=[1, 0.5], repetition_s=0.56)
    flips = [b1[0, 1], b1[0, 1] / 2]
    expected = sum(np.sin(np.pi / 2 * flip) * np.array(bloch(1.0, 0.05, [180 * flip] * 6, 0.01)) for flip in flips)
    np.testing.assert_allclose(scanner.images(maps)[:, 0, 1], expected / 1.5 * (1 - np.exp(-0.5)), atol=1e-4)


def test_noise_in_the_image_has_the_configured_covariance():
    scanner = CpmgScanner(echoes=8, coils=4, noise_sigma=0.2, averages=4, coil_correlation=0.5)
    images = from_kspace(scanner.acquire(np.zeros((64, 64, 8))).readings[0]).swapaxes(0, 1).reshape(4, -1)
    for part in (images.real, images.imag):
        np.testing.assert_allclose(
            np.cov(part)[0], 0.01 * np.array([1, 0.5, 0.25, 0.5]), atol=4 * 0.01 * np.sqrt(2 / part.shape[1])
        )


@pytest.mark.parametrize("size", [50, 64])
def test_acceleration_is_met_with_another_mask_for_each_echo(size):
    subject = phantom("vials", size)
    full, fast = (CpmgScanner(acceleration=each, repetition_s=2).acquire(subject) for each in (1, 4))
    assert full.valid is None
    assert full.settings["scan_time_s"] == 2 * size
    lines = fast.valid[0, :, 0, :, 0]
    assert 1 / lines.mean() == pytest.approx(4, rel=0.02)
    assert len(np.unique(lines, axis=0)) == 32
    assert lines[:, size // 2 - 2 : size // 2 + 2].all()
    assert lines.any(axis=0).all()
    assert not fast.readings[~fast.valid].any()


@pytest.mark.parametrize("coils", [1, 6])
def test_linear_is_the_truth_without_noise(coils):
    ((frame, truth),) = CpmgScanner(echoes=3, coils=coils, noise_sigma=0).stream(phantom("brain", 34))
    image = recon.reconstruct(recon.Measurement.of([frame]), "linear").image
    np.testing.assert_allclose(image, truth if coils == 1 else np.abs(truth), atol=1e-5)


def test_a_short_repetition_time_costs_signal_and_no_noise():
    subject = Phantom(np.ones((24, 24)), WATER)
    for repetition_s in (0.3, 5.0):
        scanner = CpmgScanner(echoes=2, echo_spacing_s=0.01, repetition_s=repetition_s, noise_sigma=0.01)
        ((frame, truth),) = scanner.stream(subject)
        assert np.abs(truth[..., 0]) == pytest.approx((1 - np.exp(0.02 - repetition_s)) * np.exp(-0.2), rel=1e-4)
        noise = recon.reconstruct(recon.Measurement.of([frame]), "linear").image - truth
        assert noise.real.std() == pytest.approx(0.01, rel=0.1)


def test_texture_has_its_stated_spread_and_the_echoes_follow_the_true_maps():
    tissue = {1: Tissue("white", (Pool(0.1, 1.0, 0.015), Pool(0.6, 1.0, 0.07)))}
    maps = Phantom(np.ones((96, 96)), tissue, texture=1).maps
    assert np.log(maps.texture).std(axis=(1, 2)) == pytest.approx([0.04, 0.08, 0.2], rel=0.1)
    scanner = CpmgScanner(echoes=6, echo_spacing_s=0.01, repetition_s=50)
    myelin, main = np.exp(
        -scanner.echo_times_s[:, None, None] / (np.reshape([0.015, 0.07], (2, 1, 1, 1)) * maps.t2_factor())
    )
    fraction = maps.myelin_fraction()
    expected = maps.water().sum(axis=0) * (fraction * myelin + (1 - fraction) * main)
    np.testing.assert_allclose(scanner.images(maps), expected, atol=2e-4)


def test_only_nervous_tissue_is_scored_and_muscle_has_no_myelin():
    maps = phantom("cord", 48).maps
    assert {"lesion", "fluid", "muscle"} & {maps.names[at] for at in maps.nervous()} == {"lesion"}
    assert np.median(maps.myelin_fraction()[maps.labels() == maps.names.index("muscle")]) < 0.01


def test_a_ball_has_its_analytic_k_space():
    line = (np.arange(192) + 0.5) / 192 - 0.5
    ball = Phantom(line[:, None, None] ** 2 + line[:, None] ** 2 + line**2 < 0.3**2, WATER, 13, slices=9)
    turns = 2 * np.pi * 0.3 * np.linalg.norm(np.mgrid[-4:5, -6:7, -6:7], axis=0) + 1e-4
    expected = 4 * np.pi * 0.3**3 * (np.sin(turns) - turns * np.cos(turns)) / turns**3
    np.testing.assert_allclose(to_kspace(ball.maps.shares[0], (0, 1, 2)) / np.sqrt(9 * 13 * 13), expected, atol=1e-4)
    assert ball.voxel_size_m == pytest.approx((0.24 / 13, 0.24 / 13, 0.24 / 9))


def test_a_3d_scan_holds_only_its_lines_and_they_differ_by_echo():
    scanner, subject = CpmgScanner(echoes=8, coils=2, acceleration=4, repetition_s=2), phantom("vials", 24, slices=10)
    measurement = scanner.acquire(subject)
    assert measurement.readings.shape == (1, 8 * 24 * 10 // 4, 2, 24)
    assert measurement.settings["scan_time_s"] == 2 * 60
    masks = np.zeros((8, 10, 24), bool)
    masks[*measurement.operator.lines.T] = True
    assert len(np.unique(masks, axis=0)) == 8
    assert masks[:, 3:7, 10:14].all()
    assert masks.any(axis=(0, 1)).all()


@pytest.mark.parametrize("settings", [{}, {"encoding": "2d"}, {"phase_field_of_view": 0.75}])
def test_linear_is_a_volumes_truth_without_noise(settings):
    scanner, subject = CpmgScanner(echoes=2, coils=3, noise_sigma=0, **settings), phantom("brain", 21, slices=5)
    image = recon.reconstruct(scanner.acquire(subject), "linear").image
    np.testing.assert_allclose(image, np.abs(np.moveaxis(scanner.truth(subject), 0, -1)), atol=1e-5)


@pytest.mark.parametrize(("height", "rows"), [(8, 4), (9, 6), (15, 5)])
def test_folding_is_what_fewer_lines_over_the_same_k_space_do(height, rows, rng):
    image = rng.random((height, 3))
    waves = np.exp(-2j * np.pi * np.outer(np.arange(rows) - rows // 2, np.arange(height) - height // 2) / rows)
    np.testing.assert_allclose(to_kspace(folded(image, rows), (0,)), waves @ image / np.sqrt(rows), atol=1e-12)

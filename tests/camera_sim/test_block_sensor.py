from dataclasses import replace

import numpy as np
import pytest
import scipy.stats

import recon
from camera_sim import BlockSensor, Clip, Converter, Pan, Pixels, Still
from camera_sim.sensor.characterize import flat_frames, modes, photon_transfer
from camera_sim.sensor.kernels import normals
from recon.metrics import psnr

FLAWLESS = {"pixel": Pixels(prnu=0, dsnu_e=0, dark_current_e_per_s=0), "adc": Converter(capacitor_mismatch=0)}
MEASURED = BlockSensor(
    pixel=Pixels(quantum_efficiency=0.6, read_noise_e=4, dsnu_e=5, prnu=0.015, dark_current_e_per_s=0),
    adc=Converter(capacitor_mismatch=0),
)
CONFIGURED = {
    "gain_codes_per_e": 90e-6 * 4096,
    "quantum_efficiency": 0.6,
    "dark_noise_e": np.hypot(4, 351 / 90),
    "dsnu_e": 5,
    "prnu": 0.015,
}


def test_the_fast_normals_are_box_and_mullers():
    draws = normals(np.random.default_rng(1), (2, 100_000))
    words = np.random.default_rng(1).bit_generator.random_raw(100_000).view(np.uint32).reshape(2, -1)
    exact = np.sqrt(-2 * np.log((words[0] + 0.5) / 2**32)) * np.exp(2j * np.pi * words[1] / 2**32)
    np.testing.assert_allclose(draws[0] + 1j * draws[1], exact, atol=5e-5)


@pytest.mark.parametrize("mean", [0.01, 0.7, 11, 12, 100, 9000])
def test_shot_noise_is_poisson(mean):
    pixels = FLAWLESS["pixel"].make((200_000,), 0)
    counts = pixels.expose(np.full(200_000, mean, np.float32), 1.0, np.random.default_rng(2))
    probabilities = scipy.stats.norm.cdf(normals(np.random.default_rng(2), (200_000,)).astype(float))
    quantiles = np.searchsorted(scipy.stats.poisson.cdf(np.arange(10_000), mean), probabilities)
    assert np.mean(counts != quantiles) < 1e-3
    assert np.abs(counts - quantiles).max() <= 1


def test_pixels_gather_dark_current_and_stop_at_full_well(rng):
    pixels = Pixels(dark_current_e_per_s=400, dsnu_e=0).make((10_000,), 0)
    assert pixels.expose(np.zeros(10_000, np.float32), 0.5, rng).mean() == pytest.approx(
        200, abs=4 * np.sqrt(200 / 10_000)
    )
    assert (pixels.expose(np.full(10_000, 1e5, np.float32), 0.5, rng) == 10_000).all()


def test_readings_share_shot_noise_as_the_formula_says(scene):
    part, frames = scene[16:32, 16:32], 20_000
    sensor = BlockSensor(frames=frames, ratio=1 / 16, calibration_frames=0, **FLAWLESS)
    codes = sensor.acquire(part).readings[:, 0, 0]
    picks, per_e = sensor.selects().weights > 0, 90e-6 * 4096
    electrons = 5000 * part.ravel() / part.max()
    expected = per_e**2 * (picks * electrons) @ picks.T / 64**2 + ((351e-6 * 4096) ** 2 + 1 / 12) * np.eye(16)
    np.testing.assert_allclose(np.cov(codes.T), expected, atol=4 * np.sqrt(2 / frames) * expected.max())
    np.testing.assert_allclose(codes.mean(axis=0), per_e * picks @ electrons / 64 + 0.03 * 4096 - 0.5, atol=0.1)


def test_the_fixed_pattern_belongs_to_the_device():
    def pattern(device_seed, seed):
        return flat_frames(BlockSensor(device_seed=device_seed), (32, 32), 5000, 50, seed).mean(axis=0).ravel()

    assert np.corrcoef(pattern(0, 1), pattern(0, 2))[0, 1] > 0.9
    assert abs(np.corrcoef(pattern(0, 1), pattern(1, 1))[0, 1]) < 0.2


def test_our_datasheet_recovers_the_configuration():
    figures = photon_transfer(MEASURED, (256, 256)).figures
    assert {name: figures[name] for name in CONFIGURED} == pytest.approx(CONFIGURED, rel=0.02)


def test_the_emva1288_package_recovers_the_configuration(monkeypatch):
    process = pytest.importorskip("emva1288.process")
    monkeypatch.setattr(np, "asfarray", lambda values: np.asarray(values, float), raising=False)

    def sums(photons, count):
        return process.routines.get_int_imgs(
            list(flat_frames(MEASURED, (256, 256), photons, count, round(photons) + count))
        )

    temporal = {
        level: {name: np.sum(value) for name, value in sums(level, 2).items()} for level in np.linspace(0, 15_500, 32)
    }
    data = {
        "width": 256,
        "height": 256,
        "temporal": {1.0: temporal},
        "spatial": {1.0: {level: sums(level, 30) for level in (0.0, 8000.0)}},
    }
    results = process.Results1288(process.Data1288(data).data, index_u_ysat=30)
    found = results.K, results.QE / 100, results.sigma_d, results.DSNU1288, results.PRNU1288 / 100
    assert found == pytest.approx(tuple(CONFIGURED.values()), rel=0.02)


def test_the_default_design_has_the_published_rates_and_power():
    table = modes(BlockSensor(), (256, 256))
    assert [mode["frame_rate_hz"] for mode in table.values()] == pytest.approx([120, 480, 960, 1920])
    assert [mode["adc_power_mw"] for mode in table.values()] == pytest.approx([96.2] * 4, rel=1e-3)


@pytest.mark.parametrize("ratio", [1 / 4, 1 / 8, 1 / 16])
def test_a_seeded_selection_has_full_rank_and_sees_every_pixel(ratio):
    weights = BlockSensor(ratio=ratio).selects().weights
    assert np.linalg.matrix_rank(weights) == 256 * ratio
    assert ((weights > 0).sum(axis=1) == 64).all()
    assert weights.any(axis=0).all()


def test_binning_averages_neighbours(scene):
    operator = BlockSensor(selection="binned", calibration_frames=0).setup((1, 16, 16)).operator
    part = scene[:16, :16]
    np.testing.assert_allclose(
        operator.forward(part[None]).ravel() / operator.gain, part.reshape(8, 2, 8, 2).mean(axis=(1, 3)).ravel()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ratio": 0.3}, "nearest are 1/4 and 1/8"),
        ({"pixels_per_measurement": 200}, "at most 128 pixels, or adc.cycles = 200"),
        ({"block": 12, "ratio": 1 / 8}, "use 8 or 16"),
        ({"selection_matrix": np.ones((3, 4))}, "need 64 x 256"),
        ({"block": 32}, "height of 32 or 64 and a width of 32"),
    ],
)
def test_an_impossible_configuration_is_refused_with_the_nearest_valid_one(options, message):
    with pytest.raises(ValueError, match=message):
        BlockSensor(**options).acquire(np.ones((48, 32)))


@pytest.mark.parametrize("ratio", [1, 1 / 4])
def test_calibration_undoes_fixed_pattern_and_defects(scene, ratio):
    flaws = {
        "pixel": Pixels(prnu=0.1, dsnu_e=80, dead_fraction=0.01, stuck_fraction=0.01, hot_fraction=0.01),
        "adc": Converter(capacitor_mismatch=0.02),
    }
    # Uncompressed, a defective pixel can only be guessed, so the others are scored.
    scored = flaws["pixel"].make((1, *scene.shape), 0).efficiency[0] > 0
    flawless, calibrated, raw = (
        psnr(recon.reconstruct(BlockSensor(ratio=ratio, **options).acquire(scene)).image[scored], scene[scored], 1)
        for options in (FLAWLESS, flaws, flaws | {"calibration_frames": 0})
    )
    assert calibrated > raw + 3
    assert calibrated > flawless - 0.5


def test_saturated_readings_are_only_bounds(scene):
    measurement = BlockSensor(pixel=Pixels(conversion_gain_uv_per_e=260), adc=Converter(amplifier_gain=1e6)).acquire(
        scene
    )
    assert 0.05 < np.mean(measurement.readings == 4095) < 0.5
    taken_at_face_value = recon.Measurement(
        measurement.readings, measurement.operator, replace(measurement.noise, top_code=9999)
    )
    assert psnr(recon.reconstruct(measurement), scene) > psnr(recon.reconstruct(taken_at_face_value), scene) + 0.3


def test_a_frame_depends_on_its_seed_and_number_alone(scene):
    few, many = (BlockSensor(frames=frames).acquire(scene, 4) for frames in (3, 300))
    np.testing.assert_array_equal(few.readings, many.readings[:3])
    assert (many.readings[0] != many.readings[299]).any()
    assert many.timestamps_ns[-1] == round(299e9 / 1920)


def test_pixels_integrate_a_moving_flux():
    line = np.zeros((4, 12))
    line[:, 3] = 1
    np.testing.assert_allclose(
        Pan(line, (0, 10)).mean(0, 0.4)[0, 0, 2:9], [0, 1 / 8, 1 / 4, 1 / 4, 1 / 4, 1 / 8, 0], atol=2e-3
    )
    clip = Clip([np.full((2, 2), level) for level in (1.0, 2.0, 4.0)], rate_hz=10)
    assert clip.mean(0.05, 0.25)[0, 0, 0] == pytest.approx((1 + 2 * 2 + 4) / 4)


def test_neighbouring_frames_gain_2_db(scene):
    frames, truths = zip(*BlockSensor(frames=6).stream(Pan(scene, (400, 800))), strict=True)
    alone = [recon.reconstruct(recon.Measurement.of([frame])).image for frame in frames]
    truth = np.array(truths)[..., 0]
    assert psnr(recon.reconstruct(recon.Measurement.of(frames)), truth) > psnr(np.array(alone), truth) + 2


def test_fast_video_keeps_up_with_motion_and_survives_a_cut(scene):
    frames, truths = zip(*BlockSensor(frames=40).stream(Pan(scene, (400, 800))), strict=True)
    cut = next(BlockSensor().stream(Still(scene.T)))[0]
    images = recon.reconstruct(recon.Measurement.of([*frames, cut]), effort="fast").image
    afresh = [recon.reconstruct(recon.Measurement.of([frame]), effort="fast").image for frame in (frames[-1], cut)]
    assert psnr(images[-2], truths[-1][..., 0]) > psnr(afresh[0], truths[-1][..., 0]) - 1
    np.testing.assert_array_equal(images[-1], afresh[1])

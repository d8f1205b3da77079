"""Each kind of noise that detectors make, drawn here from its physics, must be found and removed with no options."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import convolve, gaussian_filter, maximum_filter
from scipy.stats import rice
from skimage import data

import recon
from camera_sim import SinglePixelCamera
from recon.measurement import DetectorNoise, MagnitudeNoise, Measurement, PixelOperator, TabulatedNoise
from recon.metrics import psnr
from scenarios.pictures import builtin

PHOTO = builtin("camera", 256).astype(float) / 255
LEAVES = builtin("leaves", 256, 3).astype(float)
BODY = np.hypot(*np.mgrid[-128:128, -128:128]) < 100


def gain_over_a_tuned_blur(estimate, noisy, truth):
    blurs = (gaussian_filter(noisy.astype(float), width, axes=(0, 1)) for width in (0.5, 0.7, 1, 1.4, 2, 2.8, 4, 6))
    return psnr(estimate, truth) - max(psnr(blur, truth) for blur in blurs)


def scmos(electrons, rng, gain=2.0):
    return np.round(gain * rng.normal(rng.poisson(electrons), 1.5) + 100)


def emccd(electrons, rng):
    return np.round(rng.normal(rng.gamma(rng.poisson(electrons), 30), 10) + 500)


def magnitudes(signal, sigma, coils, rng):
    parts = rng.normal(0, sigma, (2 * coils, *signal.shape))
    parts[0] += signal
    return np.linalg.norm(parts, axis=0)


def demosaiced(scene):
    seen = np.zeros(scene.shape)
    seen[::2, ::2, 0] = seen[::2, 1::2, 1] = seen[1::2, ::2, 1] = seen[1::2, 1::2, 2] = 1
    tent = np.outer([1, 2, 1], [1, 2, 1])[..., None]
    return convolve(scene * seen, tent) / convolve(seen, tent)


def series(mean_count, channels=24, side=64):
    truth = LEAVES[:side, :side, None] ** 3 * np.exp(-np.arange(channels) / channels) + 0.02
    return truth * mean_count / truth.mean()


@pytest.mark.parametrize(("peak", "least_gain"), [(0.1, 0), (1, 0.5), (10, 1.5), (300, 2)])
def test_counts_are_recognised_and_keep_their_light(peak, least_gain, rng):
    counts = rng.poisson(truth := peak * PHOTO)
    result = recon.denoise(counts)
    assert (result.noise, result.warnings) == ("poisson", [])
    assert gain_over_a_tuned_blur(result.image, counts, truth) > least_gain
    assert result.image.min() >= 0
    assert result.image.sum() == pytest.approx(counts.sum(), rel=1e-4)
    for region in (gaussian_filter(PHOTO, 8) < 0.2, gaussian_filter(PHOTO, 8) > 0.6):
        expected = truth[region].sum()
        assert result.image[region].sum() == pytest.approx(expected, abs=0.01 * expected + 4 * np.sqrt(expected))


@pytest.mark.parametrize("scene", [PHOTO, LEAVES])
@pytest.mark.parametrize(("gain", "peak"), [(2.0, 100), (0.5, 1000), (12.0, 20)])
def test_a_detectors_gain_is_found_within_5_percent(scene, gain, peak, rng):
    codes = scmos(peak * scene, rng, gain)
    result = recon.denoise(codes)
    assert result.noise == "poisson-gaussian"
    assert result.model.parameters()[0]["gain"] == pytest.approx(gain, rel=0.05)
    assert gain_over_a_tuned_blur(result.image - 100, codes - 100, gain * peak * scene) > 1.5
    assert result.image.mean() == pytest.approx(codes.mean(), rel=1e-4)


def test_the_skew_tells_offset_from_read_noise_and_an_emccd_from_a_higher_gain(rng):
    line = str(recon.denoise(scmos(60 * LEAVES * BODY, rng)).model)
    assert line.startswith("Poisson-Gaussian: ")
    assert [float(word.strip(",")) for word in line.split() if word[0].isdigit()] == pytest.approx(
        [2, 100, 3], rel=0.06
    )
    (found,) = recon.denoise(emccd(20 * LEAVES, rng)).model.parameters()
    assert (found["kind"], found["gain"]) == ("emccd", pytest.approx(30, rel=0.05))


def test_each_colour_has_its_own_gain(rng):
    codes = np.dstack([scmos(50 * scene, rng, gain) for scene, gain in ((PHOTO, 1.0), (LEAVES, 6.0))])
    assert [each["gain"] for each in recon.denoise(codes).model.parameters()] == pytest.approx([1, 6], rel=0.05)


def test_clipping_at_both_ends_is_found(rng):
    clipped, mean = (
        np.clip(np.round(rng.normal(300 * PHOTO - 20, 25, (count, 256, 256))), 0, 255).mean(0) for count in (1, 99)
    )
    result = recon.denoise(clipped)
    assert str(result.model).endswith("clipped at 0 and 255")
    assert result.sigmas == pytest.approx(25, rel=0.15)
    assert 0 <= result.image.min() < result.image.max() <= 255
    assert gain_over_a_tuned_blur(result.image, clipped, mean) > 2


def test_noise_after_a_mosaic_a_tone_curve_and_jpeg_is_removed(rng):
    def photograph():
        light = demosaiced(rng.poisson(150 * (builtin("coffee", 192) / 255) ** 2.2 + 1) / 150)
        Image.fromarray(np.uint8(255 * np.minimum(light, 1) ** (1 / 2.2))).save(
            file := io.BytesIO(), "JPEG", quality=95
        )
        return np.asarray(Image.open(file))

    noisy, mean = photograph(), np.mean([photograph() for _ in range(30)], axis=0)
    result = recon.denoise(noisy)
    assert min(result.model.correlation) > 0.4
    assert gain_over_a_tuned_blur(result.image, noisy, mean) > 1.5


def test_a_scanning_detectors_lag_is_found_along_its_rows_with_the_photon_noise(rng):
    lag = np.array([[0.6, 0.3, 0.1]])
    noisy, truth = convolve(5.0 * rng.poisson(30 * LEAVES), lag), convolve(150 * LEAVES, lag)
    result = recon.denoise(noisy)
    assert result.noise == "poisson-gaussian"
    assert result.model.correlation == pytest.approx((0, 0.21 / 0.46), abs=0.1)
    assert gain_over_a_tuned_blur(result.image, noisy, truth) > 3


def test_complex_images_that_were_zero_filled_are_denoised(rng):
    def doubled(images):
        spectrum = np.fft.fftshift(np.fft.fft2(images, axes=(0, 1), norm="forward"), (0, 1))
        return np.fft.ifft2(
            np.fft.ifftshift(np.pad(spectrum, [(24, 24), (24, 24), (0, 0)]), (0, 1)), axes=(0, 1), norm="forward"
        )

    truth = series(1, 12, 48)
    noisy = doubled(truth + rng.normal(0, 0.2, (*truth.shape, 2)) @ [1, 1j])
    result = recon.denoise(noisy)
    assert result.model.is_correlated
    assert np.linalg.norm(result.image - doubled(truth)) < np.linalg.norm(noisy - doubled(truth)) / 3


@pytest.mark.parametrize("coils", [1, 4, 16])
def test_magnitudes_lose_their_floor(coils, rng):
    truth = 255 * LEAVES * BODY
    result = recon.denoise(magnitudes(truth, 8, coils, rng))
    (found,) = result.model.parameters()
    assert found["coils"] == pytest.approx(coils, rel=0.15)
    assert result.noise == ("rician" if coils == 1 else "chi")
    assert result.sigmas == pytest.approx(8, rel=0.07)
    assert result.image[~maximum_filter(BODY, 9)].mean() < 0.5 * 8
    assert result.image[BODY].mean() == pytest.approx(truth[BODY].mean(), rel=0.005)


def test_the_rician_law_is_scipys():
    amplitudes = np.array([0, 0.5, 1, 2, 5, 20])
    means, variances = rice.stats(amplitudes, scale=3)
    np.testing.assert_allclose(MagnitudeNoise(3).variance(means), variances, rtol=1e-3)
    np.testing.assert_allclose(MagnitudeNoise(3).corrected(means), 3 * amplitudes, atol=0.01)


@pytest.mark.parametrize("mean", [2, 3.66, 20])
def test_an_even_field_of_photons_is_not_taken_for_a_floor(mean, rng):
    codes = 7.3 * rng.poisson(mean, (128, 128))
    assert recon.denoise(codes).image.mean() == pytest.approx(codes.mean(), rel=1e-3)


@pytest.mark.parametrize(
    ("mean_count", "channels", "least_gain"), [(0.01, 300, 6), (0.5, 24, 6), (10, 24, 8), (500, 6, 3)]
)
def test_a_series_of_counts_keeps_its_light_and_its_background(mean_count, channels, least_gain, rng):
    counts = rng.poisson(truth := series(mean_count, channels))
    result = recon.denoise(counts)
    assert result.noise == "poisson"
    assert gain_over_a_tuned_blur(result.image, counts, truth) > least_gain
    assert result.image.sum() == pytest.approx(counts.sum(), rel=1e-3)
    around = maximum_filter(truth.mean(axis=2), 7)
    dark = around < np.quantile(around, 0.3)
    assert result.image[dark].mean() == pytest.approx(truth[dark].mean(), rel=0.1)


def test_thousands_of_channels_share_their_components(rng):
    truth = series(1, 1500, 16)
    result = recon.denoise(truth + rng.normal(size=truth.shape))
    assert result.sigmas == pytest.approx(1, rel=0.25)
    assert np.std(result.image - truth) < 2 * np.sqrt(2 / 256 + 2 / 1500)  # twice what the best two components leave


@pytest.mark.parametrize("name", ["camera", "coins", "moon", "brick", "astronaut", "text"])
def test_a_clean_picture_comes_back_nearly_untouched(name):
    picture = getattr(data, name)()[:256, 100:356]
    assert psnr(recon.denoise(picture).image, picture, 255) > 42


@pytest.mark.parametrize("method", ["auto", "joint-dl", "joint-wavelet"])
def test_photon_noise_has_no_units_of_its_own_and_serves_every_method(method, rng):
    codes = scmos(40 * LEAVES[:96, :96], rng)
    small, large = (recon.denoise(factor * codes, method).image / factor for factor in (1 / 1024, 1024))
    assert np.std(small - large) < 0.01
    assert np.std(small - 80 * LEAVES[:96, :96]) < 0.7 * np.std(codes - 80 * LEAVES[:96, :96])


def test_what_is_stated_holds_and_a_wrong_statement_is_reported(rng):
    codes = scmos(100 * LEAVES, rng)
    stated = recon.denoise(codes, gain=2, offset=100, read_noise=3)
    assert (str(stated.model), stated.warnings) == ("Poisson-Gaussian: 2 codes a photon, offset 100, read noise 3", [])
    assert recon.denoise(codes, offset=100).model.parameters()[0]["gain"] == pytest.approx(2, rel=0.05)
    assert recon.denoise(codes, noise="Gaussian").noise == "gaussian"
    assert "doesn't fit" in " ".join(recon.denoise(codes, gain=10, offset=100, read_noise=3).warnings)
    assert "correlated" in " ".join(recon.denoise(gaussian_filter(codes, 0.6), correlated=False, sigma=5).warnings)


def test_dark_and_flat_frames_give_each_pixel_its_own_values(rng):
    offsets, gains = rng.normal(100, 6, (128, 128)), 2 * rng.normal(1, 0.06, (128, 128))
    read_noise = np.where(rng.random((128, 128)) < 0.02, 30, 2.5)
    gains[40, 40] = 0

    def frames(electrons, count):
        return gains * rng.poisson(electrons, (count, 128, 128)) + rng.normal(offsets, read_noise, (count, 128, 128))

    truth = 200 * LEAVES[:128, :128]
    (codes,) = frames(truth / 2, 1)
    plain, mended = recon.denoise(codes), recon.denoise(codes, dark=frames(0, 50), flat=frames(2000, 20))
    assert psnr(mended.image - 100, truth) > psnr(plain.image - 100, truth) + 1
    (found,) = mended.model.parameters()
    assert (found["gain"], found["offset"]) == pytest.approx((2, 100), rel=0.02)
    assert mended.image[40, 40] - 100 == pytest.approx(truth[40, 40], rel=0.2)


@pytest.mark.parametrize(
    ("shift", "options", "message"),
    [
        (-3, {"noise": "poisson"}, "negative, down to -3"),
        (0.5, {"noise": "poisson"}, "aren't whole numbers"),
        (-3, {"noise": "rician"}, "negative"),
        (0, {"noise": "poison"}, "did you mean 'poisson'"),
        (0, {"noise": "gaussian", "gain": 2}, "gain can't be stated for gaussian"),
        (0, {"sigma": 1, "gain": 2}, "sigma and gain can't be stated"),
        (0, {"gain": -1}, "gain = -1"),
        (0, {"saturation": 3}, "don't saturate at 3"),
        (0, {"dark": np.zeros((5, 32, 30))}, "dark frames are 5 x 32 x 30, but the stack's pictures are 32 x 40"),
        (0, {"flat": np.ones((32, 40))}, "need dark frames"),
        (0, {"dark": np.ones((32, 40)), "flat": np.ones((32, 40))}, "hardly brighter"),
    ],
)
def test_what_cannot_be_is_refused(shift, options, message, rng):
    with pytest.raises(recon.InputError, match=message):
        recon.denoise(rng.poisson(2, (32, 40)) + shift, **options)


@pytest.mark.parametrize("mean_count", [0.02, 0.3, 3])
def test_auto_keeps_the_light_of_a_raster(mean_count):
    scene = np.where(np.arange(96) < 48, 0.25, 1.0) * np.ones((96, 1))
    measurement = SinglePixelCamera(patterns="raster", peak=mean_count).acquire(scene)
    counts, image = measurement.readings.reshape(96, 96), mean_count * recon.reconstruct(measurement).image
    assert image.sum() == pytest.approx(counts.sum(), rel=1e-3)
    assert psnr(image, mean_count * scene) > 10
    for half in (np.s_[:, :32], np.s_[:, 64:]):
        assert image[half].sum() == pytest.approx(counts[half].sum(), abs=3 * np.sqrt(counts[half].sum()))


@pytest.mark.parametrize(
    "noise",
    [
        DetectorNoise(0.01, 0.2, 0.01, excess=2.0),
        MagnitudeNoise(0.05, coils=4),
        TabulatedNoise(np.array([0.0, 1]), np.array([1e-3, 1e-2]), np.outer(*[[4.0, 3, 1, 0.2]] * 2)),
    ],
)
def test_reconstruct_takes_the_same_models(noise, rng):
    truth = LEAVES[None, :96, :96]
    mean = (
        magnitudes(np.repeat(truth, 500, 0), 0.05, 4, rng).mean(axis=0, keepdims=True)
        if noise.kind == "magnitude"
        else truth
    )
    measurement = Measurement(noise.draw(mean, rng)[None], PixelOperator(truth.shape), noise)
    image = recon.reconstruct(measurement).image
    assert psnr(image, truth[0]) > psnr(noise.signal(measurement.readings[0, 0]), truth[0]) + 5
    assert image.mean() == pytest.approx(truth.mean(), rel=0.01)


def test_auto_keeps_the_light_of_bins():
    measurement = SinglePixelCamera(patterns="binned", peak=0.5).acquire(PHOTO[::2, ::2])
    assert 0.5 * recon.reconstruct(measurement).image.sum() == pytest.approx(measurement.readings.sum(), rel=0.01)


def test_clipped_noise_adds_no_haze_to_a_starved_multiplexed_scene():
    scene = np.zeros((64, 64))
    scene[29:35, 20:26] = 1
    image = recon.reconstruct(SinglePixelCamera(patterns="hadamard", photons_per_pixel=1).acquire(scene)).image
    assert image.sum() == pytest.approx(scene.sum(), rel=0.6)  # it rests on about 20 photons


def beads(side, count):
    spots = np.zeros((side, side))
    spots[tuple(np.random.default_rng(1).integers(6, side - 6, (2, count)))] = 1
    return gaussian_filter(spots, 1.3) * 2 * np.pi * 1.3**2


@pytest.mark.parametrize(("side", "count", "peak"), [(256, 60, 1000), (256, 300, 100), (128, 15, 1000)])
def test_beads_on_black_are_not_taken_for_noise(side, count, peak, rng):
    counts = rng.poisson(truth := peak * beads(side, count))
    result = recon.denoise(counts)
    assert (result.noise, result.model.is_correlated) == ("poisson", False)
    assert psnr(result.image, truth) > psnr(counts, truth) + 4
    assert psnr(recon.denoise(truth).image, truth) > 80


@pytest.mark.parametrize("is_counted", [True, False])
def test_motion_between_frames_is_not_taken_for_noise(is_counted, rng):
    truth = 1000 * np.stack([np.roll(PHOTO[30:158, 60:188], shift, 1) for shift in range(20)], -1)
    noisy = rng.poisson(truth) if is_counted else rng.normal(truth, 10)
    assert psnr(recon.denoise(noisy).image, truth) > psnr(noisy, truth) + 2


def test_a_bright_edge_spills_little_into_the_dark(rng):
    image = recon.denoise(rng.poisson(np.where(np.arange(128) < 64, 0.2, 200) * np.ones((128, 1)))).image
    assert image[:, 62:64].mean() < 0.5


def test_magnitudes_with_no_air_are_known_by_never_crossing_zero(rng):
    truth = 2000 * (0.3 + LEAVES[:64, :64, None]) * np.exp(-np.arange(32) / (4 + 8 * PHOTO[:64, 96:160, None]))
    result = recon.denoise(magnitudes(truth, 40, 1, rng))
    assert (result.noise, result.sigmas[0]) == ("rician", pytest.approx(40, rel=0.1))


@pytest.mark.parametrize("gain", [4, 12])
def test_a_photomultipliers_values_near_zero_are_not_magnitudes(gain, rng):
    codes = np.round(np.maximum(0, rng.normal(rng.gamma(3 * rng.poisson(150 * PHOTO / gain), gain / 3) + 3, 0.5)))
    assert recon.denoise(codes).image.sum() == pytest.approx(codes.sum(), rel=1e-3)


def test_huge_values_do_not_overflow(rng):
    counts = rng.poisson(30 * LEAVES[:96, :96])
    np.testing.assert_allclose(
        recon.denoise(2.0**70 * counts).image / 2.0**70, recon.denoise(counts / 2).image * 2, atol=0.2
    )


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_stated_sigma_holds_for_correlated_noise(dtype, rng):
    noise = gaussian_filter(rng.normal(size=(128, 128)), 0.7)
    noisy = (255 * PHOTO[:128, 64:192] + 10 * noise / noise.std()).astype(dtype)
    removed = [np.std(noisy - recon.denoise(noisy, sigma=sigma, correlated=True).image) for sigma in (2, 10)]
    assert removed[0] < 3
    assert removed[1] == pytest.approx(10, rel=0.2)

import numpy as np
import pytest
from sklearn.linear_model import MultiTaskLasso, orthogonal_mp

import recon
from recon.measurement import FourierOperator, GaussianNoise, Measurement
from recon.metrics import psnr
from recon.priors.transforms import haar_and_dct
from recon.solvers.published.group_coding import code_patches
from recon.solvers.published.ksvd import sparse_codes
from scenarios.pictures import builtin

METHODS = ["auto", "joint-dl", "ksvd", "kronecker", "joint-wavelet"]


def cube(channels, side=48):
    """Smooth spectra, mixed by a photograph's colours."""
    colour = builtin("astronaut", 256)[20 : 20 + side, 80 : 80 + side] / 255
    spectra = np.exp(-((np.linspace(0, 1, channels) - np.array([[0.8], [0.5], [0.2]])) ** 2) / 0.15)
    return colour @ spectra / spectra.sum(axis=0).max()


def noisy(truth, sigma=0.1):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(2, *truth.shape)) * sigma
    return truth + noise[0] + (1j * noise[1] if np.iscomplexobj(truth) else 0)


def test_p3_matches_a_general_convex_solver(rng):
    atoms, penalty = haar_and_dct(8).astype("f4"), 12.0
    patch = (atoms[rng.choice(128, 9)].T @ rng.normal(0, 6, (9, 16)) + rng.normal(size=(64, 16))).astype("f4")
    codes = np.zeros((1, 128, 16), "f4")
    code_patches(patch[None], atoms, atoms @ atoms.T, np.float32(penalty / 2), 1e-4, codes)
    theirs = (
        MultiTaskLasso(penalty / 128, fit_intercept=False, tol=1e-10, max_iter=10**5)
        .fit(atoms.T.astype(float), patch)
        .coef_.T
    )

    def objective(rows):
        return np.sum((patch - atoms.T @ rows) ** 2) + penalty * np.linalg.norm(rows, axis=1).sum()

    assert objective(codes[0]) == pytest.approx(objective(theirs), rel=1e-5)
    np.testing.assert_allclose(atoms.T @ codes[0], atoms.T @ theirs, atol=0.01)


def test_matching_pursuit_matches_scikit_learns(rng):
    atoms = rng.normal(size=(100, 64)).astype("f4")
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    patches = rng.normal(size=(5, 64)).astype("f4")
    theirs = orthogonal_mp(atoms.T.astype(float), patches.T.astype(float), tol=15).T
    np.testing.assert_allclose(
        sparse_codes(patches, patches @ atoms.T, atoms @ atoms.T, 15).toarray(), theirs, atol=1e-4
    )


def test_auto_beats_every_other_method_and_each_beats_the_noise():
    truth = cube(8, 96)
    scores = {method: psnr(recon.denoise(noisy(truth), method), truth) for method in METHODS}
    assert min(scores.values()) > psnr(noisy(truth), truth) + 5
    assert scores.pop("auto") > max(scores.values()) + 1
    assert scores["joint-dl"] > scores["joint-wavelet"]


def test_joint_dl_learns_atoms_of_unit_norm_and_descends():
    learning = recon.denoise(noisy(cube(8)), "joint-dl").learning
    atoms = learning.atoms.reshape(128, 64)
    np.testing.assert_allclose(np.linalg.norm(atoms, axis=1), 1, atol=1e-5)
    assert np.abs(atoms - haar_and_dct(8)).max() > 0.1
    assert len(learning.objective) == 20
    assert (learning.objective[4:] < learning.objective[:-4]).all()  # the same patches return every fourth iteration


@pytest.mark.parametrize("method", METHODS)
def test_input_times_1000_gives_output_times_1000(method):
    stack = noisy(cube(5, 32))
    small, large = (recon.denoise(factor * stack, method).image / factor for factor in (1, 1000))
    # Rounding can flip a choice of greedy pursuit, and K-SVD then learns slightly different atoms.
    assert np.sqrt(np.mean((small - large) ** 2)) < (0.02 if method == "ksvd" else 1e-3)


@pytest.mark.parametrize("method", ["auto", "joint-dl"])
def test_a_global_phase_passes_through_and_a_ramp_costs_little(method):
    truth = cube(12).astype(complex)
    stack = noisy(truth)
    plain = recon.denoise(stack, method).image
    assert np.sqrt(np.mean(np.abs(recon.denoise(stack * np.exp(2j), method).image - plain * np.exp(2j)) ** 2)) < 1e-3
    ramp = np.exp(1j * np.add.outer(0.37 * np.arange(48), -0.9 * np.arange(48)))[..., None]
    ramped = recon.denoise(stack * ramp, method).image
    assert 20 * np.log10(np.linalg.norm(ramped - truth * ramp) / np.linalg.norm(plain - truth)) < 0.5


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("channels", "side"), [(1, 48), (3, 48), (31, 9), (200, 12)])
def test_any_number_of_channels_and_small_or_strided_arrays_work(method, channels, side):
    truth = cube(channels, side)
    spaced = np.zeros((2 * side, side, 2 * channels))
    spaced[::-2, :, ::2] = noisy(truth)
    image = recon.denoise(spaced[::-2, :, ::2], method, **({"iterations": 1} if method == "ksvd" else {})).image
    assert image.shape == truth.shape
    assert psnr(image, truth) > psnr(noisy(truth), truth) + 2


@pytest.mark.parametrize(("channels", "side"), [(1, 128), (3, 128), (8, 64), (31, 64), (200, 16), (200, 8)])
def test_the_noise_estimate_is_within_5_percent(channels, side):
    np.testing.assert_allclose(recon.denoise(noisy(cube(channels, side)), "joint-wavelet").sigmas, 0.1, rtol=0.05)


@pytest.mark.parametrize(("channels", "side"), [(3, 128), (31, 96), (200, 96)])
def test_bands_that_differ_get_their_own_estimates(rng, channels, side):
    sigmas = rng.uniform(0.04, 0.2, channels)
    np.testing.assert_allclose(
        recon.denoise(noisy(cube(channels, side), sigmas), "joint-wavelet").sigmas, sigmas, rtol=0.05
    )


@pytest.mark.parametrize("method", METHODS)
def test_constant_and_duplicated_bands_do_no_harm(method):
    truth, stack = cube(6, 32), noisy(cube(6, 32))
    image = recon.denoise(np.dstack([np.full((32, 32), 7.0), stack, stack[..., 2], np.zeros((32, 32))]), method).image
    assert (image[..., 0] == 7).all()
    assert not image[..., 8].any()
    np.testing.assert_array_equal(image[..., 7], image[..., 3])
    assert psnr(image[..., 1:7], truth) > psnr(stack, truth) + 4


def test_rubbish_in_a_flagged_band_or_outside_the_mask_changes_nothing_else(rng):
    stack, mask = noisy(cube(12)), np.hypot(*np.mgrid[-24:24, -24:24]) < 20
    spoilt = np.where(mask[..., None], stack, np.nan)
    spoilt[..., 4] = 1e30 * rng.normal(size=(48, 48))
    clean, dirty = (recon.denoise(each, mask=mask, bad_bands=[4]).image for each in (stack, spoilt))
    np.testing.assert_array_equal(np.delete(dirty[mask], 4, 1), np.delete(clean[mask], 4, 1))
    np.testing.assert_array_equal(dirty[~mask], spoilt[~mask].astype("f4"))
    assert psnr(np.delete(dirty[mask], 4, 1), np.delete(cube(12)[mask], 4, 1)) > psnr(stack, cube(12)) + 10


@pytest.mark.parametrize("channels", [1, 3, 31])
def test_a_noise_free_input_comes_back_nearly_untouched(channels):
    assert psnr(recon.denoise(cube(channels, 128)), cube(channels, 128)) > 45


def test_a_small_spot_with_its_own_spectrum_survives():
    truth, own = cube(60, 200), 0.1 * np.sin(np.arange(60.0))
    truth[100:103, 50:53] += own
    found = (recon.denoise(noisy(truth)).image - cube(60, 200))[100:103, 50:53].mean(axis=(0, 1))
    assert found @ own / (own @ own) > 0.25  # within each pixel, this spot is fainter than the noise
    truth[100:103, 50:53] += 2 * own
    found = (recon.denoise(noisy(truth)).image - cube(60, 200))[100:103, 50:53].mean(axis=(0, 1))
    assert found @ own / (3 * own @ own) > 0.75


@pytest.mark.parametrize("options", [{}, {"sigma": 0.05, "noise": "rician"}])
def test_late_echoes_of_magnitudes_are_not_biased(options):
    body = np.hypot(*np.mgrid[-48:48, -48:48]) < 38
    t2 = 6 + 6 * cube(1, 96)
    truth = body[..., None] * np.exp(-np.arange(32) / t2)
    magnitudes = np.abs(noisy(truth.astype(complex), 0.05))
    result = recon.denoise(magnitudes, **options)
    assert result.noise == "rician"
    np.testing.assert_allclose(result.sigmas, 0.05, rtol=0.05)
    assert np.mean((magnitudes - truth)[body][:, 24:]) > 0.3 * 0.05
    assert abs(np.mean((result.image - truth)[body][:, 24:])) < 0.04 * 0.05


def test_clipped_noise_and_counts_are_not_taken_for_rician(rng):
    dark = np.maximum(cube(12) - 0.3, 0)
    assert recon.denoise(np.maximum(noisy(dark), 0)).noise == "gaussian"
    assert recon.denoise(rng.poisson(20 * dark)).noise == "poisson"


@pytest.mark.parametrize("frame_axis", [0, 2])
def test_volumes_and_series_gain_from_their_neighbours(frame_axis):
    truth = np.stack([np.roll(cube(3), shift, 1) for shift in range(6)])
    apart = np.stack([recon.denoise(frame).image for frame in noisy(truth)])
    together = np.moveaxis(recon.denoise(np.moveaxis(noisy(truth), 0, frame_axis)).image, frame_axis, 0)
    assert psnr(together, truth) > psnr(apart, truth) + 1


def test_k_space_is_denoised_as_complex_images():
    truth, operator = cube(6) * np.exp(1j), FourierOperator((6, 48, 48))
    measurement = Measurement(noisy(operator.forward(np.moveaxis(truth, 2, 0)))[None], operator, GaussianNoise(0.1))
    image = recon.denoise(measurement, "joint-dl").image
    np.testing.assert_array_equal(recon.reconstruct(measurement, "joint-dl"), image)
    assert np.sqrt(np.mean(np.abs(image - truth) ** 2)) < 0.06


def test_joint_wavelet_leaves_a_stack_that_is_all_detail(rng):
    stack = rng.uniform(0, 255, (32, 32, 3))
    np.testing.assert_allclose(recon.denoise(stack, "joint-wavelet", sigma=0.1), stack, atol=0.1)


def test_small_lesions_keep_their_contrast_in_a_series_of_echoes(rng):
    """The fraction is read linearly, so the fit has no part in this."""
    pools = np.exp(-0.01 * np.arange(1, 33) / np.array([[0.015], [0.06], [0.1]]))
    is_lesion = np.logical_and.outer(*[np.arange(64) % 10 < 2] * 2)
    myelin = np.where(is_lesion, 0.03, 0.13)
    slow = 0.5 + 0.2 * np.sin(np.arange(64) / 5)
    clean = np.stack([myelin, (1 - myelin) * slow, (1 - myelin) * (1 - slow)], axis=-1) @ pools
    noisy = rng.normal(clean, 0.006)
    raw, found = (each @ np.linalg.pinv(pools)[:, 0] for each in (noisy, recon.denoise(noisy).image))
    assert found[~is_lesion].mean() - found[is_lesion].mean() > 0.075
    assert found[~is_lesion].std() < 0.6 * raw[~is_lesion].std()

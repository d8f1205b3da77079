from dataclasses import replace

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
from numpy.lib.stride_tricks import sliding_window_view
from skimage.measure import block_reduce
from skimage.transform import rescale

from camera_sim import SinglePixelCamera
from recon.measurement.basics import in_bands, unreported
from recon.priors.base import Blend
from recon.priors.nonlocal_filter.group_filters import low_rank, wiener
from recon.priors.nonlocal_filter.groups import local_bases
from recon.priors.nonlocal_filter.matching import match
from recon.priors.nonlocal_filter.pyramid import add_doubled, halved
from recon.priors.total_variation import TotalVariation
from recon.solvers.auto.cameras import solve_with
from recon.solvers.auto.efforts import EFFORTS
from recon.solvers.auto.passes import _around_zeros, _cut_off


@pytest.mark.parametrize("stride", [1, 2])
def test_matching_finds_the_nearest_patches(rng, stride):
    guide = rng.random((2, 1, 50, 60), np.float32)
    groups = np.empty((1, 32), np.int32)
    match(guide, np.array([20 * 60 + 25], np.int32), groups, 0, stride)
    patches = sliding_window_view(guide[:, 0], (8, 8), axis=(1, 2))
    compared = np.indices((8, 8)).sum(axis=0) % stride == 0
    distances = (compared * (patches[:, 4:37, 9:41] - patches[:, 20:21, 25:26]) ** 2).sum(axis=(0, 3, 4))
    y, x = np.unravel_index(np.argsort(distances, axis=None)[:32], distances.shape)
    np.testing.assert_array_equal(groups[0], (y + 4) * 60 + x + 9)


def filtered(kernel, groups, variance, *settings):
    """Run a kernel on one group whose patches lie one below another."""
    planes = [group.reshape(1, 1, -1, 8).astype(np.float32) for group in groups]
    sums, weights = np.zeros_like(planes[0]), np.zeros_like(planes[0][0])
    corners, one = 64 * np.arange(len(groups[0]), dtype=np.int32)[None], (np.ones((1, 1, 1), "f4"), np.ones(1, "i4"))
    kernel(*planes, (corners, *one), np.full(sums.size, variance, np.float32), *settings, (sums, weights))
    return (sums / weights).reshape(-1, 64)


@pytest.mark.parametrize("members", [16, 32, 64])
def test_low_rank_shrinks_singular_values_as_an_svd_does(rng, members):
    group = rng.normal(size=(members, 3)) * [3, 1, 0.3] @ rng.normal(size=(3, 64)) + rng.normal(size=(members, 64))
    left, singular, right = np.linalg.svd(group - group.mean(axis=0), full_matrices=False)
    removed = 1 / (1 + singular**2 / (8 + np.sqrt(members)) ** 2)
    for _ in range(2):
        removed = 3 * removed**2 - 2 * removed**3
    np.testing.assert_allclose(
        filtered(low_rank, [group], 1.0, 0.0), group - left * (singular * removed) @ right, atol=1e-3
    )


def test_a_plain_group_becomes_its_mean(rng):
    group = rng.normal(size=64) + rng.normal(size=(16, 64))
    np.testing.assert_allclose(filtered(low_rank, [group], 1.0, 1.1), np.tile(group.mean(axis=0), (16, 1)), atol=1e-5)
    np.testing.assert_array_equal(filtered(low_rank, [group], 1.0, 0.8), filtered(low_rank, [group], 1.0, 0.0))


@pytest.mark.parametrize("lead", [(0, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize("shape", [(6, 9), (7, 20)])
def test_the_pyramid_takes_means_and_interpolates_as_scikit_image_does(rng, shape, lead):
    stack = rng.random((2, 1, *shape), np.float32)
    margins = [(first, (first + side) % 2) for first, side in zip(lead, shape, strict=True)]
    half = halved(stack, lead)
    np.testing.assert_allclose(
        half, block_reduce(np.pad(stack, [(0, 0), (0, 0), *margins], "reflect"), (1, 1, 2, 2), np.mean), 1e-5
    )
    doubled = rescale(half, (1, 1, 2, 2), 1, "edge")[..., lead[0] : lead[0] + shape[0], lead[1] : lead[1] + shape[1]]
    expected = stack + doubled
    add_doubled(half, lead, stack)
    np.testing.assert_allclose(stack, expected, 1e-5)


def test_a_blend_in_parts_equals_one_of_the_whole(rng, threads):
    noisy, variance = rng.random((1, 1, 200, 220), np.float32), np.full((1, 200, 220), 0.1, np.float32)
    share = _cut_off((1, 200, 220))
    priors = (lambda noisy, *_: noisy), TotalVariation(0.3, 5)
    parts = _around_zeros(share)
    assert len(parts) == 4
    whole, strips = (Blend(*priors, share, *rest)(noisy, variance, noisy, 0) for rest in ((), (parts, 6)))
    np.testing.assert_allclose(strips, whole, atol=1e-5)


@pytest.mark.parametrize(("photons", "is_thorough"), [(100, True), (1e6, False)])
def test_in_dim_light_patches_are_compared_on_all_their_pixels(scene, photons, is_thorough):
    measurement = SinglePixelCamera(photons_per_pixel=photons).acquire(scene)
    efforts = EFFORTS["normal"], replace(EFFORTS["normal"], matched_stride=1)
    usual, thorough = (next(solve_with(measurement, unreported, each)).image for each in efforts)
    assert np.array_equal(usual, thorough) == is_thorough


def test_bands_give_what_the_whole_array_does(rng, threads):
    image, row, column = rng.random((2, 701, 300)), rng.random(300), rng.random((701, 1))
    np.testing.assert_array_equal(
        in_bands(lambda a, b, c, d: a * b + c > d, row, image, column, 0.7), row * image + column > 0.7
    )


def test_wiener_filters_in_the_dct_and_hadamard_basis(rng):
    group, pilot = rng.normal(size=(2, 16, 8, 8))
    across = scipy.linalg.hadamard(16) / 4
    noisy, guess = (np.tensordot(across, scipy.fft.dctn(each, axes=(1, 2), norm="ortho"), 1) for each in (group, pilot))
    gain = guess**2 / (guess**2 + 0.5)
    gain[0, 0, 0] = 1
    expected = scipy.fft.idctn(np.tensordot(across, noisy * gain, 1), axes=(1, 2), norm="ortho")
    np.testing.assert_allclose(filtered(wiener, [group, pilot], 0.5, 1.0), expected.reshape(16, 64), atol=1e-5)


def test_a_groups_basis_holds_its_principal_components(rng):
    stack = (rng.normal(size=(7, 2)) * [5, 2] @ rng.normal(size=(2, 2048)) + rng.normal(size=(7, 2048))).astype("f4")
    bases, ranks = np.zeros((1, 7, 7), "f4"), np.zeros(1, "i4")
    local_bases(stack.reshape(7, 1, -1, 8), 64 * np.arange(32, dtype="i4")[None], np.full(2048, 2, "f4"), bases, ranks)
    leading = np.linalg.eigh(np.cov(stack))[1][:, -2:]
    assert ranks[0] == 2
    np.testing.assert_allclose(bases[0].T @ bases[0], leading @ leading.T, atol=0.01)

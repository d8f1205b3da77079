import numpy as np
import pytest
import scipy.fft
import scipy.linalg
from numpy.lib.stride_tricks import sliding_window_view

from recon.priors.nonlocal_filter.group_filters import low_rank, wiener
from recon.priors.nonlocal_filter.groups import local_bases
from recon.priors.nonlocal_filter.matching import match


def test_matching_finds_the_nearest_patches(rng):
    guide = rng.random((2, 1, 50, 60), np.float32)
    groups = np.empty((1, 32), np.int32)
    match(guide, np.array([20 * 60 + 25], np.int32), groups, 0, 1)
    patches = sliding_window_view(guide[:, 0], (8, 8), axis=(1, 2))
    distances = ((patches[:, 4:37, 9:41] - patches[:, 20:21, 25:26]) ** 2).sum(axis=(0, 3, 4))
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
    np.testing.assert_allclose(filtered(low_rank, [group], 1.0), group - left * (singular * removed) @ right, atol=1e-3)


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

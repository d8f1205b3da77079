"""Every prior as a denoiser, and the one loop with a prior whose answer is known."""

import numpy as np
import pytest

from recon.metrics import psnr
from recon.priors.base import Blend
from recon.priors.channels import InPrincipalComponents, OnLeading, SideBySide
from recon.priors.total_variation import TotalVariation
from recon.priors.trained.blending import WithTrained
from recon.priors.trained.prior import Trained, layers_of
from recon.solvers.admm import admm, geometric
from recon.solvers.auto.efforts import EFFORTS
from recon.solvers.auto.stacks import PLANS
from recon.solvers.terms.data_steps import WhiteNoise
from scenarios.pictures import builtin

PRIORS = {
    **{f"cameras, {name}": effort.prior for name, effort in EFFORTS.items() if not effort.refine},
    "stacks": PLANS["normal"].prior,
    "total variation": TotalVariation(0.6),
    "components": InPrincipalComponents(EFFORTS["normal"].prior),
    "scans": SideBySide([InPrincipalComponents(OnLeading(PLANS["normal"].prior, 12))]),
    "with the trained one": WithTrained(EFFORTS["normal"].prior, Trained(layers_of(None)), 0.6, 2),
    "blend": Blend(EFFORTS["normal"].prior, TotalVariation(0.6), 0.5),
}
PICTURE = np.moveaxis(builtin("astronaut", 256), 2, 0)[:, None] / np.float32(255)


@pytest.fixture(params=PRIORS)
def prior(request):
    return PRIORS[request.param]


def applied(prior, noisy, sigma):
    noisy = noisy.astype(np.float32)
    variance = np.full(noisy.shape[1:], sigma**2, np.float32)
    noisy.flags.writeable = variance.flags.writeable = False
    return prior(noisy, variance, noisy, 3)


@pytest.mark.parametrize("shape", [(1, 1, 9, 70), (3, 1, 77, 203), (2, 3, 100, 41)])
def test_it_halves_the_error_at_any_size(prior, shape, rng):
    channels, frames, height, width = shape
    truth = np.repeat(PICTURE[:channels, :, 30 : 30 + height, 40 : 40 + width], frames, axis=1)
    noisy = truth + 0.15 * rng.standard_normal(shape)
    clean = applied(prior, noisy, 0.15)
    assert (clean.shape, clean.dtype) == (shape, np.float32)
    assert psnr(clean, truth) > psnr(noisy, truth) + 3


@pytest.mark.parametrize("shape", [(2, 1, 1, 1), (2, 1, 77, 203)])
def test_it_leaves_alone_what_it_is_told_is_clean(prior, shape, rng):
    stack = rng.random(shape)
    np.testing.assert_allclose(applied(prior, stack, 1e-4), stack, atol=0.02)


def test_it_has_no_scale_or_level_of_its_own(prior, rng):
    noisy = PICTURE[..., :48, :64] + 0.1 * rng.standard_normal((3, 1, 48, 64))
    clean = applied(prior, noisy, 0.1)
    np.testing.assert_allclose(applied(prior, 1024 * noisy, 102.4) / 1024, clean, atol=1e-4)
    assert np.std(applied(prior, noisy - 2, 0.1) + 2 - clean) < 1e-3


def test_the_loop_reaches_the_posterior_mean_of_a_gaussian_prior(rng):
    noisy = rng.normal(size=(2, 3, 4, 5))
    states = admm(WhiteNoise(noisy), lambda x, variance, *_: x * 3 / (3 + variance), geometric(2, 2, 80, 1), 0 * noisy)
    np.testing.assert_allclose(list(states)[-1].estimate, noisy * 3 / (3 + 1), atol=1e-6)


def test_channels_past_the_leading_ones_are_shrunk_towards_zero_only_where_they_are_faint(rng):
    """Unlike a prior proper, this filter has a level of its own."""
    clean = np.zeros((1, 1, 32, 64))
    clean[..., 40:] = 2
    found = applied(OnLeading(TotalVariation(0.6), 0), clean + rng.normal(0, 0.1, clean.shape), 0.1)
    assert np.abs(found[..., :32]).max() < 0.02
    assert found[..., 44:].mean() == pytest.approx(2, abs=0.03)

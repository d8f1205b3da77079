import numpy as np
import pytest
import pywt
import scipy.fft
import scipy.optimize

import recon
from camera_sim import SinglePixelCamera
from recon.priors.transforms import dct_matrix, haar_matrix
from recon.solvers.published import spiral
from recon.solvers.published.counts import Counts


def test_the_transforms_are_the_usual_ones(rng):
    signal = rng.normal(size=8)
    np.testing.assert_allclose(dct_matrix(8) @ signal, scipy.fft.dct(signal, norm="ortho"))
    np.testing.assert_allclose(haar_matrix(8) @ signal, np.concatenate(pywt.wavedec(signal, "haar")))


def general_optimum(phi, counts, background, weight, analysis, groups):
    """The least objective, by sequential quadratic programming, with a bound t on each group's length."""
    size = phi.shape[1]

    def objective(unknowns):
        rates = phi @ unknowns[:size] + background
        slope = np.concatenate([phi.T @ (1 - counts / rates), np.full(groups, weight)])
        return np.sum(scipy.special.kl_div(counts, rates)) + weight * unknowns[size:].sum(), slope

    def slack(unknowns):
        return unknowns[size:] - np.sqrt(np.sum((analysis @ unknowns[:size]).reshape(-1, groups) ** 2, axis=0) + 1e-8)

    found = scipy.optimize.minimize(
        objective, np.ones(size + groups), jac=True, method="SLSQP", bounds=[(0, None)] * (size + groups),
        constraints={"type": "ineq", "fun": slack}, options={"maxiter": 1000, "ftol": 1e-10},
    )  # fmt: skip
    return found.fun


@pytest.mark.parametrize("kind", ["dct", "haar", "tv"])
def test_spiral_reaches_the_optimum_of_a_general_solver(rng, kind):
    scene = np.maximum(rng.normal(size=(4, 4)), 0) * (np.arange(4) > 0)  # the bound will be active
    frame = SinglePixelCamera(block=4, ratio=1.5, peak=60, dark_counts=0.5).acquire(scene)[0]
    counts = Counts.of(frame, by_block=kind != "tv")
    if kind == "tv":
        difference = np.diff(np.eye(4), axis=0, append=np.eye(4)[-1:])
        penalty, analysis, groups = (
            spiral.of_variation(counts),
            np.vstack([np.kron(difference, np.eye(4)), np.kron(np.eye(4), difference)]),
            16,
        )
    else:
        transform = dct_matrix if kind == "dct" else haar_matrix
        penalty, analysis, groups = spiral.in_basis(counts, transform), np.kron(transform(4), transform(4))[1:], 15
    rows, objective = spiral.minimise(counts, penalty, 0.02, 3000)
    phi = counts.operator.levels(0, slice(None))[0].astype(float)
    assert rows.min() == 0
    assert objective[-1] == pytest.approx(
        general_optimum(phi, counts.counts.ravel(), counts.background, 0.02, analysis, groups), rel=1e-3
    )


@pytest.mark.parametrize("method", ["spiral-dct", "spiral-haar", "spiral-tv"])
def test_lambda_from_the_counts_is_near_the_best_and_brightness_is_unbiased(scene, method):
    measurement = SinglePixelCamera().acquire(scene)
    chosen = recon.reconstruct(measurement, method)
    others = [
        recon.reconstruct(measurement, method, penalty=factor * chosen.learning.chosen["penalty"])
        for factor in (1 / 4, 1 / 2, 2, 4)
    ]
    assert recon.metrics.psnr(chosen, scene) > max(recon.metrics.psnr(each, scene) for each in others) - 0.5
    assert chosen.image.mean() == pytest.approx(scene.mean(), rel=0.005)


def test_dark_regions_do_not_stall_total_variation(scene):
    scene = scene * (np.indices(scene.shape).sum(axis=0) > 40)
    measurement = SinglePixelCamera().acquire(scene)
    short, long = (recon.reconstruct(measurement, "spiral-tv", penalty=0.03, iterations=each) for each in (350, 3000))
    assert recon.metrics.psnr(short, scene) > recon.metrics.psnr(long, scene) - 0.5


@pytest.mark.parametrize("photons", [30, 300, 1e4])
def test_total_variation_keeps_a_dim_rasters_light(scene, photons):
    measurement = SinglePixelCamera(patterns="raster", photons_per_pixel=photons).acquire(scene, seed=1)
    picture, plain = (recon.reconstruct(measurement, method).image for method in ("spiral-tv", "linear"))
    assert picture.mean() == pytest.approx(plain.mean(), rel=0.02)
    assert recon.metrics.psnr(picture, scene) > recon.metrics.psnr(np.full_like(scene, scene.mean()), scene) - 2

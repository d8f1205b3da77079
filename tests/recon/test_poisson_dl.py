from dataclasses import replace

import numpy as np
import pytest
from poisson_dl_oracle import oracle_for

import recon
from camera_sim import BlockSensor, SinglePixelCamera
from recon.measurement import GaussianNoise
from recon.metrics import psnr
from recon.solvers.options import Options
from recon.solvers.published.block_edges import without_seams
from recon.solvers.published.counts import Counts
from recon.solvers.published.poisson_dl import PENALTIES, learn
from recon.solvers.published.poisson_dl_steps import Problem
from scenarios.pictures import builtin

OPTIMISERS = ["scaled", "printed", "multiplicative"]


def paper_camera(peak, **options):
    return SinglePixelCamera(**{"block": 7, "stride": 1, "patterns": "uniform", "peak": peak} | options)


def patch_means(measurement):
    counts = Counts.of(measurement[0], by_block=True)
    return np.moveaxis(counts.image(counts.flat_rows()), 0, -1).squeeze() / counts.photons


def start(counts, rng, brightness=1.0):
    atoms = rng.random((12, 49), np.float32)
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True), brightness * rng.uniform(
        1, 4, (counts.blocks.grid.size, 12)
    ).astype("f4")


@pytest.mark.parametrize("brightness", [1.0, 1e-6])
@pytest.mark.parametrize("q", [1.0, 0.5])
def test_gradients_match_finite_differences(scene, rng, brightness, q):
    counts = Counts.of(paper_camera(0.3).acquire(scene[20:30, 20:30])[0], by_block=True)
    atoms, codes = start(counts, rng, brightness)
    problem, oracle = Problem(counts, 2.0, q), oracle_for(counts, 2.0, q)
    point = problem.at(atoms, codes)
    along_atoms, along_codes = (1e-6 * each * rng.normal(size=each.shape) for each in (atoms, codes))
    for gradient, step, moves in (
        (problem.atom_gradient(point), along_atoms, (1, 0)),
        (problem.code_gradient(point), along_codes, (0, 1)),
    ):
        up, down = (
            oracle.objective(atoms + sign * moves[0] * along_atoms, codes + sign * moves[1] * along_codes)
            for sign in (1, -1)
        )
        assert np.sum(gradient * step) == pytest.approx((up - down) / 2, rel=1e-3)


def test_the_printed_optimiser_follows_the_plain_numpy_version(scene, rng, monkeypatch):
    counts = Counts.of(paper_camera(10).acquire(scene[20:40, 20:40])[0], by_block=True)
    atoms, codes = start(counts, rng)
    monkeypatch.setattr("recon.solvers.published.poisson_dl.first_codes", lambda *_: codes)
    ours = learn(counts, atoms, 1.0, Options(optimiser="printed", iterations=8))
    their_atoms, their_codes = oracle_for(counts, 1.0).run(atoms.astype(float), codes.astype(float), 8)
    np.testing.assert_allclose(ours.atoms, their_atoms, atol=1e-4)
    np.testing.assert_allclose(ours.patches, their_codes @ their_atoms, atol=1e-3)


@pytest.mark.parametrize("optimiser", OPTIMISERS)
@pytest.mark.parametrize("q", [1.0, 0.5])
def test_the_objective_never_rises_and_atoms_stay_feasible(scene, optimiser, q):
    estimate = recon.reconstruct(
        paper_camera(100, dark_counts=5).acquire(scene[20:44, 20:44]),
        "poisson-dl",
        optimiser=optimiser,
        q=q,
        penalty=0.1,
    )
    assert (np.diff(estimate.learning.objective) <= 0).all()
    assert estimate.learning.objective[-1] < 0.9 * estimate.learning.objective[0]
    assert estimate.learning.atoms.shape == (100, 7, 7, 1)
    assert estimate.learning.atoms.min() >= 0
    np.testing.assert_allclose(np.sum(estimate.learning.atoms**2, axis=(1, 2, 3)), 1, atol=1e-5)


def test_a_planted_dictionary_is_recovered(rng):
    planted = rng.random((6, 49)) * (rng.random((6, 49)) < 0.3)
    planted /= np.linalg.norm(planted, axis=1, keepdims=True)
    codes = rng.uniform(0.5, 1, (900, 6)) * (rng.random((900, 6)).argsort(axis=1) < 2)
    image = (codes @ planted).reshape(30, 30, 7, 7).swapaxes(1, 2).reshape(210, 210)
    estimate = recon.reconstruct(
        paper_camera(1e4, stride=7).acquire(image), "poisson-dl", atoms=6, iterations=400, penalty=0.001
    )
    assert (planted @ estimate.learning.atoms.reshape(6, -1).T).max(axis=1).min() > 0.98


def test_with_light_enough_it_beats_patch_means_at_a_lambda_from_the_counts(scene):
    part = scene[8:56, 8:56]
    measurement = paper_camera(1000).acquire(part)
    chosen = psnr(recon.reconstruct(measurement, "poisson-dl"), part)
    assert chosen > psnr(patch_means(measurement), part) + 2
    assert (
        chosen > max(psnr(recon.reconstruct(measurement, "poisson-dl", penalty=each), part) for each in PENALTIES) - 0.3
    )


def test_in_dim_light_it_stops_before_it_overfits(scene):
    measurement = paper_camera(0.3).acquire(scene)
    estimate = recon.reconstruct(measurement, "poisson-dl", penalty=0.01)
    assert len(estimate.learning.objective) < 50
    assert psnr(estimate, scene) > psnr(patch_means(measurement), scene) - 0.1


def test_a_saved_dictionary_helps_where_there_is_too_little_light_to_learn(tmp_path, scene):
    teacher = recon.reconstruct(
        paper_camera(1e4).acquire(builtin("astronaut", 64).mean(axis=2)), "poisson-dl", penalty=0.01
    )
    recon.write_dictionary(tmp_path / "atoms.h5", teacher.learning.atoms)
    measurement = paper_camera(3).acquire(scene)
    alone, taught = (
        psnr(recon.reconstruct(measurement, "poisson-dl", dictionary=each), scene)
        for each in (None, tmp_path / "atoms.h5")
    )
    assert taught > alone + 0.3
    with pytest.raises(recon.InputError, match="needs to be atoms x 8 x 8 x 1"):
        recon.reconstruct(SinglePixelCamera().acquire(scene), "poisson-dl", dictionary=teacher.learning.atoms)


def test_colour_learns_one_dictionary_and_auto_gains_from_the_channels():
    colour = builtin("astronaut", 128)[8:56, 32:80] / 255
    measurement = paper_camera(5).acquire(colour)
    estimate = recon.reconstruct(measurement, "poisson-dl", penalty=0.1)
    assert estimate.learning.atoms.shape == (150, 7, 7, 3)
    assert psnr(estimate, colour) > psnr(patch_means(measurement), colour) - 0.1
    operator = measurement.operator
    alone = [
        recon.Measurement(
            measurement.readings[:, [channel]],
            replace(operator, shape=(1, 48, 48), patterns=operator.patterns.levels[[channel]]),
            measurement.noise,
        )
        for channel in range(3)
    ]
    assert (
        psnr(recon.reconstruct(measurement), colour)
        > psnr(np.dstack([recon.reconstruct(each) for each in alone]), colour) + 1
    )


@pytest.mark.parametrize("method", ["poisson-dl", "spiral-dct", "spiral-haar", "spiral-tv"])
def test_the_sensors_codes_go_from_scene_to_picture(method):
    scene = builtin("camera", 128) / 255
    measurement = BlockSensor(block=8, pixel={"prnu": 0.05}).acquire(scene)
    image = recon.reconstruct(measurement, method).image
    assert image.mean() == pytest.approx(scene.mean(), rel=0.01)
    assert psnr(image, scene) > psnr(patch_means(measurement), scene) + 1


def test_seams_go_and_a_seamless_picture_stays(scene):
    ramp = np.add.outer(np.arange(32.0), 2 * np.arange(32))[None]
    stairs = ramp.reshape(4, 8, 4, 8).mean(axis=(1, 3)).repeat(8, 0).repeat(8, 1)[None]
    np.testing.assert_allclose(without_seams(stairs, (8, 8))[:, 4:-4, 4:-4], ramp[:, 4:-4, 4:-4], atol=1e-9)
    assert psnr(without_seams(scene[None], (8, 8))[0], scene) > 38


@pytest.mark.parametrize(
    ("method", "options"),
    [*(("poisson-dl", {"optimiser": each}) for each in OPTIMISERS), ("spiral-dct", {}), ("spiral-tv", {})],
)
@pytest.mark.parametrize("penalty", [0, 1e-9, 20, 1e4, 1e12])
def test_no_lambda_gives_nan_or_a_silent_black_image(scene, method, options, penalty):
    part = scene[20:40, 20:40]
    measurement = paper_camera(3, stride=3).acquire(part)
    try:
        brightness = recon.reconstruct(measurement, method, penalty=penalty, iterations=30, **options).image.mean()
    except recon.InputError as error:
        if penalty < 1 or "leaves the image black" not in str(error):
            raise
        return
    assert brightness == pytest.approx(part.mean(), rel=0.2) if penalty < 1 else 0.05 < brightness / part.mean() < 1.2


@pytest.mark.parametrize("method", ["poisson-dl", "spiral-dct", "spiral-tv"])
def test_no_counts_give_a_black_image(method):
    assert recon.reconstruct(SinglePixelCamera().acquire(np.zeros((20, 20))), method).image.max() < 1e-9


def test_a_method_that_does_not_fit_is_refused_naming_those_that_do(scene, rng):
    signed = recon.import_readings(rng.normal(size=(4, 9)), rng.normal(size=(9, 16)), (8, 8), block=4)
    with pytest.raises(recon.InputError, match=r"never negative; .* are auto, linear$"):
        recon.reconstruct(signed, "poisson-dl")
    counted = paper_camera(1, stride=7).acquire(scene)
    with pytest.raises(recon.InputError, match=r"power of two.* poisson-dl, spiral-dct, spiral-tv$"):
        recon.reconstruct(counted, "spiral-haar")
    with pytest.raises(recon.InputError, match="photon counts"):
        recon.reconstruct(replace(counted, noise=GaussianNoise(1)), "spiral-tv")
    with pytest.raises(recon.InputError, match="no effect on auto"):
        recon.reconstruct(counted, penalty=1)

import numpy as np
import pytest

from camera_sim.design.descent import Problem, adapted, as_greys, blobs, clouds, on_or_off
from camera_sim.design.layouts import layouts
from camera_sim.design.objective import Variances, error_and_gradient
from camera_sim.design.spectra import LocalSpectra, Places

NOISE = Variances(pixel=1e-4, pixel_shot=1e-3, reading=1e-3, stray=2e-3, shot=1e-3, read=1e-5)


@pytest.fixture(scope="module")
def model(scene):
    return LocalSpectra.of([scene], np.random.default_rng(0))


def test_the_error_is_that_of_the_wiener_filter_on_the_whole_image(rng):
    """On a torus of 3 x 3 cells, where the frequencies fall into nine sets. Patterns reach beyond their cell."""
    cell, cells, level = 2, 3, 0.4
    side = cell * cells
    patterns = rng.random((2, 3, 3))
    frequencies = np.fft.fftfreq(side)
    spectrum = 1 / (
        0.1
        + np.add.outer(frequencies**2, 3 * frequencies**2)
        + np.sin(2 * np.pi * frequencies[:, None]) * np.sin(2 * np.pi * frequencies) / 20
    )
    fourier = np.kron(*[np.fft.fft(np.eye(side), norm="ortho")] * 2)
    scene = (fourier.conj().T * spectrum.ravel() @ fourier).real
    padded = np.pad(patterns, [(0, 0), (0, side - 3), (0, side - 3)])
    matrix = np.concatenate([np.roll(padded, cell * np.array(at), (1, 2)) for at in np.ndindex(cells, cells)])
    matrix = matrix.reshape(-1, side**2)
    on = matrix.sum(axis=1)
    own = np.diag(NOISE.reading + level * (NOISE.stray + NOISE.shot * on) + NOISE.read * on**2)
    seen = matrix @ (scene + (NOISE.pixel + NOISE.pixel_shot * level) * np.eye(side**2)) @ matrix.T + own
    expected = np.trace(scene - scene @ matrix.T @ np.linalg.solve(seen, matrix @ scene))
    total = 0
    for offsets in np.ndindex(cells, cells):
        indices = np.add.outer(offsets, cells * np.arange(cell))
        places = Places(indices / side, spectrum[np.ix_(*indices)].reshape(1, -1), np.array([level]), np.ones(1))
        total += error_and_gradient(patterns, places, NOISE)[0]
    assert total == pytest.approx(expected, rel=1e-9)


def test_the_gradient_is_the_errors(model, rng):
    patterns, direction = rng.random((2, 5, 6, 6))
    places = model.draw(3, 4, rng)
    above, below = (error_and_gradient(patterns + step * direction, places, NOISE)[0] for step in (1e-6, -1e-6))
    slope = np.sum(error_and_gradient(patterns, places, NOISE)[1] * direction)
    assert slope == pytest.approx((above - below) / 2e-6, rel=1e-5)


def test_patterns_follow_the_scenes_grain_and_widen_in_dim_light(model, rng):
    stripes = LocalSpectra.of([np.tile(rng.random((64, 1)), 64)], rng)
    level = on_or_off(Problem(stripes, Variances(shot=0.01)), blobs(4, 4, 4, rng), 4, rng)
    assert level.any(axis=2).sum(axis=1).tolist() == [1] * 4
    assert level.sum() == 16
    dim, bright = (on_or_off(Problem(model, Variances(shot=shot)), blobs(8, 4, 4, rng), 4, rng) for shot in (1, 1e-3))
    assert dim.sum() > 1.5 * bright.sum()


@pytest.mark.parametrize(("count", "sides", "keys"), [(140, (23, 27), {}), (9, (6, 6), {"most_on": 3})])
def test_every_layout_gives_the_patterns_that_were_asked_for(model, rng, monkeypatch, count, sides, keys):
    monkeypatch.setattr("camera_sim.design.descent._STEPS", 10)
    for layout in layouts(Problem(model, NOISE, **keys), count, sides).values():
        patterns = layout(rng)
        assert (patterns.shape, patterns.dtype) == ((count, *sides), bool)
        assert 1 <= patterns.sum(axis=(1, 2)).min() <= patterns.sum(axis=(1, 2)).max() <= keys.get("most_on", 630)
        assert np.linalg.matrix_rank(patterns.reshape(count, -1)) > 0.9 * count


def test_signed_patterns_adapt_to_the_scenes_and_stay_orthogonal_after_the_mean(model, rng):
    turned = adapted(model, start := clouds(12, (8, 8), rng), rng)
    places = [model.draw(50, 8, rng) for _ in range(8)]
    before, after = (sum(error_and_gradient(each, some, Variances())[0] for some in places) for each in (start, turned))
    assert after < 0.9 * before
    patterns = 2 * as_greys(turned).reshape(12, -1) - 1
    np.testing.assert_allclose(patterns[0], 1, atol=1e-5)
    np.testing.assert_allclose(np.abs(patterns).max(axis=1), 1)
    np.testing.assert_allclose(np.triu(patterns @ patterns.T, 1), 0, atol=1e-6)

import numpy as np
import pytest

import recon


@pytest.mark.parametrize("per_block", [False, True])
def test_the_estimate_keeps_the_scale_and_order_of_the_equation(rng, per_block):
    image = 7 * rng.random((8, 12))
    blocks = image.reshape(2, 4, 3, 4).swapaxes(1, 2).reshape(6, 16)
    patterns = 50 * rng.normal(size=(6, 40, 16) if per_block else (40, 16))
    measurement = recon.import_readings((patterns @ blocks[..., None])[..., 0], patterns, (8, 12), block=4, sigma=0)
    np.testing.assert_allclose(recon.reconstruct(measurement, "linear"), image, atol=1e-3)


def test_whole_readings_are_taken_for_counts_and_others_for_analogue():
    patterns = np.eye(4)
    assert recon.import_readings(np.arange(4.0), patterns, (2, 2)).noise.kind == "poisson"
    assert recon.import_readings(np.arange(4) / 3, patterns, (2, 2)).noise.kind == "gaussian"
    assert recon.import_readings(np.arange(4), 2 * patterns - 1, (2, 2)).noise.kind == "gaussian"


@pytest.mark.parametrize(
    ("readings", "patterns", "options", "message"),
    [
        ([1, 2, 3, 4], np.ones((3, 4)), {}, "readings are 4, but 3 patterns"),
        ([1, 2, 3], np.ones((4, 3)), {}, "transpose"),
        ([1, -2, 3], np.ones((3, 4)), {"noise": "poisson"}, "negative"),
        ([1, 2.5, 3], np.ones((3, 4)), {"noise": "poisson"}, "not whole"),
        ([np.nan] * 3, np.ones((3, 4)), {}, "none of the readings"),
        ([1, 2, 3], np.full((3, 4), np.nan), {}, "NaN"),
        ([1, 2, 3], np.zeros((3, 4)), {}, "all zero"),
        ([1, 2, 3], np.ones((3, 4)), {"noise": "poison"}, "did you mean 'poisson'"),
        ([1, 2, 3], np.ones((3, 4)), {"sigma": -1}, "sigma"),
    ],
)
def test_readings_that_cannot_be_right_are_refused(readings, patterns, options, message):
    with pytest.raises(recon.InputError, match=message):
        recon.import_readings(readings, patterns, (2, 2), **options)

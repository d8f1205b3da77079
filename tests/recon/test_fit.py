import numpy as np
import pytest
from scipy.optimize import nnls

import recon
from recon.measurement.echoes.trains import trains_at

TIMES = 0.01 * np.arange(1, 33)


def magnitudes(rng, pools, times=TIMES, angle=150, voxels=400):
    clean = np.array(list(pools.values())) @ trains_at(times, 1.0, list(pools), angle / 180)
    return np.abs(clean + clean[0] / 200 * rng.normal(size=(voxels, len(times), 2)) @ [1, 1j])


@pytest.mark.parametrize(
    ("myelin_t2_s", "share", "times"),
    [(0.02, 0.15, TIMES), (0.01, 0.2, 0.85 * TIMES), (0.015, 0.0, TIMES), (0.015, 0.25, 0.6 * TIMES[1:])],
)
def test_the_fraction_and_the_angle_are_found(rng, myelin_t2_s, share, times):
    maps = recon.fit(magnitudes(rng, {myelin_t2_s: share, 0.08: 1 - share}, times), times)
    assert maps.mwf.mean() == pytest.approx(share, abs=0.03)
    assert maps.angle.mean() == pytest.approx(150, abs=1)


@pytest.mark.parametrize("t2_s", [0.02, 0.07, 0.4])
@pytest.mark.parametrize("times", [TIMES, 0.0132 * np.arange(2, 12)])
def test_a_single_t2_is_within_two_percent(rng, t2_s, times):
    assert recon.fit(magnitudes(rng, {t2_s: 1}, times), times).t2.mean() == pytest.approx(t2_s, rel=0.02)


def test_spectra_fit_as_well_as_scipys_and_regularisation_costs_what_it_should(rng):
    signals = magnitudes(rng, {0.015: 0.2, 0.07: 0.7, 0.5: 0.1}, voxels=20)
    plain, smooth = (recon.fit(signals, TIMES, refocusing_deg=150, misfit_factor=each) for each in (1, 1.02))
    basis = trains_at(TIMES, 1.0, plain.spectrum_t2_s, 150 / 180).T
    np.testing.assert_allclose(plain.residual * np.sqrt(32), [nnls(basis, each)[1] for each in signals], rtol=1e-3)
    np.testing.assert_allclose((smooth.residual / plain.residual) ** 2, 1.02, atol=0.003)
    assert np.std(smooth.curve(3) - signals[3]) == pytest.approx(smooth.residual[3], rel=0.01)


def test_order_scale_and_phase_make_no_difference(rng):
    signals, order = magnitudes(rng, {0.02: 0.2, 0.08: 0.8}, voxels=30), rng.permutation(32)
    other = recon.fit(1000 * np.exp(2j) * signals[:, order], TIMES[order])
    np.testing.assert_allclose(other.mwf, recon.fit(signals, TIMES).mwf, atol=2e-3)


def test_the_cut_off_moves_the_fraction(rng):
    signals = magnitudes(rng, {0.03: 0.3, 0.15: 0.7})
    assert recon.fit(signals, TIMES, cutoff_s=0.015).mwf.mean() < 0.05
    assert recon.fit(signals, TIMES, cutoff_s=0.07).mwf.mean() == pytest.approx(0.3, abs=0.02)


def test_air_and_holes_are_left_out(rng):
    signals = np.concatenate([magnitudes(rng, {0.08: 1}, voxels=50), 0.004 * rng.rayleigh(size=(200, 32))])
    signals[0, 5] = np.nan
    mask = recon.fit(signals, TIMES).mask
    assert mask[1:50].all()
    assert not mask[0]
    assert mask[50:].sum() <= 2


def test_uneven_echoes_are_fitted_only_as_exponentials():
    times = np.array([0.011, 0.024, 0.05, 0.09, 0.15])
    signals = np.exp(-times / 0.06)[None]
    with pytest.raises(recon.InputError, match="evenly"):
        recon.fit(signals, times)
    assert recon.fit(signals, times, refocusing_deg=180).t2 == pytest.approx(0.06, rel=0.002)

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
    plain, smooth = (recon.fit(signals, TIMES, refocusing_deg=150, coils=0, misfit_factor=each) for each in (1, 1.02))
    basis = trains_at(TIMES, np.maximum(1, plain.spectrum_t2_s), plain.spectrum_t2_s, 150 / 180).T
    np.testing.assert_allclose(plain.residual * np.sqrt(32), [nnls(basis, each)[1] for each in signals], rtol=1e-3)
    np.testing.assert_allclose((smooth.residual / plain.residual) ** 2, 1.02, atol=0.003)
    assert np.std(smooth.curve(3) - signals[3]) == pytest.approx(smooth.residual[3], rel=0.01)


def test_order_scale_and_phase_make_no_difference(rng):
    signals, order = magnitudes(rng, {0.02: 0.2, 0.08: 0.8}, voxels=30), rng.permutation(32)
    other = recon.fit(1000 * np.exp(2j) * signals[:, order], TIMES[order])
    np.testing.assert_allclose(other.mwf, recon.fit(signals, TIMES, coils=0).mwf, atol=2e-3)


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


@pytest.mark.parametrize("regularization", ["chi-square", "l-curve", "gcv"])
def test_regularisation_smooths_the_spectrum_and_keeps_the_fraction(rng, regularization):
    signals = magnitudes(rng, {0.015: 0.2, 0.08: 0.8})
    plain, smooth = (recon.fit(signals, TIMES, regularization=each) for each in ("none", regularization))
    assert np.mean(smooth.spectra**2) < 0.9 * np.mean(plain.spectra**2)
    assert np.median(smooth.residual / plain.residual) < 1.15
    assert smooth.mwf.mean() == pytest.approx(0.2, abs=0.04)


def test_windows_hold_their_pools(rng):
    signals = magnitudes(rng, {0.015: 0.15, 0.07: 0.65, 0.6: 0.2}, 0.01 * np.arange(1, 81))
    maps = recon.fit(signals, 0.01 * np.arange(1, 81), windows={"long": (0.2, 5)})
    for name, share, t2_s in [("main", 0.65, 0.07), ("long", 0.2, 0.6)]:
        assert maps.windows[name].fraction.mean() == pytest.approx(share, abs=0.02)
        assert np.median(maps.windows[name].t2) == pytest.approx(t2_s, rel=0.06)
    np.testing.assert_allclose(sum(each.fraction for each in maps.windows.values()), 1, atol=1e-5)
    assert np.median(maps.t2_geometric) == pytest.approx(0.015**0.15 * 0.07**0.65 * 0.6**0.2, rel=0.05)


def test_the_stored_options_repeat_a_fit(rng):
    signals = magnitudes(rng, {0.01: 0.2, 0.05: 0.8}, voxels=60)
    maps = recon.fit(signals, TIMES)
    np.testing.assert_allclose(recon.fit(signals, TIMES, **maps.choices.repeat()).mwf, maps.mwf, atol=1e-4)


def test_regions_sum_up_their_fitted_voxels(rng):
    signals = np.concatenate([magnitudes(rng, {0.015: 0.2, 0.08: 0.8}), magnitudes(rng, {0.12: 1})])
    labels = np.repeat([7, 2], 400)
    labels[:10] = 3
    maps = recon.fit(signals, TIMES, mask=labels != 3)
    two, three, seven = recon.fit_by_region(maps, labels)
    assert (two["label"], two["voxels"], two["t2_s"]) == (2, 400, pytest.approx(0.12, rel=0.01))
    assert (seven["voxels"], seven["mwf"]) == (390, pytest.approx(maps.mwf[10:400].mean()))
    assert three["voxels"] == 0
    assert np.isnan(three["mwf"])


@pytest.mark.parametrize(("voxels", "echoes"), [(1, 3), (1, 32), (2, 8), (40, 4)])
def test_the_smallest_series_give_a_t2(rng, voxels, echoes):
    signals = magnitudes(rng, {0.05: 1}, TIMES[:echoes], angle=180, voxels=voxels)
    assert recon.fit(signals, TIMES[:echoes]).t2 == pytest.approx(0.05, rel=0.08)

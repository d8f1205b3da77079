"""What a fit must find out about the scan: its pulses, its floor, its pools and its first echo."""

import numpy as np
import pytest
from bloch_oracle import TIME, hamming_sinc, slice_train

import recon
from mri_sim import CpmgScanner, phantom
from recon.measurement.echoes.pulses import Pulses
from recon.measurement.echoes.trains import SliceTrains, trains_at

TIMES = 0.009 * np.arange(1, 33)
WHITE = {0.014: 0.16, 0.075: 0.84}


def train(pools, times=TIMES, b1=0.92):
    return np.array(list(pools.values())) @ trains_at(times, 1.0, list(pools), b1)


def selective(pools, wave, ratio, b1=0.92):
    return sum(share * slice_train(t2_s, 0.009, 32, wave, ratio, b1) for t2_s, share in pools.items())


def image(rng, curve, snr=300, coils=1):
    """A square of 20 x 20 voxels in a margin of air."""
    clean = np.pad(np.broadcast_to(curve, (20, 20, np.shape(curve)[-1])), [(4, 4), (4, 4), (0, 0)])
    sigma = clean[10, 10, 0] / snr
    return sigma * np.sqrt(rng.noncentral_chisquare(2 * coils, (clean / sigma) ** 2))


def middle(values):
    return np.median(values[4:-4, 4:-4])


@pytest.mark.parametrize(("product", "ratio", "b1"), [(2.0, 1.0, 1.0), (4.0, 1.5, 0.8), (6.0, 3.0, 1.15)])
def test_shaped_pulses_match_the_bloch_equations(product, ratio, b1):
    profile = Pulses(slice_profile="sinc", time_bandwidth=product, slice_ratio=ratio).profile()
    echoes, excited = SliceTrains(TIMES[:12], np.ones(1), np.array([0.06]), 180.0).of(profile, np.array([b1]))
    expected = slice_train(0.06, 0.009, 12, hamming_sinc(product), ratio, b1)
    np.testing.assert_allclose(echoes[0, 0] / excited[0], expected, atol=4e-3)


@pytest.mark.parametrize(("wave", "ratio"), [(hamming_sinc(4), 1.2), (np.exp(-((TIME / 0.2) ** 2)), 1.0)])
def test_the_slice_profile_is_found_where_ideal_pulses_lose_the_myelin(rng, wave, ratio):
    series = image(rng, selective(WHITE, wave, ratio))
    maps = recon.fit(series, TIMES)
    assert middle(maps.mwf) == pytest.approx(0.16, abs=0.03)
    assert maps.choices.pulses.slice_ratio == pytest.approx(ratio, rel=0.25)
    assert middle(recon.fit(series, TIMES, slice_profile="ideal").mwf) < 0.12


def test_ideal_pulses_stand_in_a_3d_scan(rng):
    assert recon.fit(image(rng, train(WHITE)), TIMES).choices.pulses.slice_profile == "ideal"


def test_a_given_waveform_is_used_at_any_sampling_and_scale(rng):
    wave = np.cos(np.pi * TIME) ** 2 * np.sinc(3 * TIME)
    series = image(rng, selective(WHITE, wave, 1.3))
    maps = recon.fit(series, TIMES, refocusing_pulse=1e3 * np.repeat(wave, 8), slice_ratio=1.3)
    assert middle(maps.mwf) == pytest.approx(0.16, abs=0.015)
    assert middle(maps.angle) == pytest.approx(0.92 * 180, abs=4)


def test_a_given_table_is_used(rng):
    flips = np.array([1.0, 0.9, 0.5])
    curve = sum(np.sin(np.pi / 2 * 0.9 * flip) * train(WHITE, b1=0.9 * flip) for flip in flips)
    assert middle(recon.fit(image(rng, curve), TIMES, slice_profile=flips).mwf) == pytest.approx(0.16, abs=0.015)


@pytest.mark.parametrize("unit", [1, 100])
def test_a_b1_map_sets_the_angles_and_its_holes_are_not_fitted(rng, unit):
    b1 = np.pad(np.tile(np.linspace(0.7, 1.1, 20), (20, 1)), 4)
    series = image(rng, np.array([train(WHITE, b1=each * 160 / 180) for each in b1[10, 4:-4]]))
    b1[5, 5] = np.nan
    maps = recon.fit(series, TIMES, b1=unit * b1, refocusing_deg=160)
    np.testing.assert_allclose(maps.angle, 160 * np.nan_to_num(b1), atol=0.51)
    assert not maps.mask[5, 5]
    assert middle(maps.mwf) == pytest.approx(0.16, abs=0.015)


def test_a_b1_map_in_another_unit_is_refused_and_a_wrong_one_is_doubted(rng):
    series = image(rng, train(WHITE, b1=1.0))
    with pytest.raises(recon.InputError, match="median is 600"):
        recon.fit(series, TIMES, b1=np.full((28, 28), 600))
    assert "Check the B1 map" in " ".join(recon.fit(series, TIMES, b1=np.full((28, 28), 0.7)).warnings)


@pytest.mark.parametrize("coils", [1, 4, 16])
def test_air_gives_the_floor_and_stays_out_of_the_mask(rng, coils):
    maps = recon.fit(image(rng, train({0.025: 1}), snr=40, coils=coils), TIMES)
    assert maps.choices.floor.coils == pytest.approx(coils, rel=0.15)
    assert middle(maps.t2) == pytest.approx(0.025, rel=0.03)
    assert maps.mask[4:-4, 4:-4].all()
    assert maps.mask.sum() <= 402


def test_the_cut_off_lies_between_the_pools_of_fixed_tissue(rng):
    times = 0.005 * np.arange(1, 41)
    maps = recon.fit(image(rng, train({0.008: 0.3, 0.033: 0.7}, times)), times)
    assert 0.012 < maps.choices.cutoff_s < 0.025
    assert middle(maps.mwf) == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("dropped", [1, 2])
def test_dropped_echoes_leave_a_short_t2_alone(rng, dropped):
    maps = recon.fit(image(rng, train({0.025: 1}, b1=0.85), snr=150)[..., dropped:], TIMES[dropped:])
    assert np.quantile(np.abs(maps.t2[maps.mask] / 0.025 - 1), 0.95) < 0.12


def test_a_rescaled_first_echo_is_left_out_of_a_phantom(rng):
    t2_s = np.where(np.arange(20) < 6, 0.06, 1.5)
    series = image(rng, trains_at(TIMES, np.maximum(1, t2_s), t2_s, 0.85))
    assert not recon.fit(series, TIMES).choices.first_left_out
    series[..., 0] *= 1.15
    maps = recon.fit(series, TIMES)
    assert maps.choices.first_left_out
    assert "rescaled" in maps.warnings[0]
    assert np.median(maps.t2[4:-4, 4:9]) == pytest.approx(0.06, rel=0.02)


@pytest.mark.parametrize(
    ("times", "pools", "code", "why"),
    [(0.024 * np.arange(1, 13), WHITE, 1, "too late"), (TIMES[:6], WHITE, 2, "too few")],
)
def test_a_fraction_that_the_echoes_miss_is_nan_with_its_reason(rng, caplog, times, pools, code, why):
    maps = recon.fit(image(rng, train(pools, times)), times)
    assert np.isnan(maps.mwf[maps.mask]).all()
    assert (maps.reason[maps.mask] == code).all()
    assert why in maps.reasons[code]
    assert why in caplog.text
    assert middle(maps.t2) == pytest.approx(0.07, rel=0.2)


def test_muscle_beside_nerve_has_no_fraction_unless_the_cut_off_is_given(rng):
    series = image(rng, np.where(np.arange(20)[:, None] < 14, train(WHITE), train({0.028: 1})))
    maps = recon.fit(series, TIMES)
    assert (maps.reason[4:-4, 18:-4] == 4).all()
    assert np.isfinite(maps.mwf[:, :18]).all()
    assert np.median(recon.fit(series, TIMES, cutoff_s=0.04).mwf[4:-4, 18:-4]) > 0.9


def test_a_misfit_well_above_the_noise_is_reported(rng):
    curve = train(WHITE)
    assert not recon.fit(image(rng, curve), TIMES).warnings
    curve[6] *= 0.85
    assert "poorly" in recon.fit(image(rng, curve), TIMES).warnings[0]


@pytest.mark.parametrize("snr", [80, 400])
def test_ninety_percent_intervals_cover_the_truth(rng, snr):
    """With 400 voxels, a share of 0.9 has a standard error of 0.015. The rest is the deviations' own error."""
    maps = recon.fit(image(rng, train(WHITE), snr), TIMES)
    assert np.mean((np.abs(maps.mwf - 0.16) < 1.645 * maps.mwf_sd)[maps.mask]) == pytest.approx(0.9, abs=0.06)
    maps = recon.fit(image(rng, train({0.07: 1}), snr), TIMES)
    assert np.mean((np.abs(maps.t2 - 0.07) < 1.645 * maps.t2_sd)[maps.mask]) == pytest.approx(0.9, abs=0.06)


def test_a_series_without_noise_has_no_deviations():
    maps = recon.fit(np.tile(train(WHITE), (6, 6, 1)), TIMES)
    assert maps.mwf == pytest.approx(0.16, abs=0.01)
    assert np.isnan(maps.mwf_sd).all()
    assert "no noise" in maps.warnings[0]


@pytest.mark.parametrize("coils", [1, 8, 32])
def test_late_echoes_give_the_floor_where_the_air_is_blanked(rng, coils):
    series = image(rng, train({0.014: 0.25, 0.06: 0.75}), snr=120, coils=coils)[4:-4, 4:-4]
    maps = recon.fit(np.pad(series, [(4, 4), (4, 4), (0, 0)]), TIMES)
    assert maps.choices.floor.coils == pytest.approx(coils, rel=0.3)
    assert middle(maps.mwf) == pytest.approx(0.25, abs=0.025)


def test_the_profile_is_still_found_when_the_angle_is_given(rng):
    maps = recon.fit(image(rng, selective(WHITE, hamming_sinc(3), 1.2, b1=1)), TIMES, refocusing_deg=180)
    assert middle(maps.mwf) == pytest.approx(0.16, abs=0.03)


def test_a_phase_that_drifts_between_echoes_costs_no_signal(rng):
    noise = 0.003 * rng.normal(size=(20, 20, 32, 2)) @ [1, 1j]
    for drift, coils in [(0, 0), (0.03, 1)]:
        maps = recon.fit(train(WHITE) * np.exp(1j * (1 + drift * np.arange(32))) + noise, TIMES)
        assert maps.choices.floor.coils == coils
        assert middle(maps.mwf) == pytest.approx(0.16, abs=0.015)


def test_late_echoes_put_no_water_where_they_cannot_see(rng):
    times = 0.013 * np.arange(2, 12)
    maps = recon.fit(image(rng, train({0.09: 1}, times), snr=30), times)
    assert np.quantile(maps.density[maps.mask], 0.9) < 1.15
    assert np.isnan(maps.windows["main"].fraction[maps.mask]).all()


def test_values_that_the_scanner_set_to_zero_are_reported(rng):
    series = image(rng, train(WHITE))
    assert "set to 0" in recon.fit(series * (series > 0.03), TIMES).warnings[0]


def test_pulses_are_taken_as_they_are_published():
    wave, flips = hamming_sinc(4), np.array([1, 0.98, 0.8, 0.3, 0.05])
    for table in (np.c_[np.abs(wave), 180 * (wave < 0)], np.c_[TIME, wave], [TIME, np.abs(wave), np.angle(wave)]):
        assert Pulses(refocusing_pulse=table).refocusing_pulse == pytest.approx(wave)
    assert Pulses(slice_profile=np.c_[np.linspace(0, 1.3, 5), flips]).slice_profile == tuple(flips)
    for keys, message in [
        ({"refocusing_pulse": np.abs(wave)}, "signs"),
        ({"refocusing_pulse": np.c_[np.abs(wave), 3000 * TIME**2]}, "phases"),
        ({"slice_profile": np.c_[[0, 0.1, 0.5, 0.6, 1.3], flips]}, "evenly"),
    ]:
        with pytest.raises(recon.InputError, match=message):
            Pulses(**keys)


def test_an_honest_first_echo_in_fluid_raises_no_doubt():
    """Without that echo, fluid hardly shows its angle, and a wrong one implies another first echo."""
    scanner = CpmgScanner(
        echo_spacing_s=0.01, snr=100, slice_profile="sinc", time_bandwidth=3.2, slice_ratio=1, b1_spread=0.2
    )
    echoes = recon.reconstruct(scanner.acquire(phantom("brain", 192, variant=10), 10), "linear").image
    assert recon.fit(echoes, scanner.echo_times_s).choices.first_echo_excess == 0


def test_noise_does_not_make_muscle_look_like_white_matter():
    scanner, cord = CpmgScanner(snr=100), phantom("cord", 64)
    maps = recon.fit(recon.reconstruct(scanner.acquire(cord, 1), "linear").image, scanner.echo_times_s)
    assert np.mean(maps.mwf[cord.maps.labels() == cord.maps.names.index("muscle")] > 0.25) < 0.05

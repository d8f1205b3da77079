from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import recon
from mri_sim import CpmgScanner, phantom
from recon.kspace.sense import Sampling, Slab
from recon.measurement import CoilNoise, GaussianNoise
from recon.measurement.operators.fourier import VOLUME, from_kspace, to_kspace
from recon.metrics import psnr, ssim


def scanned(size=48, **settings):
    ((frame, truth),) = CpmgScanner(**settings).stream(phantom("cord", size), 1)
    return recon.Measurement.of([frame]), truth.squeeze()


def only_rows(measurement, rows):
    is_read = np.isin(np.arange(measurement.readings.shape[-2]), rows)[:, None]
    valid = np.broadcast_to(is_read, measurement.readings.shape)
    return replace(measurement, readings=measurement.readings * valid, valid=valid)


@pytest.mark.parametrize(
    ("coils", "acceleration", "snr"), [(8, 4, 50), (1, 2, 50), (16, 3, 1e9), (2, 2, 1e9), (4, 1, 20)]
)
def test_auto_is_far_above_linear(coils, acceleration, snr):
    measurement, truth = scanned(coils=coils, acceleration=acceleration, snr=snr)
    auto, linear = (psnr(recon.reconstruct(measurement, method).image, truth) for method in ("auto", "linear"))
    assert auto > max(linear + 10, 36)


def test_noise_and_coil_maps_come_from_the_readings():
    measurement, _ = scanned(coils=8, acceleration=4, noise_sigma=0.02)
    blind = replace(measurement, noise=GaussianNoise())
    estimate = recon.reconstruct(blind, effort="fast")
    assert estimate.noise.sigma == pytest.approx(0.02, rel=0.03)
    louder = recon.reconstruct(replace(blind, readings=1024 * blind.readings), effort="fast")
    np.testing.assert_allclose(np.abs(louder.image) / 1024, np.abs(estimate.image), atol=2e-3)


def test_echoes_whose_phase_drifts_are_solved_too():
    scanner = CpmgScanner(echoes=12, coils=4, acceleration=2, snr=100)
    drift = np.exp(1j * np.linspace(0, 0.3, 48)[:, None, None] * np.arange(12))
    ((frame, truth),) = scanner.stream(np.moveaxis(scanner.truth(phantom("vials", 48)), 0, -1) * drift)
    assert psnr(recon.reconstruct(recon.Measurement.of([frame])).image, truth) > 38


def test_coil_maps_need_a_calibration_centre():
    with pytest.raises(recon.InputError, match="central lines"):
        recon.reconstruct(only_rows(scanned(coils=4, echoes=2)[0], range(0, 48, 2)))


@pytest.mark.parametrize("options", [{"method": "joint-dl"}, {"method": "ksvd", "channels": "coils", "iterations": 2}])
def test_the_papers_methods_denoise_echoes_or_coils(options):
    measurement, truth = scanned(64, echoes=8, coils=3, noise_sigma=20 / 255)
    image, linear = recon.reconstruct(measurement, **options).image, recon.reconstruct(measurement, "linear").image
    assert ssim(image, truth) > ssim(linear, truth) + 0.02


def test_the_papers_methods_refuse_undersampled_scans():
    with pytest.raises(recon.InputError, match="fit this measurement are auto, linear"):
        recon.reconstruct(scanned(32, echoes=4, acceleration=2)[0], "joint-dl")


def test_auto_halves_the_myelin_error_and_keeps_the_lesion():
    scanner, subject = CpmgScanner(snr=50, refocusing_deg=150), replace(phantom("cord-ex-vivo", 80), texture=0)
    labels, truth = subject.maps.labels(), subject.maps.myelin_fraction(0.04)
    measurement, cord = scanner.acquire(subject), labels > 0
    auto, linear = (
        recon.fit(recon.reconstruct(measurement, method).image, scanner.echo_times_s, cord).mwf
        for method in ("auto", "linear")
    )
    assert np.linalg.norm((auto - truth)[cord]) < np.linalg.norm((linear - truth)[cord]) / 2
    assert auto[labels == subject.maps.names.index("lesion")].mean() < 0.12 < 0.24 < auto[labels == 1].mean()


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("sides", [(1, 1, 1), (1, 6, 1), (1, 6, 5), (3, 6, 1), (3, 6, 5), (1, 1, 5)])
def test_the_slabs_normal_operator_is_that_of_the_definition(sides, is_complex, rng, monkeypatch):
    monkeypatch.setattr("recon.kspace.sense._SLAB_VALUES", 100)
    maps, images, basis = (
        rng.normal(size=(*each, 2)).view(complex)[..., 0] for each in [(2, 3, 3, 6, 5), (2, 2, 3, 6, 5), (2, 4)]
    )
    basis = basis.astype(np.complex64) if is_complex else basis.real.astype(np.float32)
    mask = np.broadcast_to(rng.random((4, *sides)) < 0.6, (4, 3, 6, 5))
    kspace = to_kspace(np.einsum("sc...,sk...,ke->ec...", maps, images, basis), VOLUME) * mask[:, None]
    expected = np.einsum("sc...,ec...,ke->sk...", maps.conj(), from_kspace(kspace, VOLUME), basis.conj())
    found = np.zeros_like(images)
    for slab in Slab.all_of(maps, Sampling.of(mask, basis)):
        slab.put(slab.normal(slab.taken(images)), found)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(("encoding", "gain_db"), [("3d", 0.5), ("2d", 0.2)])
def test_slices_gain_from_their_neighbours(encoding, gain_db):
    scanner = CpmgScanner(echoes=8, coils=4, acceleration=3, snr=20, encoding=encoding)
    subject = phantom("cord", 32, slices=8)
    measurement, truth = scanner.acquire(subject), np.moveaxis(scanner.truth(subject), 0, -1)
    together, apart, linear = (
        psnr(recon.reconstruct(measurement, **options).image, truth)
        for options in ({}, {"neighbours": False}, {"method": "linear"})
    )
    assert together > apart + gain_db > linear + 8


@pytest.mark.parametrize(("coils", "echoes"), [(1, 1), (4, 8)])
def test_partial_fourier_is_nearly_as_sharp_as_the_whole_scan(coils, echoes):
    measurement, truth = scanned(64, coils=coils, echoes=echoes, partial_fourier=5 / 8, snr=100)
    assert not measurement.valid[..., :24, :].any()
    assert (
        psnr(recon.reconstruct(measurement).image, truth)
        > psnr(recon.reconstruct(measurement, "linear").image, truth) + 10
    )


@pytest.mark.parametrize("acceleration", [1, 3])
def test_an_object_larger_than_the_field_comes_out_as_the_full_scan_shows_it(acceleration):
    measurement, truth = scanned(64, echoes=8, coils=8, acceleration=acceleration, phase_field_of_view=0.7, snr=200)
    assert truth.shape == (45, 64, 8)
    assert psnr(recon.reconstruct(measurement).image, truth) > 44


def test_a_separate_calibration_scan_unfolds_regular_sampling():
    measurement, truth = scanned(64, echoes=2, coils=24, calibration="separate", snr=200)
    assert psnr(recon.reconstruct(only_rows(measurement, range(0, 64, 3))).image, truth) > 42


def test_the_noise_of_one_sharp_echo_is_found_beside_the_object():
    ((frame, _),) = CpmgScanner(echoes=1, coils=2, noise_sigma=1e-3).stream(phantom("brain", 64))
    blind = replace(recon.Measurement.of([frame]), noise=GaussianNoise())
    assert 0.8e-3 < recon.reconstruct(blind, effort="fast").noise.sigma < 2e-3  # the object's ringing reaches the air
    assert frame.readings[0, :, :4, :4].real.std() > 4e-3


@pytest.mark.parametrize("gain", [1, 0.01, 100])
def test_a_noise_scan_gives_the_coupling_whatever_its_gain(gain):
    measurement, _ = scanned(32, echoes=8, coils=4, coil_correlation=0.6, noise_sigma=0.02, noise_scan=True)
    noise = recon.reconstruct(
        replace(measurement, noise=CoilNoise.of_scan(gain * measurement.noise.samples)), effort="fast"
    ).noise
    assert noise.sigma == pytest.approx(0.02, rel=0.05)
    np.testing.assert_allclose(noise.coupling[0], [1, 0.6, 0.36, 0.6], atol=0.06)


def test_regular_sampling_leaves_no_ghost_in_the_air():
    spots = np.zeros((32, 32))
    spots[18:24, 6:12] = spots[10:15, 19:24] = 1
    scene = gaussian_filter(spots, 1)[..., None] * np.exp(-np.arange(8) / 6)
    scanner = CpmgScanner(echoes=8, coils=8, calibration="separate", calibration_lines=12, noise_sigma=0.003)
    image = recon.reconstruct(only_rows(scanner.acquire(scene), range(0, 32, 3))).image
    assert np.abs(np.abs(image) - scene).max() < 0.04


def test_echoes_fill_a_calibration_centre_between_them():
    measurement, truth = scanned(48, coils=8, acceleration=4, calibration_lines=2, snr=200)
    assert psnr(recon.reconstruct(measurement).image, truth) > 44

from dataclasses import replace

import numpy as np
import pytest

import recon
from mri_sim import CpmgScanner, phantom
from recon.measurement import GaussianNoise
from recon.metrics import psnr, ssim


def scanned(size=48, **settings):
    ((frame, truth),) = CpmgScanner(**settings).stream(phantom("cord", size), 1)
    return recon.Measurement.of([frame]), truth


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
        recon.reconstruct(scanned(coils=4, acceleration=4, calibration_lines=1)[0])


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

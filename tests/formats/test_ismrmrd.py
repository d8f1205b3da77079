"""Files that the ismrmrd package writes."""

from pathlib import Path

import ismrmrd
import nibabel
import numpy as np
import pytest
from ismrmrd import xsd
from raw_files import point_signal, spot_in
from scipy.spatial.transform import Rotation

import recon

AXES = Rotation.from_euler("zyx", [40, 10, -15], degrees=True).as_matrix()  # readout, phase and slice
LINEAR = "--method", "linear"
pytestmark = pytest.mark.usefixtures("fewphoton")  # for its empty folder


def line(samples, centre=None, position=(0, 0, 0), flags=(), dwell=0, **counters):
    record = ismrmrd.Acquisition.from_array(np.ascontiguousarray(np.atleast_2d(samples), np.complex64))
    record.center_sample, record.sample_time_us = centre or np.shape(samples)[-1] // 2, dwell
    record.position[:], (record.read_dir[:], record.phase_dir[:], record.slice_dir[:]) = position, AXES
    for name, value in counters.items():
        setattr(record.idx, {"ky": "kspace_encode_step_1", "kz": "kspace_encode_step_2"}.get(name, name), value)
    for flag in flags:
        record.set_flag(getattr(ismrmrd, f"ACQ_IS_{flag}"))
    return record


def save(records, matrix=(16, 12, 1), field=None, wanted=None, trajectory="cartesian", calibration=None):
    def space(sides, mm):
        return xsd.encodingSpaceType(
            matrixSize=xsd.matrixSizeType(**dict(zip("xyz", sides, strict=True))),
            fieldOfView_mm=xsd.fieldOfViewMm(**dict(zip("xyz", mm, strict=True))),
        )

    encoded = space(matrix, field or matrix)
    encoding = xsd.encodingType(
        encodedSpace=encoded,
        reconSpace=space(*wanted) if wanted else encoded,
        encodingLimits=xsd.encodingLimitsType(),
        trajectory=xsd.trajectoryType(trajectory),
    )
    if calibration:
        factor = xsd.accelerationFactorType(kspace_encoding_step_1=2, kspace_encoding_step_2=1)
        encoding.parallelImaging = xsd.parallelImagingType(
            accelerationFactor=factor, calibrationMode=xsd.calibrationModeType(calibration)
        )
    conditions = xsd.experimentalConditionsType(H1resonanceFrequency_Hz=63_000_000)
    with ismrmrd.File("raw.mrd", "w") as file:
        file["dataset"].acquisitions = list(records)
        file["dataset"].header = xsd.ismrmrdHeader(experimentalConditions=conditions, encoding=[encoding])


def point(ky, kx=range(-8, 8)):
    """3 mm along the readout, and -2 along the phase direction."""
    return point_signal([ky - 6, np.array(kx)], [-2, 3], [12, 16])


@pytest.mark.parametrize(("depths", "slices"), [((6, 0, 9, 3), 4), ((6, 0, 12, 3), 5)])
@pytest.mark.parametrize("is_counted", [True, False])
def test_slices_lie_by_position_and_repetitions_stay_apart(fewphoton, depths, slices, is_counted):
    save(
        line(
            (1 + (at == repetition)) * point(ky),
            position=depth * AXES[2],
            ky=ky,
            slice=at * is_counted,
            repetition=repetition,
        )
        for repetition in range(2)
        for ky in range(12)
        for at, depth in enumerate(depths)
    )
    fewphoton("import", "raw.mrd", "-o", "m.h5")
    fewphoton("reconstruct", "m.h5", "-o", "x.nii.gz", *LINEAR)
    assert nibabel.load("x.nii.gz").shape == (12, 16, slices, 2)
    for repetition in range(2):
        assert spot_in("x.nii.gz", repetition) == pytest.approx(np.array([3, -2, depths[repetition]]) @ AXES, abs=1e-4)


def test_a_slab_is_cropped_and_interpolated_to_its_recon_space(fewphoton):
    signals = {
        (kz, ky): point_signal([kz - 4, ky - 6, np.arange(-16, 16)], [2, -2, 3], [16, 12, 32])
        for kz, ky in np.ndindex(8, 12)
    }
    records = (line(each, position=(5, 6, 7), kz=kz, ky=ky) for (kz, ky), each in signals.items())
    save(records, (32, 12, 8), (32, 12, 16), ((16, 16, 6), (16, 8, 12)))
    fewphoton("reconstruct", "raw.mrd", "-o", "x.nii.gz", *LINEAR, "--report", "report")
    assert nibabel.load("x.nii.gz").header.get_zooms() == pytest.approx((0.5, 1, 2))
    assert nibabel.load("x.nii.gz").get_fdata().max() == pytest.approx(np.sqrt(32 * 12 * 8), rel=1e-4)
    assert spot_in("x.nii.gz") == pytest.approx([5, 6, 7] + np.array([3, -2, 2]) @ AXES, abs=1e-4)


@pytest.mark.parametrize("centre", [4, 7], ids=["along kx", "in time"])
def test_reversed_and_asymmetric_readouts_agree_with_plain_ones(centre, rng):
    kspace = rng.normal(size=(12, 12)) + 50 * (np.arange(12) == 4)
    forward = [line(np.pad(each, (2, 1), constant_values=99), 6, ky=ky) for ky, each in enumerate(kspace)]
    for record in forward:
        record.discard_pre, record.discard_post = 2, 1
    save(forward + [line(each[::-1], centre, flags=["REVERSE"], ky=ky, contrast=1) for ky, each in enumerate(kspace)])
    frame = recon.import_readings("raw.mrd")[0]
    np.testing.assert_allclose(frame.readings[:, 0, :, 4:], [kspace] * 2, atol=1e-5)
    assert frame.used[..., 4:].all()
    assert not frame.used[..., :4].any()


@pytest.mark.parametrize(
    ("mode", "rows", "is_separate"),
    [("embedded", [5, 7], False), ("separate", range(3, 9), True), (None, [5, 7], False), (None, range(3, 9), True)],
)
def test_calibration_lines_join_the_image_only_if_they_are_embedded(mode, rows, is_separate):
    imaging = [line(np.ones((2, 16)), ky=ky) for ky in range(0, 12, 2)]
    save(imaging + [line(np.full((2, 16), 5), flags=["PARALLEL_CALIBRATION"], ky=ky) for ky in rows], calibration=mode)
    measurement = recon.import_readings("raw.mrd")
    assert measurement.readings[0, 0, 0, 4:8, 0].tolist() == ([1, 0, 1, 0] if is_separate else [1, 5, 1, 5])
    np.testing.assert_array_equal(measurement.operator.calibration, np.full((2, 6, 16), 5) if is_separate else None)


def test_lines_embedded_in_the_first_repetition_calibrate_the_others():
    imaging = [line(np.ones((2, 16)), ky=2 * ky, repetition=repetition) for repetition, ky in np.ndindex(2, 6)]
    for record in imaging[2:4]:
        record.set_flag(ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING)
    save(
        imaging + [line(np.ones((2, 16)), flags=["PARALLEL_CALIBRATION"], ky=ky) for ky in (5, 7)],
        calibration="embedded",
    )
    assert recon.import_readings("raw.mrd")[1].setup.operator.calibration.shape == (2, 4, 16)


def test_a_noise_scan_is_scaled_by_its_bandwidth_and_the_averages(rng):
    noise = np.array([[1, 0], [0.6, 0.8]]) @ rng.normal(size=(2, 8000)).view(complex)
    imaging = [line(np.ones((2, 16)), dwell=20, ky=ky, average=average) for average, ky in np.ndindex(4, 12)]
    save([line(noise, flags=["NOISE_MEASUREMENT"], dwell=5), *imaging])
    found = recon.import_readings("raw.mrd").noise
    assert found.sigma == pytest.approx(1 / 4, rel=0.03)
    np.testing.assert_allclose(found.coupling, [[1, 0.6], [0.6, 1]], atol=0.05)


def test_what_cant_be_reconstructed_is_refused_by_name(fewphoton):
    records = [line(point(ky), ky=ky, contrast=echo, slice=at) for at, echo, ky in np.ndindex(2, 2, 12)]
    for options, message in [
        ({"trajectory": "epi"}, "EPI"),
        ({"trajectory": "spiral"}, "spiral"),
        ({"matrix": (16, 8, 1)}, "another scan's"),
    ]:
        save(records, **options)
        assert message in fewphoton("import", "raw.mrd", "-o", "m.h5", status=2)
    save(records[:-12])
    assert "no lines for 1 of its 4 images" in fewphoton("import", "raw.mrd", "-o", "m.h5", status=2)
    Path("raw.mrd").write_bytes(Path("raw.mrd").read_bytes()[:-2000])
    assert "damaged or incomplete" in fewphoton("import", "raw.mrd", "-o", "m.h5", status=2)

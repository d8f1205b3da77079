import json
import shutil
import subprocess
from pathlib import Path

import ismrmrd
import nibabel
import numpy as np
import pydicom
import pytest
import scipy.io
from PIL import Image

import recon
from recon.measurement.echoes.trains import trains_at
from recon.measurement.io.reader import read_tissues
from recon.measurement.operators.fourier import to_kspace

TIMES = 0.01 * np.arange(1, 13)
T2_S = np.linspace(0.04, 0.15, 40).reshape(4, 5, 2)
SERIES = (3e4 * trains_at(TIMES, 1.0, T2_S, 0.85)).astype(np.float32)
AFFINE = np.array([[0, -2.0, 0, 10], [-1.5, 0, 0, -20], [0, 0, 4, 30], [0, 0, 0, 1]])
SMALL = ["--set=scene.size=32", "--set=instrument.echoes=8"]


def save_nifti(name, array=SERIES, **sidecar):
    Path(name).parent.mkdir(exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(array, AFFINE), f"{name}.nii.gz")
    if sidecar:
        Path(f"{name}.json").write_text(json.dumps(sidecar), "utf-8-sig")


def save_dicom(folder):
    folder.mkdir()
    for depth, echo in np.ndindex(2, 12):
        image = pydicom.Dataset()
        image.SOPClassUID, image.ImageType = pydicom.uid.MRImageStorage, ["ORIGINAL", "PRIMARY", "M"]
        image.EchoTime, image.PixelSpacing, image.RescaleSlope = 10 * (echo + 1), [1.5, 2], 0.5
        image.ImagePositionPatient, image.ImageOrientationPatient = [-10, 20, 30 + 4 * depth], [1, 0, 0, 0, 1, 0]
        image.set_pixel_data(np.round(2 * SERIES[..., depth, echo]).astype(np.uint16), "MONOCHROME2", 16)
        image.save_as(folder / f"IM{(7 * echo) % 12}{1 - depth}", enforce_file_format=True)


def check_maps(affine=AFFINE):
    t2 = nibabel.load("maps/t2.nii.gz")
    np.testing.assert_allclose(t2.get_fdata(), T2_S, rtol=0.01)
    np.testing.assert_allclose(t2.affine, affine)
    assert nibabel.load("maps/angle.nii.gz").get_fdata() == pytest.approx(153, abs=1.1)


def test_fit_reads_nifti_and_keeps_the_affine(fewphoton):
    save_nifti("series", SERIES[..., 1:])
    fewphoton("fit", "series.nii.gz", "-o", "maps", "--echo-spacing-ms", 10, "--first-echo-ms", 20)
    check_maps()


def test_fit_sorts_a_folder_by_echo_time(fewphoton):
    for echo in range(12):
        save_nifti(f"scan/e{(5 * echo) % 12}", SERIES[..., echo], EchoTime=TIMES[echo])
    save_nifti("scan/e0_ph", SERIES[..., 0], EchoTime=0.01)
    fewphoton("fit", "scan", "-o", "maps")
    check_maps()
    Path("scan/e3.json").unlink()
    assert "e3.nii.gz needs a JSON sidecar" in fewphoton("fit", "scan", "-o", "other", status=2)


def test_fit_reads_dicom(fewphoton):
    save_dicom(Path("scan"))
    fewphoton("fit", "scan", "-o", "maps")
    check_maps()
    Path("scan/IM31").unlink()
    assert "missing files" in fewphoton("fit", "scan", "-o", "other", status=2)


def test_fit_reads_matlab_with_its_times(fewphoton):
    scipy.io.savemat("series.mat", {"data": SERIES, "TE": 1e3 * TIMES, "mask": np.ones((4, 5, 2))})
    fewphoton("fit", "series.mat", "-o", "maps")
    check_maps(np.eye(4))


@pytest.mark.parametrize(
    ("sidecar", "options", "message"),
    [
        ({}, [], "echo times are missing"),
        ({"EchoTime": 0.01}, [], "echo times are missing"),
        ({}, ["--echo-spacing-ms", 0.01], "unit"),
        ({}, ["--echo-spacing-ms", 10000], "unit"),
        ({}, ["--echo-spacing-ms", 10, "--first-echo-ms", 0.01], "unit"),
        ({"EchoTime": list(1e3 * TIMES)}, [], "unit"),
        ({"EchoTime": list(TIMES[1:])}, [], "11 echo times"),
        ({}, ["--echo-times-ms", "10,20,30"], "3 echo times"),
        ({"EchoTime": list(TIMES)}, ["--echo-spacing-ms", 7], "mend the file"),
        ({"EchoTime": list(TIMES[::-1])}, [], "doesn't decay"),
    ],
)
def test_wrong_times_give_a_message_and_no_map(fewphoton, sidecar, options, message):
    save_nifti("series", **sidecar)
    assert message in fewphoton("fit", "series.nii.gz", "-o", "maps", *options, status=2)
    assert not Path("maps").exists()


def test_run_scores_each_tissue(fewphoton):
    fewphoton(
        "run", "cpmg", "-o", "out", "--set=scene.size=48", "--set=scene.builtin=vials", "--set=instrument.snr=200"
    )
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert metrics["scan_time_s"] == 48 * 3
    for scores in metrics["methods"].values():
        assert scores["tissues"]["20% myelin"]["mwf_bias"] == pytest.approx(0, abs=0.03)
        assert scores["tissues"]["T2 80 ms"]["t2_bias_s"] == pytest.approx(0, abs=0.0016)
    fewphoton("fit", "out/measurement.h5", "-o", "maps")
    assert nibabel.load("maps/mwf.nii.gz").header.get_zooms() == pytest.approx((2.5, 2.5, 2.5))


def test_a_users_label_map_and_tissue_table(fewphoton):
    labels = Image.fromarray(np.kron([[0, 3], [7, 3]], np.ones((16, 24))).astype(np.uint8))
    labels.putpalette(list(range(255, 0, -1)) * 3)
    labels.save("labels.png")
    table = "Our tissues\n\nLabel;Name;Density;T1 (ms);T2 (ms)\n3;white;0,6;800;70\n3;white;0,2;800;15\n7;grey;0,8;1500;90\n"
    Path("tissues.csv").write_text(table)
    Path("s.toml").write_text(
        '[scene]\npath = "labels.png"\ntissues = "tissues.csv"\nsize = 24\n[instrument]\nkind = "cpmg"'
    )
    fewphoton("simulate", "s.toml", "-o", "m.h5")
    tissues = read_tissues("m.h5")
    assert tissues.names == ("white", "grey")
    assert tissues.myelin_fraction(0.04)[4, 18] == pytest.approx(0.25, abs=0.01)
    for old, new, message in [("(ms)", "(s)", "units"), (" (ms)", "", "units"), ("7;", "8;", "holds 7")]:
        Path("tissues.csv").write_text(table.replace(old, new))
        assert message in fewphoton("simulate", "s.toml", "-o", "m.h5", status=2)


def test_the_ismrmrd_package_reads_the_export_and_import_restores_it(fewphoton):
    fewphoton("simulate", "cpmg-accelerated", *SMALL, "-o", "m.h5")
    fewphoton("export", "m.h5", "-o", "raw.mrd")
    ours, theirs = recon.read("m.h5"), ismrmrd.Dataset("raw.mrd", create_if_needed=False)
    assert ismrmrd.xsd.CreateFromDocument(theirs.read_xml_header()).sequenceParameters.TE[1] == pytest.approx(20)
    assert theirs.number_of_acquisitions() == 8 * 32 // 4
    line = theirs.read_acquisition(21)
    np.testing.assert_array_equal(line.data, ours.readings[0, line.idx.contrast, :, line.idx.kspace_encode_step_1])
    theirs.close()
    fewphoton("import", "raw.mrd", "-o", "back.h5")
    back = recon.read("back.h5")
    np.testing.assert_array_equal(back.readings, ours.readings)
    np.testing.assert_array_equal(back.valid, ours.valid)
    assert back.settings["echo_times_s"] == pytest.approx(ours.settings["echo_times_s"])


def test_import_removes_oversampling_noise_scans_and_averages(fewphoton, rng):
    fewphoton("simulate", "cpmg", *SMALL, "-o", "m.h5")
    fewphoton("export", "m.h5", "-o", "model.h5")
    with ismrmrd.Dataset("model.h5") as model:
        header = ismrmrd.xsd.CreateFromDocument(model.read_xml_header())
    header.encoding[0].encodedSpace.matrixSize.x *= 2
    header.encoding[0].encodedSpace.fieldOfView_mm.x *= 2
    image = rng.random((32, 32))
    with ismrmrd.Dataset("raw.h5") as raw:
        raw.write_xml_header(ismrmrd.xsd.ToXML(header))
        noise = ismrmrd.Acquisition.from_array(np.ones((1, 100), np.complex64))
        noise.set_flag(ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
        raw.append_acquisition(noise)
        for factor in (0.5, 1.5):
            for row, samples in enumerate(factor * to_kspace(np.pad(image, [(0, 0), (16, 16)]))):
                line = ismrmrd.Acquisition.from_array(samples[None].astype(np.complex64), center_sample=32)
                line.idx.kspace_encode_step_1 = row
                raw.append_acquisition(line)
    np.testing.assert_allclose(recon.reconstruct(recon.import_readings("raw.h5"), "linear").image, image, atol=1e-5)


@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
def test_bart_reconstructs_the_export_to_the_linear_image(fewphoton):
    fewphoton("simulate", "cpmg-accelerated", *SMALL, "-o", "m.h5")
    fewphoton("export", "m.h5", "-o", "k.cfl")
    for command in ("fft -u -i 3 k coils", "rss 8 coils image"):
        subprocess.run(["bart", *command.split()], check=True)
    image = np.moveaxis(np.fromfile("image.cfl", np.complex64).reshape(8, 32, 32), 0, -1)
    np.testing.assert_allclose(image, recon.reconstruct(recon.read("m.h5"), "linear").image, atol=1e-5)


@pytest.mark.parametrize("encoding", ["3d", "2d"])
def test_a_volume_runs_to_maps_and_survives_each_export(fewphoton, encoding):
    keys = ["scene.size=24", "scene.slices=6", "instrument.echoes=8", "instrument.coils=3", "instrument.acceleration=2"]
    keys += [f"instrument.encoding={encoding}", "instrument.calibration=separate", "instrument.partial_fourier=7/8"]
    fewphoton("run", "cpmg-3d", "-o", "out", *(f"--set={each}" for each in keys))
    assert json.loads(Path("out/metrics.json").read_text())["psnr_db"] > 33
    assert nibabel.load("out/t2.nii.gz").shape == (24, 24, 6)
    ours = recon.read("out/measurement.h5")
    for name in ("raw.mrd", "k.cfl"):
        fewphoton("export", "out/measurement.h5", "-o", name)
        fewphoton("import", name, "-o", f"{name}.h5")
        np.testing.assert_array_equal(recon.read(f"{name}.h5").readings, ours.readings)
    back = recon.read("raw.mrd.h5")
    np.testing.assert_allclose(back.noise.coupling, ours.noise.coupling, atol=1e-5)
    np.testing.assert_array_equal(back[-1].setup.operator.calibration, ours[-1].setup.operator.calibration)
    fewphoton("reconstruct", "raw.mrd", "-o", "echoes.nii.gz", "--method", "linear")
    linear = recon.reconstruct(ours, "linear").image
    np.testing.assert_allclose(nibabel.load("echoes.nii.gz").get_fdata(), np.moveaxis(linear, 0, 2), atol=1e-6)
    assert json.loads(Path("echoes.json").read_text())["EchoTime"] == pytest.approx(TIMES[:8])


def test_fit_warns_of_aliases_in_linears_images(fewphoton):
    fewphoton("simulate", "cpmg-accelerated", *SMALL, "-o", "m.h5")
    fewphoton("fit", "m.h5", "-o", "maps", "--method", "linear", "--slice-profile", "ideal")
    assert "aliases" in Path("maps/fit.json").read_text()

"""What `fit` reads beside a series, and what it writes."""

import csv
import json
from pathlib import Path

import nibabel
import numpy as np
import pytest

import recon
from mri_sim import CpmgScanner, phantom
from recon.measurement.echoes.trains import trains_at

TIMES = 0.01 * np.arange(1, 25)
AFFINE = np.diag([2.0, 2, 4, 1])
B1 = np.linspace(0.7, 0.98, 8)  # along the first axis


def save(name, array, affine=AFFINE):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(np.float32(array), affine), name)


def load(name):
    return nibabel.load(name).get_fdata()


def series(share=0.15):
    trains = np.array([share, 1 - share]) @ trains_at(TIMES, 1.0, [0.015, 0.08], B1[:, None])
    return np.random.default_rng(0).normal(1000 * trains[:, None, None], 1, (8, 6, 2, len(TIMES)))


@pytest.fixture
def fit(fewphoton):
    save("series.nii.gz", series())
    return lambda *options, **keys: fewphoton(
        "fit", "series.nii.gz", "-o", "maps", "--echo-spacing-ms", 10, *options, **keys
    )


def test_the_spectrum_on_disk_gives_the_maps_and_the_choices_are_printed_and_stored(fit):
    printed = fit("--window", "all=0:5000")
    stored = json.loads(Path("maps/fit.json").read_text())
    spectrum = nibabel.load("maps/spectrum.nii.gz")
    np.testing.assert_array_equal(spectrum.affine, AFFINE)
    water = np.maximum(spectrum.get_fdata(), 0)
    np.testing.assert_allclose(water.sum(axis=3), load("maps/density.nii.gz"), rtol=1e-5)
    geometric = np.exp(water @ np.log(stored["spectrum_t2_s"]) / water.sum(axis=3))
    for name in ("t2_geometric", "all_t2"):
        np.testing.assert_allclose(load(f"maps/{name}.nii.gz"), geometric, rtol=1e-4)
    assert f"{1e3 * stored['options']['cutoff_s']:.3g} ms" in printed
    assert all(name in printed for name in stored["choices"])


def test_maps_on_another_grid_are_resampled(fit):
    """Both are twice as fine, and run backwards along the first axis."""
    finer = np.array([[-1, 0, 0, 14.5], [0, 1, 0, -0.5], [0, 0, 4, 0], [0, 0, 0, 1]])
    millimetres = np.broadcast_to(14.5 - np.arange(16)[:, None, None], (16, 12, 2))
    save("b1.nii.gz", 70 + 2 * millimetres, finer)
    save("labels.nii.gz", np.where(millimetres < 5, 4, 9), finer)
    fit("--b1-map", "b1.nii.gz", "--regions", "labels.nii.gz")
    np.testing.assert_allclose(load("maps/angle.nii.gz")[:, 3, 1], 180 * B1, atol=0.51)
    with Path("maps/regions.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["label"], row["voxels"]) for row in rows] == [("4", "36"), ("9", "60")]
    assert float(rows[0]["mwf"]) == pytest.approx(load("maps/mwf.nii.gz")[:3].mean(), abs=1e-5)


@pytest.mark.parametrize(("affine", "message"), [(AFFINE + 500 * np.eye(4, k=3), "beside"), (np.eye(4), "real affine")])
def test_a_map_that_cannot_be_placed_is_refused(fit, affine, message):
    save("b1.nii.gz", np.ones((8, 6, 2)), affine)
    assert message in fit("--b1-map", "b1.nii.gz", status=2)


def test_an_atlas_keeps_its_large_labels(fit):
    labels = np.broadcast_to(np.arange(20_000_001, 20_000_009, dtype=np.int32)[:, None, None], (8, 6, 2))
    nibabel.save(nibabel.Nifti1Image(labels, AFFINE), "atlas.nii.gz")
    fit("--regions", "atlas.nii.gz")
    assert np.loadtxt("maps/regions.csv", delimiter=",", skiprows=1)[:, 0].tolist() == labels[:, 0, 0].tolist()


def test_pulses_come_from_files(fit):
    Path("table.csv").write_text("Refocusing;Excitation\n1;1\n0,9;0,5\n0,6;0,1\n")
    fit("--slice-profile", "table.csv")
    assert json.loads(Path("maps/fit.json").read_text())["options"]["slice_profile"] == [[1, 1], [0.5, 0.9], [0.1, 0.6]]
    np.savetxt("pulse.txt", np.hanning(16))
    fit("--set", "refocusing_pulse=pulse.txt", "--set", "slice_ratio=3")
    assert json.loads(Path("maps/fit.json").read_text())["options"]["refocusing_pulse"] == pytest.approx(np.hanning(16))


def test_a_reconstruction_that_misses_its_k_space_reaches_the_terminal(fewphoton, caplog):
    ((frame, _),) = CpmgScanner(echoes=8, coils=4, acceleration=2, snr=100).stream(phantom("brain", 64))
    recon.write("still.h5", recon.Measurement.of([frame]))
    frame.readings[:, :, ::3] *= np.exp(1.5j * np.arange(4))[:, None, None]
    recon.write("moved.h5", recon.Measurement.of([frame]))
    for name in ("still", "moved"):
        fewphoton("fit", f"{name}.h5", "-o", name)
        assert ("doesn't explain the k-space" in caplog.text) == (name == "moved")


def save_subject(place, share):
    name = place.replace("/", "_")
    for echo, images in enumerate(np.moveaxis(series(share), -1, 0), 1):
        save(f"study/{place}/anat/{name}_echo-{echo}_MESE.nii.gz", images)
        Path(f"study/echo-{echo}_MESE.json").write_text(json.dumps({"EchoTime": TIMES[echo - 1]}))
    Path("study/dataset_description.json").write_text('{"Name": "x", "BIDSVersion": "1.10.0"}')


def test_a_bids_data_set_is_fitted_and_resumed(fewphoton, caplog):
    save_subject("sub-01/ses-a", 0.1)
    save_subject("sub-02", 0.2)
    command = "fit", "study", "-o", "study/derivatives/maps", "--mask", "masks/{sub}.nii.gz", "--slice-profile=ideal"
    save("masks/sub-02.nii.gz", np.ones((8, 6, 2)))
    assert "1 of 2 series failed" in fewphoton(*command, status=2)
    assert "sub-01.nii.gz" in caplog.text
    save("masks/sub-01.nii.gz", np.ones((8, 6, 2)))
    assert fewphoton(*command).count("up to date") == 1
    folder = Path("study/derivatives/maps")
    assert json.loads((folder / "dataset_description.json").read_text())["DatasetType"] == "derivative"
    assert load(folder / "sub-01/ses-a/anat/sub-01_ses-a_MWFmap.nii.gz").mean() == pytest.approx(10, abs=1.5)
    assert fewphoton(*command).count("up to date") == 2
    save_subject("sub-02", 0.25)
    assert fewphoton(*command).count("up to date") == 1
    assert load(folder / "sub-02/anat/sub-02_MWFmap.nii.gz").mean() == pytest.approx(25, abs=1.5)
    (folder / "sub-02/anat/sub-02_T2map.nii.gz").unlink()
    assert fewphoton(*command).count("up to date") == 1
    assert "up to date" not in fewphoton(*command, "--cutoff-ms", 30)

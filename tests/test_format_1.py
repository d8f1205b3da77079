"""Files in format version 1, as the product wrote them. They are never made again: every later version must open them."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import recon
import scenarios
from camera_sim import SinglePixelCamera
from recon.measurement.io.reader import read_tissues

FOLDER = Path(__file__).with_name("format-1")


@pytest.mark.parametrize("name", ["random-blocks", "hadamard", "sensor", "cpmg"])
def test_a_measurement_opens_whole_and_still_means_the_same(name):
    measurement, truth = recon.read(path := FOLDER / f"{name}.h5"), recon.read_truth(path)
    with h5py.File(path) as file:
        np.testing.assert_array_equal(measurement.readings, file["readings"])
        np.testing.assert_array_equal(measurement.valid, file.get("valid"))
        assert measurement.settings.keys() == file["settings"].attrs.keys()
    assert "[instrument]" in recon.read_scenario(path)
    assert scenarios.inspect(path)["has_truth"]
    residuals = recon.metrics.residuals(measurement[0], truth, measurement.noise)
    assert np.mean(residuals**2) == pytest.approx(1, abs=0.4)


def test_a_scans_tissues_and_a_captures_frames_open():
    assert "T2 20 ms" in read_tissues(FOLDER / "cpmg.h5").names
    captured = recon.read(FOLDER / "captured.h5")
    np.testing.assert_array_equal(captured.readings, recon.read(FOLDER / "sensor.h5").readings)
    assert scenarios.inspect(FOLDER / "captured.h5")["produced"] == 3


def test_a_data_set_opens_whole():
    samples = scenarios.Dataset(FOLDER / "dataset")
    assert scenarios.inspect(FOLDER / "dataset")["samples"] == len(samples) == 6
    assert sum(len(scenarios.Dataset(FOLDER / "dataset", split)) for split in samples.splits) == 6
    for index in range(6):
        measurement = samples.measurement(index)
        assert np.mean(recon.metrics.residuals(measurement[0], samples[index]["truth"], measurement.noise) ** 2) < 2
        assert 1e4 <= samples.parameters(index)["instrument.photons_per_pixel"] <= 1e6


def test_a_data_set_resumes_with_the_same_samples_unless_they_would_differ(fewphoton, monkeypatch):
    folder = shutil.copytree(FOLDER / "dataset", Path("set"))
    Path("set.toml").write_text(json.loads((folder / "manifest.json").read_text())["scenario"])
    (folder / "shard-000001.h5").unlink()
    with pytest.raises(recon.InputError, match="coarse_throughput was unset"):
        scenarios.dataset("set.toml", folder, {"instrument.coarse_throughput": 2})
    fewphoton("dataset", "set.toml", "-o", folder)
    np.testing.assert_equal(list(scenarios.Dataset(folder)), list(scenarios.Dataset(FOLDER / "dataset")))
    monkeypatch.setattr(SinglePixelCamera, "revision", 2)
    with pytest.raises(recon.InputError, match="simulates this instrument differently"):
        scenarios.dataset("set.toml", folder)


def test_a_pattern_manifest_and_a_dictionary_open():
    planned = recon.read(FOLDER / "hadamard.h5")
    imported = recon.import_readings(planned.readings.ravel(), FOLDER / "patterns.json")
    np.testing.assert_array_equal(imported.operator.patterns(slice(None)), planned.operator.patterns(slice(None)))
    assert recon.read_dictionary(FOLDER / "dictionary.h5").shape == (4, 4, 4, 1)


def test_a_newer_version_is_refused_as_such(tmp_path):
    with h5py.File(shutil.copy(FOLDER / "cpmg.h5", tmp_path), "r+") as file:
        file.attrs["format_version"] = 3
    manifest = shutil.copytree(FOLDER / "dataset", tmp_path / "dataset") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 2}))
    for path in (tmp_path / "cpmg.h5", manifest.parent):
        with pytest.raises(recon.InputError, match="newer than this fewphoton"):
            scenarios.inspect(path)


@pytest.mark.parametrize("name", ["random-blocks", "hadamard", "sensor", "cpmg"])
def test_a_setup_is_written_under_the_same_names(name, tmp_path):
    recon.write(tmp_path / "again.h5", recon.read(FOLDER / f"{name}.h5"))
    with h5py.File(FOLDER / f"{name}.h5") as old, h5py.File(tmp_path / "again.h5") as new:
        for group in ("operator", "noise", "settings"):
            assert set(new[group]) == set(old[group])
            np.testing.assert_equal(dict(new[group].attrs), dict(old[group].attrs))

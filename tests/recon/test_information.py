"""Readings that say nothing are never drawn as a picture."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import recon
from camera_sim import BlockSensor, SinglePixelCamera


@pytest.mark.parametrize("method", ["auto", "linear", "spiral-tv"])
def test_a_measurement_with_no_information_is_refused(scene, method):
    sensor = BlockSensor().acquire(scene[:16, :16])
    for blank, cause in [
        (replace(sensor, readings=np.full_like(sensor.readings, sensor.noise.top_code)), "saturated at the top code"),
        (replace(sensor, readings=0 * sensor.readings), "saturated at 0"),
        (replace(sensor, valid=np.zeros(sensor.readings.shape, bool)), "no reading is valid"),
    ]:
        with pytest.raises(recon.InputError, match=cause):
            recon.reconstruct(blank, method)


def test_the_all_off_pattern_alone_is_no_information(scene):
    diode = SinglePixelCamera(patterns="hadamard", pairs=True, detector="photodiode").acquire(scene[:8, :8])
    is_lit = diode.operator.forward(np.ones((1, 8, 8))) > 1e-3
    with pytest.raises(recon.InputError, match="saturated"):
        recon.reconstruct(replace(diode, readings=np.where(is_lit, diode.noise.top_code, 100)[None]))


def test_a_blank_frame_is_nan_and_is_neither_shown_nor_scored(fewphoton, scene, caplog):
    video = BlockSensor(frames=3).acquire(scene[:16, :16])
    video.readings[1] = video.noise.top_code
    recon.write("m.h5", video, scene[:16, :16])
    fewphoton("reconstruct", "m.h5", "--effort", "fast", "-o", "e.npy", "--report", "report")
    assert np.isnan(np.load("e.npy")).mean(axis=(1, 2)).tolist() == [0, 1, 0]
    assert caplog.text.count("In frame 1, every reading is saturated") == 1
    assert "In frame 1, every reading is saturated" in fewphoton("inspect", "m.h5")
    assert json.loads(Path("report/metrics.json").read_text())["psnr_db"] > 15


def test_equal_readings_of_an_unknown_converter_get_a_warning(caplog):
    recon.reconstruct(recon.import_readings(np.full(64, 4095), "hadamard-natural", (8, 8)), "linear")
    assert "every reading is 4095" in caplog.text

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import recon
from camera_sim import BlockSensor

SMALL = ("--set", "scene.size=32")


def test_a_video_runs_from_scene_to_report(fewphoton):
    fewphoton("run", "video", *SMALL, "--set", "instrument.frames=3", "-o", "out")
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert np.load("out/estimate.npy").shape == recon.read_truth("out/measurement.h5").shape == (3, 32, 32)
    assert metrics["ordinary_camera"]["psnr_db"] > metrics["binned_readout"]["psnr_db"]
    assert metrics["residuals"] != "larger than the noise"


def test_the_file_holds_codes_and_all_that_the_solver_needs(tmp_path, scene):
    measurement = BlockSensor(adc={"order": 2}).acquire(scene)
    recon.write(tmp_path / "m.h5", measurement)
    stored = recon.read(tmp_path / "m.h5")
    assert stored.readings.dtype == np.uint16
    np.testing.assert_array_equal(recon.reconstruct(stored), recon.reconstruct(measurement))


@pytest.mark.parametrize("source", ["frames", "stack.TIF", "stack.npy"])
def test_frames_come_from_a_folder_a_stack_or_an_array(fewphoton, rng, source):
    frames = rng.integers(0, 200, (11, 16, 32), np.uint8)
    Path("frames").mkdir()
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(f"frames/Frame {index}.png")
    Path("frames/Thumbs.db").touch()
    tifffile.imwrite("stack.TIF", frames)
    np.save("stack.npy", frames)
    Path("s.toml").write_text(f"[scene]\npath = '{source}'\n[instrument]\nkind = 'block_sensor'\nframes = 11")
    fewphoton("simulate", "s.toml", "-o", "m.h5")
    np.testing.assert_allclose(recon.read_truth("m.h5"), frames / frames.max(), atol=1e-6)
    assert "frames = 11 or fewer" in fewphoton(
        "simulate", "s.toml", "--set", "instrument.frames=12", "-o", "m.h5", status=2
    )


def test_a_selection_comes_from_a_file(fewphoton, rng):
    matrix = rng.random((64, 256)).argsort(axis=1) < 32
    np.savetxt("picks.csv", matrix, "%d", ";")
    fewphoton("simulate", "block-sensor", *SMALL, "--set", "instrument.selection_matrix=picks.csv", "-o", "m.h5")
    np.testing.assert_allclose(recon.read("m.h5").operator.patterns[0, 0], matrix / 32)
    assert "also an input" in fewphoton(
        "simulate", "block-sensor", "--set", "instrument.selection_matrix=picks.csv", "-o", "picks.csv", status=2
    )


def test_one_circuit_parameter_shows_on_the_datasheet(fewphoton):
    fewphoton("characterize", "block-sensor", *SMALL, "-o", "good")
    fewphoton("characterize", "block-sensor", *SMALL, "--set", "instrument.adc.amplifier_gain=200", "-o", "poor")
    good, poor = (json.loads(Path(name, "metrics.json").read_text()) for name in ("good", "poor"))
    assert poor["inl_codes"] > 10 * good["inl_codes"]
    assert Path("good/report.html").read_text("utf-8").count("<img") == 4


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (
            "simulate block-sensor --set instrument.adc.amplifer_gain=9",
            "instrument.adc: unknown key 'amplifer_gain'; did you mean",
        ),
        ("simulate block-sensor --set instrument.kind=sensor", "did you mean 'block_sensor'"),
        ("simulate block-sensor --set scene.size=250", "240 or 256"),
        ("simulate single-pixel --set scene.builtin=cord", "a camera needs a picture"),
        ("characterize single-pixel", "block_sensor"),
    ],
)
def test_bad_sensor_scenarios_are_explained(fewphoton, command, message):
    assert message in fewphoton(*command.split(), "-o", "out", status=2)
    assert not list(Path().iterdir())

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy.io import savemat

import recon
import scenarios
from recon.metrics import psnr
from scenarios.designers import surface
from scenarios.pictures import builtin

OPTICS = '[scene]\nsize = 32\n[instrument]\nkind = "single_pixel"\n'
SENSOR = '[scene]\nsize = 32\n[instrument]\nkind = "block_sensor"\nblock = 8\n'
SCAN = '[scene]\nbuiltin = "brain"\nsize = 24\n[instrument]\nkind = "cpmg"\n'
FAST = '\n[solver]\neffort = "fast"\n'


@pytest.fixture
def design(fewphoton, monkeypatch):
    monkeypatch.setattr("camera_sim.design.descent._STEPS", 150)
    monkeypatch.setattr("scenarios.designers.examples._GENERATED", 6)

    def run(text, folder="out", status=0):
        Path("s.toml").write_text(text + FAST)
        printed = fewphoton("design", "s.toml", "-o", folder, status=status)
        return printed if status else scenarios.load(Path(folder, "scenario.toml"))

    return run


def test_a_design_beats_the_default_on_new_scenes_repeats_and_goes_to_the_mirrors(design, fewphoton):
    text = OPTICS + 'ratio = 0.25\nphotons_per_pixel = 1e3\n[design]\nscenes = "beads"'
    camera = design(text).instrument
    scenes = [builtin("beads", 64, variant) for variant in (5, 6, 7)]
    default = camera.model_copy(update={"patterns": "bernoulli"})
    scores = [[psnr(recon.reconstruct(each.acquire(scene)), scene) for each in (camera, default)] for scene in scenes]
    ours, usual = np.mean(scores, axis=0)
    assert ours > usual + 2
    design(text, "again")
    for name in ("patterns.npy", "scenario.toml", "metrics.json"):
        assert Path("out", name).read_bytes() == Path("again", name).read_bytes()
    assert json.loads(Path("out/metrics.json").read_text())["choices"].keys() >= {"designed", "bernoulli", "binned"}
    fewphoton("export", "out/scenario.toml", "-o", "dmd")
    exported = scenarios.load("out/scenario.toml", {"instrument.patterns": "dmd"}).instrument
    np.testing.assert_array_equal(*(each.acquire(scenes[0][:32, :32]).readings for each in (camera, exported)))


def test_limits_set_what_the_scenario_leaves_open_and_paths_still_lead_there(design):
    np.save("scene.npy", builtin("text", 16)[:12])
    np.save("psf.npy", np.ones((1, 3)))
    text = '[scene]\npath = "scene.npy"\n[instrument]\nkind = "single_pixel"\npsf = "psf.npy"\n'
    scenario = design(text + "[design]\nat_most = { detectors = 1, time_s = 0.02 }", "deep/out")
    assert scenario.costs()["detectors"] == 1
    assert np.load("deep/out/patterns.npy").shape == (19, 12, 16)  # of 1.044 ms each
    assert np.shape(scenario.instrument.psf) == (1, 3)


def test_signed_patterns_are_the_differences_of_the_pairs(design):
    scenario = design(OPTICS + "measurements = 6\n[design]\nsigned = true")
    scene = builtin("camera", 8)
    counts = scenario.instrument.acquire(scene).readings.ravel() * scene.max() / (1e12 / 12)
    np.testing.assert_allclose(counts[::2] - counts[1::2], np.load("out/signed.npy") @ scene.ravel(), atol=0.05)


def test_a_selection_fits_the_adc_and_gives_vectors(design, fewphoton):
    for name in "ab":
        np.save(f"{name}.npy", builtin("filaments", 32, ord(name)))
    sensor = design(SENSOR + '[design]\nscenes = "?.npy"\nat_most = { pixels_per_measurement = 3 }').instrument
    assert np.shape(sensor.selection_matrix) == (16, 64)
    assert np.sum(sensor.selection_matrix, axis=1).max() <= 3
    fewphoton("vectors", "out/scenario.toml", "-o", "vectors")


def test_a_protocol_keeps_its_limits_and_pays_for_its_bandwidth(design, fewphoton, monkeypatch):
    monkeypatch.setattr("scenarios.designers.scans._ROUNDS", (1, 1))
    monkeypatch.setattr("scenarios.designers.scans._TESTING", 2)
    limits = "at_most = { scan_time_s = 60, echoes = 20, echo_spacing_s = 0.006 }\nat_least = { repetition_s = 2 }"
    scenario = design(f"{SCAN}noise_sigma = 0.01\n[design]\n{limits}")
    scanner = scenario.instrument
    measurement = scanner.acquire(scenario.light(), seed=7)
    assert 55 < measurement.settings["scan_time_s"] + scanner.repetition_s <= 60
    assert scanner.echoes <= 20
    assert scanner.repetition_s >= 2
    bandwidth = (0.006738 - 0.004) / (scanner.echo_spacing_s - 0.004)
    assert bandwidth > 1.36
    assert measurement.noise.sigma == pytest.approx(0.01 * np.sqrt(bandwidth / scanner.averages))
    np.testing.assert_array_equal(measurement[0].used[:, 0, :, 0], np.load("out/masks.npy"))
    fewphoton("export", "out/scenario.toml", "-o", "scan.seq")
    assert json.loads(Path("out/metrics.json").read_text())["outside_the_limits"] == ["as given", "the paper's"]


def test_a_protocol_that_nothing_beats_is_kept(design, monkeypatch):
    monkeypatch.setattr("scenarios.designers.scans._ROUNDS", (1,))
    monkeypatch.setattr("scenarios.designers.scans._CHOOSING", 1)
    monkeypatch.setattr("scenarios.designers.scans._TESTING", 2)
    monkeypatch.setattr("mri_sim.protocols._READOUT_S", (0.03, 0.04))  # too late for myelin water
    assert design(SCAN).instrument.echo_spacing_s == 0.006738
    assert "prove no gain" in json.loads(Path("out/metrics.json").read_text())["verdict"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            OPTICS + "ratio = 0.5\nblock = 8\n[design]\nat_most = { time_s = 0.01 }",
            "at_most.time_s = 0.01 can't be met; the nearest is 0.03341",
        ),
        (OPTICS + "block = 8\n[design]\nat_most = { time_s = 1, detectors = 4 }", "at_most.detectors = 4 can't"),
        (OPTICS + "[design]\nat_most = { scan_time_s = 1 }", "unknown name 'scan_time_s'"),
        (OPTICS + '[design]\nmap = "t2"', "is for instrument.kind = 'cpmg'"),
        (OPTICS + '[design]\nscenes = "flat"', "every scene is flat"),
        (OPTICS + '[design]\nscenes = "none/*.png"', "design.scenes: no file matches"),
        (SENSOR + "[design]\nat_least = { frame_rate_hz = 1e5 }", "at_least.frame_rate_hz = 100000 can't"),
        (SENSOR + "ratio = 1", "no selection to design"),
        (SCAN + "[design]\nat_most = { scan_time_s = 0.5 }", "at_most.scan_time_s = 0.5 can't be met"),
        (SCAN + "[design]\nat_least = { repetition_s = 30 }", "at_least.repetition_s = 30"),
        (SCAN + "[design]\nat_most = { echo_spacing_s = 0.003 }", "echo_overhead_s"),
        (SCAN + '[design]\nscenes = "beads"', "should be cord"),
    ],
)
def test_what_cant_be_designed_is_refused_with_its_cause(design, text, message):
    assert message in design(text, status=2)
    assert not Path("out/scenario.toml").exists()


def test_the_surface_finds_a_bowls_bottom_through_noise_and_each_scenes_offset(rng):
    points, asked = rng.random((30, 2)), rng.random((2000, 2))
    scenes = np.arange(30) % 4
    values = np.sum((points - [0.3, 0.7]) ** 2, axis=1) + 0.2 * rng.standard_normal(4)[scenes] + rng.normal(0, 0.02, 30)
    values[np.argmax(values)] = np.inf
    best = asked[np.argmin(surface.predicted(points, scenes, values, asked)[0])]
    np.testing.assert_allclose(best, [0.3, 0.7], atol=0.15)


@pytest.mark.parametrize("name", ["p.tif", "p.mat", "p.npz"])
def test_a_file_of_patterns_gives_the_same_as_their_array(tmp_path, rng, name):
    patterns = rng.integers(0, 256, (5, 16, 16), np.uint8)
    path = tmp_path / name
    writers = {".tif": lambda: tifffile.imwrite(path, patterns), ".npz": lambda: np.savez(path, p=patterns / 255)}
    writers.get(path.suffix, lambda: savemat(path, {"p": np.moveaxis(patterns, 0, 2) / 255}))()
    keys = {"scene.size": 16, "instrument.measurements": 5, "instrument.pairs": False}
    scenario = scenarios.load("hadamard", keys | {"instrument.patterns": str(path)})
    operator = scenario.instrument.operator((1, 16, 16), 0)
    found = operator.patterns[0, 0] * operator.gain / (scenario.instrument.photons((1, 16, 16)) / 5)
    np.testing.assert_allclose(found, patterns.reshape(5, -1) / 255, atol=1e-6)
    savemat(tmp_path / "cube.mat", {"p": np.ones((16, 16, 16))})
    with pytest.raises(recon.InputError, match="can't be told"):
        scenarios.load("hadamard", keys | {"instrument.patterns": tmp_path / "cube.mat"})

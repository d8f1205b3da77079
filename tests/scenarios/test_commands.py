import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import recon
import scenarios
from camera_sim import SinglePixelCamera

SMALL = ("single-pixel", "--set", "scene.size=48")


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_run_writes_the_measurement_the_estimate_and_the_report(fewphoton):
    fewphoton("run", *SMALL, "-o", "out")
    metrics = json.loads(Path("out/metrics.json").read_text())
    error = np.load("out/estimate.npy") - recon.read_truth("out/measurement.h5")
    assert metrics["psnr_db"] == pytest.approx(-10 * np.log10(np.mean(error**2)), abs=1e-3)
    assert metrics["measurements_per_pixel"] == 0.5
    assert metrics["detected_photons_per_pixel"] == pytest.approx(
        recon.read("out/measurement.h5").readings.sum() / 48**2
    )
    assert metrics["residuals"] == "consistent with the noise"
    assert metrics["ordinary_camera"]["psnr_db"] > metrics["psnr_db"]
    sources = re.findall(r'(?:src|href)="(.{10})', Path("out/report.html").read_text("utf-8"))
    assert sources == ["data:image"] * len(list(Path("out").glob("*.png")))
    assert len(sources) == 5


def test_the_report_notices_understated_noise(fewphoton, scene, rng):
    clean = SinglePixelCamera().acquire(scene)
    np.save("y.npy", rng.poisson(clean.readings[0, 0] * rng.uniform(0.7, 1.3, (64, 32))))
    np.save("phi.npy", clean.operator.patterns.levels[0])
    fewphoton(
        "import", "y.npy", "--patterns", "phi.npy", "--shape", "64X64", "--block", 8, "-o", "m.h5", "--report", "out"
    )
    assert json.loads(Path("out/metrics.json").read_text())["residuals"] == "larger than the noise"


def test_the_commands_give_what_python_gives(fewphoton):
    fewphoton("simulate", *SMALL, "--set", "Instrument.Ratio=1/4", "-o", "m.h5")
    fewphoton("reconstruct", "m.h5", "-o", "e.npy", "--effort", "fast")
    fewphoton("reconstruct", "m.h5", "-o", "r.npy", "--effort", "fast", "--report", "out")
    scene = scenarios.load("single-pixel", {"scene.size": 48}).scene.load()
    estimate = recon.reconstruct(SinglePixelCamera(ratio=0.25).acquire(scene, seed=1), effort="fast")
    np.testing.assert_array_equal(np.load("e.npy"), estimate)
    np.testing.assert_array_equal(np.load("r.npy"), estimate)
    assert json.loads(fewphoton("inspect", "m.h5", "--json"))["measurements_per_block"] == 16


def test_the_stored_scenario_makes_the_same_readings(fewphoton, scene):
    np.save("scène 1.npy", scene)
    Path("sub").mkdir()
    Path("sub/s.toml").write_text(
        "\ufeff[Scene]\nPath = '..\\scène 1.npy'\n[instrument]\nkind = 'Single-Pixel'\n", "utf-8"
    )
    fewphoton("simulate", "sub/s.toml", "-o", "a.h5")
    Path("again.toml").write_text(recon.read_scenario("a.h5"), "utf-8")
    fewphoton("simulate", "again.toml", "-o", "b.h5")
    np.testing.assert_array_equal(recon.read("a.h5").readings, recon.read("b.h5").readings)


def test_users_text_stays_text_in_the_report(fewphoton, scene):
    recon.write("m.h5", SinglePixelCamera().acquire(scene), scenario="<script>alert(1)</script>")
    fewphoton("reconstruct", "m.h5", "-o", "e.png", "--method", "linear", "--report", "out")
    assert "&lt;script&gt;alert" in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (
            "run single-pixel --set instrument.raito=1 -o new/out",
            "instrument: unknown key 'raito'; did you mean 'ratio'",
        ),
        ("run single-pixel --set instrument.ratio=-1 -o out", "instrument.ratio = -1: input should be greater than 0"),
        ("run single-pixel --set instrument.stride=9 -o out", "at most the block, 8"),
        ("run single-pixel --set scene.path=bad.npy -o out", "bad.npy: the scene is negative"),
        ("run single-pixel --set scene.path=none.png -o out", "none.png: No such file"),
        ("run single-pixel --method liner -o out", "did you mean 'linear'"),
        ("run singlepixel -o out", "did you mean 'single-pixel'"),
        ("run bad.npy -o out", "not UTF-8"),
        ("run bad.toml -o out", "line 1"),
        ("run single-pixel -o m.h5", "name a folder"),
        ("simulate single-pixel --set scene.path=bad.npy -o bad.npy", "also an input"),
        (
            "simulate single-pixel --set scene.size=1024 --set instrument.block=64 --set instrument.stride=1 -o m.h5",
            "limit",
        ),
        ("import bad.npy --patterns bad.npy --shape 4x4 -o m.h5", "bad.npy with bad.npy: the patterns are 2 x 2"),
        ("reconstruct bad.npy -o e.npy", "not an HDF5 file"),
        ("reconstruct m.h5 -o m.h5", "also an input"),
        ("reconstruct m.h5 -o e.jpg", "unknown output format"),
        ("reconstruct m.h5 -o e.npy --effort bset", "did you mean 'best'"),
        ("inspect none.h5", "none.h5: No such file"),
    ],
)
def test_bad_input_gets_one_message_and_loses_nothing(fewphoton, command, message):
    np.save("bad.npy", -np.ones((2, 2)))
    Path("bad.toml").write_text("seed = one\n")
    fewphoton("simulate", *SMALL, "-o", "m.h5")
    before, paths = files(), set(Path().rglob("*"))
    (line,) = fewphoton(*command.split(), status=2).splitlines()
    assert message in line
    assert (files(), set(Path().rglob("*"))) == (before, paths)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("room", [100, 3000, 30_000])
def test_a_full_disk_gets_one_message_and_keeps_the_old_file(fewphoton, python, room):
    fewphoton("simulate", "single-pixel", "-o", "m.h5")
    before = files()
    code = f"import resource, scenarios.cli; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room})); scenarios.cli.main()"
    done = python(code, "simulate", "single-pixel", "-o", "m.h5")
    assert done.returncode == 2, done.stderr
    assert re.fullmatch(r"fewphoton: .*m\.h5: File too large\n", done.stderr)
    assert files() == before


@pytest.mark.parametrize("command", [("simulate", *SMALL, "-o", "m.h5"), ("run", *SMALL, "-o", ".")])
def test_ctrl_c_while_writing_keeps_the_old_file(fewphoton, monkeypatch, command):
    def interrupt(*_):
        raise KeyboardInterrupt

    fewphoton("simulate", *SMALL, "--set", "seed=9", "-o", "m.h5")
    before = files()
    monkeypatch.setattr("recon.measurement.io.writer.Recorder._finish", interrupt)
    assert fewphoton(*command, status=130).strip() == "fewphoton: interrupted"
    assert files() == before


def test_help_and_import_stay_light(python):
    done = python(
        "import sys, recon, scenarios.cli; print(sorted({'numba', 'numpy', 'matplotlib', 'pydantic'} & set(sys.modules)))"
    )
    assert done.stdout == "[]\n"


def test_methods_stand_side_by_side_and_a_dictionary_is_used_again(fewphoton):
    fewphoton("run", "poisson-paper", "--set", "scene.size=24", "-o", "out")
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert list(metrics["methods"]) == ["poisson-dl", "spiral-dct", "auto"]
    shown = {"atoms-poisson-dl", "objective-poisson-dl", "objective-spiral-dct", "estimate-spiral-dct", "estimate-auto"}
    assert shown <= {path.stem for path in Path("out").glob("*.png")}
    again = (
        "reconstruct",
        "out/measurement.h5",
        "--method",
        "poisson-dl",
        "-o",
        "e.npy",
        "--set",
        "dictionary=out/dictionary.h5",
    )
    fewphoton(*again, "--set", "penalty=1", "--save-dictionary", "next.h5")
    assert recon.read_dictionary("next.h5").shape == (100, 7, 7, 1)
    assert "also an input" in fewphoton(*again, "--save-dictionary", "out/dictionary.h5", status=2)
    assert "did you mean 'penalty'" in fewphoton(*again, "--set", "penalt=1", status=2)


def test_a_ctrl_c_inside_a_destructor_still_stops_the_command(python):
    code = """
import signal, time, scenarios.cli
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
class Unlucky:
    def __del__(self):
        raise KeyboardInterrupt
def simulate(*_):
    Unlucky()
    for _ in range(1000):
        time.sleep(0.01)
scenarios.simulate = simulate
scenarios.cli.main()
"""
    assert python(code, "simulate", "video", "-o", "m.h5").returncode == 130

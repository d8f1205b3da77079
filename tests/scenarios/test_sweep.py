import csv
import json
from pathlib import Path

import numpy as np
import pytest

import recon
import scenarios

SWEEP = """
[scene]
builtin = "camera"
size = 32
[instrument]
kind = "single_pixel"
[solver]
effort = "fast"
[sweep]
instrument.photons_per_pixel = [1e2, 1e4, 1e6]
"instrument.patterns" = ["bernoulli", "=1+1"]
methods = ["auto", "linear"]
repeats = 2
target = 20
"""


def table(folder):
    with Path(folder, "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_sweep_is_tidy_marks_failures_and_finds_the_cheapest(fewphoton):
    Path("s.toml").write_text(SWEEP)
    assert "6 of 12" in fewphoton("sweep", "s.toml", "-o", "out", "--workers=1")
    rows = table("out")
    assert len(rows) == 3 * 2 * 2 * 2
    assert {row["instrument.patterns"] for row in rows if row["error"]} == {"'=1+1"}
    scores = {key: float(row["psnr_db"]) for row in rows if not row["error"] for key in [tuple(row.values())[:4]]}
    alone = scenarios.run("s.toml", "one", {"instrument.photons_per_pixel": 1e4, "seed": 1})
    assert scores["10000.0", "bernoulli", "auto", "1"] == pytest.approx(alone["psnr_db"], abs=1e-3)
    assert scores["100.0", "bernoulli", "auto", "0"] < 20
    cheapest = json.loads(Path("out/metrics.json").read_text())["cheapest"]
    assert (cheapest["instrument.photons_per_pixel"], cheapest["method"]) == (1e4, "auto")
    assert "unknown patterns" in Path("out/report.html").read_text("utf-8")


def test_a_sweep_resumes_from_a_cut_journal_and_refuses_changes(fewphoton):
    Path("s.toml").write_text(SWEEP)
    fewphoton("sweep", "s.toml", "-o", "out", "--workers=1")
    before, journal = table("out"), Path("out/runs.jsonl")
    journal.write_text(journal.read_text()[:900])
    fewphoton("sweep", "s.toml", "-o", "out", "--workers=1")
    assert table("out")[0] == before[0]
    assert [row["psnr_db"] for row in table("out")] == [row["psnr_db"] for row in before]
    assert "sweep.repeats was 2" in fewphoton("sweep", "s.toml", "-o", "out", "--set=sweep.repeats=3", status=2)


def test_swept_files_lie_beside_the_scenario(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(16))
    (tmp_path / "s.toml").write_text(
        SWEEP.partition("[sweep]")[0] + '[sweep]\nscene.path = ["a.npy", "b.npy"]\nrepeats = 1'
    )
    scenarios.sweep(tmp_path / "s.toml", tmp_path / "out", workers=1)
    assert [(row["scene.path"], bool(row["error"])) for row in table(tmp_path / "out")] == [
        ("a.npy", False),
        ("b.npy", True),
    ]


def test_a_mistyped_key_is_refused(fewphoton):
    Path("s.toml").write_text(SWEEP.replace("photons_per", "fotons_per"))
    assert "did you mean" in fewphoton("sweep", "s.toml", "-o", "out", status=2)


@pytest.mark.parametrize("study", ["photon-budget", "adc", "echo-spacing"])
def test_the_shipped_studies_run(tmp_path, study):
    keys = {"scene.size": 16, "sweep.repeats": 1, "solver.effort": "fast", "fit.slice_profile": "ideal"}
    metrics = scenarios.sweep(f"study-{study}", tmp_path, keys, workers=1)
    assert metrics["failed_points"] == 0 < metrics["points"]
    assert len({row[metrics["quality"]] for row in table(tmp_path)}) == metrics["points"]


BLOCKS = SWEEP.partition("[sweep]")[0].replace("[solver]", 'patterns = "hadamard"\n[solver]')
BLOCKS += "[sweep]\ninstrument.block = [4, 16, 32]\nrepeats = 1\ntarget = 5\n"


def test_costs_are_columns_limits_and_the_axis_of_the_front(fewphoton):
    Path("s.toml").write_text(BLOCKS)
    metrics = scenarios.sweep("s.toml", "all", workers=1)
    assert [(row["detectors"], float(row["time_s"])) for row in table("all")] == [
        (str(1024 // side**2), pytest.approx(side**2 / 2 * 1.044e-3)) for side in (4, 16, 32)
    ]
    assert (metrics["cheapest"]["detectors"], metrics["best"]["detectors"]) == (1, 64)
    assert [point["detectors"] for point in metrics["front"]] == [1, 4, 64]
    keys = {"sweep.at_most.detectors": 10, "sweep.at_least.frame_rate_hz": 5, "sweep.cost": "frame_rate_hz"}
    limited = scenarios.sweep("s.toml", "some", keys, workers=1)
    assert limited["best"]["detectors"] == limited["cheapest"]["detectors"] == 4
    assert Path("some/front.png").exists()
    refusal = fewphoton("sweep", "s.toml", "-o", "none", "--set=sweep.at_most={detectors=4, time_s=0.1}", status=2)
    assert "at_most.time_s = 0.1 can't be met together with at_most.detectors = 4; the nearest is 0.1336" in refusal
    assert not Path("none").exists()


def test_own_patterns_are_swept_beside_named_ones_and_a_data_set_notices_their_change(fewphoton):
    np.savetxt("bins.csv", np.kron(np.eye(16).reshape(16, 4, 4), np.ones((2, 2))).reshape(16, 64), delimiter=",")
    head = SWEEP.partition("[solver]")[0] + 'block = 8\nratio = 0.25\npatterns = "bins.csv"\n'
    Path("s.toml").write_text(head + '[sweep]\ninstrument.patterns = ["binned", "bins.csv"]\nrepeats = 1\n')
    scenarios.sweep("s.toml", "out", workers=1)
    named, own = table("out")
    assert named["psnr_db"] == own["psnr_db"]
    Path("d.toml").write_text(head + "[dataset]\ncount = 2\n")
    operator = scenarios.dataset("d.toml", "data", workers=1).measurement(1).operator
    np.testing.assert_array_equal(operator.patterns[0, 0], np.loadtxt("bins.csv", delimiter=","))
    np.savetxt("bins.csv", np.eye(16, 64), delimiter=",")
    assert "instrument.patterns was own" in fewphoton("dataset", "d.toml", "-o", "data", status=2)


def test_resolution_is_the_period_at_which_detail_is_lost_and_bias_the_lights(rng):
    truth = rng.random((96, 64))
    radii = np.hypot(np.fft.fftfreq(96)[:, None], np.fft.fftfreq(64))
    blurred = np.fft.ifft2(np.fft.fft2(truth) * (radii < 1 / 6)).real
    assert recon.metrics.resolution(blurred, truth) == pytest.approx(6, rel=0.1)
    assert recon.metrics.score(0.9 * truth, truth)["resolution_px"] == 2
    assert recon.metrics.light_bias(0.9 * truth, truth) == pytest.approx(-0.1)

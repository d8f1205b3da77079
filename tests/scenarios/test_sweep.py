import csv
import json
from pathlib import Path

import numpy as np
import pytest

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
    keys = {"scene.size": 16, "sweep.repeats": 1, "solver.effort": "fast"}
    metrics = scenarios.sweep(f"study-{study}", tmp_path, keys, workers=1)
    assert metrics["failed_points"] == 0 < metrics["points"]
    assert len({row[metrics["quality"]] for row in table(tmp_path)}) == metrics["points"]

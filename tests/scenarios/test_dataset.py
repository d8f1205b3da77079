import json
import pickle
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import filelock
import h5py
import numpy as np
import psutil
import pytest
import xarray
from PIL import Image

import recon
import scenarios
from scenarios.pictures import builtin

SMALL = {"dataset.count": 48, "dataset.crop": 16, "dataset.shard_samples": 10}
COMMAND = [sys.executable, "-c", "import scenarios.cli; scenarios.cli.main()", "dataset"]


def hashes(folder):
    return [entry["crc32"] for entry in scenarios.Dataset(folder).manifest["shards"]]


def make(folder, scenario="dataset-hadamard", **keys):
    return scenarios.dataset(
        scenario, folder, SMALL | {key.replace("__", "."): value for key, value in keys.items()}, workers=1
    )


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return make(tmp_path_factory.mktemp("data") / "reference")


@pytest.fixture
def copy(reference, tmp_path):
    return shutil.copytree(reference.folder, tmp_path / "copy")


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "my photos [é]").mkdir()
    for index in range(8):
        Image.fromarray(np.uint8(200 * builtin("leaves", 24 + index, index).clip(0, 1))).save(
            folder / f"{index}.PNG", "PNG"
        )
    shutil.copy(folder / "0.PNG", folder / "0 copy.PNG")
    return folder


def test_local_workers_and_a_cluster_give_the_same_bytes(reference, tmp_path):
    scenarios.dataset("dataset-hadamard", tmp_path / "two", SMALL, workers=2)
    assert hashes(tmp_path / "two") == hashes(reference.folder)
    dask, place = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", place]
    with ExitStack() as stack:
        for role in (["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1"]] * 2):
            process = stack.enter_context(subprocess.Popen([*dask, *role, *shared], stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        for _ in range(1200):
            if place.exists() and place.read_text().endswith("}"):
                break
            time.sleep(0.05)
        scenarios.dataset(
            "dataset-hadamard", tmp_path / "cluster", SMALL, scheduler=json.loads(place.read_text())["address"]
        )
    assert hashes(tmp_path / "cluster") == hashes(reference.folder)


@pytest.mark.parametrize("keys", [{}, {"instrument__drift": 0.1}])
def test_a_sample_depends_only_on_the_seed_and_its_index(tmp_path, keys):
    first, second = (
        make(tmp_path / "a", **keys),
        make(tmp_path / "b", dataset__count=30, dataset__shard_samples=7, **keys),
    )
    for index in range(30):
        np.testing.assert_equal(first[index], second[index])
    assert len({first[index]["readings"].tobytes() for index in range(48)}) == 48
    assert (make(tmp_path / "c", seed=2, **keys)[0]["truth"] != first[0]["truth"]).any()


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {
            "instrument__patterns": "bernoulli",
            "instrument__pairs": False,
            "dataset__scenes": "colour-leaves",
            "instrument__dark_counts": 3,
        },
        {
            "instrument__patterns": "uniform",
            "instrument__pairs": False,
            "dataset__vary": {"instrument.pattern_seed": {"integers": [0, 99]}},
        },
        {"dataset__vary": {"instrument": {"peak": {"uniform": [0.01, 0.2]}, "dark_counts": {"choice": [0, 5]}}}},
    ],
)
def test_each_samples_counts_are_poisson_through_its_own_operator(tmp_path, keys):
    samples, residuals = make(tmp_path / "d", **keys), []
    for index in range(len(samples)):
        measurement = samples.measurement(index)
        residuals.append(recon.metrics.residuals(measurement[0], samples[index]["truth"], measurement.noise))
    residuals = np.concatenate(residuals)
    assert abs(residuals.mean()) < 4 / np.sqrt(residuals.size)
    assert residuals.var() == pytest.approx(1, abs=4 * np.sqrt(2 / residuals.size))


@pytest.mark.parametrize(("scenario", "keys"), [("dataset-sensor", {}), ("dataset-mri", {"scene.size": 32})])
def test_any_sample_can_be_reconstructed(tmp_path, scenario, keys):
    samples = pickle.loads(pickle.dumps(scenarios.dataset(scenario, tmp_path, {"dataset.count": 3} | keys, workers=1)))
    truth = samples[-1]["truth"].squeeze()
    assert recon.metrics.psnr(recon.reconstruct(samples.measurement(-1)).image, truth) > 22
    assert samples.parameters(1) != samples.parameters(2)
    with xarray.open_dataset(tmp_path / "shard-000000.h5", engine="h5netcdf") as shard:
        np.testing.assert_array_equal(shard.truth.sel(sample=2).squeeze(), truth)


def test_splits_share_no_picture_not_even_a_copy(photos, tmp_path):
    Path(tmp_path, "s.toml").write_text(
        '[instrument]\nkind = "single_pixel"\n[dataset]\ncount = 9\nscenes = "my photos*/*.PNG"\nsplits = {train = 3, test = 1}',
        "utf-8",
    )
    make(tmp_path / "d", tmp_path / "s.toml")
    train, test = (scenarios.Dataset(tmp_path / "d", split) for split in ("train", "test"))
    first, second = ({each.parameters(index)["source"][0] for index in range(len(each))} for each in (train, test))
    assert (len(first), len(second), first & second, len(train) + len(test)) == (6, 2, set(), 48)


def test_a_bad_picture_is_named_before_anything_is_written(photos, tmp_path):
    (photos / "5.PNG").write_bytes((photos / "5.PNG").read_bytes()[:100])
    with pytest.raises(recon.InputError, match=r"5\.PNG"):
        make(tmp_path / "d", dataset__scenes=str(photos))
    assert not (tmp_path / "d").exists()


def test_a_changed_scenario_or_picture_is_refused_by_name(copy, photos, tmp_path):
    with pytest.raises(recon.InputError, match=r"instrument\.ratio was 0\.5 and is now 0\.25"):
        make(copy, instrument__ratio=0.25)
    make(tmp_path / "d", dataset__scenes=str(photos))
    shutil.copy(photos / "1.PNG", photos / "2.PNG")
    with pytest.raises(recon.InputError, match=r"2\.PNG has changed"):
        make(tmp_path / "d", dataset__scenes=str(photos))


@pytest.mark.parametrize("damage", ["missing", "flipped", "swapped", "cut"])
def test_a_bad_shard_is_an_error_and_only_it_is_made_again(reference, copy, damage):
    path, other = copy / "shard-000001.h5", copy / "shard-000002.h5"
    with h5py.File(path) as file:
        place = file["truth"].id.get_chunk_info(3).byte_offset
    data = bytearray(path.read_bytes())
    data[place] ^= 1
    path.unlink() if damage == "missing" else path.write_bytes(
        {"flipped": data, "swapped": other.read_bytes(), "cut": data[:place]}[damage]
    )
    for read in (lambda: scenarios.Dataset(copy)[13], lambda: scenarios.inspect(copy)):
        with pytest.raises(recon.InputError, match=path.name):
            read()
    before = other.stat().st_mtime_ns
    assert scenarios.inspect(make(copy).folder)["verified"]
    assert (hashes(copy), other.stat().st_mtime_ns) == (hashes(reference.folder), before)


@pytest.mark.parametrize("victim", ["command", "worker"])
def test_it_resumes_after_a_kill(tmp_path, victim):
    keys = SMALL | {"dataset.count": 600, "instrument.drift": 0.1}
    arguments = [
        "dataset-hadamard",
        "-o",
        tmp_path / "d",
        "--workers=2",
        *(f"--set={key}={value}" for key, value in keys.items()),
    ]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as command:
        while command.poll() is None and not (tmp_path / "d/shard-000001.h5").exists():
            time.sleep(0.005)
        workers = [each for each in psutil.Process(command.pid).children() if "tracker" not in each.cmdline()[-1]]
        (command if victim == "command" else workers[0]).kill()
        printed = command.stderr.read()  # ends once the workers, too, have gone
    assert victim == "command" or "a worker was killed" in printed
    with pytest.raises(recon.InputError, match="unfinished"):
        scenarios.Dataset(tmp_path / "d")
    before = (tmp_path / "d/shard-000001.h5").stat().st_mtime_ns
    for folder in ("d", "fresh"):
        scenarios.dataset("dataset-hadamard", tmp_path / folder, keys, workers=1)
    assert (hashes(tmp_path / "d"), (tmp_path / "d/shard-000001.h5").stat().st_mtime_ns) == (
        hashes(tmp_path / "fresh"),
        before,
    )
    assert not list(tmp_path.glob("d/*.tmp"))


def test_it_resumes_after_a_full_disk(reference, tmp_path):
    resource = pytest.importorskip("resource")
    arguments = [
        "dataset-hadamard",
        "-o",
        tmp_path / "d",
        "--workers=1",
        *(f"--set={key}={value}" for key, value in SMALL.items()),
    ]
    full = subprocess.run(
        [*COMMAND, *arguments],
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000)),
    )
    assert (full.returncode, "Traceback" in full.stderr, "shard-000000.h5" in full.stderr) == (2, False, True)
    assert hashes(make(tmp_path / "d").folder) == hashes(reference.folder)


def test_a_second_command_is_refused(copy):
    with filelock.FileLock(copy / ".fewphoton.lock"), pytest.raises(recon.InputError, match="another command"):
        make(copy)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("dataset.count=9e9", "MB free"),
        ("dataset.vary.instrument.ratio={uniform=[0.1,1]}", "one shape"),
        ("dataset.vary.instrument.fotons={uniform=[1,2]}", "unknown key"),
        ("dataset.vary.instrument.peak=[1,2]", "should be one of"),
        ("dataset.scenes=nothing/*.png", "no file matches"),
        ("dataset.scenes=camera", "different source pictures"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(fewphoton, setting, message):
    assert message in fewphoton("dataset", "dataset-hadamard", "-o", "d", "--workers=1", "--set", setting, status=2)
    assert not Path("d").exists()

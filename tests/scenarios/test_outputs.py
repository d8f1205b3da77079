"""A command replaces the file that is named, and its own earlier output. It changes no other file."""

import errno
import re
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import matplotlib.figure
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import recon
import scenarios
from camera_sim import BlockSensor, SinglePixelCamera
from recon.measurement.io.growing import appending
from recon.measurement.io.outputs import Output
from scenarios.report.page import plot

CAMERA = '[instrument]\nkind = "single_pixel"\npatterns = "hadamard"\n'
SMALL = {"scene.size": 8}
LINEAR = SMALL | {"solver.method": "linear"}


def contents(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()
    }


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """Each writes into the folder that it is given. Graphs are left blank, since drawing takes most of the time."""
    home = tmp_path_factory.mktemp("inputs")
    scenarios.simulate("hadamard", home / "camera.h5", SMALL)
    scenarios.simulate("cpmg", home / "scan.h5", {"scene.size": 16, "instrument.echoes": 8})
    echoes = np.random.default_rng(0).normal(200 * np.exp(-np.arange(8) / 5), 1, (8, 8, 8))
    np.savez(home / "echoes.npz", echoes=echoes, te_ms=10 * np.arange(1, 9))
    np.save(home / "counts.npy", np.random.default_rng(0).poisson(50, 64))
    (home / "bands").mkdir()
    for at in range(3):
        Image.fromarray(echoes[..., at].astype(np.uint8)).save(home / f"bands/{at}.png")
    (home / "batch.toml").write_text(
        f'[scene]\nbuiltin = "leaves"\nsize = 8\n{CAMERA}[dataset]\ncount = 2\n'
        '[sweep]\nrepeats = 1\nmethods = ["linear"]\ninstrument.ratio = [1]\n'
    )
    faulty = LINEAR | {"scene.size": 16, "instrument.frames": 2, "device.frame_rate_hz": 100}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matplotlib.figure.Figure, "savefig", lambda *_, **__: None)
        yield {
            "run": lambda to: scenarios.run("block-sensor", to, faulty),
            "run a scan": lambda to: scenarios.run("cpmg", to, {"scene.size": 16, "solver.method": "linear,kronecker"}),
            "fit": lambda to: scenarios.fit_file(home / "echoes.npz", to, refocusing_deg=180),
            "vectors": lambda to: scenarios.vectors("block-sensor", to, {"scene.size": 16}),
            "characterize": lambda to: scenarios.characterize("block-sensor", to, {"scene.size": 16}),
            "patterns": lambda to: scenarios.export(home / "camera.h5", to),
            "bart": lambda to: scenarios.export(home / "scan.h5", to / "named.cfl"),
            "envi": lambda to: scenarios.denoise_file(home / "echoes.npz", to / "named.img", report=to),
            "nifti": lambda to: scenarios.denoise_file(home / "echoes.npz", to / "named.nii"),
            "bands": lambda to: scenarios.denoise_file(home / "bands", to),
            "error bars": lambda to: scenarios.reconstruct_file(
                home / "camera.h5", to / "named.npy", "linear", uncertainty=True
            ),
            "report": lambda to: scenarios.reconstruct_file(home / "camera.h5", to / "named.npy", "linear", report=to),
            "import": lambda to: scenarios.import_files(home / "counts.npy", "raster", (8, 8), to / "named.h5", to),
            "dataset": lambda to: scenarios.dataset(home / "batch.toml", to, workers=1),
            "sweep": lambda to: scenarios.sweep(home / "batch.toml", to, workers=1),
        }


@pytest.fixture(scope="module")
def written(commands, tmp_path_factory):
    """What each command writes into an empty folder, besides hidden files and the one that is named."""
    names = {}
    for name, command in commands.items():
        command(folder := tmp_path_factory.mktemp("alone"))
        named = {"bart": "named.cfl", "envi": "named.img", "nifti": "named.nii", "import": "named.h5"}.get(
            name, "named.npy"
        )
        names[name] = sorted(each for each in contents(folder) if each[0] != "." and each != named)
    return names


def test_any_file_in_the_way_is_refused_before_the_work(commands, written, tmp_path, monkeypatch):
    monkeypatch.setattr("recon.measurement.io.outputs.sync", lambda *_: pytest.fail("the work was done first"))
    for index, (command, name) in enumerate((each, name) for each, names in written.items() for name in names):
        (folder := tmp_path / str(index)).mkdir()
        (folder / name).write_text("mine")
        with pytest.raises(recon.InputError, match=re.escape(name)):
            commands[command](folder)
        assert contents(folder) == {name: b"mine"}


@settings(max_examples=40)
@given(data=st.data())
def test_no_pair_of_commands_changes_a_users_files(commands, written, tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("shared")
    pair = data.draw(st.lists(st.sampled_from(sorted(set(commands) - {"characterize"})), min_size=2, max_size=2))
    likely = sorted({"notes.txt", "estimate-old.npy", "photo.png", *written[pair[0]], *written[pair[1]]})
    own = {}
    for command in pair:
        # A data set mends its own shards and a sweep its journal, whoever has spoilt them.
        is_batch = (folder / "manifest.json").exists()
        for name in data.draw(st.lists(st.sampled_from(likely), max_size=2)):
            if not (is_batch and name.startswith(("shard", "runs"))):
                own[name] = f"the user's {name}".encode()
                (folder / name).write_bytes(own[name])
        before = contents(folder)
        try:
            commands[command](folder)
        except recon.InputError:
            assert contents(folder) == before
        assert own.items() <= contents(folder).items()


def test_a_command_replaces_its_own_output_whole(commands, written, tmp_path):
    for first, second in [("run a scan", "run"), ("error bars", "report"), ("patterns", "patterns"), ("envi", "envi")]:
        (folder := tmp_path / first).mkdir()
        (folder / "notes.txt").write_text("mine")
        commands[first](folder)
        commands[second](folder)
        left = {name for name in contents(folder) if name[0] != "." and name not in ("named.npy", "named.img")}
        assert left == {"notes.txt", *written[second]}


def test_an_earlier_output_is_not_removed_while_it_is_an_input(tmp_path):
    scenarios.run("hadamard", tmp_path, LINEAR)
    before = contents(tmp_path)
    with pytest.raises(recon.InputError, match=r"truth\.png is also an input"):
        scenarios.run("hadamard", tmp_path, {"scene.path": tmp_path / "truth.png"})
    assert contents(tmp_path) == before


def test_a_ledger_reaches_no_file_outside_its_folder(tmp_path):
    with Output(tmp_path / "out", "run", ["a"]).filling() as scratch:
        (scratch / "a").write_text("same")
    (tmp_path / "a").write_text("same")
    ledger = tmp_path / "out/.run.fewphoton"
    ledger.write_text(ledger.read_text().replace('"a"', '"../a"'))
    with Output(tmp_path / "out", "run", []).filling():
        pass
    assert (tmp_path / "a").exists()


def test_the_named_output_takes_the_place_of_the_reports_preview(fewphoton):
    fewphoton("simulate", "hadamard", "--set", "scene.size=8", "-o", "m.h5")
    for _ in range(2):
        fewphoton("reconstruct", "m.h5", "--method", "linear", "-o", "out/estimate.png", "--report", "out")
        assert Image.open("out/estimate.png").mode == "I;16"
    shutil.copy("m.h5", "other.h5")
    options = "--method", "poisson-dl", "--save-dictionary", "other.h5"
    assert "no dictionary" in fewphoton("reconstruct", "m.h5", "-o", "e.npy", *options, status=2)


def test_every_long_write_checks_for_room_first(commands, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    for name in set(commands) - {"fit", "vectors", "characterize", "sweep"}:
        with pytest.raises(recon.InputError, match="MB free"):
            commands[name](tmp_path / "out")
        assert not contents(tmp_path)


@contextmanager
def files_of_at_most(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".h5", ".tif", ".png", ".pgm", ".nii", ".nii.gz", ".img"])
def test_a_write_that_fails_at_any_point_is_an_error_and_keeps_the_old_file(tmp_path, rng, suffix):
    np.save(tmp_path / "a.npy", rng.integers(0, 2**16, (48, 48), np.uint16))
    scenarios.denoise_file(tmp_path / "a.npy", output := tmp_path / f"b{suffix}", sigma=0)
    before = contents(tmp_path)
    for room in (0, output.stat().st_size // 2, output.stat().st_size - 1):
        with files_of_at_most(room), pytest.raises(OSError, match=r"File too large: '.*/b\.\w+"):
            scenarios.denoise_file(tmp_path / "a.npy", output, sigma=0)
        assert contents(tmp_path) == before


@pytest.mark.parametrize("room", [150_000, 400_000, 900_000])
def test_a_recording_keeps_every_saved_frame_when_the_disk_fills(tmp_path, room, monkeypatch):
    scene = np.random.default_rng(0).random((32, 32))
    narrow, wide = (BlockSensor(ratio=ratio).acquire(scene)[0] for ratio in (1 / 16, 1 / 4))
    spoilt = recon.measurement.Frame(wide.readings, wide.setup, wide.readings % 2 == 0)
    frames = [narrow] * 150 + [wide] * 150 + [spoilt] * 3000
    monkeypatch.setattr("recon.measurement.io.writer._BATCH_FRAMES", 50)

    def record():
        with appending(tmp_path / "live.h5") as recorder:
            for frame in frames:
                recorder.append(frame)

    with files_of_at_most(room), pytest.raises(OSError, match="frames, which are safe") as failure:
        record()
    kept = recon.read(tmp_path / "live.h5")
    assert failure.value.errno == errno.EFBIG
    assert f"first {len(kept):,} frames" in str(failure.value)
    for found, frame in zip(kept, frames, strict=False):
        np.testing.assert_array_equal(found.readings[found.used], frame.readings[frame.used])


def test_a_sweep_runs_again_what_failed_or_changed(tmp_path, rng):
    swept = 'repeats = 1\nmethods = ["linear"]\nscene.path = ["a.npy", "b.npy", "c.npy"]'
    (tmp_path / "s.toml").write_text(f'[scene]\nbuiltin = "flat"\n{CAMERA}[sweep]\n{swept}\n')

    def scores(folder):
        scenarios.sweep(tmp_path / "s.toml", tmp_path / folder, workers=1)
        return [line.split(",") for line in (tmp_path / folder / "results.csv").read_text().splitlines()[1:]]

    for name in "ab":
        np.save(tmp_path / f"{name}.npy", rng.random((8, 8)))
    before = scores("old")
    for name in "bc":
        np.save(tmp_path / f"{name}.npy", rng.random((8, 8)))
    after = scores("old")
    assert after[0] == before[0]  # down to the time that it took
    assert [row[3] for row in after] == [row[3] for row in scores("new")]
    assert before[2][-1]
    assert not after[2][-1]


def test_a_data_set_notices_a_change_below_one_grey_level_in_a_folder_with_brackets(tmp_path, rng):
    (photos := tmp_path / "run[1]/~photos").mkdir(parents=True)
    (scenario := photos.with_name("d.toml")).write_text(f'{CAMERA}[dataset]\ncount = 2\nscenes = "~photos"\n')
    picture = 257 * rng.integers(0, 256, (8, 8), np.uint16) | np.uint16(65535 * np.eye(8))
    Image.fromarray(picture).save(photos / "a.png")
    scenarios.dataset(scenario, tmp_path / "data", workers=1)
    picture[0, 1] ^= 1
    Image.fromarray(picture).save(photos / "a.png")
    with pytest.raises(recon.InputError, match=r"a\.png has changed"):
        scenarios.dataset(scenario, tmp_path / "data", workers=1)


def test_odd_names_are_files(fewphoton, rng):
    np.save("caf\udce9.npy", rng.random((8, 8)))
    with suppress(OSError):
        Path("m.h5").symlink_to("m.h5")
    fewphoton("simulate", "hadamard", "--set", "scene.path=caf\udce9.npy", "-o", "m.h5")
    assert "caf?.npy" in recon.read_scenario("m.h5")


def test_a_default_ratio_leaves_at_least_one_pattern():
    assert SinglePixelCamera(patterns="hadamard").acquire(np.ones((1, 1))).readings.size == 1


def test_a_figure_shows_any_label_as_text():
    names = [r"$\nonsense$", "_first", "白質"]
    shown = []

    def draw(axes):
        shown.append(axes)
        for name in names:
            axes.plot(names, [1, 2, 3], label=name)

    plot("a", "", names[0], "", draw)
    for texts in (shown[0].get_legend().get_texts(), shown[0].get_xticklabels()):
        assert [(text.get_text(), text.get_parse_math()) for text in texts] == [(name, False) for name in names]

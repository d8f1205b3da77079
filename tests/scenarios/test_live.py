import json
import re
import runpy
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Queue

import h5py
import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st
from vcd.reader import TokenKind, tokenize

import recon
import scenarios
from camera_sim import BlockSensor, Device, SinglePixelCamera
from scenarios.live import wire

ROOT = Path(__file__).parents[2]
SMALL = {"scene.size": 32}


@contextmanager
def served(scenario="block-sensor", overrides=SMALL, **options):
    addresses, done = Queue(), threading.Event()
    thread = threading.Thread(
        target=scenarios.serve, args=(scenario, 0, overrides), kwargs={"ready": addresses.put, "until": done, **options}
    )
    thread.start()
    try:
        yield addresses.get(timeout=120)
    finally:
        done.set()
        thread.join()


@contextmanager
def connected(address, kind=zmq.REQ):
    with zmq.Context.instance().socket(kind) as client:
        client.linger, client.rcvtimeo = 0, 20_000
        client.connect(address)
        yield client


@pytest.fixture(scope="module")
def address():
    with served() as address:
        yield address


@pytest.mark.parametrize("paced", [True, False])
@pytest.mark.parametrize("scenario", ["video", "single-pixel", "faulty-link"])
def test_capture_records_what_simulate_gives(fewphoton, scenario, paced):
    overrides = {"scene.size": 48, "instrument.frames": 6}
    scenarios.simulate(scenario, "simulated.h5", overrides)
    with served(scenario, overrides, paced=paced) as address:
        assert address.startswith("tcp://127.0.0.1:")
        assert "recorded" in fewphoton("capture", address, "--frames", 6, "-o", "live.h5")
    live, simulated = recon.read("live.h5"), recon.read("simulated.h5")
    for name in ("readings", "valid", "numbers", "timestamps_ns"):
        np.testing.assert_array_equal(getattr(live, name), getattr(simulated, name))
    np.testing.assert_array_equal(*(recon.reconstruct(each, "linear").image for each in (live, simulated)))
    assert scenarios.inspect("live.h5")["lost_frames"] == 6 - len(live)


def test_capture_makes_a_picture_of_each_frame_and_nan_of_a_lost_one(fewphoton):
    with served("block-sensor", SMALL | {"faults.drop_probability": 0.4}, paced=False) as address:
        fewphoton("capture", address, "--frames", 12, "-o", "live.h5", "--pictures", "live.npy")
        with scenarios.RemoteCamera(address) as camera:
            handed = list(camera.pictures(12))
        assert "a PNG is 1 frame" in fewphoton("capture", address, "--frames=3", "-oa.h5", "--pictures=a.png", status=2)
        assert "its own name" in fewphoton("capture", address, "--frames=3", "-oa.npy", "--pictures=a.npy", status=2)
    recorded, pictures = recon.read("live.h5"), np.load("live.npy")
    assert 1 < len(recorded) < len(pictures) == 12
    assert np.isnan(np.delete(pictures, recorded.numbers, axis=0)).all()
    np.testing.assert_array_equal(pictures[recorded.numbers], recon.reconstruct(recorded, effort="live").image)
    np.testing.assert_array_equal(pictures[[each.number for each in handed]], handed)
    assert not list(Path().glob("a.*"))


def test_a_killed_recorder_leaves_a_readable_file_and_the_next_is_served(address, tmp_path):
    path = tmp_path / "live.h5"
    with subprocess.Popen(
        [sys.executable, "-c", f"import scenarios; scenarios.capture({address!r}, {str(path)!r}, 10**7)"]
    ) as recorder:
        while recorder.poll() is None and not (path.exists() and path.stat().st_size > 2e6):
            time.sleep(0.01)
        recorder.kill()
    with h5py.File(path) as file:
        assert len(file["readings"]) > 100
    assert scenarios.capture(address, tmp_path / "next.h5", 20)["recorded"] == 20
    np.testing.assert_array_equal(recon.read(path).readings[:20], recon.read(tmp_path / "next.h5").readings)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3),
    max_leaves=6,
)
FEATURES = st.sampled_from(
    ["ExposureTime", "SelectionMatrix", "CompressionRatio", "AcquisitionFrameRate", "TriggerSource", "self"]
)
REQUESTS = (
    st.builds(lambda name, value: {"command": "Set", "features": {name: value}}, FEATURES, JSON)
    | st.builds(lambda value: {"command": "AcquisitionStart", "frames": value}, JSON)
    | st.builds(lambda value: {"command": "GetFrames", "timeout_s": 0, "most": value}, JSON)
    | st.builds(lambda value: {"command": value}, JSON)
    | JSON
)


def test_any_message_gets_a_reply():
    with served() as address, connected(address) as client:

        @given(st.lists(st.binary() | REQUESTS.map(lambda each: json.dumps(each).encode()), min_size=1, max_size=8))
        def check(messages):
            for message in messages:
                client.send(message)
                reply = json.loads(client.recv_multipart()[0])
                assert reply["ok"] or reply["error"]

        check()
        for parts, error in [([b" " * (2**26 + 1)], "limit"), ([b"[" * 10**5], "JSON"), ([b"{}", b"{}"], "one part")]:
            client.send_multipart(parts)
            assert error in client.recv_json()["error"]


@given(
    st.lists(st.binary(max_size=40), max_size=4), JSON | st.just({"dtype": "uint16", "number": 0, "timestamp_ns": 0})
)
def test_a_client_refuses_a_broken_frame(parts, header):
    setup = SinglePixelCamera(block=2).acquire(np.ones((2, 2)))[0].setup
    with suppress(recon.InputError):
        assert wire.unpack_frame(header, parts, setup).checked().readings.shape == (1, 1, 2)
    with pytest.raises(recon.InputError):
        wire.unpack_setup(b"".join(parts))


def test_a_client_that_never_reads_holds_up_nobody_and_its_losses_are_counted():
    with served(overrides=SMALL | {"device.host_buffers": 4}) as address, connected(address, zmq.DEALER) as stalled:
        with scenarios.RemoteCamera(address) as camera:
            camera.start()
            for _ in range(200):
                stalled.send_json({"command": "GetFrames", "most": 100})
            while not camera.status()["buffer_overflows"]:
                time.sleep(0.01)
            status = camera.stop()
        assert status["produced"] == status["delivered"] + status["dropped"]


@pytest.mark.parametrize(
    "keys",
    [
        {"instrument.exposure_s": 1e3},
        {"device.trigger": "software"},
        {"faults.stall_probability": 1, "faults.stall_s": 1e3},
    ],
)
def test_stop_does_not_wait_for_the_frame(keys):
    with served(overrides=SMALL | keys) as address, scenarios.RemoteCamera(address) as camera:
        camera.start()
        assert camera.grab(0.02) is None
        status = camera.stop()
    assert (status["state"], status["pending"], status["delivered"]) == ("idle", 0, 0)


def test_a_second_start_is_not_silent_to_the_first_client(address):
    with scenarios.RemoteCamera(address) as first, scenarios.RemoteCamera(address) as second:
        first.start(5)
        second.start(5)
        with pytest.raises(recon.InputError, match="another client"):
            first.grab()


def test_no_server_gives_a_message():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(recon.InputError, match="fewphoton serve"):
            scenarios.RemoteCamera(f"tcp://127.0.0.1:{reserved.getsockname()[1]}", patience_s=0.05)


def test_the_manuals_short_client_reads_frames(address):
    (code,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/live.md").read_text("utf-8"), re.DOTALL)
    exec(code.replace("tcp://127.0.0.1:5555", address), names := {})
    names["camera"].close()
    assert names["codes"].shape == (1, 4, 64)


def test_micro_manager_runs_a_multi_dimensional_acquisition():
    import useq
    from pymmcore_plus.experimental.unicore import UniMMCore

    core, images = UniMMCore(), []
    scenarios.MicroManagerCamera("block-sensor", SMALL).load_into(core)
    core.mda.events.frameReady.connect(lambda image, *_: images.append(image.astype(float)))
    core.mda.run(useq.MDASequence(time_plan={"interval": 0, "loops": 3}))
    core.mda.run([useq.MDAEvent(exposure=core.getExposure() / 2)])
    truth = 2**14 * scenarios.load("block-sensor", SMALL).scene.load()[..., 0]
    assert len(images) == 4
    assert recon.metrics.psnr(images[0], truth) > 20
    assert (images[0] != images[1]).any()
    assert images[3].mean() == pytest.approx(truth.mean() / 2, rel=0.02)


def test_micro_manager_streams_live_pictures():
    from pymmcore_plus.experimental.unicore import UniMMCore

    scenarios.MicroManagerCamera("block-sensor", SMALL).load_into(core := UniMMCore())
    core.startSequenceAcquisition(3, 0, True)
    while core.isSequenceRunning():
        time.sleep(0.01)
    streamed = [core.popNextImage() for _ in range(3)]
    frames = scenarios.load("block-sensor", SMALL).live_device().frames(4)
    pictures = np.array([each.image for each in recon.reconstruct_frames(frames, effort="live")])
    np.testing.assert_allclose(streamed, 2**14 * pictures[1:], atol=0.51)


@pytest.mark.skipif(not shutil.which("iverilog"), reason="needs Icarus Verilog")
@pytest.mark.parametrize("broken", [False, True])
def test_the_cocotb_example_tells_good_verilog_from_bad(fewphoton, broken):
    fewphoton("vectors", "block-sensor", "--set=scene.size=32", "--set=instrument.ratio=1/16", "-o", "golden")
    verilog = (ROOT / "examples/cocotb/decimator.v").read_text()
    Path("decimator.v").write_text(verilog.replace("cycle < CYCLES", "cycle < CYCLES - 1") if broken else verilog)
    result = subprocess.run(
        [sys.executable, ROOT / "examples/cocotb/check_decimator.py", "golden", "decimator.v"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode != 0) == broken
    assert f"PASS={int(not broken)} FAIL={int(broken)}" in result.stdout


def test_the_waveform_shows_the_codes(fewphoton):
    fewphoton("vectors", "block-sensor", "--set=scene.size=32", "-o", "golden")
    with Path("golden/waveform.vcd").open("rb") as file:
        tokens = list(tokenize(file))
    (code,) = (token.var.id_code for token in tokens if token.kind is TokenKind.VAR and token.var.reference == "code")
    shown = {
        token.vector_change.value
        for token in tokens
        if token.kind is TokenKind.CHANGE_VECTOR and token.vector_change.id_code == code
    }
    assert shown == {0, *(int(line, 16) for line in Path("golden/codes.hex").read_text().split())}


@pytest.mark.parametrize("photons", [100, 60_000])
def test_auto_exposure_settles(scene, photons):
    example = runpy.run_path(str(ROOT / "examples/auto_exposure.py"))
    *_, (_, level) = example["auto_exposure"](Device(BlockSensor(photons_per_pixel=photons), scene))
    assert level == pytest.approx(example["TARGET"], abs=0.03)


def test_the_report_shows_the_timing_and_the_losses(fewphoton):
    fewphoton("run", "faulty-link", "--set=scene.size=48", "-o", "out")
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert metrics["frames"] + metrics["lost_frames"] == 24 > metrics["frames"]
    assert {"timeline.png", "fifo.png", "latency.png"} <= {file.name for file in Path("out").iterdir()}


def test_a_client_closes_a_loop_on_the_patterns(tmp_path):
    scene = np.full((64, 64), 1e-4)
    scene[41, 18] = 1
    np.save(tmp_path / "spot.npy", scene)
    keys = {"scene.path": tmp_path / "spot.npy", "scene.size": 64, "instrument.peak": 1e4}
    find_spot = runpy.run_path(str(ROOT / "examples/adaptive_patterns.py"))["find_spot"]
    with (
        served("hadamard", keys | {"instrument.pairs": False}, paced=False) as address,
        scenarios.RemoteCamera(address) as camera,
    ):
        assert find_spot(camera) == (41, 18)

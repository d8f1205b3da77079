import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recon
from camera_sim import BlockSensor, Device, Faults, Flicker, Interface, Pan, SinglePixelCamera

FLAT = np.full((32, 32), 0.5)
SENSOR = BlockSensor(calibration_frames=0)
PERIOD_S = 8 * 160 / 4_915_200


def timestamps(device, frames):
    return np.array([frame.timestamp_ns for frame in device.frames(frames)])


@pytest.mark.parametrize(("ratio", "rate_hz"), [(1, 120), (1 / 4, 480), (1 / 8, 960), (1 / 16, 1920)])
def test_frame_rates_follow_from_the_clock(ratio, rate_hz):
    device = Device(BlockSensor(ratio=ratio, calibration_frames=0), np.ones((256, 16)))
    assert timestamps(device, 4).tolist() == [round(1e9 * number / rate_hz) for number in range(4)]
    assert device.get()["AcquisitionFrameRate"] == pytest.approx(rate_hz)


def test_an_awkward_rate_has_not_drifted_after_a_day():
    device = Device(SENSOR, FLAT, interface=Interface(trigger="timer", frame_rate_hz=0.07, host_buffers=10**4))
    device.start()
    device.wait(86_401)
    last = device.timeline.arrived[-1]
    assert (last.number, device.mode.nanoseconds(last.start)) == (6048, 86_400 * 10**9)


@pytest.mark.parametrize("camera", [BlockSensor(frames=5, shutter="rolling"), SinglePixelCamera(frames=5)])
def test_a_device_gives_the_readings_of_a_plain_acquisition(camera, scene):
    light = Pan(scene, (100, 900))
    plain, live = camera.acquire(light, 3), recon.Measurement.of(Device(camera, light, 3).frames(5))
    np.testing.assert_array_equal(live.readings, plain.readings)
    np.testing.assert_array_equal(live.timestamps_ns, plain.timestamps_ns)


@given(
    st.sampled_from(["free", "timer", "software"]),
    st.builds(
        Faults,
        drop_probability=st.floats(0, 1),
        stall_probability=st.floats(0, 1),
        stall_s=st.floats(0, 0.01),
        trigger_jitter_s=st.floats(0, 1e-3),
        bit_error_rate=st.floats(0, 1e-3),
        dead_columns=st.just(()) | st.just((3,)),
    ),
    st.floats(1e6, 1e8),
    st.lists(st.sampled_from(["grab", "wait", "trigger", "expose"]), max_size=25),
)
def test_frames_produced_are_delivered_or_dropped(trigger, faults, bandwidth, actions):
    interface = Interface(trigger=trigger, frame_rate_hz=4500, fifo_frames=2, host_buffers=3, link_bits_per_s=bandwidth)
    device, numbers = Device(SENSOR, FLAT, 1, interface, faults), []
    device.start()
    for step, action in enumerate(actions):
        if action == "grab" and (frame := device.grab(0.002)):
            numbers.append(frame.number)
        elif action == "wait":
            device.wait(0.002)
        elif action == "trigger" and trigger == "software":
            device.trigger()
        elif action == "expose":
            device.set(ExposureTime=50 * (step + 1))
    status = device.stop()
    numbers += [frame.number for frame in iter(device.grab, None)]
    assert numbers == sorted(set(numbers))
    assert len(device.timeline.history) == status["produced"] == len(numbers) + status["dropped"]
    assert status["delivered"] == len(numbers)


def test_a_trigger_during_a_frame_is_counted():
    device = Device(SENSOR, FLAT, interface=Interface(trigger="software"))
    device.start()
    for at_ns in (10**6, 10**6 + 1000, 5 * 10**6):
        device.trigger(at_ns)
    assert [round(frame.timestamp_ns, -3) for frame in iter(device.grab, None)] == [10**6, 5 * 10**6]
    assert device.status()["missed_triggers"] == 1


def test_a_slow_link_overflows_the_fifo_at_the_rate_that_it_must():
    device = Device(SENSOR, FLAT, interface=Interface(link_bits_per_s=256 * 16 / PERIOD_S / 4))
    assert len(timestamps(device, 400)) == pytest.approx(100 + 3, abs=1)
    assert device.status()["fifo_overflows"] == device.status()["dropped"] > 0


def test_features_change_between_frames_and_estimates_keep_their_units(scene):
    device = Device(BlockSensor(photons_per_pixel=3000), scene)
    device.set(TriggerMode="On")
    device.start()
    frames = [device.snap()]
    device.set(ExposureTime=2 * device.get()["ExposureTime"], CompressionRatio="1/8")
    frames.append(device.snap())
    device.set(SelectionMatrix=np.repeat(np.eye(32), 8, axis=1))
    frames.append(device.snap())
    light = [np.mean(frame.readings - frame.setup.noise.background) for frame in frames]
    assert light == pytest.approx([light[0], 2 * light[0], 2 * light[0]], rel=0.02)
    assert [frame.setup.settings["ratio"] for frame in frames] == [1 / 4, 1 / 8, 1 / 8]
    assert recon.reconstruct(recon.Measurement.of(frames), "linear").image.mean(axis=(1, 2)) == pytest.approx(
        scene.mean(), rel=0.02
    )
    with pytest.raises(recon.InputError, match="ExposureTime"):
        device.set(CompressionRatio=1, Exposure=5)
    assert device.get()["CompressionRatio"] == 1 / 8


def test_a_rolling_shutter_skews_a_moving_edge():
    edge = Pan(np.tile(1.0 * (np.arange(64) < 16), (64, 1)), (0, 1e4))
    widths = {}
    for shutter in ("global", "rolling"):
        sensor = BlockSensor(ratio=1, shutter=shutter, exposure_s=1e-5)
        image = recon.reconstruct(sensor.acquire(edge), "linear").image
        widths[shutter] = image[-16:].sum(axis=1).mean() - image[:16].sum(axis=1).mean()
    assert widths == pytest.approx({"global": 0, "rolling": 1e4 * 48 * 160 / 4_915_200}, abs=0.3)


def test_each_gate_sees_the_flicker_of_its_own_time():
    camera = SinglePixelCamera(patterns="raster", ratio=1, peak=1e8, gate_s=2e-3, dark_phase_s=5e-4)
    counts = camera.acquire(Flicker(np.ones((4, 4)), 100, 0.6)).readings.ravel()
    times = 2.5e-3 * np.arange(16)[:, None] + 5e-4 + 2e-3 * (np.arange(1000) + 0.5) / 1000
    np.testing.assert_allclose(counts / 1e8, np.mean(0.7 + 0.3 * np.cos(200 * np.pi * times), axis=1), atol=5e-4)


def test_spoilt_readings_are_marked_and_left_out(scene):
    faults = Faults(bit_error_rate=1e-4, dead_columns=[5])
    (clean,), (spoilt,) = (Device(BlockSensor(), scene, 2, faults=each).frames(1) for each in (None, faults))
    changed = spoilt.readings != clean.readings
    assert changed.sum() > 16 == (spoilt.readings == 0).sum()
    assert not spoilt.valid[changed].any()
    good, marked = (
        recon.metrics.psnr(recon.reconstruct(recon.Measurement.of([each])).image, scene) for each in (clean, spoilt)
    )
    assert marked > good - 2


def test_frames_that_are_developed_ahead_are_the_same(scene):
    eager, lazy = (Device(BlockSensor(), Pan(scene, (900, 0)), faults=Faults(drop_probability=0.2)) for _ in range(2))
    for _ in range(2):  # a new start forgets the frames that were left
        for device in (eager, lazy):
            device.start(12)
            device.wait(1)
        assert sum(eager.develop_ahead() for _ in range(20)) == eager.status()["waiting"] > 5
        for _ in range(5):
            ours, theirs = eager.grab(), lazy.grab()
            assert ours.number == theirs.number
            np.testing.assert_array_equal(ours.readings, theirs.readings)

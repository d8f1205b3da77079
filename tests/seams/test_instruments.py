"""Every instrument, through the interface that the commands use."""

import numpy as np
import pytest

import camera_sim
import mri_sim
import recon
import scenarios
from recon.metrics import psnr, residuals
from scenarios.config.schema import KINDS

SMALL = {"scene.size": 48}
SCENARIOS = {
    "counter": ("single-pixel", SMALL),
    "photodiode": ("single-pixel", SMALL | {"instrument.detector": "photodiode"}),
    "dead time": ("single-pixel", SMALL | {"instrument.dead_time_s": 3e-8}),
    "sensor": ("block-sensor", SMALL | {"instrument.frames": 2}),
    "mosaic": ("bayer", SMALL),
    "scanner": ("cpmg", SMALL | {"instrument.echoes": 8}),
}


@pytest.fixture(params=SCENARIOS)
def scenario(request):
    return scenarios.load(*SCENARIOS[request.param])


def test_every_implementation_is_here():
    assert {scenarios.load(*each).instrument.kind for each in SCENARIOS.values()} == set(KINDS)


def test_frames_depend_on_the_seed_alone_and_come_with_their_truth(scenario):
    instrument, scene = scenario.instrument, scenario.light()
    frames, truths = zip(*instrument.stream(scene, 5), strict=True)
    assert len(frames) == instrument.frame_count()
    np.testing.assert_allclose(np.moveaxis(truths[0], 2, 0), instrument.truth(scene), atol=1e-6)
    np.testing.assert_array_equal(instrument.acquire(scene, 5).readings, [frame.readings for frame in frames])
    assert np.mean(instrument.acquire(scene, 6).readings[0] != frames[0].readings) > 0.5
    assert instrument.sample_arrays(frames[0], truths[0]).keys() >= {"readings", "truth"}
    with pytest.raises(recon.InputError, match="the truth is"):
        instrument.sample_arrays(frames[0], instrument.truth(scene))


def test_the_measurement_describes_its_own_readings(scenario):
    frame, truth = next(scenario.instrument.stream(scenario.light()))
    found = residuals(frame, truth, frame.setup.noise)
    assert np.mean(found**2) == pytest.approx(1, abs=0.1 + 4 * np.sqrt(2 / found.size))  # calibration errs a little


def test_auto_beats_linear_and_keeps_the_brightness(scenario):
    frame, truth = next(scenario.instrument.stream(scenario.light()))
    auto, linear = (recon.reconstruct(recon.Measurement.of([frame]), each).image for each in ("auto", "linear"))
    assert psnr(auto, truth.squeeze()) > psnr(linear, truth.squeeze()) + 2
    assert np.abs(auto).mean() == pytest.approx(np.abs(truth).mean(), rel=0.02)


def test_ignoring_the_dead_time_would_lose_light():
    scenario = scenarios.load(*SCENARIOS["dead time"])
    measurement = scenario.instrument.acquire(scenario.light())
    assert measurement.readings.mean() < 0.9 * measurement.noise.signal(measurement.readings).mean()


def test_baselines_measure_the_same_scene(scenario):
    truth = np.moveaxis(scenario.instrument.truth(scenario.light()), 0, 2)
    baselines = scenario.instrument.baselines(truth, 0)
    assert bool(baselines) == ("device" in scenario.instrument.tables)
    for baseline in baselines.values():
        assert recon.reconstruct(baseline, "linear").image.mean() == pytest.approx(truth.mean(), rel=0.05)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: camera_sim.SinglePixelCamera(ratio=-1), "ratio = -1"),
        (lambda: camera_sim.SinglePixelCamera(0.5), "by name"),
        (lambda: camera_sim.Photodiode(bit=8), "did you mean 'bits'"),
        (lambda: camera_sim.BlockSensor(pixel={"prnu": 2}), "pixel.prnu"),
        (lambda: camera_sim.Pixels(dead_fraction=0.6, hot_fraction=0.6), "add up"),
        (lambda: camera_sim.Converter(order=3), "order"),
        (lambda: camera_sim.Interface(trigger="manual"), "unknown trigger"),
        (lambda: camera_sim.Faults(drop_probability=2), "drop_probability"),
        (lambda: camera_sim.Still(-np.ones((4, 4))), "negative"),
        (lambda: camera_sim.Pan(np.ones((4, 4)), 3), "two numbers"),
        (lambda: camera_sim.Clip([]), "at least one"),
        (lambda: camera_sim.Flicker(np.ones((4, 4)), 100, depth=2), "depth"),
        (lambda: camera_sim.Device(mri_sim.CpmgScanner(), np.ones((4, 4))), "only the cameras"),
        (
            lambda: mri_sim.CpmgScanner(refocusing_deg=400),
            "^refocusing_deg = 400: input should be less than or .* 360$",
        ),
        (lambda: mri_sim.Pool(1, 800, 70), "units"),
        (lambda: mri_sim.Pool("a", 1, 1), "density"),
        (lambda: mri_sim.Tissue("a", 3), "list of Pool"),
        (lambda: mri_sim.phantom("brain", size=-1), "size"),
        (lambda: scenarios.Scenario(scene={"builtin": "camera"}), "instrument is missing"),
        (lambda: recon.Measurement(np.ones((1, 4)), None, None), "an operator and a noise model"),
    ],
)
def test_constructors_raise_input_error(make, message):
    with pytest.raises(recon.InputError, match=message):
        make()


def test_costs_agree_with_what_is_measured(scenario):
    costs, frame = scenario.costs(), next(scenario.simulation().frames)[0]
    settings = frame.setup.settings
    seconds = costs.get("time_s") or costs["scan_time_s"]
    assert seconds == pytest.approx(settings.get("scan_time_s") or 1 / settings["frame_rate_hz"])
    bits = 1e6 * costs["data_rate_mbit_per_s"] * seconds / frame.used.sum()
    assert bits == pytest.approx(12 if "adc_energy_uj" in costs else 8 * frame.readings.itemsize)

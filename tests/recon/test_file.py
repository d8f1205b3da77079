import os
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
import xarray

import recon
from camera_sim import SinglePixelCamera
from recon.measurement import FourierOperator, Frame, GaussianNoise, Measurement, PixelOperator, Setup
from recon.measurement.io import setups


@pytest.fixture
def path(tmp_path, scene):
    recon.write(tmp_path / "m.h5", SinglePixelCamera(block=7).acquire(scene[:20, :24]), scene[:20, :24], "seed = 'é'")
    return tmp_path / "m.h5"


def everything(path):
    measurement = recon.read(path)
    predicted = measurement.operator.forward(np.ones(measurement.operator.shape))
    arrays = measurement.readings, predicted, recon.read_truth(path), measurement.numbers, measurement.timestamps_ns
    return [array.tobytes() for array in arrays], measurement.noise, recon.read_scenario(path)


@pytest.mark.parametrize("patterns", ["bernoulli", "uniform"])
@pytest.mark.parametrize("stored_values", [0, 2**24])
def test_a_measurement_comes_back_as_it_was_written(tmp_path, scene, patterns, stored_values, monkeypatch):
    monkeypatch.setattr(setups, "STORED_VALUES", stored_values)
    colour = np.dstack([scene, scene.T, 1 - scene])[:30]
    written = SinglePixelCamera(block=7, patterns=patterns, photons_per_pixel=1e6, dark_counts=2).acquire(
        colour, 2**100
    )
    recon.write(tmp_path / "m.h5", written, colour, "a = 1\n" * 20000)
    read = recon.read(tmp_path / "m.h5")
    assert written.readings.max() > 2**16
    np.testing.assert_array_equal(read.readings, written.readings)
    planes = np.moveaxis(colour, 2, 0)
    np.testing.assert_array_equal(read.operator.forward(planes), written.operator.forward(planes))
    np.testing.assert_allclose(recon.read_truth(tmp_path / "m.h5"), colour, atol=1e-7)
    assert read.noise == written.noise
    assert recon.read_scenario(tmp_path / "m.h5") == "a = 1\n" * 20000


def test_frames_append_with_their_times_masks_and_changing_setups(tmp_path, scene, rng):
    frames = []
    for index, ratio in enumerate([0.25, 0.25, 0.5, 0.125]):
        frame = SinglePixelCamera(ratio=ratio).acquire(scene, index)[0]
        setup = replace(frames[0].setup if index == 1 else frame.setup, settings={"ExposureTime": 10.0 * index})
        valid = rng.random(frame.readings.shape) < 0.9 if index == 1 else None
        frames.append(Frame(frame.readings, setup, valid, 2 * index, 2**60 + index))
    with recon.recording(tmp_path / "m.h5") as recorder:
        for frame in frames:
            recorder.append(frame)
    recon.write(tmp_path / "gathered.h5", Measurement.of(frames))
    for name in ("m.h5", "gathered.h5"):
        with recon.streaming(tmp_path / name) as measurement:
            for old, new in zip(frames, measurement, strict=True):
                np.testing.assert_array_equal(new.readings, old.readings)
                np.testing.assert_array_equal(new.valid, True if old.valid is None else old.valid)
                np.testing.assert_array_equal(new.setup.operator.patterns, old.setup.operator.patterns.levels)
                assert (new.number, new.timestamp_ns, new.setup.settings) == (
                    old.number,
                    old.timestamp_ns,
                    old.setup.settings,
                )
            assert measurement[-1].readings.shape == frames[-1].readings.shape


def test_a_later_frame_is_never_clipped(tmp_path):
    setup = Setup(PixelOperator((1, 1, 1)), GaussianNoise(1.0))
    with (
        pytest.raises(recon.InputError, match="uint16"),
        recon.recording(tmp_path / "m.h5", dtype=np.dtype("u2")) as recorder,
    ):
        recorder.append(Frame(np.full((1, 1, 1), 70_000), setup))
    assert not list(tmp_path.iterdir())


def test_k_space_is_stored_as_the_usual_compound(tmp_path, rng):
    readings = rng.normal(size=(1, 2, 1, 4, 12)).view(complex)
    recon.write(tmp_path / "k.h5", Measurement(readings, FourierOperator((2, 4, 6)), GaussianNoise(0.1)))
    np.testing.assert_array_equal(recon.read(tmp_path / "k.h5").readings, readings)
    with h5py.File(tmp_path / "k.h5") as file:
        stored = file["readings"].id.get_type()
        assert [stored.get_member_name(index) for index in range(2)] == [b"r", b"i"]


def test_xarray_opens_the_file(path):
    with xarray.open_dataset(path, engine="h5netcdf") as data:
        assert data.readings.dims == ("frame", "channel", "block", "measurement")
        assert data.readings.units == "counts"
        np.testing.assert_array_equal(data.readings, recon.read(path).readings)


def test_a_flipped_bit_is_an_error_or_changes_nothing(path):
    good, data, caught = everything(path), path.read_bytes(), 0
    for at in range(0, len(data), 101):
        path.write_bytes(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])
        try:
            assert everything(path) == good, at
        except recon.InputError:
            caught += 1
    assert caught > 100


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
def test_a_truncated_file_is_refused(path, kept):
    os.truncate(path, int(kept * path.stat().st_size))
    with pytest.raises(recon.InputError, match=r"m\.h5"):
        recon.read(path)


def virtual(file):
    layout = h5py.VirtualLayout((4,), "i4")
    layout[:] = h5py.VirtualSource("missing.h5", "data", (4,))
    file.create_virtual_dataset("readings", layout)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.__setitem__("readings", h5py.ExternalLink("other.h5", "/data")), "link"),
        (lambda file: file.__setitem__("readings", h5py.SoftLink("/truth")), "link"),
        (lambda file: file.create_dataset("readings", (4,), "u1", external=[("other.bin", 0, 4)]), "other files"),
        (virtual, "other files"),
        (lambda file: file.create_dataset("readings", (10**6, 1, 10**4, 10**3), "u2", chunks=True), "declares"),
        (lambda file: file.create_dataset("readings", (1, 1, 12, 24), "u2"), "declares"),
        (lambda file: file.create_dataset("readings", data=np.ones((1, 1, 12, 5))), "operator makes"),
        (lambda file: file.attrs.__setitem__("format_version", 3), "newer"),
        (lambda file: file.attrs.__delitem__("format"), "not a fewphoton"),
        (lambda file: None, "incomplete"),
    ],
)
def test_a_file_that_would_mislead_is_refused(path, spoil, message):
    with h5py.File(path, "r+") as file:
        del file["readings"]
        spoil(file)
    with pytest.raises(recon.InputError, match=message):
        recon.read(path)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows can't rename over an open file")
def test_replacing_a_file_leaves_its_reader_undisturbed(path, scene):
    before = recon.read(path).readings
    with recon.streaming(path) as old:
        recon.write(path, SinglePixelCamera().acquire(scene))
        np.testing.assert_array_equal(old[0].readings, before[0])

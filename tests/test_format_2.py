"""A file in format version 2, as the product wrote it. It is never made again: every later version must open it."""

from pathlib import Path

import h5py
import numpy as np
import pytest

import recon
from recon.measurement.io.reader import read_tissues

VOLUME = Path(__file__).with_name("format-2") / "volume.h5"


def test_a_volume_opens_whole_and_still_means_the_same():
    measurement, truth = recon.read(VOLUME), recon.read_truth(VOLUME)
    with h5py.File(VOLUME) as file:
        assert file.attrs["format_version"] == 2
        np.testing.assert_array_equal(measurement.readings, file["readings"])
        np.testing.assert_array_equal(measurement.operator.calibration, file["operator/calibration"])
        np.testing.assert_array_equal(measurement.noise.samples, file["noise/samples"])
    assert read_tissues(VOLUME).shares.shape[1:] == truth.shape[:3] == (4, 10, 10)
    assert np.mean(recon.metrics.residuals(measurement[0], truth, measurement.noise) ** 2) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(("path", "version"), [(VOLUME, 2), (VOLUME.parents[1] / "format-1/cpmg.h5", 1)])
def test_a_file_states_the_oldest_version_that_holds_it(path, version, tmp_path):
    recon.write(tmp_path / "again.h5", recon.read(path))
    with h5py.File(tmp_path / "again.h5") as file:
        assert file.attrs["format_version"] == version

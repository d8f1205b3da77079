"""A sensor-to-image test to copy into your own suite. Put your chain in `pipeline`."""

import numpy as np
import pytest
from skimage.data import camera

import recon
from camera_sim import BlockSensor, Device, Faults

SCENE = camera()[96:160, 192:256] / 255


def pipeline(frame):
    return recon.reconstruct(recon.Measurement.of([frame]), effort="fast").image


@pytest.mark.parametrize(
    ("faults", "least_db"),
    [(Faults(), 26), (Faults(drop_probability=0.3, bit_error_rate=1e-4, dead_columns=[20]), 24)],
    ids=["clean", "faulty"],
)
def test_every_frame_is_a_good_picture_or_counted_as_lost(faults, least_db):
    device = Device(BlockSensor(ratio=1 / 4), SCENE, seed=1, faults=faults)
    scores = [recon.metrics.psnr(pipeline(frame), SCENE) for frame in device.frames(6)]
    assert len(scores) + device.status()["dropped"] == 6
    assert np.min(scores) > least_db

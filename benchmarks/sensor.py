"""The block sensor: simulation speed, compressed against binned readout, and video."""

import argparse
import tempfile
from pathlib import Path

import common
import numpy as np

import recon
from camera_sim import BlockSensor, Pan
from camera_sim.sensor.block_sensor import RATIOS
from recon.metrics import psnr

FLAWS = {
    "pixel": {"read_noise_e": 2, "dead_fraction": 1e-3, "stuck_fraction": 1e-3, "hot_fraction": 1e-3},
    "adc": {
        "amplifier_gain": 1000,
        "sampling_capacitor_ff": 50,
        "comparator_offset_mv": 5,
        "comparator_hysteresis_mv": 2,
        "integrator_swing_v": 1.5,
    },
}
OUR_RATE = """
import time, camera_sim, scenarios.pictures
sensor, scene = camera_sim.BlockSensor(**{}), scenarios.pictures.builtin("camera", 256)
next(sensor.stream(scene))
start = time.perf_counter()
print(sum(1 for _ in sensor.stream(scene)) / (time.perf_counter() - start))
"""
EMVA_RATE = """
import time, emva1288.camera
camera = emva1288.camera.Camera(width=256, height=256, bit_depth=12)
radiance = camera.get_radiance_for(mean=2000)
start = time.perf_counter()
print(len([camera.grab(radiance) for _ in range(100)]) / (time.perf_counter() - start))
"""


def speed():
    common.header("Ratio", "The chip, frames/s", "Default noise", "Every flaw on")
    for ratio, name in RATIOS.items():
        options = [
            {"ratio": ratio, "frames": round(frames / ratio)} | flaws for frames, flaws in ((600, {}), (200, FLAWS))
        ]
        common.row(
            name,
            round(120 / ratio),
            *(round(float(common.process(OUR_RATE.format(each), threads=2)[0])) for each in options),
        )
    print(f"\nemva1288's camera: {float(common.process(EMVA_RATE, threads=2)[0]):.0f} frames/s")
    common.header("Frames", "simulate, s", "Peak MB")
    with tempfile.TemporaryDirectory() as folder:
        for frames in (480, 4800):
            wall, _, peak = common.fewphoton(
                "simulate", "block-sensor", "--set", f"instrument.frames={frames}", "-o", f"{folder}/m.h5", threads=2
            )
            common.row(frames, wall, round(peak))


def quality(pictures):
    common.header(
        "Picture",
        *(
            f"{name}{mode}"
            for name in RATIOS.values()
            for mode in ([""] if name == "1" else [" compressed", " binned"])
        ),
    )
    for name, truth in pictures.items():
        sensors = [
            BlockSensor(ratio=ratio, selection=mode)
            for ratio in RATIOS
            for mode in (["binned"] if ratio == 1 else ["random", "binned"])
        ]
        common.row(name, *(psnr(recon.reconstruct(sensor.acquire(truth)), truth) for sensor in sensors))


def video(pictures):
    common.header(
        "Picture", "Frame by frame, dB", "Together, dB", "`fast`, dB", "Still, ms", "`fast`, ms a frame", "Ratio"
    )
    for name, picture in pictures.items():
        frames, truths = zip(*BlockSensor(frames=160).stream(Pan(picture, (90, 210))), strict=True)
        truth, last = np.array(truths[-8:])[..., 0], frames[-8:]
        recon.reconstruct(recon.Measurement.of(frames[:2]), effort="fast")
        alone, still_s = common.timed(list, (recon.reconstruct(recon.Measurement.of([frame])).image for frame in last))
        together = recon.reconstruct(recon.Measurement.of(last))
        fast, fast_s = common.timed(recon.reconstruct, recon.Measurement.of(frames), effort="fast")
        scores = [psnr(images, truth) for images in (np.array(alone), together, fast.image[-8:])]
        common.row(name, *scores, round(still_s / 8e-3), fast_s / 160e-3, still_s / 8 / (fast_s / 160))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="*", type=Path, help="256 x 256; without any, only speed is measured")
    pictures = {path.stem: common.picture(path) for path in parser.parse_args().pictures}
    speed()
    if pictures:
        quality(pictures)
        video(pictures)


if __name__ == "__main__":
    main()

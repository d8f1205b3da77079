"""Designs beside the standard choices, on scenes that they weren't made on.

python benchmarks/design.py cameras PICTURE...     five cameras
python benchmarks/design.py alone PICTURE...       one detector at 64 x 64
python benchmarks/design.py kinds                  designs for beads and for text
python benchmarks/design.py set11 DATA [EFFORT...] signed patterns, on DATA/set11/*.png
python benchmarks/design.py protocols              the paper's CPMG protocol and the designed one
python benchmarks/design.py pulseq PYTHON          MRzero, installed for that interpreter, on the exported sequences
"""

import json
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from common import fewphoton, header, picture, row

# isort: split
import numpy as np
import tomli_w
from lab import block_scores

import recon
import scenarios
from mri_sim import Phantom, Pool, Tissue
from recon.metrics import psnr
from scenarios.batch.scores import scored
from scenarios.designers.plan import varied
from scenarios.pictures import builtin

OPTICS = dict(kind="single_pixel", block=8)
CAMERAS = {
    "8 x 8, 1/4, 1e3 photons": OPTICS | dict(ratio=1 / 4, photons_per_pixel=1e3),
    "8 x 8, 1/2, 1e4": OPTICS | dict(ratio=1 / 2, photons_per_pixel=1e4),
    "8 x 8, 1/4, 1e5": OPTICS | dict(ratio=1 / 4, photons_per_pixel=1e5),
    "sensor, 1/4": dict(kind="block_sensor", ratio=1 / 4),
    "sensor, 1/16": dict(kind="block_sensor", ratio=1 / 16),
}
ALONE = dict(kind="single_pixel", patterns="hadamard", ratio=1 / 4)
ONE_DETECTOR = {f"one detector, 1/4, {each:.0e}": ALONE | dict(photons_per_pixel=each) for each in (1e4, 1e5, 1e6, 1e7)}
ONE_DETECTOR["the same, 1e5, with 1,000 dark counts"] = ALONE | dict(photons_per_pixel=1e5, dark_counts=1e3)
FOLDER = Path(tempfile.mkdtemp())


def designed(**tables):
    """The given scenario, the designed one, and the seconds that the command took on two cores."""
    (path := FOLDER / "given.toml").write_text(tomli_w.dumps({"seed": 1, "design": {}} | tables))
    seconds = fewphoton("design", path, "-o", FOLDER / "design", threads=2)[0]
    return scenarios.load(path), scenarios.load(FOLDER / "design/scenario.toml"), seconds


def mean_psnr(camera, scenes):
    measurements = (camera.acquire(scene, seed) for seed, scene in enumerate(scenes))
    return float(np.mean([psnr(recon.reconstruct(m).image, s) for m, s in zip(measurements, scenes, strict=True)]))


def standards(camera, scenes):
    key, names = "selection", ("random", "binned")
    if camera.kind == "single_pixel":
        key, names = (
            "patterns",
            ("bernoulli" if camera.block else "hadamard-scrambled", "hadamard", "binned", "fourier"),
        )
    scores = dict.fromkeys(("random", "hadamard", "binned", "fourier"), "")
    for name in names:
        with suppress(recon.InputError):
            scores[name if name in scores else "random"] = mean_psnr(varied(camera, **{key: name}), scenes)
    return scores


def cameras(*paths, table=CAMERAS):
    def centre(image, side):
        top, left = (np.array(image.shape) - side) // 2
        return (part := image[top : top + side, left : left + side]) / part.max()

    header("Camera", "Random", "Hadamard", "Binned", "Fourier", "Designed", "Seconds")
    for name, instrument in table.items():
        scenes = [centre(picture(path), 128) for path in paths]
        if name in ONE_DETECTOR:
            scenes = [scene.reshape(64, 2, 64, 2).mean(axis=(1, 3)) for scene in scenes]
        given, ours, seconds = designed(instrument=instrument)
        row(name, *standards(given.instrument, scenes).values(), mean_psnr(ours.instrument, scenes), round(seconds))


def alone(*paths):
    cameras(*paths, table=ONE_DETECTOR)


def kinds():
    header("Camera", "Scenes", "Default", "General design", "Designed for them")
    for name in list(CAMERAS)[:4]:
        general = designed(instrument=CAMERAS[name])[1]
        for kind in ("beads", "text"):
            scenes = [builtin(kind, 128, variant) for variant in range(1, 7)]
            given, ours, _ = designed(instrument=CAMERAS[name], design={"scenes": kind})
            row(name, kind, *(mean_psnr(each.instrument, scenes) for each in (given, general, ours)))


def set11(data, *efforts):
    header("Ratio", "Effort", "PSNR", "Seconds")
    for ratio, count in {"10 %": 109, "25 %": 272}.items():
        seconds = designed(instrument=OPTICS | dict(block=33, measurements=count), design={"signed": True})[2]
        for effort in efforts or ["normal"]:
            row(ratio, effort, block_scores(data, np.load(FOLDER / "design/signed.npy"), effort, 0), round(seconds))


def protocols():
    header(
        "Phantom",
        "The paper's",
        "Designed",
        "Less, %",
        "Spacing, ms",
        "Echoes",
        "TR, s",
        "Averages",
        "Acceleration",
        "Seconds",
    )
    cases = [("cord", 128, 50, 1), ("cord-ex-vivo", 64, 50, 1), ("brain", 128, 100, 8), ("brain", 64, 100, 1)]
    for name, size, snr, coils in cases:
        instrument = dict(kind="cpmg", refocusing_deg=160, snr=snr, coils=coils)
        given, ours, seconds = designed(scene=dict(builtin=name, size=size), instrument=instrument)
        scanner = ours.instrument
        errors = []
        for each in (varied(given.instrument, snr=None, noise_sigma=scanner.noise_sigma), scanner):
            scores = []
            for variant in range(1, 7):
                phantom = given.scene.model_copy(update={"variant": variant}).specimen()
                frames, truths = zip(*each.stream(phantom, variant), strict=True)
                scores.append(scored(given, each.tissues(phantom), recon.Measurement.of(frames), truths, "auto")[0])
            errors.append(np.mean([score["mwf_rms_error"] for score in scores]))
        protocol = f"{1e3 * scanner.echo_spacing_s:.1f}", scanner.echoes, scanner.repetition_s, scanner.averages
        label = f"{name}, {size}, SNR {snr}, {coils} coil{'s' * (coils > 1)}"
        less = round(100 - 100 * errors[1] / errors[0])
        row(label, *(f"{each:.4f}" for each in errors), less, *protocol, scanner.acceleration, round(seconds))


def pulseq(python):
    header("Sequence", "T1, s", "T2, s", "B1", "Largest error, % of the first echo", "% of its own echo")
    cases = {"cpmg": {}, "cpmg-accelerated": {"instrument.acceleration": 1, "instrument.b1_spread": 0}}
    cases["cpmg-accelerated"] |= {"instrument.repetition_s": 1.2, "instrument.slice_profile": "sinc"}
    for name, keys in cases.items():
        keys |= {"scene.size": 8}
        scenarios.export(name, path := FOLDER / "scan.seq", overrides=keys)
        scenario = scenarios.load(name, keys)
        side_m = scenario.light().voxel_size_m[0]
        for t1_s, t2_s, b1 in [(1.7, 0.07, 1.0), (0.83, 0.075, 0.85), (1.0, 0.03, 1.0), (3.0, 0.6, 0.9)]:
            arguments = [path, t1_s, t2_s, b1, json.dumps([side_m] * 3)]
            script = Path(__file__).with_name("mrzero.py")
            printed = subprocess.run([python, script, *map(str, arguments)], capture_output=True, check=True).stdout
            theirs = np.reshape(json.loads(printed.splitlines()[-1]), (8, -1))[
                4
            ]  # the train that reads the centre of k-space
            scanner = varied(
                scenario.instrument, b1_map=np.full((2, 2), b1), slice_profile=None
            )  # MRzero has no slices
            voxel = Phantom(np.ones((2, 2)), {1: Tissue("water", (Pool(1, t1_s, t2_s),))})
            ours = np.abs(scanner.truth(voxel)[:, 0, 0])
            errors = 100 * np.abs(theirs - ours)
            row(
                name, t1_s, t2_s, b1, float(errors.max() / ours[0]), float((errors / ours)[ours > 0.02 * ours[0]].max())
            )


if __name__ == "__main__":
    {each.__name__: each for each in (cameras, alone, kinds, set11, protocols, pulseq)}[sys.argv[1]](*sys.argv[2:])

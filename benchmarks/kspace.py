"""Undersampled k-space. Each part prints a table; the first two need bart on PATH.

python benchmarks/kspace.py phantoms [NAME ...]   against BART's ESPIRiT and pics, on textured phantoms in 2-D and 3-D
python benchmarks/kspace.py real DATA             the same on real k-space, scored on readings that neither was shown
python benchmarks/kspace.py neighbours            a volume solved whole, and slice by slice
python benchmarks/kspace.py volume                the time and memory of 192 x 192 x 48 voxels, on all cores
"""

import contextlib
import math
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from common import fewphoton, header, row, timed  # isort: skip

import numpy as np

import recon
from mri_sim import CpmgScanner, phantom
from recon.measurement import FourierOperator, GaussianNoise, Measurement
from recon.measurement.operators.fourier import from_kspace, to_kspace
from recon.metrics import psnr

# The phantom, its side, its slices, and the SNR.
SCANS = {"cord": ("cord", 96, 1, 50), "brain": ("brain", 96, 1, 100)}
SCANS |= {"brain-3d": ("brain", 48, 24, 100)}


def scanned(name, size, slices, snr):
    scanner = CpmgScanner(coils=8, acceleration=4, snr=snr, refocusing_deg=160)
    ((frame, truth),) = scanner.stream(subject := phantom(name, size, slices=slices), 1)
    return scanner, subject, Measurement.of([frame]), truth


def write_cfl(name, array):
    """`array` has BART's axes in reverse."""
    Path(f"{name}.hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape[::-1]))}\n")
    array.astype(np.complex64).tofile(f"{name}.cfl")


def bart(*arguments):
    """Its CPU seconds."""
    before = sum(os.times()[2:4])
    subprocess.run(["bart", *map(str, arguments)], check=True, capture_output=True)
    return sum(os.times()[2:4]) - before


def pics(space, coils, settings, *options):
    """The coils' images [component, coil, *space] from the files k and first, and the CPU seconds."""
    seconds = 0
    if coils == 1:
        write_cfl("maps", np.ones(space))
    else:
        seconds = bart(
            "ecalib", "-m", settings["sets"], "-k", settings["kernel"], "-c", settings["crop"], "first", "maps"
        )
    seconds += bart("pics", "-S", "-e", "-i", settings["iterations"], *options, "k", "maps", "x")
    maps = np.fromfile("maps.cfl", np.complex64).reshape(-1, coils, *space)
    images = np.fromfile("x.cfl", np.complex64).reshape(-1, len(maps), *space)
    return np.einsum("ks...,sc...->kc...", images, maps), seconds


def tuned(run, choices):
    """Setting by setting, from the first value of each. Of the iterations, the fewest that lose under 0.1 dB."""
    best, tried = {name: values[0] for name, values in choices.items()}, {}

    def score(settings):
        if (key := tuple(settings.values())) not in tried:
            try:
                tried[key] = run(settings)
            except subprocess.CalledProcessError:  # such as a kernel that is larger than the centre
                tried[key] = -np.inf, 0
        return tried[key][0]

    for name, values in choices.items():
        options = [best | {name: value} for value in sorted(values)]
        top = max(map(score, options))
        best = next(each for each in options if score(each) >= top - 0.1 * (name == "iterations"))
    return *tried[tuple(best.values())], ", ".join(f"{name} {value}" for name, value in best.items())


def ours(measurement):
    """The estimate, and the CPU seconds of the command and of the call."""
    recon.write("m.h5", measurement)
    command = min(fewphoton("reconstruct", "m.h5", "-o", "e.npy")[1] for _ in range(2))
    estimate, call = min((timed(recon.reconstruct, measurement) for _ in range(2)), key=lambda each: each[1])
    return estimate, command, call


def phantoms(*names):
    """BART gets whitened data and a basis of the true trains, and its prior is locally low rank."""
    header("Scan", "SNR", "pics, dB", "CPU s", "Its settings", "auto, dB", "CPU s, command", "CPU s, Python")
    for name in names or SCANS:
        scanner, subject, measurement, truth = scanned(*SCANS[name])
        space = truth.shape[:-1]
        colouring = np.linalg.cholesky(scanner.noise_covariance(1.0))
        recon.write("m.h5", measurement)
        fewphoton("export", "m.h5", "-o", "raw.cfl")
        kspace = np.linalg.inv(colouring) @ np.fromfile("raw.cfl", np.complex64).reshape(
            scanner.echoes, scanner.coils, -1
        )
        write_cfl("k", kspace := kspace.reshape(scanner.echoes, 1, scanner.coils, -1, *space[-2:]))
        write_cfl("first", kspace[0, 0])
        curves = scanner.images(subject.maps).reshape(scanner.echoes, -1)
        basis = np.linalg.eigh(curves @ curves.T)[1].T[::-1]

        def run(settings, basis=basis, colouring=colouring, truth=truth, space=space):
            write_cfl("basis", (own := basis[: settings["rank"]]).reshape(len(own), -1, 1, 1, 1, 1, 1))
            axes = 2 ** len(space) - 1
            prior = "-R", f"L:{axes}:{axes}:{settings['weight']}", "-b", settings["block"], "-B", "basis"
            coils, seconds = pics(space, len(colouring), settings, *prior)
            echoes = np.einsum("ke,dc,kc...->d...e", own, colouring, coils, optimize=True)
            return psnr(np.linalg.norm(echoes, axis=0), truth), seconds

        choices = {"sets": [1, 2], "kernel": [4, 3, 5], "crop": [0.8, 0], "rank": [4, 3]}
        choices |= {"weight": [0.004, 0.001, 0.002, 0.008, 0.016], "block": [8, 4], "iterations": [25, 50, 100]}
        theirs = tuned(run, choices)
        estimate, *seconds = ours(measurement)
        row(name, SCANS[name][3], *theirs, psnr(estimate.image, truth), *seconds)


def split(frame, acceleration):
    """What is shown, [ky, kx]: a tenth less than was read, or some lines at random. Both keep the centre."""
    read = frame.used[0, 0]
    rng = np.random.default_rng(1)
    ky, kx = np.ix_(*(np.abs(np.arange(side) - side // 2) for side in read.shape))
    if not acceleration:
        return read & ((rng.random(read.shape) > 0.1) | (ky <= 10) & (kx <= 10))
    lines = np.argsort(np.where(ky[:, 0] <= 8, 0, rng.random(len(read)) * (0.15 + 2 * ky[:, 0] / len(read))))
    return read & np.isin(np.arange(len(read)), lines[: round(len(read) / acceleration)])[:, None]


def real(data):
    """The score is the hidden readings' energy over that of the error in predicting them, so their own noise bounds it."""
    header(
        "File", "Shown", "pics, dB", "CPU s", "Its settings", "auto, dB", "CPU s, command", "CPU s, Python", "Bound, dB"
    )
    files = {"bart_brain.cfl": (0, None), "siemens_gre.dat": (0, 3), "bruker_rare": (9, 2), "bruker_flash": (0, 2)}
    for name, (number, acceleration) in files.items():
        whole = recon.import_readings(Path(data, "scanners", name))
        frame = whole[number]
        kspace, shown = frame.readings[0].astype(complex), split(frame, acceleration)
        hidden = frame.used[0, 0] & ~shown

        def score(predicted, kspace=kspace, hidden=hidden):
            return 20 * math.log10(np.linalg.norm(kspace[:, hidden]) / np.linalg.norm((predicted - kspace)[:, hidden]))

        def run(settings, kspace=kspace, shown=shown, score=score):
            prior = "-R", f"{settings['prior']}:3:0:{settings['weight']}"
            coils, seconds = pics(kspace.shape[1:], len(kspace), settings, *prior)
            predicted = to_kspace(coils[0]).astype(complex)  # BART has a scale and a phase of its own
            gain = np.vdot(predicted[:, shown], kspace[:, shown]) / (np.linalg.norm(predicted[:, shown]) ** 2 or 1)
            return score(gain * predicted), seconds

        for file in ("k", "first"):
            write_cfl(file, (kspace * shown)[:, None] / np.abs(kspace).max())
        choices = {"sets": [1, 2], "kernel": [6, 4], "crop": [0.8, 0, 0.95]} if len(kspace) > 1 else {}
        choices |= {"weight": [0.01, 0.0001, 0.0003, 0.001, 0.003, 0.03, 0.1, 0.3], "iterations": [100, 25, 50, 200]}
        theirs = max(tuned(run, {"prior": [prior]} | choices) for prior in "WT")
        valid = np.broadcast_to(shown, (1, *frame.readings.shape))
        operator = FourierOperator(frame.setup.operator.shape, len(kspace))
        estimate, *seconds = ours(Measurement(frame.readings * valid, operator, GaussianNoise(), valid))
        predicted = estimate.operator.forward(estimate.image[None])[0]
        bound = 10 * math.log10(np.mean(np.abs(kspace[:, hidden]) ** 2) / (2 * estimate.noise.sigma**2))
        row(name, f"{shown.mean():.0%}", *theirs, score(predicted), *seconds, bound)


def plane_by_plane(measurement):
    """The usual way: transform along the readout, and solve each plane of kz and ky as a scan of its own."""
    operator = measurement.operator
    echoes, *sides, width = operator.shape
    valid = np.zeros((echoes, operator.coils, *sides), bool)
    where = operator.lines[:, 0], slice(None), *operator.lines[:, 1:].T
    valid[where] = True
    planes = np.zeros((width, *valid.shape), np.complex64)
    for plane, lines in zip(planes, np.moveaxis(from_kspace(measurement.readings[0], (-1,)), -1, 0), strict=True):
        plane[where] = lines
    scan = replace(
        measurement,
        readings=planes,
        operator=FourierOperator((echoes, *sides), operator.coils),
        valid=np.broadcast_to(valid, planes.shape),
        numbers=None,
        timestamps_ns=None,
    )
    return np.moveaxis(recon.reconstruct(scan, neighbours=False).image, 0, 2)


def neighbours():
    header("Scan", "SNR", "Whole, dB", "Each plane a scan of its own", "Whole, but the prior takes each slice alone")
    for name, snr in (("brain", 100), ("brain", 50), ("cord", 50)):
        *_, measurement, truth = scanned(name, 96, 32, snr)
        images = (
            recon.reconstruct(measurement),
            plane_by_plane(measurement),
            recon.reconstruct(measurement, neighbours=False),
        )
        row(name, snr, *(psnr(np.asarray(each), truth) for each in images))


def volume():
    header("Output", "Seconds", "CPU s", "Peak MB")
    fewphoton("simulate", "cpmg-3d", "--set=scene.size=192", "--set=scene.slices=48", "-o", "m.h5")
    for output in ("e.npy", "e.nii.gz"):
        row(output, *fewphoton("reconstruct", "m.h5", "-o", output, threads=os.cpu_count()))


if __name__ == "__main__":
    arguments = [Path(each).resolve() if sys.argv[1] == "real" else each for each in sys.argv[2:]]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        {"phantoms": phantoms, "real": real, "neighbours": neighbours, "volume": volume}[sys.argv[1]](*arguments)

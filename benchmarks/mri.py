"""MRI against its peers. Each part prints a table.

python benchmarks/mri.py table DATA   the joint-sparse paper's Table II, on our phantoms and a real cord (needs bm4d)
python benchmarks/mri.py speed        echo trains against torchsim, and the fit against qmrpy and SciPy
"""

import itertools
import sys
from pathlib import Path

from common import header, row, timed  # isort: skip

import numpy as np

import recon
from mri_sim import CpmgScanner, echo_trains, phantom
from recon.measurement.echoes.trains import trains_at
from recon.metrics import ssim

PAPER = {"cord": {20: 0.92, 30: 0.85}, "cord-ex-vivo": {20: 0.90, 30: 0.84}}


def scan(scanner, scene):
    ((frame, truth),) = scanner.stream(scene, 1)
    return recon.Measurement.of([frame]), truth


def table(data):
    """The paper's scans aren't public. The real cord brings its own noise, which counts as part of its truth."""
    import bm4d
    import scipy.io

    real = scipy.io.loadmat(Path(data) / "mri/cord_32echo.mat")["MET2data"][:, :, 0]
    methods = ["linear", "ksvd", "joint-dl", "auto"]
    header("Scene", "Sigma of 255", "Paper", *methods, "BM4D")
    scenes = {"cord": phantom("cord"), "cord-ex-vivo": phantom("cord-ex-vivo"), "real cord": real / real.max()}
    for (name, scene), sigma in itertools.product(scenes.items(), (10, 20, 30)):
        noise = sigma / 255 * float(np.abs(scan(CpmgScanner(), scene)[1]).max())
        measurement, truth = scan(CpmgScanner(noise_sigma=noise), scene)
        images = [recon.reconstruct(measurement, method).image for method in methods]
        profile = bm4d.BM4DProfile()
        profile.num_threads = 1
        parts = [bm4d.bm4d(part, noise, profile) for part in (images[0].real, images[0].imag)]
        scores = [f"{ssim(image, truth):.3f}" for image in (*images, parts[0] + 1j * parts[1])]
        row(name, sigma, PAPER.get(name, {}).get(sigma, ""), *scores)


def scipy_fit(signal, bases, factor):
    """The same steps as `recon.fit`'s spectrum, with SciPy's NNLS."""
    from scipy.optimize import brentq, minimize_scalar, nnls

    search = minimize_scalar(
        lambda at: nnls(bases[round(at)], signal)[1], bounds=(0, len(bases) - 1), options={"xatol": 1}
    )
    basis = bases[round(search.x)]
    padded = np.concatenate([signal, np.zeros(basis.shape[1])])

    def spectrum(weight):
        return nnls(np.vstack([basis, np.exp(weight) * np.eye(basis.shape[1])]), padded)[0]

    def excess(weight):
        return np.sum((basis @ spectrum(weight) - signal) ** 2) / search.fun**2 - factor

    return spectrum(brentq(excess, -12, 0, xtol=0.1))


def speed():
    import torch
    import torchsim
    from qmrpy.models import T2DECAESMap, T2MultiComponent

    torch.set_num_threads(1)
    rng, times = np.random.default_rng(0), 0.01 * np.arange(1, 33)
    t1, t2, b1 = rng.uniform([0.5, 0.02, 0.6], [2, 0.2, 1], (65536, 3)).T
    header("Job", "Peer", "Peer, us per voxel", "Ours", "Ratio")

    def compare(job, peer, theirs, ours):
        row(job, peer, 1e6 * theirs, 1e6 * ours, theirs / ours)

    ours = min(timed(echo_trains, t1, t2, b1, echoes=32, echo_spacing_s=0.01)[1] for _ in range(3))
    options = {
        "flip": np.full(32, 180.0),
        "phases": np.zeros(32),
        "ESP": 10.0,
        "T1": 1e3 * t1,
        "T2": 1e3 * t2,
        "B1": b1,
    }
    theirs = min(timed(torchsim.fse_sim, **options, states=33)[1] for _ in range(2))
    compare("32 echoes", "torchsim", theirs / len(t1), ours / len(t1))

    clean = np.array([0.15, 0.85]) @ trains_at(times, 1.0, [0.015, 0.08], 150 / 180)
    signals = np.abs(clean + clean[0] / 200 * (rng.normal(size=(20000, 32)) + 1j * rng.normal(size=(20000, 32))))
    recon.fit(signals[:10], times)
    maps, ours = timed(recon.fit, signals, times)
    bases = trains_at(times, 1.0, maps.spectrum_t2_s, np.arange(60, 181)[:, None] / 180).swapaxes(1, 2).copy()
    scipy_fit(signals[0], bases, maps.options.misfit_factor)
    theirs = timed(lambda: [scipy_fit(each, bases, maps.options.misfit_factor) for each in signals[:500]])[1] / 500
    compare("fit", "SciPy loop", theirs, ours / len(signals))
    plain, full = (
        T2MultiComponent(te_ms=1e3 * times),
        T2DECAESMap(n_te=32, te_ms=10, n_t2=40, t2_range_ms=(8, 2000), reg="chi2", chi2_factor=1.005),
    )
    for peer, each in {
        "qmrpy: angle and regularisation": full.fit,
        "qmrpy: qMRLab's regularisation, no angle": lambda signal: plain.fit(
            1000 * signal, regularization_mode="qmrlab_regnnls"
        ),
        "qmrpy: neither": plain.fit,
    }.items():
        count = 2 if each == full.fit else 50
        compare("fit", peer, timed(list, map(each, signals[:count]))[1] / count, ours / len(signals))


if __name__ == "__main__":
    {"table": table, "speed": speed}[sys.argv[1]](*sys.argv[2:])

"""T2 and myelin-water maps. Each part prints a table.

python benchmarks/fit.py bias [VARIANT ...]   the fraction's bias and coverage, with sinc pulses that the fit isn't told
python benchmarks/fit.py maps [VARIANT]       its error after `linear` and after `auto`
python benchmarks/fit.py lesions              the contrast that denoising leaves to small lesions, beside MP-PCA (needs dipy)
python benchmarks/fit.py nist DATA            single T2s of the NIST/ISMRM system phantom
python benchmarks/fit.py large                time and memory for a whole brain, on two threads
"""

import itertools
import sys
import tempfile
from pathlib import Path

from common import fewphoton, header, row  # isort: skip

import numpy as np

import recon
from mri_sim import CpmgScanner, phantom
from recon.formats.stacks import read_stack
from recon.measurement.echoes.trains import trains_at
from recon.relaxometry.scoring import map_metrics

PHANTOMS = {"brain": 0.01, "cord": 0.006738, "cord-ex-vivo": 0.006738}  # with their echo spacings
CERTIFIED_MS = {
    "3T": [581.3, 403.5, 278.1, 190.94, 133.27, 96.89, 64.07, 46.42, 31.97, 22.56, 15.813, 11.237, 7.911, 5.592],
    "1.5T": [939.4, 594.3, 416.5, 267.0, 184.9, 140.6, 91.76, 64.84, 45.28, 30.62, 19.76, 15.99, 10.47, 8.15],
}
FIRST_AND_SIXTH = {  # the centres of two opposite spheres, as column + row j
    "nist_philips_3T": (94.1 + 52.8j, 101 + 128.7j),
    "nist_philips_1.5T": (97.5 + 57j, 94 + 133.8j),
    "nist_ge_1.5T": (127.7 + 76.5j, 127.7 + 178.7j),
}


def nervous_scores(scanner, subject, method, seed):
    image = recon.reconstruct(scanner.acquire(subject, seed), method).image
    metrics = map_metrics(recon.fit(image, scanner.echo_times_s), subject.maps)
    return metrics["mwf_rms_error"], {name: each for name, each in metrics["tissues"].items() if each["is_nervous"]}


def coverage(tissues):
    return np.average([each["mwf_coverage"] for each in tissues], weights=[each["voxels"] for each in tissues])


def bias(*variants):
    """Constants were set on variants 0 to 3."""
    header("Phantom", "Slice ratio", "Largest bias in a tissue", "In", "Lesion's bias", "Covered, %")
    for (name, spacing_s), ratio in itertools.product(PHANTOMS.items(), (1.0, 1.5, 3.0)):
        pulses = {"slice_profile": "sinc", "time_bandwidth": 3.2, "slice_ratio": ratio, "b1_spread": 0.2}
        scanner = CpmgScanner(echo_spacing_s=spacing_s, snr=100, **pulses)
        runs = [
            nervous_scores(scanner, phantom(name, 192, variant=variant), "linear", variant)[1]
            for variant in map(int, variants or (10, 11, 12))
        ]
        worst = max(
            ((each["mwf_bias"], tissue) for run in runs for tissue, each in run.items()), key=lambda x: abs(x[0])
        )
        lesion = max((run["lesion"]["mwf_bias"] for run in runs), key=abs)
        covered = [100 * coverage(run.values()) for run in runs]
        row(name, ratio, f"{worst[0]:+.3f}", worst[1], f"{lesion:+.3f}", f"{min(covered):.0f} to {max(covered):.0f}")


def maps(variant=10):
    header("Phantom", "SNR", "Method", "RMS error", "Largest bias in a tissue", "Lesion", "True")
    for (name, spacing_s), snr, method in itertools.product(PHANTOMS.items(), (200, 50), ("linear", "auto")):
        scanner = CpmgScanner(echo_spacing_s=spacing_s, snr=snr, refocusing_deg=150)
        error, tissues = nervous_scores(scanner, phantom(name, variant=int(variant)), method, 1)
        worst = max((each["mwf_bias"] for each in tissues.values()), key=abs)
        true = tissues["lesion"]["true_mwf"]
        row(name, snr, method, *(f"{each:.3f}" for each in (error, worst, true + tissues["lesion"]["mwf_bias"], true)))


def lesions():
    """Discs where the fraction falls from 0.14 to 0.04. It is read linearly, so that the fit has no part in the score."""
    from dipy.denoise.localpca import mppca
    from scipy.ndimage import gaussian_filter

    rng = np.random.default_rng(7)
    widths = np.zeros((96, 96), int)
    for number, (down, across) in enumerate(6 + 12 * np.argwhere(np.ones((8, 8))) + rng.integers(-2, 2, (64, 2))):
        width = 1 + number % 3
        widths[down : down + width, across : across + width] = width
    rough = gaussian_filter(rng.normal(size=(3, 96, 96)), (0, 2, 2))
    density, myelin, slow = rough / rough.std()
    true = np.where(widths, 0.04, 0.14 + 0.02 * myelin)
    amounts = np.stack([true, (1 - true) * (0.5 - 0.1 * slow), (1 - true) * (0.5 + 0.1 * slow)], axis=-1)
    pools = trains_at(0.008 * np.arange(1, 41), 1.0, [0.014, 0.055, 0.095], 0.88)
    clean = (1 + 0.04 * density[..., None]) * amounts @ pools
    header("SNR", "Method", "Contrast kept: 1 pixel", "2 x 2", "3 x 3", "RMS error around them")
    for snr in (200, 100, 50):
        noisy = np.abs(clean + clean[..., 0].mean() / snr * rng.normal(size=(*clean.shape, 2)) @ [1, 1j])
        peer = mppca(noisy[:, :, None], patch_radius=np.array([3, 3, 0]))[:, :, 0]
        for method, image in {"MP-PCA": peer, "auto": recon.denoise(noisy).image}.items():
            found = image @ np.linalg.pinv(pools)
            found = found[..., 0] / found.sum(axis=-1)
            falls = [
                [each[widths == 0].mean() - each[widths == at].mean() for at in (1, 2, 3)] for each in (found, true)
            ]
            row(snr, method, *np.divide(*falls), f"{np.sqrt(np.mean((found - true)[widths == 0] ** 2)):.4f}")


def spheres(shape, first, sixth):
    """Labels 1 to 14: an outer ring of ten spheres, and an inner one of four."""
    outer = np.exp(2j * np.pi * np.arange(10) / 10)
    inner = 0.566 * np.exp(1j * np.pi * np.array([-0.25, 0.25, 0.75, -0.75]))
    radius = (first - sixth) / 2
    centres = (first + sixth) / 2 + radius * np.append(outer, inner)
    down, across = np.indices(shape[:2])
    distances = np.abs((across + 1j * down)[..., None] - centres)
    return np.where(distances.min(axis=-1) < 0.08 * abs(radius), 1 + distances.argmin(axis=-1), 0)


def nist(data):
    names, columns = [], []
    for name, ends in FIRST_AND_SIXTH.items():
        series = read_stack(Path(data, "scanners", name), is_series=True)
        images, times = series.array[:, :, 0], series.echo_times_s
        labels = spheres(images.shape, *ends)
        whole, dropped = (
            1e3
            * np.array([each["t2_s"] for each in recon.fit_by_region(recon.fit(images[..., at:], times[at:]), labels)])
            for at in (0, 1)
        )
        certified = CERTIFIED_MS[name.split("_")[-1]]
        names += [f"{name.removeprefix('nist_')}: certified, ms", "Error, %", "Moves by, %"]
        columns += [[f"{each:g}" for each in certified]]
        columns += [[f"{each:+.1f}" for each in 100 * (ratios - 1)] for ratios in (whole / certified, dropped / whole)]
    header(*names)
    for cells in zip(*columns, strict=True):
        row(*cells)


def large():
    """Each slice is another variant of the brain, with sinc pulses, an uneven B1 and the floor of 8 coils."""
    import nibabel

    scanner = CpmgScanner(echoes=48, echo_spacing_s=0.008, slice_profile="sinc", slice_ratio=1.5, b1_spread=0.2)
    rng = np.random.default_rng(0)
    series = np.empty((240, 240, 48, 48), np.float32)
    for depth in range(48):
        clean = np.moveaxis(scanner.images(phantom("brain", 240, variant=depth).maps), 0, -1)
        series[:, :, depth] = np.sqrt(rng.noncentral_chisquare(16, (clean / 0.003) ** 2))
    header("Stored as", "Voxels fitted", "Wall s", "CPU s", "Peak MB")
    with tempfile.TemporaryDirectory() as folder:
        path, output = Path(folder, "brain.nii.gz"), Path(folder, "maps")
        for kind in (np.float32, np.int16):
            nibabel.save(nibabel.Nifti1Image(series, np.eye(4), dtype=kind), path)
            figures = fewphoton("fit", path, "-o", output, "--echo-spacing-ms", 8, threads=2)
            row(kind.__name__, f"{int(nibabel.load(output / 'mask.nii.gz').get_fdata().sum()):,}", *figures)


if __name__ == "__main__":
    {"bias": bias, "maps": maps, "lesions": lesions, "nist": nist, "large": large}[sys.argv[1]](*sys.argv[2:])

"""Table I of the joint-sparse paper, on whichever CAVE scenes are in a folder: PSNR / SSIM / CPU seconds.

BM4D is slow, so it runs on a central crop, with `auto` scored there beside it, and its time is scaled to the whole cube.
"""

import argparse
import multiprocessing
from pathlib import Path

import common
import numpy as np

import recon
from recon.formats.stacks import read_stack
from recon.metrics import psnr, ssim

PAPER = {  # SSIM of its method, K-SVD and BM4D, each at sigma 30 and 50
    "balloons": (0.86, 0.75, 0.82, 0.67, 0.84, 0.70),
    "pompoms": (0.86, 0.76, 0.81, 0.67, 0.84, 0.71),
    "cd": (0.86, 0.73, 0.81, 0.65, 0.84, 0.69),
    "clay": (0.77, 0.60, 0.75, 0.57, 0.76, 0.59),
    "chart": (0.75, 0.59, 0.74, 0.57, 0.74, 0.57),
    "feathers": (0.80, 0.66, 0.77, 0.61, 0.79, 0.64),
    "glass": (0.82, 0.68, 0.79, 0.64, 0.81, 0.67),
    "sponges": (0.87, 0.74, 0.82, 0.58, 0.85, 0.63),
    "flowers": (0.79, 0.58, 0.74, 0.57, 0.76, 0.58),
    "bead": (0.71, 0.59, 0.73, 0.58, 0.71, 0.59),
}
METHODS = ("auto", "joint-dl", "ksvd", "kronecker", "joint-wavelet")


def cell(image, truth, seconds=None):
    by_band = np.mean([psnr(image[..., band], truth[..., band], 255) for band in range(truth.shape[2])])
    return f"{by_band:.2f} / {ssim(image, truth, 255):.3f}" + ("" if seconds is None else f" / {seconds:.1f}")


def line(case):
    import bm4d

    name, path, sigma, crop = case
    truth = read_stack(path).array.astype(float)
    truth *= 255 / truth.max()
    noisy = np.random.default_rng(0).normal(truth, sigma)
    for method in METHODS:
        recon.denoise(noisy[:16, :16, :3], method)
    runs = [common.timed(recon.denoise, noisy, method) for method in METHODS]
    centre = tuple(slice(max(0, side - crop) // 2, (side + crop) // 2) for side in truth.shape[:2])
    profile = bm4d.BM4DProfile()
    profile.num_threads = 1
    theirs, seconds = common.timed(bm4d.bm4d, noisy[centre] / 255, sigma / 255, profile)
    return (
        name,
        sigma,
        " / ".join(f"{value:.2f}" for value in PAPER[name][sigma == 50 :: 2]),
        *(cell(result.image, truth, cpu) for result, cpu in runs),
        cell(255 * theirs, truth[centre], seconds * truth.size / theirs.size),
        cell(runs[0][0].image[centre], truth[centre]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds .mat cubes or folders of bands, named after their scenes")
    parser.add_argument("--crop", type=int, default=64, help="the side of BM4D's crop")
    options = parser.parse_args()
    scenes = [(name, path) for name in PAPER for path in sorted(options.folder.glob(f"{name}*"))]
    common.header(
        "Scene",
        "Sigma",
        "Paper's SSIM: its own / K-SVD / BM4D",
        *(f"`{name}`" for name in METHODS),
        "BM4D, crop",
        "`auto`, crop",
    )
    with multiprocessing.get_context("spawn").Pool() as pool:
        for cells in pool.imap(line, [(*scene, sigma, options.crop) for scene in scenes for sigma in (30, 50)]):
            common.row(*cells)


if __name__ == "__main__":
    main()

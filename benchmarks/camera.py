"""`auto` at its untrained efforts, beside total variation tuned against the truth and, with --bm3d, ADMM around bm3d."""

import argparse
import tempfile
from pathlib import Path

import common
import numpy as np
from skimage.restoration import denoise_tv_chambolle

import recon
from camera_sim import SinglePixelCamera
from recon.metrics import psnr

CASES = [
    (0.5, 1e3, 0.12, 12),
    (0.5, 1e4, 0.06, 12),
    (0.25, 1e5, 0.03, 16),
]  # ratio, photons; bm3d's last sigma and calls
EFFORTS = ("fast", "normal")


class Admm:
    """Plug-and-play ADMM, with each block's weighted least squares solved exactly."""

    def __init__(self, measurement):
        operator, counts = measurement.operator, measurement.readings[0, 0]
        spread = np.sqrt(np.maximum(counts.mean(axis=1, keepdims=True), 1))
        matrices = operator.gain * operator.levels(0, slice(None)) / spread[..., None]
        self.grid = operator.grid
        self.values, self.vectors = np.linalg.eigh(matrices.swapaxes(1, 2) @ matrices)
        self.pull = np.einsum("bmp,bm->bp", matrices, counts / spread)
        self.start = self.grid.paste((counts.sum(axis=1) / spread[:, 0] / matrices.sum(axis=(1, 2)))[None, :, None])[0]

    def run(self, image, denoise, sigmas):
        dual = np.zeros_like(image)
        for sigma in sigmas:
            target = self.pull + self.grid.cut((image - dual)[None])[0] / sigma**2
            rotated = np.einsum("bpq,bp->bq", self.vectors, target) / (self.values + sigma**-2)
            noisy = self.grid.paste(np.einsum("bpq,bq->bp", self.vectors, rotated)[None])[0] + dual
            image = denoise(noisy, sigma)
            dual = noisy - image
        return np.maximum(image, 0)

    def total_variation(self, strength):
        def prox(image, sigma):
            return denoise_tv_chambolle(image, strength * sigma**2, max_num_iter=40, eps=1e-5)

        return self.run(self.start, prox, [0.07] * 50)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="+", type=Path)
    parser.add_argument("--bm3d", action="store_true", help="takes about a minute a case")
    options = parser.parse_args()
    common.header("Picture", "Ratio", "Photons", "TV", *EFFORTS, *["bm3d", "bm3d CPU / command CPU"] * options.bm3d)
    scores, seconds = [], []
    for path in options.pictures:
        truth = common.picture(path)
        for ratio, photons, last_sigma, calls in CASES:
            measurement = SinglePixelCamera(ratio=ratio, photons_per_pixel=photons).acquire(truth)
            recon.reconstruct(measurement, effort="fast")
            admm = Admm(measurement)
            smooth = max(
                (admm.total_variation(strength) for strength in np.geomspace(3, 48, 7)),
                key=lambda image: psnr(image, truth),
            )
            runs = [common.timed(recon.reconstruct, measurement, effort=effort) for effort in EFFORTS]
            line = [psnr(smooth, truth), *(psnr(estimate, truth) for estimate, _ in runs)]
            if options.bm3d:
                image, theirs = common.timed(admm.run, smooth, common.bm3d, np.geomspace(0.15, last_sigma, calls))
                with tempfile.TemporaryDirectory() as folder:
                    recon.write(f"{folder}/m.h5", measurement)
                    line += [
                        psnr(image, truth),
                        theirs / common.fewphoton("reconstruct", f"{folder}/m.h5", "-o", f"{folder}/e.npy")[1],
                    ]
            scores.append(line)
            seconds.append([cpu for _, cpu in runs])
            common.row(path.stem, ratio, f"{photons:g}", *line)
    common.row("Mean", "", "", *np.mean(scores, axis=0))
    common.row("Solver CPU, s", "", "", "", *np.mean(seconds, axis=0))


if __name__ == "__main__":
    main()

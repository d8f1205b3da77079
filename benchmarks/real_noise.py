"""`denoise` with no options on real noise, and its time beside one call of bm3d.

python benchmarks/real_noise.py [FOLDER ...], each with pairs of NAME_noisy.png and NAME_mean.png
"""

import sys
import tempfile
from pathlib import Path

import common
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

import recon
from recon.metrics import psnr
from scenarios.pictures import builtin


def pairs(folder):
    """The blur's width is picked against the mean of many exposures."""
    scores = []
    for path in sorted(folder.glob("*_noisy.png")):
        noisy, mean = (np.asarray(Image.open(each)) for each in (path, str(path).replace("_noisy.", "_mean.")))
        blurs = (gaussian_filter(noisy / 255, width, axes=(0, 1)) for width in (0.5, 0.7, 1, 1.4, 2, 2.8, 4))
        image = recon.denoise(noisy).image
        blur, ours = max(psnr(each, mean / 255, 1) for each in blurs), psnr(image / 255, mean / 255, 1)
        scores.append([blur, ours, ours - blur, 100 * abs(image.mean(dtype=float) / noisy.mean() - 1)])
    common.row(folder.name, len(scores), *np.mean(scores, 0)[:3], np.min(scores, 0)[2], np.max(scores, 0)[3])


def times():
    rng = np.random.default_rng(0)
    scene = builtin("camera", 512) / 255
    inputs = {
        "512 x 512, Gaussian": rng.normal(scene, 0.05),
        "512 x 512, 0.1 counts": rng.poisson(0.1 * scene),
        "512 x 512, 30 counts": rng.poisson(30 * scene),
        "512 x 512, sCMOS": rng.normal(2 * rng.poisson(100 * scene) + 100, 3),
        "512 x 512, correlated": scene + gaussian_filter(rng.normal(0, 0.1, scene.shape), 0.7),
    }
    for channels in (512, 2048):
        decay = scene[::16, ::16, None] ** (1 + np.linspace(0, 1, channels))
        inputs[f"32 x 32 x {channels}, Gaussian"] = rng.normal(decay, 0.1)
        inputs[f"32 x 32 x {channels}, counts"] = rng.poisson(10 * decay)
    peer = min(common.timed(common.bm3d, inputs["512 x 512, Gaussian"], 0.05)[1] for _ in range(2))
    common.header("Input", "Python, CPU s", "Command, CPU s", f"bm3d's {peer:.1f} s over Python's")
    with tempfile.TemporaryDirectory() as folder:
        for name, noisy in inputs.items():
            np.save(f"{folder}/in.npy", noisy)
            seconds = min(common.timed(recon.denoise, noisy)[1] for _ in range(3))
            command = min(
                common.fewphoton("denoise", f"{folder}/in.npy", "-o", f"{folder}/out.npy")[1] for _ in range(2)
            )
            common.row(name, seconds, command, f"{peer / seconds:.1f}" if noisy.ndim == 2 else "")


if __name__ == "__main__":
    common.header("Folder", "Pictures", "Tuned blur, dB", "`denoise`, dB", "Mean gain", "Worst", "Light off by, %")
    for name in sys.argv[1:]:
        pairs(Path(name))
    times()

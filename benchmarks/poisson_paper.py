"""Table 1 and the colour figures of the Poisson dictionary-learning paper, beside its printed values.

The folder holds house.png, saturn.png, peppers.png and kodim03.png. Columns marked * pick lambda against the truth.
"""

import argparse
import itertools
import multiprocessing
import sys
from dataclasses import replace
from pathlib import Path

import common
import numpy as np
import skimage.data

import recon
from camera_sim import SinglePixelCamera
from recon.metrics import psnr
from recon.solvers.published.counts import Counts
from recon.solvers.published.poisson_dl import PENALTIES

PAPER = {  # its method and SPIRAL-TAP, for peaks 3, 7 and 10, each at ratios 0.2, 0.5 and 0.8
    "house": (
        [23.73, 24.07, 24.11, 23.73, 24.14, 24.15, 24.11, 24.12, 24.12],
        [19.70, 20.91, 22.41, 19.70, 20.91, 22.42, 19.71, 20.91, 22.41],
    ),
    "saturn": (
        [29.48, 29.79, 29.82, 30.09, 30.19, 30.13, 30.25, 30.20, 30.25],
        [22.41, 24.12, 26.54, 22.44, 24.10, 26.55, 22.43, 24.11, 26.55],
    ),
}
COLOUR = [
    ("peppers", 0.1, "–", "–"),
    ("peppers", 0.5, 22.22, 16.09),
    ("astronaut", 0.5, "21.02 (Lena)", "19.39 (Lena)"),
    ("kodim03", 0.5, 25.63, 20.72),
]
COLUMNS = ("Paper", "Ours*", "Ours", "Printed", "Paper's SPIRAL", "SPIRAL", "Means", "`auto`")
SPEED = """
import sys, time, numpy as np
sys.path[:0] = sys.argv[3:]
import common, poisson_paper, recon
measurement = poisson_paper.camera(10, 0.5).acquire(common.picture(sys.argv[2]))
recon.reconstruct(measurement, "poisson-dl", optimiser="printed", penalty=1, iterations=1)
if sys.argv[1] == "ours":
    print(common.timed(recon.reconstruct, measurement, "poisson-dl", optimiser="printed", penalty=1)[1])
else:
    from poisson_dl_oracle import oracle_for
    from recon.solvers import counts, options, poisson_dl
    data, printed = counts.Counts.of(measurement[0], True), options.Options(optimiser="printed")
    atoms = poisson_dl.first_atoms(data, printed)
    print(common.timed(oracle_for(data, 1).run, atoms.astype(float), poisson_dl.first_codes(data, atoms, printed).astype(float), 100)[1])
"""


def camera(peak, ratio):
    return SinglePixelCamera(block=7, stride=1, patterns="uniform", peak=peak, ratio=ratio)


def scores(truth, peak, ratio):
    """Ours*, ours, printed, SPIRAL, means, auto; and for colour, auto on each channel alone."""
    measurement = camera(peak, ratio).acquire(truth)

    def score(method, **options):
        return psnr(recon.reconstruct(measurement, method, **options), truth)

    chosen = recon.reconstruct(measurement, "poisson-dl")
    penalty = chosen.learning.chosen["penalty"]
    tuned = max(psnr(chosen, truth), *(score("poisson-dl", penalty=each) for each in PENALTIES if each != penalty))
    counts = Counts.of(measurement[0], by_block=True)
    means = np.moveaxis(counts.image(counts.flat_rows()), 0, -1).squeeze() / counts.photons
    found = [
        tuned,
        psnr(chosen, truth),
        score("poisson-dl", optimiser="printed", penalty=0.1),
        score("spiral-dct"),
        psnr(means, truth),
        score("auto"),
    ]
    if truth.ndim == 3:
        operator = measurement.operator
        planes = [
            replace(operator, shape=(1, *truth.shape[:2]), patterns=levels[None]) for levels in operator.patterns.levels
        ]
        alone = [
            recon.Measurement(measurement.readings[:, [index]], plane, measurement.noise)
            for index, plane in enumerate(planes)
        ]
        found.append(psnr(np.dstack([recon.reconstruct(each) for each in alone]), truth))
    return found


def line(case):
    name, truth, peak, ratio, theirs, their_spiral = case
    ours = scores(truth, peak, ratio)
    return name, peak, str(ratio), theirs, *ours[:3], their_spiral, *ours[3:]


def part(folder, name):
    """The central 128 x 128 pixels, at half size: the paper doesn't say which parts it used."""
    picture = (
        skimage.data.astronaut() / 255 if name == "astronaut" else common.picture(folder / f"{name}.png", grey=False)
    )
    top, left = ((side - 256) // 2 for side in picture.shape[:2])
    picture = picture[top : top + 256, left : left + 256].reshape(128, 2, 128, 2, 3).mean(axis=(1, 3))
    return picture / picture.max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--speed", action="store_true", help="time Algorithm 1 against plain NumPy, in place of the tables"
    )
    parser.add_argument("--tables", nargs="+", choices=["grey", "colour"], default=["grey", "colour"])
    options = parser.parse_args()
    folder = options.folder
    if options.speed:
        common.header("100 iterations", "CPU, s", "Peak MB")
        for who in ("ours", "plain NumPy"):
            seconds, _, _, peak = common.process(
                SPEED, who, folder / "house.png", sys.path[0], Path(sys.path[0]).with_name("tests")
            )
            common.row(who, float(seconds), round(peak))
        return
    grey = [
        (name, common.picture(folder / f"{name}.png"), *setting, *printed)
        for name in PAPER
        for setting, *printed in zip(itertools.product((3, 7, 10), (0.2, 0.5, 0.8)), *PAPER[name], strict=True)
    ]
    grey.append(("house", grey[0][1], 1000, 0.5, "–", "–"))
    colour = [(name, part(folder, name), 5, *rest) for name, *rest in COLOUR]
    with multiprocessing.get_context("spawn").Pool() as pool:
        for cases, more in map({"grey": (grey, []), "colour": (colour, ["`auto` by channel"])}.get, options.tables):
            common.header("Picture", "Peak", "Ratio", *COLUMNS, *more)
            for cells in pool.imap(line, cases):
                common.row(*cells)


if __name__ == "__main__":
    main()

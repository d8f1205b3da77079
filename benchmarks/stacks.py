"""Group coding against SPAMS at the same objective value, and the memory that large stacks take."""

import tempfile

import common
import numpy as np
import spams
from numpy.lib.stride_tricks import sliding_window_view

from recon.priors.transforms import haar_and_dct
from recon.solvers.published.group_coding import code_patches
from scenarios.pictures import builtin


def cube(side, channels):
    """A photograph's colours, spread over smooth spectra that depend on them, with noise of variance 1."""
    colour = builtin("astronaut", side) / np.float32(255)
    features = np.concatenate([colour, colour * np.roll(colour, 1, 2), np.cos(5 * colour) / 4], axis=2)
    spectra = np.exp(-((np.linspace(0, 1, channels) - np.linspace(0, 1, 9)[:, None]) ** 2) / 0.02).astype(np.float32)
    noisy = np.random.default_rng(0).standard_normal((side, side, channels), np.float32)
    noisy += features @ (5 * spectra)
    return noisy


def coding():
    patches = np.moveaxis(sliding_window_view(cube(256, 31), (8, 8), axis=(0, 1))[::12, ::12], 2, -1).reshape(
        -1, 64, 31
    )
    patches = patches - patches.mean(axis=1, keepdims=True)
    atoms, threshold = haar_and_dct(8).astype(np.float32), np.float32(1.2 * (np.sqrt(31) + 1))

    def objective(codes):
        return np.sum((patches - atoms.T @ codes) ** 2, dtype=float) + 2 * threshold * np.linalg.norm(
            codes, axis=2
        ).sum(dtype=float)

    def theirs(tolerance):
        columns = np.asfortranarray(patches.swapaxes(0, 1).reshape(64, -1))
        start, groups = (
            np.zeros((128, columns.shape[1]), np.float32, "F"),
            np.arange(0, columns.shape[1], 31, dtype=np.int32),
        )
        # SPAMS thresholds rows at lambda1 sqrt(channels) / 2.
        options = {"lambda1": float(2 * threshold / np.sqrt(31)), "itermax": 200, "tol": tolerance, "numThreads": 1}
        codes, seconds = common.timed(spams.l1L2BCD, columns, np.asfortranarray(atoms.T), start, groups, **options)
        return objective(codes.reshape(128, -1, 31).swapaxes(0, 1)), seconds

    def ours(tolerance):
        padded, codes = np.pad(patches, [(0, 0), (0, 0), (0, 1)]), np.zeros((len(patches), 128, 32), np.float32)
        codes.fill(0)
        seconds = common.timed(
            code_patches, np.ascontiguousarray(padded), atoms, atoms @ atoms.T, threshold, tolerance, codes
        )[1]
        return objective(codes[..., :31]), seconds

    best = ours(1e-4)[0]
    common.header("Coder", "Tolerance", "Objective above the optimum", "µs a patch")
    for name, coder, tolerances in (("ours", ours, (0.1, 0.01)), ("SPAMS", theirs, (0.3, 0.03, 0.001))):
        for tolerance in tolerances:
            value, seconds = coder(tolerance)
            common.row(name, str(tolerance), f"{value / best - 1:.1e}", 1e6 * seconds / len(patches))


def memory():
    common.header("Cube", "Method", "float32 MB", "Peak MB", "CPU, s")
    with tempfile.TemporaryDirectory() as folder:
        for side, channels, options in ((1000, 200, ["auto"]), (512, 31, ["joint-dl", "--set", "iterations=2"])):
            np.save(f"{folder}/in.npy", cube(side, channels))
            _, cpu, peak = common.fewphoton(
                "denoise", f"{folder}/in.npy", "-o", f"{folder}/out.npy", "--method", *options
            )
            common.row(
                f"{side} x {side} x {channels}",
                " ".join(options),
                round(4 * side**2 * channels / 2**20),
                round(peak),
                cpu,
            )


if __name__ == "__main__":
    coding()
    memory()

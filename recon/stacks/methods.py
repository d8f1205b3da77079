"""The denoising methods by name, and as solvers for measurements that need no more than denoising."""

import importlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from recon.measurement import Measurement
from recon.measurement.operators import Array
from recon.solvers.estimate import Estimate, Learning, Tick, part_of
from recon.solvers.options import Options
from recon.stacks.denoising import Method, denoise_array

DENOISERS = {
    "auto": ("subspace", "run"),
    "joint-dl": ("joint_dl", "run"),
    "ksvd": ("ksvd", "run"),
    "kronecker": ("wavelets", "kronecker"),
    "joint-wavelet": ("wavelets", "joint_wavelet"),
}


def bound(name: str, options: Options) -> Method:
    """A method with its options. The paper's take a volume or a series one frame at a time, and real and imaginary parts apart."""
    module, function = DENOISERS[name]
    run = getattr(importlib.import_module(f"recon.stacks.{module}"), function)

    def piece_by_piece(stack: Array, parts: int, tick: Tick) -> Learning:
        pieces = [part[:, frame] for part in np.split(stack, parts) for frame in range(stack.shape[1])]
        learned = [run(piece, options, partial(part_of, tick, at, len(pieces))) for at, piece in enumerate(pieces)]
        return learned[stack.shape[1] // 2]

    return (lambda stack, _, tick: run(stack, options, tick)) if name == "auto" else piece_by_piece


def _solve(name: str, measurement: Measurement, tick: Tick, options: Options) -> Iterator[Estimate]:
    from recon.solvers import linear

    for index, estimate in enumerate(linear.solve(measurement, lambda _: None, options)):
        result = denoise_array(estimate.image, bound(name, options), partial(part_of, tick, index, 1), channel_axis=2)
        yield replace(estimate, image=result.image, learning=result.learning)


solve_joint_dl = partial(_solve, "joint-dl")
solve_ksvd = partial(_solve, "ksvd")
solve_kronecker = partial(_solve, "kronecker")
solve_joint_wavelet = partial(_solve, "joint-wavelet")

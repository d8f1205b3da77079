"""The denoising methods by name, and as solvers for measurements that need no more than denoising."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name

import numpy as np

from recon.estimate import Estimate, Learning, as_image
from recon.measurement import Measurement
from recon.measurement.basics import Array, Tick, part_of, unreported
from recon.solvers.options import Options
from recon.stacks.denoising import denoise_array, without
from recon.stacks.method import Method
from recon.stacks.noise.options import NoiseOptions

DENOISERS = {"auto": "auto.stacks:run", "joint-dl": "published.joint_dl:run", "ksvd": "published.ksvd:run"}
DENOISERS |= {"kronecker": "published.wavelets:kronecker", "joint-wavelet": "published.wavelets:joint_wavelet"}


def bound(name: str, options: Options) -> Method:
    """A method with its options. The paper's take a volume or a series one frame at a time, and real and imaginary parts apart."""
    run = resolve_name(f"recon.solvers.{DENOISERS[name]}")

    def piece_by_piece(stack: Array, parts: int, tick: Tick) -> Learning:
        pieces = [part[:, frame] for part in np.split(stack, parts) for frame in range(stack.shape[1])]
        learned = [run(piece, options, partial(part_of, tick, at, len(pieces))) for at, piece in enumerate(pieces)]
        return learned[stack.shape[1] // 2]

    if name != "auto":
        return Method(piece_by_piece)
    quickly = options.model_copy(update={"effort": "fast"})
    iterate = partial(resolve_name("recon.solvers.auto.stacks:iterate"), options)
    return Method(
        lambda stack, parts, tick: run(stack, options, tick, parts),
        lambda stack, parts, tick: run(stack, quickly, tick, parts),
        iterate,
    )


def solve(name: str, measurement: Measurement, tick: Tick, options: Options) -> Iterator[Estimate]:
    from recon.solvers import linear

    for index, estimate in enumerate(linear.solve(measurement, unreported, options)):
        result = denoise_array(
            estimate.image, bound(name, options), partial(part_of, tick, index, 1), NoiseOptions(), 2
        )
        yield replace(estimate, image=result.image, learning=result.learning)


def solve_correlated(measurement: Measurement, tick: Tick, options: Options) -> Iterator[Estimate]:
    """`auto` for a picture whose pixels share their noise, which no weight on a reading can describe."""
    for index, frame in enumerate(measurement):
        noise = frame.setup.noise
        means = without(noise, frame.readings[:, None], bound("auto", options), partial(part_of, tick, index, 1))[:, 0]
        yield Estimate(as_image(means / frame.setup.operator.peak), noise)

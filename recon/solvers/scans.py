"""Each method as it applies to k-space."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from recon.estimate import Estimate, as_image
from recon.kspace.calibration import Scan, read_kspace
from recon.measurement import FourierOperator, Frame, Measurement
from recon.measurement.basics import Array, Tick, part_of
from recon.measurement.operators.fourier import from_kspace
from recon.solvers.denoisers import bound
from recon.solvers.options import Options
from recon.stacks.denoising import Denoised, denoise_array
from recon.stacks.method import Method
from recon.stacks.noise.options import NoiseOptions


def solve(method: str, measurement: Measurement, tick: Tick, options: Options) -> Iterator[Estimate]:
    for index, frame in enumerate(measurement):
        step = partial(part_of, tick, index, 1)
        if method == "linear":
            yield Estimate(_zero_filled(frame), frame.setup.noise)
        elif options.channels == "coils":
            yield _by_coils(method, frame, options, step)
        else:
            yield _by_echoes(method, frame, options, step)
        tick(index + 1)


def _denoised(images: Array, channel_axis: int, sigma: float | None, method: Method, tick: Tick) -> Denoised:
    return denoise_array(images, method, tick, NoiseOptions(sigma=sigma), channel_axis, is_white=True)


def _root_sum_of_squares(images: Array) -> Array:
    """Over the coils of [coil, y, x]. One coil keeps its phase."""
    return images[0] if len(images) == 1 else np.linalg.norm(images, axis=0)


def _zero_filled(frame: Frame) -> Array:
    return as_image(np.stack([_root_sum_of_squares(from_kspace(echo)) for echo in read_kspace(frame)[0]]))


def _by_echoes(method: str, frame: Frame, options: Options, tick: Tick) -> Estimate:
    operator = cast(FourierOperator, frame.setup.operator)
    noise = frame.setup.noise
    if operator.coils == 1 and frame.used.all():
        result = _denoised(_zero_filled(frame), 2, noise.level, bound(method, options), tick)
        noise = noise if noise.is_known else noise.revised(dispersion=float(np.nanmedian(result.sigmas)) ** 2)
        return Estimate(result.image, noise, result.learning)
    scan = Scan.of(frame, operator)
    if not scan.operator.is_complete:
        from recon.solvers.auto.scans import solve_undersampled

        return scan.estimate(solve_undersampled(scan, options.effort, tick))
    combined = np.stack([scan.operator.combined(echo) for echo in scan.kspace])
    result = _denoised(combined, 0, 1.0, bound(method, options), tick)
    return replace(scan.estimate(result.image), learning=result.learning)


def _by_coils(method: str, frame: Frame, options: Options, tick: Tick) -> Estimate:
    """Each echo alone, with its coils' images as the channels."""
    kspace = read_kspace(frame)[0]
    sigma = frame.setup.noise.level
    run = partial(_denoised, channel_axis=0, sigma=sigma, method=bound(method, options))
    results = [run(from_kspace(echo), tick=partial(part_of, tick, at, len(kspace))) for at, echo in enumerate(kspace)]
    images = np.stack([_root_sum_of_squares(result.image) for result in results])
    return Estimate(as_image(images), frame.setup.noise, results[0].learning)

"""Each method as it applies to k-space."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from recon.kspace.scan import Scan, read_kspace
from recon.measurement import Frame, GaussianNoise, Measurement
from recon.measurement.operators import Array, from_kspace
from recon.solvers.estimate import Estimate, Tick, as_image, part_of
from recon.solvers.options import Options


def solve(method: str, measurement: Measurement, tick: Tick, options: Options) -> Iterator[Estimate]:
    for index, frame in enumerate(measurement):
        step = partial(part_of, tick, index, 1)
        if method == "linear":
            yield _linear(frame)
        elif options.channels == "coils":
            yield _by_coils(method, frame, options, step)
        else:
            yield _by_echoes(method, frame, options, step)
        tick(index + 1)


def _root_sum_of_squares(images: Array) -> Array:
    """Over the coils of [coil, y, x]. One coil keeps its phase."""
    return images[0] if len(images) == 1 else np.linalg.norm(images, axis=0)


def _linear(frame: Frame) -> Estimate:
    images = np.stack([_root_sum_of_squares(from_kspace(echo)) for echo in read_kspace(frame)[0]])
    return Estimate(as_image(images), frame.setup.noise)


def _by_echoes(method: str, frame: Frame, options: Options, tick: Tick) -> Estimate:
    from recon.kspace.joint import solve_undersampled
    from recon.stacks.denoising import denoise_array
    from recon.stacks.methods import bound

    denoiser, noise = bound(method, options), frame.setup.noise
    if frame.readings.shape[1] == 1 and (frame.valid is None or frame.valid.all()):
        result = denoise_array(_linear(frame).image, denoiser, tick, getattr(noise, "sigma", None), channel_axis=2)
        if getattr(noise, "sigma", 0) is None:
            noise = GaussianNoise(float(np.median(result.sigmas)))
        return Estimate(result.image, noise, result.learning)
    scan = Scan.of(frame)
    if not scan.mask.all():
        return scan.estimate(solve_undersampled(scan, options.effort, tick))
    result = denoise_array(scan.combined(), denoiser, tick, sigma=1.0, channel_axis=0)
    return replace(scan.estimate(result.image), learning=result.learning)


def _by_coils(method: str, frame: Frame, options: Options, tick: Tick) -> Estimate:
    """Each echo alone, with its coils' images as the channels."""
    from recon.stacks.denoising import denoise_array
    from recon.stacks.methods import bound

    kspace, sigma = read_kspace(frame)[0], getattr(frame.setup.noise, "sigma", None)
    results = [
        denoise_array(from_kspace(echo), bound(method, options), partial(part_of, tick, index, len(kspace)), sigma, 0)
        for index, echo in enumerate(kspace)
    ]
    images = np.stack([_root_sum_of_squares(result.image) for result in results])
    return Estimate(as_image(images), frame.setup.noise, results[0].learning)

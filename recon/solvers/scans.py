"""Each method as it applies to k-space."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from typing import cast

import numpy as np

from recon.estimate import Estimate, as_image
from recon.kspace.calibration import Scan, joined
from recon.kspace.lines import Lines
from recon.measurement import CoilNoise, FourierOperator, Frame, Measurement
from recon.measurement.basics import Array, Tick, in_threads, part_of, unreported
from recon.measurement.operators.fourier import VOLUME, from_kspace
from recon.solvers.auto.suitability import leave_to_normal
from recon.solvers.denoisers import bound
from recon.solvers.options import Options
from recon.stacks.denoising import Denoised, denoise_array
from recon.stacks.method import Method
from recon.stacks.noise.options import NoiseOptions

_MOST_SLICES = 16  # that are solved together
_MOST_READINGS = 2**26  # of those, which bounds memory


def solve(method: str, measurement: Measurement, tick: Tick, options: Options) -> Iterator[Estimate]:
    if options.effort == "best":  # the trained prior gains nothing on scans, and nor do more iterations
        leave_to_normal("k-space")
        options = options.model_copy(update={"effort": "normal"})
    is_joint = method == "auto" and options.neighbours and options.channels == "echoes"
    done = 0
    tick(done)
    for frames in _neighbours(measurement) if is_joint else ([frame] for frame in measurement):
        step = partial(part_of, tick, done / len(frames), 1 / len(frames))
        if method == "linear":
            yield Estimate(_zero_filled(frames[0], step), frames[0].setup.noise)
        elif options.channels == "coils":
            yield _by_coils(method, frames[0], options, step)
        else:
            yield from _by_echoes(method, frames, options, step)
        done += len(frames)
        tick(done)


def _neighbours(measurement: Measurement) -> Iterator[list[Frame]]:
    """Runs of about equal length, of slices that lie side by side. Settings change where a stack or a repetition ends."""
    operator = measurement.operator
    most = 1 if operator.is_volume else max(1, min(_MOST_SLICES, _MOST_READINGS // math.prod(operator.reading_shape)))
    frames = iter(measurement)
    for _, stack in groupby(measurement.setups(), lambda setup: (setup.settings, setup.noise)):
        count = len(list(stack))
        for run in np.array_split(range(count), math.ceil(count / most)):
            yield list(islice(frames, len(run)))


def _denoised(images: Array, sigma: float | None, method: Method, tick: Tick) -> Denoised:
    """Of [channel, z, y, x]."""
    return denoise_array(images, method, tick, NoiseOptions(sigma=sigma), 0, is_white=True)


def _root_sum_of_squares(images: Array) -> Array:
    """Over the coils of [coil, ...]. One coil keeps its phase."""
    return images[0] if len(images) == 1 else np.linalg.norm(images, axis=0)


def _as_image(echoes: Sequence[Array] | Array, frame: Frame) -> Array:
    return as_image(np.reshape(echoes, frame.setup.operator.shape))


def _zero_filled(frame: Frame, tick: Tick) -> Array:
    lines = Lines.of(frame)
    echoes = []
    for image in in_threads(
        lambda at: _root_sum_of_squares(from_kspace(lines.of_echo(at), VOLUME)), range(len(lines.mask))
    ):
        echoes.append(image)
        tick(len(echoes) / len(lines.mask))
    return _as_image(echoes, frame)


def _is_an_image(frame: Frame) -> bool:
    """Whether its transform is all that there is to know: one coil has read every point, and nothing needs calibrating."""
    operator = cast(FourierOperator, frame.setup.operator)
    is_plain = operator.coils == 1 and operator.sensitivities is None and not isinstance(frame.setup.noise, CoilNoise)
    return is_plain and operator.is_complete and bool(frame.used.all())


def _of_one_coil(method: str, frames: Sequence[Frame], options: Options, tick: Tick) -> list[Estimate]:
    noise = frames[0].setup.noise
    shape = frames[0].setup.operator.shape
    images = [shape.planes(_zero_filled(each, unreported)).reshape(shape.channels, -1, *shape[-2:]) for each in frames]
    result = _denoised(np.concatenate(images, axis=1), noise.level, bound(method, options), tick)
    noise = noise if noise.is_known else noise.revised(dispersion=float(np.nanmedian(result.sigmas)) ** 2)
    return [
        Estimate(_as_image(each, frames[0]), noise, result.learning)
        for each in np.split(result.image, len(frames), axis=1)
    ]


def _by_echoes(method: str, frames: Sequence[Frame], options: Options, tick: Tick) -> list[Estimate]:
    if all(map(_is_an_image, frames)):
        return _of_one_coil(method, frames, options, tick)
    scans = list(in_threads(Scan.of, frames))
    if not all(scan.lines.mask.all() for scan in scans):
        from recon.solvers.auto.scans import solve_undersampled

        return solve_undersampled(scans, options, tick)
    echoes = np.eye(len(scans[0].lines.mask), dtype=np.float32)
    combined = joined([scan.back_projection(echoes) for scan in scans])
    result = _denoised(combined.reshape(-1, *combined.shape[2:]), 1.0, bound(method, options), tick)
    images = np.split(result.image.reshape(combined.shape), len(scans), axis=2)
    return [
        replace(scan.estimate(each, echoes), learning=result.learning) for scan, each in zip(scans, images, strict=True)
    ]


def _by_coils(method: str, frame: Frame, options: Options, tick: Tick) -> Estimate:
    """Each echo alone, with its coils' images as the channels."""
    lines = Lines.of(frame)
    echoes, learned = [], []
    for at in range(count := len(lines.mask)):
        images = from_kspace(lines.of_echo(at), VOLUME)
        result = _denoised(images, frame.setup.noise.level, bound(method, options), partial(part_of, tick, at, count))
        echoes.append(_root_sum_of_squares(result.image))
        learned.append(result.learning)
    return Estimate(_as_image(echoes, frame), frame.setup.noise, learned[0])

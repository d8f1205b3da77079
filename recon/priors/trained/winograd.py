"""3 x 3 convolutions on a CPU, of maps [picture, y, x, channel] in single precision, with zeros beyond their edges.

They are done by Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016). Each 6 x 6 patch is transformed so that 36 matrix
products, which BLAS does, give its 4 x 4 results. That takes a quarter of the multiplications.
"""

from typing import Any

import numpy as np

from recon.measurement.basics import Array, in_threads, slices
from recon.measurement.compiled import helper, kernel
from recon.measurement.compiled.simd import LANES, larger, load, splat, store

_OUT, _IN = 4, 6  # the sides of a patch's results, and of what they depend on
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], np.float32) / 24
_A = np.array([[1, 0, 0, 0], [1, 1, 1, 1], [1, -1, 1, -1], [1, 2, 4, 8], [1, -2, 4, -8], [0, 0, 0, 1]], np.float32)
_BATCH = 130  # patches in one product: they stay in the cache, and no power of two aliases their rows there
_JOB = 2 * _BATCH


def transformed(weights: Array) -> Array:
    """From [out, y, x, in] to the matrices [position, in, out]. Channels come in multiples of 8."""
    return np.reshape(np.kron(_G, _G) @ weights.transpose(1, 2, 3, 0).reshape(9, -1), (_IN**2, -1, len(weights)))


def _patches_in(maps: Array) -> int:
    return int(len(maps) * -(-maps.shape[1] // _OUT) * -(-maps.shape[2] // _OUT))


def convolved(maps: Array, matrices: Array, rectify: bool = False, plus: Array | None = None) -> Array:
    """With the `transformed` weights. The result is added to `plus`, in place."""
    result = np.empty((*maps.shape[:3], matrices.shape[2]), np.float32) if plus is None else plus

    def work(job: slice) -> None:
        patches, products = (np.empty((_IN**2, _BATCH, width), np.float32) for width in matrices.shape[1:])
        for first in range(job.start, job.stop, _BATCH):
            count = min(_BATCH, job.stop - first)
            _gather(maps, first, count, patches)
            np.matmul(patches[:, :count], matrices, out=products[:, :count])
            _scatter(products, first, count, rectify, plus is not None, result)

    for _ in in_threads(work, slices(_patches_in(maps), _JOB)):
        pass
    return result


def weights_gradient(maps: Array, gradient: Array) -> Array:
    """[out, y, x, in], from the gradient of a convolution of these maps. Their sides must be multiples of 4."""
    width, channels = gradient.shape[2:]
    cells = gradient.reshape(-1, _OUT, width // _OUT, _OUT, channels).transpose(1, 3, 0, 2, 4).reshape(_OUT**2, -1)

    def work(job: slice) -> Array:
        patches = np.empty((_IN**2, job.stop - job.start, maps.shape[3]), np.float32)
        _gather(maps, job.start, patches.shape[1], patches)
        spread = np.kron(_A, _A) @ cells[:, job.start * channels : job.stop * channels]
        return np.asarray(spread.reshape(_IN**2, -1, channels).mT @ patches)

    total = np.asarray(sum(in_threads(work, slices(_patches_in(maps), _JOB))))
    return (np.kron(_G, _G).T @ total.reshape(_IN**2, -1)).reshape(3, 3, channels, -1).transpose(2, 0, 1, 3)


@helper
def _place(maps: Array, patch: int) -> tuple[int, int, int]:
    """The first row and column of a patch's results, and their index in the maps. Patches are numbered row by row."""
    _, height, width, channels = maps.shape
    down, across = -(-height // _OUT), -(-width // _OUT)
    top, left = patch // across % down * _OUT, patch % across * _OUT
    return top, left, ((patch // (across * down) * height + top) * width + left) * channels


@helper
def _spread_out(source: Array, at: int, stride: int, target: Array, to: int, step: int) -> None:
    """Six values to six, along one axis."""
    a, b, c = load(source, at), load(source, at + stride), load(source, at + 2 * stride)
    d, e, f = load(source, at + 3 * stride), load(source, at + 4 * stride), load(source, at + 5 * stride)
    two, four, five = splat(2), splat(4), splat(5)
    store(target, to, four * a - five * c + e)
    store(target, to + step, (e - four * c) + (d - four * b))
    store(target, to + 2 * step, (e - four * c) - (d - four * b))
    store(target, to + 3 * step, (e - c) + two * (d - b))
    store(target, to + 4 * step, (e - c) - two * (d - b))
    store(target, to + 5 * step, four * b - five * d + f)


@helper
def _drawn_in(source: Array, at: int, stride: int) -> Any:
    """Six values to four, along one axis."""
    b, c = load(source, at + stride), load(source, at + 2 * stride)
    d, e = load(source, at + 3 * stride), load(source, at + 4 * stride)
    return (
        load(source, at) + (b + c) + (d + e),
        (b - c) + splat(2) * (d - e),
        (b + c) + splat(4) * (d + e),
        (b - c) + splat(8) * (d - e) + load(source, at + 5 * stride),
    )


@kernel
def _gather(maps: Array, first: int, count: int, patches: Array) -> None:
    """Transform `count` patches into [position, patch, channel]."""
    _, height, width, channels = maps.shape
    plane = patches.shape[1] * channels
    half = np.empty(_IN**2 * LANES, np.float32)
    border = np.empty((1, _IN, _IN, channels), np.float32)
    for number in range(count):
        top, left, corner = _place(maps, first + number)
        top, left = top - 1, left - 1
        source, corner, stride = maps, corner - (width + 1) * channels, width * channels
        if min(top, left) < 0 or top + _IN > height or left + _IN > width:
            for y in range(_IN):
                for x in range(_IN):
                    is_inside = 0 <= top + y < height and 0 <= left + x < width
                    for channel in range(0, channels, LANES):
                        value = load(maps, corner + y * stride + x * channels + channel) if is_inside else splat(0)
                        store(border, (y * _IN + x) * channels + channel, value)
            source, corner, stride = border, 0, _IN * channels
        for channel in range(0, channels, LANES):
            for x in range(_IN):
                _spread_out(source, corner + x * channels + channel, stride, half, x * LANES, _IN * LANES)
            for y in range(_IN):
                _spread_out(half, y * _IN * LANES, LANES, patches, y * _IN * plane + number * channels + channel, plane)


@kernel
def _scatter(products: Array, first: int, count: int, rectify: bool, add: bool, result: Array) -> None:
    """From [position, patch, channel] back to pixels."""
    _, height, width, channels = result.shape
    plane = products.shape[1] * channels
    half = np.empty(_OUT * _IN * LANES, np.float32)
    for number in range(count):
        top, left, corner = _place(result, first + number)
        for channel in range(0, channels, LANES):
            for x in range(_IN):
                column = _drawn_in(products, x * plane + number * channels + channel, _IN * plane)
                for y in range(_OUT):
                    store(half, (y * _IN + x) * LANES, column[y])
            for y in range(min(_OUT, height - top)):
                row = _drawn_in(half, y * _IN * LANES, LANES)
                for x in range(_OUT):
                    if left + x < width:
                        to = corner + (y * width + x) * channels + channel
                        value = row[x] + load(result, to) if add else row[x]
                        store(result, to, larger(value, splat(0)) if rectify else value)

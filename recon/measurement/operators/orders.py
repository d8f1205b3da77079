"""The named sets of whole-image patterns: which functions they show, and in what order."""

import functools
import math

import numpy as np

from recon.measurement.basics import Array, InputError, Sides, check_size, dimensions, unknown_name
from recon.measurement.basics.errors import MAX_FRAME_READINGS
from recon.measurement.operators.base import Shape
from recon.measurement.operators.patterns import splitmix64
from recon.measurement.operators.transforms import TransformOperator, power_of_two

ORDERED_HADAMARD = ("hadamard-natural", "hadamard-sequency", "hadamard-cake-cutting")
NAMES = (*ORDERED_HADAMARD, "hadamard-scrambled", "fourier", "raster", "binned")
ALIASES = dict.fromkeys(["hadamard", "hadamard-cake"], "hadamard-cake-cutting")
ALIASES["hadamard-walsh"] = "hadamard-sequency"


def folded(name: str) -> str:
    name = name.strip().lower().replace("_", "-").replace(" ", "-")
    return ALIASES.get(name, name)


def sequency_order(size: int) -> Array:
    """The rows of Sylvester's matrix by their number of sign changes: the Gray code, with its bits reversed."""
    gray = np.arange(size) ^ (np.arange(size) >> 1)
    bits = size.bit_length() - 1
    return sum(((gray >> bit & 1) << (bits - 1 - bit) for bit in range(bits)), np.zeros(size, int))


def pieces(sides: tuple[int, ...]) -> Array:
    """For each Hadamard row, the number of rectangles in its pattern."""
    down, across = (np.argsort(sequency_order(power_of_two(side))) + 1 for side in sides)
    return np.outer(down, across).ravel()


def frequencies(operator: TransformOperator) -> tuple[Array, Array]:
    """How often each pattern changes its sign, down and across."""
    sides = operator.shape[1:]
    if operator.basis == "fourier":
        cycles = np.unravel_index(operator.rows // 2, sides)
        down, across = (2 * np.minimum(each, side - each) for each, side in zip(cycles, sides, strict=True))
    elif operator.positions is not None:
        down, across = ((side - 1) * (operator.rows > 0) for side in sides)
    else:
        width = power_of_two(sides[1])
        down, across = (
            pieces((1, side))[each] - 1 for each, side in zip(divmod(operator.rows, width), sides, strict=True)
        )
    return down, across


def fineness(operator: TransformOperator) -> Array:
    """For each pattern, about how many times a picture's coefficient there is smaller than its mean."""
    down, across = frequencies(operator)
    return np.asarray((1 + down) * (1 + across))


def bin_side(pixels: int, bins: int) -> int:
    return max(1, round(math.sqrt(pixels / bins)))


def _fringes(sides: tuple[int, ...]) -> Array:
    """Cosines and sines of half the plane of frequencies, from the lowest up."""
    height, width = sides
    ky, kx = np.indices(sides).reshape(2, -1)
    index, mirror = ky * width + kx, (-ky % height) * width + -kx % width
    radius = (np.minimum(ky, height - ky) * width) ** 2 + (np.minimum(kx, width - kx) * height) ** 2
    order = np.argsort(radius, kind="stable")
    return (2 * order[:, None] + [0, 1])[np.stack([index <= mirror, index < mirror], axis=1)[order]]


@functools.lru_cache(maxsize=8)
def ordered_rows(name: str, sides: tuple[int, ...]) -> Array:
    """All functions of an ordered Hadamard or Fourier set."""
    if name == "fourier":
        return _fringes(sides)
    size = math.prod(map(power_of_two, sides))
    if name == "hadamard-natural":
        return np.arange(size)
    rows = sequency_order(size)
    return rows if name == "hadamard-sequency" else rows[np.argsort(pieces(sides)[rows], kind="stable")]


@functools.lru_cache(maxsize=8)
def named_patterns(name: str, shape: Sides, count: int, pairs: bool = False, key: int = 0) -> TransformOperator:
    """The first `count` patterns of a named set, complements included. After its last, the set starts again.

    Args:
        key: Scrambles "hadamard-scrambled", and picks the pixels of a "raster" that can't visit all.
    """
    name = folded(name)
    sides = shape[1:]
    pixels = math.prod(shape[1:])
    check_size("one frame's readings", (shape[0], count), MAX_FRAME_READINGS)
    functions = -(-count // (1 + pairs))
    positions = None
    side = 1
    if name not in NAMES:
        raise InputError(unknown_name("set of patterns", name, NAMES))
    if name == "hadamard-scrambled":
        size = power_of_two(pixels)
        positions = np.argsort(splitmix64(key, 0, size))[:pixels].astype(np.int32)
        rows = np.concatenate([[0], 1 + np.argsort(splitmix64(key, size, 2 * size - 1))])
    elif name == "raster":
        rows = np.sort(np.argsort(splitmix64(key, 0, pixels))[:functions]) if functions < pixels else np.arange(pixels)
    elif name == "binned":
        side = bin_side(pixels, functions)
        rows = np.arange(math.prod(-(-each // side) for each in sides))
        if len(rows) != functions:
            raise InputError(
                f"square bins can't cover {dimensions(sides)} pixels in {functions} patterns; the nearest is {len(rows)}, with bins of {side}"
            )
    else:
        rows = ordered_rows(name, sides)
    shown = np.repeat(np.resize(rows, functions), 1 + pairs)[:count].astype(np.int32)
    signs = np.resize(np.array([1, -1] if pairs else [1], np.int8), count)
    basis = "raster" if name == "binned" else name.split("-")[0]
    return TransformOperator(Shape(shape), basis, shown, signs, 1.0, positions, side)

"""Ways to fill a detector's field with designed patterns. A small field is designed whole, and a large one from a cell."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from camera_sim.design.descent import MOST_WORK, Problem, blobs, clouds, on_or_off
from camera_sim.design.objective import Variances
from recon.measurement.basics import Array, Sides
from recon.measurement.operators import orders
from recon.measurement.operators.transforms import power_of_two

Layout = Callable[[Generator], Array]  # makes patterns [pattern, y, x]
_CELL_PATTERNS = 64  # in a cell that is repeated, within a factor of 2. More are less regular, and slower to design
_TILES = (8, 7, 9, 6, 10, 5, 11)  # sides, by preference


def layouts(problem: Problem, count: int, sides: Sides, stride: int | None = None) -> dict[str, Layout]:
    """Those worth trying, by name. Descent ends near its start, so each start is a candidate of its own."""
    cell = stride or sides[0]
    starts = {"waves": _waves} if problem.is_paired else {"spots": blobs, "scattered": _scattered}
    if stride or (sides[0] == sides[1] and count**2 * cell**2 <= MOST_WORK):
        return {name: partial(_whole, problem, start, count, cell, sides[0]) for name, start in starts.items()}
    found: dict[str, Layout] = {}
    if not problem.is_paired:
        found |= {name: partial(_lattice, problem, start, count, sides) for name, start in starts.items()}
    if not problem.most_on:
        found["multiplexed"] = partial(_multiplexed, problem, count, sides)
    return found


def _scattered(count: int, cell: int, side: int, rng: Generator) -> Array:
    is_in_cell = np.abs(np.arange(side) + 0.5 - side / 2) <= cell / 2
    return rng.random((count, side, side)) * np.outer(is_in_cell, is_in_cell)


def _waves(count: int, cell: int, side: int, rng: Generator) -> Array:
    return np.asarray(0.5 + side / 4 * np.resize(clouds(min(count, side**2), (side, side), rng), (count, side, side)))


def _whole(problem: Problem, start: Callable[..., Array], count: int, cell: int, side: int, rng: Generator) -> Array:
    return on_or_off(problem, start(count, cell, side, rng), cell, rng)


def _lattice(problem: Problem, start: Callable[..., Array], count: int, sides: Sides, rng: Generator) -> Array:
    """A cell's patterns, which reach into its neighbours, shown at each cell in turn. What passes one edge enters at the other.

    Where the cells overhang the field, the patterns that lose the most are dropped.
    """
    ratio = count / math.prod(sides)

    def plan(cell: int) -> tuple[int, int]:
        """The patterns of one cell, and of all."""
        own = math.ceil(ratio * cell**2 - 1e-9)
        return own, own * math.prod(-(-side // cell) for side in sides)

    usual = math.sqrt(_CELL_PATTERNS / ratio)
    cell = min(
        range(math.ceil(0.7 * usual), int(1.42 * usual) + 1), key=lambda each: (plan(each)[1], abs(each - usual))
    )
    reach = cell // 4
    motifs = _whole(problem, start, plan(cell)[0], cell, cell + 2 * reach, rng)
    # [cell, pixel of a motif, pixel of the field], along each axis
    down, across = (
        (np.add.outer(corners := np.arange(0, side, cell), np.arange(-reach, cell + reach)) % (len(corners) * cell))[
            ..., None
        ]
        == np.arange(side)
        for side in sides
    )
    inside = np.einsum("ay,bx,myx->abm", down.sum(axis=2), across.sum(axis=2), motifs, optimize=True)
    ranked = np.argsort(-(inside / motifs.sum(axis=(1, 2))).ravel(), kind="stable")[: np.count_nonzero(inside)]
    patterns = np.empty((count, *sides), bool)
    for pattern, index in zip(patterns, np.sort(np.resize(ranked, count)), strict=True):
        row, column, motif = np.unravel_index(index, inside.shape)
        pattern[...] = down[row].T.astype(np.float32) @ motifs[motif] @ across[column]
    return patterns


def _multiplexed(problem: Problem, count: int, sides: Sides, rng: Generator) -> Array:
    """A tile's patterns, in all tiles at once with Hadamard's signs. Half of the light arrives, which overcomes a detector's own noise."""

    def tiles_of(tile: int) -> list[int]:
        return [power_of_two(-(-side // tile)) for side in sides]

    tile = min(_TILES, key=lambda tile: math.prod(tiles_of(tile)) * tile**2)
    total = math.prod(tiles := tiles_of(tile))
    noise = problem.noise
    if not problem.is_paired:  # half of the mirrors are on, and a reading holds half of the signed one
        noise = Variances(reading=noise.reading, stray=noise.stray + noise.shot * math.prod(sides) / 2).scaled(4)
    in_tile = replace(problem, noise=noise.scaled(1 / total), is_paired=True)
    motifs = _whole(in_tile, _waves, -(-count // total), tile, tile, rng)
    signs = orders.named_patterns("hadamard", (1, *tiles), total).patterns(slice(None)) > 0.5
    patterns = np.empty((count, *sides), bool)
    for index, pattern in enumerate(patterns):
        agree = signs[index % total][:, None, :, None] == motifs[index // total][:, None]
        pattern[...] = agree.reshape(tiles[0] * tile, -1)[: sides[0], : sides[1]]
    return patterns

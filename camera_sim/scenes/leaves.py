"""Generated scenes by the dead-leaves model: shapes of all sizes that hide each other, as objects in photographs do."""

import math

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import kernel

_MATERIALS = 6


def dead_leaves(size: int, channels: int, rng: np.random.Generator) -> Array:
    """Shaded ellipses and rectangles, [y, x, channel]. Their spectra are mixtures of a few smooth ones."""
    draws = rng.random((int(16 + size * rng.uniform(0.2, 1.2)), 9), np.float32)
    colours = 0.05 + 0.95 * rng.random((len(draws), 1), np.float32)
    if channels > 1:
        centres, widths = rng.uniform([[-0.1], [0.08]], [[1.1], [0.5]], (2, _MATERIALS))[..., None]
        materials = np.exp(-(((np.linspace(0, 1, channels) - centres) / widths) ** 2))
        colours = colours * (0.1 + rng.dirichlet(np.full(_MATERIALS, 0.5), len(draws)) @ materials).astype(np.float32)
    picture = np.empty((size, size, channels), np.float32)
    _paint(draws, colours, picture)
    return picture if channels > 1 else picture[..., 0]


def like_a_photograph(size: int, channels: int, rng: np.random.Generator) -> Array:
    """Dead leaves, with what real pictures have besides: grain, patches of stripes, and soft edges."""
    from scipy.ndimage import gaussian_filter

    leaves = np.atleast_3d(dead_leaves(size, channels, rng))
    rough, striped = (dead_leaves(size, 1, rng) for _ in range(2))
    *grains, bends = (px * gaussian_filter(rng.standard_normal((size, size)), px) for px in (0.7, 1.5, 3, 6, 12))
    cycles = np.tensordot(rng.normal(0, 0.12, 2), np.indices((size, size)), 1) + 5 * bends
    texture = rough**3 * sum(grains) + np.sin(2 * np.pi * cycles) * (striped > 0.8)
    blur_px = rng.uniform(0.3, 0.9)
    picture = gaussian_filter(leaves * np.exp(rng.uniform(0.1, 0.5) * texture)[..., None], (blur_px, blur_px, 0))
    return np.asarray(np.minimum(picture / np.quantile(picture, 0.99), 1))


@kernel
def _paint(draws: Array, colours: Array, picture: Array) -> None:
    """The first shape covers everything, and later ones are smaller. An edge is blended over one pixel."""
    size, one, half = len(picture), np.float32(1), np.float32(0.5)
    picture.fill(0)
    cover = np.empty(size, np.float32)
    for index in range(len(draws)):
        draw = draws[index]
        long = np.float32(3 * size if index == 0 else 1 + size * (0.1 + 0.6 * draw[2]) / index**0.6)
        short = long * np.float32(0.3 + 0.7 * draw[3])
        angle = np.float32(math.pi * draw[4])
        y, x = size * draw[0], size * draw[1]
        cosine, sine = np.cos(angle), np.sin(angle)
        is_round = draw[5] < 0.6
        reach = math.hypot(long, short) + 1
        slope_y = np.float32(0.5 * (draw[6] - 0.5) / min(long, size))
        slope_x = np.float32(0.5 * (draw[7] - 0.5) / min(long, size))
        first, last = max(0, int(x - reach)), min(size, int(x + reach) + 1)
        for row in range(max(0, int(y - reach)), min(size, int(y + reach) + 1)):
            down = np.float32(row) - y
            for at in range(np.uint64(last - first)):
                across = np.float32(at) + np.float32(first) - x
                along, aside = cosine * across + sine * down, cosine * down - sine * across
                oval = short - np.sqrt((along * short / long) ** 2 + aside**2)
                box = min(long - abs(along), short - abs(aside))
                cover[at] = min(max((oval if is_round else box) + half, np.float32(0)), one)
            for column in range(first, last):
                if cover[column - first] > 0:
                    shade = one + slope_y * down + slope_x * (np.float32(column) - x)
                    for channel in range(picture.shape[2]):
                        change = shade * colours[index, channel] - picture[row, column, channel]
                        picture[row, column, channel] += cover[column - first] * change

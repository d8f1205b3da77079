"""What labs put before a camera. Each is drawn at random, from 0 to 1, and is black wherever there is no object."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from recon.measurement.basics import Array

_FINE = 4  # edges are drawn this much finer, so that a pixel averages over its area
_MOST_FINE_SIDE = 2048
_LETTERS = "ABCDEFGHKLMNPRSTUVWXYZabcdefghkmnpqrstuvwxyz23456789"


def _blurred(image: Array, sigma_px: float) -> Array:
    from scipy.ndimage import gaussian_filter

    return np.asarray(gaussian_filter(image, sigma_px))


def _points(size: int, places: Array, weights: Array) -> Array:
    """Each point's light, shared between the four pixels around it."""
    image = np.zeros((size, size))
    for corner in np.ndindex(2, 2):
        pixels = np.floor(places).astype(int) + corner
        inside = ((pixels >= 0) & (pixels < size)).all(axis=1)
        np.add.at(image, tuple(pixels[inside].T), (weights * (1 - np.abs(places - pixels)).prod(axis=1))[inside])
    return image


def beads(size: int, rng: Generator) -> Array:
    """Round spots of a few pixels, over a tenfold range of brightness."""
    count = max(1, size**2 // int(rng.integers(200, 400)))
    spots = _points(size, rng.uniform(0.05, 0.95, (count, 2)) * (size - 1), 10 ** rng.uniform(-1, 0, count))
    return _blurred(spots, rng.uniform(0.9, 1.6))


def emitters(size: int, rng: Generator) -> Array:
    """Single pixels."""
    count = max(1, size**2 // int(rng.integers(100, 400)))
    image = np.zeros(size**2)
    image[rng.choice(size**2, count, replace=False)] = rng.uniform(0.2, 1, count)
    return image.reshape(size, size)


def filaments(size: int, rng: Generator) -> Array:
    """Thin, gently curved lines that cross."""
    count = max(2, size // 12)
    turns = rng.normal(rng.normal(0, 0.3 / size, (count, 1)), 0.012, (count, 4 * size))
    headings = rng.uniform(0, 2 * np.pi, (count, 1)) + np.cumsum(turns, axis=1)
    paths = np.cumsum(np.stack([np.sin(headings), np.cos(headings)], axis=2) / 4, axis=1)
    paths += rng.uniform(0, size - 1, (count, 1, 2)) - paths[:, [2 * size]]
    return _blurred(_points(size, paths.reshape(-1, 2), rng.uniform(0.3, 1, count).repeat(4 * size)), 0.7)


def _drawn(size: int, draw: Callable[..., None]) -> Array:
    """`draw` gets a Pillow canvas and its side."""
    from PIL import Image, ImageDraw

    fine = max(1, min(_FINE, _MOST_FINE_SIDE // size))
    picture = Image.new("L", (fine * size, fine * size))
    draw(ImageDraw.Draw(picture), fine * size)
    return np.asarray(picture.reduce(fine), float)


def bars(size: int, rng: Generator) -> Array:
    """A resolution target: three upright and three level bars, at ever smaller widths."""

    def draw(canvas: Any, side: int) -> None:
        width = side * rng.uniform(0.038, 0.046)
        for column, scale in ((0.04, 1.0), (0.62, 0.5)):
            top = side * rng.uniform(0.03, 0.08)
            for bar in width * scale * 0.8 ** np.arange(4):
                left = column * side
                for at in 2 * bar * np.arange(3):
                    canvas.rectangle([left + at, top, left + at + max(0, bar - 1), top + 5 * bar], 255)
                    canvas.rectangle([left + 7 * bar, top + at, left + 12 * bar, top + at + max(0, bar - 1)], 255)
                top += 6.5 * bar

    return _drawn(size, draw)


def checkerboard(size: int, rng: Generator) -> Array:
    """Squares that line up with the pixels, and half of the time with Hadamard's patterns."""
    side = max(1, size // int(rng.choice([4, 8, 16])))
    y, x = np.indices((size, size)) + rng.integers(0, side, (2, 1, 1)) * rng.integers(2)
    return np.asarray((y // side + x // side + 1) % 2, float)


def text(size: int, rng: Generator) -> Array:
    """Lines of random letters."""
    from PIL import ImageFont

    def draw(canvas: Any, side: int) -> None:
        height = max(2, side / rng.uniform(2, max(2.5, size / 12)))
        font = ImageFont.load_default(height)
        for top in np.arange(0, side - height / 2, 1.1 * height):
            canvas.text((side / 30, top), "".join(rng.choice(list(_LETTERS), 2 * int(side / height))), 255, font)

    return _drawn(size, draw)


def mask(size: int, rng: Generator) -> Array:
    """Irregular openings in an opaque sheet: each pixel is 0 or 1."""
    field = _blurred(rng.standard_normal((size, size)), size / rng.uniform(12, 30))
    return np.asarray(field >= np.quantile(field, rng.uniform(0.45, 0.75)), float)


TARGETS = {each.__name__: each for each in (beads, emitters, filaments, bars, checkerboard, text, mask)}


def target(name: str, size: int, rng: Generator) -> Array:
    image = TARGETS[name](size, rng)
    return np.asarray(image / (image.max() or 1))

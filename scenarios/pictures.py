"""Built-in scenes: photographs that scikit-image ships, test charts, and generated ones."""

from collections.abc import Callable

import numpy as np

from recon.measurement.errors import MAX_IMAGE_VALUES, check_size
from recon.measurement.operators import Array
from recon.measurement.streams import stream

PHOTOGRAPHS = {
    "camera": "camera",
    "astronaut": "astronaut",
    "cat": "chelsea",
    "coffee": "coffee",
    "coins": "coins",
    "moon": "moon",
}
GENERATED = {"leaves": 1, "colour-leaves": 3, "cube": 31}  # with their channels
_SPOKES = 24
_FINE = 4  # charts are drawn this much finer, so that a pixel averages over its area

Chart = Callable[[Array, Array], Array]
CHARTS: dict[str, Chart] = {
    "flat": lambda y, x: np.ones_like(y + x),
    "ramp": lambda y, x: (x + 1) / 2 + 0 * y,
    "star": lambda y, x: np.where(np.hypot(y, x) < 0.9, 0.1 + 0.9 * (np.sin(_SPOKES * np.arctan2(y, x)) > 0), 0.5),
}


def generated(name: str, size: int, variant: int) -> Array:
    from scenarios.leaves import dead_leaves

    check_size("the scene", (size, size, GENERATED[name]), MAX_IMAGE_VALUES)
    return dead_leaves(size, GENERATED[name], stream(variant, "scene"))


def builtin(name: str, size: int, variant: int = 0) -> Array:
    """A built-in scene, `size` pixels square."""
    if name in CHARTS:
        line = ((np.arange(size)[:, None] + (np.arange(_FINE) + 0.5) / _FINE) * 2 / size - 1).T
        return sum((CHARTS[name](y[:, None], x) for y in line for x in line), np.zeros(())) / _FINE**2
    if name in GENERATED:
        return generated(name, size, variant)
    import skimage.data

    return squared(getattr(skimage.data, PHOTOGRAPHS[name])(), size)


def squared(picture: Array, size: int) -> Array:
    """The picture's central square, resampled to `size` pixels a side."""
    from PIL import Image

    height, width = picture.shape[:2]
    side = min(height, width)
    square = np.atleast_3d(picture)[(height - side) // 2 :, (width - side) // 2 :][:side, :side].astype(np.float32)
    method = Image.Resampling.BOX if side >= size else Image.Resampling.BILINEAR
    planes = [np.asarray(Image.fromarray(plane).resize((size, size), method)) for plane in np.moveaxis(square, -1, 0)]
    return np.stack(planes, axis=-1).reshape(size, size, *picture.shape[2:])

"""Built-in scenes: photographs that scikit-image ships, test charts, and generated ones."""

import numpy as np

from camera_sim.scenes.charts import CHARTS, chart
from camera_sim.scenes.targets import TARGETS, target
from recon.measurement.basics import Array, check_size, stream
from recon.measurement.basics.errors import MAX_IMAGE_VALUES

PHOTOGRAPHS = ("camera", "astronaut", "cat", "coffee", "coins", "moon")
GENERATED = {"leaves": 1, "colour-leaves": 3, "cube": 31} | dict.fromkeys(TARGETS, 1)  # with their channels


def generated(name: str, size: int, variant: int) -> Array:
    from camera_sim.scenes.leaves import dead_leaves

    check_size("the scene", (size, size, GENERATED[name]), MAX_IMAGE_VALUES)
    if name in TARGETS:
        return target(name, size, stream(variant, "scene"))
    return dead_leaves(size, GENERATED[name], stream(variant, "scene"))


def builtin(name: str, size: int, variant: int = 0) -> Array:
    """A built-in scene, `size` pixels square."""
    if name in CHARTS:
        return chart(name, size)
    if name in GENERATED:
        return generated(name, size, variant)
    import skimage.data

    return squared(getattr(skimage.data, name)(), size)


def squared(picture: Array, size: int) -> Array:
    """The picture's central square, resampled to `size` pixels a side."""
    from PIL import Image

    height, width = picture.shape[:2]
    side = min(height, width)
    square = np.atleast_3d(picture)[(height - side) // 2 :, (width - side) // 2 :][:side, :side].astype(np.float32)
    method = Image.Resampling.BOX if side >= size else Image.Resampling.BILINEAR
    planes = [np.asarray(Image.fromarray(plane).resize((size, size), method)) for plane in np.moveaxis(square, -1, 0)]
    return np.stack(planes, axis=-1).reshape(size, size, *picture.shape[2:])

"""The built-in phantoms. docs/mri.md lists their tissue values, with the sources."""

import math
from collections.abc import Callable

import numpy as np

from mri_sim.phantoms import Phantom, Pool, Tissue
from recon.measurement.basics import Array, InputError, check_size, stream, unknown_name
from recon.measurement.basics.errors import check_number

_FINE = 4  # anatomy is drawn this much finer than the image
_FINE_SLICES = 2
_MOST_SIZE = 1024
_MOST_VOXELS = 2**23
_USUAL_THICKNESS = 2  # of a slice, in voxels
_USUAL_DEPTH = 0.6  # of the field of view: the most that the slices span by default


def _tissue(name: str, density: float, t1_s: float, t2_s: float, myelin: float = 0, short_s: float = 0.012) -> Tissue:
    pools = (Pool(density * (1 - myelin), t1_s, t2_s), Pool(density * myelin, t1_s, short_s))
    return Tissue(name, pools if myelin else pools[:1])


class _Canvas:
    """Paints tissues over each other. Coordinates run from -1 to 1, and y points down. The canvas lies at the height `z`."""

    def __init__(self, z: float, y: Array, x: Array) -> None:
        self.z, self.y, self.x = z, y, x
        self.labels = np.zeros(np.broadcast_shapes(y.shape, x.shape), np.uint8)
        self.tissues: list[Tissue] = []

    def paint(self, tissue: Tissue, where: Array) -> None:
        if tissue not in self.tissues:
            self.tissues.append(tissue)
        np.copyto(self.labels, self.tissues.index(tissue) + 1, where=where)

    def oval(
        self,
        y: float,
        x: float,
        tall: float,
        wide: float,
        lean: float = 0.0,
        pair: bool = False,
        deep: float = math.inf,
    ) -> Array:
        """An ellipsoid that reaches `deep` up and down, sheared sideways by `lean`; with `pair`, its mirror image too."""
        down = self.y - y
        across = (np.abs(self.x) if pair else self.x) - x - lean * down
        return np.asarray((down / tall) ** 2 + (across / wide) ** 2 < 1 - (self.z / deep) ** 2)

    def shrink(self, factor: float) -> None:
        """Whatever is painted from now on is smaller by this factor."""
        self.y, self.x = self.y / factor, self.x / factor


def _cord(canvas: _Canvas, living: bool) -> None:
    """Dorsal side up. A fixed cord has a shorter T1, and lies in a tube of buffer."""
    oval, paint = canvas.oval, canvas.paint
    t1_s = 1.7 if living else 1.1
    fluid = _tissue("fluid", 1.0, 3.2, 0.6)
    if living:
        paint(_tissue("muscle", 0.6, 1.8, 0.028), oval(0, 0, 0.94, 0.96))
        paint(_tissue("fat", 0.7, 0.6, 0.06), oval(-0.66, 0.42, 0.05, 0.16, 1.5, pair=True, deep=0.4))
        bone = oval(0.02, 0, 0.58, 0.72) | oval(0.62, 0, 0.24, 0.36, deep=0.7) | oval(-0.66, 0, 0.24, 0.08, deep=0.3)
        paint(_tissue("bone", 0.15, 1.0, 0.03), bone)
        paint(fluid, oval(0, 0, 0.5, 0.64))
    else:
        paint(fluid, oval(0, 0, 0.74, 0.74))
    canvas.shrink(1 + 0.1 * math.sin(2 * canvas.z))
    cord = oval(0, 0, 0.43, 0.56)
    paint(_tissue("white matter", 0.68, t1_s, 0.072, 0.28), cord)
    paint(_tissue("dorsal column", 0.66, t1_s, 0.068, 0.33), cord & oval(-0.36, 0, 0.3, 0.15))
    paint(_tissue("corticospinal tract", 0.72, t1_s, 0.06, 0.2), oval(-0.12, 0, 0.06, 0.06))
    horns = oval(0.14, 0.19, 0.17, 0.13 + 0.03 * math.sin(5 * canvas.z), 0.25, pair=True)
    horns |= oval(-0.19, 0.21, 0.22, 0.075, -0.55, pair=True)
    paint(_tissue("grey matter", 0.82, t1_s + 0.1, 0.052, 0.05), cord & (horns | oval(0, 0, 0.06, 0.22)))
    paint(fluid, oval(0, 0, 0.018, 0.018) | (cord & oval(0.3, 0, 0.2, 0.012)))
    paint(_tissue("lesion", 0.85, t1_s + 0.3, 0.095, 0.06), oval(0.02, 0.43, 0.06, 0.05, deep=0.15))


def _brain(canvas: _Canvas) -> None:
    oval, paint = canvas.oval, canvas.paint
    fluid, grey = _tissue("fluid", 1.0, 4.16, 1.65), _tissue("grey matter", 0.8, 1.56, 0.083, 0.03, 0.015)
    z = canvas.z
    canvas.shrink(math.sqrt(max(1 - (z / 0.8) ** 2, 1e-6)))
    paint(_tissue("scalp", 0.7, 0.4, 0.07), oval(0, 0, 0.94, 0.78))
    paint(_tissue("bone", 0.1, 1.0, 0.03), oval(0, 0, 0.89, 0.73))
    radius = np.hypot(canvas.y / 0.84, canvas.x / 0.68)
    angle = np.arctan2(canvas.x, canvas.y)
    twist = 9 * z + 3 * math.sin(5 * z) * np.cos(3 * angle + 4 * z)
    folds = np.cos(15 * angle + 1.5 * np.sin(4 * angle) + 5 * radius * np.sin(3 * angle) + twist)
    sulci = np.maximum(folds, 0) ** 2
    paint(fluid, radius < 1)
    paint(grey, radius < 0.97 - 0.17 * sulci**8)
    paint(_tissue("white matter", 0.7, 0.83, 0.075, 0.12, 0.015), radius < 0.88 - 0.24 * sulci)
    paint(grey, (radius < 0.97) & oval(0.7, 0, 0.32, 0.06) | (radius < 0.97) & oval(-0.7, 0, 0.32, 0.06))
    paint(fluid, (radius < 1) & (np.abs(canvas.x) < 0.01) & (np.abs(canvas.y) > 0.44))
    tracts = oval(0.3, 0, 0.06, 0.2, deep=0.2) | oval(-0.32, 0, 0.05, 0.17, deep=0.2)
    paint(_tissue("dense tract", 0.66, 0.8, 0.072, 0.18, 0.015), tracts)
    paint(grey, oval(0.08, 0.13, 0.12, 0.08, 0, True, 0.12) | oval(-0.06, 0.29, 0.14, 0.05, 0.15, True, 0.15))
    paint(fluid, oval(-0.15, 0.07, 0.12, 0.04, -0.35, True, 0.25) | oval(0.3, 0.25, 0.09, 0.03, 0.3, True, 0.18))
    paint(_tissue("lesion", 0.85, 1.3, 0.12, 0.03, 0.015), oval(-0.36, 0.27, 0.05, 0.04, deep=0.06))


def _vials(canvas: _Canvas) -> None:
    """Six of one pool, and three of two."""
    singles = [_tissue(f"T2 {t2_ms} ms", 1.0, 1.0, t2_ms / 1e3) for t2_ms in (20, 60, 80, 120, 200, 400)]
    mixed = [_tissue(f"{share:.0%} myelin", 1.0, 1.0, 0.08, share, 0.015) for share in (0.1, 0.2, 0.3)]
    for index, tissue in enumerate(singles + mixed):
        canvas.paint(tissue, canvas.oval(0.6 * (index // 3 - 1), 0.6 * (index % 3 - 1), 0.24, 0.24))


PHANTOMS: dict[
    str, tuple[Callable[[_Canvas], None], float, float]
] = {  # with the field of view in metres, and the texture
    "cord": (lambda canvas: _cord(canvas, living=True), 0.0064, 1.0),
    "cord-ex-vivo": (lambda canvas: _cord(canvas, living=False), 0.0064, 1.0),
    "brain": (_brain, 0.22, 1.0),
    "vials": (_vials, 0.12, 0.0),
}


def phantom(
    name: str, size: int = 128, variant: int = 0, slices: int = 1, slice_thickness_m: float | None = None
) -> Phantom:
    """A built-in phantom: "cord", "cord-ex-vivo", "brain" or "vials".

    Args:
        variant: Each number but 0 turns, stretches and bends the anatomy, and varies each tissue's values by some 10 %.
        slices: More than 1 gives a volume.
        slice_thickness_m: By default two voxels, or less if the slices would then span over 60 % of the field of view.
    """
    if name not in PHANTOMS:
        raise InputError(unknown_name("phantom", name, PHANTOMS))
    check_number("size", size, least=1)
    check_size("a phantom's side", [size], _MOST_SIZE, "voxels")
    check_number("slices", slices, least=1)
    check_number("slice_thickness_m", slice_thickness_m, least=1e-7)
    check_size("a phantom", [slices, size, size], _MOST_VOXELS, "voxels")
    line = _centres(_FINE * size).astype(np.float32)
    y, x = line[:, None], line[None]
    rng = stream(variant, "anatomy")
    if variant:
        angle = float(rng.uniform(-0.3, 0.3))
        tall, wide = rng.uniform(1.05, 1.3, 2).tolist()
        bends, phases = rng.uniform(2, 5, 2).tolist(), rng.uniform(0, 2 * np.pi, 2).tolist()
        down = tall * y + (angle * x + 0.04 * np.sin(bends[0] * x + phases[0]))
        across = wide * x + (0.04 * np.sin(bends[1] * y + phases[1]) - angle * y)
        y, x = down, across * int(rng.choice([-1, 1]))
    draw, field_of_view_m, texture = PHANTOMS[name]
    heights = np.zeros(1)
    if slices > 1:
        slice_thickness_m = slice_thickness_m or field_of_view_m * min(_USUAL_THICKNESS / size, _USUAL_DEPTH / slices)
        heights = _centres(_FINE_SLICES * slices) * slices * slice_thickness_m / field_of_view_m
    labels = np.empty((len(heights), len(line), len(line)), np.uint8)
    for at, z in enumerate(heights.tolist()):
        draw(canvas := _Canvas(z, y, x))
        labels[at] = canvas.labels
    varied = [tissue.scaled(*rng.lognormal(0, [0.1, 0.15, 0.05]).tolist()) for tissue in canvas.tissues]
    tissues = varied if variant else canvas.tissues
    return Phantom(
        labels, dict(enumerate(tissues, 1)), size, field_of_view_m, texture, variant, slices, slice_thickness_m
    )


def _centres(count: int) -> Array:
    """Of equal cells from -1 to 1."""
    return (np.arange(count) + 0.5) * 2 / count - 1

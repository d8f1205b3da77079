"""An object to scan: a map of labels, and the water in each tissue."""

import functools
import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass

import numpy as np

from mri_sim.fields import rough_fields
from recon.measurement.basics import Array, InputError, check_size, dimensions, stream
from recon.measurement.basics.errors import MAX_IMAGE_VALUES, check_number
from recon.measurement.echoes.tissues import TissueMaps

MYELIN_BELOW_S = 0.025  # the pools that `scaled` takes for myelin water
_MOST_TEXTURE = 4
_TEXTURE = np.array([0.04, 0.08, 0.2], np.float32)


@dataclass(frozen=True)
class Pool:
    """Water with one pair of relaxation times. Pure water has a density of 1."""

    density: float
    t1_s: float
    t2_s: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_number(f"a pool's {name}", value)
        if not (1e-4 <= self.t2_s <= self.t1_s <= 10 and self.t1_s >= 0.01):
            raise InputError(
                f"T1 = {self.t1_s:g} s with T2 = {self.t2_s:g} s can't be water; T1 is 0.01 to 10 s, and T2 at most T1. Check the units"
            )


@dataclass(frozen=True)
class Tissue:
    name: str
    pools: tuple[Pool, ...]

    def __post_init__(self) -> None:
        if not isinstance(self.pools, tuple | list) or not all(isinstance(pool, Pool) for pool in self.pools):
            raise InputError(f"a tissue's pools are a list of Pool, not {self.pools!r}")

    def scaled(self, t2: float = 1.0, myelin: float = 1.0, density: float = 1.0) -> Tissue:
        """The tissue with its T2s, its myelin water and all of its water multiplied."""
        pools = []
        for pool in self.pools:
            water = pool.density * density * (myelin if pool.t2_s < MYELIN_BELOW_S else 1)
            pools.append(Pool(water, pool.t1_s, min(pool.t1_s, pool.t2_s * t2)))
        return Tissue(self.name, tuple(pools))


@dataclass(frozen=True, eq=False)
class Phantom:
    """Each label's pixel is a filled square, and the scanner sees the exact Fourier transform of those.

    Attributes:
        labels: Whole numbers, [y, x], or [slice, y, x] for a volume. 0 is empty unless `tissues` lists it.
        size: Voxels of the image along the longer side. By default, one for each pixel of `labels`.
        texture: At 1, density varies from voxel to voxel by 4 %, T2 by 8 % and myelin water by 20 %.
        seed: Of the texture.
        slices: Of a volume's image. By default, `labels` is made coarser by the same factor along all axes.
        slice_thickness_m: Of those. By default, the voxels of `labels` are cubes.
    """

    labels: Array
    tissues: Mapping[int, Tissue]
    size: int | None = None
    field_of_view_m: float = 0.24
    texture: float = 0.0
    seed: int = 0
    slices: int | None = None
    slice_thickness_m: float | None = None

    def __post_init__(self) -> None:
        check_number("texture", self.texture, 0, _MOST_TEXTURE)
        check_number("slices", self.slices, least=1)
        check_number("slice_thickness_m", self.slice_thickness_m, least=1e-7)
        labels = np.squeeze(self.labels)
        if labels.ndim not in (2, 3) or labels.dtype.kind not in "biuf" or (labels != np.round(labels)).any():
            raise InputError(
                f"a label map is 2-D or 3-D whole numbers, not {dimensions(labels.shape)} of {labels.dtype}"
            )
        if labels.ndim == 2 and (self.slices or 1) > 1:
            raise InputError(f"{self.slices} slices need a 3-D label map, and this is {dimensions(labels.shape)}")
        check_size("the tissues' maps", (len(self.tissues), *labels.shape), 8 * MAX_IMAGE_VALUES)
        if not (known := np.isin(labels, [0, *self.tissues])).all():
            missing = ", ".join(f"{label:g}" for label in np.unique(labels[~known])[:12])
            raise InputError(f"the label map holds {missing}, which the tissue table lacks; add a row for each")
        if not self.tissues:
            raise InputError("the tissue table is empty")
        object.__setattr__(self, "labels", labels)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the image."""
        longer = max(self.labels.shape[-2:])
        shape = tuple(max(1, round(side * (self.size or longer) / longer)) for side in self.labels.shape)
        return (self.slices, *shape[1:]) if self.slices and len(shape) == 3 else shape

    @property
    def voxel_size_m(self) -> tuple[float, float, float]:
        """Along y, x and the slices."""
        side = self.field_of_view_m / max(self.shape[-2:])
        if self.labels.ndim == 2:
            return side, side, self.slice_thickness_m or side
        slab = self.field_of_view_m * len(self.labels) / max(self.labels.shape[-2:])
        return side, side, self.slice_thickness_m or slab / self.shape[0]

    @property
    def depth(self) -> float:
        """The extent along the slices, over the field of view."""
        return math.prod(self.shape[:-2]) * self.voxel_size_m[2] / self.field_of_view_m

    @functools.cached_property
    def maps(self) -> TissueMaps:
        *through, down, across = map(_band_limit, self.labels.shape, self.shape, strict=True)
        planes = self.labels.reshape(-1, *self.labels.shape[-2:])
        shares = np.array(
            [[down @ (each == label).astype(np.float32) @ across.T for label in self.tissues] for each in planes]
        )
        shares = np.ascontiguousarray(np.tensordot(through[0], shares, 1).swapaxes(0, 1)) if through else shares[0]
        pools = [(at, *astuple(pool)) for at, tissue in enumerate(self.tissues.values()) for pool in tissue.pools]
        texture = None
        if self.texture:
            fields = rough_fields(self.shape, self.depth, len(_TEXTURE), stream(self.seed, "texture"))
            texture = np.exp(self.texture * _TEXTURE * fields.T).T
        return TissueMaps(tuple(tissue.name for tissue in self.tissues.values()), shares, np.array(pools), texture)


@functools.lru_cache(maxsize=8)
def _band_limit(fine: int, coarse: int) -> Array:
    """[voxel, pixel]: the image of each square pixel, from the frequencies that the scan covers."""
    cycles = np.arange(coarse) - coarse // 2
    pixels, voxels = (np.exp(2j * np.pi * np.outer((np.arange(side) + 0.5) / side, cycles)) for side in (fine, coarse))
    return np.asarray(((voxels * np.sinc(cycles / fine)) @ pixels.conj().T).real / fine, np.float32)

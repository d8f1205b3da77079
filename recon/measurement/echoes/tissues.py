"""What a simulated object is made of: the truth that fitted maps are scored against."""

import re
from dataclasses import dataclass, replace

import numpy as np

from recon.measurement.basics import Array

_PURE = 0.9  # of a voxel that one tissue must fill for the voxel to bear its name
_MYELIN_BELOW_S = 0.04
_NERVOUS = re.compile(r"white|gr[ae]y|lesion|cortex|cord|nerve|tract|\b(na)?[wg]m\b", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class TissueMaps:
    """Tissues on the image's grid. In a volume, [y, x] below stands for [slice, y, x].

    Attributes:
        shares: [tissue, y, x], of each voxel. They ring about 0 and 1, as the image does.
        pools: [pool, 4]: the index of its tissue, its density, T1 and T2 in seconds.
        texture: [3, y, x]: factors on all water, on all T2s, and on myelin water. None if tissues are uniform.
    """

    names: tuple[str, ...]
    shares: Array
    pools: Array
    texture: Array | None = None

    def labels(self) -> Array:
        """The index of the tissue that fills each voxel, or -1."""
        return np.where(self.shares.max(axis=0) >= _PURE, self.shares.argmax(axis=0), -1)

    def filled(self) -> Array:
        """The voxels that are mostly tissue."""
        return np.asarray(self.shares.sum(axis=0) > 0.5)

    def nervous(self) -> list[int]:
        """The indices of the tissues that hold myelin water, or are named as nervous ones are. Failing those, all."""
        myelinated = set(self.pools[self._is_myelin(), 0].astype(int).tolist())
        found = [at for at, name in enumerate(self.names) if at in myelinated or _NERVOUS.search(name)]
        return found or list(range(len(self.names)))

    def water(self) -> Array:
        """[pool, y, x]: each pool's density in each voxel."""
        water = self.shares[self.pools[:, 0].astype(int)] * self._of_pools(self.pools[:, 1]).astype(np.float32)
        if self.texture is not None:
            water *= self.texture[0]
            water[self._is_myelin()] *= self.texture[2]
        return np.asarray(water)

    def t2_factor(self) -> Array:
        """[y, x]: what multiplies each pool's T2."""
        return np.ones(self.shares.shape[1:], np.float32) if self.texture is None else self.texture[1]

    def myelin_fraction(self, cutoff_s: float | None = None) -> Array:
        """The share of the water that is myelin water, [y, x]; with a cut-off, of all whose T2 is below it."""
        if cutoff_s is None:
            return self._mean(self._of_pools(self._is_myelin()))
        return self._mean(self._of_pools(self.pools[:, 3]) * self.t2_factor() < cutoff_s)

    def t2_s(self) -> Array:
        """The geometric mean over the water, [y, x]. Only a tissue of one pool has a true single T2."""
        return np.asarray(np.exp(self._mean(self._of_pools(np.log(self.pools[:, 3])))) * self.t2_factor())

    def slices_last(self) -> TissueMaps:
        """On the axes of fitted maps: a volume as [y, x, slice]."""
        if self.shares.ndim == 3:
            return self
        texture = None if self.texture is None else np.moveaxis(self.texture, 1, -1)
        return replace(self, shares=np.moveaxis(self.shares, 1, -1), texture=texture)

    def _of_pools(self, values: Array) -> Array:
        return values.reshape(-1, *[1] * (self.shares.ndim - 1))

    def _is_myelin(self) -> Array:
        """[pool]: below 40 ms, and below half the T2 of another pool of its tissue. Muscle's one short pool is not."""
        tissue, _, _, t2_s = self.pools.T
        longest = np.max(t2_s * (tissue == tissue[:, None]), axis=1)
        return np.asarray(t2_s < np.minimum(_MYELIN_BELOW_S, longest / 2))

    def _mean(self, values: Array) -> Array:
        water = np.maximum(self.water(), 0)
        total = water.sum(axis=0, dtype=float)
        return np.divide((values * water).sum(axis=0, dtype=float), total, out=np.zeros_like(total), where=total > 0)

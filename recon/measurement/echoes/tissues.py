"""What a simulated object is made of: the truth that fitted maps are scored against."""

from dataclasses import dataclass

import numpy as np

from recon.measurement.basics import Array

_PURE = 0.9  # of a voxel that one tissue must fill for the voxel to bear its name


@dataclass(frozen=True, eq=False)
class TissueMaps:
    """Tissues on the image's grid.

    Attributes:
        shares: [tissue, y, x], of each voxel. They ring about 0 and 1, as the image does.
        pools: [pool, 4]: the index of its tissue, its density, T1 and T2 in seconds.
    """

    names: tuple[str, ...]
    shares: Array
    pools: Array

    def labels(self) -> Array:
        """The index of the tissue that fills each voxel, or -1."""
        return np.where(self.shares.max(axis=0) >= _PURE, self.shares.argmax(axis=0), -1)

    def filled(self) -> Array:
        """The voxels that are mostly tissue."""
        return np.asarray(self.shares.sum(axis=0) > 0.5)

    def myelin_fraction(self, cutoff_s: float) -> Array:
        """The share of the water whose T2 is below the cut-off, [y, x]."""
        return np.clip(self._mean(self.pools[:, 3] < cutoff_s), 0, 1)

    def t2_s(self) -> Array:
        """The geometric mean over the water, [y, x]. Only a tissue of one pool has a true single T2."""
        return np.exp(self._mean(np.log(self.pools[:, 3])))

    def _mean(self, values: Array) -> Array:
        tissue, density = self.pools[:, 0].astype(int), self.pools[:, 1]
        shares = np.maximum(self.shares, 0)
        total = np.tensordot(np.bincount(tissue, density * values, len(shares)), shares, 1)
        water = np.tensordot(np.bincount(tissue, density, len(shares)), shares, 1)
        return np.divide(total, water, out=np.zeros_like(total), where=water > 0)

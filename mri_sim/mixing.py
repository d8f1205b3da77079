"""The kernel that makes echo images from a table of trains."""

from recon.measurement.basics import Array
from recon.measurement.compiled import kernel


@kernel
def mix_trains(trains: Array, rows: Array, shares: Array, water: Array, images: Array) -> None:
    """Add to each voxel its `water` [voxel, pool] times its `shares` of some `rows` of `trains` [row, pool, echo]."""
    for voxel in range(len(images)):
        for corner in range(rows.shape[1]):
            table = trains[rows[voxel, corner]]
            for pool in range(water.shape[1]):
                weight = water.dtype.type(shares[voxel, corner]) * water[voxel, pool]
                for echo in range(images.shape[1]):
                    images[voxel, echo] += weight * table[pool, echo]

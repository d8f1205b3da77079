"""Bring your own operator: parallel-beam emission tomography at low counts."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.linalg import aslinearoperator
from skimage.data import shepp_logan_phantom
from skimage.transform import resize

import recon


def projector(side, angles):
    """Each pixel shares its activity between the two nearest bins of each view."""
    y, x = np.indices((side, side)).reshape(2, -1) - (side - 1) / 2
    turn, bins = np.pi * np.arange(angles)[:, None] / angles, 3 * side // 2
    place = x * np.cos(turn) + y * np.sin(turn) + (bins - 1) / 2
    rows, share = place.astype(int) + bins * np.arange(angles)[:, None], place % 1
    columns = np.broadcast_to(np.arange(side**2), (2, *rows.shape))
    entries = np.ravel([1 - share, share]), (np.ravel([rows, rows + 1]), columns.ravel())
    return aslinearoperator(coo_array(entries, (angles * bins, side**2)).tocsr())


def scan(side=96, angles=60, counts=2e5):
    """The operator, the activity and the counts."""
    operator, activity = projector(side, angles), resize(shepp_logan_phantom(), (side, side))
    activity *= counts / operator.matvec(activity.ravel()).sum()
    return operator, activity, np.random.default_rng(1).poisson(operator.matvec(activity.ravel()))


if __name__ == "__main__":
    operator, activity, counts = scan()
    measurement = recon.import_readings(counts, operator, activity.shape, noise="poisson")
    print(f"{recon.metrics.psnr(recon.reconstruct(measurement).image, activity):.1f} dB")

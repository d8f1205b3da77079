"""The kernel of `echo_trains`."""

import math

import numpy as np

from recon.measurement.basics import Array
from recon.measurement.compiled import helper, kernel

_LANES = 64  # voxels that advance together, so that the loop over them vectorises


@helper
def _pulse(rising: Array, falling: Array, stored: Array, weights: Array) -> None:
    """Relax one order's three states since the last pulse, and mix them."""
    for lane in range(len(rising)):
        cosine, sine, transverse = weights[0, lane], weights[1, lane], weights[3, lane]
        up, down, z = rising[lane] * transverse, falling[lane] * transverse, stored[lane] * weights[2, lane]
        mean, half = 0.5 * (up + down), 0.5 * (up - down)
        turned = cosine * half + sine * z
        rising[lane] = mean + turned
        falling[lane] = mean - turned
        stored[lane] = cosine * z - sine * half


@kernel
def phase_graphs(voxels: Array, angles: Array, trains: Array) -> None:
    """`voxels` holds, for each, the T1 decay over a spacing, the T2 decay over half of one, and B1.

    Under the CPMG condition all states are real, and only odd orders are present at a pulse. Dephasing moves the
    origin of the array of transverse states, not the states.
    """
    echoes = len(angles)
    transverse, stored = np.empty((2 * echoes + 1, _LANES)), np.empty((echoes, _LANES))
    weights = np.zeros((4, _LANES))
    for start in range(0, len(voxels), _LANES):
        lanes = min(_LANES, len(voxels) - start)
        transverse.fill(0)
        stored.fill(0)
        for lane in range(lanes):
            weights[2, lane], weights[3, lane] = voxels[start + lane, 0], 1
            transverse[echoes, lane] = voxels[start + lane, 1]
        for echo in range(echoes):
            if echo == 0 or angles[echo] != angles[echo - 1]:
                for lane in range(lanes):
                    angle = angles[echo] * voxels[start + lane, 2]
                    weights[0, lane], weights[1, lane] = math.cos(angle), math.sin(angle)
            origin = echoes - echo
            for order in range(min(echo + 1, echoes - echo)):
                _pulse(transverse[origin + order], transverse[origin - 1 - order], stored[order], weights)
            for lane in range(lanes):
                half = voxels[start + lane, 1]
                trains[start + lane, echo] = half * transverse[origin - 1, lane]
                weights[3, lane] = half * half

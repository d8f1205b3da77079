"""Spin echoes through a slice, by turning many spins in small steps. It uses no phase graph and no spinor."""

import numpy as np
from scipy.spatial.transform import Rotation

TIME = (np.arange(64) + 0.5) / 64 - 0.5


def hamming_sinc(time_bandwidth):
    return np.sinc(time_bandwidth * TIME) * (0.54 + 0.46 * np.cos(2 * np.pi * TIME))


def half_width(wave):
    """Of its spectrum at half maximum, in cycles over the pulse."""
    spectrum = np.abs(np.fft.rfft(wave, 200 * len(wave)))
    return np.argmax(spectrum < spectrum[0] / 2) / 200


def turns(wave, angle_deg, axis, offsets):
    """[offset, 3, 3]. Offsets are in half widths, and the precession is undone about the pulse's middle."""
    precession = 2 * np.pi * half_width(wave) * np.outer(offsets, [0, 0, 1])
    undone = Rotation.from_rotvec(-precession / 2).as_matrix()
    matrices = undone
    for tip in np.radians(angle_deg) * wave / wave.sum():
        matrices = Rotation.from_rotvec(precession / len(wave) + tip * np.array(axis)).as_matrix() @ matrices
    return undone @ matrices


def slice_train(t2_s, spacing_s, echoes, wave, ratio, b1=1.0, t1_s=1.0):
    """From 1 at time 0."""
    offsets = np.linspace(-2.8, 2.8, 57)
    spins = turns(wave, 90 * b1, [0, 1, 0], offsets)[:, :, 2:] * np.array([[1], [1], [0]])
    start = spins[:, 0].mean()
    refocus = turns(wave, 180 * b1, [1, 0, 0], offsets / ratio)
    crush = Rotation.from_rotvec(np.outer(np.arange(2 * echoes + 1), [0, 0, 2 * np.pi / (2 * echoes + 1)])).as_matrix()
    wait = np.exp(-spacing_s / 2 / np.array([[t2_s], [t2_s], [t1_s]])) * crush[:, None]
    train = []
    for _ in range(echoes):
        spins = wait @ (refocus @ (wait @ spins))
        train.append(spins[..., 0, 0].mean() / start)
    return np.array(train)

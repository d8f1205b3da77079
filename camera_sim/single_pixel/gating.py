"""A scene that changes while patterns are shown one after another."""

import numpy as np

from camera_sim.scenes.light import Flicker, Scene, Still
from recon.measurement.basics import Array, Linear

_MOST_VIEWS = 128  # of a moving scene in one frame; beyond that, neighbouring gates share one


def gated_readings(signal: Linear, light: Scene, opening_s: Array, gate_s: float) -> tuple[Array, Array]:
    """What `signal` gives for each pattern, on the last axis, of the light in that pattern's gate. Also the mean flux."""
    levels = np.ones(len(opening_s))
    if isinstance(light, Flicker):
        levels = light.level(opening_s, opening_s + gate_s)
        light = light.scene
    views = 1 if isinstance(light, Still) else min(_MOST_VIEWS, len(opening_s))
    parts, mean = [], np.zeros(light.shape)
    for gates in np.array_split(np.arange(len(opening_s)), views):
        flux = light.mean(opening_s[gates[0]], opening_s[gates[-1]] + gate_s)
        parts.append(signal(flux.astype(float))[..., gates] * levels[gates])
        mean += flux * levels[gates].sum() / len(levels)
    return np.concatenate(parts, axis=-1), mean

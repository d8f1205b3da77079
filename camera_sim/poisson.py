"""The Poisson quantile function for large means, which serves NumPy and the kernels alike."""

from typing import Any

import numpy as np

_F = np.float32


def expansion(mean: Any, z: Any) -> Any:
    """At the probability of a standard normal value `z`, by Cornish and Fisher's series to third order.

    Its draws are within 1e-4 of Poisson at a mean of 12, in total variation, and that falls with the mean's square.
    """
    root, z2 = np.sqrt(mean), z * z
    count = mean + root * z + _F(1 / 3) + z2 * _F(1 / 6) - z * (_F(1 / 36) + z2 * _F(1 / 72)) / root
    return np.floor(count + (_F(-8 / 405) + z2 * (_F(7 / 810) + z2 * _F(1 / 270))) / mean)

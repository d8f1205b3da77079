"""The logarithm as a series, good to float32's precision. A library call would stop a loop from vectorising."""

import math

import numpy as np

from recon.measurement.compiled import helper

_F = np.float32
_ROOT_HALF = int(_F(math.sqrt(0.5)).view(np.int32))
SERIES_REACH = 0.1716  # (sqrt 2 - 1) / (sqrt 2 + 1)


@helper
def log_of_ratio(r: np.float32) -> np.float32:
    """log((1 + r) / (1 - r)), for |r| up to SERIES_REACH."""
    r2 = r * r
    return _F(2) * r * (_F(1) + r2 * (_F(1 / 3) + r2 * (_F(1 / 5) + r2 * _F(1 / 7))))


@helper
def log(value: np.float32) -> np.float32:
    """For a positive, normal number."""
    pattern = _F(value).view(np.int32)
    exponent = np.int32(np.int32(pattern - np.int32(_ROOT_HALF)) >> np.int32(23))
    mantissa = np.int32(pattern - np.int32(exponent << np.int32(23))).view(np.float32)
    return _F(log_of_ratio((mantissa - _F(1)) / (mantissa + _F(1))) + _F(exponent) * _F(math.log(2)))

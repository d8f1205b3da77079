"""What negative readings mean, since light never is: noise, differences of pairs, or an inverting amplifier."""

import logging
import math
from dataclasses import replace

import numpy as np

from recon.measurement import Operator, TransformOperator
from recon.measurement.basics import Array, InputError
from recon.measurement.operators import MatrixFreeOperator

_CHANCE = 5.0  # standard errors


def with_signs(operator: Operator, signal: Array, valid: Array | None, differences: bool | None) -> Operator:
    """The operator, as differences of pairs if the readings are those. `signal` is without the background."""
    used = np.ones(signal.shape, bool) if valid is None else valid.reshape(signal.shape)
    if not isinstance(operator, TransformOperator) or operator.basis == "raster" or operator.is_paired:
        if differences:
            raise InputError(
                "--differences is for Hadamard or Fourier patterns without --pairs; give others as a matrix of -1 and 1"
            )
    elif differences or operator.signed:
        return replace(operator, signed=True)
    elif differences is None and _scatter_about_zero(signal.real, used, operator.rows == 0):
        logging.getLogger("fewphoton").warning(
            "The readings scatter about 0, so each is taken for a pattern's less its complement's. "
            "If they aren't, give --single-ended, and their offset as --background."
        )
        return replace(operator, signed=True)
    is_light = not (operator.signed or np.iscomplexobj(signal) or isinstance(operator, MatrixFreeOperator))
    if is_light and _is_positive(-signal[used]):
        logging.getLogger("fewphoton").warning(
            "The readings are negative on the whole, but light isn't. Negate them if your amplifier inverts, "
            "or give its offset as --background."
        )
    return operator


def _is_positive(values: Array) -> bool:
    return bool(values.size > 1 and values.mean() > _CHANCE * values.std() / math.sqrt(values.size))


def _scatter_about_zero(signal: Array, used: Array, is_all_on: Array) -> bool:
    """Patterns of light average half of the all-on reading, though noise may take many of a dim scene's below 0."""
    if not 0.1 < np.mean(signal[used] < 0) < 0.9:
        return False
    others, all_on = signal[used & ~is_all_on], signal[used & is_all_on]
    return not (_is_positive(others) and (not all_on.size or 4 * others.mean() > all_on.mean() - 3 * others.std()))

"""Libraries that only some users need."""

import importlib
import warnings
from typing import Any

from recon.measurement.basics import InputError


def optional(module: str, extra: str) -> Any:
    """Import a module, or say how to install it."""
    try:
        with warnings.catch_warnings():  # ismrmrd turns all warnings on, for the whole program
            return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f'this needs {module}; in fewphoton\'s folder, run: pip install ".[{extra}]"') from error

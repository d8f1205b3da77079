"""A plug-in with which pydicom decodes the JPEG family through imagecodecs. Its own plug-ins need other packages."""

from functools import cache
from typing import Any

import numpy as np

from recon.formats.libraries import optional

_JPEG = "1.2.840.10008.1.2.4"
_CODECS = {f"{_JPEG}.{number}": "jpeg8" for number in (50, 51, 57, 70)}
_CODECS |= {f"{_JPEG}.{number}": "jpegls" for number in (80, 81)}
_CODECS |= {f"{_JPEG}.{number}": "jpeg2k" for number in (90, 91, 201, 202, 203)}


@cache
def register() -> None:
    for syntax in _CODECS:
        optional("pydicom.pixels", "mri").get_decoder(syntax).add_plugin("fewphoton", (__name__, "decode"))


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode(source: bytes, runner: Any) -> bytes:
    import imagecodecs

    pixels = getattr(imagecodecs, f"{_CODECS[runner.transfer_syntax]}_decode")(source)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return np.ascontiguousarray(pixels).tobytes()

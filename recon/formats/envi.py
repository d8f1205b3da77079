"""ENVI cubes: a text header beside raw values."""

import re
import tempfile
import warnings
from codecs import BOM_UTF8
from pathlib import Path

import numpy as np

from recon.formats.libraries import optional
from recon.formats.stack import Stack
from recon.formats.suffixes import suffixes
from recon.measurement.basics import Array, InputError, check_size
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io.atomic import replacing

_MOST_HEADER_BYTES = 2**24
_FIELD = re.compile(rb"^[ \t]*([^;=\r\n]+?)[ \t]*=[ \t]*(\{[^}]*\}|[^\r\n]*)", re.MULTILINE)


def files_of(path: Path) -> tuple[Path, Path]:
    """The header and the values, from either."""
    is_header = path.suffix.lower() == ".hdr"
    endings = suffixes("envi data") if is_header else [".hdr", f"{path.suffix}.hdr"]
    siblings = {file.name.lower(): file for file in sorted(path.parent.iterdir()) if file.is_file()}
    names = dict.fromkeys(f"{path.stem}{ending}".lower() for ending in [*[".img"] * is_header, *endings])
    found = [siblings[name] for name in names if name in siblings]
    if not found:
        lacking = f"{path.stem}.img, .dat or .raw" if is_header else f"{path.stem}.hdr"
        raise InputError(f"is taken for part of an ENVI cube, but no {lacking} is beside it")
    return (path, found[0]) if is_header else (found[0], path)


def read(path: Path) -> Stack:
    header, data = files_of(path)
    check_size("the header", [header.stat().st_size], _MOST_HEADER_BYTES, "bytes")
    text = header.read_bytes().removeprefix(BOM_UTF8)
    if not text.lstrip().startswith(b"ENVI"):
        raise InputError(f"{header.name} doesn't start with ENVI; convert an Analyze or NIfTI pair to one .nii file")
    # Headers are in any encoding, so each field is kept as its bytes. The library gets them in ASCII.
    stored = {b" ".join(name.lower().split()).decode("latin-1"): value.strip() for name, value in _FIELD.findall(text)}
    if stored.get("file compression", b"0") != b"0":
        raise InputError(f"{data.name} is compressed; unpack it, and take 'file compression' out of its header")
    plain = {"byte order": b"0"} | stored | {"interleave": stored.get("interleave", b"").lower()}
    if plain["interleave"] not in (b"bsq", b"bil", b"bip"):
        raise InputError("its interleave must be bsq, bil or bip")
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        (copy := Path(folder, "cube.hdr")).write_bytes(re.sub(rb"[\x80-\xff]", b"?", _text(plain)))
        image = optional("spectral.io.envi", "envi").open(str(copy), str(data))
    image.fid.close()
    check_size("the cube", (*image.shape, image.sample_size), MAX_ARRAY_BYTES, "bytes")
    if data.stat().st_size < image.offset + np.prod(image.shape) * image.sample_size:
        raise InputError(f"{data} is shorter than its header says")
    fields = image.metadata
    good = [float(flag) for flag in fields.get("bbl", ())]
    if good and len(good) != image.shape[2]:
        raise InputError(f"its bad-band list has {len(good)} entries for {image.shape[2]} bands")
    return Stack(
        image.open_memmap(interleave="bip"),
        "envi",
        [header, data],
        stored,
        channel_axis=2,
        no_data=float(fields["data ignore value"]) if "data ignore value" in fields else None,
        bad_bands=[band for band, flag in enumerate(good) if not flag],
        wavelengths=image.bands.centers,
        wavelength_units=stored.get("wavelength units", b"").decode(errors="replace"),
    )


def _text(fields: dict[str, bytes]) -> bytes:
    return b"ENVI\n" + b"".join(b"%s = %s\n" % (name.encode("latin-1"), value) for name, value in fields.items())


def other_part(path: Path) -> Path:
    """The values of a header that is to be written, or the header of such values."""
    return path.with_suffix(".img" if path.suffix.lower() == ".hdr" else ".hdr")


def write(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    """The header and its data file, band after band in single precision."""
    bands = np.moveaxis(np.atleast_3d(array), min(channel_axis, 2), 0)
    layout: dict[str, object] = dict(zip(("bands", "lines", "samples"), bands.shape, strict=True))
    layout |= {"header offset": 0, "file type": "ENVI Standard", "interleave": "bsq", "byte order": 0}
    layout["data type"] = 6 if np.iscomplexobj(array) else 4
    if like.no_data is not None and "data ignore value" not in (like.header if like.kind == "envi" else ()):
        layout["data ignore value"] = like.no_data
    fields = (like.header if like.kind == "envi" else {}) | {name: str(each).encode() for name, each in layout.items()}
    header, data = (path, other_part(path))[:: 1 if path.suffix.lower() == ".hdr" else -1]
    with replacing(header) as text, replacing(data) as values, values.open("wb") as file:
        text.write_bytes(_text(fields))
        for band in bands:
            file.write(np.ascontiguousarray(band, band.dtype.newbyteorder("<")).data)

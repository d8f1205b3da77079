"""TIFF stacks, with ImageJ's, OME's and GeoTIFF's headers."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from recon.formats import pictures
from recon.formats.stack import Stack
from recon.measurement.basics import Array, InputError, check_size
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io.atomic import replacing

_NO_DATA_TAG = 42113
_PROVENANCE_TAGS = (269, 271, 272, 306, 315, 33432)
_MAP_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112)
_KEPT_TAGS = (*_PROVENANCE_TAGS, *_MAP_TAGS, _NO_DATA_TAG)


def read(path: Path) -> Stack:
    with tifffile.TiffFile(path) as file:
        series, page = file.series[0], file.pages.first
        check_size("the stack", (*series.shape, series.dtype.itemsize), MAX_ARRAY_BYTES, "bytes")
        plain = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        if not plain or {1, 2} & set(page.extrasamples) or page.tags.valueof("Orientation", 1) != 1:
            return pictures.read(path)
        shapes = {each.shape for each in file.series}
        if len(shapes) > 1:
            raise InputError(f"its pages differ in size ({str(sorted(shapes))[1:-1]}); crop or resample them to one")
        array, axes = series.asarray(), series.axes
        if len(file.series) > 1:
            check_size("the stack", (len(file.series), array.nbytes), MAX_ARRAY_BYTES, "bytes")
            array, axes = np.stack([each.asarray() for each in file.series]), "Q" + axes
        header: dict[str, Any] = {
            "axes": axes,
            "rgb": page.photometric == tifffile.PHOTOMETRIC.RGB,
            "resolution": page.resolution,
            "resolutionunit": page.resolutionunit,
            "extratags": [tag.astuple() for tag in page.tags.values() if tag.code in _KEPT_TAGS],
            "imagej": file.imagej_metadata,
            "ome": file.ome_metadata,
            "shaped": file.shaped_metadata[0] if file.shaped_metadata else None,
            "description": page.description,
        }
        no_data = page.tags.valueof(_NO_DATA_TAG)
    named = [axes.index(letter) for letter in "CSE" if letter in axes]
    # An array that was saved bare says nothing of its axes, so the last is taken, unless it is a pile of pages.
    bare = header["shaped"] is not None and "axes" not in header["shaped"] and array.ndim > 2
    is_pile = not bare or (array.ndim == 3 and array.shape[0] <= array.shape[2])
    axis = named[0] if named and not bare else axes.index("Y") - 1 if is_pile and array.ndim > 2 else None
    return Stack(array, "tiff", [path], header, axis, None if no_data is None else float(no_data))


def write(path: Path, array: Array, channel_axis: int, like: Stack) -> None:
    """Floats, so that nothing is lost to rounding."""
    options: dict[str, Any] = {}
    if like.kind == "tiff":
        header = like.header
        axes, is_rgb = header["axes"], header["rgb"]
        options = {name: header[name] for name in ("resolution", "resolutionunit", "extratags")}
        if header["ome"]:
            options |= {"description": _ome_of_floats(header["ome"], array), "metadata": None}
        elif header["imagej"] and "S" not in axes:
            layout = ("ImageJ", "images", "channels", "slices", "frames", "hyperstack")
            kept = {name: value for name, value in header["imagej"].items() if name not in layout}
            options |= {"imagej": True, "metadata": kept | {"axes": axes.replace("I", "Z").replace("Q", "Z")}}
        elif header["shaped"] is not None:
            options["metadata"] = {name: value for name, value in header["shaped"].items() if name != "shape"}
        else:
            options |= {"description": header["description"].encode() or None, "metadata": None}
    else:
        others = iter("ZYX"[-(array.ndim - (channel_axis < array.ndim)) :])
        channel = "S" if channel_axis == array.ndim - 1 else "C"
        axes = "".join(channel if axis == channel_axis else next(others) for axis in range(array.ndim))
        is_rgb = axes.endswith("S") and array.shape[-1] == 3 and array.dtype.kind == "f"
        options["metadata"] = {"axes": axes}
    if "S" in axes:
        options["planarconfig"] = "contig" if axes.endswith("S") else "separate"
    with replacing(path) as scratch:
        tifffile.imwrite(scratch, array, photometric="rgb" if is_rgb else "minisblack", **options)


def _ome_of_floats(text: str, array: Array) -> bytes:
    from xml.etree import ElementTree

    root = ElementTree.fromstring(text)
    for pixels in root.findall(".//{*}Pixels"):
        pixels.set("Type", "complex" if np.iscomplexobj(array) else "float")
        pixels.attrib.pop("SignificantBits", None)
        for planes in pixels.findall("{*}TiffData"):  # they name the old file
            planes[:] = []
    ElementTree.register_namespace("", root.tag[1:].partition("}")[0])
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)

"""From a TIFF file to upright planes of light, in the order that its metadata gives them."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from recon.formats import pictures
from recon.formats.stack import Stack, split_alpha, upright
from recon.formats.tiff import ome
from recon.measurement.basics import Array, InputError, check_size, dimensions
from recon.measurement.basics.errors import MAX_ARRAY_BYTES, MAX_IMAGE_VALUES

_NO_DATA_TAG = 42113
_PROVENANCE_TAGS = (269, 271, 272, 306, 315, 33432)
_MAP_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112)
_KEPT_TAGS = (*_PROVENANCE_TAGS, *_MAP_TAGS, _NO_DATA_TAG)
_OF_VALUES = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE, PHOTOMETRIC.CFA)


def _open(path: Path) -> tuple[tifffile.TiffFile, list[Path]]:
    """The file, and any other that holds its metadata. Micro-Manager's stacks are read by their OME metadata."""
    file = tifffile.TiffFile(path, is_mmstack=False)
    if not (companion := ome.companion_of(file.ome_metadata, path)):
        return file, []
    file.close()
    return tifffile.TiffFile(path, is_mmstack=False, omexml=ome.read_companion(companion)), [companion]


def _parts(file: tifffile.TiffFile) -> list[Any]:
    """The file's series, or its pages where those only differ in how they are stored. Thumbnails are left out."""
    series = [each for each in file.series if not each.keyframe.is_reduced] or list(file.series)
    parts: list[Any] = series
    if len(series) > 1 and series[0].kind == "generic":
        parts = [page for page in (each.aspage() for each in file.pages) if not page.is_reduced]
    if len(forms := {f"{dimensions(each.shape)} of {each.dtype}" for each in parts}) > 1:
        raise InputError(f"its pages differ in size or depth ({', '.join(sorted(forms)[:4])}); save them apart")
    return parts


def _files(file: tifffile.TiffFile, path: Path) -> list[Path]:
    """Those that hold the planes. tifffile would fill in for missing ones with zeros, or leave them out."""
    first = file.series[0]
    if file.is_ome:
        pages = [page for each in file.series for page in each.pages]
        if first.kind != "ome" or None in pages:
            raise InputError("lacks planes that its OME metadata lists; put all files of the set in one folder")
        return list({path.with_name(page.parent.filehandle.name) for page in pages if page and page.parent} - {path})
    planes = math.prod(side for side, letter in zip(first.shape, first.axes, strict=True) if letter not in "YXS")
    is_cut = (file.imagej_metadata or {}).get("images", 0) > planes * len(file.series)
    if not first.is_truncated and (end := file.pages.next_page_offset):
        file.filehandle.seek(end)
        is_cut |= any(file.filehandle.read(file.tiff.offsetsize))
    if is_cut:
        raise InputError("is cut short: it has fewer planes than it says")
    return []


def _values(parts: list[Any], lazily: bool) -> tuple[Array, str]:
    first = parts[0]
    check_size("a plane", first.keyframe.shape, MAX_IMAGE_VALUES)
    if not (lazily and len(parts) == 1 and first.dataoffset):
        limit = MAX_ARRAY_BYTES * (16 if lazily else 1)
        check_size("the stack", (len(parts), *first.shape, first.dtype.itemsize), limit, "bytes")
    if len(parts) == 1:
        is_plane = first.shape == first.keyframe.shape
        return first.asarray(out="memmap" if lazily and not is_plane else None), first.axes
    array = tifffile.create_output("memmap" if lazily else None, (len(parts), *first.shape), first.dtype)
    for target, part in zip(array, parts, strict=True):
        target[...] = part.asarray()
    return array, "I" + first.axes


def read(path: Path, lazily: bool = False) -> Stack:
    """A stack that is read `lazily` stays on disk until it is used, if its values need no converting."""
    file, companions = _open(path)
    with file:
        parts = _parts(file)
        page = parts[0].keyframe
        is_decoded_to_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.is_jfif | (page.compression in (6, 7))
        if page.photometric not in _OF_VALUES and not is_decoded_to_rgb:
            if len(file.pages) > 1 or page.bitspersample != 8:
                raise InputError(f"has pages of kind {page.photometric.name}; save them as grey or RGB")
            return pictures.read(path)
        files = [path, *companions, *_files(file, path)]
        array, axes = _values(parts, lazily)
        orientation = int(page.tags.valueof("Orientation", 1))
        header: dict[str, Any] = {
            "axes": axes,
            "rgb": page.photometric == PHOTOMETRIC.RGB or is_decoded_to_rgb,
            "resolution": page.resolution[:: -1 if orientation > 4 else 1],
            "is_turned": orientation > 4,
            "extrasamples": page.extrasamples,
            "resolutionunit": page.resolutionunit,
            "extratags": [tag.astuple() for tag in page.tags.values() if tag.code in _KEPT_TAGS],
            "imagej": file.imagej_metadata,
            "ome": file.ome_metadata,
            "shaped": file.shaped_metadata[0] if file.shaped_metadata else None,
            "description": page.description,
        }
        no_data = page.tags.valueof(_NO_DATA_TAG)
        stack = Stack(array, "tiff", files, header, no_data=None if no_data is None else float(no_data))
        stack = _without_alpha(_as_light(stack, page), page)
    if orientation != 1:
        y_axis = stack.header["axes"].index("Y")
        alpha = None if stack.alpha is None else upright(stack.alpha, orientation, y_axis)
        stack = replace(stack, array=upright(stack.array, orientation, y_axis), alpha=alpha)
    return _with_axes(stack)


def _as_light(stack: Stack, page: Any) -> Stack:
    """In ImageJ's and OME's files a palette, or an inverted one, only colours the display of the values."""
    array, header = stack.array, stack.header
    if header["imagej"] and header["imagej"].get("cf") == 0:  # ImageJ's straight-line calibration, as of signed values
        line = header["imagej"]
        kept = {name: value for name, value in line.items() if name not in ("cf", "c0", "c1", "min", "max", "Ranges")}
        if array.dtype.kind == "u":
            array, header = np.float32(line["c0"]) + np.float32(line["c1"]) * array, header | {"imagej": kept}
    if header["imagej"] or header["ome"]:
        return replace(stack, array=array, header=header | {"colormap": page.colormap})
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        if array.dtype.kind not in "ub":
            raise InputError("has 0 as white, which leaves its signed values without a black; save it with 0 as black")
        return replace(stack, array=~array if array.dtype == bool else 2**page.bitspersample - 1 - array)
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = (page.colormap.T >> 8 * (page.colormap.max() > 255)).astype(np.uint8)
        shown = colours[array.astype(np.uint16)]
        if (shown == shown[..., :1]).all():
            return replace(stack, array=shown[..., 0])
        return replace(stack, array=shown, header=header | {"axes": header["axes"] + "S", "rgb": True})
    return stack


def _without_alpha(stack: Stack, page: Any) -> Stack:
    axes = stack.header["axes"]
    if "S" not in axes or page.extrasamples not in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,)):
        return stack
    opaque = np.iinfo(stack.array.dtype).max if stack.array.dtype.kind in "iu" else 1
    colour, alpha = split_alpha(stack.array, opaque, axes.index("S"))
    is_premultiplied = page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA
    if page.is_shaped and not is_premultiplied and colour.ndim == len(axes) and not _is_opacity(alpha, axes, opaque):
        return stack
    header = stack.header | {"axes": axes if colour.ndim == len(axes) else axes.replace("S", "")}
    return replace(stack, array=colour, header=header, alpha=alpha, is_premultiplied=is_premultiplied)


def _is_opacity(alpha: Array | None, axes: str, opaque: float) -> bool:
    """tifffile marks the last of any four planes or channels so. Real opacity is in a picture of bytes, or is mostly flat."""
    if alpha is None:
        return True
    if not axes.endswith("S") or alpha.min() < 0 or alpha.max() > 1:
        return False
    is_flat = alpha.min() == alpha.max() > 0 or (alpha.max() == 1 and np.mean((alpha == 0) | (alpha == 1)) >= 0.5)
    return bool(opaque == 255 or is_flat)


def _with_axes(stack: Stack) -> Stack:
    """Channels are those that the file names, or else its pages. Time is any other axis."""
    axes, shaped, shape = stack.header["axes"], stack.header["shaped"], stack.array.shape
    named = [axes.index(letter) for letter in "CSE" if letter in axes]
    others = [at for at, letter in enumerate(axes) if letter not in "YXCSE"]
    # An array that was saved bare says nothing of its axes, so the last is taken, unless it is a pile of pages.
    is_bare = shaped is not None and "axes" not in shaped and tuple(shaped["shape"]) == shape and not named
    if is_bare and (len(shape) > 3 or shape[0] > shape[-1]) and len(shape) > 2:
        return replace(stack, time_axis=0 if len(shape) > 3 or shape[0] != shape[1] else None)
    channel_axis = named[0] if named else others[-1] if others else None
    return replace(stack, channel_axis=channel_axis, time_axis=others[0] if others else None)

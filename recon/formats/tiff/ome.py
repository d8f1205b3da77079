"""OME's XML, which says what each page of one or more TIFF files holds."""

import math
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from recon.formats.suffixes import is_format
from recon.measurement.basics import InputError


def companion_of(text: str | None, path: Path) -> Path | None:
    """The file that holds the metadata, if this XML only points to it."""
    if not text or "BinaryOnly" not in text or (pointer := ElementTree.fromstring(text).find("{*}BinaryOnly")) is None:
        return None
    companion = path.with_name(Path(pointer.attrib["MetadataFile"]).name)
    if not companion.is_file():
        raise InputError(f"keeps the order of its planes in {companion.name}, which is not beside it")
    return companion


def read_companion(path: Path) -> Any:
    return tifffile.tiffcomment(path) if is_format(path, "tiff") else path.read_text("utf-8-sig")


def for_output(text: str, pixel_type: str, is_turned: bool) -> bytes:
    """The same metadata for one file that holds all planes, image after image, each in its DimensionOrder."""
    root = ElementTree.fromstring(text)
    namespace = root.tag[1:].partition("}")[0]
    root.attrib.pop("UUID", None)  # it names the old file
    page = 0
    for pixels in root.findall("{*}Image/{*}Pixels"):
        if not (old := pixels.findall("{*}TiffData")):
            continue
        pixels.set("Type", pixel_type)
        if is_turned:
            pixels.attrib = {
                re.sub("(?<=Size)[XY]", lambda old: "XY"[old[0] == "X"], name): each for name, each in pixels.items()
            }
        for name in ("SignificantBits", "BigEndian"):
            pixels.attrib.pop(name, None)
        channel = pixels.find("{*}Channel")
        samples = 1 if channel is None else int(channel.get("SamplesPerPixel", 1))
        count = math.prod(int(pixels.attrib[f"Size{letter}"]) for letter in "ZCT") // samples
        place = list(pixels).index(old[0])
        pixels[:] = [each for each in pixels if each.tag != old[0].tag]
        pixels.insert(place, ElementTree.Element(old[0].tag, IFD=str(page), PlaneCount=str(count)))
        page += count
    ElementTree.register_namespace("", namespace)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))

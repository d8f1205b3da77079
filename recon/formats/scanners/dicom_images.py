"""The magnitude images in a DICOM file, classic or enhanced, on a scale that is comparable between scans."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.libraries import optional, parsing
from recon.formats.scanners import dicom_codecs
from recon.formats.scanners.image_types import is_derived, is_magnitude, is_map
from recon.measurement.basics import Array, InputError, check_size
from recon.measurement.basics.errors import MAX_ARRAY_BYTES

# Private attributes, as their group, their place within a block, and the block's creator.
_PHILIPS_SCALE_SLOPE = 0x2005, 0x0E, "PHILIPS MR IMAGING DD 001"
_PHILIPS_FRAME = 0x2005, 0x0F, "PHILIPS MR IMAGING DD 005"  # an enhanced file's copy of a classic one's attributes
_GE_IMAGE_TYPE = 0x0043, 0x2F, "GEMS_PARM_01"  # 0 is magnitude; then phase, real and imaginary
_MR_IMAGES = ("1.2.840.10008.5.1.4.1.1.4", "1.2.840.10008.5.1.4.1.1.4.1")
_OF_THE_SCAN = ("PatientID", "StudyInstanceUID", "ScanningSequence", "RepetitionTime", "InversionTime")
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"


@dataclass(frozen=True, eq=False)
class Image:
    """Positions and spacings are in millimetres.

    Attributes:
        series: Its number and description.
        scan: Attributes that all echoes of one decay share.
        is_scaled: Whether Philips' scale slope has been undone.
    """

    name: str
    echo_time_ms: float | None
    series: tuple[str, str]
    scan: dict[str, Any]
    position: Array
    orientation: Array
    spacing: Array
    pixels: Array
    is_derived: bool
    is_scaled: bool


def images_in(path: Path) -> list[Image]:
    with parsing(path), warnings.catch_warnings(action="ignore"):  # of values that break the standard, as many do
        return list(_images(path))


def _images(path: Path) -> Iterator[Image]:
    pydicom = optional("pydicom", "mri")
    data = pydicom.dcmread(path, force=True)
    if "PixelData" not in data:
        if data.file_meta.get("MediaStorageSOPClassUID") in _MR_IMAGES or not len(data):
            raise InputError("is cut short before its pixels")
        return
    if data.get("SamplesPerPixel", 1) > 1 or data.get("Modality", "MR") != "MR":
        return
    count = int(data.get("NumberOfFrames") or 1)
    check_size("the images", (count, data.Rows, data.Columns, 4), MAX_ARRAY_BYTES, "bytes")
    if "TransferSyntaxUID" not in data.file_meta:  # a bare data set, with no header
        data.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    groups = data.get("PerFrameFunctionalGroupsSequence") or [None] * count
    shared = _public(data) | _macros(*data.get("SharedFunctionalGroupsSequence", ())[:1])
    frames = None
    for index, group in enumerate(groups):
        tags = shared | _macros(group)
        kinds = tags.get("FrameType") or tags.get("ImageType") or ()
        is_other_part = not is_magnitude([tags.get("ComplexImageComponent") or ""]) or not is_magnitude(kinds)
        if is_other_part or is_map(kinds) or _private(data, _GE_IMAGE_TYPE, "<i2"):
            continue
        if "MOSAIC" in kinds:
            raise InputError("is a mosaic of slices; convert it with dcm2niix")
        if frames is None:
            dicom_codecs.register()
            frames = data.pixel_array.reshape(count, data.Rows, data.Columns)
        own = _private(group, _PHILIPS_FRAME)
        scale = _private(own[0], _PHILIPS_SCALE_SLOPE, "<f4") if own else None
        scale = scale or _private(data, _PHILIPS_SCALE_SLOPE, "<f4")
        slope, intercept = float(tags.get("RescaleSlope") or 1), float(tags.get("RescaleIntercept") or 0)
        # Philips' own formula. The standard one gives values for display, with a gain that differs by scan.
        divisor = slope * scale if scale else 1
        time = tags.get("EffectiveEchoTime") or tags.get("EchoTime")
        yield Image(
            name=path.name,
            echo_time_ms=None if time in (None, "") else float(time),
            series=(str(tags.get("SeriesNumber") or ""), str(tags.get("SeriesDescription") or "")),
            scan={name: value for name in _OF_THE_SCAN if (value := tags.get(name))},
            position=np.array(tags.get("ImagePositionPatient") or (0, 0, tags.get("SliceLocation") or 0), float),
            orientation=np.array(tags.get("ImageOrientationPatient") or (1, 0, 0, 0, 1, 0), float),
            spacing=np.array([*(tags.get("PixelSpacing") or (1, 1)), tags.get("SliceThickness") or 1], float),
            pixels=frames[index] * np.float32(slope / divisor) + np.float32(intercept / divisor),
            is_derived=is_derived(kinds) or str(tags.get("SOPClassUID")).startswith(_SECONDARY_CAPTURE),
            is_scaled=bool(scale),
        )


def _public(data: Any) -> dict[str, Any]:
    tags = (tag for tag in list(data.keys()) if not tag.is_private)  # a private one may not even parse
    return {element.keyword: element.value for element in map(data.__getitem__, tags)}


def _macros(group: Any = None) -> dict[str, Any]:
    """The attributes that an enhanced file keeps one level down, in a functional group's standard sequences."""
    sequences = (value for name, value in _public(group or {}).items() if name.endswith("Sequence") and value)
    return {name: value for sequence in sequences for name, value in _public(sequence[0]).items()}


def _private(data: Any, attribute: tuple[int, int, str], dtype: str | None = None) -> Any:
    """A vendor's attribute, or None. Archives may move its block, drop the block's creator, or forget its type."""
    group, offset, creator = attribute
    blocks = [tag.element for tag in (data or {}).keys() if tag.group == group and tag.is_private_creator]  # noqa: SIM118
    own = [block for block in blocks if str(data[group, block].value).strip().upper() == creator]
    is_vendors = not blocks and data is not None and str(data.get("Manufacturer", "")).upper()[:2] == creator[:2]
    tag = group, (own[0] if own else 0x10) << 8 | offset
    if not (own or is_vendors) or tag not in data:
        return None
    value = data[tag].value
    if isinstance(value, bytes):
        return np.frombuffer(value, dtype)[0].item() if dtype and value else None
    return value

"""Siemens' raw data, or "twix" files, from software VB on."""

import contextlib
import io
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from recon.formats.libraries import optional
from recon.formats.raw.record import Raw, Space, line_table, unsupported
from recon.measurement.basics import Array, InputError

_TRAJECTORIES = {2: "radial", 4: "spiral", 8: "BLADE"}
_VOLUME = 4  # of ucDimension
_OVERSAMPLING = 2  # of every readout
_NOISE_DWELL_NS = 5000
_NOT_IMAGING = ["ACQEND", "SYNCDATA", "RTFEEDBACK", "HPFEEDBACK", "REFPHASESTABSCAN", "PHASESTABSCAN", "PHASCOR"]
_NOT_IMAGING += ["NOISEADJSCAN", "RETRO_DUMMYSCAN", "noname60"]
_EMBEDDED = 2  # of ucRefScanMode: reference lines that have the contrast of the image


def is_twix(path: Path) -> bool:
    """By the name of the first buffer of its protocol. From software VD on, a table of measurements precedes that."""
    with path.open("rb") as file:
        start = file.read(24).ljust(24)
        first, count, _, _, offset = struct.unpack("<IIIIQ", start)
        is_table = first == 0 and 1 <= count <= 64 and 0 < offset < 2**20
    return is_table or start[8:14] == b"Config"


def read(path: Path) -> Raw:
    """Its last measurement. Those before are adjustments, of which only a noise scan is used."""
    *adjustments, scan = _measurements(path)
    protocol, layout = scan["hdr"]["MeasYaps"], scan["hdr"]["Meas"]
    _check_kind(protocol)
    blocks = [each for each in scan["mdb"] if not any(map(each.is_flag_set, _NOT_IMAGING))]
    if not blocks:
        raise InputError("holds no lines of an image")
    heads = np.frombuffer(b"".join(bytes(each.mdh) for each in blocks), np.dtype(type(blocks[0].mdh)))
    counters = heads["Counter"]
    is_reference, is_both, is_reversed = (
        np.array([each.is_flag_set(name) for each in blocks]) for name in ("PATREFSCAN", "PATREFANDIMASCAN", "REFLECT")
    )
    is_separate = is_reference & ~is_both & (protocol.get("sPat", {}).get("ucRefScanMode") != _EMBEDDED)
    others = np.stack([counters[name][~is_separate] for name in ("Phs", "Set", "Ida", "Idb", "Idc", "Idd", "Ide")])
    if np.ptp(others, axis=1).any():
        raise InputError("holds several cardiac phases or sets, where only slices, echoes and repetitions may differ")
    if len(coils := np.unique(heads["UsedChannels"])) > 1:
        raise InputError(f"holds lines from {' and '.join(map(str, coils))} coils, where all need the same")
    encoded, wanted = _spaces(protocol, layout)
    lines = line_table(
        len(blocks),
        repetition=counters["Rep"],
        slice=counters["Sli"],
        echo=counters["Eco"],
        kz=(counters["Par"].astype(int) - heads["CenterPar"]) * (encoded.matrix[0] > 1),
        ky=counters["Lin"].astype(int) - heads["CenterLin"],
        samples=heads["SamplesInScan"],
        centre=heads["CenterCol"],
        before=heads["CutOff"]["Pre"],
        after=heads["CutOff"]["Post"],
        is_image=~is_separate,
        is_calibration=is_separate,
        is_reversed=is_reversed,
    )
    position = heads["SliceData"]["SlicePos"]
    return Raw(
        lines,
        lambda indices: _samples(path, [blocks[at] for at in indices]),
        int(coils[0]),
        encoded,
        wanted,
        np.stack([position[name] for name in ("Sag", "Cor", "Tra")], axis=1).astype(float),
        _directions(heads["SliceData"]["Quaternion"], is_volume=encoded.matrix[0] > 1),
        noise=_noise(path, [scan, *adjustments], int(coils[0])),
        echo_times_s=np.array([each or 0 for each in protocol.get("alTE", ())], float) / 1e6,
        repetition_s=protocol.get("alTR", [0])[0] / 1e6,
        is_gradient_echo=layout.get("tScanningSequence") == "GR",
    )


def _measurements(path: Path) -> list[dict[str, Any]]:
    """twixtools prints what is amiss and reads on, so the lengths and the closing record are checked here."""
    library = optional("twixtools", "mri")
    size = path.stat().st_size
    cut_short = InputError("ends before its last line; it is cut short, or the scan was stopped")
    with path.open("rb") as file:
        has_table, count = library.helpers.idea_version_check(file)
        if has_table and size < np.dtype(library.hdr_def.MultiRaidFileHeader).itemsize:
            raise cut_short
        if has_table:
            entries = np.fromfile(file, library.hdr_def.MultiRaidFileHeader, 1)[0]["entry"][:count]
            if (entries["off_"] + entries["len_"]).max() > size:
                raise cut_short
    with contextlib.redirect_stdout(io.StringIO()):
        scans = library.read_twix(
            str(path), parse_pmu=False, parse_geometry=False, verbose=False, keep_acqend=True, keep_syncdata=False
        )
    blocks = scans[-1]["mdb"]
    if not blocks or not any(each.is_flag_set("ACQEND") or each.is_flag_set("LASTSCANINMEAS") for each in blocks[-2:]):
        raise cut_short
    return list(scans)


def _check_kind(protocol: dict[str, Any]) -> None:
    if name := _TRAJECTORIES.get(protocol["sKSpace"].get("ucTrajectory", 1)):
        raise unsupported(name)
    if protocol.get("sFastImaging", {}).get("lEPIFactor", 1) > 1:
        raise unsupported("EPI")
    if protocol.get("sSliceAcceleration", {}).get("lMultiBandFactor", 1) > 1:
        raise unsupported("simultaneous multi-slice")


def _spaces(protocol: dict[str, Any], layout: dict[str, Any]) -> tuple[Space, Space]:
    """The encoded one, and the wanted one. The console's transforms are longer than its images by the oversampling."""
    kspace, first = protocol["sKSpace"], protocol["sSliceArray"]["asSlice"][0]
    is_volume = kspace["ucDimension"] == _VOLUME
    field_mm = np.array([first["dThickness"], first["dPhaseFOV"], first["dReadoutFOV"]])
    width = kspace["lBaseResolution"]
    matrix = np.array([kspace["lImagesPerSlab"] if is_volume else 1, round(width * field_mm[1] / field_mm[2]), width])
    more = [
        kspace.get(f"d{name}OversamplingForDialog") or layout.get(other) or 0
        for name, other in (("Slice", "flSliceOS"), ("Phase", "flPhaseOS"))
    ]
    factors = np.array([1 + more[0] * is_volume, 1 + more[1], _OVERSAMPLING])
    sides = np.round(matrix * factors).astype(int)
    counts = [kspace["lPartitions"] if is_volume else 1, kspace["lPhaseEncodingLines"], 0]
    return (
        Space(tuple(np.maximum(sides, counts).tolist()), tuple((field_mm * factors).tolist())),
        Space(tuple(matrix.tolist()), tuple(field_mm.tolist())),
    )


def _directions(quaternions: Array, is_volume: bool) -> Array:
    """A quaternion turns the phase, readout and slice gradients into the patient's frame. Images run against them."""
    from scipy.spatial.transform import Rotation

    if not np.linalg.norm(quaternions, axis=1).all():
        return np.zeros((len(quaternions), 3, 3))
    gradients = Rotation.from_quat(quaternions.astype(float), scalar_first=True).as_matrix().swapaxes(1, 2)
    return np.asarray(gradients[:, [2, 0, 1]] * np.array([-1 if is_volume else 1, -1, -1])[:, None])


def _samples(path: Path, blocks: list[Any]) -> Iterator[Array]:
    with path.open("rb") as file:
        for block in blocks:
            block.fid = file  # or it would open the file anew for each line
            yield block.data


def _noise(path: Path, scans: list[dict[str, Any]], coils: int) -> list[Array]:
    """From the first scan that has any. Noise falls with the root of the time that a sample takes."""
    dwell_ns = scans[0]["hdr"]["MeasYaps"].get("sRXSPEC", {}).get("alDwellTime", [_NOISE_DWELL_NS])[0]
    for scan in scans:
        if blocks := [
            each for each in scan["mdb"] if each.is_flag_set("NOISEADJSCAN") and each.mdh.UsedChannels == coils
        ]:
            return [each * math.sqrt(_NOISE_DWELL_NS / dwell_ns) for each in _samples(path, blocks)]
    return []

"""Bruker ParaVision's raw data: fid up to version 7, and rawdata.job0 from 360 on."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from recon.formats.libraries import check_length
from recon.formats.raw.record import Raw, Space, line_table, unsupported
from recon.formats.scanners.paravision import Parameters
from recon.measurement.basics import Array, InputError, check_size

_SPIN_ECHOES, _GRADIENT_ECHOES = "MSME|RARE", "FLASH|MGE"
_WORDS = {"GO_32BIT_SGN_INT": "i4", "GO_16BIT_SGN_INT": "i2", "GO_32BIT_FLOAT": "f4"}
_BLOCK_BYTES = 1024
_BLANK_SHARE = 0.01  # of the lines. A receiver never gives only zeros
_MOST_LINES = 2**24
# ParaVision counts towards right, anterior and head. Its images run against the gradients.
_TO_LPS = np.array([-1, -1, 1])


def read(file: Path) -> Raw:
    header = Parameters(file.with_name("acqp"), file.with_name("method"))
    _check_method(method := str(header.one("Method")))
    matrix = header.values("PVM_Matrix")
    if len(matrix) not in (2, 3):
        raise unsupported(f"{len(matrix)}-D")
    if header.one("PVM_MbEncNBands", 1) > 1:
        raise unsupported("simultaneous multi-slice")
    _check_agreement(header)
    lines = _lines(header)
    coils = header.one("PVM_EncNReceivers")
    stored = _stored(file, header, lines, coils)
    if stored[0].any() and not stored[-math.ceil(_BLANK_SHARE * len(stored)) :].any():
        raise InputError(f"{file.name} ends in lines of zeros, so the scan was stopped or the file wasn't copied whole")
    lines["samples"] = samples = stored.shape[2]
    lines["centre"] = round(samples * header.one("PVM_EchoPosition", 50) / 100)
    lines["is_reversed"] = (lines["echo"] % 2 == 1) & (header.one("EchoAcqMode", "") == "allEchoes")
    field_mm, more = header.values("PVM_Fov"), header.values("PVM_AntiAlias", 1)
    thickness = header.values("PVM_SliceThick")[: 3 - len(matrix)].tolist()
    encoded, wanted = (
        Space(
            (*[1] * len(thickness), *np.round(matrix * each)[::-1].astype(int).tolist()),
            (*thickness, *(field_mm * each)[::-1].tolist()),
        )
        for each in (more, 1)
    )
    slices = lines["slice"]
    # The receiver's frequency centres the readout. Along the phase directions that is left to the reconstruction.
    turns = lines["ky"] * header.values("PVM_EffPhase1Offset")[slices] / encoded.field_mm[1]
    turns += (
        lines["kz"] * header.values("PVM_EffPhase2Offset", np.zeros(slices.max() + 1))[slices] / encoded.field_mm[0]
    )
    gains = header.values("PVM_EncChanScaling", 1)[:coils, None].astype(np.float32)

    def samples_of(indices: Array) -> Iterator[Array]:
        values = stored[indices].astype(np.float32).view(np.complex64)[..., 0] * gains
        return iter(values * np.exp(-2j * np.pi * turns[indices, None, None]).astype(np.complex64))

    centres, directions, is_transposed = _geometry(header, is_volume=len(matrix) == 3)
    return Raw(
        lines,
        samples_of,
        coils,
        encoded,
        wanted,
        centres[slices],
        directions[slices],
        is_transposed[slices],
        echo_times_s=header.values("EffectiveTE" if "EffectiveTE" in header else "ACQ_echo_time") / 1e3,
        repetition_s=header.one("PVM_RepetitionTime", 0) / 1e3,
        is_gradient_echo=not re.search(_SPIN_ECHOES, method, re.IGNORECASE),
    )


def _check_method(method: str) -> None:
    """A lab's own method is taken for the one that it is named after."""
    owner, _, name = method.rpartition(":")
    pattern = f"{_SPIN_ECHOES}|{_GRADIENT_ECHOES}"
    if not (re.search if owner == "User" else re.fullmatch)(pattern, name, re.IGNORECASE):
        raise InputError(
            f"holds raw data of the method {name}. Only the Cartesian {pattern.replace('|', ', ')} can be reconstructed; "
            "for others, such as EPI and radial ones, give the console's images in pdata/1"
        )


def _check_agreement(header: Parameters) -> None:
    """Both files state the order of the slices, and the echo times."""
    echoes = header.one("PVM_NEchoImages", 1)
    pairs = {
        "order of the slices": (
            header.values("ACQ_obj_order", ())[::echoes] // echoes,
            header.values("PVM_ObjOrderList"),
        ),
        "echo times": (header.values("ACQ_echo_time", ()), header.values("EffectiveTE", ())),
    }
    for what, (acqp, method) in pairs.items():
        if len(acqp) == len(method) > 1 and not np.allclose(acqp, method, atol=0.05):
            raise InputError(f"acqp and method differ in the {what}; they are of two scans, or one was edited")


def _lines(header: Parameters) -> Array:
    """From the slowest: repetitions, excitations, slices, echo images, and the lines of one image in one train."""
    ky, kz = header.values("PVM_EncSteps1"), header.values("PVM_EncSteps2", 0)
    is_volume = len(header.values("PVM_Matrix")) == 3
    kz, ky = np.repeat(kz if is_volume else [0], len(ky)), np.tile(ky, len(kz) if is_volume else 1)
    has_any_order = is_volume or header.one("PVM_EncCS", "No") == "Yes"
    if has_any_order and "PVM_EncGenSteps1" in header:
        ky = header.values("PVM_EncGenSteps1")
        kz = header.values("PVM_EncGenSteps2") if is_volume else 0 * ky
    order, echoes = header.values("PVM_ObjOrderList"), header.one("PVM_NEchoImages", 1)
    train = max(header.one("PVM_RareFactor", 1), header.one("ACQ_phase_factor", 1))
    if header.one("NI") != len(order) * echoes or len(ky) % train or len(kz) != len(ky):
        raise InputError(
            f"acqp counts {header.one('NI')} images, and method {len(order)} slices of {echoes} echoes, with {len(ky)} lines "
            f"in trains of {train}; they are of two scans, or the scan has other loops, such as a movie"
        )
    sides = header.one("NR", 1), len(ky) // train, len(order), echoes, train
    check_size("the scan", sides, _MOST_LINES, "lines")
    repetition, excitation, at, echo, within = (
        np.broadcast_to(each, sides).ravel() for each in np.indices(sides, np.int32, True)
    )
    step = excitation * train + within
    return line_table(
        len(step), repetition=repetition, slice=order[at], echo=echo, kz=kz[step], ky=ky[step], is_image=True
    )


def _stored(file: Path, header: Parameters, lines: Array, coils: int) -> Array:
    """[line, coil, sample, real and imaginary], on disk."""
    if file.name == "fid":
        words, dtype = header.one("ACQ_size"), _WORDS[header.one("GO_raw_data_format", "GO_32BIT_SGN_INT")]
    else:
        is_float = any("STORE_64bit_float" in each for each in header.records("ACQ_ScanPipeJobSettings")[:1])
        words = int(header.records("ACQ_jobs")[0][0])
        dtype = "f8" if is_float else "i2" if header.one("ACQ_word_size", "") == "_16_BIT" else "i4"
    kind = np.dtype((">" if header.one("BYTORDA", "little") == "big" else "<") + dtype)
    size = coils * words * kind.itemsize
    if file.name == "fid" and header.one("GO_block_size", "") == "Standard_KBlock_Format":
        size = math.ceil(size / _BLOCK_BYTES) * _BLOCK_BYTES
    check_length(
        file, len(lines) * size, f"{len(lines):,} lines of {words // 2} samples from {coils} coil{'s' * (coils > 1)}"
    )
    return np.memmap(file, kind, "r").reshape(len(lines), -1)[:, : coils * words].reshape(len(lines), coils, -1, 2)


def _geometry(header: Parameters, is_volume: bool) -> tuple[Array, Array, Array]:
    """Each slice's centre and directions, and whether the console shows it transposed."""
    counts = header.values("PVM_SPackArrNSlices")
    gradients = np.repeat(header.values("PVM_SPackArrGradOrient").reshape(-1, 3, 3), counts, axis=0) * _TO_LPS
    offsets = [np.repeat(header.values(f"PVM_SPackArr{name}Offset"), counts) for name in ("Read", "Phase1")]
    centres = np.einsum("as,sax->sx", [*offsets, header.values("PVM_SliceOffset")], gradients)
    readouts, planes = header.values("PVM_SPackArrReadOrient"), header.values("PVM_SPackArrSliceOrient")
    is_transposed = np.repeat((readouts == "H_F") | (readouts == "A_P") & (planes == "axial"), counts)
    return centres, gradients[:, ::-1] * np.array([-1 if is_volume else 1, -1, -1])[:, None], is_transposed

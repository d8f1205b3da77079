"""Writers of scanners' files, from the formats' descriptions, and an object whose place in the scanner is known."""

import ctypes
import struct
from pathlib import Path

import nibabel
import numpy as np

LPS_TO_RAS = np.array([-1, -1, 1])


def spot_in(path, volume=0):
    """Where a NIfTI file's brightest voxel lies, in LPS."""
    image = nibabel.load(path)
    values = image.get_fdata().reshape(*image.shape[:3], -1)[..., volume]
    return LPS_TO_RAS * nibabel.affines.apply_affine(image.affine, np.unravel_index(values.argmax(), values.shape))


def point_signal(steps, offsets_mm, fields_mm):
    """Of a point that lies this far along each gradient, at these steps of k-space. Its inverse FFT peaks at +offset."""
    return np.exp(
        -2j
        * np.pi
        * sum(step * offset / field for step, offset, field in zip(steps, offsets_mm, fields_mm, strict=True))
    )


def save_parameters(path, **values):
    """As ParaVision's JCAMP-DX."""
    lines = ["##TITLE=Parameter List", "##JCAMPDX=4.24", "##DATATYPE=Parameter Values"]
    for name, value in values.items():
        if isinstance(value, str) and value.startswith("("):
            lines.append(f"##${name}=( {value.count('(')} )\n{value}")
        elif np.ndim(value):
            lines.append(f"##${name}=( {', '.join(map(str, np.shape(value)))} )\n{' '.join(map(str, np.ravel(value)))}")
        else:
            lines.append(f"##${name}={value}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([*lines, "##END=", ""]))


def save_bruker(folder, signal, matrix, fov, *, ky, order=(0,), echoes=1, train=1, coils=1, is_fid=False, **method):
    """`signal(slice, echo, kz, ky, kx)` gives a line's samples, [coil, kx]. The slices are 2 mm apart."""
    folder = Path(folder)
    kz = np.arange(matrix[2]) - matrix[2] // 2 if len(matrix) == 3 else [0]
    kx = np.arange(matrix[0]) - matrix[0] // 2
    lines = [
        np.broadcast_to(signal(at, echo, z, y, kx), (coils, len(kx)))
        for z in kz
        for steps in np.reshape(ky, (-1, train))
        for at in order
        for echo in range(echoes)
        for y in steps
    ]
    words = np.round(1e5 * np.array(lines, complex).view(float)).astype("<i4").reshape(len(lines), -1)
    acqp = dict(NI=len(order) * echoes, NR=1, BYTORDA="little", ACQ_echo_time=8.0 * np.arange(1, echoes + 1))
    if is_fid:
        words = np.pad(words, [(0, 0), (0, -words.shape[1] % 256)])
        acqp |= dict(ACQ_size=[2 * len(kx), len(ky)], GO_block_size="Standard_KBlock_Format", ACQ_phase_factor=train)
    else:
        acqp |= dict(ACQ_jobs=f"({2 * len(kx)}, 1, 1, {len(lines)}, 101, 50000, {len(lines)}, 1, <job0>)")
    save_parameters(folder / "acqp", **acqp)
    words.tofile(folder / ("fid" if is_fid else "rawdata.job0"))
    usual = dict(Method="<Bruker:MSME>", PVM_Matrix=matrix, PVM_Fov=fov, PVM_SliceThick=1, PVM_EncNReceivers=coils)
    usual |= dict(
        PVM_EncSteps1=ky, PVM_EncSteps2=kz, PVM_ObjOrderList=order, PVM_NEchoImages=echoes, PVM_RareFactor=train
    )
    usual |= dict(
        PVM_SPackArrNSlices=[len(order)],
        PVM_SPackArrGradOrient=[np.eye(3)],
        PVM_SliceOffset=2.0 * np.arange(len(order)),
    )
    usual |= dict(PVM_SPackArrReadOffset=[0], PVM_SPackArrPhase1Offset=[0], PVM_EffPhase1Offset=[0] * len(order))
    usual |= dict(PVM_SPackArrSliceOrient=["axial"], PVM_SPackArrReadOrient=["L_R"])
    save_parameters(folder / "method", **usual | method)


def save_twix(path, lines, protocol, quaternion):
    """A file of software VD. Each line is its samples [coil, sample], its flags, its counters and its slice's position."""
    from twixtools import hdr_def, mdb

    text = "".join(f"{name} = {value}\n" for name, value in protocol.items())
    buffers = {
        "MeasYaps": f"### ASCCONV BEGIN ###\n{text}\n### ASCCONV END ###",
        "Meas": '<ParamString."tScanningSequence"> { "SE" }',
    }
    header = b"".join(
        name.encode() + b"\0" + struct.pack("<I", len(each)) + each.encode() for name, each in buffers.items()
    )
    body = struct.pack("<II", len(header) + 8, len(buffers)) + header
    for samples, flags, counters, position in lines:
        block = mdb.Mdb_local(samples)
        block.set_flags(flags)
        head = block.mdh
        head.CenterCol, head.CenterLin = samples.shape[1] // 2, protocol["sKSpace.lPhaseEncodingLines"] // 2
        head.SliceData.Quaternion[:] = quaternion
        head.SliceData.SlicePos.Sag, head.SliceData.SlicePos.Cor, head.SliceData.SlicePos.Tra = position
        for name, value in counters.items():
            setattr(head.Counter, name, value)
        body += bytes(head) + b"".join(
            bytes(ctypes.sizeof(block.channel_hdr[0])) + each.tobytes() for each in block.data
        )
    end = mdb.Mdb_local()
    end.add_flag("ACQEND")
    body += bytes(end.mdh) + bytes(160)
    table = np.zeros(1, hdr_def.MultiRaidFileHeader)
    table["hdr"]["count_"] = 1
    table["entry"]["off_"][0, 0], table["entry"]["len_"][0, 0] = table.nbytes, len(body)
    Path(path).write_bytes(table.tobytes() + body)

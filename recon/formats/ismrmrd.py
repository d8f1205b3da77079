"""ISMRMRD raw data: an XML header, and one record for each line of k-space. Only 2-D Cartesian scans are handled."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from recon.formats.libraries import optional, parsing
from recon.formats.suffixes import can
from recon.measurement import FourierOperator, Frame, GaussianNoise, InputError, Measurement, Setup
from recon.measurement.basics import Array, check_size
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io import hdf5, reader
from recon.measurement.operators import Shape
from recon.measurement.operators.fourier import from_kspace, to_kspace

_NOT_IMAGING = ["NOISE_MEASUREMENT", "NAVIGATION_DATA", "PHASECORR_DATA", "HPFEEDBACK_DATA", "DUMMYSCAN_DATA"]
_NOT_IMAGING += ["RTFEEDBACK_DATA", "SURFACECOILCORRECTIONSCAN_DATA"]
_NOT_IMAGING += ["PHASE_STABILIZATION", "PHASE_STABILIZATION_REFERENCE"]
_NOMINAL_FREQUENCY_HZ = 127_700_000  # the header must give one; the simulation doesn't depend on it
_LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])


def is_ismrmrd(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    with hdf5.opening(path, is_foreign=True) as file:
        return bool(_groups(file))


def holds_measurement(path: Path, key: str | None) -> bool:
    """Whether a file is to be read as ours or as ISMRMRD, and not as plain arrays."""
    if not can("measurement", path) or not can("variables", path):
        return can("measurement", path)
    if key is not None:
        return False
    with hdf5.opening(path, is_foreign=True) as file, parsing(path):
        return {"readings", "operator", "noise"} <= set(file) or bool(_groups(file))


def read_any(path: Path) -> Measurement:
    """An ISMRMRD file, or one of our own."""
    return read(path) if is_ismrmrd(path) else reader.read(path)


def _groups(file: h5py.File) -> list[h5py.Group]:
    nodes = (hdf5.node_in(file, name) for name in file)
    return [node for node in nodes if isinstance(node, h5py.Group) and {"xml", "data"} <= set(node)]


def _flags(*names: str) -> np.uint64:
    return np.uint64(sum(1 << getattr(optional("ismrmrd", "mri"), f"ACQ_{name}") - 1 for name in names))


def read(path: Path) -> Measurement:
    """Slices and repetitions become frames, and contrasts become echoes. Averages are averaged, and oversampling removed."""
    library = optional("ismrmrd", "mri")
    with hdf5.opening(path) as file, parsing(path):
        if len(groups := _groups(file)) != 1:
            raise InputError(f"holds {len(groups)} ISMRMRD data sets, where one is needed")
        header = library.xsd.CreateFromDocument(groups[0]["xml"][0])
        records = hdf5.whole(groups[0]["data"])
    with parsing(path):
        records = records[records["head"]["flags"] & _flags(*(f"IS_{name}" for name in _NOT_IMAGING)) == 0]
        records = records[records["head"]["encoding_space_ref"] == 0]
        encoding, head = header.encoding[0], records["head"]
        if encoding.trajectory.value != "cartesian" or not len(records) or head["idx"]["kspace_encode_step_2"].any():
            raise InputError("is not a 2-D Cartesian scan, the only kind that can be read")
        if len(np.unique(head["idx"][["phase", "set"]])) > 1:
            raise InputError("holds several cardiac phases or sets; export one of them")
        return Measurement.of(_frames(header, records))


def _frames(header: Any, records: Array) -> Iterator[Frame]:
    encoding, head = header.encoding[0], records["head"]
    encoded, wanted = encoding.encodedSpace, encoding.reconSpace
    height, width = encoded.matrixSize.y, encoded.matrixSize.x
    coils = int(head["active_channels"][0])
    contrasts, echo_of = np.unique(head["idx"]["contrast"], return_inverse=True)
    slices, frame_of = np.unique(head["idx"][["repetition", "slice"]], return_inverse=True)
    check_size("the scan", (len(slices), len(contrasts), coils, height, width, 8), MAX_ARRAY_BYTES, "bytes")
    limits = encoding.encodingLimits.kspace_encoding_step_1
    rows = head["idx"]["kspace_encode_step_1"].astype(int) + (height // 2 - limits.center if limits else 0)
    kept = min(width, round(width * wanted.fieldOfView_mm.x / encoded.fieldOfView_mm.x))
    voxel_mm = np.array([encoded.fieldOfView_mm.y / height, encoded.fieldOfView_mm.x / width, encoded.fieldOfView_mm.z])
    settings: dict[str, Any] = {"voxel_size_m": tuple((voxel_mm / 1e3).tolist())}
    if header.sequenceParameters and len(times := header.sequenceParameters.TE) > contrasts[-1]:
        settings["echo_times_s"] = tuple(times[contrast] / 1e3 for contrast in contrasts)
    if (affine := _affine(head, frame_of, voxel_mm, (height, kept))) is not None:
        settings["affine"] = tuple(affine.ravel().tolist())
    setup = Setup(FourierOperator(Shape((len(contrasts), height, kept)), coils), GaussianNoise(), settings)
    for number in range(len(slices)):
        sums = np.zeros((len(contrasts), coils, height, width), np.complex64)
        counts = np.zeros((len(contrasts), 1, height, width), np.float32)
        for index in np.flatnonzero(frame_of == number):
            columns, samples = _line(records[index], coils, width)
            if not (0 <= rows[index] < height and 0 <= columns.start < columns.stop <= width):
                raise InputError(f"acquisition {index} lies outside the header's matrix of {height} x {width}")
            sums[echo_of[index], :, rows[index], columns] += samples
            counts[echo_of[index], :, rows[index], columns] += 1
        kspace = sums / np.maximum(counts, 1)
        valid = counts > 0
        if kept < width:
            first = width // 2 - kept // 2
            kspace = to_kspace(from_kspace(kspace)[..., first : first + kept])
            nearest = width // 2 + np.round((np.arange(kept) - kept // 2) * width / kept)
            valid = valid[..., np.clip(nearest, 0, width - 1).astype(int)]
        yield Frame(np.where(valid, kspace, 0), setup, np.broadcast_to(valid, kspace.shape), number)


def _line(record: Any, coils: int, width: int) -> tuple[slice, Array]:
    """The columns that a record fills, and its samples [coil, kx]."""
    head = record["head"]
    count, centre = int(head["number_of_samples"]), int(head["center_sample"])
    before, after = int(head["discard_pre"]), int(head["discard_post"])
    samples = record["data"].view(np.complex64).reshape(coils, count)[:, before : count - after]
    if head["flags"] & _flags("IS_REVERSE"):
        samples = samples[:, ::-1]
    first = 0 if samples.shape[1] == width else width // 2 - centre + before
    return slice(first, first + samples.shape[1]), samples


def _affine(head: Array, frame_of: Array, voxel_mm: Array, shape: tuple[int, int]) -> Array | None:
    """From (y, x, frame) to RAS millimetres, if the records say where they lie."""
    first, last = head[frame_of == 0][0], head[frame_of == frame_of.max()][0]
    axes = np.stack([first["phase_dir"], first["read_dir"], first["slice_dir"]], axis=1) * voxel_mm
    if not np.linalg.det(axes):
        return None
    if (through := last["position"] - first["position"]).any():
        axes[:, 2] = through / frame_of.max()
    affine = np.eye(4)
    affine[:3, :3] = axes
    affine[:3, 3] = first["position"] - axes[:, :2] @ (np.array(shape) // 2)
    return np.asarray(_LPS_TO_RAS @ affine)


def write(path: Path, measurement: Measurement) -> None:
    """Write the lines that were read, with each frame as a slice."""
    library = optional("ismrmrd", "mri")
    _, coils, height, width = measurement.operator.reading_shape
    affine = measurement.settings.get("affine")
    with hdf5.creating(path) as file:
        group = file.create_group("dataset")
        group.create_dataset("xml", data=[_header(library.xsd, measurement).encode()], dtype=h5py.string_dtype("ascii"))
        stored = group.create_dataset("data", (0,), library.hdf5.acquisition_dtype, maxshape=(None,), chunks=(256,))
        for number, frame in enumerate(measurement):
            valid = frame.used
            echoes, rows = np.nonzero(valid.any(axis=(1, 3)))
            columns = np.flatnonzero(valid.any(axis=(0, 1, 2)))
            if not valid[echoes, :, rows, columns[0] : columns[-1] + 1].all():
                raise InputError("ISMRMRD holds whole lines of k-space, and these have gaps; export to .cfl")
            records = np.zeros(len(rows), stored.dtype)
            head, index = records["head"], records["head"]["idx"]
            head["version"] = 1
            head["scan_counter"] = len(stored) + np.arange(len(rows))
            head["number_of_samples"] = len(columns)
            head["center_sample"] = width // 2 - columns[0]
            head["active_channels"] = head["available_channels"] = coils
            index["kspace_encode_step_1"], index["contrast"], index["slice"] = rows, echoes, number
            head["flags"][0] |= _flags("FIRST_IN_SLICE")
            head["flags"][-1] |= _flags("LAST_IN_SLICE", *["LAST_IN_MEASUREMENT"] * (number == len(measurement) - 1))
            if affine is not None:
                placed = _LPS_TO_RAS @ np.reshape(affine, (4, 4))
                directions = (placed[:3, :3] / np.linalg.norm(placed[:3, :3], axis=0)).T
                head["phase_dir"], head["read_dir"], head["slice_dir"] = directions
                head["position"] = (placed @ [height // 2, width // 2, number, 1])[:3]
            lines = np.ascontiguousarray(frame.readings[echoes, :, rows, columns[0] : columns[-1] + 1], np.complex64)
            for at, line in enumerate(lines):
                records["traj"][at] = np.empty(0, np.float32)
                records["data"][at] = line.view(np.float32).ravel()
            stored.resize((len(stored) + len(records),))
            stored[-len(records) :] = records


def _header(xsd: Any, measurement: Measurement) -> str:
    echoes, coils, height, width = measurement.operator.reading_shape
    settings = measurement.settings
    down, across, through = 1e3 * np.array(settings.get("voxel_size_m", (1e-3,) * 3))
    field = xsd.fieldOfViewMm(x=float(width * across), y=float(height * down), z=float(through))
    space = xsd.encodingSpaceType(matrixSize=xsd.matrixSizeType(x=width, y=height, z=1), fieldOfView_mm=field)
    limits = xsd.encodingLimitsType(
        kspace_encoding_step_1=xsd.limitType(minimum=0, maximum=height - 1, center=height // 2),
        contrast=xsd.limitType(minimum=0, maximum=echoes - 1, center=0),
        slice=xsd.limitType(minimum=0, maximum=len(measurement) - 1, center=0),
    )
    cartesian = xsd.trajectoryType.CARTESIAN
    encoding = xsd.encodingType(encodedSpace=space, reconSpace=space, encodingLimits=limits, trajectory=cartesian)
    keys = {"TE": "echo_times_s", "TR": "repetition_s"}
    times_ms = {name: (1e3 * np.atleast_1d(settings[key])).tolist() for name, key in keys.items() if key in settings}
    header = xsd.ismrmrdHeader(
        experimentalConditions=xsd.experimentalConditionsType(H1resonanceFrequency_Hz=_NOMINAL_FREQUENCY_HZ),
        acquisitionSystemInformation=xsd.acquisitionSystemInformationType(receiverChannels=coils),
        encoding=[encoding],
        sequenceParameters=xsd.sequenceParametersType(**times_ms),
    )
    return str(xsd.ToXML(header))

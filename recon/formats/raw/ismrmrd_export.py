"""Writing a scan as ISMRMRD: its noise scan, and for each frame its calibration scan and the lines that were read."""

from pathlib import Path
from typing import Any, cast

import h5py
import numpy as np

from recon.formats.libraries import optional
from recon.formats.raw.ismrmrd import flags
from recon.formats.scanners.geometry import LPS_TO_RAS
from recon.measurement import CoilNoise, FourierOperator, Frame, InputError, Measurement
from recon.measurement.basics import Array, slices
from recon.measurement.io import hdf5

_NOMINAL_FREQUENCY_HZ = 127_700_000  # the header must give one; the simulation doesn't depend on it
_BLOCK = 1024  # records that are written at a time


def write(path: Path, measurement: Measurement) -> None:
    library = optional("ismrmrd", "mri")
    repetitions = np.array([setup.settings.get("repetition", 0) for setup in measurement.setups()])
    with hdf5.creating(path) as file:
        group = file.create_group("dataset")
        header = _header(library.xsd, measurement, repetitions)
        group.create_dataset("xml", data=[header.encode()], dtype=h5py.string_dtype("ascii"))
        stored = group.create_dataset("data", (0,), library.hdf5.acquisition_dtype, maxshape=(None,), chunks=(256,))
        if isinstance(noise := measurement.noise, CoilNoise) and noise.samples is not None:
            head = np.zeros(1, stored.dtype["head"])
            head["flags"] = flags("IS_NOISE_MEASUREMENT")
            _append(stored, head, noise.samples[None])
        for number, frame in enumerate(measurement):
            operator = cast(FourierOperator, frame.setup.operator)
            model = _placed(np.zeros(1, stored.dtype["head"]), frame, number)
            model["idx"]["repetition"] = repetitions[number]
            model["idx"]["slice"] = np.count_nonzero(repetitions[:number] == repetitions[number])
            if (centre := operator.calibration) is not None:
                coils, *_, height, width = centre.shape
                places = np.argwhere(np.ones((1, centre[0].size // (height * width), height)))
                places[:, 1:] += np.array(_sides(operator.shape.space)[:2]) // 2 - (places.max(axis=0)[1:] + 1) // 2
                heads = _heads(model, places, width // 2)
                heads["flags"] = flags("IS_PARALLEL_CALIBRATION")
                _append(stored, heads, centre.reshape(coils, -1, width).swapaxes(0, 1))
            lines, places = operator.as_lines(frame.readings)
            used = operator.as_lines(frame.used)[0]
            columns = np.flatnonzero(used.any(axis=(0, 1)))
            rows, span = np.flatnonzero(used.any(axis=(1, 2))), slice(columns[0], columns[-1] + 1)
            if not used[rows, :, span].all():
                raise InputError("ISMRMRD holds whole lines of k-space, and these have gaps; export to .cfl")
            heads = _heads(model, places[rows], lines.shape[2] // 2 - columns[0])
            heads["flags"][0] |= flags("FIRST_IN_SLICE")
            heads["flags"][-1] |= flags("LAST_IN_SLICE", *["LAST_IN_MEASUREMENT"] * (number == len(measurement) - 1))
            for block in slices(len(rows), _BLOCK):
                _append(stored, heads[block], lines[rows[block], :, span])


def _sides(space: tuple[int, ...]) -> tuple[int, ...]:
    return (1, *space)[-3:]


def _heads(model: Array, places: Array, centre: int) -> Array:
    heads = np.repeat(model, len(places))
    index = heads["idx"]
    index["contrast"], index["kspace_encode_step_2"], index["kspace_encode_step_1"] = places.T
    heads["center_sample"] = centre
    return heads


def _placed(head: Array, frame: Frame, number: int) -> Array:
    if (affine := frame.setup.settings.get("affine")) is not None:
        operator = cast(FourierOperator, frame.setup.operator)
        affine = LPS_TO_RAS @ np.reshape(affine, (4, 4))
        down, across, through = (affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)).T
        head["phase_dir"], head["read_dir"] = (across, down) if operator.transposed else (down, across)
        head["slice_dir"] = through
        depth, height, width = _sides(operator.shown_shape.space)
        head["position"] = (affine @ [height // 2, width // 2, depth // 2 if operator.is_volume else number, 1])[:3]
    return head


def _append(stored: h5py.Dataset, heads: Array, lines: Array) -> None:
    """Of [line, coil, sample]."""
    records = np.zeros(len(lines), stored.dtype)
    heads["version"] = 1
    heads["scan_counter"] = len(stored) + np.arange(len(lines))
    heads["active_channels"] = heads["available_channels"] = lines.shape[1]
    heads["number_of_samples"] = lines.shape[2]
    records["head"] = heads
    for at, line in enumerate(np.ascontiguousarray(lines, np.complex64)):
        records["traj"][at] = np.empty(0, np.float32)
        records["data"][at] = line.view(np.float32).ravel()
    stored.resize((len(stored) + len(records),))
    stored[-len(records) :] = records


def _header(xsd: Any, measurement: Measurement, repetitions: Array) -> str:
    operator, settings = cast(FourierOperator, measurement.operator), measurement.settings
    down, across, through = 1e3 * np.array(settings.get("voxel_size_m", (1e-3,) * 3))
    voxel_mm = np.array([through, *((across, down) if operator.transposed else (down, across))])
    encoded = _sides(operator.shape.space)
    interpolated = _sides(operator.interpolated or encoded)
    wanted = _sides(operator.cropped or interpolated)

    def space(matrix: tuple[int, ...], voxels: tuple[int, ...]) -> Any:
        field = xsd.fieldOfViewMm(**dict(zip("zyx", (voxel_mm * voxels).tolist(), strict=True)))
        return xsd.encodingSpaceType(
            matrixSize=xsd.matrixSizeType(**dict(zip("zyx", matrix, strict=True))), fieldOfView_mm=field
        )

    def limit(count: int, centre: int = 0) -> Any:
        return xsd.limitType(minimum=0, maximum=int(count) - 1, center=centre)

    limits = xsd.encodingLimitsType(
        kspace_encoding_step_1=limit(encoded[1], encoded[1] // 2),
        kspace_encoding_step_2=limit(encoded[0], encoded[0] // 2),
        contrast=limit(operator.shape.channels),
        slice=limit(int(np.sum(repetitions == 0))),
        repetition=limit(repetitions.max() + 1),
    )
    encoding = xsd.encodingType(
        encodedSpace=space(encoded, interpolated),
        reconSpace=space(wanted, wanted),
        encodingLimits=limits,
        trajectory=xsd.trajectoryType.CARTESIAN,
    )
    if operator.calibration is not None:  # the factor describes regular sampling, which a reader can't assume here
        factor = xsd.accelerationFactorType(kspace_encoding_step_1=1, kspace_encoding_step_2=1)
        encoding.parallelImaging = xsd.parallelImagingType(
            accelerationFactor=factor, calibrationMode=xsd.calibrationModeType.SEPARATE
        )
    keys = {"TE": "echo_times_s", "TR": "repetition_s"}
    times_ms = {name: (1e3 * np.atleast_1d(settings[key])).tolist() for name, key in keys.items() if key in settings}
    header = xsd.ismrmrdHeader(
        experimentalConditions=xsd.experimentalConditionsType(H1resonanceFrequency_Hz=_NOMINAL_FREQUENCY_HZ),
        acquisitionSystemInformation=xsd.acquisitionSystemInformationType(receiverChannels=operator.coils),
        encoding=[encoding],
        sequenceParameters=xsd.sequenceParametersType(**times_ms),
    )
    return str(xsd.ToXML(header))

"""Reading ISMRMRD raw data: an XML header, and one record for each line of k-space."""

import logging
import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import h5py
import numpy as np

from recon.formats.libraries import optional
from recon.formats.raw.record import Raw, Space, line_table, unsupported
from recon.measurement.basics import Array, InputError, check_size, slices
from recon.measurement.basics.errors import MAX_ARRAY_BYTES
from recon.measurement.io import hdf5

_NOT_IMAGING = ["NOISE_MEASUREMENT", "NAVIGATION_DATA", "PHASECORR_DATA", "HPFEEDBACK_DATA", "DUMMYSCAN_DATA"]
_NOT_IMAGING += ["RTFEEDBACK_DATA", "SURFACECOILCORRECTIONSCAN_DATA"]
_NOT_IMAGING += ["PHASE_STABILIZATION", "PHASE_STABILIZATION_REFERENCE"]
_TRAJECTORIES = {"epi": "EPI", "goldenangle": "golden-angle radial", "other": "non-Cartesian"}
_GRADIENT_ECHOES = r"flash|spgr|ffe|gradient|\bgre?\b"
_BLOCK = 1024  # records that are read at a time
_MOST_NOISE_LINES = 512


def groups_in(file: h5py.File) -> list[h5py.Group]:
    """Those that are ISMRMRD data sets."""
    nodes = (hdf5.node_in(file, name) for name in file)
    return [node for node in nodes if isinstance(node, h5py.Group) and {"xml", "data"} <= set(node)]


def flags(*names: str) -> np.uint64:
    return np.uint64(sum(1 << getattr(optional("ismrmrd", "mri"), f"ACQ_{name}") - 1 for name in names))


def read(file: h5py.File) -> Raw:
    """The file must stay open while the result is used."""
    if len(groups := groups_in(file)) != 1:
        raise InputError(f"holds {len(groups)} ISMRMRD data sets, where one is needed")
    header, records = optional("ismrmrd", "mri").xsd.CreateFromDocument(groups[0]["xml"][0]), groups[0]["data"]
    check_size("its records", (len(records), records.dtype.itemsize), MAX_ARRAY_BYTES, "bytes")
    heads = np.concatenate([records[block]["head"].copy() for block in slices(len(records), _BLOCK) or [slice(0)]])

    def has(*names: str) -> Array:
        return np.asarray(heads["flags"] & flags(*(f"IS_{name}" for name in names)) != 0)

    is_only_calibration = has("PARALLEL_CALIBRATION") & ~has("PARALLEL_CALIBRATION_AND_IMAGING")
    is_used = ~has(*_NOT_IMAGING)
    if not (is_imaging := is_used & ~is_only_calibration).any():
        raise InputError("holds no lines of an image")
    space = int(heads["encoding_space_ref"][is_imaging].min())
    encoding = header.encoding[space]
    _check_kind(encoding)
    is_imaging &= heads["encoding_space_ref"] == space
    is_calibration = is_used & is_only_calibration
    if len(np.unique(heads["idx"][["phase", "set"]][is_imaging])) > 1:
        raise InputError("holds several cardiac phases or sets; export one of them")
    coils = int(heads["active_channels"][is_imaging][0])
    kept = np.flatnonzero(is_imaging | is_calibration)
    if (heads["active_channels"][kept] != coils).any():
        raise InputError("holds lines from different numbers of coils")
    lines = _lines(header, heads[kept], is_imaging[kept], has("REVERSE")[kept])
    _sort_out_calibration(lines, encoding, has("PARALLEL_CALIBRATION", "PARALLEL_CALIBRATION_AND_IMAGING")[kept])
    _check_limits(heads["idx"][is_imaging], encoding.encodingLimits)
    noise = np.flatnonzero(has("NOISE_MEASUREMENT") & (heads["active_channels"] == coils))[:_MOST_NOISE_LINES]
    dwell = heads["sample_time_us"][is_imaging][0]
    samples = partial(_samples, records, heads)
    times = header.sequenceParameters
    encoded = _space(encoding.encodedSpace)
    if len(np.unique(lines["kz"])) == 1:  # some writers give a 2-D scan's slices as its matrix's third side
        lines["kz"] = 0
        encoded = Space(
            (1, *encoded.matrix[1:]), (encoded.field_mm[0] / max(1, encoded.matrix[0]), *encoded.field_mm[1:])
        )
    return Raw(
        lines,
        lambda indices: samples(kept[indices]),
        coils,
        encoded,
        _space(encoding.reconSpace),
        heads["position"][kept].astype(float),
        np.stack([heads[f"{name}_dir"][kept] for name in ("slice", "phase", "read")], axis=1).astype(float),
        noise=[
            each * math.sqrt(own / dwell if own and dwell else 1)
            for each, own in zip(samples(noise), heads["sample_time_us"][noise], strict=True)
        ],
        echo_times_s=np.array(times.TE) / 1e3 if times else None,
        repetition_s=times.TR[0] / 1e3 if times and times.TR else None,
        is_gradient_echo=bool(times and re.search(_GRADIENT_ECHOES, times.sequence_type or "", re.IGNORECASE)),
    )


def _check_kind(encoding: Any) -> None:
    if (name := encoding.trajectory.value) != "cartesian":
        raise unsupported(_TRAJECTORIES.get(name, name))
    if (parallel := encoding.parallelImaging) and parallel.multiband and parallel.multiband.multiband_factor > 1:
        raise unsupported("simultaneous multi-slice")


def _space(space: Any) -> Space:
    matrix, field = space.matrixSize, space.fieldOfView_mm
    return Space((matrix.z, matrix.y, matrix.x), (field.z, field.y, field.x))


def _lines(header: Any, heads: Array, is_image: Array, is_reversed: Array) -> Array:
    """Each line counts its steps from the centre of its own encoding."""
    index = heads["idx"]

    def steps(number: int, axis: str) -> Array:
        centres = []
        for encoding in header.encoding:
            limits, side = (
                getattr(encoding.encodingLimits, f"kspace_encoding_step_{number}"),
                getattr(encoding.encodedSpace.matrixSize, axis),
            )
            centres.append(limits.center if limits and limits.center and side > 1 else side // 2)
        return np.asarray(index[f"kspace_encode_step_{number}"] - np.array(centres)[heads["encoding_space_ref"]])

    return line_table(
        len(heads),
        repetition=index["repetition"],
        slice=index["slice"],
        echo=index["contrast"],
        kz=steps(2, "z"),
        ky=steps(1, "y"),
        samples=heads["number_of_samples"],
        centre=heads["center_sample"],
        before=heads["discard_pre"],
        after=heads["discard_post"],
        is_image=is_image,
        is_calibration=~is_image,
        is_reversed=is_reversed,
    )


def _sort_out_calibration(lines: Array, encoding: Any, is_flagged: Array) -> None:
    """Embedded lines have the image's contrast, and so join it. Unless the header says, they are those that repeat none of it."""
    parallel = encoding.parallelImaging
    mode = parallel.calibrationMode.value if parallel and parallel.calibrationMode else None
    places = lines[["slice", "kz", "ky"]]
    is_repeat = np.isin(np.unique(places[lines["is_calibration"]]), np.unique(places[lines["is_image"]])).any()
    if mode == "interleaved":  # the repetitions fill the centre between them
        lines["is_calibration"] = True
    elif mode == "embedded" or (mode is None and not is_repeat):
        lines["is_image"] = True
        is_in_all = np.isin(lines["repetition"], lines["repetition"][is_flagged]).all()
        lines["is_calibration"] = is_flagged & ~is_in_all  # if only some repetitions have them, they serve the others


def _check_limits(index: Array, limits: Any) -> None:
    for name, plural in (("slice", "slices"), ("contrast", "echoes"), ("repetition", "repetitions")):
        if (stated := getattr(limits, name)) and (
            found := len(np.unique(index[name]))
        ) <= stated.maximum - stated.minimum:
            logging.getLogger("fewphoton").warning(
                f"The header counts {stated.maximum - stated.minimum + 1} {plural}, but the data hold {found}."
            )
    for number in (1, 2):
        stated, steps = (
            getattr(limits, f"kspace_encoding_step_{number}"),
            np.unique(index[f"kspace_encode_step_{number}"]).astype(int),
        )
        if stated and stated.maximum - steps[-1] > max(
            stated.maximum // 16, np.diff(steps, prepend=steps[0] - 1).max()
        ):
            message = f"The header counts lines up to {stated.maximum}, but the data end at {steps[-1]}. Unless that is partial Fourier, the scan was stopped."
            logging.getLogger("fewphoton").warning(message)


def _samples(records: h5py.Dataset, heads: Array, indices: Array) -> Iterator[Array]:
    """Read in runs, since HDF5 is slow to pick single records."""
    for run in (
        np.split(indices, np.flatnonzero(np.diff(indices // _BLOCK) | (np.diff(indices) > 16)) + 1)
        if len(indices)
        else ()
    ):
        data = records[run[0] : run[-1] + 1]["data"][run - run[0]]
        for at, values, shape in zip(
            run, data, heads[run][["active_channels", "number_of_samples"]].tolist(), strict=True
        ):
            if len(values) != 2 * math.prod(shape):
                raise InputError(
                    f"acquisition {at} holds {len(values) // 2} samples, where its header counts {math.prod(shape)}"
                )
            yield values.view(np.complex64).reshape(shape)

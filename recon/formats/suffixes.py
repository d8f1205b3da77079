"""The one table of other people's formats. A file's suffix decides which function reads or writes it."""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from recon.measurement.basics import InputError, unknown_name

# For each format: its suffixes, and for each job that it can do, the function in this package. The jobs are
#   array: read numbers;  stack: read them with their headers;  write: write a `Stack`'s like;
#   frames: write pictures as they come;  export: write a scan;
#   and for files of named arrays, variables: list them;  no data: the value that marks one's holes;
#    store: write some into a new file, or into a copy of one.
# Measurements and scanners' data may be folders, or share a suffix, so `measurements` finds their readers.
_NAMED = {"stack": "arrays:read_stack", "write": "arrays:write_variables"}
_NPY = {"array": "numpy_files:read_npy", "write": "numpy_files:write_npy", "frames": "numpy_files:stream_npy"}
_TIFF = {"stack": "tiff.reading:read", "write": "tiff.writing:write", "frames": "tiff.writing:stream"}


def _container(module: str) -> dict[str, str]:
    return _NAMED | {"variables": f"{module}:variables", "array": f"{module}:read", "store": f"{module}:store"}


_FORMATS: dict[str, tuple[tuple[str, ...], dict[str, str]]] = {
    "npy": ((".npy",), _NAMED | _NPY),
    "npz": ((".npz",), _container("numpy_files") | {"frames": "output:gather"}),
    "mat": ((".mat",), _container("matlab") | {"frames": "output:gather"}),
    "hdf5": (
        (".h5", ".hdf5", ".hdf", ".he5", ".nxs"),
        _container("hdf5_arrays") | {"no data": "hdf5_arrays:fill_value"},
    ),
    "table": ((".csv", ".tsv", ".txt", ".dat", ".asc"), {"array": "tables.table:read_matrix"}),
    "tiff": ((".tif", ".tiff"), _TIFF),
    "png": ((".png",), {"stack": "pictures:read", "write": "pictures:write", "frames": "output:show"}),
    "netpbm": ((".pgm", ".ppm", ".pnm", ".pam"), {"stack": "pictures:read_netpbm", "write": "pictures:write_netpbm"}),
    "pbm": ((".pbm",), {"stack": "pictures:read_netpbm"}),
    "picture": ((".jpg", ".jpeg", ".bmp", ".gif", ".webp"), {"stack": "pictures:read"}),
    "nifti": ((".nii", ".nii.gz"), {"stack": "scanners.nifti:read", "write": "scanners.nifti:write"}),
    "dicom": ((".dcm", ".ima"), {"stack": "scanners.dicom:read_file"}),
    "envi": ((".hdr", ".img"), {"stack": "envi:read", "write": "envi:write"}),
    "envi data": ((".dat", ".raw", ".bin", ".bil", ".bip", ".bsq", ""), {"stack": "envi:read"}),
    "ours": ((".h5", ".hdf5"), {"export": "raw.ismrmrd_export:write"}),
    "ismrmrd": ((".mrd", ".ismrmrd"), {"export": "raw.ismrmrd_export:write"}),
    "bart": ((".cfl", ".hdr"), {"export": "raw.bart:write"}),
    "siemens": ((".dat",), {}),
    "parrec": ((".par", ".rec"), {}),
}
PICTURES = ("png", "netpbm", "pbm", "picture", "tiff")
ARRAYS = ("npy", "npz", "mat", "hdf5")


def suffix_of(path: Path) -> str:
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def suffixes(*formats: str) -> list[str]:
    return [suffix for name in formats for suffix in _FORMATS[name][0]]


def is_format(path: Path, *formats: str) -> bool:
    return suffix_of(path) in suffixes(*formats)


def can(job: str, path: Path) -> bool:
    return suffix_of(path) in _functions(job)


def function_for(job: str, path: Path) -> Callable[..., Any]:
    """The function that does this job for this file, or an error that lists the suffixes which can."""
    functions = _functions(job)
    if not can(job, path):
        what = "output format" if job in ("write", "frames", "export") else "kind of file"
        raise InputError(f"{path}: {unknown_name(what, suffix_of(path), filter(None, functions))}")
    function: Callable[..., Any] = resolve_name(f"recon.formats.{functions[suffix_of(path)]}")
    return function


def _functions(job: str) -> dict[str, str]:
    return {suffix: jobs[job] for endings, jobs in _FORMATS.values() if job in jobs for suffix in endings}

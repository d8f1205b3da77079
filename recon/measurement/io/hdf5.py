"""HDF5 without its traps: files that appear whole, checksums on everything, and a reader that trusts nothing."""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any

import h5py
import numpy as np

from recon.measurement.basics import Array, InputError, PathLike, check_size
from recon.measurement.basics.errors import MAX_ARRAY_BYTES, check_version
from recon.measurement.io.atomic import replacing

_CHUNK_BYTES = 2**22
_BUILT_IN_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32}
_BUILT_IN_FILTERS |= {h5py.h5z.FILTER_LZF, h5py.h5z.FILTER_SZIP, h5py.h5z.FILTER_SCALEOFFSET, h5py.h5z.FILTER_NBIT}


def _unbuffered(version: int) -> h5py.h5p.PropFAID:
    """With no data held back, a full disk fails in the write that meets it. In a destructor it would crash HDF5."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(version, version)
    access.set_cache(0, 1, 0, 0.0)
    access.set_sieve_buf_size(0)
    return access


@contextmanager
def _writing(handle: Callable[[], h5py.h5f.FileID]) -> Iterator[h5py.File]:
    try:
        file = h5py.File(handle())
        try:
            yield file
        except BaseException:
            with suppress(OSError, RuntimeError):
                file.close()
            raise
        file.close()
    except RuntimeError as error:  # h5py's class for a flush that fails; the cause is only in its text
        if not (found := re.search(r"errno = (\d+)", str(error))):
            raise
        raise OSError(int(found[1]), os.strerror(int(found[1]))) from error


@contextmanager
def creating(path: PathLike, to_grow: bool = False, durable: bool = True, **marks: Any) -> Iterator[h5py.File]:
    """A new file with these attributes, which replaces `path` only once it is complete. `to_grow` is for `growing`."""
    access = _unbuffered(h5py.h5f.LIBVER_V18 if to_grow else h5py.h5f.LIBVER_V110)
    timeless = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    timeless.set_obj_track_times(False)  # so that the same data give the same bytes
    create = partial(h5py.h5f.create, fcpl=timeless, fapl=access)
    with replacing(path, durable) as scratch, _writing(lambda: create(os.fsencode(scratch))) as file:
        set_attributes(file, **marks)
        yield file


def growing(path: PathLike) -> AbstractContextManager[h5py.File]:
    """Open a file to add to it in place. It is in the 1.8 format, since 1.10's won't open after its writer was killed."""
    return _writing(lambda: h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDWR, _unbuffered(h5py.h5f.LIBVER_V18)))


def editing(path: PathLike) -> AbstractContextManager[h5py.File]:
    """Open a copy of another program's file to change it, in as old a format as will do."""
    access = _unbuffered(h5py.h5f.LIBVER_LATEST)
    access.set_libver_bounds(h5py.h5f.LIBVER_EARLIEST, h5py.h5f.LIBVER_LATEST)
    return _writing(lambda: h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDWR, access))


def as_text(value: str) -> Array:
    """Fixed-length UTF-8. Variable-length strings live on a heap that HDF5 doesn't checksum."""
    encoded = value.encode()
    return np.array(encoded, h5py.string_dtype(length=max(1, len(encoded))))


def set_attributes(node: h5py.HLObject, **values: Any) -> None:
    for name, value in values.items():
        node.attrs[name] = as_text(value) if isinstance(value, str) else value


def attributes(node: h5py.HLObject) -> dict[str, Any]:
    """A node's attributes as Python strings, numbers and tuples."""

    def plain(value: Any) -> Any:
        value = np.asarray(value).tolist()
        return value.decode() if isinstance(value, bytes) else tuple(value) if isinstance(value, list) else value

    return {name: plain(value) for name, value in node.attrs.items()}


def chunks_for(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """The array's shape, with its leading axes cut until a chunk is a few megabytes."""
    chunks = list(shape)
    for axis in range(len(shape)):
        chunks[axis] = min(shape[axis], max(1, _CHUNK_BYTES // (itemsize * math.prod(shape[axis + 1 :]))))
    return tuple(chunks)


def put(group: h5py.Group, name: str, array: Array) -> h5py.Dataset:
    """Store an array with checksums."""
    return group.create_dataset(name, data=array, chunks=chunks_for(array.shape, array.itemsize), fletcher32=True)


def whole(dataset: h5py.Dataset) -> Array:
    """Read all of a dataset, if its declared size is within the limit."""
    check_size(dataset.name, (*dataset.shape, dataset.dtype.itemsize), MAX_ARRAY_BYTES, "bytes")
    return np.asarray(dataset[()])


@contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into one message that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, AttributeError, IndexError, OverflowError) as error:
        raise InputError(f"{path} is damaged or incomplete ({error}); restore it or make it again") from error


@contextmanager
def opening(path: PathLike, is_foreign: bool = False) -> Iterator[h5py.File]:
    """Open a file to read, having checked that it is complete and leads to no other file.

    Of a foreign file only a part may be wanted, so the caller checks that with `node_in` and `check_stored`.
    """
    with open(path, "rb"):  # a missing or forbidden file is the system's error, not damage
        pass
    with blaming(path):
        if not h5py.is_hdf5(path):
            raise InputError("not an HDF5 file")
        try:
            file = h5py.File(path, "r")
        except BlockingIOError:
            raise InputError("another program is writing it; wait until that has finished") from None
    with file:
        with blaming(path):
            if not is_foreign:
                check_self_contained(file)
        yield file


def check_self_contained(file: h5py.File) -> None:
    names: list[str] = []
    file.visit_links(names.append)
    for name in names:
        if not isinstance(file.get(name, getlink=True), h5py.HardLink):
            raise InputError(f"/{name} is a link; copy its data into the file")
        if isinstance(node := file[name], h5py.Dataset):
            check_stored(node)


def node_in(group: h5py.Group, name: str, links_left: int = 16) -> h5py.HLObject | None:
    """What a path leads to, or None. Links are followed only within the file."""
    node = group.file if name.startswith("/") else group
    for part in filter(None, name.split("/")):
        link = node.get(part, getlink=True) if isinstance(node, h5py.Group) else None
        if isinstance(link, h5py.SoftLink) and links_left:
            node = node_in(node, link.path, links_left - 1)
        else:
            node = node[part] if isinstance(link, h5py.HardLink) else None
    return node


def check_stored(node: h5py.Dataset) -> None:
    """Refuse a dataset whose values aren't all in this file, in a form that we can read."""
    name = node.name[1:]
    if node.is_virtual or node.external:
        raise InputError(f"/{name} is stored in other files; copy its data into this one")
    layout = node.id.get_create_plist()
    if any(layout.get_filter(index)[0] not in _BUILT_IN_FILTERS for index in range(layout.get_nfilters())):
        raise InputError(f"/{name} needs a filter plug-in; save it with gzip or no compression")
    if node.size and not node.is_scale:  # HDF5 reads what was never written as zeros
        chunks = node.chunks or node.shape
        expected = math.prod(-(-side // chunk) for side, chunk in zip(node.shape, chunks, strict=True))
        if (node.id.get_num_chunks() if node.chunks else min(1, node.id.get_storage_size())) < expected:
            raise InputError(f"/{name} declares {node.size:,} values, but not all of them are in the file")


def check_format(file: h5py.File, format_name: str, version: int) -> None:
    found = attributes(file)
    if found.get("format") != format_name:
        raise InputError(f"an HDF5 file, but not a {format_name} file")
    check_version(found["format_version"], version)

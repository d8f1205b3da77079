"""How threads share work. Kernels and NumPy's larger operations release the GIL."""

import functools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from recon.measurement.basics.arrays import Array, Values, slices

_JOBS_AHEAD = 4
_BAND_VALUES = 2**17


def _count() -> int:
    return int(os.environ.get("NUMBA_NUM_THREADS") or os.process_cpu_count() or 1)


@functools.cache
def _pool(_process: int, threads: int) -> ThreadPoolExecutor:
    """Threads outlive a call, as starting them costs as much as a small job. They don't survive a fork, hence the key."""
    return ThreadPoolExecutor(threads, "fewphoton")


def in_threads[Job, Result](work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """Do `work` for each job on NUMBA_NUM_THREADS threads, yielding results in order, and never far ahead of the reader.

    Callers cut their jobs by the size of the data alone, so results don't depend on the thread count.
    """
    threads = _count()
    if min(threads, len(jobs)) <= 1 or threading.current_thread().name.startswith("fewphoton"):
        yield from map(work, jobs)
        return
    running: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            running.append(_pool(os.getpid(), threads).submit(work, job))
            if len(running) > _JOBS_AHEAD * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        wait([future for future in running if not future.cancel()])


def for_bands(work: Callable[[slice], object], rows: int, values: int) -> None:
    """Call `work` on runs of an array's rows that fit the cache, in threads. The whole array has this many values."""
    step = rows if values <= 2 * _BAND_VALUES else _BAND_VALUES * rows // values
    deque(in_threads(work, slices(rows, max(1, step))), maxlen=0)


def in_bands(formula: Callable[..., Array], *arrays: Values) -> Array:
    """An elementwise formula, worked out by `for_bands`."""
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    if (size := math.prod(shape)) <= 2 * _BAND_VALUES or len(shape) < 2:
        return formula(*arrays)

    def work(rows: slice) -> Array:
        return formula(*(each[..., rows, :] if np.shape(each)[-2:-1] == shape[-2:-1] else each for each in arrays))  # type: ignore[index]

    def fill(rows: slice) -> None:
        result[..., rows, :] = work(rows)

    result = np.empty(shape, work(slice(0)).dtype)
    for_bands(fill, shape[-2], size)
    return result

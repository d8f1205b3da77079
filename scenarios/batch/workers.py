"""Running many jobs behind one interface, `concurrent.futures.Executor`: in local processes, or on a Dask cluster.

This module stays light, so that a worker can limit its threads before NumPy loads.
"""

import itertools
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

import recon

_WAITING_PER_WORKER = 4  # jobs that an executor knows of at a time, which keeps its memory flat
_PATIENCE_S = 10


@dataclass(frozen=True)
class Workers:
    """Without an `executor`, jobs run in this process. `lost` are the errors by which it reports a worker's death."""

    executor: Executor | None = None
    count: int = 1
    lost: tuple[type[BaseException], ...] = (BrokenProcessPool,)

    def map(self, work: Callable[[int], Any], jobs: Iterable[int]) -> Iterator[tuple[int, Any]]:
        """Yield each job with its result, in any order."""
        try:
            here = (_call(work, job) for job in jobs)
            outcomes = self._outcomes(self.executor, work, iter(jobs)) if self.executor else here
            for job, result, error in outcomes:
                if error:
                    raise error
                yield job, result
        except self.lost as error:
            raise recon.InputError(
                "a worker was killed, perhaps for lack of memory; the same command goes on from here. "
                'A Python script must make this call under if __name__ == "__main__"'
            ) from error

    def _outcomes(self, executor: Executor, work: Callable[[int], Any], jobs: Iterator[int]) -> Iterator[Any]:
        running: set[Any] = set()
        while True:
            room = _WAITING_PER_WORKER * self.count - len(running)
            running |= {executor.submit(_call, work, job) for job in itertools.islice(jobs, room)}
            if not running:
                return
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in finished)


@contextmanager
def started(workers: int | None = None, scheduler: str | None = None) -> Iterator[Workers]:
    """Local processes, by default one for each core; or those of the Dask cluster at this address."""
    from loky import cpu_count  # unlike os.cpu_count, it heeds a container's limits

    if workers is not None and (scheduler or workers < 1):
        raise recon.InputError("give either a number of local workers, 1 or more, or a scheduler")
    with ExitStack() as stack:
        if scheduler:
            yield _on_cluster(scheduler, stack)
        elif (count := workers or cpu_count()) > 1:
            pool = ProcessPoolExecutor(count, multiprocessing.get_context(_start_method()), _become_worker)
            stack.callback(pool.shutdown, cancel_futures=True)
            pool.submit(int)  # forks now, before this process has threads
            yield Workers(pool, count)
        else:
            yield Workers()


def _start_method() -> str:
    """A fork spares each worker a second of imports. It is safe on Linux, in a process that has started no threads."""
    return "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"


def _on_cluster(address: str, stack: ExitStack) -> Workers:
    from recon.formats.libraries import optional

    distributed = optional("distributed", "cluster")
    try:
        client = stack.enter_context(distributed.Client(address, timeout=_PATIENCE_S, set_as_default=False))
        client.wait_for_workers(1, timeout=6 * _PATIENCE_S)
    except (OSError, ValueError) as error:
        raise recon.InputError(f"no Dask scheduler with a worker answers at {address} ({error})") from error
    lost = (distributed.KilledWorker, CancelledError)
    return Workers(client.get_executor(pure=False), sum(client.nthreads().values()), lost)


def _become_worker() -> None:
    os.environ.update(dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def _call(work: Callable[[int], Any], job: int) -> tuple[int, Any, Exception | None]:
    """Expected errors come back as values, so that no executor adds a traceback to their messages."""
    try:
        with threadpool_limits(1, "blas"):  # sums round differently on more threads
            return job, work(job), None
    except (recon.InputError, OSError) as error:
        return job, None, error

"""Running many jobs on Dask: in local processes, or on a cluster that shares the output folder.

This module stays light, so that a worker can limit its threads before NumPy loads.
"""

import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

_WINDOW_PER_WORKER = 64  # jobs that the scheduler knows of at a time, which keeps its memory flat
_PATIENCE_S = 10


def _become_worker() -> None:
    os.environ.update(dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def _call(work: Callable[[int], Any], job: int) -> tuple[int, Any, Exception | None]:
    """Expected errors come back as values, so that Dask adds no traceback to their messages."""
    from threadpoolctl import threadpool_limits

    from recon.measurement.errors import InputError

    try:
        with threadpool_limits(1, "blas"):  # sums round differently on more threads
            return job, work(job), None
    except (InputError, OSError) as error:
        return job, None, error


class Engine:
    """Workers, for the length of a `with` block.

    Args:
        workers: Local processes; by default one for each core. With 1, jobs run in this process.
        scheduler: The address of a Dask cluster, to use instead.
    """

    def __init__(self, workers: int | None = None, scheduler: str | None = None) -> None:
        from dask.system import CPU_COUNT

        from recon.measurement.errors import InputError

        if workers is not None and (scheduler or workers < 1):
            raise InputError("give either a number of local workers, 1 or more, or a scheduler")
        self.local_workers, self.scheduler = 1 if scheduler else workers or CPU_COUNT, scheduler
        self._stack = ExitStack()
        self._pool: ProcessPoolExecutor | None = None
        self._client: Any = None

    def __enter__(self) -> Self:
        from recon.formats.extras import optional
        from recon.measurement.errors import InputError

        if self.scheduler:
            try:
                client = optional("distributed", "cluster").Client(
                    self.scheduler, timeout=_PATIENCE_S, set_as_default=False
                )
                self._client = self._stack.enter_context(client)
                client.wait_for_workers(1, timeout=6 * _PATIENCE_S)
            except InputError:
                raise
            except (OSError, ValueError) as error:
                self._stack.close()
                raise InputError(f"no Dask scheduler with a worker answers at {self.scheduler} ({error})") from error
        elif self.local_workers > 1:
            self._pool = ProcessPoolExecutor(self.local_workers, multiprocessing.get_context("spawn"), _become_worker)
            self._stack.callback(self._pool.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, work: Callable[[int], Any], jobs: Iterable[int], done: Callable[[int, Any], object]) -> None:
        """Do `work` for each job, in any order, and tell `done` the job and its result."""
        from recon.measurement.errors import InputError

        def finish(outcome: tuple[int, Any, Exception | None]) -> None:
            job, result, error = outcome
            if error:
                raise error
            done(job, result)

        try:
            (self._on_cluster if self._client else self._locally)(partial(_call, work), iter(jobs), finish)
        except BrokenProcessPool as error:
            raise InputError(
                "a worker was killed, perhaps for lack of memory; the same command goes on from here. "
                'A Python script must make this call under if __name__ == "__main__"'
            ) from error

    def _locally(self, call: Callable[[int], Any], jobs: Iterable[int], finish: Callable[[Any], None]) -> None:
        import dask.local
        import dask.multiprocessing

        get = (
            partial(dask.multiprocessing.get, pool=self._pool, chunksize=1, optimize_graph=False)
            if self._pool
            else dask.local.get_sync
        )
        callbacks = [(None, None, None, lambda _key, outcome, *_: finish(outcome), None)]
        while window := list(itertools.islice(jobs, _WINDOW_PER_WORKER * self.local_workers)):
            graph = {
                f"job-{len(window) - at:09d}": (call, job) for at, job in enumerate(window)
            }  # the highest goes first
            get(graph, list(graph), callbacks=callbacks)

    def _on_cluster(self, call: Callable[[int], Any], jobs: Iterable[int], finish: Callable[[Any], None]) -> None:
        import distributed

        submit = partial(self._client.submit, call, pure=False)
        window = 4 * sum(self._client.nthreads().values())
        running = distributed.as_completed(map(submit, itertools.islice(jobs, window)), loop=self._client.loop)
        for future in running:
            try:
                finish(future.result())
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                raise BrokenProcessPool from error
            running.update(list(map(submit, itertools.islice(jobs, 1))))

"""Workers on this machine: spawned processes, reached through pipes."""

import multiprocessing
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import TYPE_CHECKING, Self, TypeVar

from wildnav_data.errors import SourceError

if TYPE_CHECKING:
    from pebble import ProcessPool

T = TypeVar("T")

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalWorkers:
    """Each worker is a pool of one, so that its death breaks nothing shared and it starts only when needed."""

    def __init__(self, count: int | None, timeout_s: float) -> None:
        self.count = count or available_cores()
        self._timeout_s = timeout_s
        self._cancelled: Future = Future()
        self._threads = ThreadPoolExecutor(self.count)
        self._all = [_Worker() for _ in range(self.count)]
        # Last in, first out: the worker that has just finished has its imports and models loaded.
        self._idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        for worker in self._all:
            self._idle.put(worker)
        # One more for the GPU, or each of the others would put its own copy of a model there.
        self._all.append(_Worker())
        self._device_thread = ThreadPoolExecutor(1)
        self._device_idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        self._device_idle.put(self._all[-1])

    def submit(self, task: Callable[[], T], weight: float = 1, on_device: bool = False) -> Future[T]:
        threads, idle = (self._device_thread, self._device_idle) if on_device else (self._threads, self._idle)
        return threads.submit(self._run, idle, task, weight * self._timeout_s)

    def cancel(self) -> None:
        if not self._cancelled.done():
            self._cancelled.set_result(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
        self._threads.shutdown()
        self._device_thread.shutdown()
        with ThreadPoolExecutor(self.count) as stopping:
            stopping.map(_Worker.stop, self._all)

    def _run(self, idle: "queue.LifoQueue[_Worker]", task: Callable[[], T], timeout_s: float) -> T:
        worker = idle.get()
        try:
            try:
                return worker.run(task, timeout_s, self._cancelled)
            except _Died:
                # The system may have killed it for another task's memory, so one death is not held against a video.
                return worker.run(task, timeout_s, self._cancelled)
        except _Died as death:
            raise SourceError(
                f"a worker died twice on it ({death}); if memory ran out, use fewer --workers, "
                "otherwise re-encode the file"
            ) from None
        finally:
            idle.put(worker)


class _Died(Exception):
    pass


class _Worker:
    def __init__(self) -> None:
        self._pool: ProcessPool | None = None

    def run(self, task: Callable[[], T], timeout_s: float, cancelled: Future) -> T:
        from pebble import ProcessExpired, ProcessPool

        if cancelled.done():
            raise CancelledError
        if self._pool is None or not self._pool.active:
            self.stop()
            self._pool = ProcessPool(1, initializer=_start_worker, context=multiprocessing.get_context("spawn"))
        future = self._pool.schedule(task)
        # Not pebble's own time-out, which follows the wall clock and so fires when a laptop wakes.
        wait([future, cancelled], timeout_s, return_when="FIRST_COMPLETED")
        if not future.done():
            self.stop()
            if cancelled.done():
                raise CancelledError
            raise SourceError(
                f"a step gave no result in {timeout_s:.0f} s; raise --timeout if this machine is just slow, "
                "otherwise re-encode the file"
            )
        try:
            return future.result()
        except (ProcessExpired, BrokenProcessPool) as error:
            self.stop()
            raise _Died(f"exit code {getattr(error, 'exitcode', 'unknown')}") from None

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.stop()
            pool.join()


def _start_worker() -> None:
    # The libraries read these when they are imported, which is after this.
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

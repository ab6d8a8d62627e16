"""Executors on this machine: worker processes behind pipes, or threads of this process."""

import itertools
import math
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from wildnav_data.pipeline.executor import (
    GPU_TASKS,
    NETWORK_TASKS,
    Call,
    Died,
    Executor,
    NodeLost,
    Pool,
    Process,
    Queue,
    WorkerPool,
    execute,
    unpack,
)
from wildnav_data.pipeline.worker import ONE_THREAD_EACH

Post = Callable[[Callable[[], object]], None]


def available_cores() -> int:
    """Within a container's quota, which the standard library ignores."""
    from joblib import cpu_count

    return cpu_count()


class LocalExecutor(Executor):
    def __init__(self, workers: int | None, timeout_s: float) -> None:
        super().__init__(timeout_s)
        cores = workers or available_cores()
        self.pools = {
            Queue.CPU: _Processes(self.post, cores, 1, cores),
            # A process of its own, or each of the others would put its own copy of a model on the GPU.
            Queue.GPU: _Processes(self.post, 1, GPU_TASKS, cores),
            # So that a stalled download holds no core.
            Queue.NETWORK: _Processes(self.post, 1, NETWORK_TASKS, 1),
        }


class _Processes(WorkerPool):
    def __init__(self, post: Post, count: int, tasks_each: int, cores: int) -> None:
        super().__init__(post, tasks_each)
        self._count, self._cores = count, cores

    def max_workers(self) -> int:
        return self._count

    def spawn(self) -> Process:
        return _Child()

    def try_start(self, call: Call) -> bool:
        taken = sum(other.task.resources.cpus for other in self.running)
        return (self.tasks_each > 1 or taken < self._cores) and super().try_start(call)

    def threads_for(self, call: Call) -> int:
        """Few tasks share out all the cores. Many still get two each, for when the last is left running alone."""
        share = math.ceil(self._cores / min(self.slots, self.backlog + len(self.running)))
        return min(self._cores, max(2, share, call.task.resources.cpus))


class _Child:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=[theirs])
        self._process.start()
        theirs.close()
        self.started: Future[None] = Future()
        self._answers: dict[int, Future[Any]] = {0: self.started}
        self._numbers = itertools.count(1)
        self._dying = threading.Lock()
        self._death: Died | None = None
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def run(self, name: str, call: bytes, threads: int) -> Future[Any]:
        answer: Future[Any] = Future()
        with self._dying:
            if self._death:
                answer.set_exception(NodeLost(str(self._death)))
                return answer
            self._answers[number := next(self._numbers)] = answer
        with suppress(OSError):  # it has died, which the listener reports
            self._pipe.send((number, call, threads))
        return answer

    def stop(self) -> None:
        self._process.kill()
        # One that waits for a dead disk outlives the signal.
        self._listener.join(5)

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                number, answer = self._pipe.recv()
                unpack(answer, self._answers.pop(number))
        self._process.join()
        with self._dying:
            self._death = Died(f"exit code {self._process.exitcode}")
        for future in self._answers.values():
            future.set_exception(self._death)


def _serve(pipe: Connection) -> None:
    """A worker's main thread. It only listens, so the worker ends with its driver whatever its tasks do."""
    os.environ.update(ONE_THREAD_EACH)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sending, threads = threading.Lock(), ThreadPoolExecutor(max(GPU_TASKS, NETWORK_TASKS))

    def answer(number: int, call: bytes, thread_count: int) -> None:
        result = execute(call, thread_count)
        with sending:
            pipe.send((number, result))

    with suppress(EOFError, OSError):
        pipe.send((0, pickle.dumps((None, None))))
        while True:
            threads.submit(answer, *pipe.recv())
    os._exit(1)


class ThreadExecutor(Executor):
    """For work that needs no protection from crashes and hangs, such as a dry run's."""

    def __init__(self, threads: int) -> None:
        super().__init__(math.inf)
        self.pools = {kind: _Threads(self.post, threads) for kind in Queue}


class _Threads(Pool):
    def __init__(self, post: Post, count: int) -> None:
        super().__init__(post)
        self._count = count

    @property
    def slots(self) -> int:
        return self._count

    def try_start(self, call: Call) -> bool:
        if has_room := len(self.running) < self._count:
            threading.Thread(target=self._run, args=[call], daemon=True).start()
        return has_room

    def close(self) -> None:
        """A thread cannot be stopped, and does not keep the process alive."""

    def _run(self, call: Call) -> None:
        try:
            value = call.task.call()
            self.post(lambda: self.finish(call, None, value))
        except BaseException as error:
            self.post(lambda error=error: self.finish(call, error))  # type: ignore[misc]

"""Queues tasks and bounds their time, alike on one machine and on a cluster.

One thread owns the queues and the workers. Other threads, and the workers' answers, reach it as events.
"""

import enum
import math
import pickle
import queue
import threading
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Protocol, Self, TypeVar

from wildnav_data.pipeline.worker import THREADS
from wildnav_format.errors import SourceError, UsageError

T = TypeVar("T")

TICK_S = 0.25
SETUP_FACTOR = 20
"""Loading a model can mean downloading it."""
MIN_PATIENCE_S = 120
"""However short --timeout is, a busy machine gets this long to start a process."""
GPU_TASKS = 4
"""Clips in flight on one GPU. One uses the model while the others decode."""
NETWORK_TASKS = 4
MAX_FAILED_STARTS = 3


@dataclass(frozen=True, slots=True)
class Resources:
    cpus: int = 1
    """Zero for work that waits for the network."""
    gpus: float = 0


class Queue(enum.Enum):
    CPU = enum.auto()
    GPU = enum.auto()
    NETWORK = enum.auto()


@dataclass(frozen=True, slots=True)
class Task(Generic[T]):
    name: str
    """As Ray's dashboard shows it."""
    call: Callable[[], T]
    resources: Resources = field(default_factory=Resources)
    timeout_factor: float = 1
    owner: str = ""
    """Owners get equal shares of the workers, so that one video that hangs does not take them all."""

    @property
    def queue(self) -> Queue:
        return Queue.GPU if self.resources.gpus else Queue.CPU if self.resources.cpus else Queue.NETWORK


@dataclass(frozen=True, slots=True)
class Status:
    """How a run says what it is doing, to a terminal or to a log."""

    note: Callable[[str], object] = lambda _: None
    """Something that the user should read. Called from any thread."""
    waiting: Callable[[str], AbstractContextManager[object]] = nullcontext
    """Encloses a step that may take a while."""


SILENT = Status()


class WorkerFailed(SourceError):
    """A task hung, or its worker died twice. It may be the machine's fault, so another try may succeed."""


class WorkersLost(SourceError):
    """No worker is left for any video."""


class Died(Exception):
    """A worker's process ended. The text says how."""


class NodeLost(Died):
    """With its whole machine, or before it got the task, so no video is blamed."""


def hung(timeout_s: float) -> WorkerFailed:
    advice = "raise --timeout if the machine is just slow, otherwise re-encode the file"
    return WorkerFailed(f"a step gave no result in {timeout_s:.0f} s; {advice}")


def crashed(death: Died) -> WorkerFailed:
    advice = "if memory ran out, use fewer workers, otherwise re-encode the file"
    return WorkerFailed(f"a worker died twice on it ({death}); {advice}")


def execute(call: bytes, threads: int) -> bytes:
    """In a worker. Calls and answers travel as plain pickles, so errors arrive as they were raised."""
    THREADS.set(threads)
    try:
        return pickle.dumps((pickle.loads(call)(), None))
    except (Exception, SystemExit) as error:
        trace = vars(error)["traceback"] = traceback.format_exc()
        with suppress(Exception):
            if isinstance(error, Exception):
                pickle.loads(failure := pickle.dumps((None, error)))
                return failure
        return pickle.dumps((None, RuntimeError(trace)))


def unpack(answer: bytes, future: Future[Any]) -> None:
    try:
        value, error = pickle.loads(answer)
    except Exception as unreadable:
        value, error = None, unreadable
    future.set_exception(error) if error else future.set_result(value)


@dataclass(slots=True, eq=False)
class Call:
    """A task that was submitted."""

    task: Task[Any]
    timeout_s: float
    future: Future[Any] = field(default_factory=Future)
    deaths: int = 0
    """Of workers that were running it alone."""
    runs_alone: bool = False


class Pool:
    """The tasks of one queue. Subclasses run them, and are used only from the executor's thread."""

    def __init__(self, post: Callable[[Callable[[], object]], None]) -> None:
        self.post = post
        self.running: set[Call] = set()
        self.backlog = 0
        self.setups: list[Call] = []
        """What each new worker runs first."""
        self._waiting: dict[str, deque[Call]] = {}
        self._seniority: dict[str, int] = {}

    @property
    def slots(self) -> int:
        """How many tasks can run at once. On a cluster it changes."""
        raise NotImplementedError

    def try_start(self, call: Call) -> bool:
        raise NotImplementedError

    def review(self, now: float) -> None:
        """Starts and stops workers, and ends what hangs. Raises WorkersLost."""

    def close(self) -> None:
        raise NotImplementedError

    def add(self, call: Call, first: bool = False) -> None:
        self._seniority.setdefault(call.task.owner, len(self._seniority))
        waiting = self._waiting.setdefault(call.task.owner, deque())
        waiting.appendleft(call) if first else waiting.append(call)
        self.backlog += 1

    def dispatch(self) -> None:
        shares = Counter(call.task.owner for call in self.running) if self._waiting else Counter()
        while self._waiting:
            owner = min(self._waiting, key=lambda owner: (shares[owner], self._seniority[owner]))
            call = self._waiting[owner][0]
            if not call.future.cancelled():
                if not self.try_start(call):
                    return
                self.running.add(call)
                shares[owner] += 1
                call.future.running() or call.future.set_running_or_notify_cancel()
            self._waiting[owner].popleft()
            self.backlog -= 1
            if not self._waiting[owner]:
                del self._waiting[owner]

    def finish(self, call: Call, error: BaseException | None, value: object = None) -> None:
        self.running.discard(call)
        if not call.future.done():
            call.future.set_exception(error) if error else call.future.set_result(value)

    def retry(self, call: Call) -> None:
        self.running.discard(call)
        self.add(call, first=True)

    def fail_all(self, error: BaseException) -> None:
        for call in [*self.running, *(call for waiting in self._waiting.values() for call in waiting)]:
            if call.future.running() or (not call.future.done() and call.future.set_running_or_notify_cancel()):
                call.future.set_exception(error)


class Process(Protocol):
    """A child of this process, or a Ray actor."""

    started: Future[None]

    def run(self, name: str, call: bytes, threads: int) -> Future[Any]:
        """Does not wait. The future fails with the task's own error, or with Died."""

    def stop(self) -> None:
        """Ends it, whatever it is doing."""


@dataclass(slots=True, eq=False)
class Worker:
    process: Process
    deadlines: dict[Call, float] = field(default_factory=dict)
    """Of the calls that it is running."""
    setups_done: int = 0
    setup_deadline: float | None = None
    idle_since: float = field(default_factory=time.monotonic)
    worked_s: float = 0


class WorkerPool(Pool):
    """Lasting processes that keep their models. One starts only when a task is waiting for it."""

    def __init__(self, post: Callable[[Callable[[], object]], None], tasks_each: int) -> None:
        super().__init__(post)
        self.tasks_each = tasks_each
        self.workers: list[Worker] = []
        self._failed_starts = 0

    def max_workers(self) -> int:
        raise NotImplementedError

    def spawn(self) -> Process:
        raise NotImplementedError

    def threads_for(self, call: Call) -> int:
        raise NotImplementedError

    @property
    def slots(self) -> int:
        return self.max_workers() * self.tasks_each

    def try_start(self, call: Call) -> bool:
        def has_room(worker: Worker) -> bool:
            is_shared = worker.deadlines and any(other.runs_alone for other in (call, *worker.deadlines))
            return self._is_ready(worker) and len(worker.deadlines) < self.tasks_each and not is_shared

        # Of equals, the one that has worked longest, since it has its imports and models loaded.
        free = filter(has_room, self.workers)
        if not (worker := min(free, key=lambda worker: (len(worker.deadlines), -worker.worked_s), default=None)):
            return False
        worker.deadlines[call] = time.monotonic() + call.timeout_s
        answer = worker.process.run(call.task.name, pickle.dumps(call.task.call), self.threads_for(call))
        answer.add_done_callback(lambda done: self.post(partial(self._on_answer, worker, call, done)))
        return True

    def review(self, now: float) -> None:
        for worker in list(self.workers):
            started = worker.process.started
            if late := [call for call, deadline in worker.deadlines.items() if deadline < now]:
                for call in late:
                    del worker.deadlines[call]
                    self.finish(call, hung(call.timeout_s))
                self.stop(worker)
            elif started.done() and started.exception():
                self._failed_to_start(worker, started.exception())
            elif worker.setup_deadline is not None:
                if worker.setup_deadline < now:
                    self._failed_to_start(worker, hung(self.setups[worker.setups_done].timeout_s))
            elif started.done() and worker.setups_done < len(self.setups):
                setup = self.setups[worker.setups_done]
                worker.setup_deadline = now + setup.timeout_s
                answer = worker.process.run(setup.task.name, pickle.dumps(setup.task.call), 1)
                answer.add_done_callback(partial(self._post_setup, worker))
        wanted = min(self.max_workers(), math.ceil((self.backlog + len(self.running)) / self.tasks_each))
        for _ in range(wanted - len(self.workers)):
            self.workers.append(worker := Worker(self.spawn()))
            worker.process.started.add_done_callback(lambda _: self.post(lambda: None))

    def stop(self, worker: Worker) -> None:
        """Its calls run again elsewhere."""
        self.workers.remove(worker)
        worker.process.stop()
        for call in worker.deadlines:
            self.retry(call)
        worker.deadlines.clear()

    def close(self) -> None:
        for worker in self.workers:
            worker.process.stop()

    def on_failed_start(self, worker: Worker, error: BaseException | None) -> None:
        self._failed_starts += 1
        if self._failed_starts >= MAX_FAILED_STARTS * self.max_workers() and not any(map(self._is_ready, self.workers)):
            raise WorkersLost(f"No worker could be started ({error}).")

    def _is_ready(self, worker: Worker) -> bool:
        started = worker.process.started
        return started.done() and not started.exception() and worker.setups_done == len(self.setups)

    def _failed_to_start(self, worker: Worker, error: BaseException | None) -> None:
        self.stop(worker)
        self.on_failed_start(worker, error)

    def _post_setup(self, worker: Worker, answer: Future[Any]) -> None:
        self.post(partial(self._on_setup, worker, answer))

    def _on_setup(self, worker: Worker, answer: Future[Any]) -> None:
        if worker in self.workers and answer.exception():
            self._failed_to_start(worker, answer.exception())
        else:
            worker.setups_done, worker.setup_deadline = worker.setups_done + 1, None

    def _on_answer(self, worker: Worker, call: Call, answer: Future[Any]) -> None:
        if call not in worker.deadlines:
            return
        error = answer.exception()
        if not isinstance(error, Died):
            worker.idle_since, self._failed_starts = time.monotonic(), 0
            worker.worked_s += worker.idle_since - (worker.deadlines.pop(call) - call.timeout_s)
            self.finish(call, error, None if error else answer.result())
            return
        # One death is not held against a video: the system may have killed its worker for another's memory.
        if not isinstance(error, NodeLost):
            for suspect in worker.deadlines:
                suspect.runs_alone = True
            call.deaths += len(worker.deadlines) == 1
        if call.deaths > 1:
            del worker.deadlines[call]
            self.finish(call, crashed(error))
        self.stop(worker)


class Executor:
    """Runs picklable tasks in other processes. One that crashes or hangs fails with WorkerFailed, alone."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self.pools: dict[Queue, Pool] = {}
        self._events: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._ending = threading.Lock()
        self._end: BaseException | None = None
        self._submitted: deque[Call] = deque()
        self._thread = threading.Thread(target=self._loop, daemon=True)

    @property
    def slots(self) -> int:
        return max(
            1, self.pools[Queue.CPU].slots + (self.pools[Queue.GPU].slots if self.pools[Queue.GPU].setups else 0)
        )

    @property
    def is_saturated(self) -> bool:
        """Whether more videos would only wait."""
        return any(self.pools[kind].backlog > 4 * max(1, self.pools[kind].slots) for kind in (Queue.CPU, Queue.GPU))

    def reserve(self, resources: list[Resources]) -> None:
        """Told what the run's stages declare, before their first task. Raises UsageError if they can never run."""

    def prepare(self, task: Task[T]) -> T:
        """Loads a model in one worker now, so that a fault shows before any work, and later in each GPU's worker."""
        try:
            result = self.submit(task).result()
        except WorkersLost as error:
            raise UsageError(str(error)) from None
        if task.queue is Queue.GPU:
            self.post(partial(self.pools[Queue.GPU].setups.append, self._call(task)))
        return result

    def submit(self, task: Task[T]) -> Future[T]:
        call = self._call(task)
        with self._ending:
            if self._end:
                call.future.set_exception(self._end)
            else:
                self._submitted.append(call)
                self.post(lambda: None)
        return call.future

    def drop_waiting(self, futures: list[Future[Any]]) -> None:
        """Cancels those that have not started. In any thread but its own, one could be starting at that moment."""
        self.post(lambda: [future.cancel() for future in futures])

    def post(self, event: Callable[[], object]) -> None:
        self._events.put(event)

    def cancel(self) -> None:
        """From any thread. Stops what is running and refuses more. Waiting callers get CancelledError."""
        self.post(_stop)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
        self._thread.join()

    def _call(self, task: Task[Any]) -> Call:
        return Call(task, task.timeout_factor * self._timeout_s * (GPU_TASKS if task.queue is Queue.GPU else 1))

    def _loop(self) -> None:
        try:
            while True:
                with suppress(queue.Empty):
                    self._events.get(timeout=TICK_S)()
                for _ in range(self._events.qsize()):
                    self._events.get()()
                self._take_submitted()
                for pool in self.pools.values():
                    # The clock that does not run while a laptop sleeps.
                    pool.review(time.monotonic())
                    pool.dispatch()
        except BaseException as error:
            with self._ending:
                self._end = error
            self._take_submitted()
            for pool in self.pools.values():
                with suppress(Exception):  # whoever waits must be told, also where the cluster is gone
                    pool.close()
                pool.fail_all(error)

    def _take_submitted(self) -> None:
        while self._submitted:
            call = self._submitted.popleft()
            self.pools[call.task.queue].add(call)


def _stop() -> None:
    raise CancelledError

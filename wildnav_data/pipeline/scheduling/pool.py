"""The queue, time-outs and replacing of dead workers, alike on one machine and on a cluster.

One thread owns the seats. Other threads, and the processes' answers, reach it as events.
"""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, TypeVar

from wildnav_data.pipeline.scheduling.seats import Died, Seat, State, Step
from wildnav_data.pipeline.status import Status
from wildnav_data.pipeline.workers import WorkerFailed, WorkersLost
from wildnav_format.errors import SourceError, UsageError

T = TypeVar("T")

TICK_S = 0.25
DOWNLOAD_WEIGHT = 20
MIN_PATIENCE_S = 120
"""However short --timeout is, a busy machine gets this long to start a process."""


@dataclass(slots=True)
class _Task:
    call: Callable[[], Any]
    timeout_s: float
    future: Future[Any] = field(default_factory=Future)
    has_killed: bool = False


@dataclass(slots=True)
class _Group:
    """The workers for the CPU, or those for the devices."""

    on_device: bool
    seats: list[Seat] = field(default_factory=list)
    waiting: deque[_Task] = field(default_factory=deque)
    warming: Future[None] | None = None
    served_at: float = field(default_factory=time.monotonic)
    """When it last had a worker, or no need of one."""
    fault: str = ""

    def having(self, *states: State) -> list[Seat]:
        return [seat for seat in self.seats if seat.state in states]


class Pool:
    """Implements Workers. A worker starts only when a task is waiting for it."""

    def __init__(self, timeout_s: float, steps: Sequence[Step], status: Status) -> None:
        self._timeout_s, self._steps, self._status = timeout_s, steps, status
        self._groups = {on_device: _Group(on_device) for on_device in (False, True)}
        self._busy: dict[Seat, _Task] = {}
        self._events: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._ending = threading.Lock()
        self._end: BaseException | None = None
        self._thread = threading.Thread(target=self._loop, daemon=True)
        self._thread.start()

    @property
    def count(self) -> int:
        return max(1, *(len(group.seats) for group in self._groups.values()))

    def warm_up(self) -> None:
        """Runs the steps on every machine that has room. What fails here is an error; later it costs only a seat."""
        ready: dict[bool, Future[None]] = {kind: Future() for kind in {False, *(s.on_device for s in self._steps)}}
        with self._ending:
            if self._end:
                raise self._end
            for on_device, future in ready.items():
                self._groups[on_device].warming = future
        self._events.put(_nothing)
        try:
            with self._status.waiting("; ".join(step.doing for step in self._steps) or "Starting the workers"):
                for future in ready.values():
                    future.result()
        except WorkersLost as error:
            raise UsageError(str(error)) from None

    def submit(self, task: Callable[[], T], weight: float = 1, on_device: bool = False) -> Future[T]:
        queued = _Task(task, weight * self._timeout_s)
        with self._ending:
            if self._end:
                queued.future.set_exception(self._end)
            else:
                self._groups[on_device].waiting.append(queued)
                self._events.put(_nothing)
        return queued.future

    def cancel(self) -> None:
        self._events.put(_stop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
        self._thread.join()

    def _check_patience(self, on_device: bool, unserved_s: float) -> None:
        """Raises WorkersLost once tasks have waited too long without any worker."""
        group = self._groups[on_device]
        if not group.seats or unserved_s > max(MIN_PATIENCE_S, self._timeout_s):
            raise WorkersLost(f"No worker could be started. {group.fault}".strip())

    def _loop(self) -> None:
        try:
            while True:
                with suppress(queue.Empty):
                    self._events.get(timeout=TICK_S)()
                for _ in range(self._events.qsize()):
                    self._events.get()()
                for group in self._groups.values():
                    self._review(group, time.monotonic())
                    self._assign(group)
                    self._fill(group, time.monotonic())
        except BaseException as error:
            self._finish(error)

    def _finish(self, error: BaseException) -> None:
        with self._ending:
            self._end = error
        if taken := [seat for group in self._groups.values() for seat in group.seats if seat.process]:
            with ThreadPoolExecutor(min(len(taken), 32)) as stopping:
                stopping.map(Seat.vacate, taken)
        futures: list[Future[Any] | None] = [task.future for task in self._busy.values()]
        for group in self._groups.values():
            futures += [group.warming, *(task.future for task in group.waiting)]
        for future in futures:
            if future and (future.running() or future.set_running_or_notify_cancel()):
                future.set_exception(error)

    def _review(self, group: _Group, now: float) -> None:
        is_needed = bool(group.waiting or group.warming)
        for seat in list(group.seats):
            if seat.is_hung(now):
                advice = "raise --timeout if the machine is just slow, otherwise re-encode the file"
                self._lose(seat, WorkerFailed(f"a step gave no result in {seat.allowed_s:.0f} s; {advice}"))
            elif seat.should_make_way(now, is_needed):
                seat.vacate()
        if group.warming and group.having(State.IDLE) and not any(seat.is_coming(now) for seat in group.seats):
            warmed, group.warming = group.warming, None
            warmed.set_result(None)
        if not is_needed or group.having(State.PREPARING, State.IDLE, State.BUSY):
            group.served_at = now
        else:
            self._check_patience(group.on_device, now - group.served_at)

    def _assign(self, group: _Group) -> None:
        # The worker that has just finished goes first, since it has its imports and models loaded.
        idle = sorted(group.having(State.IDLE), key=lambda seat: seat.since)
        while idle and group.waiting:
            task = group.waiting.popleft()
            if task.has_killed or task.future.set_running_or_notify_cancel():
                self._busy[seat := idle.pop()] = task
                self._run(seat, State.BUSY, task.call, task.timeout_s)

    def _fill(self, group: _Group, now: float) -> None:
        empty = group.having(State.EMPTY)
        if group.warming and not group.on_device:
            started = {seat.machine for seat in group.seats if seat.process}
            empty = list({seat.machine: seat for seat in empty if seat.machine not in started}.values())
        elif not group.warming:
            empty = empty[: max(0, len(group.waiting) - sum(seat.is_coming(now) for seat in group.seats))]
        for seat in empty:
            seat.process = seat.spawn()
            seat.steps = deque(step for step in self._steps if step.on_device == seat.on_device)
            self._run(seat, State.ASKED, _nothing)

    def _run(self, seat: Seat, state: State, call: Callable[[], Any], allowed_s: float = float("inf")) -> None:
        assert seat.process
        seat.enter(state, allowed_s)
        seat.running = seat.process.run(call)
        seat.running.add_done_callback(lambda done: self._events.put(partial(self._on_answer, seat, done)))

    def _on_answer(self, seat: Seat, answer: Future[Any]) -> None:
        if answer is not seat.running:
            return
        seat.running, error = None, answer.exception()
        if isinstance(error, Died) or (error and seat.state is not State.BUSY):
            self._lose(seat, error)
        elif task := self._busy.pop(seat, None):
            seat.enter(State.IDLE)
            task.future.set_exception(error) if error else task.future.set_result(answer.result())
        else:
            if seat.state is State.PREPARING:
                seat.steps.popleft()
                if isinstance(note := answer.result(), str):
                    self._status.note(f"{seat.machine}: {note}" if seat.machine else note)
            if seat.steps:
                self._run(seat, State.PREPARING, seat.steps[0].task, DOWNLOAD_WEIGHT * self._timeout_s)
            else:
                seat.enter(State.IDLE)

    def _lose(self, seat: Seat, error: BaseException) -> None:
        """One death is not held against a video: the system may have killed its worker for another's memory."""
        group, task = self._groups[seat.on_device], self._busy.pop(seat, None)
        step = seat.steps[0] if seat.state is State.PREPARING else None
        seat.vacate()
        if task is None:
            seat.failed_starts += 1
            if seat.failed_starts > 1 or (group.warming and not isinstance(error, Died)):
                self._give_up(seat, step, error)
        elif not isinstance(error, Died):
            task.future.set_exception(error)
        elif task.has_killed:
            advice = "if memory ran out, use fewer workers, otherwise re-encode the file"
            task.future.set_exception(WorkerFailed(f"a worker died twice on it ({error}); {advice}"))
        else:
            task.has_killed = True
            group.waiting.appendleft(task)
            # The whole machine may be gone, so its other workers must answer before one gets the second try.
            for neighbour in group.having(State.IDLE):
                if neighbour.machine == seat.machine:
                    self._run(neighbour, State.ASKED, _nothing)

    def _withdraw(self, seat: Seat) -> None:
        """Its machine has gone."""
        if seat in self._busy:
            self._lose(seat, Died("its node was lost"))
        seat.vacate()
        with suppress(ValueError):
            self._groups[seat.on_device].seats.remove(seat)

    def _give_up(self, seat: Seat, step: Step | None, error: BaseException) -> None:
        group = self._groups[seat.on_device]
        group.seats.remove(seat)
        if group.warming and not seat.machine and not isinstance(error, SourceError | Died):
            raise error
        what = step.failure if step else "A worker could not be started"
        fault = f"{what}{' on ' * bool(seat.machine)}{seat.machine}: {error}"
        if group.warming:
            raise UsageError(fault)
        if fault != group.fault:
            self._status.note(f"Going on with fewer workers. {fault}")
        group.fault = fault


def _nothing() -> None:
    """As an event it wakes the pool's thread, and as a task it shows that a worker answers."""


def _stop() -> None:
    raise CancelledError

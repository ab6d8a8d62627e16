"""A place for one worker, and the process in it: a child of this one, or a Ray actor."""

import enum
import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

ONE_THREAD_EACH = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}
"""A worker's environment. The libraries read it when they are imported."""
IDLE_SHARE = 0.05


class Died(Exception):
    """A worker's process ended. The text says how."""


class Process(Protocol):
    def run(self, task: Callable[[], Any]) -> Future[Any]:
        """Does not wait. The future fails with the task's own error, or with Died."""

    def stop(self) -> None:
        """Ends it, whatever it is doing."""


@dataclass(frozen=True, slots=True)
class Step:
    """Getting a model ready, which each new worker does before it takes a task."""

    task: Callable[[], object]
    """Text that it returns is shown to the user."""
    on_device: bool
    doing: str
    failure: str


class State(enum.Enum):
    EMPTY = enum.auto()
    ASKED = enum.auto()
    """Its process has yet to answer."""
    PREPARING = enum.auto()
    IDLE = enum.auto()
    BUSY = enum.auto()


@dataclass(slots=True, eq=False)
class Seat:
    spawn: Callable[[], Process]
    on_device: bool
    machine: str = ""
    """As messages name it. Empty for this one."""
    start_s: float = math.inf
    """A process that was asked for this long ago is no longer counted on: others may hold its node."""
    turn_s: float = math.inf
    """How long a worker may stay while another run is waiting."""
    is_wanted: bool = False
    """By another run."""
    process: Process | None = None
    state: State = State.EMPTY
    since: float = 0
    ready_since: float = 0
    steps: deque[Step] = field(default_factory=deque)
    """Those that its process has not finished."""
    running: Future[Any] | None = None
    allowed_s: float = math.inf
    failed_starts: int = 0

    def enter(self, state: State, allowed_s: float = math.inf) -> None:
        if state is State.IDLE and self.state is not State.BUSY:
            self.ready_since, self.failed_starts = time.monotonic(), 0
        self.state, self.since, self.allowed_s = state, time.monotonic(), allowed_s

    def vacate(self) -> None:
        process, self.process, self.running = self.process, None, None
        self.enter(State.EMPTY)
        if process:
            process.stop()

    def is_hung(self, now: float) -> bool:
        return now - self.since > self.allowed_s

    def is_coming(self, now: float) -> bool:
        return self.state is State.PREPARING or (self.state is State.ASKED and now - self.since < self.start_s)

    def should_make_way(self, now: float, is_needed: bool) -> bool:
        """Only between tasks, so that no work is lost."""
        if not self.is_wanted or self.state not in (State.ASKED, State.IDLE):
            return False
        if self.state is State.ASKED:
            return not (is_needed or self.is_coming(now))
        return now - self.ready_since > self.turn_s or now - self.since > IDLE_SHARE * self.turn_s

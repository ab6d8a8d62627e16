"""What a task can use inside a worker process: its threads, the GPU's lock, a stopwatch and models that are loaded."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from wildnav_format.errors import SourceError

T = TypeVar("T")

ONE_THREAD_EACH = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}
"""A worker's environment. The libraries read it when they are imported."""

THREADS: ContextVar[int] = ContextVar("threads", default=1)
"""How many cores the running task may keep busy."""

LOADING = threading.Lock()
"""Held while a model loads."""
_loaded: dict[str, tuple[Hashable, Any]] = {}
_gpu = threading.Lock()
_timed: ContextVar["Timing | None"] = ContextVar("timed", default=None)


class SetupFailed(SourceError):
    """A model did not load, which is the machine's fault and not the video's."""


@dataclass(slots=True)
class Timing:
    tasks: int = 0
    cached: int = 0
    """Of its tasks."""
    seconds: float = 0
    """In workers, without waiting for a worker or for the GPU."""
    gpu_seconds: float = 0

    def add(self, other: "Timing") -> None:
        self.tasks += other.tasks
        self.cached += other.cached
        self.seconds += other.seconds
        self.gpu_seconds += other.gpu_seconds


@dataclass(slots=True)
class Stopwatch:
    """Sums the time of each stage, from any thread."""

    timings: dict[str, Timing] = field(default_factory=lambda: defaultdict(Timing))
    _adding: threading.Lock = field(default_factory=threading.Lock)

    def add(self, name: str, timing: Timing) -> None:
        with self._adding:
            self.timings[name].add(timing)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        timing, started = Timing(), time.perf_counter()
        token = _timed.set(timing)
        try:
            yield
        finally:
            _timed.reset(token)
            timing.seconds += time.perf_counter() - started
            self.add(name, timing)

    def timing_each(self, name: str, items: Iterable[T]) -> Iterator[T]:
        """Times the making of the items, and not their use."""
        remaining = iter(items)
        while True:
            with self.timing(name):
                item = next(remaining, None)
            if item is None:
                return
            yield item


@contextmanager
def gpu_lock() -> Iterator[None]:
    """Around each call of a model. While one clip holds it, the others that share the GPU decode ahead."""
    timing, asked = _timed.get() or Timing(), time.perf_counter()
    with _gpu:
        started = time.perf_counter()
        timing.seconds -= started - asked
        try:
            yield
        finally:
            timing.gpu_seconds += time.perf_counter() - started


def load_once(name: str, key: Hashable, load: Callable[[], T]) -> T:
    """Keeps one model for each name, since Ray's workers serve runs with other settings too."""
    with LOADING:
        if name not in _loaded or _loaded[name][0] != key:
            _loaded.pop(name, None)
            _loaded[name] = key, load()
        return _loaded[name][1]

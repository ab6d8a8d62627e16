"""Has a plan's pending sources hashed and downloaded on workers, a few at a time, and tells the plan what they are."""

import heapq
import itertools
import queue
import traceback
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import Any

from wildnav_data.builder.plan import Plan
from wildnav_data.pipeline.executor import NETWORK_TASKS, SETUP_FACTOR, Executor, Resources, Task, WorkersLost
from wildnav_data.pipeline.local import ThreadExecutor
from wildnav_data.pipeline.runner import timed
from wildnav_data.pipeline.worker import Stopwatch, Timing
from wildnav_data.stages.ingest import DOWNLOAD, HASH, Copy, Item, identify, visit
from wildnav_format.errors import SourceError, UsageError

READS_AT_ONCE = 4
"""In the driver."""
HASHED_BYTES_PER_TIMEOUT = 2.5e8
"""Slow enough for a store far away, while a dead disk does not hold a worker for hours."""

OnIntake = Callable[[str, str, Future[Any]], object]
"""Gets a source's name, HASH or DOWNLOAD, and that task's future as it is submitted. It must not block."""


class Intake:
    """Used from one thread. `on_ready` is called from any other when `collect` has something to do."""

    def __init__(
        self,
        plan: Plan,
        executor: Executor,
        stopwatch: Stopwatch,
        on_ready: Callable[[], object],
        dry_run: bool = False,
        on_submit: OnIntake = lambda *_: None,
    ) -> None:
        self._plan, self._executor, self._stopwatch = plan, executor, stopwatch
        self._on_ready, self._dry_run, self._on_submit = on_ready, dry_run, on_submit
        # Files and web videos queue apart, so that neither kind holds up the other.
        self._waiting: dict[str, list[tuple[Any, int, Item]]] = {HASH: [], DOWNLOAD: []}
        self._running: dict[str, dict[Future[Any], tuple[Item, str]]] = {HASH: {}, DOWNLOAD: {}}
        self._numbers = itertools.count()
        self._hashed: list[Item] = []

    @property
    def remaining(self) -> int:
        return len(self._plan.pending) + sum(map(len, self._waiting.values())) + sum(map(len, self._running.values()))

    @property
    def is_done(self) -> bool:
        return not self.remaining

    def feed(self) -> None:
        while self._plan.pending:
            item = self._plan.pending.pop()
            kind = DOWNLOAD if item.source.address else HASH
            heapq.heappush(self._waiting[kind], (item.position, next(self._numbers), item))
        for kind, limit in (HASH, self._executor.slots + 1), (DOWNLOAD, NETWORK_TASKS):
            while self._waiting[kind] and len(self._running[kind]) < limit:
                item, name = heapq.heappop(self._waiting[kind])[-1], uuid.uuid4().hex
                future = self._executor.submit(self._download(item, name) if kind == DOWNLOAD else self._hash(item))
                self._running[kind][future] = item, name
                future.add_done_callback(lambda _: self._on_ready())
                self._on_submit(item.source.name, kind, future)

    def collect(self) -> list[str]:
        """Returns the ids of the videos whose copies have changed."""
        plan, ids = self._plan, []
        for kind, running in self._running.items():
            for future in [future for future in running if future.done()]:
                ids += self._take(kind, *running.pop(future), future)
        if self._hashed and self.is_done and plan.cache.store.is_remote:
            plan.cache.known_ids([item.source.path for item in self._hashed])  # so that a rerun reads them in one
            self._hashed.clear()
        return ids

    def _hash(self, item: Item) -> Task[Any]:
        call = partial(timed, HASH, partial(identify, item, self._plan.cache))
        return Task(HASH, call, timeout_factor=1 + item.size / HASHED_BYTES_PER_TIMEOUT)

    def _download(self, item: Item, name: str) -> Task[Any]:
        plan, published_id = self._plan, self._plan.published_id(item.source)
        folder = plan.downloaded.path(name) if self._is_wanted(item) and not self._dry_run else None
        call = partial(visit, item, plan.cache, plan.settings.video.download_height_px, folder, published_id)
        return Task(DOWNLOAD, partial(timed, DOWNLOAD, call), Resources(cpus=0), SETUP_FACTOR)

    def _is_wanted(self, item: Item) -> bool:
        return not self._plan.published_only or self._plan.published_id(item.source) is not None

    def _take(self, kind: str, item: Item, name: str, future: Future[Any]) -> list[str]:
        plan = self._plan
        self._stopwatch.add(kind, Timing(tasks=1))
        try:
            found, timings = future.result()
        except (WorkersLost, CancelledError, UsageError):
            raise
        except Exception as error:
            if kind == DOWNLOAD:
                plan.downloaded.discard(name)
            return plan.refuse(item, cause(error))
        self._stopwatch.add(kind, timings[kind])
        if isinstance(found, Copy):
            self._hashed += [item] if kind == HASH and not item.recording else []
            return plan.add(found)
        if found is not None:
            return plan.take_up(found)
        if self._is_wanted(item):
            plan.downloads.add(item.source.name)
        return []


def take_in_all(plan: Plan, dry_run: bool = False) -> None:
    """In this process, where no video may start before every source is known. Each one is then decided."""
    ready: queue.SimpleQueue[None] = queue.SimpleQueue()
    with ThreadExecutor(READS_AT_ONCE) as executor:
        intake, undecided = Intake(plan, executor, Stopwatch(), partial(ready.put, None), dry_run), list(plan.copies)
        while not intake.is_done or undecided:
            intake.feed()
            if not intake.is_done:
                ready.get()
                undecided += intake.collect()
                continue
            for video_id in dict.fromkeys(undecided):
                if not plan.is_decided(video_id):
                    plan.decide(video_id)
                if not plan.reads_file(video_id):
                    plan.discard_downloads(video_id)
            undecided = []


def cause(error: Exception) -> str:
    """Why a video failed, in the user's words."""
    if isinstance(error, SourceError | UsageError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}; check the free space and permissions of the dataset and the cache"
    trace = getattr(error, "traceback", None) or "".join(traceback.format_exception(error))
    return f"wildnav itself failed on it; please report this:\n{trace}"

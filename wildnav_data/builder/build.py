"""A build, from its options to its outcome. The commands and the Prefect flows all take this path."""

import contextvars
import heapq
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from wildnav_data.builder.blurring import NOT_CHANGED, changing_blurring, note_unblurred, refuse_partial_change
from wildnav_data.builder.intake import Intake, OnIntake, cause, take_in_all
from wildnav_data.builder.options import BuildOptions
from wildnav_data.builder.plan import Failure, Plan
from wildnav_data.builder.removal import recover
from wildnav_data.builder.teacher import check_teacher, teacher_client, teacher_server
from wildnav_data.builder.workers import cluster_address, new_executor
from wildnav_data.dataset.card import refresh_card
from wildnav_data.dataset.commit import recover_withdrawals, recover_writes, withdraw, write_description
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.dataset.migration import migrate
from wildnav_data.dedup.originals import has_duplicates
from wildnav_data.dedup.recordings import import_lock
from wildnav_data.dedup.search import WriteConflict
from wildnav_data.dedup.store import drop_signature
from wildnav_data.exchange.importing.recording import Recording
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.executor import SILENT, Executor, Status, WorkerFailed, WorkersLost
from wildnav_data.pipeline.job import Job
from wildnav_data.pipeline.local import ThreadExecutor
from wildnav_data.pipeline.nodes import SharedFolder
from wildnav_data.pipeline.runner import OnProgress, Shared, VideoRun
from wildnav_data.pipeline.stage import NO_FILE, Footage, VideoFile
from wildnav_data.pipeline.temporary import delete_starting_with
from wildnav_data.pipeline.worker import Timing
from wildnav_data.stages.anonymize import image_prefixes
from wildnav_data.stages.deduplicate import Deduplicate
from wildnav_data.stages.ingest import Item
from wildnav_data.stages.pipelines import RELABEL, new_footage
from wildnav_data.stages.publish import Publish
from wildnav_data.stages.recordings import HashImages
from wildnav_data.video.sources import Source
from wildnav_format.dataset import STAGING, tombstone_path
from wildnav_format.errors import SourceError, StoreError, UsageError
from wildnav_format.folder import thread_map
from wildnav_format.schema import FORMAT_VERSION, VideoRecord

if TYPE_CHECKING:
    from wildnav_data.teacher.client import Usage

CARD_INTERVAL_S = 60
CARD_SHARE = 0.05
"""Making the card reads every video's row. In a large dataset it gets no more than this share of the time."""
TICK_S = 0.5

Attempt = Callable[[OnProgress], VideoRecord]
"""Builds one video or raises. Called again, it goes on from the cache."""
Around = Callable[[Job, Attempt], VideoRecord]
"""Calls the attempt, with whatever belongs around it: a progress bar, or a Prefect task run with its retries."""
OnCount = Callable[[int, int], object]
"""Gets the sources that are done, and their total. Playlists raise that, and sources that need no work lower it."""


@dataclass(frozen=True, slots=True)
class Outcome:
    built: list[VideoRecord] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    timings: dict[str, Timing] = field(default_factory=dict)
    """By stage."""
    wall_s: float = 0
    teacher_usage: "Usage | None" = None


def make_plan(
    options: BuildOptions,
    sources: Sequence[Source] | None = None,
    status: Status = SILENT,
    recordings: Sequence[Recording] = (),
) -> Plan:
    """`sources` or `recordings` stand in for those that the options name. With none, the dataset is relabelled."""
    # Wrong addresses are refused before any video is read.
    teacher_server(options)
    cluster_address(options)
    if recordings:
        items = [Item(Source(Path(each.name), each.name), (index,), each) for index, each in enumerate(recordings)]
    else:
        sources = options.find_sources() if sources is None else sources
        items = [Item(source, (index,)) for index, source in enumerate(sources)]
    if options.video_values and not items:
        raise UsageError("--city, --platform, --fov, --camera-height and --split describe videos. Name the videos.")
    with status.waiting("Planning"):
        dataset = Dataset.open_or_new(options.out) if items else Dataset.open(options.out)
        cache = Cache.at(options.cache)
        if PurePosixPath(cache.store.root).is_relative_to(dataset.store.root):
            raise UsageError(f"The cache ({cache.store.root}) lies inside the dataset. Give another --cache or --out.")
        if not options.dry_run:
            recover(dataset, cache)
        plan = Plan(dataset, cache, options.settings_layers(), options.reprocess, options.published_only)
        known = plan.take_up([replace(item, source=options.fill(item.source)) for item in items])
        if options.dry_run or plan.changes_blurring or recordings:
            take_in_all(plan, options.dry_run)
        else:
            later = [item for item in plan.pending if not plan.is_needed_first(item)]
            plan.pending = [item for item in plan.pending if plan.is_needed_first(item)]
            if plan.pending:
                take_in_all(plan)
            for video_id in (video_id for video_id in known if not plan.is_decided(video_id)):
                plan.decide(video_id)
            plan.pending += later
        if not plan.pending:
            plan.finish()
    refuse_partial_change(plan)
    return plan


def is_transient(error: BaseException) -> bool:
    """Whether the fault may be the machine's and not the video's, so that another try is worth making."""
    return isinstance(error, WorkerFailed | StoreError | OSError)


class Build:
    """Carries out a plan. Each video has a thread; all else happens in the thread that calls `run`."""

    def __init__(
        self, options: BuildOptions, plan: Plan, status: Status = SILENT, executor: Executor | None = None
    ) -> None:
        self._options, self._plan, self._status, self._executor = options, plan, status, executor
        self._events: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._queued: dict[str, Job] = {}
        self._queue: list[tuple[Any, str]] = []
        self._running: dict[str, threading.Thread] = {}
        self._aside: set[str] = set()
        """Those that only wait, for the teacher or an original."""
        self._late: set[str] = set()
        """Those whose copies have changed while they were running."""
        self._built: dict[str, VideoRecord] = {}
        self._searched: dict[str, tuple[Job, Footage]] = {}
        """The new videos that were published, each with its duplicates."""
        self._failures: dict[str, Failure] = {}
        self._has_begun = self._has_teacher = False

    def run(
        self, around: Around, on_intake: OnIntake = lambda *_: None, on_count: OnCount = lambda *_: None
    ) -> Outcome:
        """A video that fails costs only itself; WorkersLost ends the run.

        `around` is called in threads that have the caller's context variables. It is called again for a video that
        turns out to copy one which comes earlier in the run and was ready later.
        """
        plan, started, self._on_count = self._plan, time.monotonic(), on_count
        with ExitStack() as stack:
            stack.callback(plan.downloaded.close)
            jobs = plan.jobs
            teacher = stack.enter_context(teacher_client(self._options, plan))
            self._has_teacher = check_teacher(jobs, teacher, self._status)
            self._executor = stack.enter_context(self._open_executor(jobs))
            self._shared = Shared(self._executor, self._status, jobs, teacher)
            self._intake = Intake(plan, self._shared.executor, self._shared.stopwatch, self._wake, on_submit=on_intake)
            # The dataset is untouched so far, so that a model that cannot run leaves no trace in its settings.
            if jobs or plan.pending:
                self._shared.prepare([step.stage for job in jobs if job.footage for step in job.footage.steps.values()])
            if any(job.footage and job.footage.stages(HashImages) for job in jobs):
                with self._status.waiting("Waiting for another import into this dataset"):
                    stack.enter_context(import_lock(plan.dataset))
            if not plan.changes_blurring or self._change_blurring(jobs, around):
                self._run([job for job in jobs if not job.is_held], around)
        return Outcome(
            sorted(self._built.values(), key=lambda record: plan.position(record.video_id)),
            [*plan.failures, *(self._failures[key] for key in sorted(self._failures, key=plan.position))],
            dict(self._shared.stopwatch.timings),
            time.monotonic() - started,
            teacher.usage if teacher else None,
        )

    def cancel(self) -> None:
        """From any thread. Attempts, and then `run`, raise CancelledError. What is published stays."""
        self._events.put(partial(_raise, CancelledError()))
        if self._executor:  # `run` may be waiting for a task, such as a model's download
            self._executor.cancel()

    def _open_executor(self, jobs: list[Job]) -> Executor:
        plan = self._plan
        if self._executor or not (jobs or plan.pending):  # with nothing to do, no cluster is joined
            return self._executor or ThreadExecutor(1)
        folders = [
            SharedFolder("the cache", plan.cache.store),
            SharedFolder("the dataset", plan.dataset.store, f"{STAGING}/"),
        ]
        paths = [path for job in jobs if job.footage for path in job.footage.media.paths]
        paths += [item.source.path for item in plan.pending if not item.source.address]
        return new_executor(self._options, plan.settings, folders, paths, self._status)

    def _change_blurring(self, jobs: list[Job], around: Around) -> bool:
        held = [job for job in jobs if job.is_held]
        with changing_blurring(self._plan):
            self._has_begun = True
            self._run(held, around)
            if len(self._built) == len(held):
                self._write_description()
                return True
        for job in jobs:
            self._failures.setdefault(job.video.video_id, Failure(job.video.source, NOT_CHANGED))
        self._built.clear()
        return False

    def _begin(self) -> None:
        if not self._has_begun:
            self._write_description()
            self._has_begun = True

    def _write_description(self) -> None:
        write_description(self._plan.dataset, self._plan.description)
        if any(record.format_version < FORMAT_VERSION for record in self._plan.records.values()):
            with self._status.waiting(f"Migrating the dataset to format {FORMAT_VERSION}"):
                migrate(self._plan.dataset)

    def _run(self, jobs: list[Job], around: Around) -> None:
        for job in jobs:
            self._enqueue(job)
        try:
            with self._refreshing_card():
                while self._has_work():
                    while self._queued and self._has_room():
                        self._start(around)
                    # Not far ahead of the building, as downloads take room.
                    if len(self._queued) <= self._shared.executor.slots:
                        self._intake.feed()
                    with suppress(queue.Empty):
                        self._events.get(timeout=TICK_S)()
                    for video_id in self._intake.collect():
                        self._consider(video_id)
                    for video_id in self._shared.order.take_withdrawn(self._running.keys()):
                        self._plan_again(video_id)
            self._begin()
        except BaseException:
            self._shared.executor.cancel()
            if self._shared.teacher:
                self._shared.teacher.cancel()
            raise
        finally:
            for thread in self._running.values():
                thread.join()
            if self._has_begun:
                recover_writes(self._plan.dataset)
                refresh_card(self._plan.dataset)
                recover_withdrawals(self._plan.dataset, drop_signature, refresh_card)

    def _has_work(self) -> bool:
        if self._intake.is_done:
            for job in self._plan.finish():
                self._enqueue(job)
            if not (self._queued or self._running):
                self._search_again()
        done = len(self._built) + len(self._failures) + len(self._plan.refused)
        remaining = len(self._running) + len(self._queued) + self._intake.remaining
        self._on_count(done, done + remaining)
        return remaining > 0

    def _has_room(self) -> bool:
        """For more than the workers can take at once, so that none idles between one video's stages."""
        executor, teacher = self._shared.executor, self._shared.teacher
        limit = 2 * executor.slots + 1
        if len(self._running) - len(self._aside) >= limit or (self._running and executor.is_saturated):
            return False
        # So many may wait that even short videos fill the teacher's server.
        return len(self._running) < 2 * limit + (teacher.requests if teacher else 0)

    def _enqueue(self, job: Job) -> None:
        self._queued[video_id := job.video.video_id] = job
        heapq.heappush(self._queue, (self._plan.position(video_id), video_id))

    def _start(self, around: Around) -> None:
        _, video_id = heapq.heappop(self._queue)
        if not (job := self._queued.pop(video_id, None)):
            return
        self._has_teacher = self._has_teacher or check_teacher([job], self._shared.teacher, self._status)
        if job.footage:
            self._shared.prepare([step.stage for step in job.footage.steps.values()])
        self._begin()
        note_unblurred(job)
        may_reopen = bool(job.published and has_duplicates(job.published))
        self._shared.order.start(video_id, self._plan.position(video_id), not job.published, may_reopen)
        self._running[video_id] = threading.Thread(
            target=contextvars.copy_context().run, args=[self._work, job, around]
        )
        self._running[video_id].start()

    def _consider(self, video_id: str) -> None:
        """Its copies have changed: one has turned up, or could not be downloaded again."""
        if video_id in self._running:
            self._late.add(video_id)
        elif not self._plan.is_decided(video_id):
            self._plan_again(video_id)
        elif video_id not in self._queued:
            self._plan.discard_downloads(video_id)

    def _plan_again(self, video_id: str) -> None:
        order, job = self._shared.order, None
        self._failures.pop(video_id, None)
        self._queued.pop(video_id, None)
        self._searched.pop(video_id, None)
        try:
            if order.is_new(video_id) and video_id in self._built:  # what this run made of it no longer holds
                del self._built[video_id]
                withdraw(self._plan.dataset, video_id, drop_signature)
                order.withdraw(video_id)
            job = self._plan.decide(video_id)
        except (UsageError, SourceError, OSError) as error:
            self._built.pop(video_id, None)
            self._plan.fail(video_id, cause(error))
        if job:
            self._enqueue(job)
        else:
            self._plan.discard_downloads(video_id)

    def _search_again(self) -> None:
        """For the videos that were published before an earlier one of the run. Those that copy it are built again."""

        def has_changed(video_id: str) -> bool:
            job, footage = self._searched[video_id]
            run, (stage,) = VideoRun(self._shared, footage, job), footage.stages(Deduplicate)
            try:
                return run.coordinate(stage, stage.has_changed)
            except WorkersLost:
                raise
            except (SourceError, OSError):
                return True  # building it again mends its cache, or names the fault

        ids = [video_id for video_id in self._shared.order.outdated_searches() if video_id in self._searched]
        for video_id, changed in zip(ids, thread_map(has_changed, ids, 2 * self._shared.executor.slots), strict=True):
            if changed:
                self._plan_again(video_id)

    def _finish(self, job: Job, result: VideoRecord | Failure) -> None:
        self._running.pop(video_id := job.video.video_id).join()
        self._aside.discard(video_id)
        if isinstance(result, Failure):
            self._failures[video_id] = result
            self._built.pop(video_id, None)
        else:
            self._built[video_id] = result
        if video_id in self._late:
            self._late.remove(video_id)
            self._consider(video_id)
        else:
            self._plan.discard_downloads(video_id)

    def _wake(self) -> None:
        self._events.put(lambda: None)

    @contextmanager
    def _refreshing_card(self) -> Iterator[None]:
        def refresh() -> None:
            interval_s: float = CARD_INTERVAL_S
            while not stopped.wait(interval_s):
                started = time.monotonic()
                with suppress(OSError, StoreError):  # the last one, as the run ends, reports it if it lasts
                    if self._has_begun:
                        refresh_card(self._plan.dataset)
                interval_s = max(CARD_INTERVAL_S, (time.monotonic() - started) / CARD_SHARE)

        stopped = threading.Event()
        threading.Thread(target=refresh, daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    # These run in a video's thread.

    def _work(self, job: Job, around: Around) -> None:
        try:
            try:
                event = partial(self._finish, job, around(job, partial(self._attempt, job)))
            except (WorkersLost, CancelledError):
                _clean_up(job)
                raise
            except Exception as error:
                why = "it was removed from the dataset while it was being built" if _clean_up(job) else cause(error)
                event = partial(self._finish, job, Failure(job.video.source, why))
        except BaseException as error:
            event = partial(_raise, error)
        self._shared.order.finish(job.video.video_id)
        self._events.put(event)

    def _attempt(self, job: Job, on_progress: OnProgress) -> VideoRecord:
        def step_aside() -> None:
            self._aside.add(job.video.video_id)
            self._wake()

        no_file = VideoFile(Path(), NO_FILE)
        footage = job.footage or new_footage(job.video, no_file, job.settings, job.cache, RELABEL)
        while True:
            with suppress(WriteConflict):
                run = VideoRun(self._shared, footage, job, on_progress, step_aside)
                finished = run.run()
                if not job.published and finished.stages(Deduplicate):
                    self._searched[job.video.video_id] = job, finished
                return run.results[Publish.name]


def _clean_up(job: Job) -> bool:
    """After a video has failed. Returns whether `wildnav remove` was the cause."""
    video_id = job.video.video_id
    with suppress(OSError, StoreError):
        if job.dataset.store.is_file(tombstone_path(video_id)):
            job.cache.forget(video_id)  # what was cached since then must go too
            return True
        if not job.published and job.settings.perceive.keep_faces:  # no dataset holds these faces
            delete_starting_with(job.cache.store, image_prefixes([video_id]))
    return False


def _raise(error: BaseException) -> None:
    raise error

"""A build, from plain values to its outcome. The command and the Prefect flows both take this path."""

import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from wildnav_data.dataset.card import refresh_card
from wildnav_data.dataset.commit import recover_writes, write_description
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.pipeline.blurring import NOT_CHANGED, changing_blurring, note_unblurred, refuse_partial_change
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.duplicates.lineup import Lineup, Place
from wildnav_data.pipeline.given import Given
from wildnav_data.pipeline.jobs import Job, pictures_prefix
from wildnav_data.pipeline.plan import NEW, Plan, Remark, plan_build
from wildnav_data.pipeline.preparing import cluster_address, ready_teacher, ready_workers, teacher_server
from wildnav_data.pipeline.runs import cause, recover
from wildnav_data.pipeline.scheduling.local import LocalWorkers
from wildnav_data.pipeline.stages import OnProgress, build_video
from wildnav_data.pipeline.status import SILENT, Status
from wildnav_data.pipeline.temporary import delete_starting_with
from wildnav_data.pipeline.workers import SharedFolder, Workers, WorkersLost
from wildnav_data.video.sources import Source, find_sources
from wildnav_format.dataset import STAGING
from wildnav_format.errors import StoreError, UsageError
from wildnav_format.schema import VideoRecord

if TYPE_CHECKING:
    from wildnav_data.pipeline.teaching.stages import Teacher
    from wildnav_data.teacher.client import Client, Usage

CARD_INTERVAL_S = 60
CARD_SHARE = 0.05
"""Making the card reads every video's row. In a large dataset it gets no more than this share of the time."""

Attempt = Callable[[OnProgress], VideoRecord]
"""Builds one video or raises. Called again, it goes on from the cache."""
Around = Callable[[Job, Attempt], VideoRecord]
"""Calls the attempt, with whatever belongs around it: a progress bar, or a Prefect task run with its retries."""


@dataclass(slots=True)
class Outcome:
    built: list[VideoRecord] = field(default_factory=list)
    failures: list[Remark] = field(default_factory=list)
    teacher_usage: "Usage | None" = None


def make_plan(given: Given, sources: list[Source] | None = None, status: Status = SILENT) -> Plan:
    """`sources` stand in for those that `given` names. With none at all, the dataset is relabelled."""
    # Wrong addresses are refused before any video is read.
    teacher_server(given)
    cluster_address(given)
    sources = [given.fill(source) for source in (find_sources(given.sources) if sources is None else sources)]
    if given.video_values and not sources:
        raise UsageError("--city, --platform, --fov, --camera-height and --split describe videos. Name the videos.")
    with status.waiting("Identifying the videos"):
        dataset, cache = open_stores(given, may_be_new=bool(sources))
        layers = given.settings_layers()
        plan = plan_build(sources, dataset, cache, layers, given.reprocess, given.dry_run, given.published_only)
    refuse_partial_change(plan)
    return plan


def open_stores(given: Given, may_be_new: bool) -> tuple[Dataset, Cache]:
    dataset = Dataset.open_or_new(given.out) if may_be_new else Dataset.open(given.out)
    cache = Cache.at(given.cache)
    if PurePosixPath(cache.store.root).is_relative_to(dataset.store.root):
        raise UsageError(f"The cache ({cache.store.root}) lies inside the dataset. Give another --cache or --out.")
    if not given.dry_run:
        recover(dataset, cache)
    return dataset, cache


@contextmanager
def open_build(given: Given, plan: Plan, status: Status = SILENT) -> Iterator["Build"]:
    """Leaves the dataset untouched, so that a model that cannot run leaves no trace in its settings."""
    footages = [job.footage for job in plan.jobs if job.footage]
    folders = [
        SharedFolder("the cache", plan.cache.store),
        SharedFolder("the dataset", plan.dataset.store, f"{STAGING}/"),
    ]
    # With nothing to do, no process is started and no cluster is joined.
    starting = ready_workers(given, footages, folders, status) if plan.jobs else LocalWorkers(1, given.timeout_s)
    with ExitStack() as stack:
        if plan.downloaded:
            stack.callback(plan.downloaded.close)
        client = stack.enter_context(ready_teacher(given, plan, status))
        yield Build(plan, stack.enter_context(starting), client)


class Build:
    def __init__(self, plan: Plan, workers: Workers, client: "Client | None") -> None:
        self._plan, self.workers, self._client = plan, workers, client
        self._outcome = Outcome(failures=list(plan.failures), teacher_usage=client.usage if client else None)
        # One more than the workers, so that one video's last steps overlap the next one's first.
        self._at_once = max(1, min(len(plan.jobs), workers.count + 1))
        self._turns = threading.Semaphore(self._at_once)
        self._cancelled = threading.Event()

    def run(self, around: Around) -> Outcome:
        """A video that fails costs only itself; WorkersLost ends the run.

        `around` is called in threads that have the caller's context variables.
        """
        plan, outcome = self._plan, self._outcome
        held, others = [job for job in plan.jobs if job.is_held], [job for job in plan.jobs if not job.is_held]
        with changing_blurring(plan) if plan.changes_blurring else nullcontext():
            if held:
                self._run(held, around)
            if len(outcome.built) < len(held):
                spared = [*outcome.built, *(job.video for job in others)]
                outcome.failures += [Remark(video.source, NOT_CHANGED) for video in spared]
                outcome.built.clear()
                return outcome
            write_description(plan.dataset, plan.description)
        note_unblurred(plan)
        self._run(others, around)
        return outcome

    def _run(self, jobs: list[Job], around: Around) -> None:
        work = partial(self._work, deque(jobs), Lineup(jobs), around)
        # A video that only waits for the teacher gives up its turn, so that even short ones fill the server.
        lanes = self._at_once + (self._client.requests if self._client else 0)
        threads = ThreadPoolExecutor(lanes)
        try:
            running = [threads.submit(contextvars.copy_context().run, work) for _ in range(lanes)]
            interval_s: float = CARD_INTERVAL_S
            while True:
                done, working = wait(running, interval_s, FIRST_EXCEPTION)
                for lane in done:
                    lane.result()
                if not working:
                    break
                started = time.monotonic()
                with suppress(OSError, StoreError):  # the last one, below, reports it if it lasts
                    refresh_card(self._plan.dataset)
                interval_s = max(CARD_INTERVAL_S, (time.monotonic() - started) / CARD_SHARE)
            if self._cancelled.is_set():
                raise CancelledError
        except BaseException:
            self.cancel()
            raise
        finally:
            threads.shutdown()
            recover_writes(self._plan.dataset)
            refresh_card(self._plan.dataset)

    def cancel(self) -> None:
        """From any thread. Attempts, and then `run`, raise CancelledError. What is published stays."""
        self._cancelled.set()
        self.workers.cancel()
        if self._client:
            self._client.cancel()

    def _work(self, waiting: deque[Job], lineup: Lineup, around: Around) -> None:
        turn = _Turn(self._turns)
        while not self._cancelled.is_set():
            try:
                job = waiting.popleft()
            except IndexError:
                return
            try:
                with lineup.place(job, turn.give_up) as place:
                    turn.take()
                    if not self._cancelled.is_set():
                        self._outcome.built.append(around(job, partial(self._attempt, job, place, turn)))
            except WorkersLost:
                raise
            except Exception as error:
                self._outcome.failures.append(Remark(job.video.source, _clean_up(job, error)))
            finally:
                turn.give_up()
                if self._plan.downloaded:
                    self._plan.downloaded.discard(job.video.video_id)

    def _attempt(self, job: Job, place: Place, turn: "_Turn", on_progress: OnProgress) -> VideoRecord:
        turn.take()
        return build_video(job, place, self.workers, on_progress, self._at_once, self._teacher(job, turn))

    def _teacher(self, job: Job, turn: "_Turn") -> "Teacher | None":
        if not job.settings.uses_teacher:
            return None
        from wildnav_data.pipeline.teaching.stages import Teacher

        return Teacher(self._client, turn.give_up)


def _clean_up(job: Job, error: Exception) -> str:
    """After a video has failed. Returns the cause."""
    with suppress(OSError, StoreError):
        if not isinstance(error, CancelledError) and job.forget_if_removed():
            return "it was removed from the dataset while it was being built"
        if job.reason == NEW and job.settings.perceive.keep_faces:  # no dataset holds these faces
            delete_starting_with(job.cache.store, [pictures_prefix(job.video.video_id)])
    return cause(error)


@dataclass(slots=True)
class _Turn:
    turns: threading.Semaphore
    is_held: bool = False

    def take(self) -> None:
        self.is_held = self.is_held or self.turns.acquire()

    def give_up(self) -> None:
        if self.is_held:
            self.is_held = False
            self.turns.release()

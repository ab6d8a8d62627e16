"""Runs a planned build in a flow run: a task run for each video, and under it one for each of its stages."""

import contextvars
import functools
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, NoReturn

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Cancelled, Completed, Failed, State

from wildnav_data.builder.build import Attempt, Build, Outcome
from wildnav_data.builder.options import BuildOptions
from wildnav_data.builder.plan import Failure, Plan
from wildnav_data.cli.terminal import count
from wildnav_data.dedup.search import WriteConflict
from wildnav_data.pipeline.executor import Status
from wildnav_data.pipeline.job import Job
from wildnav_data.pipeline.runner import Progress
from wildnav_data.pipeline.worker import Timing
from wildnav_flows.factory.summary import reason_for
from wildnav_flows.processes import Say
from wildnav_flows.runs import as_task_run, current_progress, explain
from wildnav_flows.wording import for_form
from wildnav_format.errors import SourceError
from wildnav_format.schema import VideoRecord

MAX_STAGE_RUNS = 3000
"""In one flow run, since Prefect draws no graph of over 10,000 nodes. After that, only stages that fail get one."""


def log_status() -> Status:
    """Sends a build's notes to the flow run's log."""
    # They come from any thread, and so cannot ask which run they belong to.
    log, parameters = get_run_logger(), current_progress().parameters

    @contextmanager
    def waiting(what: str) -> Iterator[None]:
        log.info(what)
        yield

    return Status(lambda note: log.warning(for_form(note, parameters)), waiting)


def build(options: BuildOptions, plan: Plan) -> Outcome:
    runs = _BuildRuns(plan)
    try:
        with closing(runs):
            runs.show_failures(plan.failures)
            outcome = Build(options, plan, log_status()).run(runs.around_video, runs.on_intake)
            runs.show_failures(outcome.failures)
            return outcome
    except BaseException:
        current_progress().planned = [*(job.video.source for job in plan.jobs), *runs.unread]
        if plan.changes_blurring and plan.dataset.description() != plan.description:
            current_progress().undo("it is left as it was, since the blurring changes for all videos or none")
        raise


class _BuildRuns:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._progress = plan, current_progress()
        self.unread = {item.source.name for item in plan.pending}
        """The sources that are still to be hashed or downloaded."""
        self._intake_runs: list[_StageRun] = []
        self._shown: set[str] = set()
        """The sources whose task run says how they ended."""
        self._stage_runs = 0

    def around_video(self, job: Job, attempt: Attempt) -> VideoRecord:
        video = job.video

        def work(say: Say) -> VideoRecord:
            say(f"{video.video_id}: {reason_for(job, self._plan)}")
            with closing(_VideoStages(video.source, self._stage_runs < MAX_STAGE_RUNS, say)) as stages:
                self._stage_runs += len(job.footage.steps) if job.footage else 1
                return attempt(stages.on_progress)

        self._shown.add(video.source)
        return as_task_run(video.source, work, key=video.video_id)

    def on_intake(self, source: str, stage: str, future: Future[Any]) -> None:
        """Shows the hashing or downloading of a source. It is no video yet, so that task run has no parent."""
        self.unread.add(source)
        run = _StageRun(source, stage) if self._stage_runs < MAX_STAGE_RUNS else None
        if run:
            self._intake_runs.append(run)
            self._stage_runs += 1

        def on_done(done: Future[Any]) -> None:
            error = CancelledError() if done.cancelled() else done.exception()
            if not error:
                self.unread.discard(source)
            if run:
                run.end(Timing(1, seconds=0 if error else done.result()[1][stage].seconds), error)

        future.add_done_callback(on_done)

    def show_failures(self, failures: Sequence[Failure]) -> None:
        """A source that fails without a job should be as easy to find as a video that fails."""
        for failure in [failure for failure in failures if failure.source not in self._shown]:
            self._shown.add(failure.source)
            self.unread.discard(failure.source)
            with suppress(SourceError):
                as_task_run(failure.source, partial(_fail, failure.text))

    def close(self) -> None:
        for run in self._intake_runs:
            run.close()


def _fail(cause: str, _say: Say) -> NoReturn:
    raise SourceError(cause)


class _VideoStages:
    """Follows one attempt at a video, in its thread."""

    def __init__(self, source: str, shows_all: bool, say: Say) -> None:
        self._source, self._shows_all, self._say = source, shows_all, say
        self._runs: dict[str, _StageRun] = {}
        self._timings: dict[str, Timing] = {}

    def on_progress(self, progress: Progress) -> None:
        stage, error = progress.stage, progress.error
        self._timings[stage] = progress.timing
        # A write conflict starts the video's stages over.
        if progress.done == 0 and not error and (earlier := self._runs.pop(stage, None)):
            earlier.close()
        if stage not in self._runs and (self._shows_all or error):
            self._runs[stage] = _StageRun(self._source, stage)
        if stage in self._runs and (error or progress.done == progress.total):
            self._runs[stage].end(progress.timing, error)

    def close(self) -> None:
        for stage, run in self._runs.items():
            run.end(self._timings[stage], CancelledError())
        for run in self._runs.values():
            run.close()
        if not self._shows_all:
            self._say("\n".join(f"{stage}: {_in_words(timing)}" for stage, timing in self._timings.items()))


class _StageRun:
    """A task run that lasts from now until `end`, for work that is done elsewhere.

    A Prefect task is a function call, so each waits in a thread of its own. That also keeps Prefect's work out of the
    threads that feed the workers. Its parent is the task run in which it is made.
    """

    def __init__(self, source: str, stage: str) -> None:
        self._ending: Future[tuple[Timing, BaseException | None]] = Future()
        call = partial(_stage_task(stage), f"{source}: {stage}", self._final_state, return_state=True)
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=[call])
        self._thread.start()

    def end(self, timing: Timing, error: BaseException | None) -> None:
        """Only the first call counts. It does not block."""
        with suppress(InvalidStateError):
            self._ending.set_result((timing, error))

    def close(self) -> None:
        self.end(Timing(), CancelledError())
        self._thread.join()

    def _final_state(self) -> State:
        """Prefect logs the state's message."""
        timing, error = self._ending.result()
        if isinstance(error, WriteConflict):
            return Cancelled(message="Another build changed the dataset, so this starts again.")
        if isinstance(error, CancelledError):
            return Cancelled(message=f"Stopped after {_in_words(timing)}")
        if error:
            return Failed(message=explain(error))
        return Completed(name="Cached" if timing.cached == timing.tasks else "Completed", message=_in_words(timing))


@functools.cache
def _stage_task(stage: str) -> Task[..., State]:
    # No tags: for those, Prefect asks its server for a concurrency slot before each run.
    @task(name=stage, task_run_name="{name}", cache_policy=NO_CACHE, persist_result=False, retries=0)
    def run_stage(name: str, wait: Any) -> State:
        return wait()

    return run_stage


def _in_words(timing: Timing) -> str:
    cached = f" ({timing.cached:,} cached)" if timing.cached else ""
    gpu = f", {timing.gpu_seconds:,.2f} s of it on a GPU" if timing.gpu_seconds else ""
    return f"{count(timing.tasks, 'task')}{cached}, {timing.seconds:,.2f} s in workers{gpu}"

"""A planned build as part of a flow run, with a task run for each video."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn

from prefect import get_run_logger

from wildnav_data.builder.build import Attempt, Build, Outcome
from wildnav_data.builder.options import BuildOptions
from wildnav_data.builder.plan import Plan
from wildnav_data.pipeline.executor import Status
from wildnav_data.pipeline.job import Job
from wildnav_flows.installation import Installation
from wildnav_flows.paths import local_path
from wildnav_flows.processes import Say
from wildnav_flows.progress import current_progress, in_form_words
from wildnav_flows.runs import as_task_run
from wildnav_flows.wording import for_form
from wildnav_format.errors import SourceError
from wildnav_format.schema import VideoRecord


def given_here(sources: list[str], dataset: str, config: str, use_teacher: bool, **options: Any) -> BuildOptions:
    """A form's values, joined with the installation's."""
    here = Installation.from_environment()
    installed = {name: getattr(here, name) for name in ("ray", "workers", "cache", "device", "teacher_requests")}
    installed |= {"timeout_s": here.timeout, "teacher_timeout_s": here.teacher_timeout}
    return BuildOptions(
        tuple(sources),
        dataset,
        config=local_path(config) if config else None,
        teacher=here.teacher_url(use_teacher),
        **{name: value for name, value in installed.items() if value is not None},
        **options,
    )


def logged() -> Status:
    # Notes come from any thread, and so cannot ask which run they belong to.
    log, parameters = get_run_logger(), current_progress().parameters

    @contextmanager
    def waiting(what: str) -> Iterator[None]:
        log.info(what)
        yield

    return Status(lambda note: log.warning(for_form(note, parameters)), waiting)


def build(given: BuildOptions, plan: Plan) -> Outcome:
    current_progress().planned += [job.video.source for job in plan.jobs]
    for failure in plan.failures:
        # It was refused before it had a job, and should be as easy to find as a video that fails later.
        with suppress(SourceError):
            as_task_run(failure.source, partial(_refuse, failure.text))
    try:
        return Build(given, plan, logged()).run(_video_task)
    except BaseException:
        if plan.changes_blurring and plan.dataset.description() != plan.description:
            current_progress().undo("it is left as it was, since the blurring changes for all videos or none")
        raise


def _video_task(job: Job, attempt: Attempt) -> VideoRecord:
    def work(say: Say) -> VideoRecord:
        steps: set[str] = set()

        def on_progress(step: str, _share: float) -> None:
            if step not in steps:
                steps.add(step)
                say(step)

        say(f"{job.video.video_id}: {in_form_words(job.reason)}")
        return attempt(on_progress)

    return as_task_run(job.video.source, work)


def _refuse(cause: str, _say: Say) -> NoReturn:
    raise SourceError(cause)

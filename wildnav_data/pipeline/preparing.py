"""Getting the workers, their models and the teacher ready. Whatever is missing is an error before work starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from wildnav_data.errors import SourceError, UsageError
from wildnav_data.perceive.settings import GROUNDING_DINO
from wildnav_data.pipeline import tasks
from wildnav_data.pipeline.given import Given
from wildnav_data.pipeline.jobs import Footage
from wildnav_data.pipeline.local import LocalWorkers
from wildnav_data.pipeline.plan import Plan
from wildnav_data.pipeline.status import Status
from wildnav_data.pipeline.workers import Workers
from wildnav_data.reconstruct.learned.settings import LICENCE_NOTICE

if TYPE_CHECKING:
    from wildnav_data.teacher.vlm.client import Client
    from wildnav_data.teacher.vlm.server import Server

DOWNLOAD_WEIGHT = 20


@contextmanager
def ready_workers(given: Given, footages: list[Footage], status: Status) -> Iterator[Workers]:
    with LocalWorkers(given.workers, given.timeout_s) as workers:
        if footage := next((footage for footage in footages if footage.needs_model), None):
            status.note(LICENCE_NOTICE)
            with status.waiting(f"Loading {footage.backend} (the first time, a download of several GB)"):
                try:
                    workers.submit(partial(tasks.load_pose_model, footage.settings), DOWNLOAD_WEIGHT, True).result()
                except SourceError as error:
                    raise UsageError(f"The {footage.backend} backend could not be loaded: {error}") from None
        if footages and (perceive := footages[0].settings.perceive).detect:
            with status.waiting("Preparing the detector (the first time, a download)"):
                try:
                    prepare = partial(tasks.prepare_models, perceive, footages[0].settings.device)
                    workers.submit(prepare, DOWNLOAD_WEIGHT, perceive.backend == GROUNDING_DINO).result()
                except SourceError as error:
                    raise UsageError(f"The detector {perceive.model} could not be prepared: {error}") from None
        yield workers


def teacher_server(given: Given) -> "Server | None":
    if given.teacher is None:
        return None
    from wildnav_data.teacher.vlm.server import Server

    return Server.at(given.teacher, given.teacher_requests, given.teacher_timeout_s, given.teacher_retries)


@contextmanager
def ready_teacher(given: Given, plan: Plan, status: Status) -> Iterator["Client | None"]:
    """The server is contacted, or missed, only if there is something to ask."""
    if not (plan.settings.uses_teacher and plan.jobs):
        yield None
        return
    from wildnav_data.pipeline.teaching.needs import has_questions

    server, model = teacher_server(given), plan.settings.teacher.model
    with status.waiting("Looking for questions to the teacher"):
        asking = next(filter(has_questions, plan.jobs), None)
    if asking and not server:
        raise UsageError(
            f"This dataset's settings call for the teacher ({model}), and {asking.video.source} has questions for "
            "it. Give its server as --teacher URL. docs/teacher.md says how to do without."
        )
    if not server:
        yield None
        return
    from wildnav_data.teacher.vlm.client import Client

    with Client(server, model) as client:
        if asking:
            with status.waiting("Reaching the teacher"):
                client.check_server()
        yield client

"""Getting the workers, their models and the teacher ready. Whatever is missing is an error before work starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from wildnav_data.perceive.settings import GROUNDING_DINO
from wildnav_data.pipeline import tasks
from wildnav_data.pipeline.given import Given
from wildnav_data.pipeline.jobs import Footage
from wildnav_data.pipeline.plan import Plan
from wildnav_data.pipeline.scheduling.cluster.joining import checked_address, join
from wildnav_data.pipeline.scheduling.local import LocalWorkers
from wildnav_data.pipeline.scheduling.pool import Pool
from wildnav_data.pipeline.scheduling.seats import Step
from wildnav_data.pipeline.status import Status
from wildnav_data.pipeline.workers import SharedFolder, Workers
from wildnav_data.reconstruct.settings import LICENCE_NOTICE
from wildnav_format.errors import UsageError

if TYPE_CHECKING:
    from wildnav_data.teacher.client import Client
    from wildnav_data.teacher.server import Server


@contextmanager
def ready_workers(
    given: Given, footages: list[Footage], folders: list[SharedFolder], status: Status
) -> Iterator[Workers]:
    steps = _model_steps(footages)
    if any(footage.needs_model for footage in footages):
        status.note(LICENCE_NOTICE)
    workers: Pool
    if address := cluster_address(given):
        workers = _ray_workers(address, given.timeout_s, steps, footages, folders, status)
    else:
        workers = LocalWorkers(given.workers, given.timeout_s, steps, status)
    with workers:
        workers.warm_up()
        yield workers


def cluster_address(given: Given) -> str | None:
    if given.ray is None:
        return None
    if given.workers is not None:
        raise UsageError("--workers is for this machine, and with --ray the nodes say how many. Give one of them.")
    return checked_address(given.ray)


def _ray_workers(
    address: str,
    timeout_s: float,
    steps: list[Step],
    footages: list[Footage],
    folders: list[SharedFolder],
    status: Status,
) -> Pool:
    device = footages[0].settings.device if any(step.on_device for step in steps) else None
    if device not in (None, "auto", "cpu", "cuda", "cuda:0"):
        raise UsageError(f"Ray gives each worker a GPU of its own, so the device cannot be {device}. Use auto.")
    with status.waiting("Joining the cluster"):
        join(address)
    from wildnav_data.pipeline.scheduling.cluster.inspection import Inspection
    from wildnav_data.pipeline.scheduling.cluster.workers import RayWorkers

    inspection = Inspection(folders, footages)
    return RayWorkers(timeout_s, steps, status, None if not device else "cpu" if device == "cpu" else "gpu", inspection)


def _model_steps(footages: list[Footage]) -> list[Step]:
    steps = []
    if footage := next((footage for footage in footages if footage.needs_model), None):
        steps.append(
            Step(
                partial(tasks.load_pose_model, footage.settings),
                on_device=True,
                doing=f"Loading {footage.backend} (the first time, a download of several GB)",
                failure=f"The {footage.backend} backend could not be loaded",
            )
        )
    if footages and (perceive := footages[0].settings.perceive).detect:
        steps.append(
            Step(
                partial(tasks.prepare_models, perceive, footages[0].settings.device),
                on_device=perceive.backend == GROUNDING_DINO,
                doing="Preparing the detector (the first time, a download)",
                failure=f"The detector {perceive.model} could not be prepared",
            )
        )
    if any(step.on_device for step in steps) and footages[0].settings.device == "auto":
        steps.insert(0, Step(tasks.check_driver, True, "Checking the GPU", "The GPU could not be checked"))
    return steps


def teacher_server(given: Given) -> "Server | None":
    if given.teacher is None:
        return None
    from wildnav_data.teacher.server import Server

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
    from wildnav_data.teacher.client import Client

    with Client(server, model) as client:
        if asking:
            with status.waiting("Reaching the teacher"):
                client.check_server()
        yield client

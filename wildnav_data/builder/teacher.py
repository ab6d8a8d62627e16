"""The teacher's part in a build: what a plan would ask it, and reaching its server."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from wildnav_data.builder.options import BuildOptions
from wildnav_data.builder.plan import Plan
from wildnav_data.dedup.originals import known_duplicates
from wildnav_data.pipeline.executor import Status
from wildnav_data.pipeline.job import Job
from wildnav_data.stages.explain import explained_mark, open_conversations, published_frames
from wildnav_data.stages.probe import Probe, probe_footage
from wildnav_data.stages.vlm_screen import VlmScreen
from wildnav_data.teacher.screening import WINDOW_IMAGES
from wildnav_data.video.info import VideoInfo
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS

if TYPE_CHECKING:
    from wildnav_data.teacher.client import Client
    from wildnav_data.teacher.server import Server

PATCH_PX = 32
"""Qwen spends one token on a square of this side."""
TEXT_TOKENS = 650
"""About, in one request."""


@dataclass(slots=True)
class Estimate:
    """Of first attempts. For a video that is yet to be built, as if all of it were kept."""

    rationales: int = 0
    windows: int = 0
    input_tokens: int = 0


def has_questions(job: Job) -> bool:
    return _must_screen(job) or _must_explain(job)


def estimate(jobs: list[Job]) -> Estimate:

    total = Estimate()
    for job in filter(has_questions, jobs):
        try:
            info = job.footage and (job.footage.entry(Probe).find(VideoInfo) or probe_footage(job.footage))
        except SourceError:
            continue  # it would fail, and so cost nothing
        if info:
            width, height = info.width, info.height
            episodes = max(0, math.ceil(info.duration_s) - HISTORY_STEPS - FUTURE_STEPS + 1)
            rationales = _must_explain(job) * math.ceil(episodes / job.settings.teacher.stride_s)
            windows = _must_screen(job) * math.ceil(info.duration_s / (WINDOW_IMAGES - 1))
            shrink = min(1, job.settings.video.picture_px / max(width, height))
        else:
            frame = next(published_frames(job))
            width, height, shrink = frame["width_px"], frame["height_px"], 1
            rationales, windows = sum(1 for _ in open_conversations(job, published_frames(job))), 0
        image_tokens = round(width * shrink / PATCH_PX) * round(height * shrink / PATCH_PX)
        total.rationales += rationales
        total.windows += windows
        total.input_tokens += (rationales + windows) * (WINDOW_IMAGES * image_tokens + TEXT_TOKENS)
    return total


def teacher_server(options: BuildOptions) -> "Server | None":
    if options.teacher is None:
        return None
    from wildnav_data.teacher.server import Server

    return Server.at(options.teacher, options.teacher_requests, options.teacher_timeout_s, options.teacher_retries)


@contextmanager
def teacher_client(options: BuildOptions, plan: Plan) -> Iterator["Client | None"]:
    """It contacts nobody yet."""
    if not (plan.settings.uses_teacher and (plan.jobs or plan.pending) and (server := teacher_server(options))):
        yield None
        return
    from wildnav_data.teacher.client import Client

    with Client(server, plan.settings.teacher.model) as client:
        yield client


def check_teacher(jobs: Sequence[Job], client: "Client | None", status: Status) -> bool:
    """The server is contacted, or missed, only if there is something to ask. Returns whether it answered."""
    if not any(job.settings.uses_teacher for job in jobs):
        return False
    with status.waiting("Looking for questions to the teacher"):
        asking = next(filter(has_questions, jobs), None)
    if not asking:
        return False
    if not client:
        raise UsageError(
            f"This dataset's settings call for the teacher ({asking.settings.teacher.model}), and "
            f"{asking.video.source} has questions for it. Give its server as --teacher URL. docs/build.md says how "
            "to do without."
        )
    with status.waiting("Reaching the teacher"):
        client.check_server()
    return True


def _must_screen(job: Job) -> bool:
    if not (job.footage and job.footage.stages(VlmScreen)):
        return False
    duplicates = known_duplicates(job.dataset, job.video.video_id) or []
    return not replace(job.footage, duplicates=tuple(duplicates)).entry(VlmScreen).is_whole()


def _must_explain(job: Job) -> bool:
    if not job.settings.teacher.explain:
        return False
    if job.footage is None:
        return any(open_conversations(job, published_frames(job)))
    is_repair = job.published and job.published.build_id == job.build_id(job.footage_id)
    return not is_repair and not explained_mark(job).is_whole()

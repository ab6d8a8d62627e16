"""What a plan would ask the teacher, worked out before any work starts."""

import math
from dataclasses import dataclass, replace

from wildnav_data.dedup.originals import known_duplicates
from wildnav_data.pipeline.jobs import Job, build_id, footage_id
from wildnav_data.pipeline.teaching import lessons
from wildnav_data.pipeline.teaching.stages import explained_mark
from wildnav_data.teacher.screening import WINDOW_IMAGES
from wildnav_data.video.info import VideoInfo
from wildnav_format.errors import SourceError
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS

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
    from wildnav_data.video.probe import probe

    total = Estimate()
    for job in filter(has_questions, jobs):
        try:
            info = job.footage and (job.footage.entry("probe").find(VideoInfo) or probe(job.footage.path))
        except SourceError:
            continue  # it would fail, and so cost nothing
        if info:
            width, height = info.width, info.height
            episodes = max(0, math.ceil(info.duration_s) - HISTORY_STEPS - FUTURE_STEPS + 1)
            rationales = _must_explain(job) * math.ceil(episodes / job.settings.teacher.stride_s)
            windows = _must_screen(job) * math.ceil(info.duration_s / (WINDOW_IMAGES - 1))
            shrink = min(1, job.settings.video.picture_px / max(width, height))
        else:
            frame = next(lessons.published_frames(job))
            width, height, shrink = frame["width_px"], frame["height_px"], 1
            rationales, windows = sum(1 for _ in lessons.unsettled(job, lessons.published_frames(job))), 0
        picture_tokens = round(width * shrink / PATCH_PX) * round(height * shrink / PATCH_PX)
        total.rationales += rationales
        total.windows += windows
        total.input_tokens += (rationales + windows) * (WINDOW_IMAGES * picture_tokens + TEXT_TOKENS)
    return total


def _must_screen(job: Job) -> bool:
    if not (job.footage and job.settings.vlm_screen.enabled):
        return False
    repeats = known_duplicates(job.dataset, job.video.video_id) or []
    return not replace(job.footage, repeats=tuple(repeats)).entry("vlm_screen").is_whole()


def _must_explain(job: Job) -> bool:
    if not job.settings.teacher.explain:
        return False
    if job.footage is None:
        return any(lessons.unsettled(job, lessons.published_frames(job)))
    old = job.dataset.record(job.video.video_id)
    is_repair = old and old.build_id == build_id(job.video, footage_id(job.video, job.settings), job.settings)
    return not is_repair and not explained_mark(job).is_whole()

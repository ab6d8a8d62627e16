"""The order of the stages. This runs in the driver, which sees only names; the work is in tasks.py."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from wildnav_data.dataset.schema import VideoRecord
from wildnav_data.perceive.settings import GROUNDING_DINO
from wildnav_data.pipeline import tasks
from wildnav_data.pipeline.jobs import Footage, Job
from wildnav_data.pipeline.workers import Workers, each
from wildnav_data.video.clips import Clip, plan_clips
from wildnav_data.video.info import VideoInfo

if TYPE_CHECKING:
    from wildnav_data.pipeline.teaching.stages import Teacher

OnProgress = Callable[[str, float], None]
"""Told what is being done to a video, and what share of its work is finished."""

MOST_DETECTOR_THREADS = 8
"""One decoder feeds no more than this."""
MOST_GROUNDING_THREADS = 2
"""One blurs while the other waits for the GPU. Without a GPU, each takes gigabytes."""
GROUNDING_WEIGHT = 20
"""Without a GPU, a picture can take more than a minute."""


def build_video(
    job: Job, workers: Workers, on_progress: OnProgress, videos_at_once: int = 1, teacher: "Teacher | None" = None
) -> VideoRecord:
    """`teacher` is needed where the settings use one."""
    if job.footage is None:
        if teacher and job.settings.teacher.explain:
            on_progress("asking the teacher", 0)
            teacher.explain_published(job)
        on_progress("relabelling", 0)
        return workers.submit(partial(tasks.relabel, job), weight=10).result()
    info = reconstruct_video(job.footage, workers, on_progress, videos_at_once, with_pictures=True, teacher=teacher)
    if teacher and job.settings.teacher.explain:
        on_progress("asking the teacher", 0.95)
        teacher.explain_footage(job, job.footage, info, workers, whole_video_weight(info))
    on_progress("publishing", 0.95)
    return workers.submit(partial(tasks.publish, job, job.footage, info), whole_video_weight(info)).result()


def reconstruct_video(
    footage: Footage,
    workers: Workers,
    on_progress: OnProgress,
    videos_at_once: int,
    with_pictures: bool,
    teacher: "Teacher | None" = None,
) -> VideoInfo:
    """Fills the cache as far as each clip's motion."""
    on_progress("opening", 0)
    info = workers.submit(partial(tasks.probe, footage)).result()
    if footage.video.given_poses:  # first, so that a bad file costs no decoding
        workers.submit(partial(tasks.read_poses, footage, info), whole_video_weight(info)).result()
    clips = plan_clips(info.duration_s, footage.settings.video)
    weight = max(1, (clips[0].read_end_s - clips[0].read_start_s) / 64)
    threads = _detector_threads(workers.count, len(clips) * videos_at_once)
    viewed: Iterable[Clip] = clips
    if footage.settings.perceive.detect and footage.settings.perceive.backend == GROUNDING_DINO:
        view = partial(tasks.view, footage, info, with_pictures, min(workers.count, MOST_GROUNDING_THREADS))
        viewed = each(workers, view, clips, GROUNDING_WEIGHT * weight, on_device=True)

    def scan() -> Iterator[Clip]:
        for clip in each(workers, partial(tasks.scan, footage, info, with_pictures, threads), viewed, weight):
            on_progress("scanning" if clip != clips[-1] else "reconstructing", 0.8 * clip.end_s / info.duration_s)
            yield clip

    on_progress("scanning", 0)
    scanned = scan()
    if teacher and footage.settings.vlm_screen.enabled:
        teacher.screen(footage, info, scanned)
        scanned = chain(scanned, clips)  # screening has used up the scans, unless its result was cached
    solved = each(workers, partial(tasks.solve, footage, info), _with_neighbours_done(clips, scanned), weight)
    if footage.needs_model:
        solved = each(workers, partial(tasks.infer, footage, info), solved, weight, on_device=True)
    for _ in solved:
        pass
    on_progress("measuring", 0.85)
    workers.submit(partial(tasks.calibrate, footage, info), whole_video_weight(info)).result()
    for clip in each(workers, partial(tasks.measure, footage, info), clips, weight):
        on_progress("measuring", 0.85 + 0.1 * clip.end_s / info.duration_s)
    return info


def whole_video_weight(info: VideoInfo) -> float:
    return max(1, info.duration_s / 600)


def _with_neighbours_done(clips: list[Clip], scanned: Iterator[Clip]) -> Iterator[Clip]:
    """Each clip as soon as all that it reads has been scanned."""
    reached_s = -math.inf
    for clip in clips:
        while reached_s < clip.read_end_s:
            reached_s = next(scanned).end_s
        yield clip


def _detector_threads(workers: int, scans: int) -> int:
    """Few scans share out all the cores. Many still get two each, for when the last is left running alone."""
    return min(workers, max(2, math.ceil(workers / scans)), MOST_DETECTOR_THREADS)

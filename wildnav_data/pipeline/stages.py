"""The order of the stages. This runs in the driver, which sees only names; the work is in tasks.py."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from wildnav_data.perceive.settings import GROUNDING_DINO
from wildnav_data.pipeline import tasks
from wildnav_data.pipeline.cache import Entry
from wildnav_data.pipeline.duplicates.lineup import Place
from wildnav_data.pipeline.duplicates.search import Overtaken
from wildnav_data.pipeline.jobs import Footage, Job, pictures_prefix
from wildnav_data.pipeline.temporary import delete_starting_with
from wildnav_data.pipeline.workers import Workers, each
from wildnav_data.screen.spans import is_copy_of_removed
from wildnav_data.video.clips import Clip, plan_clips
from wildnav_data.video.info import VideoInfo
from wildnav_format.schema import VideoRecord

if TYPE_CHECKING:
    from wildnav_data.pipeline.teaching.stages import Teacher

OnProgress = Callable[[str, float], None]
"""Told what is being done to a video, and what share of its work is finished."""

MAX_DETECTOR_THREADS = 8
"""One decoder feeds no more than this."""
MAX_GROUNDING_THREADS = 2
"""One blurs while the other waits for the GPU. Without a GPU, each takes gigabytes."""
GROUNDING_WEIGHT = 20
"""Without a GPU, a picture can take more than a minute."""
SIGNING_WEIGHT = 10
"""A published video of any length has all its pictures read."""


def build_video(
    job: Job,
    place: Place,
    workers: Workers,
    on_progress: OnProgress,
    videos_at_once: int = 1,
    teacher: "Teacher | None" = None,
) -> VideoRecord:
    """`teacher` is needed where the settings use one."""
    if (footage := job.footage) is None:
        if teacher and job.settings.teacher.explain:
            on_progress("asking the teacher", 0)
            teacher.explain_published(job)
        on_progress("relabelling", 0)
        return workers.submit(partial(tasks.relabel, job), weight=10).result()
    info = solve_video(footage, workers, on_progress, videos_at_once, with_pictures=True)
    on_progress("looking for duplicates", 0.8)
    _await_originals(job, footage, info, place, workers)
    weight = whole_video_weight(info)
    while True:
        with suppress(Overtaken):
            search = workers.submit(partial(tasks.search, job, footage, place.passed_by), weight).result()
            footage = replace(footage, repeats=search.repeats)
            if teacher and job.settings.vlm_screen.enabled:
                on_progress("asking the teacher", 0.8)
                teacher.screen(footage, info)
                _infer(footage, info, workers, plan_clips(info.duration_s, job.settings.video))
            measure_video(footage, info, workers, on_progress)
            if teacher and job.settings.teacher.explain:
                on_progress("asking the teacher", 0.95)
                teacher.explain_footage(job, footage, info, workers, weight)
            on_progress("publishing", 0.95)
            record = workers.submit(partial(tasks.publish, job, footage, info, search), weight).result()
            if any(map(is_copy_of_removed, search.repeats)):
                delete_starting_with(job.cache.store, [pictures_prefix(record.video_id)])
            return record


def reconstruct_video(
    footage: Footage, workers: Workers, on_progress: OnProgress, videos_at_once: int, with_pictures: bool
) -> VideoInfo:
    """Fills the cache as far as each clip's motion, with no teacher and no dataset."""
    info = solve_video(footage, workers, on_progress, videos_at_once, with_pictures)
    measure_video(footage, info, workers, on_progress)
    return info


def solve_video(
    footage: Footage, workers: Workers, on_progress: OnProgress, videos_at_once: int, with_pictures: bool
) -> VideoInfo:
    on_progress("opening", 0)
    info = workers.submit(partial(tasks.probe, footage)).result()
    if footage.video.given_poses:  # first, so that a bad file costs no decoding
        workers.submit(partial(tasks.read_poses, footage, info), whole_video_weight(info)).result()
    clips = plan_clips(info.duration_s, footage.settings.video)
    weight = _clip_weight(footage, info)
    threads = _detector_threads(workers.count, len(clips) * videos_at_once)
    viewed: Iterable[Clip] = clips
    if footage.settings.perceive.detect and footage.settings.perceive.backend == GROUNDING_DINO:
        view = partial(tasks.view, footage, info, with_pictures, min(workers.count, MAX_GROUNDING_THREADS))
        viewed = each(workers, view, clips, GROUNDING_WEIGHT * weight, on_device=True)

    def scan() -> Iterator[Clip]:
        for clip in each(workers, partial(tasks.scan, footage, info, with_pictures, threads), viewed, weight):
            on_progress("scanning" if clip != clips[-1] else "reconstructing", 0.8 * clip.end_s / info.duration_s)
            yield clip

    on_progress("scanning", 0)
    solved = each(workers, partial(tasks.solve, footage, info), _with_neighbours_done(clips, scan()), weight)
    if footage.settings.vlm_screen.enabled:  # the pose model waits to hear what it can skip
        _finish(solved)
    else:
        _infer(footage, info, workers, solved)
    return info


def _infer(footage: Footage, info: VideoInfo, workers: Workers, solved: Iterable[Clip]) -> None:
    if footage.needs_model:
        solved = each(workers, partial(tasks.infer, footage, info), solved, _clip_weight(footage, info), on_device=True)
    _finish(solved)


def _await_originals(job: Job, footage: Footage, info: VideoInfo, place: Place, workers: Workers) -> None:
    """Until whatever the video may repeat has its signature in the dataset."""
    weight = whole_video_weight(info)

    def sign_published() -> None:
        ids = workers.submit(partial(tasks.ids_to_reconcile, job.dataset), SIGNING_WEIGHT).result()
        _finish(each(workers, partial(tasks.reconcile, job.dataset), ids, SIGNING_WEIGHT))

    def overlapping(others: dict[str, Entry]) -> set[str]:
        return workers.submit(partial(tasks.overlapping, footage, others), weight).result()

    workers.submit(partial(tasks.glimpse, footage, info), weight).result()
    place.lineup.prepare_once(sign_published)
    place.wait_for_originals(job, footage.entry("keys"), overlapping)


def measure_video(footage: Footage, info: VideoInfo, workers: Workers, on_progress: OnProgress) -> None:
    on_progress("measuring", 0.85)
    workers.submit(partial(tasks.calibrate, footage, info), whole_video_weight(info)).result()
    clips = plan_clips(info.duration_s, footage.settings.video)
    for clip in each(workers, partial(tasks.measure, footage, info), clips, _clip_weight(footage, info)):
        on_progress("measuring", 0.85 + 0.1 * clip.end_s / info.duration_s)


def whole_video_weight(info: VideoInfo) -> float:
    return max(1, info.duration_s / 600)


def _clip_weight(footage: Footage, info: VideoInfo) -> float:
    first = plan_clips(info.duration_s, footage.settings.video)[0]
    return max(1, (first.read_end_s - first.read_start_s) / 64)


def _finish(work: Iterable[object]) -> None:
    deque(work, maxlen=0)


def _with_neighbours_done(clips: list[Clip], scanned: Iterator[Clip]) -> Iterator[Clip]:
    """Each clip as soon as all that it reads has been scanned."""
    reached_s = -math.inf
    for clip in clips:
        while reached_s < clip.read_end_s:
            reached_s = next(scanned).end_s
        yield clip


def _detector_threads(workers: int, scans: int) -> int:
    """Few scans share out all the cores. Many still get two each, for when the last is left running alone."""
    return min(workers, max(2, math.ceil(workers / scans)), MAX_DETECTOR_THREADS)

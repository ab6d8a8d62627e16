"""The order of an import's stages. This runs in the driver, which sees only names; the work is in tasks.py."""

import math
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future
from functools import partial

from wildnav_data.dataset.dataset import Dataset
from wildnav_data.exchange.importing import tasks
from wildnav_data.exchange.importing.footage import RecordingFootage
from wildnav_data.exchange.importing.originals import find_duplicates, hash_published, unhashed_ids
from wildnav_data.perceive.settings import GROUNDING_DINO
from wildnav_data.pipeline.jobs import Job
from wildnav_data.pipeline.stages import GROUNDING_WEIGHT, SIGNING_WEIGHT, OnProgress
from wildnav_data.pipeline.workers import Workers, WorkersLost, each
from wildnav_data.video.clips import plan_clips
from wildnav_format.schema import VideoRecord

DETECTOR_THREADS = 2
BYTES_PER_WEIGHT = 2e9
CLIPS_IN_A_TASK = 10
MAX_TASKS = 8
"""Unless there are more workers. Each task opens the recording, which for a bag costs in proportion to its length."""


def with_duplicates(
    dataset: Dataset, footages: Sequence[RecordingFootage], workers: Workers, on_progress: OnProgress
) -> dict[str, RecordingFootage | Exception]:
    """By id, each with its duplicates, or why it cannot be read. All are read first, so that timing decides nothing."""
    for _ in each(workers, partial(hash_published, dataset), unhashed_ids(dataset), SIGNING_WEIGHT):
        on_progress("hashing earlier imports", 0)
    failures: dict[str, RecordingFootage | Exception] = {}

    def has_failed(footage: RecordingFootage, task: Future) -> bool:
        if isinstance(error := task.exception(), WorkersLost | CancelledError):
            raise error
        if isinstance(error, Exception):
            failures[footage.video.video_id] = error
        return error is not None

    surveys = [(one, workers.submit(partial(tasks.survey, one), 1 + _size_weight(one))) for one in footages]
    hashings = [
        (one, workers.submit(partial(tasks.hash_images, one), 1 + _size_weight(one) + survey.result() / 300))
        for one, survey in surveys
        if not has_failed(one, survey)
    ]
    hashed = []
    for number, (footage, hashing) in enumerate(hashings):
        on_progress("looking for duplicates", number / len(hashings))
        if not has_failed(footage, hashing):
            hashed.append(footage)
    return failures | {footage.video.video_id: footage for footage in find_duplicates(dataset, hashed)}


def _size_weight(footage: RecordingFootage) -> float:
    return sum(stamp.size for stamp in footage.stamps) / BYTES_PER_WEIGHT


def import_recording(job: Job, footage: RecordingFootage, workers: Workers, on_progress: OnProgress) -> VideoRecord:
    on_progress("reading", 0)
    size_weight = _size_weight(footage)
    duration_s = workers.submit(partial(tasks.survey, footage), 1 + size_weight).result()
    clips, perceive = plan_clips(duration_s, footage.settings.video), footage.settings.perceive
    task_count = max(workers.count, min(math.ceil(len(clips) / CLIPS_IN_A_TASK), MAX_TASKS))
    each_takes = math.ceil(len(clips) / task_count)
    shares = [clips[start : start + each_takes] for start in range(0, len(clips), each_takes)]
    on_device = footage.needs_detector and perceive.backend == GROUNDING_DINO
    clip_weight = max(1, footage.settings.video.clip_s / 60) * (GROUNDING_WEIGHT if on_device else 1)
    view = partial(tasks.view, footage, min(workers.count, DETECTOR_THREADS))
    for share in each(workers, view, shares, size_weight + each_takes * clip_weight, on_device):
        on_progress("scanning", 0.95 * share[-1].end_s / duration_s)
    on_progress("publishing", 0.95)
    return workers.submit(partial(tasks.publish, job, footage), max(1, duration_s / 600)).result()

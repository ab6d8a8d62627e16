"""The order of an import's stages. This runs in the driver, which sees only names; the work is in tasks.py."""

import math
from functools import partial

from wildnav_data.dataset.schema import VideoRecord
from wildnav_data.exchange.importing import tasks
from wildnav_data.exchange.importing.footage import RecordingFootage
from wildnav_data.perceive.settings import GROUNDING_DINO
from wildnav_data.pipeline.jobs import Job
from wildnav_data.pipeline.stages import GROUNDING_WEIGHT, OnProgress
from wildnav_data.pipeline.workers import Workers, each
from wildnav_data.video.clips import plan_clips

DETECTOR_THREADS = 2
BYTES_PER_WEIGHT = 2e9
CLIPS_IN_A_TASK = 10
MOST_TASKS = 8
"""Unless there are more workers. Each task opens the recording, which for a bag costs in proportion to its length."""


def import_recording(job: Job, footage: RecordingFootage, workers: Workers, on_progress: OnProgress) -> VideoRecord:
    on_progress("reading", 0)
    size_weight = sum(file.stat().st_size for file in footage.recording.files) / BYTES_PER_WEIGHT
    duration_s = workers.submit(partial(tasks.survey, footage), 1 + size_weight).result()
    clips, perceive = plan_clips(duration_s, footage.settings.video), footage.settings.perceive
    task_count = max(workers.count, min(math.ceil(len(clips) / CLIPS_IN_A_TASK), MOST_TASKS))
    each_takes = math.ceil(len(clips) / task_count)
    shares = [clips[start : start + each_takes] for start in range(0, len(clips), each_takes)]
    on_device = footage.needs_detector and perceive.backend == GROUNDING_DINO
    clip_weight = max(1, footage.settings.video.clip_s / 60) * (GROUNDING_WEIGHT if on_device else 1)
    view = partial(tasks.view, footage, min(workers.count, DETECTOR_THREADS))
    for share in each(workers, view, shares, size_weight + each_takes * clip_weight, on_device):
        on_progress("scanning", 0.95 * share[-1].end_s / duration_s)
    on_progress("publishing", 0.95)
    return workers.submit(partial(tasks.publish, job, footage), max(1, duration_s / 600)).result()

"""Whole commands, without their printing."""

import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from wildnav_data.dataset.card import refresh_card, write_description
from wildnav_data.dataset.layout import Dataset
from wildnav_data.dataset.publishing import finish_drafts, unpublish
from wildnav_data.dataset.removal import find_video, half_removed_ids, write_tombstone
from wildnav_data.dataset.schema import VideoRecord
from wildnav_data.errors import SourceError, UsageError
from wildnav_data.perceive.settings import GROUNDING_DINO
from wildnav_data.pipeline import tasks
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.jobs import Footage, Job
from wildnav_data.pipeline.plan import Plan, Remark
from wildnav_data.pipeline.stages import OnProgress, build_video, reconstruct_video, whole_video_weight
from wildnav_data.pipeline.workers import Workers
from wildnav_data.settings import Settings

if TYPE_CHECKING:
    from wildnav_data.pipeline.teaching.stages import Teacher
    from wildnav_data.teacher.vlm.client import Client

CARD_INTERVAL_S = 60
"""Making the card reads every video's row, so a long build does not do it after each."""
DOWNLOAD_WEIGHT = 20


@dataclass(slots=True)
class Outcome:
    built: list[VideoRecord] = field(default_factory=list)
    failures: list[Remark] = field(default_factory=list)


def recover(dataset: Dataset, cache: Cache) -> None:
    """Finishes what a killed run left half done."""
    finish_drafts(dataset)
    for video_id in half_removed_ids(dataset):
        cache.forget(video_id)
        unpublish(dataset, video_id)


def prepare_models(settings: Settings, workers: Workers) -> None:
    if settings.perceive.detect:
        on_device = settings.perceive.backend == GROUNDING_DINO
        try:
            prepare = partial(tasks.prepare_models, settings.perceive, settings.device)
            workers.submit(prepare, DOWNLOAD_WEIGHT, on_device).result()
        except SourceError as error:
            raise UsageError(f"The detector {settings.perceive.model} could not be prepared: {error}") from None


def prepare_pose_model(settings: Settings, workers: Workers) -> None:
    try:
        workers.submit(partial(tasks.load_pose_model, settings), DOWNLOAD_WEIGHT, on_device=True).result()
    except SourceError as error:
        raise UsageError(f"The {settings.reconstruct.backend} backend could not be loaded: {error}") from None


def build(
    plan: Plan,
    workers: Workers,
    watch: Callable[[Job], AbstractContextManager[OnProgress]],
    client: "Client | None" = None,
) -> Outcome:
    """A video that fails costs only itself."""
    write_description(plan.dataset, plan.description)
    outcome = Outcome(failures=list(plan.failures))
    # One more than the workers, so that one video's last steps overlap the next one's first.
    at_once = max(1, min(len(plan.jobs), workers.count + 1))
    turns = threading.Semaphore(at_once)

    def run(job: Job) -> VideoRecord:
        with ExitStack() as turn:
            turn.enter_context(turns)
            with watch(job) as on_progress:
                return build_video(job, workers, on_progress, at_once, _teacher(job, client, turn.close))

    # A video that only waits for the teacher gives up its turn, so that even short ones fill the server.
    threads = ThreadPoolExecutor(at_once + (client.requests if client else 0))
    try:
        running = {threads.submit(run, job): job for job in plan.jobs}
        card_time = time.monotonic()
        for future in as_completed(running):
            try:
                outcome.built.append(future.result())
            except Exception as error:
                outcome.failures.append(Remark(running[future].video.source, cause(error)))
            if time.monotonic() - card_time > CARD_INTERVAL_S:
                refresh_card(plan.dataset)
                card_time = time.monotonic()
    except BaseException:
        workers.cancel()
        if client:
            client.cancel()
        raise
    finally:
        threads.shutdown(cancel_futures=True)
        finish_drafts(plan.dataset)
        refresh_card(plan.dataset)
    return outcome


def _teacher(job: Job, client: "Client | None", step_aside: Callable[[], object]) -> "Teacher | None":
    if not job.settings.uses_teacher:
        return None
    from wildnav_data.pipeline.teaching.stages import Teacher

    return Teacher(client, step_aside)


def track(footage: Footage, workers: Workers, on_progress: OnProgress, out: Path) -> tuple[float, float]:
    """Returns the seconds that were tracked, and the video's length."""
    info = reconstruct_video(footage, workers, on_progress, videos_at_once=1, with_pictures=False)
    written = workers.submit(partial(tasks.write_track, footage, info, out), whole_video_weight(info))
    return written.result(), info.duration_s


def remove(dataset: Dataset, cache: Cache, wanted: str) -> tuple[str, str, bool]:
    """Returns the video's id and source, and whether the cache held anything of it."""
    finish_drafts(dataset)
    video_id, source = find_video(dataset, wanted)
    write_tombstone(dataset, video_id, source)
    # The cache goes first: while files are left in the dataset, a later run knows that there is work to finish.
    was_cached = cache.forget(video_id)
    unpublish(dataset, video_id)
    refresh_card(dataset)
    return video_id, source, was_cached


def cause(error: Exception) -> str:
    if isinstance(error, SourceError | UsageError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}; check the free space and permissions of the dataset and the cache"
    trace = getattr(error, "traceback", None) or "".join(traceback.format_exception(error))
    return f"wildnav itself failed on it; please report this:\n{trace}"

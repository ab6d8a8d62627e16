"""The two stages that wait for the teacher. They run in the driver, so no worker sits idle on a request."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from wildnav_data.pipeline import tasks
from wildnav_data.pipeline.cache import Entry
from wildnav_data.pipeline.jobs import Footage, Job, build_id, footage_id
from wildnav_data.pipeline.teaching import lessons
from wildnav_data.pipeline.teaching.replies import CachedReplies
from wildnav_data.pipeline.workers import Workers
from wildnav_data.teacher import screening
from wildnav_data.teacher.conversation import Conclusion, Conversation
from wildnav_data.video.clips import plan_clips
from wildnav_data.video.info import VideoInfo
from wildnav_format.errors import SourceError
from wildnav_format.parquet import read_rows
from wildnav_format.schema import Row

if TYPE_CHECKING:
    from wildnav_data.teacher.client import Client


@dataclass(frozen=True, slots=True)
class Teacher:
    """One video's use of the build's client."""

    client: "Client | None"
    """None where no server was given, as none is needed for replies that are stored."""
    step_aside: Callable[[], object]
    """Lets the next video start, once this one only waits for answers."""

    def screen(self, footage: Footage, info: VideoInfo) -> None:
        """Asks about all but the duplicates, and caches the intervals to drop."""
        entry = footage.entry("vlm_screen")
        if entry.is_whole():
            return
        self._settle(window.conversation for window in _windows(footage, info))
        judged = ((window.seconds, _conclusion(window.conversation)) for window in _windows(footage, info))
        entry.save([*screening.intervals(judged, info.duration_s, footage.settings.teacher.model), *footage.repeats])

    def explain_published(self, job: Job) -> None:
        self._explain(job, lessons.published_frames(job))

    def explain_footage(self, job: Job, footage: Footage, info: VideoInfo, workers: Workers, weight: float) -> None:
        """From a passing copy of the frames table, as the dataset is not touched until every answer is in."""
        store, name = job.cache.store, job.cache.entry(job.video.video_id, "frames-to-explain").name
        with job.cache.lease(name):
            try:
                workers.submit(partial(tasks.write_frames, footage, info, name), weight).result()
                with store.open(name) as file:
                    self._explain(job, read_rows(file))
            finally:
                store.delete(name)

    def _explain(self, job: Job, frames: Iterable[Row]) -> None:
        self._settle(lessons.unsettled(job, frames))
        explained_mark(job).save(True)

    def _settle(self, conversations: Iterable[Conversation]) -> None:
        if self.client:
            self.client.complete(conversations, self.step_aside)
        elif not all(conversation.conclusion() for conversation in conversations):
            raise SourceError("some of the teacher's replies are no longer in the cache; run again with --teacher URL")


def explained_mark(job: Job) -> Entry:
    """Says that every question was answered once, which otherwise only reconstructing the video could tell."""
    name = build_id(job.video, footage_id(job.video, job.settings), job.settings)
    return job.cache.entry(job.video.video_id, f"explained-{name}")


def _windows(footage: Footage, info: VideoInfo) -> Iterator[screening.Window]:
    pictures = (
        (t, jpeg)
        for clip in plan_clips(info.duration_s, footage.settings.video)
        for t, jpeg in footage.entry("pictures", clip).load(dict[int, bytes]).items()
        if not any(repeat.start_s <= t < repeat.end_s for repeat in footage.repeats)
    )
    settings, replies = footage.settings, CachedReplies(footage.cache, footage.video.video_id)
    return screening.windows(pictures, settings.teacher, settings.vlm_screen, replies)


def _conclusion(conversation: Conversation) -> Conclusion:
    if conclusion := conversation.conclusion():
        return conclusion
    raise SourceError("a reply of the teacher was deleted from the cache during the run; run again")

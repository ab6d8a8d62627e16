"""Have the teacher drop what geometry cannot see: lifts, doorways, stairs and rides."""

from collections.abc import Iterator

from wildnav_data.pipeline.runner import DriverStage, VideoRun
from wildnav_data.pipeline.stage import Filter, Footage
from wildnav_data.stages.anonymize import Anonymize, Jpegs
from wildnav_data.stages.explain import CachedReplies, ask_teacher, conclusion_of
from wildnav_data.stages.motion import EstimateMotion
from wildnav_data.teacher import screening
from wildnav_format.schema import Video


class VlmScreen(DriverStage, Filter):
    """It waits in the driver, so that no worker sits idle on a request."""

    name = "vlm_screen"
    inputs = (Anonymize,)
    waited_for_by = (EstimateMotion,)  # whatever the backend, screening comes before the poses
    reads = ("vlm_screen", "teacher.model", "teacher.attempts")
    asks_teacher = True

    def applies(self, video: Video) -> bool:
        return self.settings.vlm_screen.enabled

    def coordinate(self, run: VideoRun) -> None:
        entry, footage = run.footage.entry(VlmScreen), run.footage.seen_by(self)
        if not entry.is_whole():
            ask_teacher(run, (window.conversation for window in _windows(footage)))
            judged = ((window.seconds, conclusion_of(window.conversation)) for window in _windows(footage))
            entry.save(list(screening.intervals(judged, footage.info.duration_s, self.settings.teacher.model)))


def _windows(footage: Footage) -> Iterator[screening.Window]:
    dropped, settings = footage.dropped(), footage.settings
    images = (
        (t, jpeg)
        for jpegs in footage.load_all(Anonymize, Jpegs)
        for t, jpeg in jpegs.items()
        if not any(span.start_s <= t < span.end_s for span in dropped)
    )
    replies = CachedReplies(footage.cache, footage.video.video_id)
    return screening.windows(images, settings.teacher, settings.vlm_screen, replies)

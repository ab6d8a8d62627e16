"""Find a video's length, size, rate and orientation, and the part of its images that is the camera's view."""

from wildnav_data.pipeline.stage import Filter, Footage, Reader
from wildnav_data.screen.spans import REASONS, Span
from wildnav_data.video.info import VideoInfo
from wildnav_format.schema import Video

PANORAMIC = "panoramic"


class Probe(Reader, Filter):
    """It drops a panorama, which a refusal would leave to fail again in every build."""

    name = "probe"
    version = 2

    def depends_on(self, video: Video) -> object:
        return video.given_image_rate_hz or [chapter.content_id for chapter in video.chapters] or None

    def run(self, footage: Footage) -> VideoInfo:
        info = probe_footage(footage)
        footage.media.check_unchanged()
        return info

    def dropped(self, footage: Footage) -> list[Span]:
        info = footage.info
        return [Span(0.0, info.duration_s, PANORAMIC, REASONS[PANORAMIC].meaning)] if info.is_panorama else []


def probe_footage(footage: Footage) -> VideoInfo:
    from wildnav_data.video.probe import probe, probe_images

    first, *later = footage.file.files
    return probe_images(first, rate_hz) if (rate_hz := footage.video.given_image_rate_hz) else probe(first, later)

"""Find a video's length, size, rate and orientation."""

from wildnav_data.pipeline.stage import Footage, Reader
from wildnav_data.video.info import VideoInfo


class Probe(Reader):
    name = "probe"

    def run(self, footage: Footage) -> VideoInfo:
        from wildnav_data.video.probe import probe

        info = probe(footage.file.path)
        footage.media.check_unchanged()
        return info
